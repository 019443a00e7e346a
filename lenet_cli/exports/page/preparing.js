// From a decoded picture to the network's input, by the steps of images/preparing.py.

const LEAST_CONTRAST = 4; // between the bytes of a picture that is not blank

// Returns {pixels, rows, doubt}: the bytes of the network's input, the inputs of all the digits row by row,
// and null or a remark that makes the answer "Not sure". Of several digits, `pixels` is the main one.
// `picture` comes from `plainPicture`.
function networkInput(picture, program) {
  const { shape, fit } = program;
  const pixels = resize(picture, shape, fit);
  if (!program.strokes) return _single(pixels, _isBlank(pixels, shape) ? BLANK : null);
  const { height, width } = picture[0];
  const lenient = isLikeTraining(height, width, program);
  const judgedShape = lenient ? [shape[0], height, width] : _canvas(program);
  const judged = fit ? resize(picture, judgedShape) : pixels;
  if (isReady(judged, judgedShape, { lenient })) return _single(pixels, null);
  return _asStrokes(picture, program);
}

// As `networkInput`, for the ink of a drawing. That has no paper, light or lines to be told from.
function drawingInput(levels, program) {
  const written = findWritten({ levels, atEdge: zeros(Uint8Array, levels.width, levels.height) });
  if (!written) return _blank(program);
  const writing = findWriting(levels, written, { areLetters: program.hasLetters });
  return _digitsOf(levels, writing, program);
}

// Finds the digits of a photo, and makes each look like the training images.
function _asStrokes(picture, program) {
  const found = findDigits(picture, { areLetters: program.hasLetters });
  if (!found) return _blank(program);
  const { ink, writing } = found;
  const { height, width } = picture[0];
  if (isLikeTraining(height, width, program) && writing.rows.flat().length > 1) {
    return _digitsOf(ink.levels, { main: writing.main, rows: [[writing.main]], doubt: SEVERAL }, program);
  }
  return _digitsOf(ink.levels, writing, program);
}

function _digitsOf(levels, { main, rows, doubt }, program) {
  const [, height, width] = _canvas(program);
  const inputs = new Map();
  for (const mark of rows.flat()) {
    const centred = likeMnist(mark.cutFrom(levels), height, width);
    inputs.set(mark, resize([centred], program.shape, program.fit));
  }
  const inputOf = (mark) => inputs.get(mark);
  return { pixels: inputOf(main), rows: rows.map((row) => row.map(inputOf)), doubt };
}

// A network with a fit was trained on resized images: squares like MNIST's, as far as anyone can tell.
function _canvas({ shape, fit }) {
  const [channels, height, width] = shape;
  const side = Math.max(_MNIST_SIDE, height, width);
  return fit ? [channels, side, side] : shape;
}

function _single(pixels, doubt) {
  return { pixels, rows: [[pixels]], doubt };
}

function _blank({ shape: [channels, height, width] }) {
  return _single(new Uint8Array(channels * height * width), BLANK);
}

function _isBlank(pixels, [, height, width]) {
  const area = height * width;
  for (let start = 0; start < pixels.length; start += area) {
    const sorted = pixels.slice(start, start + area).sort();
    if (sorted.at(-1) - sorted[0] >= LEAST_CONTRAST) return false;
  }
  return true;
}

// The picture with no transparency, and with 255 for white.
function plainPicture({ colours, alpha }, program) {
  return brightened(_opaque(colours, alpha, program), program.pixelMax);
}

function _opaque(colours, alpha, program) {
  if (_isWithin(alpha, 255, 255)) return colours;
  if (program.background) {
    const shade = program.background === "white" ? 255 : 0;
    const page = _onBackground(colours, alpha, shade);
    const isDrawnInThatShade = page.every((plane) => _isWithin(plane, shade, shade));
    if (!(program.strokes && isDrawnInThatShade)) return page;
  }
  return _onBackground(colours, alpha, _shadeThatShows(colours, alpha));
}

// White, unless all that is drawn is light, and would vanish there.
function _shadeThatShows(colours, alpha) {
  const shades = greyOf(colours).values;
  let drawn = 0;
  let dark = 0;
  for (let at = 0; at < shades.length; at++) {
    if (alpha.values[at] <= 32) continue;
    drawn++;
    if (shades[at] < 160) dark++;
  }
  return dark > drawn / 200 ? 255 : 0;
}

function _onBackground(colours, alpha, shade) {
  return colours.map(({ width, height, values }) => {
    const page = blackPlane(width, height);
    for (let at = 0; at < values.length; at++) {
      page.values[at] = shade + ((values[at] - shade) * alpha.values[at]) / 255;
    }
    return page;
  });
}

function _isWithin({ values }, least, most) {
  for (let at = 0; at < values.length; at++) {
    if (values[at] < least || values[at] > most) return false;
  }
  return true;
}
