"""Tables of pixels, one square image a row, and tables of their labels."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from lenet_cli.data.arrays import require_equal_counts
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import LABEL_NAMES, ROW_NAMES, Columns, columns_of_whole
from lenet_cli.data.formats.pixel_columns import HEAD_ROWS, Form, find_form, settle_ends, unpacked
from lenet_cli.data.formats.reader import Contents, Reader, Request
from lenet_cli.data.formats.rows import Row, number_in, open_rows
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import SkipReason, require_within_limits
from lenet_cli.data.names import Split, listed
from lenet_cli.data.sources import Sources
from lenet_cli.images.levels import LEEWAY
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

_BLOCK = 1 << 18  # cells parsed at a time
_FEWEST_PIXELS = 16  # in a row that could be an image


def _read(file: File, request: Request) -> Stored:
    sources, metadata = request.sources, request.metadata
    with _open_table(file, sources) as (form, rows):
        form = settle_ends(form, rows)
    columns = form.columns
    white = max(255, LEEWAY * int(metadata.levels[1])) if metadata.levels else 255
    limits = (-1, 1) if form.is_signed else (0, white)
    rows_in_block = max(1, _BLOCK // columns.width)

    blocks, labels, numbers, groups = [], list[str | SkipReason](), list[int](), list[str]()
    with _open_table(file, sources) as (_, rows), progress(f"Reading {file}", "rows") as bar:
        if request.split:
            rows = (row for row in rows if _split_of(columns, row) == request.split)
        while block := [*itertools.islice(rows, rows_in_block)]:
            blocks.append(_pixels(form, block, limits))
            if request.role and columns.labels:
                labels += (columns.label(_cells(row, max(columns.labels))) for row in block)
            if columns.group is not None:
                groups += (columns.group_of(_cells(row, columns.group)) for row in block)
            numbers += (row.number for row in block)
            require_within_limits(file, len(numbers), len(numbers) * blocks[-1][0].nbytes)
            bar.update(len(block))

    used = {*form.pixels, *columns.labels, columns.split, columns.group}
    unused = [columns.title(column) for column in range(columns.width) if column not in used]
    if unused:
        log.info("%s: left out %s", file, listed(unused))
    pixels = np.concatenate(blocks, dtype=np.float32 if metadata.levels else None)
    if pixels.dtype == np.uint8 and not metadata.pixel_max and pixels.max() == 1:  # or 1.0: text cannot tell
        log.info("%s: every pixel is 0 or 1, so 1 was read as white", file)
        pixels *= 255
    values, kept = columns.as_array(labels, numbers)
    return Stored(pixels, values, kept=kept, groups=groups)


def _contents(file: File, sources: Sources) -> Contents:
    with _open_table(file, sources) as (form, rows):
        columns = form.columns
        splits = set() if columns.split is None else {_split_of(columns, row) for row in rows}
    with _open_table(file, sources) as (_, rows):  # the first rows may not have been labelled yet
        has_labels = bool(columns.labels) and any(
            _cells(row, column)[-1].strip() for row in rows for column in columns.labels
        )
    return dict.fromkeys(splits if len(splits) > 1 else [None], has_labels)


def _add_labels(stored: Stored, file: File, request: Request) -> Stored:
    """Read a column of labels, or one-hot rows."""
    sources = request.sources
    with open_rows(file, sources.encoding) as (mark, lines):
        rows = [*itertools.islice(lines, HEAD_ROWS)] or [Row(1, "")]
        last = rows[-1].cells
        if len(last) >= _FEWEST_PIXELS and {*map(number_in, last)} - {0, 1}:
            raise LenetError(f"{file} holds images, not labels; are the two swapped?")
        rows += lines
    if mark == " " and any(number_in(cell) is None for cell in rows[-1].cells):  # as in "ankle boot"
        rows = [Row(row.number, row.text.replace("\t", " ")) for row in rows]

    head = [row.cells for row in rows[:HEAD_ROWS]]
    first = _first_row_of_labels(head, sources.label_column)
    header = head[first - 1] if first else []
    rows = rows[first:]
    columns = columns_of_whole(file, header, [row.cells for row in rows], sources.group_by)
    columns = columns.with_labels(columns.others(), sources.label_column)
    if not columns.labels:
        raise LenetError(f"{file} has no column of labels; name one with {flag('label_column')}")

    cells = [columns.padded(row.cells) for row in rows]
    labels, kept = columns.as_array([*map(columns.label, cells)], [row.number for row in rows])
    require_equal_counts(len(stored.images), len(rows), str(file))
    return stored._replace(labels=labels, kept=kept, groups=[*map(columns.group_of, cells)])


def _first_row_of_labels(head: list[list[str]], label_column: str | None) -> int:
    """Return the index of the first row below any title lines and the header."""
    titles = {*LABEL_NAMES, *ROW_NAMES, (label_column or "").lower()} - {"y"}
    for index, cells in enumerate(head[:-1]):
        if titles.intersection(map(str.lower, cells)):
            return index + 1
    are_numbers = [number_in(cells[-1]) is not None for cells in head]
    return are_numbers.index(True) if all(are_numbers[len(head) // 2 :]) else 0


@contextmanager
def _open_table(file: File, sources: Sources) -> Iterator[tuple[Form, Iterator[Row]]]:
    with open_rows(file, sources.encoding) as (_, lines):
        rows = unpacked(lines)
        head = [*itertools.islice(rows, HEAD_ROWS)]
        form, first = find_form(file, head, sources)
        yield form, itertools.chain(head[first:], rows)


def _cells(row: Row, last: int) -> list[str]:
    """Return the cells up to `last`, without splitting the rest of the row."""
    cells = row.text.split("\t", last + 1)[: last + 1]
    return cells + [""] * (last + 1 - len(cells))


def _split_of(columns: Columns, row: Row) -> Split | None:
    return columns.split_of(row.number, _cells(row, columns.split or 0))


def _pixels(form: Form, block: list[Row], limits: tuple[int, int]) -> Array:
    """Parse the pixels, as bytes if they all are. Cells are looked at one by one only to name a bad one."""
    lines, columns = [row.text.replace(",", ".") for row in block], form.columns
    if all(line.count("\t") < columns.width for line in lines):
        has_fractions = any("." in line for line in lines)
        for dtype in [np.float32] if has_fractions else [np.int32, np.float32]:  # integers parse faster
            with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
                values = np.loadtxt(lines, dtype, None, "\t", usecols=form.pixels, ndmin=2)
                if limits[0] <= values.min() <= values.max() <= limits[1]:
                    as_bytes = values.clip(0, 255).astype(np.uint8)
                    return as_bytes if (as_bytes == values).all() else values.astype(np.float32)
    for row in block:
        cells = row.cells
        if not max(form.pixels) < len(cells) <= columns.width:
            raise LenetError(
                f"{columns.file}: row {row.number:,} ends at column {len(cells):,} and the others at "
                f"{columns.width:,}; correct or remove that row"
            )
        for column in form.pixels:
            value = number_in(cells[column])
            if value is None or not limits[0] <= value <= limits[1]:
                cure = f"give a pixel from {limits[0]} to {limits[1]}"
                if value and value > 255:
                    cure += f", or the value of white with {flag('pixel_max')}"
                raise LenetError(
                    f"{columns.file}: row {row.number:,}, {columns.title(column)} holds "
                    f"{cells[column][:40]!r}; {cure}"
                )
    raise LenetError(f"{columns.file}: row {block[0].number:,} or one after it has odd signs; remove them")


READER = Reader(_read, _contents, _add_labels)
