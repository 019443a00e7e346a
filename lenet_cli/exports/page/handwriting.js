// Making handwriting look like the training images. Other files call only `prepareHandwriting` and
// `prepareDrawing`. Both return {pixels, doubt}, as `preparePicture` does.
//
// Within this file, a plane's values are floats from 0 to 255.

const SEVERAL = "There seem to be several characters, and this page reads one at a time.";
const PHOTO_SIDE = 200; // at which ink is looked for
const WIDEST_CHARACTER = 1.3; // times its height

// `picture` is upright and opaque, and has the size at which `predict` decodes it.
function prepareHandwriting(picture, program) {
  const [, height, width] = program.shape;
  const shades = greyOf(picture);
  const isOwnSize = shades.width === width && shades.height === height;
  if (isOwnSize && quantile(shades.values, 0.4) <= 8) {
    return { pixels: resize(picture, program.shape, program.fit), doubt: null };
  }
  const small = shrunkTo(shades, Math.max(PHOTO_SIDE, 2 * height, 2 * width));
  const ink = inkOf({ ...small, values: Float32Array.from(small.values) });
  return prepareDrawing(ink, program);
}

// `ink` is one plane, with light strokes on black.
function prepareDrawing(ink, program) {
  const [channels, height, width] = program.shape;
  const pixels = inputOfInk(ink, program);
  if (!pixels) return { pixels: new Uint8Array(channels * height * width), doubt: BLANK };
  const isSeveral = !program.hasWords && looksLikeSeveral(pixels, program);
  return { pixels, doubt: isSeveral ? SEVERAL : null };
}

function asBytes(planes, program) {
  const picture = planes.map((each) => ({ ...each, values: Uint8ClampedArray.from(each.values) }));
  return resize(picture, program.shape, program.fit);
}

const DIGIT_BOX = 20 / 28,
  STROKE = 0.125; // as in MNIST: shares of the image, and of that box
const MNIST_SIDE = 28,
  FINE_SIDE = 80; // strokes are thickened at the second
const FAINTEST_INK = 16;

function plane(width, height, valueAt) {
  const values = new Float32Array(width * height);
  for (let y = 0; y < height; y++)
    for (let x = 0; x < width; x++) values[y * width + x] = valueAt(x, y, y * width + x);
  return { width, height, values };
}

function mapped({ width, height, values }, change) {
  return { width, height, values: values.map(change) };
}

function quantile(values, share) {
  return values.slice().sort()[Math.floor(share * (values.length - 1))];
}

// `along(line, place)` makes each value of a row from the old row. The result is transposed.
function byRows(source, length, along) {
  const rows = Array.from({ length: source.height }, (_, y) =>
    source.values.subarray(y * source.width, (y + 1) * source.width),
  );
  return plane(source.height, length, (y, place) => along(rows[y], place));
}

// A part of the plane, averaged under triangles as Pillow's bilinear filter does it.
function resized(source, width, height, [left, top, right, bottom] = [0, 0, source.width, source.height]) {
  const sampler = (start, step) => (line, place) => {
    const middle = start + (place + 0.5) * step,
      reach = Math.max(1, step);
    let total = 0,
      weights = 0;
    for (let at = Math.max(0, Math.floor(middle - reach)); at < Math.min(line.length, middle + reach); at++) {
      const weight = Math.max(0, 1 - Math.abs(at + 0.5 - middle) / reach);
      total += weight * line[at];
      weights += weight;
    }
    return total / weights;
  };
  return byRows(
    byRows(source, width, sampler(left, (right - left) / width)),
    height,
    sampler(top, (bottom - top) / height),
  );
}

// The greatest or least value within `reach` of each place.
function spread(source, reach, pick) {
  const along = (line, place) => {
    let found = line[place];
    for (let at = Math.max(0, place - reach); at <= Math.min(line.length - 1, place + reach); at++)
      found = pick(found, line[at]);
    return found;
  };
  return byRows(byRows(source, source.width, along), source.height, along);
}

function placed(source, width, height, left, top) {
  const isInside = (x, y) => x >= 0 && x < source.width && y >= 0 && y < source.height;
  return plane(width, height, (x, y) =>
    isInside(x - left, y - top) ? source.values[(y - top) * source.width + x - left] : 0,
  );
}

// All the ink, with its longer side this long. Null if there is none.
function cropped(ink, side) {
  const box = [ink.width, ink.height, 0, 0];
  ink.values.forEach((value, at) => {
    const x = at % ink.width,
      y = (at - x) / ink.width;
    if (value > 64)
      box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x + 1), y + 1);
  });
  const sides = [box[2] - box[0], box[3] - box[1]];
  return box[2]
    ? resized(ink, ...sides.map((each) => Math.ceil((each * side) / Math.max(...sides))), box)
    : null;
}

// With strokes of MNIST's width, fitted into its box, and centred by mass.
function centred(ink, width, height) {
  let fine = cropped(ink, FINE_SIDE);
  if (!fine) return null;
  fine = placed(fine, fine.width + FINE_SIDE / 4, fine.height + FINE_SIDE / 4, FINE_SIDE / 8, FINE_SIDE / 8);
  const solid = fine.values.map((value) => value > 96);
  const area = solid.reduce((sum, each) => sum + each);
  const outline = solid.reduce(
    (sum, each, at) => sum + (each != (solid[at + 1] ?? 0)) + (each != (solid[at + fine.width] ?? 0)),
    0,
  );
  const reach = Math.round((STROKE * FINE_SIDE - (2.5 * area) / Math.max(1, outline)) / 2.3);
  const digit = cropped(
    spread(fine, Math.max(0, reach), Math.max),
    Math.round(DIGIT_BOX * Math.min(width, height)),
  );
  if (!digit) return null;
  const moment = (lever) => digit.values.reduce((sum, value, at) => sum + value * lever(at), 0),
    mass = moment(() => 1);
  const left = clamp(Math.round(width / 2 - moment((at) => at % digit.width) / mass), 0, width - digit.width);
  const top = clamp(
    Math.round(height / 2 - moment((at) => Math.floor(at / digit.width)) / mass),
    0,
    height - digit.height,
  );
  const peak = quantile(digit.values, 1);
  return placed(
    mapped(digit, (value) => (value * 255) / peak),
    width,
    height,
    left,
    top,
  );
}

// The strokes of a photo, dark or light. Paper is what remains once everything narrow is filled in.
function inkOf(photo) {
  const [darkest, paper, lightest] = [0.002, 0.5, 0.998].map((share) => quantile(photo.values, share));
  const page = lightest - paper > 1.5 * (paper - darkest) ? mapped(photo, (value) => 255 - value) : photo;
  const reach = Math.ceil(Math.max(page.width, page.height) / 8);
  const ink = mapped(
    spread(spread(page, reach, Math.max), reach, Math.min),
    (value, at) => value - page.values[at],
  );
  const strength = quantile(ink.values, 0.998),
    grain = quantile(ink.values, 0.3),
    range = strength - grain;
  if (range < FAINTEST_INK) return mapped(ink, () => 0);
  return withoutSpecks(
    mapped(ink, (value) => 255 * clamp((value - grain - 0.35 * range) / (0.35 * range), 0, 1)),
  );
}

function withoutSpecks(ink) {
  const { width, height, values } = ink,
    marks = [],
    markOf = new Array(values.length);
  values.forEach((value, start) => {
    if (!value || markOf[start]) return;
    const mark = (markOf[start] = { mass: 0 }),
      waiting = [start];
    for (const at of waiting) {
      const x = at % width,
        y = (at - x) / width;
      mark.mass +=
        values[at] * Math.sin((Math.PI * (x + 0.5)) / width) * Math.sin((Math.PI * (y + 0.5)) / height);
      for (const next of [x > 0 && at - 1, x < width - 1 && at + 1, at - width, at + width])
        if (values[next] && !markOf[next]) markOf[waiting[waiting.push(next) - 1]] = mark;
    }
    marks.push(mark);
  });
  const heaviest = marks.reduce((most, mark) => Math.max(most, mark.mass), 0);
  return mapped(ink, (value, at) => (markOf[at]?.mass > 0.1 * heaviest ? value : 0));
}

function inputOfInk(ink, program) {
  const [, height, width] = program.shape,
    side = Math.max(MNIST_SIDE, height, width);
  const digit = program.fit ? centred(ink, side, side) : centred(ink, width, height);
  return digit && asBytes([digit], program);
}

// Whether the writing is too wide for one character, or has a gap between two tall parts.
function looksLikeSeveral(input, program) {
  const [, height, width] = program.shape,
    parts = [new Set()],
    columns = []; // a part is the rows that it inks
  for (let x = 0; x < width; x++) {
    const rows = [...Array(height).keys()].filter((y) => input[y * width + x] > 100);
    rows.forEach((y) => parts.at(-1).add(y));
    if (rows.length) columns.push(x);
    else parts.push(new Set());
  }
  const tallest = Math.max(...parts.map((part) => part.size));
  const isWide = columns.at(-1) - columns[0] >= WIDEST_CHARACTER * tallest;
  return isWide || parts.filter((part) => part.size > 0.6 * tallest).length > 1;
}
