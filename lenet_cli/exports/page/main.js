// The page's state, and what each event does to it.

const PAUSE = 700; // milliseconds after the pen is lifted, when a drawing is taken to be finished
const PREVIEW_SIDE = 800; // pixels

const program = loadProgram(JSON.parse(byId("network").textContent));
const panel = new AnswerPanel(program);
const maps = new FeatureMaps(program);
const pad = new Pad(byId("pad"), byId("ink"), strokesChanged);

let shown = null; // the prepared input, and the answer to it
let reading = null; // the AbortController of the picture that is being read
let frameRequest = null;
let pauseTimer = null;

function runNetwork(prepared) {
  const answer = answerTo(program, prepared);
  shown = { prepared, answer };
  repaintMaps();
  return answer;
}

function clearAll() {
  cancelAnimationFrame(frameRequest);
  frameRequest = null;
  clearTimeout(pauseTimer);
  shown = null;
  pad.clear();
  panel.clear();
  maps.clear();
  clearPicture();
  byId("hint").textContent = program.strokes
    ? "Draw here, or drop a picture"
    : "Drop a picture here, or choose one";
}

// Takes all but the strokes off the pad.
function clearPicture() {
  reading?.abort();
  setReading(null);
  byId("preview").hidden = true;
  byId("hint").textContent = "";
  byId("problem").textContent = "";
}

function setReading(controller) {
  reading = controller;
  byId("output").setAttribute("aria-busy", controller !== null);
  byId("working").hidden = controller === null;
}

function showProblem(sentence) {
  clearAll();
  byId("hint").textContent = "";
  byId("problem").textContent = sentence;
}

function strokesChanged() {
  clearPicture();
  frameRequest ??= requestAnimationFrame(readDrawing);
  clearTimeout(pauseTimer);
  if (!pad.pen) pauseTimer = setTimeout(finishDrawing, PAUSE);
}

// Two strokes of an unfinished digit may look like two digits, so only the main one is read for now.
function readDrawing() {
  frameRequest = null;
  const { pixels } = drawingInput(rasterised(pad.strokes), program);
  panel.showProvisional(runNetwork({ pixels, rows: [[pixels]], doubt: null }));
}

function finishDrawing() {
  cancelAnimationFrame(frameRequest); // one may still be due, since a hidden tab gets no frames
  frameRequest = null;
  panel.showFinal(runNetwork(drawingInput(rasterised(pad.strokes), program)));
}

async function openPicture(file) {
  clearAll(); // which also stops the reading of an earlier picture
  byId("hint").textContent = "";
  setReading(new AbortController());
  const { signal } = reading;
  try {
    const decoded = await decodePicture(file, program, signal);
    signal.throwIfAborted();
    showPicture(plainPicture(decoded, program));
  } catch (error) {
    if (signal.aborted) return;
    const isExpected = error instanceof UnreadablePicture;
    const cause = isExpected ? error.message : `could not be read (${error.message}). Try a smaller picture.`;
    showProblem(`${file.name} ${cause}`);
  }
}

// The preview has the background that the network sees, so a transparent picture shows in either theme.
function showPicture(picture) {
  const preview = picture.map((plane) => shrunkTo(plane, PREVIEW_SIDE));
  paintPicture(byId("preview"), preview);
  byId("preview").hidden = false;
  panel.showFinal(runNetwork(networkInput(picture, program)));
  setReading(null);
}

function takePicture(event) {
  event.preventDefault();
  const [file] = (event.dataTransfer ?? event.clipboardData ?? event.target).files;
  if (file) {
    openPicture(file);
  } else if (event.type !== "change") {
    showProblem("That is no file. Save the picture, and then choose it.");
  }
  byId("file").value = ""; // so that the same file can be chosen again
}

function repaintMaps() {
  if (shown) maps.show(shown.prepared.pixels, shown.answer.main.outputs);
}

function start() {
  const choosePicture = () => byId("file").click();
  if (program.strokes) pad.listen();
  else byId("pad").onclick = choosePicture;
  byId("choose").onclick = choosePicture;
  byId("clear").onclick = clearAll;
  byId("file").onchange = takePicture;
  document.ondrop = takePicture;
  document.onpaste = takePicture;
  document.ondragover = (event) => event.preventDefault(); // or the browser would open the file itself
  matchMedia("(prefers-color-scheme: dark)").onchange = repaintMaps;
  byId("about").textContent = `A neural network with ${program.parameters.toLocaleString("en")} weights`;
  clearAll();
}

start();
