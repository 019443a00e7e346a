"""Parquet from Hugging Face or pandas: a column of pictures or of pixel lists, or one for each pixel."""

import functools
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from lenet_cli.datasets.arrays import is_image_size
from lenet_cli.datasets.entries import Entry, Member
from lenet_cli.datasets.files import open_data, require_within_limits
from lenet_cli.datasets.formats.table_columns import LABEL_NAMES, SPLIT_NAMES, split_in
from lenet_cli.datasets.names import Split, listed, split_of, words
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra


def read_parquet(
    file: Entry, split: Split | None
) -> tuple[Array | list[Entry], Array | None, tuple[str, ...] | None]:
    """The images or the pictures, the labels, and the names of numbered classes."""
    with _open(file) as (arrow, table):
        schema, label = table.schema_arrow, _label_column(table)
        others = [field for field in schema if field.name != label and not field.name.startswith("__")]
        pictures = [field.name for field in others if "binary" in str(field.type)]
        lists = [field.name for field in others if "list" in str(field.type)]
        pixels = [field.name for field in others if any(map(str.isdecimal, field.name))]
        rows, places = table.metadata.num_rows, _places(file, table).get(split)
        labels = _labels(file, table, places)
        images: Array
        if pictures:
            images = _pictures(file, table, pictures[0])
        elif lists:
            first = next(table.iter_batches(1, columns=lists[:1], use_threads=False)).column(0)
            require_within_limits(file, rows, rows * _from_lists(arrow, first).size)
            images = _from_lists(arrow, table.read([lists[0]], use_threads=False).column(0).combine_chunks())
        elif is_image_size(len(pixels)):
            images = np.column_stack(
                [column.to_numpy() for column in table.read(pixels, use_threads=False).columns]
            )
        else:
            raise LenetError(
                f"{file} has no column of pictures or pixels, only {listed(schema.names)}; "
                "if it lists picture files, save it as CSV"
            )
        if places:
            images = [images[place] for place in places] if pictures else images[places]
        return images, labels, _class_names(schema, label)


def splits_in_parquet(file: Entry) -> dict[Split | None, bool]:
    """The splits that its rows are in, or just None, and whether each has labels."""
    with _open(file) as (_, table):
        found = _places(file, table) or {None: []}
        return {split: _labels(file, table, places) is not None for split, places in found.items()}


def _places(file: Entry, table: Any) -> dict[Split | None, list[int]]:
    """The rows of each split, if a column gives several."""
    places: dict[Split | None, list[int]] = defaultdict(list)
    for name in [name for name in table.schema_arrow.names if name.lower() in SPLIT_NAMES][:1]:
        cells = list(map(str, table.read([name], use_threads=False).column(0).to_pylist()))
        if not any(map(split_of, set(cells))):  # as in a table, bare numbers name no split
            return {}
        for place, cell in enumerate(cells):
            places[split_in(cell)].append(place)
        if None in places and len(places) > 1:
            raise LenetError(
                f"{file}: row {places[None][0] + 1:,}, column {name!r} names no split; give train, "
                "val or test"
            )
    return dict(places) if len(places) > 1 else {}


@contextmanager
def _open(file: Entry) -> Iterator[tuple[Any, Any]]:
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
            yield arrow, table
        except (arrow.ArrowException, OSError, ValueError, LookupError, StopIteration) as error:
            raise LenetError(f"{file} is damaged or unusual Parquet ({error}); download it again") from None


def _label_column(table: Any) -> str | None:
    names: list[str] = table.schema_arrow.names
    exact = [name for wanted in (*LABEL_NAMES, "fine_label") for name in names if name.lower() == wanted]
    return next(iter(exact or [name for name in names if "labels" in words(name)]), None)


def _labels(file: Entry, table: Any, places: list[int] | None) -> Array | None:
    """Hugging Face marks an image with no label by -1."""
    column = _label_column(table)
    labels = table.read([column], use_threads=False).column(0).to_pylist() if column else []
    labels = [labels[place] for place in places] if places and labels else labels
    if all(label in (None, -1) for label in labels):
        return None
    if None in labels:
        raise LenetError(f"{file}: row {labels.index(None) + 1:,} has no label; give it one, or remove it")
    return np.array(labels)


def _class_names(schema: Any, label: str | None) -> tuple[str, ...] | None:
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        names = json.loads(schema.metadata[b"huggingface"])["info"]["features"][label]["names"]
        return tuple(map(str, names))
    return None


def _from_lists(arrow: Any, column: Any) -> Array:
    shape = [len(column)]
    while "list" in str(column.type):
        lengths = import_extra("pyarrow.compute", "parquet", "Parquet").list_value_length(column).unique()
        if len(lengths) != 1 or lengths.null_count:
            raise arrow.ArrowInvalid("its images differ in size")
        shape, column = [*shape, lengths[0].as_py()], column.flatten()
    return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def _pictures(file: Entry, table: Any, column: str) -> list[Entry]:
    """Read from front to back, they hold one row group in memory at a time."""

    @functools.lru_cache(1)
    def row_group(group: int) -> Any:
        with _open(file) as (_, again):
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
        Member(file.path / f"row {number}", size, functools.partial(opened, *row), position=number)
        for number, row in enumerate(rows, 1)
    ]
