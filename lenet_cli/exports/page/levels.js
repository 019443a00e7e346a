// Stored values as bytes, as in images/levels.py.

// Scales a picture that is as dim as the training images were. A brighter one is taken to be ordinary.
function brightened(picture, pixelMax) {
  if (!pixelMax || pixelMax >= 255) return picture;
  if (!picture.every((plane) => maxOf(plane.values) <= LEEWAY * pixelMax)) return picture;
  const gain = Math.fround(255 / pixelMax); // NumPy does this in 32-bit floats
  return picture.map((plane) => ({ ...plane, values: plane.values.map((byte) => Math.fround(byte * gain)) }));
}
