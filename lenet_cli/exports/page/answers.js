// What the network says of an input, by the rules of `predict`. The originals are model/edits.py,
// model/outliers.py and evaluation/answers.py.

const STRANGE = "this is unlike the pictures that the network was trained on";

// Returns {label, confidence, doubt, main, place, count}. An answer with a doubt is "Not sure". `main` is the
// prediction on the main digit, which has that `place` among `count` digits in reading order.
function answerTo(program, { pixels, rows, doubt }) {
  const predictions = rows.map((row) => row.map((digit) => predictionOn(program, digit)));
  const parts = predictions.flat();
  const place = rows.flat().indexOf(pixels);
  const gap = parts.some((part) => [...part.label].length > 1) ? " " : "";
  const lines = predictions.map((row) => row.map((part) => part.label).join(gap));
  const hasStrangeRow = predictions.some((row) => isStrange(program.detector, row));
  return {
    label: lines.join("\n"),
    confidence: parts.reduce((product, part) => product * part.confidence, 1),
    doubt: doubt ?? (hasStrangeRow ? STRANGE : null),
    main: parts[place],
    place,
    count: parts.length,
  };
}

// The limit grows with a row's length, so that a long number is not unsure just for that.
function isStrange(detector, row) {
  if (!detector) return false;
  return maxOf(row.map((part) => part.outlierScore)) > detector.limits[row.length - 1];
}

// Returns {label, confidence, probabilities, outlierScore, outputs} for one input of the network.
// The outputs are those of each step, for the plain view.
function predictionOn(program, pixels) {
  const runs = program.views.map((view) => runProgram(program, viewOf(pixels, program.shape, view)));
  const scores = meanOf(runs.map((outputs) => scoresOf(program, outputs)));
  const features = meanOf(runs.map((outputs) => featuresOf(program, outputs)));
  const best = scores.indexOf(maxOf(scores));
  const probabilities = softmax(scores, program.temperature);
  return {
    label: program.classes[best],
    confidence: probabilities[best],
    probabilities,
    outlierScore: program.detector ? outlierScoreOf(program.detector, scores, features) : null,
    outputs: runs[0],
  };
}

// The image, mirrored and shifted. Beyond its edge, it is reflected.
function viewOf(pixels, [channels, height, width], { mirrored, down, right }) {
  const view = new Uint8Array(pixels.length);
  for (let channel = 0; channel < channels; channel++) {
    for (let y = 0; y < height; y++) {
      const sourceRow = channel * height + reflected(y + down, height);
      for (let x = 0; x < width; x++) {
        const across = mirrored ? width - 1 - x : x;
        const sourceColumn = reflected(across + right, width);
        view[(channel * height + y) * width + x] = pixels[sourceRow * width + sourceColumn];
      }
    }
  }
  return view;
}

function reflected(index, length) {
  const last = length - 1;
  return Math.max(0, last - Math.abs(last - Math.abs(index)));
}

function scoresOf(program, outputs) {
  return Float64Array.from(outputs.at(-1).values, (score) => score / program.scoreScale);
}

// The class layer's inputs. All its bytes have one scale, which is left out since it changes no cosine.
function featuresOf(program, outputs) {
  const zero = program.steps.at(-1).inputZero;
  return Float64Array.from(outputs.at(-1).input.values, (byte) => byte - zero);
}

// The result of the test that the input comes nearest to failing. Above 1, it fails.
function outlierScoreOf({ classMeans, signs, centres, tests }, scores, features) {
  const topScore = maxOf(scores) - sumOf(scores) / scores.length;
  const narrow = signs ? narrowed(features, signs, classMeans[0].length) : features;
  const nearest = maxOf(classMeans.map((mean) => cosine(narrow, mean)));
  const shortfalls = [topScore, nearest].map((value, at) => Math.max(centres[at] - value, 0));
  return maxOf(tests.map((weights) => dot(shortfalls, weights)));
}

function narrowed(features, signs, width) {
  const sums = new Float64Array(width);
  for (let at = 0; at < features.length; at++) sums[at % width] += signs[at] * features[at];
  return sums;
}

function cosine(first, second) {
  const lengths = Math.sqrt(dot(first, first) * dot(second, second));
  return lengths ? dot(first, second) / lengths : 0;
}

function softmax(scores, temperature) {
  const top = maxOf(scores);
  const powers = scores.map((score) => Math.exp((score - top) / temperature));
  const total = sumOf(powers);
  return powers.map((power) => power / total);
}

function meanOf(rows) {
  return rows[0].map((_, at) => sumOf(rows.map((row) => row[at])) / rows.length);
}
