// Telling whether the ink of a picture is darker or lighter than its paper.

// Tells whether the strongest marks that stand out from the paper are dark. In doubt, they are.
function hasDarkInk(picture) {
  const grey = reduced(picture, 1 + Math.floor(longerSide(picture) / _LARGEST_SIDE));
  const isDark = _areBoldStrokesDark(grey);
  if (isDark !== null) return isDark; // among bold strokes, the local median is ink
  const coarse = resized(grey, _PAPER_GRID, _PAPER_GRID, BOX);
  const medians = medianFiltered(coarse, _PAPER_WINDOW);
  const dark = _strengthOfDarkMarks(grey, medians);
  const light = _strengthOfDarkMarks(inverted(grey), inverted(medians));
  return 1.3 * dark + CLEAR_INK >= light;
}

// Adds up the strengths of the wide and the narrow marks that are darker than the paper.
function _strengthOfDarkMarks(pixels, medians) {
  // Taking the darkest nearby, or that of the middle, keeps the edges of shadows and pages out of it.
  const middle = valueAt(medians, _PAPER_GRID >> 1, _PAPER_GRID >> 1);
  const coarse = mapped(Uint8Array, erode(medians, 1), (byte) => Math.min(byte, middle));
  const paper = resized(coarse, pixels.width, pixels.height, BILINEAR);
  let total = 0;
  for (const parts of [8, 24]) {
    const reach = Math.floor(longerSide(pixels) / parts) + 1;
    const around = combined(Uint8Array, paper, close(pixels, reach), Math.min);
    total += strengthOf(combined(Uint8Array, around, pixels, (light, byte) => Math.max(0, light - byte)));
  }
  return total;
}

// Tells whether bold strokes that crowd the middle of even paper are dark. It is null if there are none.
function _areBoldStrokesDark(grey) {
  const pixels = resized(grey, _THUMBNAIL, _THUMBNAIL, BOX);
  const [darkest, paper, lightest] = [3, 50, 97].map((percent) => percentile(pixels.values, percent));
  const contrast = Math.max(paper - darkest, lightest - paper);
  const isPaper = (byte) => Math.abs(byte - paper) < _PAPER_SPREAD * contrast;
  if (contrast < CLEAR_INK || shareOf(pixels.values, isPaper) < _LEAST_PAPER) return null;
  const isDark = paper - darkest > lightest - paper;
  const fromPaper = (byte) => (isDark ? paper - byte : byte - paper);
  const strokes = maskWhere(pixels, (byte) => fromPaper(byte) > _STROKE_LEVEL * contrast);
  const margin = Math.floor(_THUMBNAIL / 4);
  const middle = cropped(strokes, [margin, margin, _THUMBNAIL - margin, _THUMBNAIL - margin]);
  if (shareOf(middle.values, Boolean) < _CROWDED) return null;
  const gaps = maskWhere(strokes, (isStroke) => !isStroke);
  const isTooWide = dilate(gaps, _BOLDEST_REACH).values.includes(0);
  const ends = (mask) => [...rowOf(mask, 0), ...rowOf(mask, _THUMBNAIL - 1)];
  const rim = [...ends(strokes), ...ends(transposed(strokes))];
  const isLighting = shareOf(rim, Boolean) > _MOST_AT_RIM; // a patch that goes on beyond the picture
  return isTooWide || isLighting || _isPage(strokes) ? null : isDark;
}

// Tells whether a region is a rectangle at some angle, whole but for the writing, as a page is.
function _isPage(region) {
  const columns = transposed(region);
  const isBetweenMarks = (line, at) => line.lastIndexOf(1, at) >= 0 && line.includes(1, at);
  const filled = [];
  for (let y = 0; y < region.height; y++) {
    for (let x = 0; x < region.width; x++) {
      if (isBetweenMarks(rowOf(region, y), x) && isBetweenMarks(rowOf(columns, x), y)) filled.push({ x, y });
    }
  }
  const extent = (positions) => maxOf(positions) - minOf(positions) + 1;
  const areas = linspace(0, Math.PI / 2, 30).map((angle) => {
    const across = filled.map(({ x, y }) => x * Math.cos(angle) - y * Math.sin(angle));
    const down = filled.map(({ x, y }) => x * Math.sin(angle) + y * Math.cos(angle));
    return extent(across) * extent(down);
  });
  const leastArea = minOf(areas);
  return filled.length >= _PAGE_OUTLINE * leastArea && sumOf(region.values) >= _PAGE_UNWRITTEN * leastArea;
}
