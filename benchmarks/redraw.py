"""`python -m benchmarks.redraw FILE.html`: the time in which headless Chromium redraws an exported page.

A page that has no pad needs a picture, as a second argument. Decoding and resizing it are not timed.
"""

import statistics
import sys
from pathlib import Path

from tests.page.browsers import start_browser
from tests.page.driving import STROKES, Page

TIMED = """() => {
    const start = performance.now();
    if (pad.strokes.length) readDrawing();
    else panel.showFinal(runNetwork(shown.prepared));
    return performance.now() - start;
}"""

if __name__ == "__main__":
    with start_browser("chromium") as driver:
        page = Page(driver).open(sys.argv[1])
        if sys.argv[2:]:
            page.drop(Path(sys.argv[2]).read_bytes())
        else:
            page.draw(STROKES["2"])
        milliseconds = statistics.median(page.run(TIMED) for _ in range(101))
        print(f"From the input to the bars: {milliseconds:.1f} ms")
