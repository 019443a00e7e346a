// Telling whether an image already looks like MNIST's: bright strokes on black, centred and with no frame.

// Tells whether an image of this size may be one of the network's own set, and so is judged leniently.
function isLikeTraining(height, width, { fit, shape }) {
  if (fit) return Math.max(height, width) <= LARGEST_READY;
  return height === shape[1] && width === shape[2];
}

// Tells whether an image needs no clean-up. Python's `are_ready` does this for many images at once.
function isReady(pixels, [channels, height, width], { lenient }) {
  const image = planeOf(Uint8Array, width, height, (x, y) => {
    return maxOf(range(channels).map((channel) => pixels[(channel * height + y) * width + x]));
  });
  const marked = maskWhere(image, (byte) => byte > 32);
  const area = sumOf(marked.values);
  if (!area) return false;
  const box = _box(marked);
  const span = Math.max(box.height / height, box.width / width);
  const fromMiddle = (x, y) => Math.max(Math.abs(x / width - 0.5), Math.abs(y / height - 0.5));
  const centre = centreOfMass(image);
  const offCentre = fromMiddle(centre.x + 0.5, centre.y + 0.5);
  let isPlaced;
  if (lenient) {
    // KMNIST and EMNIST fill the image, and are centred by their box, not by mass.
    const boxOffCentre = fromMiddle(box.left + box.width / 2, box.top + box.height / 2);
    const fillsImage = span > 0.8 && boxOffCentre < 0.08;
    isPlaced = span > 0.55 && offCentre < (fillsImage ? 0.15 : 0.06);
  } else {
    isPlaced = span > 0.6 && span < 0.8 && offCentre < 0.04 && box.width < 1.3 * box.height;
  }
  const isBright = maxOf(image.values) >= (lenient ? 128 : 200);
  const isOnBlack = shareOf(image.values, (byte) => byte <= 8) > 0.4;
  const isLarge = area > _WHITE_CELL_AREA * (height * width);
  const isWhiteCell = isLarge && area > _WHITE_CELL_FILL * (box.height * box.width);
  return isPlaced && isBright && isOnBlack && !isWhiteCell && !findFrame(marked).values.includes(1);
}

// Returns the first row and column of the ink, and its height and width.
function _box(marked) {
  const rows = markedRows(marked);
  const columns = markedColumns(marked);
  const [top] = rows;
  const [left] = columns;
  return { top, left, height: rows.at(-1) + 1 - top, width: columns.at(-1) + 1 - left };
}
