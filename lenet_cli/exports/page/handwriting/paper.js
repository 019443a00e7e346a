// Finding the paper in a picture that also shows a desk or a scanner's lid along its sides.

// Returns the box of what remains without dark strips along the sides.
function findPaper(pixels) {
  const { width, height } = pixels;
  const columns = transposed(pixels);
  let [left, right] = _rowsOfPaper(columns, 0, height);
  const [top, bottom] = _rowsOfPaper(pixels, left, right);
  const mayHideStrips = left === 0 && right === width && bottom - top < height;
  if (mayHideStrips) [left, right] = _rowsOfPaper(columns, top, bottom);
  return [left, top, right, bottom];
}

// Returns the first row of the paper, and the row after its last. Only the given columns count.
function _rowsOfPaper(pixels, left, right) {
  const { height } = pixels;
  const levels = range(height).map((y) => _levelsOf(rowOf(pixels, y).subarray(left, right)));
  const withoutInk = Uint8Array.from(levels, (row) => row.withoutInk).sort();
  const paperLevel = withoutInk[Math.floor((1 - _LEAST_PAPER) * height)];
  const isWritten = (row) => row.darkest < _INK * row.middle && row.middle - row.darkest > _LEAST_CONTRAST;
  const isBlack = (row) => row.middle < _BLACK * paperLevel && !isWritten(row);
  const isDim = (row) => row.middle < _DIM * paperLevel;

  function depthOfStrip(rows) {
    const dimRows = rows.findIndex((row) => !isDim(row));
    const blackRows = rows.findIndex((row) => !isBlack(row));
    return rows.slice(0, dimRows).some(isWritten) ? blackRows : dimRows;
  }

  return [depthOfStrip(levels), height - depthOfStrip([...levels].reverse())];
}

// Returns three of a row's bytes by their ranks. Counting them is quicker than sorting, for a large photo.
function _levelsOf(row) {
  const atMost = new Int32Array(256); // pixels, for each level
  for (let x = 0; x < row.length; x++) atMost[row[x]]++;
  for (let level = 1; level < 256; level++) atMost[level] += atMost[level - 1];
  const ofRank = (rank) => atMost.findIndex((pixels) => pixels > rank);
  return {
    darkest: ofRank(0),
    withoutInk: ofRank(Math.floor(_MOST_INK * row.length)),
    middle: ofRank(row.length >> 1),
  };
}
