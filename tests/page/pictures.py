"""The pictures that hold the page's preparation of handwriting to that of `predict`.

Each is here for a step or a rule of `lenet_cli.images.handwriting`. A new rule needs a picture of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks import made_forms, made_photos
from tests.images.test_forms import page_with
from tests.images.test_lost_digits import SCENES
from tests.images.test_numbers import IMAGES, TWO_STROKES, printed
from tests.images.test_small_digits import BRUSH_PATHS, FILLING_PATHS, drawn, frame, placed
from tests.page.driving import as_file


@dataclass
class Scene:
    make: Callable[[], Image.Image | np.ndarray]

    @cached_property
    def file(self):
        """A PNG, since browsers need not decode a JPEG to the same bytes as Pillow."""
        made = self.make()
        picture = Image.fromarray(made.astype(np.uint8)) if isinstance(made, np.ndarray) else made
        return as_file(picture, compress_level=1)


def photo(counts, seed, gaps=made_photos.GAPS):
    random = np.random.default_rng(seed)
    return made_photos.handwritten([random.choice(IMAGES, count) for count in counts], random, gaps)


def form(make, seed):
    random = np.random.default_rng(seed)
    return make(random.choice(IMAGES, 3), random)


def beside_desk(turns, width, level):
    page = np.rot90(page_with(IMAGES[:1]), turns)
    return np.rot90(np.pad(page, ((0, 0), (width, 0)), constant_values=level), -turns)


def in_shadow():
    page = np.asarray(page_with(IMAGES[:3], left=30))
    return np.where(np.arange(page.shape[1]) < 100, page // 2, page)


def among_print():
    page = page_with(IMAGES[:2])
    draw = ImageDraw.Draw(page)
    draw.line([(385, 0), (390, 260)], 30, 3)
    draw.line([(140, 192), (200, 186), (265, 190)], 40, 5)
    draw.circle((275, 167), 4, 40)
    draw.text((90, 262), "Printed for the parish", 30, ImageFont.load_default(24))
    return page


def boxes_askew():
    page = page_with(IMAGES[[0, 3, 1, 7]], (620, 260), 27, 95, pitch=80)
    for box in range(6):
        ImageDraw.Draw(page).rectangle((40 + 80 * box, 90, 121 + 80 * box, 170), None, 30, 2)
    return page.rotate(7, Image.Resampling.BICUBIC, fillcolor=220)


def one_between_ruled_lines():
    page = page_with(IMAGES[:2], left=170, top=108)
    draw = ImageDraw.Draw(page)
    for row in range(40, 300, 70):
        draw.line([(0, row), (420, row)], 60, 2)
    draw.line([(150, 110), (150, 180)], 40, 5)
    return page


def on_paper(paper):
    ink = 1 - np.asarray(page_with(IMAGES[:2])) / 220
    return made_photos.photographed(ink, 50, np.random.default_rng(1), [paper])


def in_two_strokes(name):
    page = Image.new("L", (160, 160), 255)
    for stroke in TWO_STROKES[name]:
        ImageDraw.Draw(page).line([(x + 30, y + 30) for x, y in stroke], 0, 7, "curve")
    return page


def framed(side, sides, inset, thickness, degrees, gap):
    ink = placed(IMAGES[0], round(0.57 * side), side, bottom=side - inset - thickness - gap)
    return np.maximum(ink, frame(side, sides, inset, thickness, degrees))


def printed_cell(seed):
    return made_photos.printed_cell(seed % 9 + 1, None, np.random.default_rng(seed))


def sudoku(filled):
    random = np.random.default_rng(0)
    digits = random.integers(1, 10, (9, 9)) * (random.random((9, 9)) < filled)
    return ~np.asarray(made_photos.sudoku(digits, None, random))


def flower():
    y, x = np.indices((300, 400)) - np.array([150, 200])[:, None, None]
    petals = np.hypot(x, y) < 70 + 55 * np.cos(8 * np.arctan2(y, x))
    return np.where(petals[..., None], (250, 220, 60), (30, 80, 30))


def speck():
    page = Image.new("L", (700, 500), 220)
    ImageDraw.Draw(page).circle((300, 200), 6, 40)
    return page


def in_grain(contrast, grain):
    page = 150 - np.asarray(Image.fromarray(IMAGES[0]).resize((260, 260))) * (contrast / 255)
    return np.random.default_rng(0).normal(page, grain).clip(0, 255)


def with_scraps_at_sides():
    page = page_with(IMAGES[:1], (200, 150), 65, 40)
    ImageDraw.Draw(page).line([(4, 20), (8, 45), (4, 60)], 40, 4)
    ImageDraw.Draw(page).line([(199, 85), (190, 105), (199, 125)], 40, 4)
    return page


def hairline():
    """Its pixels touch only at their corners."""
    page = Image.new("L", (60, 60), 230)
    ImageDraw.Draw(page).line([(15, 12), (45, 12), (20, 37), (35, 52)], 30, 1)
    return page


def pencil_over_ruling():
    page = page_with(IMAGES[:1], (200, 150), 65, 40)
    draw = ImageDraw.Draw(page)
    for row in range(10, 150, 22):
        for left in range(0, 200, 24):
            draw.line([(left, row), (left + 19, row)], 170, 2)
    draw.line([(138, 45), (134, 105)], 150, 6)
    return page


def page_on_table():
    page = np.pad(np.full((48, 48), 255, np.uint8), 26)
    return page & ~placed(IMAGES[0], 26, 100, bottom=63)


def chalk():
    ink = 220 - np.asarray(page_with(IMAGES[:3]))
    return np.dstack([20 + ink, 60 + ink, 40 + ink])


_MAKERS = {
    **{name: picture.copy for name, (picture, *_) in SCENES.items()},
    "desk at the left": partial(beside_desk, 0, 12, 20),
    "desk at the top": partial(beside_desk, 1, 90, 110),
    "desk at the right": partial(beside_desk, 2, 400, 20),
    "desk at the bottom": partial(beside_desk, 3, 40, 60),
    "shadow": in_shadow,
    "among print": among_print,
    "boxes askew": boxes_askew,
    "one between ruled lines": one_between_ruled_lines,
    "ruled paper": partial(on_paper, "ruled"),
    "squared paper": partial(on_paper, "squared"),
    "empty ruled paper": lambda: np.where(np.indices((300, 400))[0] % 40 < 3, 120, 235),
    "chalk": chalk,
    "faint in grain": partial(in_grain, 25, 14),
    "scraps at the sides": with_scraps_at_sides,
    "hairline": hairline,
    "pencil over ruling": pencil_over_ruling,
    "page on a table": page_on_table,
    "small in a large photo": lambda: page_with(IMAGES[:1], (2700, 1900), 1900, 500, side=60),
    "speck": speck,
    "blank page": lambda: np.random.default_rng(0).normal(170, 4, (90, 120)),
    "one pixel": lambda: np.zeros((1, 1)),
    "cropped one": lambda: np.pad(np.zeros((60, 12)), ((0, 0), (1, 2)), constant_values=230),
    "nine digits": lambda: photo([9], 0).reduce(3),
    "three rows": partial(photo, [3, 1, 4], 1),
    "touching digits": partial(photo, [2], 0, made_photos.TOUCHING),
    "longer second row": partial(printed, "    7\n452", (260, 260)),
    "point": partial(printed, "3.14"),
    "sign": partial(printed, "-12"),
    "wide gap": partial(printed, "1          2"),
    "letter": partial(printed, "W"),
    "two digits in 28 pixels": lambda: Image.fromarray(~np.hstack(IMAGES[:2])).resize((28, 28)),
    "sudoku": partial(sudoku, 0.35),
    "full sudoku": partial(sudoku, 1),
    "flower": flower,
    "mnist": lambda: IMAGES[0],
    "another of mnist": lambda: IMAGES[1],
    "mnist enlarged": lambda: Image.fromarray(IMAGES[2]).resize((112, 112)),
    "mnist off centre": partial(placed, IMAGES[1], 16, 28, 27),
    "line under a cell": partial(framed, 28, 1, 2, 2, 0, 0),
    "frame of a cell": partial(framed, 28, 4, 2, 2, 0, 2),
    "frame askew": partial(framed, 56, 4, 4, 1, 3, 8),
    "large frame": partial(framed, 100, 4, 6, 3, -3, 0),
    "filling and bright": partial(drawn, FILLING_PATHS["E"], 3),
    **{f"{name} in two strokes": partial(in_two_strokes, name) for name in TWO_STROKES},
    **{f"slip {seed}": partial(form, made_forms.slip, seed) for seed in range(3)},
    "form": partial(form, made_forms.boxes, 0),
    **{f"printed cell {seed}": partial(printed_cell, seed) for seed in range(6)},
    **{f"bold {name}": lambda path=path: ~drawn(path, 5, 22) for name, path in BRUSH_PATHS.items()},
    **{f"filling {name}": lambda path=path: ~drawn(path, 3) for name, path in FILLING_PATHS.items()},
}
PICTURES = {name: Scene(make) for name, make in _MAKERS.items()}
