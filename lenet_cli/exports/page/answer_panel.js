// The answer in words, and a bar for each class.

const NOT_SURE = "Not sure";
const MOST_BARS = 12;
const NAMES_TO_FIT = 12; // of the longest by their characters, among which is the one that takes most room

class AnswerPanel {
  constructor(program) {
    this.classes = program.classes;
    this.isRanked = this.classes.length > MOST_BARS; // so the bars show the likeliest classes
    byId("output").classList.toggle("words", program.hasWords);

    const byLength = [...this.classes].sort((first, second) => second.length - first.length);
    const longest = byLength.slice(0, NAMES_TO_FIT);
    const guesses = longest.map((name) => guessText(name, 1));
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
  showProvisional({ best, probabilities }) {
    this.write({
      state: "provisional",
      answer: this.classes[best],
      confidence: percent(probabilities[best], 1),
    });
    this.showBars(probabilities);
  }

  showFinal({ best, probabilities, doubt }) {
    const name = this.classes[best];
    if (doubt) {
      const guess = guessText(name, probabilities[best]);
      const spoken = `${NOT_SURE}. ${doubt} ${guess}.`;
      this.write({ state: "unsure", answer: NOT_SURE, confidence: guess, doubt, spoken });
    } else {
      const confidence = percent(probabilities[best], 1);
      this.write({
        state: "sure",
        answer: name,
        confidence,
        spoken: `The answer is ${name}, at ${confidence}.`,
      });
    }
    this.showBars(probabilities);
  }

  write({ state = "empty", answer = "", confidence = "", doubt = "", spoken = "" }) {
    byId("output").dataset.state = state;
    byId("answer").textContent = answer;
    byId("confidence").textContent = confidence;
    byId("doubt").textContent = doubt;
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

function guessText(name, probability) {
  return `Best guess: ${name}, at ${percent(probability, 1)}`;
}

function percent(share, decimals) {
  return `${(100 * share).toFixed(decimals)}%`;
}
