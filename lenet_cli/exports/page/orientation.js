// Turning a picture upright. Browsers differ in which formats they turn, so a file's EXIF block is taken
// out before the browser sees it, and the pixels are turned here.

const ORIENTATION_TAG = 0x0112;
const EXIF_PREFIX = "Exif\0\0";

// How to read the stored pixels, by EXIF's orientation.
const TURNS = {
  2: { fromRight: true },
  3: { fromRight: true, fromBottom: true },
  4: { fromBottom: true },
  5: { isTransposed: true },
  6: { isTransposed: true, fromBottom: true },
  7: { isTransposed: true, fromRight: true, fromBottom: true },
  8: { isTransposed: true, fromRight: true },
};

// Returns "JPEG", "PNG" or "WebP", or null for any other file.
function formatOf(bytes) {
  if (hasText(bytes, 0, "\xff\xd8\xff")) return "JPEG";
  if (hasText(bytes, 0, "\x89PNG")) return "PNG";
  if (hasText(bytes, 0, "RIFF") && hasText(bytes, 8, "WEBP")) return "WebP";
  return null;
}

// Returns the file's orientation, if it has one, and a blob of the file without its EXIF blocks.
function splitOrientation(bytes) {
  const format = formatOf(bytes);
  const listBlocks = { JPEG: jpegSegments, PNG: pngChunks, WebP: webpChunks }[format];
  const blocks = listBlocks ? listBlocks(bytes) : [];
  const exifBlocks = blocks.filter((block) => block.isExif);
  const fromExif = exifBlocks.length ? exifOrientation(exifBlocks[0].content) : null;

  const parts = [];
  let start = 0;
  for (const block of exifBlocks) {
    parts.push(bytes.subarray(start, block.start));
    start = block.end;
  }
  parts.push(bytes.subarray(start));
  if (format === "WebP" && exifBlocks.length) {
    const removed = sumOf(exifBlocks.map((block) => block.end - block.start));
    parts[0] = withShorterRiffLength(parts[0], removed);
  }
  return { orientation: fromExif ?? xmpOrientation(blocks), blob: new Blob(parts) };
}

// This and the next two list a file's blocks as {start, end, content, isExif, mayBeXmp}.
function jpegSegments(bytes) {
  const [APP1, START_OF_SCAN] = [0xe1, 0xda];
  const numbers = numbersIn(bytes);
  const segments = [];
  let start = 2;
  while (start + 4 <= bytes.length && bytes[start] === 0xff && bytes[start + 1] !== START_OF_SCAN) {
    const marker = bytes[start + 1];
    if (marker === 0xff) {
      start++; // a filler byte
      continue;
    }
    const end = start + 2 + numbers.getUint16(start + 2);
    const content = bytes.subarray(start + 4, end);
    const isExif = marker === APP1 && hasText(content, 0, EXIF_PREFIX);
    segments.push({ start, end, content, isExif, mayBeXmp: marker === APP1 && !isExif });
    start = end;
  }
  return segments;
}

function pngChunks(bytes) {
  const numbers = numbersIn(bytes);
  const chunks = [];
  let start = 8;
  while (start + 12 <= bytes.length) {
    const end = start + 12 + numbers.getUint32(start);
    const content = bytes.subarray(start + 8, end - 4);
    const isExif = hasText(bytes, start + 4, "eXIf");
    chunks.push({ start, end, content, isExif, mayBeXmp: hasText(bytes, start + 4, "iTXt") });
    start = end;
  }
  return chunks;
}

function webpChunks(bytes) {
  const numbers = numbersIn(bytes);
  const chunks = [];
  let start = 12;
  while (start + 8 <= bytes.length) {
    const length = numbers.getUint32(start + 4, true);
    const end = start + 8 + length + (length % 2);
    const content = bytes.subarray(start + 8, start + 8 + length);
    const isExif = hasText(bytes, start, "EXIF");
    chunks.push({ start, end, content, isExif, mayBeXmp: hasText(bytes, start, "XMP ") });
    start = end;
  }
  return chunks;
}

function withShorterRiffLength(head, removed) {
  const copy = head.slice();
  const numbers = numbersIn(copy);
  numbers.setUint32(4, numbers.getUint32(4, true) - removed, true);
  return copy;
}

// Null if the block has no orientation, or is damaged.
function exifOrientation(content) {
  const [LONG, ENTRY_BYTES] = [4, 12];
  const tiff = hasText(content, 0, EXIF_PREFIX) ? content.subarray(EXIF_PREFIX.length) : content;
  if (tiff.length < 8) return null;
  const numbers = numbersIn(tiff);
  const isLittleEndian = hasText(tiff, 0, "II");
  const short = (at) => numbers.getUint16(at, isLittleEndian);
  const long = (at) => numbers.getUint32(at, isLittleEndian);
  const entries = long(4) + 2; // their count comes before them
  if (entries > tiff.length) return null;
  const end = Math.min(tiff.length, entries + ENTRY_BYTES * short(entries - 2));
  for (let entry = entries; entry + ENTRY_BYTES <= end; entry += ENTRY_BYTES) {
    if (short(entry) !== ORIENTATION_TAG) continue;
    return short(entry + 2) === LONG ? long(entry + 8) : short(entry + 8);
  }
  return null;
}

// Pillow falls back on this where EXIF has no orientation.
function xmpOrientation(blocks) {
  for (const block of blocks.filter((each) => each.mayBeXmp)) {
    const found = new TextDecoder().decode(block.content).match(/tiff:Orientation(?:="|>)(\d)/);
    if (found) return Number(found[1]);
  }
  return null;
}

function upright(plane, orientation) {
  if (!TURNS[orientation]) return plane;
  const { isTransposed, fromRight, fromBottom } = TURNS[orientation];
  const { width, height, values } = plane;
  const result = isTransposed ? blackPlane(height, width) : blackPlane(width, height);
  for (let y = 0; y < height; y++) {
    const storedRow = fromBottom ? height - 1 - y : y;
    for (let x = 0; x < width; x++) {
      const storedColumn = fromRight ? width - 1 - x : x;
      result.values[isTransposed ? x * height + y : y * width + x] = values[storedRow * width + storedColumn];
    }
  }
  return result;
}

function hasText(bytes, start, text) {
  return [...text].every((character, at) => bytes[start + at] === character.charCodeAt(0));
}

function numbersIn(bytes) {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
