// From a picture file to upright planes of bytes. The browser only decodes: it neither scales nor turns.

const STRIP_ROWS = 256; // read at a time, so that no canvas has a photo's size. JPEG's scales divide it.
const PROBE_SIDE = 16;
const HARMLESS_NOISE = 2; // per byte on average. Some private modes change a few low bits.

// Its message goes on from the file's name.
class UnreadablePicture extends Error {}

// Returns {colours, alpha}: a picture, and a plane of its opacity. It gives up when `signal` is aborted.
async function decodePicture(file, program, signal) {
  const bytes = await _bytesOf(file);
  const format = formatOf(bytes);
  const PNG_DEPTH_AT = 24;
  if (program.hasLevels && format === "PNG" && bytes[PNG_DEPTH_AT] === 16) {
    throw new UnreadablePicture("has 16 bits, of which a browser keeps only 8. Use lenet-train predict.");
  }
  const { orientation, blob } = splitOrientation(bytes);
  const bitmap = await _bitmapOf(blob);
  try {
    const reduction = format === "JPEG" ? _jpegReduction(bitmap) : 1;
    const planes = await _readPlanes(bitmap, reduction, signal);
    const [red, green, blue, alpha] = planes.map((plane) => upright(plane, orientation));
    return { colours: [red, green, blue], alpha };
  } finally {
    bitmap.close();
  }
}

async function _bytesOf(file) {
  try {
    return new Uint8Array(await file.arrayBuffer());
  } catch {
    throw new UnreadablePicture("cannot be opened. If it is a folder, choose one picture in it.");
  }
}

async function _bitmapOf(blob) {
  try {
    return await createImageBitmap(blob, { colorSpaceConversion: "none" }); // `predict` ignores profiles too
  } catch {
    throw new UnreadablePicture("is no picture that this browser reads. Save it as PNG or JPEG.");
  }
}

// `predict` decodes a large JPEG at a smaller scale. Averaging blocks of pixels comes close to that.
function _jpegReduction({ width, height }) {
  const shorter = Math.min(width, height);
  return [8, 4, 2].find((factor) => shorter >= factor * DETAIL) ?? 1;
}

// Red, green, blue and opacity, each smaller than the bitmap by the factor `reduction`.
async function _readPlanes(bitmap, reduction, signal) {
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(bitmap.width, PROBE_SIDE);
  canvas.height = STRIP_ROWS;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!_canReadBack(context)) {
    throw new UnreadablePicture(
      "cannot be read, because this browser keeps its pixels from the page. " +
        "Allow canvas data in the privacy settings, or use another browser.",
    );
  }
  const width = Math.ceil(bitmap.width / reduction);
  const height = Math.ceil(bitmap.height / reduction);
  const planes = Array.from({ length: 4 }, () => blackPlane(width, height));
  for (let top = 0; top < bitmap.height; top += STRIP_ROWS) {
    await _nextTask(); // so that the page stays alive, and a later picture can take over
    signal.throwIfAborted();
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.drawImage(bitmap, 0, -top);
    const strip = context.getImageData(0, 0, bitmap.width, Math.min(STRIP_ROWS, bitmap.height - top));
    planes.forEach((plane, channel) => {
      const part = reduced(_channelOf(strip, channel), reduction, reduction);
      plane.values.set(part.values, (top / reduction) * width);
    });
  }
  return planes;
}

// Against fingerprinting, a browser may throw, or silently give white or random pixels. So a known
// pattern is written and read back.
function _canReadBack(context) {
  const pattern = new ImageData(PROBE_SIDE, PROBE_SIDE);
  const written = pattern.data;
  for (let at = 0; at < written.length; at++) {
    const isOpacity = at % 4 === 3;
    written[at] = isOpacity ? 255 : (37 * at) % 251;
  }
  context.putImageData(pattern, 0, 0);
  let read;
  try {
    read = context.getImageData(0, 0, PROBE_SIDE, PROBE_SIDE).data;
  } catch {
    return false;
  }
  const errors = written.map((byte, at) => Math.abs(byte - read[at]));
  return sumOf(errors) / errors.length <= HARMLESS_NOISE;
}

function _channelOf({ width, height, data }, channel) {
  const plane = blackPlane(width, height);
  for (let at = 0; at < width * height; at++) plane.values[at] = data[4 * at + channel];
  return plane;
}

// A message, and not a timer, since timers are slowed down while another window is in front.
function _nextTask() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
