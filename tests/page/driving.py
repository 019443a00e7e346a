"""Using an exported page as a person would, in either browser."""

import base64
import io
import json
import time
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.command import Command

PHONE, TABLET, WIDE_TABLET, DESKTOP = (360, 640), (820, 1180), (1180, 820), (1280, 720)
STROKES = {  # in hundredths of a square
    "0": [[(50, 5), (25, 20), (18, 55), (30, 90), (55, 95), (75, 70), (78, 30), (65, 8), (50, 5)]],
    "1": [[(55, 5), (45, 95)]],
    "2": [[(20, 25), (40, 5), (65, 8), (72, 30), (50, 60), (18, 92), (85, 90)]],
    "4": [[(35, 5), (15, 58), (85, 55)], [(68, 8), (62, 95)]],
    "7": [[(15, 10), (80, 8), (45, 95)]],
}
SCRIBBLE = [
    [(10, 10), (90, 30), (15, 50), (85, 90), (50, 5), (20, 95), (95, 55), (5, 75), (75, 10), (55, 95)]
]
DOWN, UP = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}

# A request that the page's policy blocks is in no log that both browsers give, so it is put in the console.
_REPORT_BLOCKED = """() => {
    addEventListener("securitypolicyviolation", (event) => console.error("blocked", event.blockedURI));
}"""
# The page's timers run only when `endPause` is called, so that a slow machine cannot end a drawing early.
_HOLD_TIMERS = """() => {
    const due = new Map();
    let lastId = 0;
    window.setTimeout = (action) => {
        due.set(++lastId, action);
        return lastId;
    };
    window.clearTimeout = (id) => due.delete(id);
    window.endPause = () => {
        const actions = [...due.values()];
        due.clear();
        for (const action of actions) action();
    };
}"""
# Pointer events get the time `clock.now`, which goes on by `clock.step` with each of them.
_SET_CLOCK = """(step) => {
    window.clock = { now: 0, step };
    Object.defineProperty(PointerEvent.prototype, "timeStamp", { get: () => clock.now });
    for (const type of ["pointerdown", "pointermove", "pointerup"]) {
        addEventListener(type, () => (clock.now += clock.step), { capture: true });
    }
}"""
DROP = """(name, content) => {
    const bytes = Uint8Array.from(atob(content), (each) => each.charCodeAt(0));
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([bytes], name));
    const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.getElementById("pad").dispatchEvent(event);
}"""


def pause(milliseconds):
    return {"type": "pause", "duration": milliseconds}


def as_file(picture, kind="PNG", **settings):
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def as_text(content):
    return base64.b64encode(content).decode()


class Page:
    """A browser's tab. It notes all that is logged, and each request for anything but the page itself."""

    def __init__(self, driver):
        self.driver = driver
        self.complaints = []
        self._addresses = set()
        self._context = driver.current_window_handle
        driver.script.add_preload_script(_REPORT_BLOCKED)
        driver.script.add_console_message_handler(self.complaints.append)
        driver.script.add_javascript_error_handler(self.complaints.append)
        driver.network.add_event_handler("before_request_sent", self._note_request, [self._context])

    def _note_request(self, event):
        request = event["request"] if isinstance(event, dict) else event.request
        if request["url"] not in self._addresses:
            self.complaints.append(request["url"])

    def open(self, path, size=DESKTOP):
        address = Path(path).absolute().as_uri()
        self._addresses.add(address)
        self.driver.execute(Command.W3C_CLEAR_ACTIONS)  # which lifts any pointer that was left down
        viewport = {"width": size[0], "height": size[1]}
        self.driver.browsing_context.set_viewport(context=self._context, viewport=viewport)
        self.driver.get(address)
        self.run(_SET_CLOCK, 10)
        return self

    def hold_pause(self):
        """Keep every drawing unfinished until `end_pause` is called."""
        self.run(_HOLD_TIMERS)
        return self

    def end_pause(self):
        self.run("() => endPause()")

    def run(self, function, *arguments):
        """Call a JavaScript function among the page's own names, and return its result through JSON."""
        call = f"({function})(...{json.dumps(arguments)})"
        result = self.driver.script.evaluate(
            expression=f"(async () => JSON.stringify((await {call}) ?? null))()",
            target={"context": self._context},
            await_promise=True,
        )
        assert result["type"] == "success", result["exceptionDetails"]["text"]
        return json.loads(result["result"]["value"])

    def value(self, expression):
        return self.run(f"() => ({expression})")

    def wait_until(self, expression, seconds=30):
        deadline = time.monotonic() + seconds
        while not self.value(f"Boolean({expression})"):
            assert time.monotonic() < deadline, f"never true: {expression}"
            time.sleep(0.02)

    def next_frame(self):
        self.value("new Promise(requestAnimationFrame)")

    def elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.run(
            "(css) => [...document.querySelectorAll(css)].map((each) => each.textContent)", selector
        )

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def box(self, selector):
        return self.run("(css) => document.querySelector(css).getBoundingClientRect()", selector)

    def screenshot(self, selector):
        [element] = self.elements(selector)
        return Image.open(io.BytesIO(element.screenshot_as_png))

    def clear(self):
        self.run("() => document.getElementById('clear').click()")

    def pixels(self):
        """Return the bytes that the network was given."""
        return np.array(self.value("[...shown.prepared.pixels]"))

    def guess(self):
        """Return the likeliest class or number, whether or not the page is sure of it."""
        return self.value("shown.answer.label")

    def drop(self, content, name="mine"):
        """Drop a file, and wait for its answer or its error."""
        self.run(DROP, name, as_text(content))
        self.wait_until("document.querySelector('#answer:not(:empty), #problem:not(:empty)')")

    def moves(self, points, size=0.7, left=0.15, top=0.15):
        """Return the actions that go to points in a square. Its size and place are shares of the pad."""
        box = self.box("#pad")
        on_pad = np.array(points) * size / 100 + (left, top)
        on_screen = np.rint(on_pad * box["width"] + (box["x"], box["y"])).astype(int)
        return [{"type": "pointerMove", "x": x, "y": y, "duration": 0} for x, y in on_screen.tolist()]

    def stroke(self, points, *square):
        first, *others = self.moves(points, *square)
        return [first, DOWN, *others, UP]

    def act(self, kind, **actions_by_pointer):
        """Perform each pointer's actions in step with the others'. `kind` is mouse or touch."""
        sources = [
            {"type": "pointer", "id": name, "parameters": {"pointerType": kind}, "actions": actions}
            for name, actions in actions_by_pointer.items()
        ]
        self.driver.execute(Command.W3C_ACTIONS, {"actions": sources})
        self.next_frame()

    def draw(self, strokes, *square):
        self.act("mouse", mouse=[action for points in strokes for action in self.stroke(points, *square)])

    def final_answer(self):
        """Wait for the pause after which a drawing is finished, and return the page's answer."""
        self.run("() => window.endPause?.()")
        self.wait_until("document.querySelector('#spoken:not(:empty)')")
        return self.text("#answer")
