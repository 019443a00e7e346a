// The integer program. A tensor is {shape: [channels, height, width], values}. Every product is below
// 2 ** 53, so doubles hold it exactly.

function loadProgram(network) {
  const steps = network.steps.map((step) => ({ ...step, weights: signedBytes(step.weights) }));
  const detector = network.detector && {
    ...network.detector,
    classMeans: network.detector.classMeans.map(signedBytes),
    signs: signedBytes(network.detector.signs),
  };
  const hasWords = network.classes.some((name) => name.length > 2); // and not digits or letters
  return { ...network, steps, detector, hasWords };
}

function signedBytes(base64) {
  if (base64 === null) return null;
  return Int8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

// Runs an image's bytes through the steps. Returns each one's output, with its `input` and its `sums`
// before any pool. The last output holds the scores.
function runProgram(program, pixels) {
  const tensors = { [program.imageId]: { shape: program.shape, values: pixels } };
  return program.steps.map((step) => {
    const input = tensors[step.inputId];
    const sums = windowSums(step, input);
    const pooled = step.pool ? maxPool(step.pool, sums) : sums;
    const output = rescaled(program, step, pooled, tensors[step.shortcutId]);
    tensors[step.outputId] = output;
    return { ...output, input, sums };
  });
}

function rescaled(program, step, { shape, values: sums }, shortcut) {
  const isLast = step === program.steps.at(-1),
    area = shape[1] * shape[2],
    unit = 2 ** program.fractionBits;
  const values = new (isLast ? Int32Array : Uint8Array)(sums.length),
    added = shortcut && rescaler(step.shortcut, 0);
  for (let channel = 0; channel < shape[0]; channel++) {
    const rescale = rescaler(step.rescale, channel);
    for (let at = channel * area; at < (channel + 1) * area; at++) {
      const total = rescale(sums[at]) + (shortcut ? added(shortcut.values[at]) : 0);
      const byte = clamp(Math.floor(total / unit), 0, 255);
      values[at] = isLast ? clamp(total, -(2 ** 31), 2 ** 31 - 1) : step.table ? step.table[byte] : byte;
    }
  }
  return { shape, values };
}

// Each part has an entry for each channel, or one for all.
function rescaler({ offset, multiplier, shift }, channel) {
  const own = (part) => part[channel % part.length];
  const factor = own(multiplier) / 2 ** own(shift),
    added = own(offset);
  return (sum) => Math.floor(sum * factor) + added;
}

// For each place of a window and each filter, `visit` makes a value of all that lies under the window.
function slide(window, { shape: [channels, height, width], values }, padding, filters, visit) {
  const count = (side, size) => Math.floor((side + 2 * window.padding - size) / window.stride) + 1;
  const rows = count(height, window.height),
    columns = count(width, window.width),
    places = rows * columns;
  const patch = new Int32Array(channels * window.height * window.width),
    output = new Int32Array(filters * places);
  for (let place = 0; place < places; place++) {
    const top = Math.floor(place / columns) * window.stride - window.padding;
    const left = (place % columns) * window.stride - window.padding;
    for (let channel = 0, tap = 0; channel < channels; channel++)
      for (let y = top; y < top + window.height; y++)
        for (let x = left; x < left + window.width; x++)
          patch[tap++] =
            y < 0 || y >= height || x < 0 || x >= width
              ? padding
              : values[(channel * height + y) * width + x];
    for (let filter = 0; filter < filters; filter++) output[filter * places + place] = visit(patch, filter);
  }
  return { shape: [filters, rows, columns], values: output };
}

// Where channels are mixed, the rescaling makes up for the input's zero.
function windowSums({ sum, weights, mixesChannels, inputZero, shape: [filters] }, input) {
  const taps = sum.height * sum.width * (mixesChannels ? input.shape[0] : 1);
  return slide(sum, input, inputZero, filters, (patch, filter) => {
    const first = filter * taps;
    let total = 0;
    if (mixesChannels)
      for (let tap = 0; tap < taps; tap++) total = (total + weights[first + tap] * patch[tap]) | 0;
    else
      for (let tap = first; tap < first + taps; tap++)
        total += (weights ? weights[tap] : 1) * (patch[tap] - inputZero);
    return total;
  });
}

function maxPool(pool, input) {
  const taps = pool.height * pool.width;
  return slide(pool, input, -(2 ** 31), input.shape[0], (patch, channel) => {
    let most = patch[channel * taps];
    for (let tap = 1; tap < taps; tap++) most = Math.max(most, patch[channel * taps + tap]);
    return most;
  });
}
