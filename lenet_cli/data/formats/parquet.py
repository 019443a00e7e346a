"""Parquet from Hugging Face or pandas: a column of pictures or of pixel lists, or one for each pixel."""

import functools
import io
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.arrays import is_image_size
from lenet_cli.data.files import File, Member, open_data
from lenet_cli.data.formats.columns import UNLABELLED, Columns, columns_of_whole
from lenet_cli.data.formats.reader import Contents, Reader, Request
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import require_within_limits
from lenet_cli.data.names import listed, words
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

log = logging.getLogger(__name__)

_FEW_ROWS = 20  # with more, a column in which no value recurs is not the label


def _read(file: File, request: Request) -> Stored:
    with _open(file) as table:
        images = _images(file, table)
        if not request.role:
            return Stored(images)
        columns, rows = _as_text(file, table, request.sources)
        splits = (columns.split_of(number, cells) for number, cells in enumerate(rows, 1))
        in_split = np.flatnonzero([request.split in (None, split) for split in splits])
        row_labels = [columns.label(rows[index]) for index in in_split]
        labels, kept = columns.label_array(row_labels, (in_split + 1).tolist())
        kept = None if kept is None else in_split[kept]
        return Stored(images, labels, _class_names(table, columns), kept, [*map(columns.group_of, rows)])


def _images(file: File, table: Any) -> NDArray[Any] | list[File]:
    """Return the encoded pictures, or the pixels: from a column of lists, or from a column for each."""
    names = _image_columns(file, table)
    if "binary" in str(table.schema_arrow.field(names[0]).type):
        log.info("%s: the pictures are in the column %r", file, names[0])
        return _pictures(file, table, names[0])
    if len(names) == 1:
        count = table.metadata.num_rows
        first_row = next(table.iter_batches(1, columns=names, use_threads=False)).column(0)
        require_within_limits(file, count, count * _from_lists(first_row).size)
        return _from_lists(table.read(names, use_threads=False).column(0).combine_chunks())
    pixel_columns = table.read(names, use_threads=False).columns
    return np.column_stack([column.to_numpy() for column in pixel_columns])


def _contents(file: File, sources: Sources) -> Contents:
    with _open(file) as table:
        columns, rows = _as_text(file, table, sources)
    splits: Contents = {}
    for number, cells in enumerate(rows, 1):
        split = columns.split_of(number, cells)
        has_label = columns.label(cells) not in UNLABELLED
        splits[split] = splits.get(split, False) or has_label
    return splits if len(splits) > 1 else {None: any(splits.values())}


@contextmanager
def _open(file: File) -> Iterator[Any]:
    """Open a file as pyarrow's `ParquetFile`. Any error while it is open becomes a message."""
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
    """Return the names of the image columns: one of pictures or pixel lists, or one for each pixel."""
    fields = [
        each
        for each in table.schema_arrow
        if not each.name.startswith("__") and "labels" not in words(each.name)
    ]
    for kind in ("binary", "list"):
        if names := [each.name for each in fields if kind in str(each.type)]:
            return [min(names, key=_image_column_rank)]
    names = [each.name for each in fields if any(map(str.isdecimal, each.name))]
    if is_image_size(len(names)):
        return names
    raise LenetError(
        f"{file} has no column of pictures or pixels, only {listed(table.schema_arrow.names)}; "
        "if it lists picture files, save it as CSV"
    )


def _image_column_rank(name: str) -> tuple[bool, bool, bool]:
    """Return a sort key that puts `image` first, then names that have that word, and masks last."""
    return words(name) != ["images"], "images" not in words(name), "mask" in name.lower()


def _as_text(file: File, table: Any, sources: Sources) -> tuple[Columns, list[list[str]]]:
    """Return the table's columns, with the label's chosen, and its rows as text without the images."""
    schema = table.schema_arrow
    images = _image_columns(file, table)
    names = [each.name for each in schema if each.name not in images and "binary" not in str(each.type)]
    header = schema.names if len(images) == 1 else names
    records = table.read(names, use_threads=False).to_pylist()
    rows = [["" if each.get(name) is None else str(each[name]) for name in header] for each in records]
    columns = columns_of_whole(file, header, rows, sources.group_by)
    others = [each for each in columns.others() if header and not header[each].startswith(("__", "coarse_"))]
    if len(rows) >= _FEW_ROWS:
        others = [each for each in others if len({*columns.values(each)}) < len(rows)]
    return columns.with_labels(others, sources.label_column), rows


def _class_names(table: Any, columns: Columns) -> tuple[str, ...] | None:
    """Return the class names that Hugging Face keeps in the file's metadata, if it has them."""
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[columns.header[columns.labels[0]]]["names"]))
    return None


def _from_lists(column: Any) -> NDArray[Any]:
    """Turn a column of lists, which may be nested, into one array."""
    shape = [len(column)]
    while "list" in str(column.type):
        lengths = import_extra("pyarrow.compute", "parquet", "Parquet").list_value_length(column).unique()
        if len(lengths) != 1 or lengths.null_count:
            raise ValueError("its images differ in size")
        shape.append(lengths[0].as_py())
        column = column.flatten()
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False, writable=True)
    return values.reshape(shape)


def _pictures(file: File, table: Any, column: str) -> list[File]:
    """Return a file for each picture in a column. Reading them in order holds one row group at a time."""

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


READER = Reader(_read, contents=_contents)
