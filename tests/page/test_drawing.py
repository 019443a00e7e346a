"""Drawing on the pad, with a mouse and with fingers."""

import numpy as np
import pytest

from tests.page.driving import DESKTOP, DOWN, PHONE, SCRIBBLE, STROKES, TABLET, UP, pause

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
WAIT_BEFORE_SECOND_TOUCH = """() => {
    addEventListener("pointerdown", (event) => (clock.now += event.isPrimary ? 0 : 200), { capture: true });
}"""
OPEN_FOUR = [[(20, 5), (15, 70), (40, 70)], [(80, 5), (78, 95)], [(40, 70), (95, 70)]]
THUMB = [(5, 95), (5.5, 95), (5.5, 95.5)]  # which rolls a little
WHOLE_PAD = 1, 0, 0


@pytest.mark.parametrize("square", [(0.7, 0.15, 0.15), (0.4, 0.58, 0.02)])
def test_drawn_digits_are_read_wherever_they_are_drawn(page, digits, square):
    page.open(digits).hold_pause()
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
    page.open(digits, size).hold_pause().run(WATCH)
    first, second, third = map(page.stroke, OPEN_FOUR)
    page.act("mouse", mouse=first + second[:-1])
    page.end_pause()  # which finishes nothing while the pen is down
    page.act("mouse", mouse=[UP])
    assert len(page.text("#answer")) == 1  # although until its last stroke, it looks like two digits
    page.act("mouse", mouse=third)
    assert page.final_answer() == "4"
    assert page.value("[...seen.doubts]") == [""]

    for strokes in (OPEN_FOUR[:2], SCRIBBLE):
        page.clear()
        page.draw(strokes)
        page.final_answer()
        assert page.text("#doubt") or page.text("#main-digit")
        page.next_frame()
    assert page.value("seen.layouts.size") == 1


def test_a_drawn_number_is_read_whole(page, digits):
    page.open(digits).hold_pause()
    page.draw(STROKES["4"], 0.45, 0.03, 0.25)
    page.draw(STROKES["2"], 0.45, 0.5, 0.25)
    assert page.final_answer() == "42"


@pytest.mark.parametrize("digit", ["1", "4", "7"])
def test_a_stray_dot_does_not_change_the_digit_that_the_network_sees(page, digits, digit):
    page.open(digits).hold_pause().draw(STROKES[digit])
    alone = page.pixels()
    for dot in [(88, 80), (8, 50), (95, 5)]:
        page.clear()
        page.draw(STROKES[digit])
        page.draw([[dot]], *WHOLE_PAD)
        page.final_answer()
        assert page.value("pad.strokes.length") == len(STROKES[digit]) + 1
        assert page.guess() == digit
        np.testing.assert_array_equal(page.pixels(), alone)


def test_clearing_stops_the_answer_that_was_due(page, digits):
    page.open(digits).hold_pause().draw(STROKES["7"])
    page.clear()
    page.end_pause()
    assert page.texts("#answer, #spoken") == ["", ""]


@pytest.mark.parametrize("thumb_points", [THUMB, [(5, 95), (11, 92), (11, 92)]], ids=["rests", "slips"])
def test_a_thumb_neither_stops_the_finger_nor_leaves_a_mark(page, digits, thumb_points):
    page.open(digits, PHONE).hold_pause()
    finger = page.stroke(STROKES["7"][0])
    page.act("touch", finger=finger)
    alone = page.pixels()

    page.clear()
    page.run(WAIT_BEFORE_SECOND_TOUCH)
    landing, settling, rolling = page.moves(thumb_points, *WHOLE_PAD)
    before_finger = [landing, DOWN, settling, pause(50)]
    beside_finger = [pause(0), pause(0), pause(0), rolling, pause(0)]
    thumb = [*before_finger, *beside_finger, UP]
    page.act("touch", thumb=thumb, finger=[pause(0)] * len(before_finger) + finger)
    assert page.final_answer() == "7"
    assert page.value("pad.strokes.length") == 1
    np.testing.assert_array_equal(page.pixels(), alone)


def test_a_tap_is_a_dot_and_a_long_touch_is_nothing(page, digits):
    page.open(digits, PHONE)
    [there] = page.moves([(50, 50)])
    page.run("() => (clock.step = 400)")
    page.act("touch", finger=[there, DOWN, UP])
    assert page.value("pad.strokes.length") == 0
    page.run("() => (clock.step = 100)")
    page.act("touch", finger=[there, DOWN, UP])
    assert page.pixels().any()
    shades = np.asarray(page.screenshot("#pad").convert("L"))
    assert shades[len(shades) // 2, len(shades) // 2] > 200
