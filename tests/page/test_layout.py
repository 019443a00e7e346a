"""The page on screens of each size, and as a screen reader finds it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from lenet_cli.images.handwriting.writing import TOUCHING
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from tests.page.driving import DESKTOP, PHONE, STROKES, TABLET, WIDE_TABLET, as_file
from tests.page.networks import PAGE, write_page
from tests.page.pictures import PICTURES

LONG_NAMES = (
    "Rolled-in scale on the upper face of a hot strip, seen after pickling",
    "Donaudampfschifffahrtsgesellschaftskapitaensmuetzenabzeichen",
)
CUT_TEXTS = """[...document.querySelectorAll(".name, #answer, #confidence")].filter((each) => {
    const text = new Range();
    text.selectNodeContents(each);
    return text.getBoundingClientRect().width > each.parentElement.getBoundingClientRect().width + 1;
}).map((each) => each.textContent)"""
SCROLLING = """[...document.querySelectorAll(".number #answer, #confidence, #doubt, #main-digit")]
    .filter((each) => each.scrollHeight > each.clientHeight + 1 || each.scrollWidth > each.clientWidth + 1)
    .map((each) => each.textContent)"""
LISTEN = """() => {
    window.announcements = [];
    const note = ([{ target }]) => target.textContent && announcements.push(target.textContent);
    for (const region of document.querySelectorAll("output, [aria-live], [role=status], [role=alert]")) {
        new MutationObserver(note).observe(region, { childList: true, subtree: true });
    }
}"""


@pytest.mark.parametrize(
    ("size", "least_side"),
    [(PHONE, 260), ((640, 360), 200), (TABLET, 480), (WIDE_TABLET, 620), (DESKTOP, 360)],
)
def test_the_pad_uses_the_room_and_the_answer_is_in_sight(page, digits, size, least_side):
    page.open(digits, size).draw(STROKES["7"])
    width, height = size
    pad = page.box("#pad")
    assert pad["width"] == pytest.approx(pad["height"], abs=1) and pad["width"] >= least_side
    assert all(page.box(part)["bottom"] <= height for part in ("#pad", "#buttons", "#answer"))
    assert page.value("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("size", [PHONE, TABLET, DESKTOP])
def test_long_names_wrap_and_their_order_moves_nothing(page, size):
    names = (*LONG_NAMES, *"abcdefghijklmnopqr")  # more than there are bars, which are then ranked
    weights = initialise(Model.build("dense16", (1, 8, 8), len(names)), "he", 0)
    metadata = replace(weights.metadata, shape=(1, 8, 8), class_names=names, preparation="resize")
    images = np.random.default_rng(0).integers(0, 2, (6, 1, 8, 8), np.uint8) * 255
    write_page(replace(weights, metadata=metadata), images)

    page.open(PAGE, size)
    assert tuple(page.texts(".name")[:2]) == LONG_NAMES
    assert not page.value(CUT_TEXTS)
    assert page.value("document.documentElement.scrollWidth") <= size[0]
    before = page.box("#output"), page.box("[role=meter]")
    for image in images:
        page.drop(as_file(Image.fromarray(image[0])))
        assert page.texts(".name")[0] == page.text("#answer")
        assert (page.box("#output"), page.box("[role=meter]")) == before


@pytest.mark.parametrize("size", [PHONE, TABLET, WIDE_TABLET, DESKTOP])
def test_numbers_and_the_longest_doubt_fit_in_the_room_that_is_kept(page, digits, size):
    before = page.open(digits, size).box("#output"), page.box("#bars")
    for name in ("three rows", "nine digits", "point", "touching digits"):
        page.drop(PICTURES[name].file)
        assert (page.box("#output"), page.box("#bars")) == before
        assert not page.value(SCROLLING)
    assert TOUCHING in page.text("#doubt").lower()


def test_headings_and_bars_have_names_of_their_own(page, digits):
    page.open(digits).draw(STROKES["7"])
    headings = [each.accessible_name for each in page.elements("h1, h2, h3")]
    assert headings[:7] == ["digits", "Input", "Answer", "Layers", "input", "conv1", "pool1"]
    bars = page.elements("#bars > :not([aria-hidden])")
    assert [(bar.aria_role, bar.accessible_name) for bar in bars] == [
        ("meter", name) for name in "0123456789"
    ]
    assert [f"{bar.get_attribute('aria-valuenow')}%" for bar in bars] == page.texts(".share")


def test_an_answer_is_announced_once(page, digits):
    page.open(digits).hold_pause().run(LISTEN)
    for stroke in STROKES["4"]:
        page.draw([stroke])
    page.final_answer()
    assert page.value("announcements") == [f"The answer is 4, at {page.text('#confidence')}."]
