"""Numbers among other things: a dark strip, a form's lines and boxes, print, and a large empty page."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from benchmarks import made_forms
from lenet_cli.evaluation.unlabelled import from_python
from lenet_cli.images.handwriting.writing import STRAY
from lenet_cli.images.preparing import BLANK, network_input
from lenet_cli.model.metadata import ModelMetadata
from tests.images.test_small_digits import FILLING_PATHS, drawn, likeness
from tests.support.commands import tiny

IMAGES = tiny()[0]
SQUARE_ZERO, SEGMENTED_TWO = FILLING_PATHS["0"], [(3, 3), (24, 3), (24, 14), (3, 14), (3, 24), (24, 24)]


def note_on(picture):
    return network_input(picture, ModelMetadata()).note


def assert_shows(picture, digits):
    """The picture gives these digits in one row, with no doubt."""
    note = note_on(picture)
    assert (note.remark, [digit.row for digit in note.digits]) == (None, [1] * len(digits))
    for found, expected in zip(note.digits, digits, strict=True):
        assert likeness(found.image[0], expected) > 0.7


def page_with(digits, size=(420, 300), left=130, top=110, side=70, pitch=70):
    page = Image.new("L", size, 220)
    for index, digit in enumerate(digits):
        page.paste(40, (left + pitch * index, top), Image.fromarray(digit).resize((side, side)))
    return page


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize(("width", "level"), [(12, 20), (90, 110), (400, 20)])
def test_a_dark_strip_on_any_side_is_not_read(turns, width, level):
    page = np.rot90(np.asarray(page_with(IMAGES[:2])), turns)
    with_strip = np.rot90(np.pad(page, ((0, 0), (width, 0)), constant_values=level), -turns)
    assert_shows(Image.fromarray(with_strip), IMAGES[:2])


def test_boxes_are_in_the_pixels_of_the_picture_with_its_strip():
    page = page_with(IMAGES[:2], side=28, pitch=28)
    with_strip = Image.fromarray(np.pad(page, ((50, 0), (200, 0))))
    for index, digit in enumerate(note_on(with_strip).digits):
        box = np.add(Image.fromarray(IMAGES[index] > 100).getbbox(), (330 + 28 * index, 160) * 2)
        assert digit.box == pytest.approx(box, abs=2)


def test_digits_in_a_shadow_are_not_cut_off():
    page = np.asarray(page_with(IMAGES[:3], left=30))
    assert_shows(Image.fromarray(np.where(np.arange(420) < 100, page // 2, page)), IMAGES[:3])


def test_a_rule_an_underline_a_full_stop_and_a_footer_are_not_read():
    draw = ImageDraw.Draw(page := page_with(IMAGES[:2]))
    draw.line([(385, 0), (390, 260)], 30, 3)
    draw.line([(140, 192), (200, 186), (265, 190)], 40, 5)
    draw.circle((275, 167), 4, 40)
    draw.text((90, 262), "Printed for the parish", 30, ImageFont.load_default(24))
    assert_shows(page, IMAGES[:2])


def test_a_point_before_a_number_is_still_doubted():
    ImageDraw.Draw(page := page_with(IMAGES[:2])).circle((125, 167), 4, 40)
    assert note_on(page).remark == STRAY


@pytest.mark.parametrize("degrees", [0, 7, -4])
@pytest.mark.parametrize(("gap", "left"), [(0, 45), (10, 45), (0, 27)], ids=["joined", "apart", "touching"])
def test_the_walls_of_boxes_and_their_caption_are_not_read(degrees, gap, left):
    digits = IMAGES[[0, 3, 1, 7]]  # with a 1 among them
    draw = ImageDraw.Draw(page := page_with(digits, (620, 260), left, 95, pitch=80 + gap))
    for box in range(6):
        draw.rectangle((40 + (80 + gap) * box, 90, 121 + (80 + gap) * box, 170), None, 30, 2)
    draw.text((40, 62), "Account number", 30, ImageFont.load_default(18))
    note = note_on(page.rotate(degrees, Image.Resampling.BICUBIC, fillcolor=220))
    assert (note.remark, [digit.row for digit in note.digits]) == (None, [1, 1, 1, 1])
    assert all(
        likeness(found.image[0], digit) > 0.5 for found, digit in zip(note.digits, digits, strict=True)
    )


@pytest.mark.parametrize("make", [made_forms.slip, made_forms.boxes])
def test_made_forms_are_cut_into_their_digits(make):
    random = np.random.default_rng(0)
    found = [note_on(make(random.choice(IMAGES, 3), random)).digits for _ in range(10)]
    assert [len(digits) for digits in found].count(3) >= 9


@pytest.mark.parametrize("margin", [0, 60])
@pytest.mark.parametrize("pen", [0.5, 2])
@pytest.mark.parametrize("name", FILLING_PATHS)
def test_the_straight_strokes_of_a_large_character_are_no_lines(name, pen, margin):
    ink = np.pad(drawn(FILLING_PATHS[name], pen, 200), margin)
    (found,) = note_on(Image.fromarray(~ink)).digits
    assert found.box == pytest.approx(Image.fromarray(ink).getbbox(), abs=4)
    assert likeness(found.image[0], drawn(FILLING_PATHS[name], 3)) > 0.7


def test_the_square_zero_of_a_display_is_no_box():
    digits = [drawn(path, 1.5, 100) for path in (SEGMENTED_TWO, SQUARE_ZERO, SEGMENTED_TWO)]
    narrow = [np.asarray(Image.fromarray(digit).resize((60, 100))) for digit in digits]
    assert len(note_on(Image.fromarray(~np.pad(np.hstack(narrow), 50))).digits) == 3


@pytest.mark.parametrize("level", [60, 150])
def test_a_one_that_reaches_from_one_ruled_line_to_the_next_is_no_wall(level):
    draw = ImageDraw.Draw(page := page_with(IMAGES[:2], left=170, top=108))
    for row in range(40, 300, 70):
        draw.line([(0, row), (420, row)], level, 2)
    draw.line([(150, 110), (150, 180)], 40, 5)
    assert len(note_on(page).digits) == 3


@pytest.mark.parametrize("name", ["large.jpg", "large.png"])
def test_a_small_digit_in_a_large_photo_is_found(name):
    page_with(IMAGES[:1], (4000, 3000), 2900, 700, side=60).save(name, compress_level=1)
    note = from_python(name, ModelMetadata())[0].notes[0]
    (found,) = note.digits
    assert note.remark is None and likeness(found.image[0], IMAGES[0]) > 0.7
    assert found.box == pytest.approx((2909, 711, 2951, 753), abs=8)


def test_a_speck_on_a_large_page_is_no_digit():
    ImageDraw.Draw(page := Image.new("L", (1200, 900), 220)).circle((500, 400), 9, 40)
    assert note_on(page).remark == BLANK


def test_a_column_of_numbers_by_the_side_is_no_frame():
    draw = ImageDraw.Draw(page := Image.new("L", (300, 400), 220))
    for row in range(7):
        draw.text((10, 54 * row), "8 6 8 6 8 6", 30, ImageFont.load_default(54))
    assert len(note_on(page).digits) == 42
