"""Reading one table as a list of pictures: which column names them, and what each row says of its picture."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lenet_cli.data.discovery.picture_index import PictureIndex
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import UNLABELLED, Columns, columns_of_whole
from lenet_cli.data.formats.registry import PICTURE_SUFFIXES
from lenet_cli.data.formats.rows import number_in, open_rows, require_decoded
from lenet_cli.data.limits import SkipReason
from lenet_cli.data.names import Split
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

_MOST_NAME_COLUMNS = 10  # if more columns of numbers seem to name pictures, they are pixels
_HEAD_ROWS = 200  # the names of pictures are looked for in so many rows,
_HEAD_COLUMNS = 2000  # and in so many columns
_BOX_COLUMN = re.compile(r"(?i)x_?(min|1)|bbox.*|x_?cent.*")


class Entry(NamedTuple):
    """What one row says about its picture."""

    name: str  # of the picture, as the list spells it
    label: str | SkipReason | None
    split: Split | None
    group: str


class PictureList(NamedTuple):
    """The rows of a list that say something about a picture."""

    entries: list[Entry]
    has_boxes: bool  # whether it has columns for a detector's boxes


class _NameColumn(NamedTuple):
    """Where a table has the names of pictures."""

    column: int
    header: list[str]  # the table's header, or empty if it has none
    first_row: int  # the index of the first row of data


def read_list(
    table: File, index: PictureIndex, split: Split | None, classes: Collection[str], sources: Sources
) -> PictureList | None:
    """Read a table as a list of pictures, or return None if it says nothing about those in `index`.

    `split` is the split that the table's path gives, and `classes` are those that are known already.
    """
    with open_rows(table, sources.encoding) as (separator, lines):
        head = list(itertools.islice(lines, _HEAD_ROWS))
        names = _find_name_column([row.cells[:_HEAD_COLUMNS] for row in head], index)
        if not names:
            return None
        body = [*head[names.first_row :], *lines]
    header = names.header
    rows = [row.cells for row in body]
    is_split_at_spaces = separator == " " and _has_joined_columns(rows, sources.label_column)
    if is_split_at_spaces:
        header, *rows = (" ".join(cells).split() for cells in (header, *rows))

    columns = columns_of_whole(table, header, rows, sources.group_by)
    if not sources.label_pattern:  # which would give the labels
        columns = _choose_labels(
            columns, names.column, classes, sources, is_split_at_spaces=is_split_at_spaces
        )
    rows = [columns.padded(cells) for cells in rows]
    labels = _read_labels(columns, rows)
    if all(label is None for label in labels):
        gives_splits_or_groups = bool(split) or columns.split is not None or columns.group is not None
        if not gives_splits_or_groups or not _names_mostly_pictures(rows, names.column, index):
            return None

    entries = []
    for row, cells, label in zip(body, rows, labels, strict=True):
        name = require_decoded(table, cells[names.column])
        row_split = columns.split_of(row.number, cells) or split
        entries.append(Entry(name, label, row_split, columns.group_of(cells)))
    entries = [each for each in entries if each.name and (each.label or each.split or each.group)]
    has_boxes = any(map(_BOX_COLUMN.fullmatch, header))
    return PictureList(entries, has_boxes) if entries else None


def first_picture_name(table: File, sources: Sources) -> str | None:
    """Return a cell near the top of a table that ends with a picture's suffix, if there is one."""
    with open_rows(table, sources.encoding) as (_, rows):
        cells = (cell for row in itertools.islice(rows, 20) for cell in row.cells[:_HEAD_COLUMNS])
        return next(filter(_has_picture_suffix, cells), None)


def _choose_labels(
    columns: Columns,
    name_column: int,
    classes: Collection[str],
    sources: Sources,
    *,
    is_split_at_spaces: bool,
) -> Columns:
    """Choose the label's column. If that is unclear only because of spaces, say so in the error."""
    try:
        return columns.with_labels(columns.others(name_column), sources.label_column, classes)
    except LenetError as error:
        if is_split_at_spaces:
            raise LenetError(f"{error}; if the words are one label, put a comma after each name") from None
        raise


def _read_labels(columns: Columns, rows: list[list[str]]) -> Sequence[str | SkipReason | None]:
    """Return each row's label, or None for every row if the table has no labels."""
    labels = columns.settled([columns.label(cells) for cells in rows]) if columns.labels else []
    if UNLABELLED.issuperset(labels):
        return [None] * len(rows)
    return labels


def _names_mostly_pictures(rows: list[list[str]], column: int, index: PictureIndex) -> bool:
    """Tell whether more than half of the cells in a column name a picture."""
    return 2 * sum(index.has_name(cells[column]) for cells in rows) > len(rows)


def _has_joined_columns(rows: list[list[str]], label_column: str | None) -> bool:
    """Tell whether the words after each name are several columns, and not one label such as `sea lion`."""
    if any(len(cells) > 2 for cells in rows):
        return False
    word_rows = {tuple(cells[1].split()) for cells in rows if len(cells) == 2}
    lengths = {len(each) for each in word_rows}
    if len(lengths) != 1 or lengths == {1}:
        return False
    columns = [set(column) for column in zip(*word_rows, strict=True)]
    varying = [column for column in columns if len(column) > 1]
    has_numbers = len(varying) > 1 and any(map(_are_numbers, varying))
    vary_independently = len(word_rows) > max(map(len, columns))
    return has_numbers or vary_independently or label_column not in (None, "1", "2")


def _find_name_column(rows: list[list[str]], index: PictureIndex) -> _NameColumn | None:
    """Find the column that names the most pictures, and the header above it."""
    hits = _rows_that_name_pictures(rows, index)
    names = {column: {rows[row][column] for row in hits[column]} for column in hits}
    scores = {column: _score(names[column], len(hits[column])) for column in hits}
    best = max(scores, key=lambda column: (scores[column], column), default=None)
    if best is None or not scores[best]:
        return None

    first_row = hits[best][0]
    name_columns = sum(len(each) > 2 for each in names.values())
    if name_columns > _MOST_NAME_COLUMNS and number_in(rows[first_row][best]) is not None:
        return None

    width = max(len(rows[row]) for row in hits[best])
    for row, cells in enumerate(rows[:first_row]):
        if _is_header(cells, best, width):
            return _NameColumn(best, cells, row + 1)
    return _NameColumn(best, [], first_row)


def _rows_that_name_pictures(rows: list[list[str]], index: PictureIndex) -> dict[int, list[int]]:
    """Return, for each column that names any picture, the indices of the rows in which it does."""
    hits = defaultdict[int, list[int]](list)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if index.has_name(cell):
                hits[column].append(row)
    return hits


def _score(names: set[str], row_count: int) -> int:
    """Score a column by the distinct picture names in so many rows. One that repeats itself scores 0."""
    if len(names) <= row_count / 4:
        return 0
    # Row numbers may name pictures by chance, so numbers count for less.
    return len(names) if _are_numbers(names) else 10 * len(names)


def _is_header(cells: list[str], name_column: int, width: int) -> bool:
    """Tell whether a row above the first picture is the header, and not a title or a missing picture."""
    name = cells[name_column] if name_column < len(cells) else ""
    fewest_filled = width if width <= 2 else width - 1
    is_full = sum(map(bool, cells)) >= fewest_filled
    names_missing_picture = _has_picture_suffix(name) or number_in(name) is not None
    return is_full and not names_missing_picture


def _are_numbers(cells: Collection[str]) -> bool:
    return all(number_in(cell) is not None for cell in cells)


def _has_picture_suffix(cell: str) -> bool:
    return "." in cell and cell.lower().rpartition(".")[2] in PICTURE_SUFFIXES
