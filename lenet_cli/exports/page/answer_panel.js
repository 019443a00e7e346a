// The answer in words, and a bar for each class.

const NOT_SURE = "Not sure";
const MOST_BARS = 12;
const NAMES_TO_FIT = 12; // of the longest by their characters, among which is the one that takes most room
const DIGITS_TO_FIT = 8; // of a number that is a best guess. A longer one may scroll.
const NUMBER_SIZES = [1, 0.7, 0.5, 0.35, 0.25, 0.2, 0.16]; // of the type of a single digit

class AnswerPanel {
  constructor(program) {
    this.classes = program.classes;
    this.isRanked = this.classes.length > MOST_BARS; // so the bars show the likeliest classes
    byId("output").classList.toggle("words", program.hasWords);

    const byLength = [...this.classes].sort((first, second) => second.length - first.length);
    const longest = byLength.slice(0, NAMES_TO_FIT);
    const guesses = longest.map((name) => guessText(name, 1));
    if (program.strokes) guesses.push(guessText("0".repeat(DIGITS_TO_FIT), 1));
    reserveRoom(byId("answer"), longest);
    reserveRoom(byId("confidence"), guesses);
    this.bars = this.classes.slice(0, MOST_BARS).map(() => addBar());
    if (this.isRanked) {
      for (const bar of this.bars) reserveRoom(bar.name, longest);
    }
  }

  clear() {
    this.write({});
    this.showBars(null);
  }

  // For an unfinished drawing. Half a digit is often doubtful, and saying so would flash and chatter.
  showProvisional({ label, confidence, main }) {
    this.write({ state: "provisional", answer: label, confidence: percent(confidence, 1) });
    this.showBars(main.probabilities);
  }

  showFinal({ label, confidence, doubt, main, place, count }) {
    const onOneLine = label.replaceAll("\n", " / ");
    const mainDigit = count > 1 ? `Bars and maps: digit ${place + 1} of ${count}` : "";
    if (doubt) {
      const guess = guessText(onOneLine, confidence);
      const reason = asSentence(doubt);
      const spoken = `${NOT_SURE}. ${reason} ${guess}.`;
      this.write({ state: "unsure", answer: NOT_SURE, confidence: guess, doubt: reason, mainDigit, spoken });
    } else {
      const share = percent(confidence, 1);
      const spoken = `The answer is ${onOneLine}, at ${share}.`;
      this.write({ state: "sure", answer: label, confidence: share, mainDigit, spoken });
      if (count > 1) shrinkToFit(byId("answer"));
    }
    this.showBars(main.probabilities);
  }

  write({ state = "empty", answer = "", confidence = "", doubt = "", mainDigit = "", spoken = "" }) {
    byId("output").dataset.state = state;
    byId("output").classList.toggle("number", mainDigit !== "");
    byId("answer").style.fontSize = "";
    byId("answer").textContent = answer;
    byId("confidence").textContent = confidence;
    byId("doubt").textContent = doubt;
    byId("main-digit").textContent = mainDigit;
    byId("spoken").textContent = spoken;
  }

  showBars(probabilities) {
    const order = [...this.classes.keys()];
    if (this.isRanked && probabilities) {
      order.sort((first, second) => probabilities[second] - probabilities[first]);
    }
    this.bars.forEach(({ name, meter, share }, row) => {
      const index = order[row];
      const probability = probabilities ? probabilities[index] : 0;
      name.textContent = this.classes[index];
      share.textContent = probabilities ? percent(probability, 0) : "";
      meter.style.setProperty("--share", percent(probability, 1));
      meter.setAttribute("aria-label", this.classes[index]);
      meter.setAttribute("aria-valuenow", Math.round(100 * probability));
      meter.setAttribute("aria-valuetext", percent(probability, 0));
    });
  }
}

// The meter tells a screen reader the name and the share, so those beside it are only for the eye.
function addBar() {
  const slot = addElement(byId("bars"), "div", { class: "slot", "aria-hidden": true });
  return {
    name: addElement(slot, "bdi", { class: "name" }),
    meter: addElement(byId("bars"), "div", { role: "meter", "aria-valuemin": 0, "aria-valuemax": 100 }),
    share: addElement(byId("bars"), "span", { class: "share", "aria-hidden": true }),
  };
}

// Lays invisible texts under an element, so that its slot is as large as any of them needs at any width.
function reserveRoom(element, texts) {
  for (const text of texts) addElement(element.parentElement, "bdi", { class: "reserved" }, text);
}

// A number gets no more room than one digit does. If the smallest type is still too large, it scrolls.
function shrinkToFit(element) {
  const room = element.parentElement;
  for (const size of NUMBER_SIZES) {
    element.style.fontSize = `${size}em`;
    if (element.scrollWidth <= room.clientWidth && element.scrollHeight <= room.clientHeight) return;
  }
}

// The remarks of `predict` are written to follow a file's name.
function asSentence(remark) {
  return `${remark[0].toUpperCase()}${remark.slice(1)}.`;
}

function guessText(name, probability) {
  return `Best guess: ${name}, at ${percent(probability, 1)}`;
}

function percent(share, decimals) {
  return `${(100 * share).toFixed(decimals)}%`;
}
