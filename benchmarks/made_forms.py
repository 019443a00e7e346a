"""Pictures with known answers, in which a number is among other things: lines, print and a desk."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from benchmarks.made_photos import BICUBIC, GAPS, photographed, written_digit, written_line

CAPTIONS = "Account number", "Date of birth", "Printed for the parish", "Postcode (in capitals)", "Form 12 B"


def slip(digits, random):
    """Return a scan of a number in a column, with the scanner's lid or a desk along one side."""
    height = random.uniform(18, 60)
    number = written_line(_in_one_hand(digits, height, random), height, GAPS, random)
    size = round(number.width + height * random.uniform(2, 5)), round(height * random.uniform(5, 10))
    ink = Image.new("L", size)
    left = round(random.uniform(0.8 * height, ink.width - number.width - 0.9 * height))
    top = round(random.uniform(height, ink.height - 3.5 * height))
    ink.paste(number, (left, top))
    _add_pen_marks(ink, (left, top, left + number.width, top + number.height), height, random)
    _add_print(ink, height, random)
    tilted = ink.rotate(random.uniform(-2, 2), BICUBIC)
    return _beside_a_strip(photographed(np.asarray(tilted) / 255, height / 2, random, ["plain"]), random)


def boxes(digits, random):
    """Return a photo of a form, with a digit in each of its first boxes. Some touch the walls."""
    box_height = int(random.integers(45, 120))
    box_width, gap = round(box_height * random.uniform(0.8, 1.05)), random.choice([0, 0, box_height // 8])
    count, margin = len(digits) + int(random.integers(0, 6)), box_height
    ink = Image.new("L", (count * (box_width + gap) + 2 * margin, 3 * box_height))
    draw, wall = ImageDraw.Draw(ink), max(1, round(box_height * random.uniform(0.015, 0.04)))
    lefts = margin + np.arange(count) * (box_width + gap)
    for left in lefts:
        draw.rectangle((left, margin, left + box_width + wall - 1, margin + box_height), None, 255, wall)
    font = ImageFont.load_default(box_height * random.uniform(0.16, 0.28))
    draw.text((margin, 0.88 * margin), random.choice(CAPTIONS), 255, font, "ld")

    height = box_height * random.uniform(0.5, 0.72)
    for left, digit in zip(lefts, _in_one_hand(digits, height, random), strict=False):
        room = np.array([box_width - digit.shape[1], box_height - digit.shape[0]])
        corner = (left, margin) + room * random.normal(0.5, 0.25, 2).clip(-0.05, 1.05)
        ink.paste(255, tuple(corner.round().astype(int)), Image.fromarray(digit))
    return photographed(np.asarray(_askew(ink, random)) / 255, height, random, ["plain"])


def large_photo(digits, random):
    """Return a photo of 4000x3000 pixels, with a number that is 45 to 130 pixels high somewhere in it."""
    height = random.uniform(45, 130)
    number = written_line(_in_one_hand(digits, height, random), height, GAPS, random)
    light = Image.fromarray(random.uniform(0.8, 1, (2, 3)).astype(np.float32) * random.uniform(130, 240))
    page = light.resize((4000, 3000), Image.Resampling.BILINEAR).convert("L")
    corner = int(random.integers(300, 3400)), int(random.integers(300, 2500))
    page.paste(int(random.integers(20, 70)), corner, number.filter(ImageFilter.GaussianBlur(1)))
    grain = np.tile(random.normal(0, random.uniform(1, 5), (500, 500)).astype(np.int16), (6, 8))
    return Image.fromarray((np.asarray(page) + grain).clip(0, 255).astype(np.uint8))


def _in_one_hand(digits, height, random):
    slant, pen = random.uniform(-0.25, 0.25), random.uniform(0.25, 0.6)
    return [written_digit(each, height, slant, pen, random) for each in digits]


def _add_pen_marks(ink, box, height, random):
    """Add a full stop after the number in `box`, and an underline, each to half of the slips."""
    (left, _, right, bottom), draw = box, ImageDraw.Draw(ink)
    pen = max(2, round(height / 11))
    if random.random() < 0.5:
        draw.circle((right + height * random.uniform(0.2, 0.4), bottom - pen), 0.7 * pen, 255)
    if random.random() < 0.5:
        across = np.linspace(
            left - height * random.uniform(0, 0.4), right + height * random.uniform(0.2, 0.6), 3
        )
        down = bottom + height * (random.uniform(0.25, 0.5) + random.uniform(-0.06, 0.06, 3))
        draw.line(list(zip(across, down, strict=True)), 255, pen, "curve")


def _add_print(ink, height, random):
    """Add a column's rule, and to half of the slips a rule at the top and a footer."""
    draw, width = ImageDraw.Draw(ink), max(1, round(height / 20))
    rule = ink.width - height * random.uniform(0.05, 0.3)
    draw.line([(rule, 0), (rule, ink.height - height * random.choice([0, 1.2]))], 255, width)
    if random.random() < 0.5:
        draw.line([(ink.width * random.uniform(0, 0.5), height / 3), (rule, height / 3)], 255, width)
    if random.random() < 0.5:
        font = ImageFont.load_default(height * random.uniform(0.35, 0.55))
        draw.text((height / 2, ink.height - height / 4), random.choice(CAPTIONS), 255, font, "ld")


def _beside_a_strip(page, random):
    """Put something dark along one side. Its edge is not quite parallel to that side."""
    turns = int(random.integers(4))
    turned = np.rot90(np.asarray(page), turns).astype(float)
    width = round(turned.shape[1] * random.uniform(0.05, 0.9))
    widened = np.pad(turned, ((0, 0), (width, 0)), "reflect")
    rows, columns = np.indices(widened.shape)
    is_strip = columns < width + random.uniform(0, 0.03) * rows
    grain = random.normal(0, random.uniform(1, 4), (len(turned), 1)) + random.normal(0, 2, widened.shape)
    strip = np.median(turned) * random.uniform(0.03, 0.5) + grain
    return Image.fromarray(np.rot90(np.where(is_strip, strip, widened), -turns).clip(0, 255).astype(np.uint8))


def _askew(ink, random):
    """Turn a picture by up to 6 degrees, and make one end up to a tenth smaller, as if further off."""
    width, height = ink.size
    near, far = random.permutation([0, height * random.uniform(0, 0.05)])
    corners = 0, -near, 0, height + near, width, height + far, width, -far
    tapered = ink.transform(ink.size, Image.Transform.QUAD, corners, BICUBIC)
    return tapered.rotate(random.uniform(-6, 6), BICUBIC, expand=True)
