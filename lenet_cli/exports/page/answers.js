// What the network says of an input, by the rules of `predict`. The originals are model/edits.py,
// model/outliers.py and evaluation/answers.py.

const STRANGE = "This is unlike the pictures that the network was trained on.";

// Returns {best, probabilities, strangeness, doubt, outputs}. An answer with a doubt is "Not sure".
// The outputs are those of each step, for the plain view.
function answerTo(program, { pixels, doubt }) {
  const runs = program.views.map((view) => runProgram(program, viewOf(pixels, program.shape, view)));
  const scores = meanOf(runs.map((outputs) => scoresOf(program, outputs)));
  const features = meanOf(runs.map((outputs) => featuresOf(program, outputs)));
  const { detector } = program;
  const strangeness = detector ? strangenessOf(detector, scores, features) : null;
  const isStrange = detector && strangeness > detector.limit;
  return {
    best: scores.indexOf(maxOf(scores)),
    probabilities: softmax(scores, program.temperature),
    strangeness,
    doubt: doubt ?? (isStrange ? STRANGE : null),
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

// By how many deviations the top score or the cosine to the nearest class falls short of the usual one.
function strangenessOf({ classMeans, signs, centres, inverseDeviations }, scores, features) {
  const topScore = maxOf(scores) - sumOf(scores) / scores.length;
  const narrow = signs ? narrowed(features, signs, classMeans[0].length) : features;
  const nearest = maxOf(classMeans.map((mean) => cosine(narrow, mean)));
  const shortfalls = [topScore, nearest].map((value, at) => (centres[at] - value) * inverseDeviations[at]);
  return maxOf(shortfalls);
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

function dot(first, second) {
  return first.reduce((total, value, at) => total + value * second[at], 0);
}

function sumOf(values) {
  return values.reduce((total, value) => total + value, 0);
}

function maxOf(values) {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}
