// Turning pointers into strokes. A mouse or a stylus draws at once. A touch draws only once it moves, since
// it may be a thumb that holds the device. One pointer draws at a time.

const LEAST_MOVE = 8; // CSS pixels within MOVE_TIME. A resting thumb rolls less, or more slowly.
const MOVE_TIME = 400; // milliseconds
const STILL_TIME = 150; // after which a touch that has stopped gives way to one that moves
const TAP_TIME = 300; // within which a touch that is lifted makes a dot
const LONGEST_SLIP = 0.1; // of the pad's side
const VIEW_BOX = 1000; // the side of the SVG

class Pad {
  // `onChange` is called when the strokes change, and when the pen is lifted.
  constructor(element, path, onChange) {
    this.element = element;
    this.path = path;
    this.onChange = onChange;
    this.strokes = [];
    this.contacts = new Map(); // the pointers that are down, by their ids
    this.pen = null; // the contact that is drawing the last stroke
    path.setAttribute("stroke-width", PEN_WIDTH * VIEW_BOX);
  }

  listen() {
    const { element } = this;
    element.classList.add("drawable");
    element.onpointerdown = (event) => this.press(event);
    element.onpointermove = (event) => this.move(event);
    element.onpointerup = (event) => this.lift(event);
    element.onpointercancel = (event) => this.lift(event);
    element.onlostpointercapture = (event) => this.lift(event);
    element.oncontextmenu = (event) => {
      if (this.contacts.size) event.preventDefault(); // a resting thumb would open the menu
    };
  }

  clear() {
    this.strokes = [];
    this.pen = null;
    this.paint();
  }

  press(event) {
    if (event.button !== 0) return;
    this.element.setPointerCapture(event.pointerId);
    const contact = {
      isTouch: event.pointerType === "touch",
      trail: [this.pointOf(event)], // its recent points
      pressedAt: event.timeStamp,
      movedAt: event.timeStamp,
      mayBeTap: true,
    };
    this.contacts.set(event.pointerId, contact);
    if (!contact.isTouch) this.startStroke(contact);
  }

  move(event) {
    const contact = this.contacts.get(event.pointerId);
    if (!contact) return;
    const point = this.pointOf(event);
    const { trail } = contact;
    trail.push(point);
    // One older point is kept, since that is where the pointer was when the time began.
    while (point.time - trail[1].time > MOVE_TIME) trail.shift();
    const isMoving = distance(trail[0], point) * this.element.clientWidth > LEAST_MOVE;
    if (isMoving) contact.movedAt = point.time;

    if (contact === this.pen) {
      this.strokes.at(-1).push(point);
      this.changed();
    } else if (isMoving && this.isPenFree(point.time)) {
      this.startStroke(contact);
    }
  }

  lift(event) {
    const contact = this.contacts.get(event.pointerId);
    if (!contact) return;
    const isBrief = event.type === "pointerup" && event.timeStamp - contact.pressedAt < TAP_TIME;
    if (contact.mayBeTap && isBrief && !this.pen) this.startStroke(contact);
    this.contacts.delete(event.pointerId);
    if (contact === this.pen) {
      this.pen = null;
      this.changed();
    }
  }

  isPenFree(now) {
    if (!this.pen) return true;
    return this.pen.isTouch && now - this.pen.movedAt > STILL_TIME;
  }

  startStroke(contact) {
    // A touch that moved a little and then stayed down was a thumb that slipped.
    if (this.pen?.isTouch && isShort(this.strokes.at(-1))) this.strokes.pop();
    for (const each of this.contacts.values()) each.mayBeTap = false;
    this.pen = contact;
    this.strokes.push([...contact.trail]);
    this.changed();
  }

  changed() {
    this.paint();
    this.onChange();
  }

  paint() {
    const outlines = this.strokes.map((stroke) => {
      const places = stroke.map(({ x, y }) => `${x * VIEW_BOX} ${y * VIEW_BOX}`);
      return `M ${places[0]} L ${places.join(" ")}`; // the first point twice, so that one alone is a dot
    });
    this.path.setAttribute("d", outlines.join(" "));
  }

  pointOf(event) {
    const box = this.element.getBoundingClientRect();
    return {
      x: (event.clientX - box.left) / box.width,
      y: (event.clientY - box.top) / box.height,
      time: event.timeStamp,
    };
  }
}

function isShort(stroke) {
  return stroke.every((point) => distance(stroke[0], point) < LONGEST_SLIP);
}

function distance(from, to) {
  return Math.hypot(to.x - from.x, to.y - from.y);
}
