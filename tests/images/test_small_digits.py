"""Bold, framed and off-centre digits in small pictures."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lenet_cli.images.handwriting.writing import TOUCHING
from lenet_cli.images.preparing import BLANK, network_input
from lenet_cli.model.metadata import ModelMetadata
from tests.support.commands import tiny

DIGITS = tiny()[0][:10]
BRUSH_PATHS = {
    "three": [(8, 4), (17, 4), (18, 8), (12, 11), (19, 15), (17, 20), (8, 20)],
    "five": [(22, 3), (12, 3), (9, 12), (16, 12), (19, 16), (17, 20), (9, 20)],
    "eight": [(14, 3), (9, 6), (11, 11), (18, 16), (17, 22), (10, 22), (9, 17), (17, 10), (19, 6), (14, 3)],
}
FILLING_PATHS = {
    "L": [(3, 2), (3, 25), (25, 25)],
    "T": [(2, 3), (25, 3), (14, 3), (14, 25)],
    "E": [(25, 3), (3, 3), (3, 14), (22, 14), (3, 14), (3, 25), (25, 25)],
    "H": [(3, 2), (3, 25), (3, 14), (24, 14), (24, 2), (24, 25)],
    "N": [(3, 25), (3, 2), (24, 25), (24, 2)],
    "0": [(3, 3), (24, 3), (24, 24), (3, 24), (3, 3)],
    "2": [(4, 7), (13, 2), (22, 7), (3, 24), (25, 24)],
    "5": [(25, 3), (4, 3), (4, 12), (22, 14), (22, 22), (4, 25)],
    "7": [(2, 3), (25, 3), (10, 25)],
}
TONES = {"white on black": (0, 255), "black on white": (255, 0), "grey paper": (170, 40)}  # paper, ink


def drawn(path, width, side=28):
    page = Image.new("L", (side, side))
    points = [(x * side / 28, y * side / 28) for x, y in path]
    ImageDraw.Draw(page).line(points, 255, round(width * side / 28), "curve")
    return np.asarray(page)


def cropped(ink):
    picture = Image.fromarray(ink)
    return picture.crop(picture.point(lambda level: 255 * (level > 100)).getbbox())


def placed(digit, size, side, bottom):
    """`size` pixels high or wide, midway across the picture, and ending above row `bottom`."""
    crop = cropped(digit)
    crop = crop.resize([round(length * size / max(crop.size)) for length in crop.size])
    page = Image.new("L", (side, side))
    page.paste(crop, ((side - crop.width) // 2, bottom - crop.height))
    return np.asarray(page)


def frame(side, sides, inset, thickness, degrees):
    """The first of the sides is the bottom."""
    lines = np.zeros((side, side), np.uint8)
    for turns in range(sides):
        np.rot90(lines, 2 + turns)[inset : inset + thickness, inset : side - inset] = 255
    return np.asarray(Image.fromarray(lines).rotate(degrees, Image.Resampling.BILINEAR))


def prepared(ink, tone="white on black"):
    paper, pen = TONES[tone]
    picture = Image.fromarray(np.rint(paper + (pen - paper) * (ink / 255)).astype(np.uint8))
    image, note = network_input(picture, ModelMetadata())
    assert note.remark in (None, TOUCHING) and len(note.digits) < 2
    return image[0]


def likeness(image, ink):
    """The correlation of the two shapes, whatever their sizes and places."""
    shapes = [np.ravel(cropped(each).resize((10, 10), Image.Resampling.BILINEAR)) for each in (image, ink)]
    return np.corrcoef(*shapes)[0, 1]


@pytest.mark.parametrize("tone", TONES)
@pytest.mark.parametrize("side", [22, 28, 110])
@pytest.mark.parametrize("name", BRUSH_PATHS)
def test_a_bold_digit_keeps_its_shape(name, side, tone):
    for width in (3, 4, 5):
        ink = drawn(BRUSH_PATHS[name], width, side)
        assert likeness(prepared(ink, tone), ink) > 0.9, width


@pytest.mark.parametrize("tone", TONES)
@pytest.mark.parametrize(
    ("side", "sides", "inset", "thickness", "degrees", "gap"),
    [
        (28, 1, 2, 2, 0, 2),
        (28, 1, 2, 2, 0, 0),
        (28, 2, 1, 1, 0, 3),
        (28, 3, 0, 2, 0, 0),
        (28, 4, 2, 2, 0, 2),
        (28, 4, 0, 3, 0, 3),
        (56, 4, 4, 1, 3, 8),
        (100, 4, 6, 3, -3, 0),
    ],
)
def test_a_frame_is_removed(side, sides, inset, thickness, degrees, gap, tone):
    lines = frame(side, sides, inset, thickness, degrees)
    for digit in DIGITS[[0, 1, 4, 7]]:
        ink = placed(digit, round(0.57 * side), side, bottom=side - inset - thickness - gap)
        assert likeness(prepared(np.maximum(ink, lines), tone), ink) > 0.8


@pytest.mark.parametrize("name", FILLING_PATHS)
def test_the_bars_of_a_character_that_fills_the_picture_are_no_frame(name):
    ink = drawn(FILLING_PATHS[name], 3)
    assert likeness(prepared(ink, "black on white"), ink) > 0.9
    if name not in "LT":  # whose mass is too far from the middle
        np.testing.assert_array_equal(prepared(ink), ink)


@pytest.mark.parametrize(("size", "bottom"), [(10, 12), (16, 27), (23, 28)])
def test_a_small_or_off_centre_digit_is_fitted_and_centred(size, bottom):
    ink = placed(DIGITS[1], size, 28, bottom)
    image = prepared(ink)
    assert max(cropped(image).size) in (19, 20)
    assert [np.average(np.arange(28), weights=image.sum(axis)) for axis in (0, 1)] == pytest.approx(
        [14, 14], abs=0.5
    )


def test_a_page_on_a_table_is_not_a_bold_stroke():
    ink = placed(DIGITS[0], 26, 100, bottom=63)
    page = np.pad(np.full((48, 48), 255, np.uint8), 26)
    assert likeness(prepared(page & ~ink), ink) > 0.8


@pytest.mark.parametrize("noise", [0, 4, 12])
def test_an_empty_page_is_blank(noise):
    page = np.random.default_rng(0).normal(170, noise, (28, 28)).astype(np.uint8)
    assert network_input(Image.fromarray(page), ModelMetadata()).note.remark == BLANK
