// Telling a number from what else is on its page: scraps at the sides, underlines and small print.

// Returns the marks that may be part of a number as {marks, lead, cell, shape}, or null if the page has none.
// Only marks whose centres are `within` a box count. Its sides are shares of the picture's.
function findWritten(ink, within = [0, 0, 1, 1]) {
  const cell = Math.ceil(longerSide(ink.levels) / _GRID);
  const mass = pool(ink.levels, cell);
  const edgeLevels = combined(Float32Array, ink.levels, ink.atEdge, (level, isAtEdge) => level * isAtEdge);
  const edgeMass = pool(edgeLevels, cell);
  const edgeMassOf = (mark) => sumOf(mark.cells.map(({ x, y }) => valueAt(edgeMass, x, y)));
  const shape = { width: mass.width, height: mass.height };
  const isMarked = maskWhere(mass, (value) => value > 0);

  let marks = heaviest(findMarks(mass, isMarked), MOST_MARKS);
  marks = marks.filter((mark) => edgeMassOf(mark) < 0.8 * mark.mass);
  marks = marks.filter((mark) => _isWithin(mark, within, shape));
  const largeMarks = marks.filter((mark) => mark.size >= _SMALLEST_MARK);
  const lead = leadingMark(largeMarks, shape);
  if (!lead) return null;
  marks = marks.filter((mark) => mark === lead || !_isScrapAtSide(mark, lead, shape));
  const digits = _digitsAround(lead, marks);
  const rest = marks.filter((mark) => !digits.includes(mark));
  const possibleDigits = marks.filter((mark) => digits.includes(mark) || _isDigitHigh(mark, lead.height));
  const others = [];
  for (const line of _inLines(rest, lead.height)) {
    if (_isPrintOrUnderline(Mark.ofAll(line), digits, lead.height)) continue;
    others.push(...line.filter((mark) => !_isFarInMargin(mark, possibleDigits, lead.height, shape)));
  }
  return { marks: [...digits, ...others], lead, cell, shape };
}

function _isWithin(mark, [left, top, right, bottom], shape) {
  const x = mark.x / shape.width;
  const y = mark.y / shape.height;
  return left <= x && x <= right && top <= y && y <= bottom;
}

// Tells whether a mark is a sliver at the picture's rim, is cut off by it, or follows it for long.
function _isScrapAtSide(mark, digit, shape) {
  const depthOf = ({ x, y }) => Math.min(x, y, shape.width - 1 - x, shape.height - 1 - y);
  const depths = mark.cells.map((cell) => depthOf(cell) / digit.height);
  const isAtRim = maxOf(depths) < 0.35 && (minOf(depths) < 0.07 || mark.height > 1.4 * digit.height);
  const isSliver = isAtRim && digit.height < 0.8 * shape.height && !_mayBeInRow(mark, digit, shape);
  const { down, across } = mark.gaps(digit);
  const isApart = Math.min(down, across) > 0 && 4 * digit.height < longerSide(shape);
  const isCutOff = minOf(depths) === 0 && isApart && !_isDigitHigh(mark, digit.height);
  const isLong = mark.size > Math.max(1.25 * digit.size, SHORTEST_LINE * longerSide(shape));
  return isSliver || isCutOff || (isLong && mark.centrality(shape) < _MARGIN);
}

// Tells whether a thin or small mark may be a 1 or a point in the digit's row.
function _mayBeInRow(mark, digit, shape) {
  const { down } = mark.gaps(digit);
  if (_isDigitHigh(mark, digit.height)) return -down > 0.5 * digit.height && mark.mass > digit.mass / 5;
  return mark.size < 0.3 * digit.height && down < 0 && mark.left > 0 && mark.right < shape.width;
}

function _isDigitHigh(mark, height) {
  return 0.7 < mark.height / height && mark.height / height < 1.4;
}

// Returns the marks of about the lead's height that it reaches, from neighbour to neighbour.
function _digitsAround(lead, marks) {
  let waiting = marks.filter((mark) => mark !== lead && mark.thickness > 0.6 * lead.height);
  const digits = [lead]; // which grows during the loop
  for (const digit of digits) {
    const near = waiting.filter((mark) => _isWithinReach(mark, digit, lead.height));
    waiting = waiting.filter((mark) => !near.includes(mark));
    digits.push(...near);
  }
  return digits;
}

function _isWithinReach(mark, digit, height) {
  const { down, across } = mark.gaps(digit);
  return down < height && across < 4 * height;
}

// Groups marks that follow each other closely from left to right, as letters and words do.
function _inLines(marks, height) {
  const lines = [];
  for (const mark of sortedBy(marks, (each) => each.left)) {
    const ownLine = lines.find((line) => {
      const gaps = line.slice(-3).map((each) => mark.gaps(each));
      return gaps.some(({ down }) => down < 0) && gaps.some(({ across }) => across < 0.5 * height);
    });
    if (ownLine) ownLine.push(mark);
    else lines.push([mark]);
  }
  return lines;
}

// Tells whether a line of marks is flat, and lies above or below the digits.
function _isPrintOrUnderline(line, digits, height) {
  const isThin = line.thickness < 0.35 * height;
  if (line.width < (isThin ? _FLAT : _PRINT) * line.thickness || line.thickness > 0.7 * height) return false;
  const nearest = maxBy(digits, (digit) => -line.distance(digit));
  const isLevel = nearest.top + 0.25 * height < line.y && line.y < nearest.bottom - 0.2 * height;
  if (isLevel) return false; // a sign, or smaller digits
  if (line.width > 1.5 * height) return true; // which no bar of a 5 is
  return line.y > nearest.bottom || line.gaps(nearest).down > 0.15 * height;
}

// Tells whether a mark is in the margin, and far from all the digits.
function _isFarInMargin(mark, digits, height, shape) {
  const gaps = digits.map((digit) => mark.gaps(digit));
  const isFar = gaps.every(({ down, across }) => Math.max(down, across) > height);
  return isFar && mark.centrality(shape) < _MARGIN;
}
