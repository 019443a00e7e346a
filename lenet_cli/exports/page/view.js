// The pad, the feature maps and the bars.

const MOST_MAPS = 64,
  MOST_UNITS = 2048,
  MOST_BARS = 12;
const PEN = 0.05; // of the pad's side
const WIDEST_CHARACTER = 1.3; // times its height

const byId = (id) => document.getElementById(id);
const program = loadProgram(JSON.parse(byId("network").textContent));
const pad = byId("pad"),
  pen = pad.getContext("2d");
const hasWords = program.classes.some((name) => name.length > 2);
let input = null; // the bytes that the network sees
let isDrawing = false; // whether the pad holds strokes, and no picture
let pointer = null,
  isRedrawDue = false;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function colour(name) {
  return getComputedStyle(pad).getPropertyValue(`--${name}`).trim();
}

// A layer's title, and a canvas for each of its maps or one for all its units.
function addLayer(title, [channels, height, width], { isImage, isPooled } = {}) {
  const areUnits = !isImage && height * width === 1;
  const count = isImage ? 1 : Math.min(channels, areUnits ? MOST_UNITS : MOST_MAPS);
  const rows = Math.round(Math.sqrt(count / (areUnits || isPooled ? 12 : 5)));
  const columns = Math.ceil(count / Math.max(1, rows));
  const size = isImage
    ? `${height} × ${width}`
    : areUnits
      ? `${channels} units`
      : `${channels} maps of ${height} × ${width}`;
  const layer = add(byId("layers"), "div");
  add(add(layer, "h2", { textContent: title }), "span", {
    textContent: size + (isImage || count === channels ? "" : `, the first ${count}`),
  });
  layer.style.setProperty("--columns", columns);
  if (areUnits)
    return [add(layer, "canvas", { className: "units", width: columns, height: Math.ceil(count / columns) })];
  const maps = add(layer, "div", { className: "maps" });
  return Array.from({ length: count }, () => add(maps, "canvas", { width, height }));
}

const [inputCanvas] = addLayer("input", program.shape, { isImage: true });
// A step that sums and then pools is shown before its pool too, as if that came last.
const layers = program.steps.slice(0, -1).flatMap((step, index) => {
  const { unpooled, outputZero: zero } = step,
    title = step.layers.filter((name) => name !== unpooled?.pool).join(" → ");
  const output = (outputs) => outputs[index];
  if (!unpooled) return [{ canvases: addLayer(title, step.shape), zero, tensorOf: output }];
  return [
    {
      canvases: addLayer(title, unpooled.shape),
      zero,
      tensorOf: (outputs) => rescaled(program, step, output(outputs).sums),
    },
    { canvases: addLayer(unpooled.pool, step.shape, { isPooled: true }), zero, tensorOf: output },
  ];
});
const bars = program.classes
  .slice(0, MOST_BARS)
  .map(() => ["bdi", "div", "span"].map((tag) => add(byId("bars"), tag)));

// `fill(data, at)` writes the red, green, blue and opacity of a pixel.
function paint(canvas, fill) {
  const image = new ImageData(canvas.width, canvas.height);
  if (input) for (let at = 0; at < canvas.width * canvas.height; at++) fill(image.data, at);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function showMaps(outputs) {
  const [above, below] = ["above", "below"].map((name) =>
    colour(name)
      .match(/\w\w/g)
      .map((hex) => parseInt(hex, 16)),
  );
  paint(inputCanvas, (data, at) => {
    const area = input.length / program.shape[0];
    data.set([...[0, 1, 2].map((channel) => input[(channel * area + at) % input.length]), 255], 4 * at);
  });
  layers.forEach(({ canvases, zero, tensorOf }) => {
    const values = input ? tensorOf(outputs).values : [];
    const peak = values.reduce((most, value) => Math.max(most, Math.abs(value - zero)), 1);
    canvases.forEach((canvas, place) => {
      const first = place * canvas.width * canvas.height;
      paint(canvas, (data, at) => {
        const value = (values[first + at] ?? zero) - zero;
        data.set(value < 0 ? below : above, 4 * at);
        data[4 * at + 3] = (320 * Math.abs(value)) / peak;
      });
    });
  });
}

function showAnswer(scores) {
  const ranked = [...program.classes.keys()].sort((a, b) => (scores ? scores[b] - scores[a] : 0)),
    [best] = ranked;
  const powers = Array.from(scores ?? [], (score) => Math.exp((score - scores[best]) / program.scoreScale));
  const total = powers.reduce((sum, each) => sum + each, 0);
  const percent = (place, decimals) =>
    scores ? `${((100 * powers[place]) / total).toFixed(decimals)}%` : "";
  byId("answer").textContent = scores ? program.classes[best] : "";
  byId("confidence").textContent = percent(best, 1);
  bars.forEach(([name, bar, share], row) => {
    const place = program.classes.length > MOST_BARS ? ranked[row] : row;
    name.textContent = name.title = program.classes[place];
    bar.style.setProperty("--share", percent(place, 1));
    share.textContent = percent(place, 0);
  });
}

// Whether the writing is too wide for one character, or has a gap between two tall parts.
function looksLikeSeveral() {
  const [, height, width] = program.shape,
    parts = [new Set()],
    columns = []; // a part is the rows that it inks
  for (let x = 0; x < width; x++) {
    const rows = [...Array(height).keys()].filter((y) => input[y * width + x] > 100);
    rows.forEach((y) => parts.at(-1).add(y));
    if (rows.length) columns.push(x);
    else parts.push(new Set());
  }
  const tallest = Math.max(...parts.map((part) => part.size));
  const isWide = columns.at(-1) - columns[0] >= WIDEST_CHARACTER * tallest;
  return isWide || parts.filter((part) => part.size > 0.6 * tallest).length > 1;
}

function redraw() {
  isRedrawDue = false;
  if (isDrawing) input = inputOfInk(planesOf(pad, 140)[3], program);
  byId("several").hidden = !(input && program.strokes && !hasWords && looksLikeSeveral());
  const outputs = input ? runProgram(program, input) : [];
  showMaps(outputs);
  showAnswer(outputs.at(-1)?.values);
}

function clear() {
  pen.clearRect(0, 0, pad.width, pad.height);
  input = null;
  isDrawing = false;
  byId("problem").textContent = "";
  byId("hint").textContent = program.strokes
    ? "Draw here, or drop a picture"
    : "Drop a picture here, or choose one";
  redraw();
}

function drawTo({ clientX, clientY }) {
  const box = pad.getBoundingClientRect(),
    scale = pad.width / box.width;
  const point = [(clientX - box.left) * scale, (clientY - box.top) * scale];
  Object.assign(pen, { lineWidth: PEN * pad.width, lineCap: "round", strokeStyle: colour("text") });
  pen.beginPath();
  pen.moveTo(...(pointer.point ?? [point[0] + 0.1, point[1]])); // a line of no length would draw no dot
  pen.lineTo(...(pointer.point = point));
  pen.stroke();
  if (!isRedrawDue) isRedrawDue = requestAnimationFrame(redraw);
}

async function openPicture(file) {
  const refuse = (cause) => (byId("problem").textContent = `${file.name} ${cause}`);
  const picture = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);
  if (!picture) return refuse("is no picture that this browser reads; save it as PNG or JPEG.");
  const head = new Uint8Array(await file.slice(0, 25).arrayBuffer());
  if (program.hasLevels && head[0] === 0x89 && head[24] === 16)
    return refuse("has 16 bits, of which a browser keeps only 8; read it with lenet-train predict.");
  clear();
  const scale = pad.width / Math.max(picture.width, picture.height);
  const width = picture.width * scale,
    height = picture.height * scale;
  pen.drawImage(picture, (pad.width - width) / 2, (pad.height - height) / 2, width, height);
  byId("hint").textContent = "";
  input = inputOfPicture(picture, program);
  if (!input) refuse("looks blank; try a picture with darker ink.");
  redraw();
}

function takePicture(event) {
  event.preventDefault();
  const [file] = (event.dataTransfer ?? event.clipboardData ?? event.target).files;
  if (file) openPicture(file);
  else byId("problem").textContent = "That is no file; save the picture, and then choose it.";
  byId("file").value = ""; // so that the same file can be chosen again
}

if (program.strokes) {
  pad.className = "drawable";
  pad.onpointerdown = (event) => {
    if (event.button || !event.isPrimary) return;
    if (!isDrawing) clear();
    byId("hint").textContent = "";
    isDrawing = true;
    pad.setPointerCapture((pointer = { id: event.pointerId }).id);
    drawTo(event);
  };
  pad.onpointermove = (event) => void (event.pointerId === pointer?.id && drawTo(event));
  pad.onlostpointercapture = (event) => void (event.pointerId === pointer?.id && (pointer = null));
} else {
  pad.onclick = () => byId("file").click();
}
byId("clear").onclick = clear;
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = document.ondrop = document.onpaste = takePicture;
document.ondragover = (event) => event.preventDefault();
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  pen.globalCompositeOperation = "source-in"; // which colours only what is drawn
  pen.fillStyle = colour("text");
  if (isDrawing) pen.fillRect(0, 0, pad.width, pad.height);
  pen.globalCompositeOperation = "source-over";
  redraw();
};

byId("about").textContent = `A neural network with ${program.parameters.toLocaleString("en")} weights`;
if (hasWords) byId("output").className = "words";
clear();
