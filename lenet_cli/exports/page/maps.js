// The network's input, and the feature maps of each layer.

const MOST_MAPS = 64;
const MOST_UNITS = 2048;
const PEAK_OPACITY = 320; // past 255, so that values near the peak are solid too

class FeatureMaps {
  constructor(program) {
    const [, height, width] = program.shape;
    this.shape = program.shape;
    [this.inputCanvas] = addTiles(addLayer("input", `${height} × ${width}`, 1), 1, width, height);
    this.layers = program.steps.slice(0, -1).flatMap((step, index) => layersOfStep(program, step, index));
  }

  clear() {
    for (const canvas of byId("layers").querySelectorAll("canvas")) clearCanvas(canvas);
  }

  show(pixels, outputs) {
    const [channels, height, width] = this.shape;
    const area = height * width;
    const picture = Array.from({ length: channels }, (_, channel) => {
      return { width, height, values: pixels.subarray(channel * area, (channel + 1) * area) };
    });
    paintPicture(this.inputCanvas, picture);

    const colours = { above: themeColour("above"), below: themeColour("below") };
    for (const { canvases, zero, tensorOf } of this.layers) {
      const values = Int16Array.from(tensorOf(outputs).values, (byte) => byte - zero);
      paintLayer(canvases, values, colours);
    }
  }
}

// A step that sums and then pools is shown before its pool too, as if that came last.
function layersOfStep(program, step, index) {
  const { unpooled, outputZero: zero } = step;
  const title = step.layers.filter((name) => name !== unpooled?.pool).join(" → ");
  const output = (outputs) => outputs[index];
  if (!unpooled) return [{ canvases: addCanvases(title, step.shape), zero, tensorOf: output }];
  const beforePool = (outputs) => rescaled(program, step, outputs[index].sums);
  return [
    { canvases: addCanvases(title, unpooled.shape), zero, tensorOf: beforePool },
    { canvases: addCanvases(unpooled.pool, step.shape, { isPooled: true }), zero, tensorOf: output },
  ];
}

// Adds a layer with a canvas for each of its maps, or with one for all its units.
function addCanvases(title, [channels, height, width], { isPooled = false } = {}) {
  const areUnits = height * width === 1;
  const count = Math.min(channels, areUnits ? MOST_UNITS : MOST_MAPS);
  const columnsPerRow = areUnits || isPooled ? 12 : 5;
  const rows = Math.max(1, Math.round(Math.sqrt(count / columnsPerRow)));
  const columns = Math.ceil(count / rows);

  let size = areUnits ? `${channels} units` : `${channels} maps of ${height} × ${width}`;
  if (count < channels) size += `, the first ${count}`;
  const layer = addLayer(title, size, columns);
  if (!areUnits) return addTiles(layer, count, width, height);
  const grid = { width: columns, height: Math.ceil(count / columns) };
  return [addElement(layer, "canvas", { class: "units", "aria-hidden": true, ...grid })];
}

function addLayer(title, size, columns) {
  const layer = addElement(byId("layers"), "div", { class: "layer" });
  layer.style.setProperty("--columns", columns);
  const caption = addElement(layer, "div", { class: "caption" });
  addElement(caption, "h3", {}, title);
  addElement(caption, "p", {}, size);
  return layer;
}

function addTiles(layer, count, width, height) {
  const tiles = addElement(layer, "div", { class: "maps", "aria-hidden": true });
  return Array.from({ length: count }, () => addElement(tiles, "canvas", { width, height }));
}

// The colour gives a value's sign, and the opacity its size beside the layer's peak.
function paintLayer(canvases, values, colours) {
  const peak = Math.max(1, maxOf(values.map(Math.abs)));
  canvases.forEach((canvas, index) => {
    const image = new ImageData(canvas.width, canvas.height);
    const area = canvas.width * canvas.height;
    values.subarray(index * area, (index + 1) * area).forEach((value, at) => {
      image.data.set(value < 0 ? colours.below : colours.above, 4 * at);
      image.data[4 * at + 3] = (PEAK_OPACITY * Math.abs(value)) / peak;
    });
    canvas.getContext("2d").putImageData(image, 0, 0);
  });
}

// Red, green and blue of a colour in the style sheet.
function themeColour(name) {
  const hex = getComputedStyle(document.body).getPropertyValue(`--${name}`);
  return hex.match(/\w\w/g).map((pair) => parseInt(pair, 16));
}
