"""`python -m benchmarks.redraw FILE.html`: the time in which headless Chromium redraws an exported page."""

import shutil
import statistics
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.page.test_page import QUIET, STROKES, draw

TIMED = "() => { const start = performance.now(); redraw(); return performance.now() - start; }"

if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        page.goto(Path(sys.argv[1]).absolute().as_uri())
        draw(page, STROKES["2"])
        print(
            f"From the pad to the bars: {statistics.median(page.evaluate(TIMED) for _ in range(101)):.1f} ms"
        )
