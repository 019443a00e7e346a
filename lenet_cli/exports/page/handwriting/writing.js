// Deciding which marks on a page are digits, and whether they can be trusted to be a number.
//
// `hand` is the {height, mass} of the usual digit of a picture.

// Groups the ink of the written marks into digits and rows. Letters may have more strokes than digits.
// Returns {main, rows, doubt}. The main digit is the heaviest near the middle.
function findWriting(ink, written, { areLetters }) {
  const strokes = _strokesOf(ink, written);
  const marks = joinStrokes(strokes, _tallestDigit(written), written.cell);
  const main = maxBy(marks, (mark) => mark.mass * mark.centrality(ink));
  const peers = marks.filter((mark) => mark.mass > main.mass / 4 && mark.height < 2 * main.height);
  const hand = {
    height: median(peers.map((mark) => mark.height)),
    mass: median(peers.map((mark) => mark.mass)),
  };
  const digits = marks.filter((mark) => mark === main || _isDigit(mark, hand));
  const others = marks.filter((mark) => !digits.includes(mark));
  const rows = inRows(digits);
  const neighbours = rows.flatMap((row) => row.slice(1).map((right, index) => [row[index], right]));

  const isCrowded = digits.length > MOST_DIGITS || main.crossings > _CROSSINGS_OF_MANY;
  const hasWideGap = neighbours.some(([left, right]) => left.gaps(right).across > _WIDEST_GAP * hand.height);
  const isMuchUnread = 2 * massOf(others) > massOf(digits);
  if (isCrowded || hasWideGap || isMuchUnread) return { main, rows: [[main]], doubt: NO_NUMBER };
  const areTouching = digits.some((digit) => _isTwoDigits(digit, hand, { areLetters }));
  if (areTouching) return { main, rows, doubt: TOUCHING };
  if (rows.some(_isBracketed)) return { main, rows, doubt: BRACKETED };
  if (rows.some((row) => _isParted(row, hand))) return { main, rows, doubt: PARTED };

  const hasPoint = strokes.some((stroke) => neighbours.some((pair) => _isPoint(stroke, ...pair, hand)));
  const unread = others.filter((mark) => !rows.some((row) => _isFullStop(mark, row.at(-1), hand)));
  const hasStray = unread.some((mark) => digits.some((digit) => _isStray(mark, digit, hand, ink)));
  return { main, rows, doubt: hasPoint || hasStray ? STRAY : null };
}

// Returns the connected pixels of the written marks, which are on a coarser grid.
function _strokesOf(ink, { marks, cell, shape }) {
  const grid = zeros(Uint8Array, shape.width, shape.height);
  for (const { x, y } of Mark.ofAll(marks).cells) grid.values[y * grid.width + x] = 1;
  const onGrid = unpool(grid, cell, ink);
  const isWritten = combined(Uint8Array, onGrid, ink, (isKept, level) => isKept && level > 0);
  return heaviest(findMarks(ink, isWritten), MOST_MARKS);
}

// Returns the greatest height of a digit in pixels. A few marks may be one digit, and so say nothing.
function _tallestDigit({ marks, lead, cell }) {
  const heavyMarks = marks.filter((mark) => mark.mass > 0.15 * lead.mass);
  const heights = heavyMarks.map((mark) => mark.height);
  return heights.length > 3 ? 1.5 * cell * median(heights) : Infinity;
}

function _isDigit(mark, hand) {
  return _isBetween(mark.height / hand.height, 0.5, 2) && mark.mass > hand.mass / 10;
}

function _isTwoDigits(mark, hand, { areLetters }) {
  if (mark.width > 1.6 * Math.max(hand.height, mark.height)) return true;
  const mostCrossings = mark.width > mark.height ? _CROSSINGS_OF_TWO : _CROSSINGS_OF_LOOP;
  return !areLetters && mark.width > 0.8 * mark.height && mark.crossings > mostCrossings;
}

// Tells whether both ends of a row are narrow, and reach beyond the rest above and below.
function _isBracketed(row) {
  if (row.length < 3) return false;
  const top = median(row.slice(1, -1).map((mark) => mark.top));
  const bottom = median(row.slice(1, -1).map((mark) => mark.bottom));
  const beyond = 0.1 * (bottom - top);
  const ends = [row[0], row.at(-1)];
  const areNarrow = ends.every((end) => end.width < 0.4 * end.height);
  return areNarrow && ends.every((end) => end.top < top - beyond && end.bottom > bottom + beyond);
}

// Tells whether one gap of a row is far wider than the others, as between two cells of a table.
function _isParted(row, hand) {
  const gaps = row.slice(1).map((right, index) => row[index].gaps(right).across);
  gaps.sort((one, other) => one - other);
  return gaps.length > 1 && gaps.at(-1) > Math.max(1.2 * hand.height, 3 * gaps.at(-2));
}

// Tells whether a stroke is a point between two digits. It may have been joined to either of them.
function _isPoint(stroke, left, right, hand) {
  const isInGap = left.right < stroke.left && stroke.right < right.left;
  const leastMass = isInGap ? _LEAST_DOT_IN_GAP : _LEAST_DOT;
  const isDot = stroke.mass > leastMass * hand.mass && stroke.size < 0.7 * hand.height;
  const belowMiddle = (stroke.y - (left.y + right.y) / 2) / hand.height;
  return isDot && _isBetween(stroke.x, left.x, right.x) && _isBetween(belowMiddle, 0.3, 0.8);
}

// Tells whether a mark is a dot after a row's last digit, where it changes nothing.
function _isFullStop(mark, last, hand) {
  return mark.size < 0.4 * hand.height && mark.x > last.x && mark.gaps(last).down < 0.3 * hand.height;
}

// Tells whether a mark is a dot beside the digit, a sign near it, or smaller writing anywhere.
function _isStray(mark, digit, hand, shape) {
  const gaps = mark.gaps(digit);
  const down = gaps.down / hand.height;
  const across = gaps.across / hand.height;
  const isHigh = mark.y < digit.top + 0.25 * digit.height;
  const leastMass = isHigh ? _LEAST_HIGH_DOT : _LEAST_DOT;
  const isDot = mark.mass > leastMass * hand.mass && down < 0.1 && across < 0.6;
  const isSign = mark.mass > hand.mass / 10 && Math.max(down, across) < 1;
  const hasSizeOfWriting = _isBetween(mark.height / hand.height, 0.3, 2) && mark.mass > hand.mass / 20;
  return isDot || isSign || (hasSizeOfWriting && mark.centrality(shape) > 0.03);
}

function _isBetween(value, low, high) {
  return low < value && value < high;
}
