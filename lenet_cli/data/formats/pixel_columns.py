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
from numpy.typing import NDArray

from lenet_cli.data.arrays import is_image_size, is_square
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import LABEL_NAMES, Columns, find_columns
from lenet_cli.data.formats.rows import NUMBER, Row, number_in
from lenet_cli.data.names import listed, words
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

HEAD_ROWS = 30  # a table's layout is worked out from these
_FEW_PIXELS = 64  # a table this narrow may well be something else
_MIN_PACKED = 16  # numbers in a cell that holds a whole image
_BLOCK = 1000  # rows read at a time, to find out whether the label is first or last
_MAX_BLOCKS = 100
_SAMPLE_STEP = 7  # between the rows whose values a refusal shows
_CLEAR_LABEL_SCORE = 1.5  # ten classes beside a black pixel give 1.8, and two pixels about 0.3


class TableLayout(NamedTuple):
    """The roles of the columns in a table of pixels."""

    columns: Columns  # those of the label, the split and the group
    pixels: list[int]  # the indices of the pixels' columns, in the order of the pixels
    is_guessed: bool = False  # whether the label is only assumed to be first, and may be last

    @property
    def is_signed(self) -> bool:
        """Tell whether the pixels run from -1 to 1, judging by the first rows."""
        values = [number_in(cells[each]) or 0 for cells in self.columns.sample[:8] for each in self.pixels]
        return -1 <= min(values) < 0 and max(values) <= 1


def unpacked(rows: Iterator[Row]) -> Iterator[Row]:
    """Yield the rows, with a cell for each pixel where one cell holds them all, as in FER-2013."""
    head = [*itertools.islice(rows, HEAD_ROWS)]
    rows = itertools.chain(head, rows)
    packed = _packed_columns(head[-1]) if head else {}
    if len(packed) != 1:
        yield from rows
        return
    column, pixel_count = packed.popitem()
    for index, row in enumerate(rows):
        cells = row.cells
        if column < len(cells):
            # A cell with no numbers is the header's, and becomes a title for each pixel. Further down it is
            # a bad cell, and stays one cell.
            title_count = pixel_count if index < HEAD_ROWS else 1
            titles = (f"pixel{number}" for number in range(title_count))
            cells[column : column + 1] = _numbers_in(cells[column]) or titles
            row = Row(row.number, "\t".join(cells))
        yield row


def _packed_columns(row: Row) -> dict[int, int]:
    """Map each column whose cell could hold a whole image to the count of its numbers."""
    if row.text.count("\t") >= _MIN_PACKED:
        return {}
    counts = [len(_numbers_in(cell)) for cell in row.cells]
    return {column: count for column, count in enumerate(counts) if count >= _MIN_PACKED}


def find_table_layout(file: File, head: list[Row], sources: Sources) -> tuple[TableLayout, int]:
    """Work out a table's layout from its first rows. Return it, and the index of the first row of data."""
    table = [row.cells for row in head]
    widest = max(map(len, table), default=0)
    first = next((index for index, cells in enumerate(table) if _is_data(cells, widest)), None)
    if first is None:
        raise LenetError(
            f"{file} has no rows of numbers at its start; give a table with an image's pixels in each row, "
            "or one that lists pictures by their file names"
        )
    width = Counter(map(len, table[first:])).most_common(1)[0][0]
    header = _header(table[:first], width)
    if header and len(header) < width:
        raise LenetError(
            f"{file}: the header has {len(header):,} cells and row {head[first].number:,} has {width:,}; "
            "give every column a name"
        )
    columns = find_columns(file, header, table[first:], sources.group_by, len(header) or width)
    layout = _assign_columns(columns, sources.label_column)
    if header and _holds_other_records(layout):
        raise LenetError(
            f"{file} is a list of pictures or other records ({listed(header)}), not a table of pixels; "
            f"to learn from pictures, name their folder with {flag('data_dir')}"
        )
    if not layout.pixels:
        raise LenetError(f"{file} holds one column, not images; are the images and labels swapped?")
    if not is_image_size(len(layout.pixels)):
        raise LenetError(
            f"{file}: row {head[first].number:,} has {width:,} cells, which is not a label and a square "
            "image (785 for 28x28); remove other columns, or save other shapes as .npz"
        )
    return layout, first


def _header(rows_above_data: list[list[str]], width: int) -> list[str]:
    """Return the titles of the columns: the wide row with the most distinct cells, if there is one."""
    wide_rows = [cells for cells in rows_above_data if 2 * len(cells) > width]
    titles = max(wide_rows, key=lambda cells: len(set(cells)), default=[])
    return [title.lstrip("# ") for title in titles]


def _holds_other_records(layout: TableLayout) -> bool:
    """Tell whether the few columns that were taken for pixels look like something else."""
    titles = [layout.columns.header[column] for column in layout.pixels]
    if len(titles) >= _FEW_PIXELS or all(re.search(r"\d", title) for title in titles):
        return False
    first_row = layout.columns.sample[0]
    has_text = any(number_in(first_row[column]) is None for column in layout.pixels)
    return has_text or not is_square(len(titles)) or any("id" in words(title) for title in titles)


def decide_label_end(layout: TableLayout, rows: Iterator[Row]) -> TableLayout:
    """Decide whether an untitled label is the first or the last column. It is unlike the pixel beside it."""
    if not layout.is_guessed:
        return layout
    first = layout.columns.labels[0]
    pixels = layout.pixels
    watched = first, pixels[0], pixels[-2], pixels[-1]  # each end, and the column beside it
    values = np.empty((0, 4))
    sample: list[Row] = []
    # An end with one value is no label, unless the table is sorted by it. Only reading on can show that.
    for _ in range(_MAX_BLOCKS):
        block = [*itertools.islice(rows, _BLOCK)]
        if not block:
            break
        sample += block[::_SAMPLE_STEP]
        ends = [_ends(row, watched) for row in block]
        values = np.concatenate([values, np.array(ends, float)])
        first_score = _label_score(values[:, 0], values[:, 1])
        last_score = _label_score(values[:, 3], values[:, 2])
        if max(first_score, last_score) >= _CLEAR_LABEL_SCORE or (first_score and last_score):
            break
    if first_score >= 2 * last_score:
        return layout
    if last_score < 2 * first_score:
        shown = [layout.columns.padded(row.cells) for row in sample]
        raise replace(layout.columns, sample=shown).unclear([first, pixels[-1]])
    log.info("%s: the labels are in the last column", layout.columns.file)
    return TableLayout(replace(layout.columns, labels=pixels[-1:]), [first, *pixels[:-1]])


def _ends(row: Row, columns: tuple[int, int, int, int]) -> list[float | None]:
    """Return the numbers in two columns near a row's start and two near its end, without splitting it all."""
    last = row.text.count("\t")
    start = row.text.split("\t", columns[1] + 1)
    end = row.text.rsplit("\t", max(0, last - columns[2] + 1))[::-1]
    cells = [start[column] if column <= last else "" for column in columns[:2]]
    cells += [end[last - column] if column <= last else "" for column in columns[2:]]
    return [number_in(cell.strip()) for cell in cells]


def _label_score(end: NDArray[np.float64], beside: NDArray[np.float64]) -> float:
    """Score how much a column at one end looks like labels, or return 0 if it cannot hold them.

    The score is its distance from the column beside it, relative to their spread.
    """
    if np.isnan(end).mean() > 0.5:  # text
        return math.inf
    if (end == end[0]).all():
        return 0
    end = np.nan_to_num(end).clip(-1e9, 1e9)
    beside = np.nan_to_num(beside).clip(-1e9, 1e9)
    is_no_class_number = (end % 1 != 0) | (end < 0)
    if is_no_class_number.mean() > 0.1 or len(np.unique(end)) > max(20, len(end) / 2):
        return 0
    spread = np.abs(end - end.mean()).mean() + np.abs(beside - beside.mean()).mean()
    return float(np.abs(end - beside).mean() / (spread + 1e-3))


def _assign_columns(columns: Columns, label_column: str | None) -> TableLayout:
    """Divide the columns into pixels and label: by `--label_column`, their titles, or else their count."""
    free = columns.others()
    titles = [title.lower() for title in columns.header]
    numbered = _numbered_pixels(titles, free)
    unnumbered = sorted({*free} - {*numbered})
    asked = columns.asked(label_column)

    is_just_an_image = len(free) > 1 and is_image_size(len(free)) and LABEL_NAMES.isdisjoint(titles)
    if (is_just_an_image or not unnumbered) and asked in (None, *free):  # the table has no labels
        return TableLayout(columns, numbered or free)
    if label_column and asked is None:
        raise _no_such_column(columns, label_column, unnumbered)
    if len(numbered) > len(unnumbered):
        return TableLayout(columns.with_labels(unnumbered, label_column), numbered)
    if label_column:
        pixels = [column for column in free if column != asked]
        return TableLayout(columns.with_labels(unnumbered, label_column), pixels)
    titled_as_labels = [column for column in free if titles and titles[column] in LABEL_NAMES]
    if titled_as_labels:
        pixels = [column for column in free if column not in titled_as_labels]
        return TableLayout(columns.with_labels(titled_as_labels, None), pixels)
    label_first = TableLayout(replace(columns, labels=free[:1]), free[1:], is_guessed=len(free) > 2)
    return _one_hot_layout(columns, free) or label_first


def _no_such_column(columns: Columns, label_column: str, candidates: list[int]) -> LenetError:
    advice = f"give a number from 1 to {columns.width:,}"
    if columns.header:
        advice += f", or one of {listed([columns.header[column] for column in candidates])}"
    return LenetError(f"{columns.file} has no column for {flag('label_column', label_column)}; {advice}")


def _one_hot_layout(columns: Columns, free: list[int]) -> TableLayout | None:
    """Look for one-hot labels before or after the pixels, unless one label column leaves a square image."""
    if len(free) <= 1 or is_image_size(len(free) - 1):
        return None
    side = math.isqrt(len(free))
    colour_side = math.isqrt(len(free) // 3)
    sizes = {side**2, (side - 1) ** 2, (side - 2) ** 2, 3 * colour_side**2}
    for size in filter(is_image_size, sorted(sizes, reverse=True)):
        labels_last = free[:size], free[size:]
        labels_first = free[-size:], free[:-size]
        for pixels, labels in (labels_last, labels_first):
            one_hot = replace(columns, labels=labels)
            labelled_rows = sum(isinstance(one_hot.label(cells), str) for cells in columns.sample)
            if 2 * labelled_rows > len(columns.sample):
                return TableLayout(one_hot, pixels)
    return None


def _numbered_pixels(titles: list[str], free: list[int]) -> list[int]:
    """Return the columns with titles such as pixel0 to pixel783, in that order, if they make an image."""
    if not titles or not free:
        return []
    patterns = {column: re.sub(r"\d+", "0", titles[column]) for column in free}
    commonest, _ = Counter(patterns.values()).most_common(1)[0]
    if "0" not in commonest:
        return []
    numbered = [column for column in free if patterns[column] == commonest]
    if commonest.count("0") == 1:
        numbered.sort(key=lambda column: float(re.sub(r"\D", "", titles[column])))
    return numbered if is_image_size(len(numbered)) else []


def _is_data(cells: list[str], widest: int) -> bool:
    """Tell whether a row holds data, and is not a title or the header.

    A few numbers are enough, so that a bad cell does not make it the header. But 0, 1, 2, ... is a header.
    """
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if len(numbers) <= 3:
        return len(numbers) == widest > 0
    counting = [str(number) for number in range(len(numbers) + 1)]
    return numbers not in (counting[:-1], counting[1:])


def _numbers_in(cell: str) -> list[str]:
    """Split a cell such as `[0, 12, 255]` into its numbers. Return none if it does not start with numbers."""
    pieces = re.sub(r"[][(),]", " ", cell).split()
    return pieces if all(map(NUMBER.fullmatch, pieces[:2])) else []
