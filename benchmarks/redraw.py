"""`python -m benchmarks.redraw FILE.html`: the time in which headless Chromium redraws an exported page.

A page that has no pad needs a picture, as a second argument.
"""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.page.test_page import QUIET, STROKES, draw, drop

TIMED = "() => { const start = performance.now(); redraw(); return performance.now() - start; }"

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        page.goto(Path(sys.argv[1]).absolute().as_uri())
        if sys.argv[2:]:
            drop(page, Path(sys.argv[2]).read_bytes())
        else:
            draw(page, STROKES["2"])
        milliseconds = statistics.median(page.evaluate(TIMED) for _ in range(101))
        print(f"From the input to the bars: {milliseconds:.1f} ms")
