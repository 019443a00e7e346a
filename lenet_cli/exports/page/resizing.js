// Giving a picture the network's size, byte for byte as images/resizing.py does it.

// Returns the bytes as channels, height, width. Unless `fit` says otherwise, the picture is stretched.
function resize(picture, [channels, height, width], fit) {
  const fitPlane = { crop: _cropped, pad: _padded }[fit] ?? _stretched;
  const fitted = picture.map((plane) => fitPlane(plane, width, height));
  const planes = channels === 1 ? [greyOf(fitted)] : fitted;
  const pixels = new Uint8Array(channels * height * width);
  for (let channel = 0; channel < channels; channel++) {
    pixels.set(planes[channel % planes.length].values, channel * height * width);
  }
  return pixels;
}

// The plane in its own proportions, with no side longer than `side`.
function shrunkTo(plane, side) {
  const scale = side / Math.max(plane.width, plane.height);
  if (scale >= 1) return plane;
  const width = Math.max(1, Math.round(plane.width * scale));
  const height = Math.max(1, Math.round(plane.height * scale));
  return _stretched(plane, width, height);
}

function _stretched(plane, width, height) {
  const across = Math.max(1, Math.floor(plane.width / width / REDUCING_GAP));
  const down = Math.max(1, Math.floor(plane.height / height / REDUCING_GAP));
  const box = [0, 0, plane.width / across, plane.height / down];
  return _resampled(reduced(plane, across, down), width, height, box);
}

// Resizes the largest central part that has the right proportions.
function _cropped(plane, width, height) {
  const ownRatio = plane.width / plane.height;
  const ratio = width / height;
  const keptWidth = ownRatio > ratio ? ratio * plane.height : plane.width;
  const keptHeight = ownRatio < ratio ? plane.width / ratio : plane.height;
  const left = (plane.width - keptWidth) / 2;
  const top = (plane.height - keptHeight) / 2;
  return _resampled(plane, width, height, [left, top, left + keptWidth, top + keptHeight]);
}

// Resizes the whole plane in its own proportions, and centres it on black.
function _padded(plane, width, height) {
  const thinnest = Math.ceil(Math.max(plane.width / width, plane.height / height)); // that leaves a pixel
  if (Math.min(plane.width, plane.height) < thinnest) {
    plane = _resampled(plane, Math.max(plane.width, thinnest), Math.max(plane.height, thinnest));
  }
  const innerWidth = Math.min(width, roundToEven((plane.width / plane.height) * height));
  const innerHeight = Math.min(height, roundToEven((plane.height / plane.width) * width));
  const inner = _resampled(plane, innerWidth, innerHeight);
  const left = roundToEven((width - innerWidth) / 2);
  const top = roundToEven((height - innerHeight) / 2);
  const page = blackPlane(width, height);
  paste(page, inner, left, top);
  return page;
}

// Resizes the part in the box: first the width, and then the height.
function _resampled(plane, width, height, [left, top, right, bottom] = wholeBox(plane)) {
  return withHeight(withWidth(plane, width, BILINEAR, left, right), height, BILINEAR, top, bottom);
}
