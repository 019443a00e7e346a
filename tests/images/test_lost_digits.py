"""The clean-up of a page never drops a digit, a point or a sign in silence, and adds no digit."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from lenet_cli.images.handwriting.writing import BRACKETED, PARTED, STRAY
from lenet_cli.images.preparing import network_input
from lenet_cli.model.metadata import ModelMetadata


def written(*texts, size=(500, 260)):
    """Each text has its left, its baseline and the size of its font."""
    page = Image.new("L", size, 230)
    for text, left, baseline, font_size in texts:
        ImageDraw.Draw(page).text((left, baseline), text, 30, ImageFont.load_default(font_size), "ls")
    return page


def with_lines(page, *lines, width=3):
    for line in lines:
        ImageDraw.Draw(page).line(line, 30, width)
    return page


def in_deep_shadow():
    page = np.asarray(written(("8235", 130, 160, 90)))
    return Image.fromarray(np.where(np.arange(500) < 182, page // 10 * 3, page))


def on_blackboard():
    board = 255 - np.asarray(written(("823", 130, 160, 90)))
    return Image.fromarray(np.pad(board, ((0, 0), (0, 250)), constant_values=220))


def point_on_line():
    draw = ImageDraw.Draw(page := with_lines(written(), (20, 162, 480, 162)))
    draw.text((130, 160), "86 42", 30, ImageFont.load_default(90), "ls", stroke_width=2)
    draw.circle((243, 159), 4, 30)
    return page


def in_round_box():
    page = written(("742", 170, 162, 90))
    ImageDraw.Draw(page).rounded_rectangle((60, 70, 440, 190), 24, None, 30, 3)
    return page


def with_strokes(*strokes, width=7):
    """An 8 and a 2, with room for some strokes between them."""
    page = written(("8", 120, 160, 90), ("2", 280, 160, 90))
    return with_lines(page, *strokes, width=width)


def under_shadow_of_pen():
    page = np.asarray(written(("823", 130, 160, 90))).clip(175)
    light = 1 - 0.3 * np.exp(-(((np.arange(500) - 205) / 35) ** 2))
    return Image.fromarray((page * light).astype(np.uint8))


def half_in_light():
    page = np.asarray(written(("6742", 20, 70, 80), size=(230, 80))).clip(60)
    y, x = np.indices(page.shape)
    return Image.fromarray(np.where(x + y / 2 < 123, page, page * 0.6).astype(np.uint8))


THREE = (200, 100, 240, 104, 215, 126, 245, 142, 228, 158)
WIDE_SIX = 225, 96, 198, 112, 192, 145, 215, 160, 248, 148, 248, 112, 222, 118, 220, 137
FLAT_FIVE = (212, 126, 222, 138, 210, 154, 184, 152), (214, 118, 222, 106, 272, 98)

# Each scene, with the digits in each of its rows, and its doubt.
SCENES = {
    "a list with wide spacing": (
        written(*(("268", 20, 60 + 130 * row, 60) for row in range(5)), size=(400, 620)),
        [3] * 5,
        None,
    ),
    "a row at the top edge": (
        written(("862", 10, 42, 60), ("354", 150, 150, 60), size=(400, 260)),
        [3, 3],
        None,
    ),
    "smaller digits at the end": (written(("27", 60, 160, 90), ("43928", 175, 152, 50)), [7], None),
    "a short 1 near the edge": (
        with_lines(written(("69", 50, 160, 90)), (5, 112, 5, 162), width=7),
        [3],
        None,
    ),
    "a deep shadow": (in_deep_shadow(), [4], None),
    "a blackboard beside a wall": (on_blackboard(), [3], None),
    "a long minus": (with_lines(written(("24", 240, 160, 90)), (110, 128, 220, 128), width=6), [2], STRAY),
    "a point on a line": (point_on_line(), [4], STRAY),
    "a leaning comma": (with_strokes(THREE, (222, 165, 206, 178)), [3], STRAY),
    "a raised point": (with_strokes(THREE, (184, 125, 184, 130), width=6), [3], STRAY),
    "a speck at the top": (with_strokes(THREE, (184, 98, 184, 102), width=6), [3], None),
    "an oval point": (with_strokes(THREE, (196, 157, 210, 157), width=8), [3], STRAY),
    "a flat 5 in two strokes": (with_strokes(*FLAT_FIVE), [3], None),
    "the shadow of a pen": (under_shadow_of_pen(), [3], None),
    "a patch of light": (half_in_light(), [4], None),
    "a 6 with a wide loop": (with_strokes(WIDE_SIX, width=5), [3], None),
    "a round box": (in_round_box(), [5], BRACKETED),
    "two cells of a table": (written(("69", 90, 160, 90), ("37", 310, 160, 90)), [4], PARTED),
}


@pytest.mark.parametrize("name", SCENES)
def test_all_is_read_or_doubted(name):
    picture, counts, doubt = SCENES[name]
    note = network_input(picture, ModelMetadata()).note
    assert np.bincount([digit.row for digit in note.digits])[1:].tolist() == counts
    assert note.remark == doubt
