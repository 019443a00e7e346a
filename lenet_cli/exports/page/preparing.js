// From a decoded picture to the network's input, by the steps of images/preparing.py.

const BLANK = "The picture looks blank, so its answer means nothing.";
const LEAST_CONTRAST = 4; // between the bytes of a picture that is not blank

// Returns {pixels, doubt}: the input's bytes, and null or a sentence that makes the answer "Not sure".
// `picture` comes from `plainPicture`.
function preparePicture(picture, program) {
  if (program.strokes) return prepareHandwriting(picture, program);
  const pixels = resize(picture, program.shape, program.fit);
  return { pixels, doubt: isBlank(pixels, program.shape) ? BLANK : null };
}

function isBlank(pixels, [, height, width]) {
  const area = height * width;
  for (let start = 0; start < pixels.length; start += area) {
    const sorted = pixels.slice(start, start + area).sort();
    if (sorted.at(-1) - sorted[0] >= LEAST_CONTRAST) return false;
  }
  return true;
}

// The picture with no transparency, and with 255 for white.
function plainPicture({ colours, alpha }, program) {
  return brightened(opaque(colours, alpha, program), program.pixelMax);
}

function opaque(colours, alpha, program) {
  if (isWithin(alpha, 255, 255)) return colours;
  if (program.background) {
    const shade = program.background === "white" ? 255 : 0;
    const page = onBackground(colours, alpha, shade);
    const isDrawnInThatShade = page.every((plane) => isWithin(plane, shade, shade));
    if (!(program.strokes && isDrawnInThatShade)) return page;
  }
  return onBackground(colours, alpha, shadeThatShows(colours, alpha));
}

// White, unless all that is drawn is light, and would vanish there.
function shadeThatShows(colours, alpha) {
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

function onBackground(colours, alpha, shade) {
  return colours.map(({ width, height, values }) => {
    const page = blackPlane(width, height);
    for (let at = 0; at < values.length; at++) {
      page.values[at] = shade + ((values[at] - shade) * alpha.values[at]) / 255;
    }
    return page;
  });
}

// Scales a picture that is as dim as the training images were. A brighter one is taken to be ordinary.
function brightened(picture, pixelMax) {
  if (!pixelMax || pixelMax >= 255) return picture;
  if (!picture.every((plane) => isWithin(plane, 0, LEEWAY * pixelMax))) return picture;
  const gain = Math.fround(255 / pixelMax); // NumPy does this in 32-bit floats
  return picture.map((plane) => ({ ...plane, values: plane.values.map((byte) => Math.fround(byte * gain)) }));
}

function isWithin({ values }, least, most) {
  for (let at = 0; at < values.length; at++) {
    if (values[at] < least || values[at] > most) return false;
  }
  return true;
}
