// Measuring how far each pixel stands out from the paper around it. The strokes given here are dark.

// Returns how much darker than the paper the strokes are that are narrower than twice `reach`.
// `isInk` is false for light strokes, such as chalk, whose picture has been inverted.
function contrastOf(pixels, reach, { isInk, beyondPicture = "edge" }) {
  const paper = close(pixels, reach, beyondPicture);
  if (!isInk) return combined(Float32Array, paper, pixels, (light, byte) => light - byte);
  // Ink takes a share of the light that falls on it, so dividing evens out shadows.
  const leastLight = Math.max(32, maxOf(paper.values) >> 1);
  const shareTaken = (light, byte) => ((light - byte) * 255) / Math.max(light, leastLight);
  return combined(Float32Array, paper, pixels, shareTaken);
}

// Returns {reach, contrast} for a reach that just takes in the strokes. Wider things are shadows.
function narrowestContrast(pixels, { isInk }) {
  const widest = Math.floor(longerSide(pixels) / 7) + 1;
  let reach = widest;
  let contrast = contrastOf(pixels, reach, { isInk });
  const strokeLevel = Math.min(maxOf(contrast.values), float32(0.8 * strengthOf(contrast, CLEAR_INK)));
  const strokes = []; // the indices of their pixels
  for (let at = 0; at < contrast.values.length; at++) {
    if (contrast.values[at] >= strokeLevel) strokes.push(at);
  }
  while (reach > _NARROWEST_REACH) {
    const narrower = contrastOf(pixels, reach >> 1, { isInk });
    const isLost = (at) => narrower.values[at] < float32(contrast.values[at] / 3);
    if (shareOf(strokes, isLost) > 0.02) break;
    reach >>= 1;
    contrast = narrower;
  }
  if (reach === widest) return { reach, contrast };
  reach += Math.floor(reach / 5); // with no room to spare, the middle of a wide stroke fades
  return { reach, contrast: contrastOf(pixels, reach, { isInk }) };
}

// Returns the level of the strongest marks that are more than specks, leaving out the picture's rim.
// Where few pixels reach `faintest`, the writing is small, and so fewer are needed.
function strengthOf(ink, faintest = 0) {
  const { width, height, values } = ink;
  const rows = _fadingAtTheEnds(height);
  const columns = _fadingAtTheEnds(width);
  const atLeast = new Int32Array(256); // pixels, for each level
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const faded = float32(float32(values[y * width + x] * rows[y]) * columns[x]);
      atLeast[Math.floor(faded)]++;
    }
  }
  for (let level = 254; level >= 0; level--) atLeast[level] += atLeast[level + 1];
  const visible = atLeast[Math.min(255, Math.floor(faintest))];
  const needed = Math.max(4, Math.floor(Math.min(longerSide(ink) / 5, visible / 3)));
  return countOf(atLeast, (pixels) => pixels >= Math.min(needed, values.length)) - 1;
}

function _fadingAtTheEnds(length) {
  return Float32Array.from(range(length), (index) => {
    const hanning = 0.5 - 0.5 * Math.cos((2 * Math.PI * (index + 1)) / (length + 1));
    return Math.min(1, 6 * hanning);
  });
}
