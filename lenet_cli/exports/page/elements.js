// Small helpers for the document. Text goes in only through `textContent`, so a name never becomes markup.

function byId(id) {
  return document.getElementById(id);
}

function addElement(parent, tag, attributes = {}, text = "") {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
  return element;
}

// Shows one plane of bytes as grey, or three as colour.
function paintPicture(canvas, picture) {
  const { width, height } = picture[0];
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let channel = 0; channel < 3; channel++) {
    const { values } = picture[channel % picture.length];
    for (let at = 0; at < values.length; at++) image.data[4 * at + channel] = values[at];
  }
  canvas.width = width;
  canvas.height = height;
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function clearCanvas(canvas) {
  canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}
