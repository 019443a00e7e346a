// Finding the straight, thin runs of ink in one direction, from which lines are made.
//
// A run is an array of its pixels in order, as indices into the picture's values.

// Parallel runs, each one pixel thick. A line has several side by side, which cover it and its edges.
class StraightRuns {
  constructor({ width, height }, runs) {
    this.shape = { width, height }; // of the picture
    this.runs = runs;
  }

  // Finds the nearly horizontal runs, or the nearly vertical ones.
  static find(marked, { isUpright }) {
    const mask = isUpright ? transposed(marked) : marked;
    const rises = _rises(mask);
    const margin = maxOf(rises.map(Math.abs)) + 1;
    const sheared = _sheared(mask, rises, margin);
    const runs = _slenderRuns(sheared).map(({ row, start, stop }) => {
      const pixels = [];
      for (let x = start; x < stop; x++) {
        const y = clamp(row - margin + rises[x], 0, mask.height - 1);
        pixels.push(isUpright ? x * marked.width + y : y * marked.width + x);
      }
      return pixels;
    });
    return new StraightRuns(marked, runs);
  }

  // Returns where the chosen runs are.
  maskOf(chosen) {
    const mask = zeros(Uint8Array, this.shape.width, this.shape.height);
    for (const run of chosen) {
      for (const at of run) mask.values[at] = 1;
    }
    return mask;
  }

  // Returns a picture in which each chosen run has the median of the values along it.
  mediansOf(chosen, { values }) {
    const medians = zeros(Uint8Array, this.shape.width, this.shape.height);
    for (const run of chosen) {
      const along = new Uint8Array(run.map((at) => values[at]));
      const middle = along.sort()[run.length >> 1];
      for (const at of run) medians.values[at] = middle;
    }
    return medians;
  }
}

// Returns a run's length from its first pixel in `holders` to its last, or 0 if it has none.
function spanBetween(run, holders) {
  const isHeld = (at) => holders.values[at];
  const first = run.findIndex(isHeld);
  return first < 0 ? 0 : run.findLastIndex(isHeld) - first + 1;
}

// Returns each column's offset in rows, at the slope that gathers the marks' upper edges best.
function _rises({ width, height, values }) {
  const edges = []; // the indices of the pixels just above a mark
  for (let at = 0; at < values.length - width; at++) {
    if (values[at + width] && !values[at]) edges.push(at);
  }
  const step = 1 + Math.floor(edges.length / _MOST_EDGE_PIXELS);
  const sample = edges.filter((_, index) => index % step === 0);

  function sharpness(slope) {
    const counts = new Int32Array(height + 2 * width); // for each starting row
    for (const at of sample) {
      const startingRow = roundToEven(Math.floor(at / width) - slope * (at % width));
      counts[startingRow + width]++;
    }
    return dot(counts, counts);
  }

  const slope = maxBy(_SLOPES, sharpness);
  return Int32Array.from(range(width), (x) => roundToEven(slope * (x - width / 2)));
}

// Moves each column up by its rise, within a margin above and below, so that lines become level.
function _sheared({ width, height, values }, rises, margin) {
  const sheared = zeros(Uint8Array, width, height + 2 * margin);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++)
      sheared.values[(y + margin - rises[x]) * width + x] = values[y * width + x];
  }
  return sheared;
}

// Returns the {row, start, stop} of each. A run may stray by a pixel, as no line is exact.
function _slenderRuns(mask) {
  const { width, height } = mask;
  const widened = zeros(Float32Array, width, height); // one over the ink's thickness at or beside each pixel
  for (const { row: x, start: top, stop: bottom } of runsOf(transposed(mask))) {
    const thinness = 1 / (bottom - top);
    for (let y = Math.max(0, top - 1); y < Math.min(height, bottom + 1); y++) {
      const at = y * width + x;
      widened.values[at] = Math.max(widened.values[at], thinness);
    }
  }
  const runs = runsOf(maskWhere(widened, (thinness) => thinness > 0));
  return runs.filter(({ row, start, stop }) => sumOf(rowOf(widened, row).subarray(start, stop)) >= _SLENDER);
}
