// Telling ink from paper in a photo, whatever the light, the polarity and the lines on the paper.

// Finds the ink of a grey picture, without the lines of a form, of ruled paper or of a cell's frame.
// Returns {levels, atEdge, margin}: the ink from 0 to about 1, where it may be only the edge of the page, and
// the pixels of paper that were added on every side. The picture may have been made smaller.
function findInk(picture) {
  const grey = _atWorkingSize(picture);
  const isDark = hasDarkInk(grey);
  const darkOnLight = isDark ? grey : inverted(grey);
  const margin = _isCroppedOne(darkOnLight) ? grey.width : 0;
  const pixels = padded(darkOnLight, margin, maxOf(darkOnLight.values));

  // A dark band along a side is a stroke if paper lies beyond it, and a desk if more of the same does.
  // `ink` assumes the first, and `inner` the second.
  const { reach, contrast: innerContrast } = narrowestContrast(pixels, { isInk: isDark });
  const contrast = contrastOf(pixels, reach, { isInk: isDark, beyondPicture: "maximum" });
  const { paperLevel, noise } = _paperLevelAndNoise(innerContrast);
  const abovePaper = (level) => Math.max(0, level - paperLevel);
  let ink = mapped(Float32Array, contrast, abovePaper);
  const inner = mapped(Float32Array, innerContrast, abovePaper);
  const atEdge = combined(Uint8Array, ink, inner, (level, innerLevel) => innerLevel < level / 2);

  const isCell = longerSide(grey) <= LARGEST_READY; // which has too few pixels to tell lines by their shape
  const faintest = Math.max(FAINTEST_INK, 6 * noise);
  let strength = strengthOf(inner, faintest);
  if (strength >= faintest) {
    const deepestShadow = float32(_DEEPEST_SHADOW * strength);
    let strokes = combined(Uint8Array, ink, inner, (level, innerLevel) => {
      return level < float32(innerLevel + deepestShadow) ? innerLevel : level;
    });
    if (!isCell) strokes = withoutLines(strokes, strength);
    ink = withoutRuling(strokes, strength);
    strength = strengthOf(combined(Float32Array, ink, inner, Math.min), faintest);
  } else if (faintest > FAINTEST_INK && longerSide(grey) > 250) {
    return findInk(reduced(grey, 3)); // averaging may lift a stroke out of the grain
  }
  if (strength < faintest) return { levels: zeros(Float32Array, ink.width, ink.height), atEdge, margin };

  const floor = Math.min(Math.max(0.25 * strength, 3.5 * noise), 0.6 * strength);
  const span = float32(strength - floor);
  let levels = mapped(Float32Array, ink, (level) => Math.max(0, float32(level - float32(floor))) / span);
  if (isCell) {
    const frame = findFrame(maskWhere(levels, (level) => level > 0));
    levels = combined(Float32Array, levels, frame, (level, isFrame) => (isFrame ? 0 : level));
  }
  return { levels, atEdge, margin };
}

// Shrinks a large picture, and blurs away some of its grain.
function _atWorkingSize(picture) {
  const grey = thumbnail(picture, WORKING_SIDE, BOX);
  if (longerSide(grey) <= 100) return grey;
  return boxBlurred(grey, longerSide(grey) / WORKING_SIDE);
}

// Tells whether the picture is a narrow one of a 1, which shows too little paper to judge by.
function _isCroppedOne(pixels) {
  if (pixels.height <= 2.5 * pixels.width) return false;
  const middleTone = (minOf(pixels.values) + maxOf(pixels.values)) / 2;
  const isDark = (byte) => byte < middleTone;
  const darkShares = range(pixels.height).map((y) => shareOf(rowOf(pixels, y), isDark));
  return percentile(darkShares, 20) > 0.2;
}

// Estimates the mean and the deviation of the paper's contrast. A third of any picture is paper.
function _paperLevelAndNoise(contrast) {
  const width = Math.ceil(contrast.width / 2);
  const height = Math.ceil(contrast.height / 2);
  const everyOther = planeOf(Float32Array, width, height, (x, y) => valueAt(contrast, 2 * x, 2 * y));
  const sample = everyOther.values.sort();
  const tenth = sample[Math.floor(sample.length / 10)];
  const third = sample[Math.floor(sample.length / 3)];
  const noise = 1.2 * float32(third - tenth);
  return { paperLevel: float32(third + float32(noise / 2)), noise };
}
