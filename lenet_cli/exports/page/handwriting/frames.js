// Finding what is left of a form's cell around a digit, in a small picture: up to four lines near its sides.
//
// Each side is examined as the top. A line is {turns, depth}: the quarter turns of `rot90` that bring it
// there, and its lowest row in each column.

// The picture, turned so that one of its lines is at the top.
class _Side {
  constructor({ turns, depth }, marked, digit) {
    this.depth = depth;
    this.marked = rot90(marked, turns);
    this.digit = rot90(digit, turns); // what remains without any of the lines
  }

  get touchesDigit() {
    return this.depth.some((y, x) => valueAt(this.marked, x, y + 1) && valueAt(this.digit, x, y + 2));
  }
}

// Returns where the frame and all beyond it lie, given where there is ink. That may be nowhere.
function findFrame(marked) {
  const cell = Math.ceil(longerSide(marked) / _GRID);
  const onGrid = maskWhere(pool(marked, cell), (count) => count > 0);
  return unpool(_frameOnGrid(onGrid), cell, marked);
}

// Takes the lines near the sides for the frame, and drops those that are strokes until none is.
function _frameOnGrid(marked) {
  let lines = _linesNearSides(marked);
  const isRow = marked.width > _WIDEST_CELL * marked.height; // in which upright lines alone are 1s
  const isUpright = (line) => _UPRIGHT_SIDES.includes(line.turns);
  while (lines.length && !(isRow && lines.every(isUpright))) {
    const frame = _upToLines(lines, marked);
    const digit = _withoutScraps(_without(marked, frame));
    const clearOfLines = _without(digit, dilate(frame, 1));
    const clearHeight = markedRows(clearOfLines).length / marked.height;
    if (clearHeight < _SHORTEST_DIGIT) break; // the lines are the character, such as L, E or H
    const sides = lines.map((line) => new _Side(line, marked, digit));
    if (lines.length > 1 && sides.every((side) => side.touchesDigit)) break; // such as N or a square 8
    const leastOverhang = lines.length > 1 ? _OVERHANG : _LONE_OVERHANG;
    const areStrokes = sides.map((side) => _isStroke(side, leastOverhang));
    if (!areStrokes.includes(true)) return _without(frame, dilate(digit, 1));
    lines = lines.filter((_, index) => !areStrokes[index]);
  }
  return zeros(Uint8Array, marked.width, marked.height);
}

function _without(mask, other) {
  return combined(Uint8Array, mask, other, (isMarked, isOther) => isMarked && !isOther);
}

function _linesNearSides(marked) {
  if (Math.min(marked.width, marked.height) < _SMALLEST_GRID) return [];
  const lines = range(4).map((turns) => ({ turns, depth: _lineDepth(rot90(marked, turns)) }));
  return lines.filter((line) => line.depth);
}

// Returns the lowest row of the line near the top in each column, or null if there is no line.
function _lineDepth(marked) {
  const { width, height } = marked;
  const columns = range(width);
  const rows = range(roundToEven(FRAME_BAND * height));
  const band = cropped(marked, [0, 0, width, rows.length]);
  if (markedColumns(band).length / width < SHORTEST_LINE) return null;

  const slants = [];
  const shifts = [-0.25, 0.25]; // so that a line between two rows is found too
  for (const shift of shifts) {
    for (const slope of _SLOPES) {
      const rises = columns.map((x) => roundToEven(slope * (x - width / 2) + shift));
      const isMarked = (x, row) => valueAt(marked, x, clamp(row + rises[x], 0, height - 1));
      const covered = rows.map((row) => shareOf(columns, (x) => isMarked(x, row)));
      slants.push({ rises, covered });
    }
  }
  // The one at which the ink gathers in the fullest rows.
  const { rises, covered } = maxBy(slants, (slant) => sumOf(slant.covered.map((share) => share ** 4)));
  const fullest = maxOf(covered);
  if (fullest < SHORTEST_LINE) return null;
  const lowestRow = covered.findLastIndex((share) => share >= _FULL_ROW * fullest);
  return rises.map((rise) => Math.max(rise + lowestRow, 0));
}

// Returns the lines and all that is outside them, with one more row for a ragged edge.
function _upToLines(lines, shape) {
  let frame = zeros(Uint8Array, shape.width, shape.height);
  for (const { turns, depth } of lines) {
    const turned = rot90(frame, turns);
    const isFrame = (x, y) => valueAt(turned, x, y) || y <= depth[x] + 1;
    frame = rot90(planeOf(Uint8Array, turned.width, turned.height, isFrame), 4 - turns);
  }
  return frame;
}

function _withoutScraps(marked) {
  const { width, height } = marked;
  const fromMiddle = (index, length) => Math.abs((index + 0.5) / length - 0.5);
  const isInside = ({ x, y }) => Math.max(fromMiddle(x, width), fromMiddle(y, height)) < 0.5 - _RIM;
  const kept = zeros(Uint8Array, width, height);
  for (const cells of connectedParts(marked)) {
    if (!cells.some(isInside)) continue;
    for (const { x, y } of cells) kept.values[y * width + x] = 1;
  }
  return kept;
}

// Tells whether the line at the top is part of the character, as the bar of a 7, a 5 or a T is.
function _isStroke(side, leastOverhang) {
  const { width, height } = side.marked;
  const columns = transposed(side.marked);
  const thickness = side.depth.map((lowest, x) => sumOf(rowOf(columns, x).subarray(0, lowest + 1)));
  const lineColumns = range(width).filter((x) => thickness[x]);
  const digitRows = markedRows(side.digit);
  const digitColumns = markedColumns(side.digit);
  const isApart = digitRows[0] - maxOf(side.depth) > _CLEAR_GAP * height;
  if (isApart && lineColumns.length > 1.3 * digitColumns.length) return false;
  const leftOverhang = digitColumns[0] - lineColumns[0];
  const rightOverhang = lineColumns.at(-1) - digitColumns.at(-1);
  const overhang = Math.min(leftOverhang, rightOverhang) / width;
  const farEnd = (digitRows.at(-1) + 1) / height;
  if (!side.touchesDigit) return overhang < (farEnd > _FAR_SIDE ? leastOverhang : _OVERHANG);
  const isStem = digitColumns.length < _WIDEST_STEM * width;
  const fillsPicture = farEnd > (isStem ? _FAR_SIDE_OF_STEM : _FAR_SIDE);
  return fillsPicture || overhang < leastOverhang || median(thickness) > _THICKEST_LINE * height;
}
