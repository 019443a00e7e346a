// Giving a picture the network's size, byte for byte as images/resizing.py does it with Pillow. A canvas
// cannot do this, since each browser scales in its own way.
//
// A plane is {width, height, values}, with a byte for each pixel. A picture is an array of planes: grey, or
// red, green and blue.

const WEIGHT_BITS = 22; // of the fixed-point weights of Pillow's filters

function blackPlane(width, height) {
  return { width, height, values: new Uint8ClampedArray(width * height) };
}

// Returns the bytes as channels, height, width. Unless `fit` says otherwise, the picture is stretched.
function resize(picture, [channels, height, width], fit) {
  const fitPlane = { crop: croppedToFit, pad: paddedToFit }[fit] ?? stretched;
  const fitted = picture.map((plane) => fitPlane(plane, width, height));
  const planes = channels === 1 ? [greyOf(fitted)] : fitted;
  const pixels = new Uint8Array(channels * height * width);
  for (let channel = 0; channel < channels; channel++) {
    pixels.set(planes[channel % planes.length].values, channel * height * width);
  }
  return pixels;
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

// The plane in its own proportions, with no side longer than `side`.
function shrunkTo(plane, side) {
  const scale = side / Math.max(plane.width, plane.height);
  if (scale >= 1) return plane;
  const width = Math.max(1, Math.round(plane.width * scale));
  const height = Math.max(1, Math.round(plane.height * scale));
  return stretched(plane, width, height);
}

function stretched(plane, width, height) {
  const across = Math.max(1, Math.floor(plane.width / width / REDUCING_GAP));
  const down = Math.max(1, Math.floor(plane.height / height / REDUCING_GAP));
  const box = [0, 0, plane.width / across, plane.height / down];
  return resampled(reduced(plane, across, down), width, height, box);
}

// Resizes the largest central part that has the right proportions.
function croppedToFit(plane, width, height) {
  const ownRatio = plane.width / plane.height;
  const ratio = width / height;
  const keptWidth = ownRatio > ratio ? ratio * plane.height : plane.width;
  const keptHeight = ownRatio < ratio ? plane.width / ratio : plane.height;
  const left = (plane.width - keptWidth) / 2;
  const top = (plane.height - keptHeight) / 2;
  return resampled(plane, width, height, [left, top, left + keptWidth, top + keptHeight]);
}

// Resizes the whole plane in its own proportions, and centres it on black.
function paddedToFit(plane, width, height) {
  const thinnest = Math.ceil(Math.max(plane.width / width, plane.height / height)); // that leaves a pixel
  if (Math.min(plane.width, plane.height) < thinnest) {
    plane = resampled(plane, Math.max(plane.width, thinnest), Math.max(plane.height, thinnest));
  }
  const innerWidth = Math.min(width, roundToEven((plane.width / plane.height) * height));
  const innerHeight = Math.min(height, roundToEven((plane.height / plane.width) * width));
  const inner = resampled(plane, innerWidth, innerHeight);
  const left = roundToEven((width - innerWidth) / 2);
  const top = roundToEven((height - innerHeight) / 2);
  const page = blackPlane(width, height);
  for (let y = 0; y < innerHeight; y++) {
    const row = inner.values.subarray(y * innerWidth, (y + 1) * innerWidth);
    page.values.set(row, (top + y) * width + left);
  }
  return page;
}

// As Python's `round`, which takes a half to the even neighbour.
function roundToEven(value) {
  const rounded = Math.round(value);
  const isHalf = rounded - value === 0.5;
  return isHalf && rounded % 2 ? rounded - 1 : rounded;
}

// The mean of each block of pixels, as Pillow's `reduce`. Blocks at the far edges may be smaller.
function reduced(plane, across, down) {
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
  const unit = 1 << 24;
  const reciprocal = Math.floor(Math.fround(unit / count));
  return Math.floor(((total + (count >> 1)) * reciprocal) / unit);
}

// Resizes the part in the box with Pillow's bilinear filter: first the width, and then the height.
function resampled(plane, width, height, [left, top, right, bottom] = [0, 0, plane.width, plane.height]) {
  const columns = bilinearTaps(plane.width, left, right, width);
  const narrow = blackPlane(width, plane.height);
  for (let y = 0; y < plane.height; y++) {
    for (let x = 0; x < width; x++) {
      const { first, weights } = columns[x];
      narrow.values[y * width + x] = weightedByte(plane.values, y * plane.width + first, 1, weights);
    }
  }
  const rows = bilinearTaps(plane.height, top, bottom, height);
  const result = blackPlane(width, height);
  for (let y = 0; y < height; y++) {
    const { first, weights } = rows[y];
    for (let x = 0; x < width; x++) {
      result.values[y * width + x] = weightedByte(narrow.values, first * width + x, width, weights);
    }
  }
  return result;
}

// For each of `count` new pixels on an axis, the first old pixel that it reads, and the weights from there.
function bilinearTaps(length, start, end, count) {
  start = Math.fround(start); // Pillow holds the box in 32-bit floats
  const step = Math.fround(Math.fround(end) - start) / count;
  const reach = Math.max(1, step);
  return Array.from({ length: count }, (_, index) => {
    const centre = start + (index + 0.5) * step;
    const first = Math.max(0, Math.floor(centre - reach + 0.5));
    const beyond = Math.min(length, Math.floor(centre + reach + 0.5));
    const triangle = [];
    for (let at = first; at < beyond; at++) {
      triangle.push(Math.max(0, 1 - Math.abs(at - centre + 0.5) / reach));
    }
    const total = sumOf(triangle);
    const weights = Int32Array.from(triangle, (share) => Math.round((share / total) * 2 ** WEIGHT_BITS));
    return { first, weights };
  });
}

function weightedByte(values, start, stride, weights) {
  let total = 1 << (WEIGHT_BITS - 1);
  for (let tap = 0; tap < weights.length; tap++) total += weights[tap] * values[start + tap * stride];
  return total >> WEIGHT_BITS;
}
