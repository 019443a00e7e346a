"""Which columns of a table hold the pixels."""

import itertools
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.data.arrays import is_image_size, is_square
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import LABEL_NAMES, Columns, find_columns
from lenet_cli.data.formats.rows import NUMBER, Row, number_in
from lenet_cli.data.names import listed, words
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

HEAD_ROWS = 30  # a table's form is worked out from these
_FEW_PIXELS = 64  # a table this narrow may well be something else
_FEWEST_PACKED = 16  # numbers in a cell that holds a whole image
_STRETCH = 1000  # rows after which the ends of the rows are compared
_MOST_STRETCHES = 100
_SAMPLE_STEP = 7  # between the rows whose values a refusal shows
_CLEARLY_UNLIKE = 1.5  # ten classes beside a black pixel give 1.8, and two pixels about 0.3


class Form(NamedTuple):
    columns: Columns
    pixels: list[int]
    is_guessed: bool = False  # whether the label is only assumed to be first, and may be last

    @property
    def is_signed(self) -> bool:
        """Whether the pixels run from -1 to 1."""
        values = [number_in(cells[each]) or 0 for cells in self.columns.sample[:8] for each in self.pixels]
        return -1 <= min(values) < 0 and max(values) <= 1


def unpacked(rows: Iterator[Row]) -> Iterator[Row]:
    """A cell that holds all the pixels becomes a cell for each."""
    head = [*itertools.islice(rows, HEAD_ROWS)]
    counts = [
        len(_numbers_in(cell))
        for row in head[-1:]
        if row.text.count("\t") < _FEWEST_PACKED
        for cell in row.cells
    ]
    packed = [column for column, count in enumerate(counts) if count >= _FEWEST_PACKED]
    for place, row in enumerate(itertools.chain(head, rows)):
        if len(packed) == 1 and (column := packed[0]) < len(cells := row.cells):
            names = (f"pixel{number}" for number in range(counts[column] if place < HEAD_ROWS else 1))
            cells[column : column + 1] = _numbers_in(cells[column]) or names
            row = Row(row.number, "\t".join(cells))
        yield row


def find_form(file: File, head: list[Row], sources: Sources) -> tuple[Form, int]:
    """Also how many of the rows are titles and header."""
    table = [row.cells for row in head]
    widest = max(map(len, table), default=0)
    if (first := next((place for place, cells in enumerate(table) if _is_data(cells, widest)), None)) is None:
        raise LenetError(
            f"{file} has no rows of numbers at its start; give a table with an image's pixels in each row, "
            "or one that lists pictures by their file names"
        )
    width = Counter(map(len, table[first:])).most_common(1)[0][0]
    above = [cells for cells in table[:first] if 2 * len(cells) > width]
    header = [name.lstrip("# ") for name in max(above, key=lambda cells: len(set(cells)), default=[])]
    if header and len(header) < width:
        raise LenetError(
            f"{file}: the header has {len(header):,} cells and row {head[first].number:,} has {width:,}; "
            "give every column a name"
        )
    columns = find_columns(file, header, table[first:], sources.group_by, len(header) or width)
    form = _assign(columns, sources.label_column)
    names = [header[each] for each in form.pixels if header]
    if 0 < len(names) < _FEW_PIXELS and not all(re.search(r"\d", name) for name in names):
        has_text = any(number_in(form.columns.sample[0][each]) is None for each in form.pixels)
        if has_text or not is_square(len(names)) or any("id" in words(name) for name in names):
            raise LenetError(
                f"{file} is a list of pictures or other records ({listed(header)}), not a table of pixels; "
                f"to learn from pictures, name their folder with {flag('data_dir')}"
            )
    if not form.pixels:
        raise LenetError(f"{file} holds one column, not images; are the images and labels swapped?")
    if not is_image_size(len(form.pixels)):
        raise LenetError(
            f"{file}: row {head[first].number:,} has {width:,} cells, which is not a label and a square "
            "image (785 for 28x28); remove other columns, or save other shapes as .npz"
        )
    return form, first


def settle_ends(form: Form, rows: Iterator[Row]) -> Form:
    """Decide at which end a table with no header has its label: the one that is unlike the next pixel."""
    if not form.is_guessed:
        return form
    first, pixels = form.columns.labels[0], form.pixels
    watched = first, pixels[0], pixels[-2], pixels[-1]
    values, sample = np.empty((0, 4)), list[Row]()
    # An end with one value is no label, unless the table is sorted by it. Only reading on can show that.
    for _ in range(_MOST_STRETCHES):
        stretch = [*itertools.islice(rows, _STRETCH)]
        if not stretch:
            break
        sample += stretch[::_SAMPLE_STEP]
        ends = [_ends(row, watched) for row in stretch]
        values = np.concatenate([values, np.array(ends, float)])
        start = _unlikeness(values[:, 0], values[:, 1])
        end = _unlikeness(values[:, 3], values[:, 2])
        if max(start, end) >= _CLEARLY_UNLIKE or (start and end):
            break
    if start >= 2 * end:
        return form
    if end < 2 * start:
        shown = [form.columns.padded(row.cells) for row in sample]
        raise replace(form.columns, sample=shown).unclear([first, pixels[-1]])
    log.info("%s: the labels are in the last column", form.columns.file)
    return Form(replace(form.columns, labels=pixels[-1:]), [first, *pixels[:-1]])


def _ends(row: Row, columns: tuple[int, int, int, int]) -> list[float | None]:
    """Return the numbers in two columns near a row's start and two near its end, without splitting it all."""
    last = row.text.count("\t")
    start = row.text.split("\t", columns[1] + 1)
    end = row.text.rsplit("\t", max(0, last - columns[2] + 1))[::-1]
    cells = [start[column] if column <= last else "" for column in columns[:2]]
    cells += [end[last - column] if column <= last else "" for column in columns[2:]]
    return [number_in(cell.strip()) for cell in cells]


def _unlikeness(end: np.ndarray, beside: np.ndarray) -> float:
    """Return how far a column lies from its neighbour, for their spread, or 0 if it cannot be a label."""
    if np.isnan(end).mean() > 0.5:  # text
        return math.inf
    if (end == end[0]).all():
        return 0
    end, beside = np.nan_to_num(end).clip(-1e9, 1e9), np.nan_to_num(beside).clip(-1e9, 1e9)
    if ((end % 1 != 0) | (end < 0)).mean() > 0.1 or len(np.unique(end)) > max(20, len(end) / 2):
        return 0
    spread = np.abs(end - end.mean()).mean() + np.abs(beside - beside.mean()).mean()
    return float(np.abs(end - beside).mean() / (spread + 1e-3))


def _assign(columns: Columns, asked: str | None) -> Form:
    rest, titles = columns.others(), [name.lower() for name in columns.header]
    numbered = _numbered_pixels(titles, rest)
    others = sorted({*rest} - {*numbered})
    is_unlabelled = len(rest) > 1 and is_image_size(len(rest)) and not LABEL_NAMES.intersection(titles)
    if (is_unlabelled or not others) and columns.asked(asked) in (None, *rest):
        return Form(columns, numbered or rest)
    if asked and columns.asked(asked) is None:
        raise LenetError(
            f"{columns.file} has no column for {flag('label_column', asked)}; give a number from 1 to "
            f"{columns.width:,}"
            + (f", or one of {listed([columns.header[each] for each in others])}" if titles else "")
        )
    if len(numbered) > len(others):
        return Form(columns.with_labels(others, asked), numbered)
    if asked or (others := [each for each in rest if titles and titles[each] in LABEL_NAMES]):
        columns = columns.with_labels(others, asked)
        return Form(
            columns, [each for each in rest if each not in (*columns.labels, *others[: 0 if asked else None])]
        )
    if len(rest) > 1 and not is_image_size(len(rest) - 1):
        side = math.isqrt(len(rest))
        sizes = {side**2, (side - 1) ** 2, (side - 2) ** 2, 3 * math.isqrt(len(rest) // 3) ** 2}
        for size in filter(is_image_size, sorted(sizes, reverse=True)):
            for pixels, labels in ((rest[:size], rest[size:]), (rest[-size:], rest[:-size])):
                hot = replace(columns, labels=labels)
                if 2 * sum(isinstance(hot.label(cells), str) for cells in columns.sample) > len(
                    columns.sample
                ):
                    return Form(hot, pixels)
    return Form(replace(columns, labels=rest[:1]), rest[1:], is_guessed=len(rest) > 2)


def _numbered_pixels(names: list[str], rest: list[int]) -> list[int]:
    """Names that differ only in their numbers, such as pixel0 to pixel783, say which the pixels are."""
    stems = {column: re.sub(r"\d+", "0", names[column]) for column in rest if names}
    stem = max(Counter(stems.values()).most_common(1), default=("",))[0]
    numbered = [column for column in stems if stems[column] == stem and "0" in stem]
    if stem.count("0") == 1:
        numbered.sort(key=lambda column: float(re.sub(r"\D", "", names[column])))
    return numbered if is_image_size(len(numbered)) else []


def _is_data(cells: list[str], widest: int) -> bool:
    """Mostly numbers, so that a bad cell does not pass a row off as the header, and not 0, 1, 2, ..."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    counting = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    return not counting if len(numbers) > 3 else len(numbers) == widest > 0


def _numbers_in(cell: str) -> list[str]:
    pieces = re.sub(r"[][(),]", " ", cell).split()
    return pieces if all(map(NUMBER.fullmatch, pieces[:2])) else []
