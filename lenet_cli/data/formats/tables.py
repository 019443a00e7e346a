"""Tables of pixels, one square image a row, and tables of their labels."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import require_equal_counts
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import LABEL_NAMES, ROW_NAMES, Columns, columns_of_whole
from lenet_cli.data.formats.pixel_columns import (
    HEAD_ROWS,
    TableLayout,
    decide_label_end,
    find_table_layout,
    unpacked,
)
from lenet_cli.data.formats.reader import Contents, Reader, Request
from lenet_cli.data.formats.rows import Row, number_in, open_rows
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import SkipReason, require_within_limits
from lenet_cli.data.names import Split, listed
from lenet_cli.data.sources import Sources
from lenet_cli.images.levels import LEEWAY
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

_BLOCK = 1 << 18  # cells parsed at a time
_MIN_PIXELS = 16  # in a row that could be an image


def _read(file: File, request: Request) -> Stored:
    sources, metadata = request.sources, request.metadata
    with _open_table(file, sources) as (layout, rows):
        layout = decide_label_end(layout, rows)
    columns = layout.columns
    limits = _pixel_limits(layout, metadata)
    rows_in_block = max(1, _BLOCK // columns.width)

    blocks = []
    labels: list[str | SkipReason] = []
    groups: list[str] = []
    row_numbers: list[int] = []
    with _open_table(file, sources) as (_, rows), progress(f"Reading {file}", "rows") as bar:
        if request.split:
            rows = (row for row in rows if _split_of(columns, row) == request.split)
        while block := [*itertools.islice(rows, rows_in_block)]:
            blocks.append(_pixels(layout, block, limits))
            if request.role and columns.labels:
                labels += (columns.label(_cells(row, max(columns.labels))) for row in block)
            if columns.group is not None:
                groups += (columns.group_of(_cells(row, columns.group)) for row in block)
            row_numbers += (row.number for row in block)
            image_bytes = blocks[-1][0].nbytes
            require_within_limits(file, len(row_numbers), len(row_numbers) * image_bytes)
            bar.update(len(block))

    _log_unused_columns(layout)
    pixels = np.concatenate(blocks, dtype=np.float32 if metadata.levels else None)
    # Whole numbers were parsed as bytes, so floats that are all 0.0 or 1.0 end here too.
    if pixels.dtype == np.uint8 and not metadata.pixel_max and pixels.max() == 1:
        log.info("%s: every pixel is 0 or 1, so 1 was read as white", file)
        pixels *= 255
    label_array, kept = columns.label_array(labels, row_numbers)
    return Stored(pixels, label_array, kept=kept, groups=groups)


def _pixel_limits(layout: TableLayout, metadata: ModelMetadata) -> tuple[int, int]:
    """Return the least and the greatest value that a pixel may have."""
    if layout.is_signed:
        return -1, 1
    if metadata.levels:
        _, white = metadata.levels
        return 0, max(255, LEEWAY * int(white))
    return 0, 255


def _log_unused_columns(layout: TableLayout) -> None:
    columns = layout.columns
    used = {*layout.pixels, *columns.labels, columns.split, columns.group}
    unused = [columns.title(column) for column in range(columns.width) if column not in used]
    if unused:
        log.info("%s: left out %s", columns.file, listed(unused))


def _contents(file: File, sources: Sources) -> Contents:
    with _open_table(file, sources) as (layout, rows):
        columns = layout.columns
        splits = set() if columns.split is None else {_split_of(columns, row) for row in rows}
    with _open_table(file, sources) as (_, rows):  # the first rows may not have been labelled yet
        has_labels = bool(columns.labels) and any(
            _cells(row, column)[-1].strip() for row in rows for column in columns.labels
        )
    return dict.fromkeys(splits if len(splits) > 1 else [None], has_labels)


def _add_labels(stored: Stored, file: File, request: Request) -> Stored:
    """Read a column of labels, or one-hot rows."""
    sources = request.sources
    with open_rows(file, sources.encoding) as (separator, lines):
        rows = [*itertools.islice(lines, HEAD_ROWS)] or [Row(1, "")]
        cells = rows[-1].cells
        is_one_hot = {*map(number_in, cells)} <= {0, 1}
        if len(cells) >= _MIN_PIXELS and not is_one_hot:
            raise LenetError(f"{file} holds images, not labels; are the two swapped?")
        rows += lines
    if separator == " " and any(number_in(cell) is None for cell in rows[-1].cells):  # as in "ankle boot"
        rows = [Row(row.number, row.text.replace("\t", " ")) for row in rows]

    head = [row.cells for row in rows[:HEAD_ROWS]]
    first = _first_row_of_labels(head, sources.label_column)
    header = head[first - 1] if first else []
    rows = rows[first:]
    columns = columns_of_whole(file, header, [row.cells for row in rows], sources.group_by)
    columns = columns.with_labels(columns.others(), sources.label_column)
    if not columns.labels:
        raise LenetError(f"{file} has no column of labels; name one with {flag('label_column')}")

    table = [columns.padded(row.cells) for row in rows]
    labels, kept = columns.label_array([*map(columns.label, table)], [row.number for row in rows])
    require_equal_counts(len(stored.images), len(rows), str(file))
    return stored._replace(labels=labels, kept=kept, groups=[*map(columns.group_of, table)])


def _first_row_of_labels(head: list[list[str]], label_column: str | None) -> int:
    """Return the index of the first row below any title lines and the header."""
    titles = {*LABEL_NAMES, *ROW_NAMES, (label_column or "").lower()} - {"y"}
    for index, cells in enumerate(head[:-1]):
        if titles.intersection(map(str.lower, cells)):
            return index + 1
    are_numbers = [number_in(cells[-1]) is not None for cells in head]
    return are_numbers.index(True) if all(are_numbers[len(head) // 2 :]) else 0


@contextmanager
def _open_table(file: File, sources: Sources) -> Iterator[tuple[TableLayout, Iterator[Row]]]:
    """Open a table of pixels. Yield its layout, and an iterator over the rows below the header."""
    with open_rows(file, sources.encoding) as (_, lines):
        rows = unpacked(lines)
        head = [*itertools.islice(rows, HEAD_ROWS)]
        layout, first = find_table_layout(file, head, sources)
        yield layout, itertools.chain(head[first:], rows)


def _cells(row: Row, last: int) -> list[str]:
    """Return the cells up to `last`, without splitting the rest of the row."""
    cells = row.text.split("\t", last + 1)[: last + 1]
    return cells + [""] * (last + 1 - len(cells))


def _split_of(columns: Columns, row: Row) -> Split | None:
    return columns.split_of(row.number, _cells(row, columns.split or 0))


def _pixels(layout: TableLayout, block: list[Row], limits: tuple[int, int]) -> NDArray[Any]:
    """Return the pixels of some rows. Cells are looked at one by one only to name a bad one."""
    pixels = _parse_pixels(layout, block, limits)
    if pixels is not None:
        return pixels
    for row in block:
        _require_valid_pixels(layout, row, limits)
    file = layout.columns.file
    raise LenetError(f"{file}: row {block[0].number:,} or one after it has odd signs; remove them")


def _parse_pixels(layout: TableLayout, block: list[Row], limits: tuple[int, int]) -> NDArray[Any] | None:
    """Parse the pixels as bytes if they all are, or else as floats. Return None if any row is bad."""
    lines = [row.text.replace(",", ".") for row in block]
    if any(line.count("\t") >= layout.columns.width for line in lines):
        return None
    low, high = limits
    has_fractions = any("." in line for line in lines)
    dtypes = [np.float32] if has_fractions else [np.int32, np.float32]  # integers parse faster
    for dtype in dtypes:
        with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
            values = np.loadtxt(lines, dtype, comments=None, delimiter="\t", usecols=layout.pixels, ndmin=2)
            if low <= values.min() <= values.max() <= high:
                as_bytes = values.clip(0, 255).astype(np.uint8)
                return as_bytes if (as_bytes == values).all() else values.astype(np.float32)
    return None


def _require_valid_pixels(layout: TableLayout, row: Row, limits: tuple[int, int]) -> None:
    """Refuse a row of the wrong length, or with a pixel that is no number within the limits."""
    columns = layout.columns
    cells = row.cells
    if not max(layout.pixels) < len(cells) <= columns.width:
        raise LenetError(
            f"{columns.file}: row {row.number:,} ends at column {len(cells):,} and the others at "
            f"{columns.width:,}; correct or remove that row"
        )
    low, high = limits
    for column in layout.pixels:
        value = number_in(cells[column])
        if value is None or not low <= value <= high:
            advice = f"give a pixel from {low} to {high}"
            if value and value > 255:
                advice += f", or the value of white with {flag('pixel_max')}"
            raise LenetError(
                f"{columns.file}: row {row.number:,}, {columns.title(column)} holds "
                f"{cells[column][:40]!r}; {advice}"
            )


READER = Reader(_read, contents=_contents, add_labels=_add_labels)
