// The operations of Pillow that `predict` uses, with the same bytes as results. A canvas cannot do this,
// since each browser scales in its own way.
//
// A picture is an array of planes of bytes: grey, or red, green and blue.

const WEIGHT_BITS = 22; // of the fixed-point weights of the resampling filters
const MEAN_UNIT = 1 << 24; // stands for 1 in the fixed-point weights of a mean
const THUMBNAIL_GAP = 2; // a thumbnail first shrinks by a whole factor, to no less than twice its size

// A filter gives the weight of a pixel at some offset, and is zero beyond its `support`.
const BOX = { support: 0.5, weight: (offset) => (offset > -0.5 && offset <= 0.5 ? 1 : 0) };
const BILINEAR = { support: 1, weight: (offset) => Math.max(0, 1 - Math.abs(offset)) };
const HAMMING = { support: 1, weight: windowedSinc };
const BICUBIC = { support: 2, weight: catmullRom };

function windowedSinc(offset) {
  if (offset === 0) return 1;
  if (Math.abs(offset) >= 1) return 0;
  const angle = Math.PI * offset;
  const hamming = float32(0.54) + float32(0.46) * Math.cos(angle);
  return (Math.sin(angle) / angle) * hamming;
}

function catmullRom(offset) {
  const away = Math.abs(offset);
  if (away < 1) return 1.5 * away ** 3 - 2.5 * away ** 2 + 1;
  if (away < 2) return -0.5 * away ** 3 + 2.5 * away ** 2 - 4 * away + 2;
  return 0;
}

// It rounds and clips the values that it is given.
function blackPlane(width, height) {
  return zeros(Uint8ClampedArray, width, height);
}

function wholeBox({ width, height }) {
  return [0, 0, width, height];
}

function greyOf(picture) {
  if (picture.length === 1) return picture[0];
  const [red, green, blue] = picture.map((plane) => plane.values);
  const grey = blackPlane(picture[0].width, picture[0].height);
  for (let at = 0; at < red.length; at++) {
    grey.values[at] = (19595 * red[at] + 38470 * green[at] + 7471 * blue[at] + 32768) >> 16;
  }
  return grey;
}

// The mean of each block of pixels, as `Image.reduce`. Blocks at the far edges may be smaller.
function reduced(plane, across, down = across) {
  if (across * down === 1) return plane;
  const { width, height, values } = plane;
  const result = blackPlane(Math.ceil(width / across), Math.ceil(height / down));
  let next = 0;
  for (let top = 0; top < height; top += down) {
    const bottom = Math.min(top + down, height);
    for (let left = 0; left < width; left += across) {
      const right = Math.min(left + across, width);
      let total = 0;
      for (let y = top; y < bottom; y++) {
        for (let x = left; x < right; x++) total += values[y * width + x];
      }
      result.values[next++] = fixedPointMean(total, (bottom - top) * (right - left));
    }
  }
  return result;
}

// Pillow multiplies by a truncated reciprocal, which sometimes gives 1 less than a division would.
function fixedPointMean(total, count) {
  const reciprocal = Math.floor(float32(MEAN_UNIT / count));
  return Math.floor(((total + (count >> 1)) * reciprocal) / MEAN_UNIT);
}

// Resizes the part in the box, as `Image.resize`. The order of the axes changes the rounding. This is the
// order of Pillow 13, which begins with the height where that loses far more pixels than the width.
function resized(plane, width, height, filter, box = wholeBox(plane)) {
  const [left, top, right, bottom] = box;
  const lostRows = plane.height - height;
  const lostColumns = plane.width - width;
  if (lostRows > Math.max(0, 2 * lostColumns)) {
    return withWidth(withHeight(plane, height, filter, top, bottom), width, filter, left, right);
  }
  return withHeight(withWidth(plane, width, filter, left, right), height, filter, top, bottom);
}

function withWidth(plane, width, filter, left, right) {
  const columns = tapsOf(filter, plane.width, left, right, width);
  const result = blackPlane(width, plane.height);
  for (let y = 0; y < plane.height; y++) {
    for (let x = 0; x < width; x++) {
      const { first, weights } = columns[x];
      result.values[y * width + x] = weightedByte(plane.values, y * plane.width + first, 1, weights);
    }
  }
  return result;
}

function withHeight(plane, height, filter, top, bottom) {
  const { width } = plane;
  const rows = tapsOf(filter, plane.height, top, bottom, height);
  const result = blackPlane(width, height);
  for (let y = 0; y < height; y++) {
    const { first, weights } = rows[y];
    for (let x = 0; x < width; x++) {
      result.values[y * width + x] = weightedByte(plane.values, first * width + x, width, weights);
    }
  }
  return result;
}

// For each of `count` new pixels on an axis, the first old pixel that it reads, and the weights from there.
function tapsOf(filter, length, start, end, count) {
  start = float32(start); // Pillow holds the box in 32-bit floats
  const step = float32(float32(end) - start) / count;
  const widening = Math.max(1, step);
  const reach = filter.support * widening;
  const narrowing = 1 / widening; // dividing instead would move some pixels across the edge of a box
  return range(count).map((index) => {
    const centre = start + (index + 0.5) * step;
    const first = Math.max(0, Math.floor(centre - reach + 0.5));
    const beyond = Math.min(length, Math.floor(centre + reach + 0.5));
    const shares = [];
    for (let at = first; at < beyond; at++) shares.push(filter.weight((at - centre + 0.5) * narrowing));
    const total = sumOf(shares);
    const weights = Int32Array.from(shares, (share) => Math.round((share / total) * 2 ** WEIGHT_BITS));
    return { first, weights };
  });
}

function weightedByte(values, start, stride, weights) {
  let total = 1 << (WEIGHT_BITS - 1);
  for (let tap = 0; tap < weights.length; tap++) total += weights[tap] * values[start + tap * stride];
  return total >> WEIGHT_BITS;
}

// The plane in its own proportions, with no side longer than `side`, as `Image.thumbnail`.
function thumbnail(plane, side, filter) {
  if (longerSide(plane) <= side) return plane;
  const [width, height] = thumbnailSize(plane.width / plane.height, side);
  const across = Math.max(1, Math.floor(plane.width / width / THUMBNAIL_GAP));
  const down = Math.max(1, Math.floor(plane.height / height / THUMBNAIL_GAP));
  const box = [0, 0, plane.width / across, plane.height / down];
  return resized(reduced(plane, across, down), width, height, filter, box);
}

// The shorter side is rounded down or up, whichever keeps the ratio of width to height better.
function thumbnailSize(ratio, side) {
  const isWide = ratio > 1;
  const exact = isWide ? side / ratio : side * ratio;
  const lengths = [Math.max(1, Math.floor(exact)), Math.ceil(exact)];
  const sizes = lengths.map((length) => (isWide ? [side, length] : [length, side]));
  return maxBy(sizes, ([width, height]) => -Math.abs(ratio - width / height));
}

// As `ImageFilter.BoxBlur`. The radius may have a fraction, by which the two outermost pixels count.
function boxBlurred(plane, radius) {
  const across = blurredRows(plane, float32(radius));
  return transposed(blurredRows(transposed(across), float32(radius)));
}

function blurredRows({ width, height, values }, radius) {
  const reach = Math.floor(radius);
  const innerWeight = Math.floor(float32(MEAN_UNIT / float32(2 * radius + 1)));
  const outerWeight = Math.floor((MEAN_UNIT - (2 * reach + 1) * innerWeight) / 2);
  const byteAt = (x, y) => values[y * width + clamp(x, 0, width - 1)];
  return planeOf(Uint8Array, width, height, (x, y) => {
    let inner = 0;
    for (let near = x - reach; near <= x + reach; near++) inner += byteAt(near, y);
    const outer = byteAt(x - reach - 1, y) + byteAt(x + reach + 1, y);
    return Math.round((inner * innerWeight + outer * outerWeight) / MEAN_UNIT);
  });
}

// As `ImageFilter.MedianFilter`, which repeats the pixels at the edges. It is for small planes.
function medianFiltered(plane, side) {
  const { width, height } = plane;
  const reach = side >> 1;
  const byteAt = (x, y) => valueAt(plane, clamp(x, 0, width - 1), clamp(y, 0, height - 1));
  return planeOf(Uint8Array, width, height, (x, y) => {
    const inWindow = (across, down) => byteAt(x + across - reach, y + down - reach);
    const near = planeOf(Uint8Array, side, side, inWindow);
    return near.values.sort()[near.values.length >> 1];
  });
}
