// What the preparation of pictures needs of NumPy.
//
// A plane is {width, height, values}. Its values are bytes, 32-bit floats, or the 0 and 1 of a mask.
// A box is [left, top, right, bottom].

// NumPy rounds each step on a 32-bit array. Doing the same keeps a pixel on the same side of a threshold.
const float32 = Math.fround;

function zeros(Type, width, height) {
  return { width, height, values: new Type(width * height) };
}

// A Uint8Array cuts off the fractions of what it is given, as `astype` does.
function planeOf(Type, width, height, valueOf) {
  const values = new Type(width * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) values[y * width + x] = valueOf(x, y);
  }
  return { width, height, values };
}

// `change` is given each value and its index.
function mapped(Type, { width, height, values }, change) {
  const changed = new Type(values.length);
  for (let at = 0; at < values.length; at++) changed[at] = change(values[at], at);
  return { width, height, values: changed };
}

function maskWhere(plane, test) {
  return mapped(Uint8Array, plane, test);
}

// `combine` is given the two planes' values at each pixel.
function combined(Type, first, second, combine) {
  const values = new Type(first.values.length);
  for (let at = 0; at < values.length; at++) values[at] = combine(first.values[at], second.values[at]);
  return { width: first.width, height: first.height, values };
}

function inverted({ width, height, values }) {
  const result = zeros(Uint8Array, width, height);
  for (let at = 0; at < values.length; at++) result.values[at] = 255 - values[at];
  return result;
}

function valueAt({ width, values }, x, y) {
  return values[y * width + x];
}

function rowOf({ width, values }, y) {
  return values.subarray(y * width, (y + 1) * width);
}

function longerSide({ width, height }) {
  return Math.max(width, height);
}

function transposed({ width, height, values }) {
  const result = zeros(values.constructor, height, width);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) result.values[x * height + y] = values[y * width + x];
  }
  return result;
}

// Turns a plane anticlockwise by so many quarters.
function rot90(plane, turns) {
  if (turns % 4 === 0) return plane;
  const { width, height, values } = plane;
  const turned = planeOf(values.constructor, height, width, (x, y) => valueAt(plane, width - 1 - y, x));
  return rot90(turned, turns - 1);
}

function cropped(plane, [left, top, right, bottom]) {
  const part = zeros(plane.values.constructor, right - left, bottom - top);
  for (let y = top; y < bottom; y++) rowOf(part, y - top).set(rowOf(plane, y).subarray(left, right));
  return part;
}

function paste(page, plane, left, top) {
  for (let y = 0; y < plane.height; y++) rowOf(page, top + y).set(rowOf(plane, y), left);
}

function padded(plane, margin, value = 0) {
  const page = zeros(plane.values.constructor, plane.width + 2 * margin, plane.height + 2 * margin);
  page.values.fill(value);
  paste(page, plane, margin, margin);
  return page;
}

// The indices of the rows of a mask that are marked anywhere.
function markedRows(mask) {
  return range(mask.height).filter((y) => rowOf(mask, y).includes(1));
}

function markedColumns(mask) {
  return markedRows(transposed(mask));
}

// Returns {x, y}: the mean column and row, with the values as weights.
function centreOfMass(plane) {
  const total = { mass: 0, x: 0, y: 0 };
  for (let y = 0; y < plane.height; y++) {
    for (let x = 0; x < plane.width; x++) {
      const value = valueAt(plane, x, y);
      total.mass += value;
      total.x += value * x;
      total.y += value * y;
    }
  }
  const mass = Math.max(1, total.mass);
  return { x: total.x / mass, y: total.y / mass };
}

function range(length) {
  return Array.from({ length }, (_, index) => index);
}

function linspace(first, last, count) {
  const step = (last - first) / (count - 1);
  return [...range(count - 1).map((index) => first + index * step), last];
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

// As Python's `round` and NumPy's `rint`, which take a half to the even neighbour.
function roundToEven(value) {
  const rounded = Math.round(value);
  const isHalf = rounded - value === 0.5;
  return isHalf && rounded % 2 ? rounded - 1 : rounded;
}

function sumOf(values) {
  let total = 0;
  for (let at = 0; at < values.length; at++) total += values[at];
  return total;
}

function dot(first, second) {
  let total = 0;
  for (let at = 0; at < first.length; at++) total += first[at] * second[at];
  return total;
}

function maxOf(values) {
  let most = -Infinity;
  for (let at = 0; at < values.length; at++) most = Math.max(most, values[at]);
  return most;
}

function minOf(values) {
  let least = Infinity;
  for (let at = 0; at < values.length; at++) least = Math.min(least, values[at]);
  return least;
}

function countOf(values, test) {
  let count = 0;
  for (let at = 0; at < values.length; at++) {
    if (test(values[at])) count++;
  }
  return count;
}

function shareOf(values, test) {
  return countOf(values, test) / values.length;
}

// The first of the items with the greatest key, or undefined if there are none.
function maxBy(items, keyOf) {
  const keys = items.map(keyOf);
  return items[keys.indexOf(maxOf(keys))];
}

// Items with equal keys keep their order.
function sortedBy(items, keyOf) {
  return [...items].sort((first, second) => keyOf(first) - keyOf(second));
}

function median(values) {
  return percentile(values, 50);
}

// It interpolates from the nearer of two values, and in their precision, as NumPy does.
function percentile(values, percent) {
  const rounded = values instanceof Float32Array ? float32 : (value) => value;
  const sorted = Float64Array.from(values).sort();
  const position = (sorted.length - 1) * (percent / 100);
  const lower = sorted[Math.floor(position)];
  const upper = sorted[Math.ceil(position)];
  const share = position % 1;
  const part = (fraction) => rounded(rounded(upper - lower) * rounded(fraction));
  return rounded(share < 0.5 ? lower + part(share) : upper - part(1 - share));
}
