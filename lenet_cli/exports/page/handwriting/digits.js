// From a photo to the ink of each digit in it.
//
// The steps are: find the paper, find the ink on it, leave out the clutter, and group the rest into digits.

// Returns {writing, ink}, or null if the picture is blank. Letters may have more strokes.
function findDigits(picture, { areLetters }) {
  const grey = greyOf(picture);
  const paper = findPaper(grey);
  const found = _findDigitsOn(grey, paper, { areLetters });
  const whole = [0, 0, grey.width, grey.height];
  const isCut = paper.some((side, index) => side !== whole[index]);
  // The dark part may be what is written on, as a blackboard is.
  return !found && isCut ? _findDigitsOn(grey, whole, { areLetters }) : found;
}

function _findDigitsOn(grey, paper, { areLetters }) {
  const ink = findInk(cropped(grey, paper));
  const written = findWritten(ink);
  if (!written) return null;
  if (longerSide(grey) > LARGEST_READY && _isSmall(written)) {
    return _findSmallDigits(_closerLook(grey, paper, ink, written), { areLetters });
  }
  return { writing: findWriting(ink.levels, written, { areLetters }), ink };
}

function _isSmall({ lead, cell, shape }) {
  return lead.height * cell < _SMALL_HEIGHT && lead.height < _SMALL_SHARE * longerSide(shape);
}

function _findSmallDigits(look, { areLetters }) {
  const ink = findInk(look.picture);
  const written = findWritten(ink, look.writtenPart);
  if (!written) return null;
  const writing = findWriting(ink.levels, written, { areLetters });
  const areSpecks = writing.rows.flat().every((mark) => _isSpeck(mark.cutFrom(ink.levels)));
  return areSpecks ? null : { writing, ink };
}

function _isSpeck(ink) {
  return countOf(ink.values, (level) => level > 0.5) > _SOLID * longerSide(ink) ** 2;
}

// Cuts the writing out of the picture with some paper around it, and enlarges it.
// Returns {picture, writtenPart}. The second is a box, in shares of that picture's sides.
function _closerLook(grey, paper, ink, { marks, lead, cell }) {
  const writing = Mark.ofAll(marks.filter((mark) => mark.mass > lead.mass / 50));

  function boxAround(mark, heights) {
    const margin = heights * lead.height;
    const grown = [mark.left - margin, mark.top - margin, mark.right + margin, mark.bottom + margin];
    const inPixels = grown.map((side) => side * cell);
    return _inPicture(inPixels, ink, paper);
  }

  const area = boxAround(writing, _PAPER_AROUND);
  const [left, top, right, bottom] = area;
  const width = right - left;
  const height = bottom - top;
  const [, leadTop, , leadBottom] = boxAround(lead, 0);
  const closeScale = _CLOSE_HEIGHT / Math.max(1, leadBottom - leadTop);
  const scale = Math.min(closeScale, WORKING_SIDE / Math.max(width, height));
  const scaled = (length) => Math.max(1, roundToEven(scale * length));
  const [innerLeft, innerTop, innerRight, innerBottom] = boxAround(writing, _WRITING_AROUND);
  const shareAcross = (x) => (x - left) / width;
  const shareDown = (y) => (y - top) / height;
  return {
    picture: resized(grey, scaled(width), scaled(height), BICUBIC, area),
    writtenPart: [
      shareAcross(innerLeft),
      shareDown(innerTop),
      shareAcross(innerRight),
      shareDown(innerBottom),
    ],
  };
}

// Converts a box of the ink to a box in the picture, of which the ink covers `area`.
function _inPicture([left, top, right, bottom], { levels, margin }, area) {
  const [areaLeft, areaTop, areaRight, areaBottom] = area;
  const share = (index, length) => clamp((index - margin) / (length - 2 * margin), 0, 1);
  const across = (column) => areaLeft + share(column, levels.width) * (areaRight - areaLeft);
  const down = (row) => areaTop + share(row, levels.height) * (areaBottom - areaTop);
  return [across(left), down(top), across(right), down(bottom)];
}
