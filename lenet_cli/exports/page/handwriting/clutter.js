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
  const others = [];
  for (const line of _inLines(rest, lead.height)) {
    if (_isPrintOrUnderline(Mark.ofAll(line), digits, lead.height)) continue;
    others.push(...line.filter((mark) => !_isFarInMargin(mark, digits, lead.height, shape)));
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
  const offset = Math.max(Math.abs(mark.top - digit.top), Math.abs(mark.bottom - digit.bottom));
  const isLevel = offset < 0.2 * digit.height; // as a 1 is
  const isSliver = isAtRim && digit.height < 0.8 * shape.height && !isLevel;
  const { down, across } = mark.gaps(digit);
  const isCutOff = minOf(depths) === 0 && Math.min(down, across) > 0 && 4 * digit.height < longerSide(shape);
  const isLong = mark.size > Math.max(1.25 * digit.size, SHORTEST_LINE * longerSide(shape));
  return isSliver || isCutOff || (isLong && mark.centrality(shape) < _MARGIN);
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
  if (line.width < _FLAT * line.thickness || line.thickness > 0.7 * height) return false;
  if (line.width > 1.5 * height) return true; // which no sign is, and no bar of a 5
  const nearest = maxBy(digits, (digit) => -line.distance(digit));
  return line.y > nearest.bottom || line.gaps(nearest).down > 0.15 * height;
}

function _isFarInMargin(mark, digits, height, shape) {
  const gaps = digits.map((digit) => mark.gaps(digit));
  const isFar = gaps.every(({ down, across }) => Math.max(down, across) > height);
  return mark.centrality(shape) < _MARGIN && isFar;
}
