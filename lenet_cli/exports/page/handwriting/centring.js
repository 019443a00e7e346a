// Making the ink of one digit look like an image of MNIST.

// Returns an image of the digit with even strokes of the usual width, fitted and centred by mass.
function likeMnist(digit, height, width) {
  const isSoft = longerSide(digit) <= _SOFT_SIDE;
  const fine = _withUsualStrokes(_withFullStrokes(digit), { isSoft });
  const small = _scaled(fine, roundToEven(_BOX * Math.min(height, width)));
  const gain = 255 / Math.max(1, maxOf(small.values));
  const brightened = mapped(Uint8Array, small, (byte) => roundToEven(byte * gain));
  return _centred(brightened, height, width);
}

// Brings the digit to the fine size, and most of its ink to full brightness.
function _withFullStrokes(digit) {
  const inked = (plane) => plane.values.filter((value) => value > 0);
  const level = percentile(inked(digit), 60);
  const bytes = mapped(Uint8Array, digit, (value) => {
    const share = Math.min(1, float32(value / level));
    return roundToEven(float32(share * 255));
  });
  const fine = _scaled(bytes, _FINE_SIDE);
  const gain = 255 / Math.max(1, percentile(inked(fine), 80));
  return mapped(Uint8Array, fine, (byte) => Math.min(255, byte * gain));
}

// Thickens thin strokes. Bold ones that are soft lose their edges, which opens their loops.
function _withUsualStrokes(fine, { isSoft }) {
  const usual = _STROKE * _FINE_SIDE;
  const stroke = _strokeWidth(fine);
  if (isSoft && stroke > usual) {
    const floor = Math.min(_HIGHEST_FLOOR, 1.5 * (stroke / usual - 1));
    return mapped(Uint8Array, fine, (byte) => Math.max(0, byte - 255 * floor) / (1 - floor));
  }
  const reach = Math.max(0, roundToEven((usual - stroke) / 2.3));
  return dilate(padded(fine, reach), reach);
}

// Estimates it as twice the area over the outline, allowing for the outline's steps.
function _strokeWidth(fine) {
  const solid = maskWhere(fine, (byte) => byte > 96);
  const runs = runsOf(solid).length + runsOf(transposed(solid)).length;
  const outline = 2 * runs; // each has two ends
  return (2.5 * sumOf(solid.values)) / outline;
}

function _scaled(image, side) {
  const scale = (length) => Math.max(1, roundToEven((length * side) / longerSide(image)));
  return resized(image, scale(image.width), scale(image.height), HAMMING);
}

function _centred(digit, height, width) {
  const centre = centreOfMass(digit);
  const top = clamp(roundToEven(height / 2 - centre.y), 0, height - digit.height);
  const left = clamp(roundToEven(width / 2 - centre.x), 0, width - digit.width);
  const image = blackPlane(width, height);
  paste(image, digit, left, top);
  return image;
}
