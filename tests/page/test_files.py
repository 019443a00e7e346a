"""What the page does with bad files, with several at once, and with a canvas that it may not read."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.page.driving import DROP, STROKES, as_file, as_text
from tests.support.commands import tiny

IMAGES, LABELS = tiny("t10k")
FIRST, SECOND = (as_file(Image.fromarray(image)) for image in IMAGES[:2])
BUSY = "[byId('output').getAttribute('aria-busy'), byId('working').checkVisibility()]"
# The next file is not decoded until `release` is called, as if it were very large.
HOLD_BACK = """() => {
    const decode = createImageBitmap.bind(window);
    const released = new Promise((resolve) => (window.release = resolve));
    window.createImageBitmap = (...given) => {
        window.createImageBitmap = decode;
        window.held = released.then(() => decode(...given));
        return held;
    };
}"""
RELEASE = """async () => {
    release();
    await held.catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, 200));
}"""
BLOCKINGS = {
    "error": "throw new DOMException('refused', 'SecurityError')",
    "white": "data.fill(255)",
    "random": "data.forEach((_, at) => (data[at] = 256 * Math.random()))",
}


def tamper_with_canvas(page, statement):
    """Run a statement on the `data` of all that is read from a canvas, as a privacy setting would."""
    page.run(f"""() => {{
        const {{ getImageData }} = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.getImageData = function (...given) {{
            const image = getImageData.apply(this, given);
            const {{ data }} = image;
            {statement};
            return image;
        }};
    }}""")


def drop_slowly(page, file):
    page.run(HOLD_BACK)
    page.run(DROP, "slow", as_text(file))
    page.wait_until("window.held")


def test_a_chosen_file_is_read(page, digits):
    Path("digit.png").write_bytes(FIRST)
    [chooser] = page.open(digits).elements("#file")
    chooser.send_keys(str(Path("digit.png").absolute()))
    assert page.final_answer() == str(LABELS[0])


def test_a_bad_file_clears_the_old_answer(page, digits):
    page.open(digits)
    empty_layers = page.screenshot("#layers")
    for bad in (b"text", b"", FIRST[:30], b"\xff\xd8\xff\xe1\0\0", b"RIFF\0\0\0\0WEBPEXIF\xff\xff\xff\xff"):
        page.drop(FIRST)
        assert page.text("#answer") == str(LABELS[0]) and not page.text("#problem")
        page.drop(bad)
        assert page.text("#problem").startswith("mine is no picture")
        assert not any(page.texts("#answer, #confidence, #spoken, .share"))
        assert page.value(BUSY) == ["false", False]
    assert not page.value("byId('preview').checkVisibility()")
    assert page.screenshot("#layers") == empty_layers


@pytest.mark.parametrize("slow", [FIRST, b"text"], ids=["picture", "bad"])
def test_the_last_file_wins_with_a_sign_of_work(page, digits, slow):
    drop_slowly(page.open(digits), slow)
    assert page.value(BUSY) == ["true", True]
    page.drop(SECOND)
    page.run(RELEASE)
    assert page.texts("#problem, #answer") == ["", str(LABELS[1])]
    assert page.value(BUSY) == ["false", False]


def test_a_drawing_wins_over_a_picture_that_is_still_being_read(page, digits):
    drop_slowly(page.open(digits), FIRST)
    page.draw(STROKES["0"])
    page.run(RELEASE)
    assert page.final_answer() == "0" != str(LABELS[0])
    assert page.value(BUSY) == ["false", False]


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_a_blocked_canvas_is_reported_and_drawing_still_works(page, digits, blocking):
    tamper_with_canvas(page.open(digits), BLOCKINGS[blocking])
    page.drop(FIRST)
    assert "privacy settings" in page.text("#problem") and not page.text("#answer")
    page.draw(STROKES["2"])
    assert page.texts("#problem, #answer") == ["", "2"]


def test_noise_in_the_lowest_bits_is_no_block(page, digits):
    tamper_with_canvas(page.open(digits), "for (let at = 0; at < data.length; at += 7) data[at] ^= 1")
    page.drop(FIRST)
    assert np.abs(page.pixels() - IMAGES[0].ravel()).max() <= 2
