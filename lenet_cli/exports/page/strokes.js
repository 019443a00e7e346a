// From a drawing's points to pixels. No canvas is read back, so this works under any privacy setting.
// A stroke is an array of points {x, y}, as shares of the pad's side.

const PEN_WIDTH = 0.05; // of the pad's side
const INK_SIDE = 140; // pixels

// Returns a plane of floats, which are 1 on the strokes and 0 on the paper.
function rasterised(strokes) {
  const values = new Float32Array(INK_SIDE * INK_SIDE);
  for (const stroke of strokes) {
    const points = stroke.map(({ x, y }) => ({ x: x * INK_SIDE, y: y * INK_SIDE }));
    points.forEach((point, index) => inkSegment(values, points[Math.max(0, index - 1)], point));
  }
  return { width: INK_SIDE, height: INK_SIDE, values };
}

function inkSegment(values, from, to) {
  const reach = (PEN_WIDTH * INK_SIDE) / 2 + 0.5; // the ink fades over the last pixel
  const left = Math.max(0, Math.floor(Math.min(from.x, to.x) - reach));
  const top = Math.max(0, Math.floor(Math.min(from.y, to.y) - reach));
  const right = Math.min(INK_SIDE, Math.max(from.x, to.x) + reach);
  const bottom = Math.min(INK_SIDE, Math.max(from.y, to.y) + reach);
  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) {
      const cover = clamp(reach - distanceToSegment(x + 0.5, y + 0.5, from, to), 0, 1);
      const at = y * INK_SIDE + x;
      values[at] = Math.max(values[at], cover);
    }
  }
}

function distanceToSegment(x, y, from, to) {
  const across = to.x - from.x;
  const down = to.y - from.y;
  const squaredLength = across * across + down * down;
  const projection = (x - from.x) * across + (y - from.y) * down;
  const share = squaredLength ? clamp(projection / squaredLength, 0, 1) : 0;
  return Math.hypot(from.x + share * across - x, from.y + share * down - y);
}
