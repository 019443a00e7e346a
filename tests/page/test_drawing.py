"""Drawing on the pad, with a mouse and with fingers."""

import numpy as np
import pytest

from tests.page.driving import DESKTOP, DOWN, PHONE, STROKES, TABLET, UP, pause

MAPS = "[...document.querySelectorAll('.layer')].map((each) => each.querySelector('canvas').toDataURL())"
# Notes, in each frame, where the parts of the page are and what it says of its doubts.
WATCH = """() => {
    window.seen = { layouts: new Set(), doubts: new Set() };
    const parts = [...document.querySelectorAll("section, #pad, #buttons, #bars, [role=meter], footer")];
    const look = () => {
        seen.layouts.add(JSON.stringify(parts.map((each) => each.getBoundingClientRect())));
        seen.doubts.add(document.getElementById("doubt").textContent);
        requestAnimationFrame(look);
    };
    look();
}"""
OPEN_FOUR = [[(20, 5), (15, 70), (40, 70)], [(80, 5), (78, 95)], [(40, 70), (95, 70)]]
THUMB = [(5, 95), (5.5, 95), (5.5, 95.5)]  # which rolls a little
WHOLE_PAD = 1, 0, 0


@pytest.mark.parametrize("square", [(0.7, 0.15, 0.15), (0.4, 0.58, 0.02)])
def test_drawn_digits_are_read_wherever_they_are_drawn(page, digits, square):
    page.open(digits)
    for digit, strokes in STROKES.items():
        page.clear()
        assert not page.text("#answer")
        page.draw(strokes, *square)
        assert page.text("#answer") == digit
        image = page.pixels().reshape(28, 28)
        assert max(np.ptp(np.nonzero(image), axis=1)) == 19
        centre = [np.average(range(28), weights=image.sum(axis)) for axis in (0, 1)]
        assert centre == pytest.approx([14, 14], abs=0.6)
    assert page.final_answer() == "7"
    shares = [int(each.rstrip("%")) for each in page.texts(".share")]
    assert np.argmax(shares) == 7 and sum(shares) == pytest.approx(100, abs=4)


def test_every_layer_changes_before_the_pen_is_lifted(page, digits):
    page.open(digits, PHONE).draw(STROKES["1"])
    before = page.value(MAPS)
    page.act("mouse", mouse=page.stroke([(45, 95), (90, 60)])[:-1])
    assert len(before) == 6
    assert all(old != new for old, new in zip(before, page.value(MAPS), strict=True))


@pytest.mark.parametrize("size", [PHONE, TABLET, DESKTOP])
def test_nothing_moves_or_flashes_while_a_digit_is_drawn(page, digits, size):
    page.open(digits, size).run(WATCH)
    first, second, third = map(page.stroke, OPEN_FOUR)
    # Until its last stroke, it looks like two digits. The pen stays down for longer than a pause.
    page.act("mouse", mouse=[*first, *second[:-1], pause(900), UP, *third])
    assert page.final_answer() == "4"
    assert page.value("[...seen.doubts]") == [""]

    page.clear()
    page.act("mouse", mouse=first + second)
    assert page.final_answer() == "Not sure" and "several" in page.text("#doubt")
    page.next_frame()
    assert page.value("seen.layouts.size") == 1


def test_clearing_stops_the_answer_that_was_due(page, digits):
    page.open(digits).draw(STROKES["7"])
    page.clear()
    page.act("mouse", mouse=[pause(900)])
    assert page.texts("#answer, #spoken") == ["", ""]


@pytest.mark.parametrize("thumb_points", [THUMB, [(5, 95), (11, 92), (11, 92)]], ids=["rests", "slips"])
def test_a_thumb_neither_stops_the_finger_nor_leaves_a_mark(page, digits, thumb_points):
    page.open(digits, PHONE)
    finger = page.stroke(STROKES["7"][0])
    page.act("touch", finger=finger)
    alone = page.pixels()

    page.clear()
    landing, settling, rolling = page.moves(thumb_points, *WHOLE_PAD)
    before_finger = [landing, DOWN, settling, pause(200)]
    beside_finger = [pause(0), pause(0), pause(0), rolling, pause(0)]
    thumb = [*before_finger, *beside_finger, UP]
    page.act("touch", thumb=thumb, finger=[pause(0)] * len(before_finger) + finger)
    assert page.final_answer() == "7"
    np.testing.assert_array_equal(page.pixels(), alone)


def test_a_tap_is_a_dot_and_a_long_touch_is_nothing(page, digits):
    page.open(digits, PHONE)
    [there] = page.moves([(50, 50)])
    page.act("touch", finger=[there, DOWN, pause(400), UP])
    assert page.value("pad.strokes.length") == 0
    page.act("touch", finger=[there, DOWN, UP])
    assert page.pixels().any()
    shades = np.asarray(page.screenshot("#pad").convert("L"))
    assert shades[len(shades) // 2, len(shades) // 2] > 200
