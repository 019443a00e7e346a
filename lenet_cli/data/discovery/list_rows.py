"""Reading one table as a list of pictures: which column names them, and what each row says of its picture."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from lenet_cli.data.discovery.picture_index import PictureIndex
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import UNLABELLED, columns_of_whole
from lenet_cli.data.formats.registry import PICTURE_SUFFIXES
from lenet_cli.data.formats.rows import number_in, open_rows, require_decoded
from lenet_cli.data.limits import SkipReason
from lenet_cli.data.names import Split
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

_MOST_RIVALS = 10  # columns of numbers that name pictures; with more, they are pixels
_HEAD_ROWS, _WIDEST = 200, 2000  # rows and cells in which the names are looked for
_BOX_COLUMN = re.compile(r"(?i)x_?(min|1)|bbox.*|x_?cent.*")


class Entry(NamedTuple):
    name: str  # of a picture, as the list has it
    label: str | SkipReason | None
    split: Split | None
    group: str


class PictureList(NamedTuple):
    entries: list[Entry]
    has_boxes: bool


class _Names(NamedTuple):
    column: int
    header: list[str]  # empty if there is none
    first_row: int  # the index of the first row below it


def read_list(
    table: File, index: PictureIndex, split: Split | None, classes: Collection[str], sources: Sources
) -> PictureList | None:
    """Read a table that lists pictures and says something of them. Its name may have given a `split`."""
    with open_rows(table, sources.encoding) as (mark, lines):
        head = [*itertools.islice(lines, _HEAD_ROWS)]
        names = _find_names([row.cells[:_WIDEST] for row in head], index)
        if not names:
            return None
        body = [*head[names.first_row :], *lines]
    header, rows = names.header, [row.cells for row in body]
    is_split_again = mark == " " and _has_joined_columns(rows, sources.label_column)
    if is_split_again:
        header, *rows = (" ".join(cells).split() for cells in (header, *rows))

    columns = columns_of_whole(table, header, rows, sources.group_by)
    if not sources.label_pattern:  # which gives the labels
        try:
            columns = columns.with_labels(columns.others(names.column), sources.label_column, classes)
        except LenetError as error:
            if is_split_again:
                raise LenetError(
                    f"{error}; if the words are one label, put a comma after each name"
                ) from None
            raise
    rows = [*map(columns.padded, rows)]
    labels = columns.settled([*map(columns.label, rows)]) if columns.labels else []
    has_labels = not UNLABELLED.issuperset(labels)
    has_notes = bool(split) or columns.split is not None or columns.group is not None
    if not (
        has_labels or (has_notes and 2 * sum(index.knows(cells[names.column]) for cells in rows) > len(rows))
    ):
        return None

    entries = []
    for number, (row, cells) in enumerate(zip(body, rows, strict=True)):
        name = require_decoded(table, cells[names.column])
        label = labels[number] if has_labels else None
        entry = Entry(name, label, columns.split_of(row.number, cells) or split, columns.group_of(cells))
        if name and (entry.label or entry.split or entry.group):
            entries.append(entry)
    return PictureList(entries, any(map(_BOX_COLUMN.fullmatch, header))) if entries else None


def listed_name(table: File, sources: Sources) -> str | None:
    """Return a cell near the top of a table that ends as a picture's name does."""
    with open_rows(table, sources.encoding) as (_, rows):
        cells = (cell for row in itertools.islice(rows, 20) for cell in row.cells[:_WIDEST])
        return next(filter(_has_suffix, cells), None)


def _has_joined_columns(rows: list[list[str]], label_column: str | None) -> bool:
    """Tell whether the words after each name are several columns, and not one label such as `sea lion`."""
    if any(len(cells) > 2 for cells in rows):
        return False
    labels = {(*cells[1].split(),) for cells in rows if len(cells) == 2}
    lengths = {*map(len, labels)}
    if len(lengths) != 1 or lengths == {1}:
        return False
    columns = [{*column} for column in zip(*labels, strict=True)]
    varying = [column for column in columns if len(column) > 1]
    has_numbers = len(varying) > 1 and any(None not in map(number_in, column) for column in varying)
    vary_independently = len(labels) > max(map(len, columns))
    return has_numbers or vary_independently or label_column not in (None, "1", "2")


def _find_names(rows: list[list[str]], index: PictureIndex) -> _Names | None:
    """Find the column that names the most pictures, and the header above it."""
    known = defaultdict[int, list[int]](list)  # by column, the rows in which it names a picture
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if index.knows(cell):
                known[column].append(row)
    names = {column: {rows[row][column] for row in own} for column, own in known.items()}

    def score(column: int) -> int:
        """Count its names. Row numbers may name pictures by chance, so numbers count for less."""
        if len(names[column]) <= len(known[column]) / 4:
            return 0
        are_numbers = None not in map(number_in, names[column])
        return len(names[column]) * (1 if are_numbers else 10)

    best = max(known, key=lambda column: (score(column), column), default=None)
    if best is None or not score(best):
        return None
    first_row = known[best][0]
    rivals = sum(len(own) > 2 for own in names.values())
    if rivals > _MOST_RIVALS and number_in(rows[first_row][best]) is not None:
        return None

    width = max(len(rows[row]) for row in known[best])
    for row, cells in enumerate(rows[:first_row]):
        name = cells[best] if best < len(cells) else ""
        is_full = sum(map(bool, cells)) >= max(min(2, width), width - 1)
        is_of_missing_picture = _has_suffix(name) or number_in(name) is not None
        if is_full and not is_of_missing_picture:
            return _Names(best, cells, row + 1)
    return _Names(best, [], first_row)


def _has_suffix(cell: str) -> bool:
    return "." in cell and cell.lower().rpartition(".")[2] in PICTURE_SUFFIXES
