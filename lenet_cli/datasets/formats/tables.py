"""Tables of pixels, one square image a row."""

import itertools
import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.files import require_within_limits
from lenet_cli.datasets.formats.table_columns import Columns, find_columns, split_in
from lenet_cli.datasets.formats.table_labels import LabelColumn, label_is_last
from lenet_cli.datasets.formats.table_rows import (
    HEAD_ROWS,
    Row,
    as_plain_table,
    cell_of,
    cells_of,
    filled,
    number_in,
    open_rows,
)
from lenet_cli.datasets.names import Split
from lenet_cli.model.record import Record
from lenet_cli.pictures.levels import LEEWAY
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import Progress

_BLOCK = 1 << 18  # cells parsed at a time

log = logging.getLogger(__name__)


def read_table(file: Entry, split: Split | None, record: Record) -> tuple[Array, Array | None]:
    """The rows of pixels, and the labels if there are any. With `split`, only the rows that are in it."""
    with _open_table(file) as (columns, rows):
        last = columns.guessed and label_is_last(file, columns, rows)
    with _open_table(file) as (columns, rows):
        if last:
            log.info("%s: the labels are in the last column", file)
            columns = replace(
                columns, pixels=columns.labels + columns.pixels[:-1], labels=columns.pixels[-1:]
            )
        if split and (column := columns.split) is not None:
            rows = (row for row in rows if _split_of_row(file, columns, row, column) == split)
        pixels, labels = _read_body(
            file, columns, rows, max(255, LEEWAY * int(record.levels[1]) if record.levels else 0)
        )
    if unused := sorted({*range(columns.width)} - {*columns.pixels, *columns.labels, columns.split}, key=int):
        log.info("%s: left out the columns %s", file, [columns.header[each][:40] for each in unused[:8]])
    if record.levels:
        return pixels.astype(np.float32, copy=False), labels
    if (
        pixels.dtype == np.uint8 and not record.pixel_max and pixels.max(initial=0) == 1
    ):  # or 1.0: text cannot tell
        log.info("%s: every pixel is 0 or 1, so 1 was read as white", file)
        pixels *= 255
    return pixels, labels


def splits_in_table(file: Entry) -> dict[Split | None, bool]:
    """The splits that its rows are in, or just None, and whether they have labels."""
    with _open_table(file) as (columns, rows):
        first = next(rows)
        labelled = any(cell_of(file, first, columns.delimiter, each) for each in columns.labels)
        if (column := columns.split) is None:
            return {None: labelled}
        found = Counter(_split_of_row(file, columns, row, column) for row in itertools.chain([first], rows))
        return dict.fromkeys(found if len(found) > 1 else [None], bool(columns.labels))


@contextmanager
def _open_table(file: Entry) -> Iterator[tuple[Columns, Iterator[Row]]]:
    with open_rows(file) as lines:
        rows = as_plain_table(file, lines)
        head = list(itertools.islice(rows, HEAD_ROWS))
        columns, first = find_columns(file, head)
        if not columns.pixels:
            raise LenetError(f"{file} holds one column, not images; are the images and labels swapped?")
        yield columns, itertools.chain(head[first:], rows)


def _split_of_row(file: Entry, columns: Columns, row: Row, column: int) -> Split:
    cell = cell_of(file, row, columns.delimiter, column)
    if not (split := split_in(cell)):
        raise LenetError(
            f"{file}: row {row[0]:,}, {columns.title(column)} holds {cell[:40]!r}; give train, val or test"
        )
    return split


def _read_body(file: Entry, columns: Columns, rows: Iterator[Row], white: int) -> tuple[Array, Array | None]:
    # A bytearray grows in place. It holds bytes until another value turns up, and floats from then on.
    store, labels, count = bytearray(), LabelColumn(file, columns), 0
    dtype: type[np.uint8 | np.float32] = np.uint8
    limits, progress = (-1, 1) if columns.signed else (0, white), Progress(f"Reading {file}", "rows")
    while block := list(itertools.islice(rows, max(1, _BLOCK // columns.width))):
        pixels = _parse_quickly(columns, block, limits)
        if pixels is None:
            pixels = np.array([_parse_carefully(file, columns, row, limits) for row in block])
        if dtype == np.uint8 and (pixels != pixels.clip(0, 255).astype(np.uint8)).any():
            store, dtype = bytearray(np.frombuffer(store, dtype).astype(np.float32).data), np.float32
        store += pixels.astype(dtype).tobytes()
        labels.add(block)
        require_within_limits(file, count := count + len(block), len(store))
        progress.reach(count)
    return np.frombuffer(store, dtype).reshape(count, len(columns.pixels)), labels.values()


def _parse_quickly(columns: Columns, block: list[Row], limits: tuple[int, int]) -> Array | None:
    """The pixels of a block, by NumPy's parser. None if anything is unusual."""
    mark, lines = columns.delimiter, [line for _, line in block]
    if mark == " ":
        lines = [" ".join(line.split()) for line in lines]
    if mark != ",":
        lines = [line.replace(",", ".") for line in lines]
    for line in lines:
        marks = line.count(mark)
        if not marks - (len(line) - len(line.rstrip(mark))) < columns.width <= marks + 1:
            return None
    for dtype in (np.int64, np.float64)[any("." in line for line in lines) :]:  # integers parse faster
        with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
            values = np.loadtxt(lines, dtype, None, mark, usecols=columns.pixels, quotechar='"', ndmin=2)
            sound = len(values) == len(block) and limits[0] <= values.min() <= values.max() <= limits[1]
            return values if sound else None
    return None


def _parse_carefully(file: Entry, columns: Columns, row: Row, limits: tuple[int, int]) -> list[float]:
    """One row's pixels, or the message that names its bad cell."""
    cells = cells_of(file, row, columns.delimiter)
    if not len(filled(cells)) <= columns.width <= len(cells):
        raise LenetError(
            f"{file}: row {row[0]:,} ends at column {len(filled(cells)):,} and the others at "
            f"{columns.width:,}; correct or remove that row"
        )
    values = []
    for column in columns.pixels:
        value = number_in(cells[column])
        if value is None or not limits[0] <= value <= limits[1]:
            raise LenetError(
                f"{file}: row {row[0]:,}, {columns.title(column)} holds {cells[column][:40]!r}; "
                f"give a pixel from {limits[0]} to {limits[1]}"
                + f", or the value of white with {flag('pixel_max')}"
                * (value is not None and value > 255)
            )
        values.append(value)
    return values
