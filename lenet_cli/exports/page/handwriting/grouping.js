// Grouping strokes into digits, and digits into rows.

// Returns the strokes of each digit as one mark. The nearest are joined first.
// A digit is at most `tallest` pixels high, and a faint stroke may have gaps of up to `bridge` pixels.
function joinStrokes(strokes, tallest, bridge) {
  const marks = new Set();
  let pairs = []; // of marks that are one digit

  function add(one) {
    for (const other of marks) {
      const { down, across } = one.gaps(other);
      if (Math.max(down, across) >= 0.3 * Math.max(one.size, other.size) + bridge) continue;
      const distance = one.distance(other);
      if (_areOneDigit(one, other, distance, tallest, bridge)) pairs.push({ distance, one, other });
    }
    marks.add(one);
  }

  for (const stroke of strokes) add(stroke);
  while (pairs.length) {
    const { one, other } = maxBy(pairs, (pair) => -pair.distance);
    marks.delete(one);
    marks.delete(other);
    pairs = pairs.filter((pair) => marks.has(pair.one) && marks.has(pair.other));
    add(Mark.ofAll([one, other]));
  }
  return [...marks];
}

function _areOneDigit(one, other, distance, tallest, bridge) {
  const [small, large] = sortedBy([one, other], (mark) => mark.mass);
  const { down, across } = small.gaps(large);
  const height = Math.max(small.height + large.height + down, small.height, large.height);
  const width = Math.max(small.width + large.width + across, small.width, large.width);

  const isCrumb = small.mass < 0.03 * large.mass || Math.max(height, width) < 4 * bridge; // of a faint stroke
  if (isCrumb) return distance < bridge;
  const isTooWide = across > 0 && width > 1.3 * height;
  if (_areInTwoRows(small, large, height, width, tallest) || small.size > 2 * large.size || isTooWide) {
    return false;
  }
  const areSideBySide = -down > 0.4 * height && -across < 0.7 * Math.min(small.width, large.width);
  if (areSideBySide) {
    const endsHigh = Math.abs(small.bottom - large.bottom) > 0.35 * height; // as the left half of a 4 does
    return distance < (endsHigh ? 0.15 : 0.05) * height && width < 1.2 * height;
  }
  const isToTheSide = across > 0 || small.x > large.right - 0.1 * large.size;
  const isBeside = isToTheSide && small.y > large.top + 0.3 * large.height; // unlike the bar of a 5
  if (small.size < 0.2 * large.size || isBeside) return Math.max(down, across) < 0.06 * large.size;
  const areHalves = small.height > 0.6 * large.height && small.mass > large.mass / 4;
  if (areHalves) return down < 0.2 * large.size && across < 0.05 * large.size && width < 1.65 * height;
  return Math.max(down, across) < 0.3 * large.size;
}

// Tells it from the size of the two marks together, and from their shapes. Half a digit is squat.
function _areInTwoRows(small, large, height, width, tallest) {
  const areUpright = [small, large].map((mark) => mark.width < 0.85 * mark.height);
  const { down } = small.gaps(large);
  const areStacked = down > 0.12 * large.height && small.height > 0.6 * large.height && width > height / 5;
  return (height > tallest && areUpright.some(Boolean)) || (areStacked && areUpright.every(Boolean));
}

// Sorts digits into reading order. Each joins the row whose last digit it is most level with.
function inRows(digits) {
  const rows = [];
  for (const digit of sortedBy(digits, (mark) => mark.x)) {
    const best = maxBy(rows, (row) => _sharedHeight(row.at(-1), digit));
    if (best && _sharedHeight(best.at(-1), digit) > 0.3) best.push(digit);
    else rows.push([digit]);
  }
  const merged = [];
  for (const row of sortedBy(rows, (each) => each[0].y)) {
    if (merged.length && _areOneRow(merged.at(-1), row)) {
      const both = [...merged.pop(), ...row];
      merged.push(sortedBy(both, (mark) => mark.x));
    } else {
      merged.push(row);
    }
  }
  return merged;
}

// Returns by what share of the lower mark's height the two are level.
function _sharedHeight(one, other) {
  return -one.gaps(other).down / Math.min(one.height, other.height);
}

// Tells whether two rows are one uneven row: they are about level, and no digit stands above another.
function _areOneRow(upper, lower) {
  const isStacked = upper.some((one) => lower.some((other) => one.gaps(other).across < 0));
  const { down } = Mark.ofAll(upper).gaps(Mark.ofAll(lower));
  return !isStacked && down < 0.1 * upper[0].height;
}
