// Removing the ruling of lined and squared paper, which is faint and crosses the whole picture.

// Returns the ink without ruled lines, and with the strokes mended that they cut.
function withoutRuling(ink, strength) {
  if (Math.min(ink.width, ink.height) < _SMALLEST_SIDE) return ink;
  const side = longerSide(ink);
  const wideMarks = inverted(close(inverted(ink), Math.floor(side / 70) + 1));
  const notWide = combined(Uint8Array, ink, wideMarks, (level, wide) => level - wide);
  const thinMarks = dilate(notWide, Math.floor(side / 300) + 1);
  const across = _rulingAcross(thinMarks, strength);
  const upright = transposed(_rulingAcross(transposed(thinMarks), strength));
  const ruling = combined(Uint8Array, across, upright, Math.max);
  const isDarker = (level, line) => level > float32(line * float32(1.4));
  const kept = combined(Uint8Array, ink, ruling, (level, line) => (isDarker(level, line) ? level : 0));
  return mended(ink, kept, Math.floor(side / 100) + 1);
}

// Returns the level of the nearly horizontal lines that cross the picture, wherever they lie.
function _rulingAcross(ink, strength) {
  const { width, height } = ink;
  const ruling = zeros(Uint8Array, width, height);
  const weakest = Math.max(FAINTEST_INK / 2, strength / 6);
  const probes = linspace(0, width - 1, _PROBES).map(Math.floor);
  const rows = range(height);
  const hasInk = (x) => rows.some((y) => valueAt(ink, x, y) > weakest);
  if (shareOf(probes, hasInk) < 0.6) return ruling;

  const lines = [];
  const isDarkLine = new Uint8Array(height); // for each starting row, at any slope
  const along = new Uint8Array(_PROBES);
  for (const slope of _SLOPES) {
    const rises = Int32Array.from(range(width), (x) => roundToEven(slope * (x - width / 2)));
    for (const row of rows) {
      for (let probe = 0; probe < _PROBES; probe++) {
        const x = probes[probe];
        const y = row + rises[x];
        along[probe] = y >= 0 && y < height ? ink.values[y * width + x] : 0;
      }
      if (countOf(along, (level) => level <= weakest) > _GAPS) continue; // so that few need to be sorted
      along.sort();
      lines.push({ row, rises, level: along[_GAPS] });
      if (along[_FEWEST_GAPS] > strength / 3) isDarkLine[row] = 1;
    }
  }

  // Lines as dark as the pen may be strokes: one or two of a digit that fills the picture, or a row's 1s.
  const darkLines = countOf(rows.slice(1), (row) => isDarkLine[row] && !isDarkLine[row - 1]);
  const mayBeStrokes = darkLines < 3 || height > 1.5 * width;
  const highestLevel = mayBeStrokes ? Math.floor(0.45 * strength) : Infinity;
  for (const line of lines) {
    const level = Math.min(line.level, highestLevel);
    if (level <= weakest) continue;
    for (let x = 0; x < width; x++) {
      const y = line.row + line.rises[x];
      if (y < 0 || y >= height) continue;
      ruling.values[y * width + x] = Math.max(ruling.values[y * width + x], level);
    }
  }
  return ruling;
}
