// Plain operations on planes: dilation, closing, runs and pooling.

// Returns the maximum within `reach` of each pixel, in a time that does not grow with the reach.
function dilate(plane, reach) {
  return _dilatedRowsAsColumns(_dilatedRowsAsColumns(plane, reach), reach);
}

// A row is cut into blocks as long as the window. Each window is then the end of one block and the start of
// the next, and running maxima give both parts. This is the method of van Herk, Gil and Werman.
function _dilatedRowsAsColumns(plane, reach) {
  const { width, height } = plane;
  const block = 2 * reach + 1;
  const length = block * Math.ceil((width + 2 * reach) / block);
  const row = new Uint8Array(length);
  const fromStart = new Uint8Array(length);
  const toEnd = new Uint8Array(length);
  const values = new Uint8Array(width * height);
  for (let y = 0; y < height; y++) {
    row.set(rowOf(plane, y), reach);
    for (let first = 0; first < length; first += block) {
      const last = first + block - 1;
      let forwards = 0;
      let backwards = 0;
      for (let step = 0; step < block; step++) {
        forwards = _greater(forwards, row[first + step]);
        fromStart[first + step] = forwards;
        backwards = _greater(backwards, row[last - step]);
        toEnd[last - step] = backwards;
      }
    }
    for (let x = 0; x < width; x++) values[x * height + y] = _greater(toEnd[x], fromStart[x + block - 1]);
  }
  return { width: height, height: width, values };
}

// `Math.max` may branch, and on a photo's grain the processor cannot foresee which way.
function _greater(first, second) {
  const difference = first - second;
  const shortfall = difference & (difference >> 31); // the difference if it is negative, or else 0
  return first - shortfall;
}

// Returns the minimum within `reach` of each pixel.
function erode(pixels, reach) {
  return inverted(dilate(inverted(pixels), reach));
}

// Fills in everything dark and narrow from around it. `beyondPicture` is "edge" or "maximum", as in `np.pad`.
function close(pixels, reach, beyondPicture = "edge") {
  const taller = transposed(_widened(transposed(pixels), reach, beyondPicture));
  const larger = _widened(taller, reach, beyondPicture);
  const closed = erode(dilate(larger, reach), reach);
  return cropped(closed, [reach, reach, reach + pixels.width, reach + pixels.height]);
}

function _widened(pixels, margin, beyondPicture) {
  const wider = zeros(Uint8Array, pixels.width + 2 * margin, pixels.height);
  for (let y = 0; y < pixels.height; y++) {
    const row = rowOf(pixels, y);
    const widerRow = rowOf(wider, y);
    if (beyondPicture === "maximum") {
      widerRow.fill(maxOf(row));
    } else {
      widerRow.fill(row[0], 0, margin);
      widerRow.fill(row.at(-1), margin);
    }
    widerRow.set(row, margin);
  }
  return wider;
}

// Puts the erased ink back that lies in narrow gaps of the kept ink, so that cut strokes are whole.
function mended(ink, kept, reach) {
  return combined(Uint8Array, ink, close(kept, reach), Math.min);
}

// Returns the {row, start, stop} of each horizontal run. It stops at the column after its last.
function runsOf(mask) {
  const runs = [];
  for (let row = 0; row < mask.height; row++) {
    const values = rowOf(mask, row);
    let start = values.indexOf(1);
    while (start >= 0) {
      let stop = start + 1;
      while (stop < mask.width && values[stop]) stop++;
      runs.push({ row, start, stop });
      start = values.indexOf(1, stop);
    }
  }
  return runs;
}

// Returns the sum over each square of `cell` pixels a side.
function pool({ width, height, values }, cell) {
  const sums = zeros(Float64Array, Math.ceil(width / cell), Math.ceil(height / cell));
  for (let y = 0; y < height; y++) {
    const row = rowOf(sums, Math.floor(y / cell));
    for (let x = 0; x < width; x++) row[Math.floor(x / cell)] += values[y * width + x];
  }
  return sums;
}

// Gives each square's value to all its pixels, in a picture of this shape.
function unpool(cells, cell, { width, height }) {
  const ofSquare = (x, y) => valueAt(cells, Math.floor(x / cell), Math.floor(y / cell));
  return planeOf(Uint8Array, width, height, ofSquare);
}
