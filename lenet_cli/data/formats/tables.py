"""Tables of pixels, one square image a row, and tables of their labels."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import LABEL_NAMES, ROW_NAMES, Columns, find_columns
from lenet_cli.data.formats.pixel_columns import HEAD_ROWS, Form, find_form, settle_ends, unpacked
from lenet_cli.data.formats.rows import Row, number_in, open_rows
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import SkipReason, require_within_limits
from lenet_cli.data.names import Split, listed
from lenet_cli.data.sources import Sources
from lenet_cli.images.levels import LEEWAY
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.progress import progress

log = logging.getLogger(__name__)

_BLOCK = 1 << 18  # cells parsed at a time
_FEWEST_PIXELS = 16  # in a row that could be an image


def read_table(
    file: File, split: Split | None, sources: Sources, metadata: ModelMetadata, labelled: bool
) -> Stored:
    """With `split`, only the rows that are in it."""
    with _open_table(file, sources) as (form, rows):
        form = settle_ends(form, rows)
    columns, white = form.columns, max(255, LEEWAY * int(metadata.levels[1]) if metadata.levels else 0)
    limits = (-1, 1) if form.is_signed else (0, white)
    blocks, labels, numbers, groups = [], list[str | SkipReason](), list[int](), list[str]()
    with _open_table(file, sources) as (_, rows), progress(f"Reading {file}", "rows") as bar:
        rows = (row for row in rows if _split_of(columns, row) == split) if split else rows
        while block := [*itertools.islice(rows, max(1, _BLOCK // columns.width))]:
            blocks.append(_pixels(form, block, limits))
            labels += (
                columns.label(_cells(columns, row, max(columns.labels)))
                for row in block
                if labelled and columns.labels
            )
            if columns.group is not None:
                groups += (columns.group_of(_cells(columns, row, columns.group)) for row in block)
            numbers += (row.number for row in block)
            require_within_limits(file, len(numbers), len(numbers) * blocks[-1][0].nbytes)
            bar.update(len(block))
    if unused := sorted(
        {*range(columns.width)} - {*form.pixels, *columns.labels, columns.split, columns.group}, key=int
    ):
        log.info("%s: left out %s", file, listed([*map(columns.title, unused)]))
    pixels = np.concatenate(blocks, dtype=np.float32 if metadata.levels else None)
    if pixels.dtype == np.uint8 and not metadata.pixel_max and pixels.max() == 1:  # or 1.0: text cannot tell
        log.info("%s: every pixel is 0 or 1, so 1 was read as white", file)
        pixels *= 255
    values, kept = columns.as_array(labels, numbers)
    return Stored(pixels, values, kept=kept, groups=groups)


def splits_in_table(file: File, sources: Sources) -> dict[Split | None, bool]:
    """The splits that its rows are in, or just None, and whether they have labels."""
    with _open_table(file, sources) as ((columns, *_), rows):
        found = {_split_of(columns, row) for row in rows} if columns.split is not None else set()
    return dict.fromkeys(
        found if len(found) > 1 else [None], any(any(columns.values(each)) for each in columns.labels)
    )


def read_table_labels(file: File, sources: Sources) -> tuple[Array | None, Array | None, list[str]]:
    """From a column or from one-hot rows. Also the places of those kept, and every row's group."""
    with open_rows(file, sources.encoding) as (mark, lines):
        rows = [*itertools.islice(lines, HEAD_ROWS)] or [Row(1, "")]
        if len(rows[-1].cells) >= _FEWEST_PIXELS and {*map(number_in, rows[-1].cells)} - {0, 1}:
            raise LenetError(f"{file} holds images, not labels; are the two swapped?")
        rows += lines
    if mark == " " and any(number_in(cell) is None for cell in rows[-1].cells):  # as in "ankle boot"
        rows = [Row(row.number, row.text.replace("\t", " ")) for row in rows]
    head, titles = (
        [row.cells for row in rows[:HEAD_ROWS]],
        {*LABEL_NAMES, *ROW_NAMES, (sources.label_column or "").lower()},
    )
    first = next(
        (place + 1 for place, cells in enumerate(head[:-1]) if titles - {"y"} & {*map(str.lower, cells)}), 0
    )
    if not first and all(number_in(cells[-1]) is not None for cells in head[len(head) // 2 :]):
        first = next(place for place, cells in enumerate(head) if number_in(cells[-1]) is not None)
    columns = find_columns(file, head[first - 1] if first else [], head[first:], sources.group_by)
    columns = columns.with_labels(columns.others(), sources.label_column)
    if not columns.labels:
        raise LenetError(f"{file} has no column of labels; name one with {flag('label_column')}")
    cells = [columns.padded(row.cells) for row in rows[first:]]
    labels, kept = columns.as_array([*map(columns.label, cells)], [row.number for row in rows[first:]])
    return labels, kept, [*map(columns.group_of, cells)]


@contextmanager
def _open_table(file: File, sources: Sources) -> Iterator[tuple[Form, Iterator[Row]]]:
    with open_rows(file, sources.encoding) as (_, lines):
        head = [*itertools.islice(rows := unpacked(lines), HEAD_ROWS)]
        form, first = find_form(file, head, sources)
        yield form, itertools.chain(head[first:], rows)


def _cells(columns: Columns, row: Row, last: int) -> list[str]:
    """Up to `last`, without splitting more of the row than need be."""
    cells = row.text.split("\t", last + 1)[: last + 1]
    return cells + [""] * (last + 1 - len(cells))


def _split_of(columns: Columns, row: Row) -> Split | None:
    return columns.split_of(row.number, _cells(columns, row, columns.split or 0))


def _pixels(form: Form, block: list[Row], limits: tuple[int, int]) -> Array:
    """As bytes if they all are. NumPy parses them; only to name a bad cell are they looked at one by one."""
    lines, columns = [row.text.replace(",", ".") for row in block], form.columns
    if all(line.count("\t") < columns.width for line in lines):
        for dtype in (np.int32, np.float32)[any("." in line for line in lines) :]:  # integers parse faster
            with suppress(ValueError, DeprecationWarning), warnings.catch_warnings(action="error"):
                values = np.loadtxt(lines, dtype, None, "\t", usecols=form.pixels, ndmin=2)
                if limits[0] <= values.min() <= values.max() <= limits[1]:
                    as_bytes = values.clip(0, 255).astype(np.uint8)
                    return as_bytes if (as_bytes == values).all() else values.astype(np.float32)
    for row in block:
        if not max(form.pixels) < len(cells := row.cells) <= columns.width:
            raise LenetError(
                f"{columns.file}: row {row.number:,} ends at column {len(cells):,} and the others at "
                f"{columns.width:,}; correct or remove that row"
            )
        for column in form.pixels:
            if (value := number_in(cells[column])) is None or not limits[0] <= value <= limits[1]:
                raise LenetError(
                    f"{columns.file}: row {row.number:,}, {columns.title(column)} holds "
                    f"{cells[column][:40]!r}; give a pixel from {limits[0]} to {limits[1]}"
                    + f", or the value of white with {flag('pixel_max')}"
                    * ((value or 0) > 255)
                )
    raise LenetError(f"{columns.file}: row {block[0].number:,} or one after it has odd signs; remove them")
