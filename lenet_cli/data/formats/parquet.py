"""Parquet from Hugging Face or pandas: a column of pictures or of pixel lists, or one for each pixel."""

import functools
import io
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from lenet_cli.data.arrays import is_image_size
from lenet_cli.data.files import File, Member, open_data
from lenet_cli.data.formats.columns import UNLABELLED, Columns, columns_of_whole
from lenet_cli.data.formats.reader import Contents, Reader, Request
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import require_within_limits
from lenet_cli.data.names import listed, words
from lenet_cli.data.sources import Sources
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

log = logging.getLogger(__name__)

_FEW_ROWS = 20  # with more, a column in which no value recurs is not the label


def _read(file: File, request: Request) -> Stored:
    with _open(file) as table:
        names, count = _image_columns(file, table), table.metadata.num_rows
        images: Array
        if "binary" in str(table.schema_arrow.field(names[0]).type):
            log.info("%s: the pictures are in the column %r", file, names[0])
            images = _pictures(file, table, names[0])
        elif len(names) == 1:
            first = next(table.iter_batches(1, columns=names, use_threads=False)).column(0)
            require_within_limits(file, count, count * _from_lists(first).size)
            images = _from_lists(table.read(names, use_threads=False).column(0).combine_chunks())
        else:
            images = np.column_stack(
                [each.to_numpy() for each in table.read(names, use_threads=False).columns]
            )
        if not request.role:
            return Stored(images)
        columns, rows = _notes(file, table, request.sources)
        splits = (columns.split_of(number, cells) for number, cells in enumerate(rows, 1))
        places = np.flatnonzero([request.split in (None, split) for split in splits])
        labels, kept = columns.as_array(
            [columns.label(rows[place]) for place in places], (places + 1).tolist()
        )
        kept = None if kept is None else places[kept]
        return Stored(images, labels, _class_names(table, columns), kept, [*map(columns.group_of, rows)])


def _contents(file: File, sources: Sources) -> Contents:
    with _open(file) as table:
        columns, rows = _notes(file, table, sources)
    found = {
        (columns.split_of(number, cells), columns.label(cells) not in UNLABELLED)
        for number, cells in enumerate(rows, 1)
    }
    splits = {split: (split, True) in found for split, _ in found}
    return splits if len(splits) > 1 else {None: any(splits.values())}


@contextmanager
def _open(file: File) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "parquet", f"{file}, being Parquet,")
    parquet = import_extra("pyarrow.parquet", "parquet", f"{file}, being Parquet,")
    with open_data(file) as stream:
        try:
            table = parquet.ParquetFile(stream, pre_buffer=False)
            groups = [table.metadata.row_group(group) for group in range(table.num_row_groups)]
            rows = max(table.metadata.num_rows, sum(group.num_rows for group in groups))
            # The columns' own counts are not asked for: on a damaged one, pyarrow ends the process.
            values = rows * table.metadata.num_columns
            require_within_limits(file, rows, max(values, sum(group.total_byte_size for group in groups)))
            yield table
        except (arrow.ArrowException, OSError, ValueError, LookupError, StopIteration) as error:
            raise LenetError(f"{file} is damaged or unusual Parquet ({error}); download it again") from None


def _image_columns(file: File, table: Any) -> list[str]:
    """One of pictures or lists, `image` before any other, or one for each pixel."""
    fields = [
        each
        for each in table.schema_arrow
        if not each.name.startswith("__") and "labels" not in words(each.name)
    ]
    for kind in ("binary", "list"):
        if names := [each.name for each in fields if kind in str(each.type)]:
            return [
                min(
                    names,
                    key=lambda name: (
                        words(name) != ["images"],
                        "images" not in words(name),
                        "mask" in name.lower(),
                    ),
                )
            ]
    if is_image_size(len(names := [each.name for each in fields if any(map(str.isdecimal, each.name))])):
        return names
    raise LenetError(
        f"{file} has no column of pictures or pixels, only {listed(table.schema_arrow.names)}; "
        "if it lists picture files, save it as CSV"
    )


def _notes(file: File, table: Any, sources: Sources) -> tuple[Columns, list[list[str]]]:
    """The table as text, with empty cells for the images."""
    header, images = table.schema_arrow.names, _image_columns(file, table)
    names = [
        each.name for each in table.schema_arrow if each.name not in images and "binary" not in str(each.type)
    ]
    header = header if len(images) == 1 else names
    records = table.read(names, use_threads=False).to_pylist()
    rows = [["" if each.get(name) is None else str(each[name]) for name in header] for each in records]
    columns = columns_of_whole(file, header, rows, sources.group_by)
    others = [each for each in columns.others() if header and not header[each].startswith(("__", "coarse_"))]
    named = [each for each in others if len({*columns.values(each)}) < len(rows) or len(rows) < _FEW_ROWS]
    return columns.with_labels(named, sources.label_column), rows


def _class_names(table: Any, columns: Columns) -> tuple[str, ...] | None:
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[columns.header[columns.labels[0]]]["names"]))
    return None


def _from_lists(column: Any) -> Array:
    shape = [len(column)]
    while "list" in str(column.type):
        lengths = import_extra("pyarrow.compute", "parquet", "Parquet").list_value_length(column).unique()
        if len(lengths) != 1 or lengths.null_count:
            raise ValueError("its images differ in size")
        shape, column = [*shape, lengths[0].as_py()], column.flatten()
    return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def _pictures(file: File, table: Any, column: str) -> list[File]:
    """Read from front to back, they hold one row group in memory at a time."""

    @functools.lru_cache(1)
    def row_group(group: int) -> Any:
        with _open(file) as again:
            return again.read_row_group(group, [column], use_threads=False).column(0)

    def opened(group: int, row: int) -> io.BytesIO:
        cells = row_group(group)
        cell = cells[row].as_py() if row < len(cells) else None
        content = cell.get("bytes") if isinstance(cell, dict) else cell
        return io.BytesIO(content if isinstance(content, bytes) else b"")

    groups = range(table.num_row_groups)
    rows = [(group, row) for group in groups for row in range(table.metadata.row_group(group).num_rows)]
    size = 0  # not known before the row group is read
    return [
        Member(file.path, (f"row {number}",), size, functools.partial(opened, *row), position=number)
        for number, row in enumerate(rows, 1)
    ]


READER = Reader(_read, _contents)
