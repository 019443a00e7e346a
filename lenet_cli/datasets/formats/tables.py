"""CSV as Kaggle, pandas and spreadsheets save it: one square image a row."""

import csv
import io
import itertools
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from lenet_cli.datasets.arrays import MAX_CLASSES
from lenet_cli.datasets.files import MAX_IMAGES, open_data, require_within_limits
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

Row: TypeAlias = tuple[int, str]  # its number, from 1 as in a spreadsheet, and its text

MAX_ROW_CHARACTERS = 4_000_000
_HEAD_ROWS = 20  # the layout is worked out from these
_BLOCK = 1 << 18  # cells parsed at a time
_DELIMITERS = ";\t|, "  # the last two also occur inside numbers and around them
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_LABEL_NAMES = ("label", "labels", "class", "target", "digit", "category", "y")
_ROW_NAMES = ("", "id", "imageid", "image_id", "index", "unnamed: 0", "file", "filename")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    width: int
    header: list[str]  # in lower case; empty if there is none
    label: int | None  # a column
    pixels: list[int]  # columns

    @property
    def columns(self) -> list[int]:
        """Those that are read: the pixels, then the label."""
        return self.pixels if self.label is None else [*self.pixels, self.label]


def read_csv(path: Path) -> tuple[Array, Array | None]:
    """The rows of pixels, and the labels if there is a column of them."""
    with _open_table(path) as (layout, rows):
        if not layout.pixels:
            raise LenetError(f"{path} holds one column, not images; are the images and labels swapped?")
        pixels, labels = _read_body(path, layout, rows)
    if unused := [layout.header[place][:40] for place in sorted({*range(layout.width)} - {*layout.columns})]:
        log.info("%s: left out the columns %s", path, unused[:8])
    if layout.label is None:
        return pixels, None
    unnamed = not layout.header or layout.header[layout.label] not in _LABEL_NAMES
    if (
        unnamed
        and layout.label < layout.pixels[-1]
        and _looks_like_labels(pixels[:, -1])
        and not _looks_like_labels(labels)
    ):
        raise LenetError(
            f"{path}: the labels seem to be in the last column; "
            "move them to the first, or add a header that calls their column 'label'"
        )
    return pixels, labels


def read_csv_labels(path: Path) -> Array:
    with _open_table(path) as (layout, rows):
        if layout.pixels:
            raise LenetError(f"{path} holds images, not one column of labels; are the two swapped?")
        return _read_body(path, layout, rows)[1]


def has_labels(path: Path) -> bool:
    with _open_table(path) as (layout, _):
        return layout.label is not None


@contextmanager
def _open_table(path: Path) -> Iterator[tuple[_Layout, Iterator[Row]]]:
    with open_data(path) as stream:
        encoding = "utf-16" if stream.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    with open_data(path) as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        rows = _rows(path, text)
        head = list(itertools.islice(rows, _HEAD_ROWS))
        layout, first = _find_layout(path, head)
        yield layout, itertools.chain(head[first:], rows)


def _rows(path: Path, text: io.TextIOWrapper) -> Iterator[Row]:
    """The rows that are not empty."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS or number > MAX_IMAGES:
            raise LenetError(
                f"{path}: row {number:,} is past the limit of {MAX_IMAGES:,} rows of "
                f"{MAX_ROW_CHARACTERS:,} characters; use fewer or smaller images"
            )
        if line.lstrip(_DELIMITERS + '"\n\xa0\x1a'):
            yield number, line.rstrip(" \n")


def _cells(path: Path, row: Row, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([row[1]], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise LenetError(f"{path}: row {row[0]:,} is not CSV ({error}); check its quotes") from None
    return [cell.strip() for cell in cells]


def _filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _find_layout(path: Path, head: list[Row]) -> tuple[_Layout, int]:
    """The layout, and how many of the rows are titles and header."""
    longest = max((line for _, line in head[-3:]), key=len, default="")
    common = [
        mark for mark in _DELIMITERS if 4 * longest.count(mark) > max(map(longest.count, _DELIMITERS[:-1]))
    ]
    delimiter = next(iter(common), ",")
    table = [_filled(_cells(path, row, delimiter)) for row in head]
    widest = max(map(len, table), default=0)
    first = next((place for place, cells in enumerate(table) if _is_data(cells, widest)), None)
    if first is None:
        raise LenetError(f"{path} has no rows of numbers at its start; give a CSV, IDX or NumPy file")
    width = Counter(map(len, table[first:])).most_common(1)[0][0]
    above = [cells for cells in table[:first] if 2 * len(cells) > width]
    header = [name.lstrip("# ").lower() for name in max(above, key=lambda cells: len(set(cells)), default=[])]
    if header and len(header) < width:
        raise LenetError(
            f"{path}: the header has {len(header):,} cells and row {head[first][0]:,} has {width:,}; "
            "give every column a name"
        )
    width = max(width, len(header))
    label, pixels = _choose_columns(header, width)
    if not _is_square(len(pixels)) or (label is None and not pixels):
        raise LenetError(
            f"{path}: row {head[first][0]:,} has {width:,} cells, which is not a label and a square image "
            "(785 for 28x28); remove other columns, or save other shapes as .npz"
        )
    return _Layout(delimiter, width, header, label, pixels), first


def _choose_columns(header: list[str], width: int) -> tuple[int | None, list[int]]:
    """The label's column and the pixels'."""
    label = next((header.index(name) for name in _LABEL_NAMES if name in header), None)
    rest = [
        place for place in range(width) if place != label and not (header and header[place] in _ROW_NAMES)
    ]
    # Names that differ only in their numbers, such as pixel0 to pixel783, say which the pixels are.
    stems = {place: re.sub(r"\d+", "0", header[place]) for place in rest if header}
    commonest = Counter(stems.values()).most_common(1)
    named = [place for place, stem in stems.items() if stem == commonest[0][0] and "0" in stem]
    others = sorted(set(rest) - set(named))
    if len(named) > len(others) and _is_square(len(named)) and (label is not None or len(others) < 2):
        if commonest[0][0].count("0") == 1:
            named.sort(key=lambda place: float(re.sub(r"\D", "", header[place])))
        return others[0] if label is None and others else label, named
    if label is None and rest and (len(rest) == 1 or not _is_square(len(rest))):
        return rest[0], rest[1:]
    return label, rest


def _is_data(cells: list[str], widest: int) -> bool:
    """Mostly numbers, so that a bad cell does not pass a row off as the header, and not 0, 1, 2, ..."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    counting = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    if counting and len(numbers) > 3:
        return False
    return len(numbers) > 3 or len(numbers) == widest > 0


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _looks_like_labels(column: Array) -> bool:
    """Small whole numbers, of which none is nearly all. A corner pixel is constant, or varies widely."""
    values, counts = np.unique(column, return_counts=True)
    return bool(values[-1] < 64 and not (values % 1).any() and counts.max() < 0.8 * len(column))


def _read_body(path: Path, layout: _Layout, rows: Iterator[Row]) -> tuple[Array, Array]:
    # A bytearray grows in place. It holds bytes until a fraction turns up, and floats from then on.
    store, labels, count = bytearray(), [], 0
    dtype: type[np.uint8 | np.float32] = np.uint8
    while block := list(itertools.islice(rows, max(1, _BLOCK // layout.width))):
        values = _parse_quickly(layout, block)
        if values is None:
            values = np.array([_parse_carefully(path, layout, row) for row in block])
        pixels = values[:, : len(layout.pixels)]
        if dtype == np.uint8 and pixels.dtype.kind == "f" and (pixels != np.rint(pixels)).any():
            store, dtype = bytearray(np.frombuffer(store, dtype).astype(np.float32).data), np.float32
        store += pixels.astype(dtype).tobytes()
        labels.append(values[:, -1].astype(np.int32))
        count += len(block)
        require_within_limits(path, count, len(store))
    images: Array = np.frombuffer(store, dtype).reshape(count, len(layout.pixels))
    if dtype == np.uint8 and images.max(initial=0) == 1:  # text cannot tell 1 from 1.0
        log.info("%s: every pixel is 0 or 1, so 1 was read as white", path)
        images *= 255
    return images, np.concatenate(labels)


def _parse_quickly(layout: _Layout, block: list[Row]) -> Array | None:
    """The used columns of a block, by NumPy's parser. None if anything is unusual."""
    mark, lines = layout.delimiter, [line for _, line in block]
    if mark == " ":
        lines = [" ".join(line.split()) for line in lines]
    if mark != ",":
        lines = [line.replace(",", ".") for line in lines]
    for line in lines:
        marks = line.count(mark)
        if not marks - (len(line) - len(line.rstrip(mark))) < layout.width <= marks + 1:
            return None
    whole = not any(sign in line for line in lines for sign in ".eEnN")  # integers parse faster
    with suppress(ValueError):
        dtype = np.int64 if whole else np.float64
        values = np.loadtxt(lines, dtype, None, mark, usecols=layout.columns, quotechar='"', ndmin=2)
        in_range = values.min() >= 0 and values[:, : len(layout.pixels)].max(initial=0) <= 255
        labels = values[:, len(layout.pixels) :]
        if len(values) == len(block) and in_range and (labels < MAX_CLASSES).all() and not (labels % 1).any():
            return values
    return None


def _parse_carefully(path: Path, layout: _Layout, row: Row) -> list[float]:
    """One row's used columns, or the message that names its bad cell."""
    cells = _cells(path, row, layout.delimiter)
    if not len(_filled(cells)) <= layout.width <= len(cells):
        raise LenetError(
            f"{path}: row {row[0]:,} ends at column {len(_filled(cells)):,} and the others at "
            f"{layout.width:,}; correct or remove that row"
        )
    values = []
    for column in layout.columns:
        cell = cells[column]
        value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
        if column == layout.label:
            good, wanted = 0 <= value < MAX_CLASSES and value % 1 == 0, f"a class from 0 to {MAX_CLASSES - 1}"
        else:
            good, wanted = 0 <= value <= 255, "a pixel from 0 to 255"
        if not good:
            name = f" ({layout.header[column][:40]!r})" if layout.header else ""
            raise LenetError(
                f"{path}: row {row[0]:,}, column {column + 1:,}{name} holds {cell[:40]!r}; give {wanted}"
            )
        values.append(value)
    return values
