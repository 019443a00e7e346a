"""Pictures with known answers: MNIST's digits written on paper and photographed, and printed Sudokus."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

GAPS, TOUCHING = (0.1, 0.6), (-0.12, -0.04)  # between two digits' ink, in heights
BICUBIC = Image.Resampling.BICUBIC


def handwritten(rows, random, gaps=GAPS):
    """A photo of rows of 28x28 digits, in one hand."""
    height, slant, pen = random.uniform(40, 130), random.uniform(-0.25, 0.25), random.uniform(0.25, 0.6)
    lines = [
        written_line([written_digit(each, height, slant, pen, random) for each in row], height, gaps, random)
        for row in rows
    ]
    ink = Image.new("L", (max(line.width for line in lines) + round(height), round(3 * height * len(lines))))
    top = 0
    for line in lines:
        ink.paste(line, (round(height * random.uniform(0, 0.5)), top))
        top += line.height + round(height * random.uniform(0.2, 0.8))
    ink = _cropped(ink.rotate(random.uniform(-6, 6), BICUBIC, expand=True))
    margins = (height * random.uniform(0.15, random.choice([0.6, 3]), (2, 2))).astype(int)
    return photographed(np.pad(np.asarray(ink) / 255, margins), height, random)


def written_digit(image, height, slant, pen, random):
    """`pen` is the level of MNIST's soft strokes at which the ink ends."""
    side = round(height * random.uniform(0.85, 1.15) * 28 / 20)
    large = Image.fromarray(np.pad(image, ((0, 0), (7, 7)))).resize((side * 3 // 2, side), BICUBIC)
    leaning = large.transform(
        large.size, Image.Transform.AFFINE, (1, slant, -slant * side / 2, 0, 1, 0), BICUBIC
    )
    return np.asarray(
        _cropped(leaning.point(lambda level: np.clip((level / 255 - pen) * 4 + 0.5, 0, 1) * 255))
    )


def written_line(digits, height, gaps, random):
    """Each digit is pushed up to the last, so the boxes of slanted ones overlap."""
    line, start = np.zeros((round(2 * height), round(2.5 * height * (len(digits) + 1))), np.uint8), 0
    for digit in digits:
        top = round(height * random.uniform(0.92, 1.08) - len(digit) / 2)
        if line.any():
            gap, (ys, xs), (own_ys, own_xs) = height * random.uniform(*gaps), _edge(line, 1), _edge(digit, -1)
            room = max(gap, 1) ** 2 - (ys[:, None] - own_ys - top) ** 2.0
            starts = xs[:, None] - own_xs + np.sqrt(room.clip(0))
            start = max(start, round(starts[room > 0].max(initial=0) + min(gap, 0)))
        place = line[top : top + len(digit), start : start + digit.shape[1]]
        np.maximum(place, digit, out=place)
    return _cropped(Image.fromarray(line))


def _edge(ink, side):
    """Its rows, with the last column of each (1) or the first (-1)."""
    rows, first = np.flatnonzero((ink > 127).any(1)), (ink[:, ::-side] > 127).argmax(1)
    return rows, (first if side < 0 else ink.shape[1] - 1 - first)[rows]


def _cropped(picture):
    return picture.crop(picture.getbbox())


def photographed(ink, height, random, papers=("plain", "plain", "ruled", "squared")):
    """`ink` is from 0 to 1, and `height` is that of a digit."""
    y, x = np.indices(ink.shape)
    page, paper = 1 - ink * random.uniform(0.5, 0.9), random.choice(papers)
    tilt, tone, pitch = (
        random.uniform(-0.08, 0.08),
        random.uniform(0.75, 0.9),
        height * random.uniform(0.7, 1.6),
    )
    for across in {"ruled": [y + tilt * x], "squared": [y + tilt * x, x - tilt * y]}.get(paper, []):
        page = page * np.where((across + random.uniform(0, pitch)) % pitch < max(1, height / 40), tone, 1)
    angle = random.uniform(0, 2 * np.pi)
    along = x * np.cos(angle) + y * np.sin(angle)
    along = (along - along.min()) / np.ptp(along)
    shadow = random.choice([0, 0, 0.4]) / (1 + np.exp((along - random.uniform(0.2, 0.8)) * 40))
    light = random.uniform(0.4, 1) * (1 - random.uniform(0, 0.4) * along) * (1 - shadow)
    sharp = Image.fromarray((255 * page * light).astype(np.uint8))
    soft = np.asarray(sharp.filter(ImageFilter.GaussianBlur(height * random.uniform(0, 0.015))))
    grainy, file = soft + random.normal(0, random.uniform(0, 4), ink.shape), io.BytesIO()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(
        file, "JPEG", quality=int(random.integers(60, 95))
    )
    return Image.open(file)


def sudoku(digits, font_file, random, cell=48, framed=True):
    """The ink of a grid, in which 0 is an empty cell, with a cell's width of paper around it."""
    side = cell * (len(digits) + 2)
    draw = ImageDraw.Draw(ink := Image.new("L", (side, side)))
    size = cell * random.uniform(0.65, 0.9)
    font = ImageFont.truetype(font_file, size) if font_file else ImageFont.load_default(size)
    for (row, column), digit in np.ndenumerate(digits):
        draw.text(((column + 1.5) * cell, (row + 1.5) * cell), str(digit or ""), 255, font, "mm")
    thin = int(random.integers(1, 3))
    for place in range(len(digits) + 1) if framed else ():
        at, width = (place + 1) * cell, thin if place % 3 else 2 * thin + 1
        draw.line([(at, cell), (at, side - cell)], 255, width)
        draw.line([(cell, at), (side - cell, at)], 255, width)
    return ink


def printed_cell(digit, font_file, random, framed=True):
    """Cut out of a grid a little askew, so that some of the frame remains."""
    digits, (row, column) = np.zeros((3, 3), int), random.integers(0, 3, 2)
    digits[row, column], cell = digit, int(random.integers(32, 90))
    ink = sudoku(digits, font_file, random, cell, framed)
    left, top = (np.array([column, row]) + 1 + random.uniform(-0.1, 0.1, 2)) * cell
    ink = ink.rotate(random.uniform(-3, 3), BICUBIC, center=(left + cell / 2, top + cell / 2))
    ink = ink.crop((left, top, left + cell, top + cell))
    return photographed(np.asarray(ink) / 255, cell / 2, random, ["plain"])
