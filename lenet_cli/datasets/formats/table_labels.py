"""A table's labels: numbers, text or one-hot cells, at the start of a row or at its end."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.table_columns import LABEL_NAMES, ROW_NAMES, Columns, is_one_hot
from lenet_cli.datasets.formats.table_rows import (
    HEAD_ROWS,
    NUMBER,
    Row,
    as_name,
    cell_of,
    cells_of,
    filled,
    find_delimiter,
    number_in,
    open_rows,
    padded,
)
from lenet_cli.model.record import MAX_CLASSES
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)

MISSING = ("", "?", "n/a", "#n/a", "nan", "null")
_FEWEST_PIXELS = 16  # in a row that could be an image
_MAX_TEXT = 200  # characters of a label
_SAMPLE = 500  # rows after which the ends of the rows are compared


def read_table_labels(file: Entry) -> Array | None:
    """From a column of numbers or text, which may follow row numbers, or from one-hot rows."""
    with open_rows(file) as rows:
        head = list(itertools.islice(rows, HEAD_ROWS))
        delimiter = find_delimiter(head)
        if delimiter == " " and not all(map(NUMBER.fullmatch, head[-1][1].split())):  # as in "ankle boot"
            delimiter = ","
        table = [filled(cells_of(file, row, delimiter)) for row in head] or [[""]]
        titled = [cells for cells in table[:-1] if not set(LABEL_NAMES).isdisjoint(map(str.lower, cells))]
        width = max(1, *map(len, (table[-1], *titled[:1])))
        table = [padded(cells, width)[:width] for cells in table]
        first, labels = _find_labels(file, table)
        column = LabelColumn(
            file, Columns(delimiter, width, table[first - 1] if first else [], labels=labels)
        )
        column.add(itertools.chain(head[first:], rows))
        return column.values()


def _find_labels(file: Entry, table: list[list[str]]) -> tuple[int, list[int]]:
    """The first row below the titles and the header, and the columns."""
    every = [*range(len(table[0]))]
    for place, cells in enumerate(table[:-1] if len(every) < _FEWEST_PIXELS else ()):
        if named := [column for column in every if cells[column].lower() in LABEL_NAMES]:
            return place + 1, named[:1]
    if is_one_hot(table, every):
        return int(not is_one_hot(table[:1], every)), every
    has_row_names = len(every) == 2 and table[0][0].lower() in ROW_NAMES
    if len(every) == 1 and table[0][0].lower() in ROW_NAMES:
        raise LenetError(f"{file} has no column of labels; add one called 'label'")
    if len(every) > 1 and not has_row_names:
        raise LenetError(f"{file} holds images, not one column of labels; are the two swapped?")
    are_numbers = [number_in(cells[-1]) is not None for cells in table]
    first = are_numbers.index(True) if all(are_numbers[len(table) // 2 :]) else 0
    return max(first, has_row_names), every[-1:]


def one_hot_label(file: Entry, columns: Columns, number: int, cells: list[str]) -> str:
    """The name of the column that holds 1, or its number among the label's columns."""
    values = [number_in(cells[column]) if column < len(cells) else None for column in columns.labels]
    if values.count(1) != 1 or values.count(0) != len(values) - 1:
        raise LenetError(
            f"{file}: row {number:,} is not one-hot as the others are; an image has one class, "
            "so give it one 1"
        )
    name = columns.header[columns.labels[values.index(1)]] if columns.header else ""
    return str(values.index(1)) if re.fullmatch(r"(?i)((label|class|y)?\W?_?\d+)?", name) else name


class LabelColumn:
    """Gathers labels as text, since only all of them together say whether they are numbers."""

    def __init__(self, file: Entry, columns: Columns) -> None:
        self._file, self._columns = file, columns
        self._first_rows: dict[str, int] = {}
        self._rows: list[int] = []  # for each image, the first row with its label

    def add(self, rows: Iterable[Row]) -> None:
        file, columns = self._file, self._columns
        for row in rows if columns.labels else ():
            if len(columns.labels) > 1:
                text = one_hot_label(file, columns, row[0], cells_of(file, row, columns.delimiter))
            else:
                text = cell_of(file, row, columns.delimiter, columns.labels[0])
            self._rows.append(self._first_rows.setdefault(as_name(file, row[0], text[:_MAX_TEXT]), row[0]))

    def values(self) -> Array | None:
        if all(text.lower() in MISSING for text in self._first_rows):
            return None
        numbers = [number_in(text) for text in self._first_rows]
        places = np.searchsorted(list(self._first_rows.values()), self._rows)
        counts = np.bincount(places)
        # Among numbers, text that never recurs is a slip of the pen.
        are_text = all(number is None for number in numbers) or any(
            number is None and count > 1 and text.lower() not in MISSING
            for text, number, count in zip(self._first_rows, numbers, counts, strict=True)
        )
        for (text, row), number in zip(self._first_rows.items(), numbers, strict=True):
            is_class = number is not None and 0 <= number < MAX_CLASSES and number % 1 == 0
            if text.lower() in MISSING or not (are_text or is_class):
                wanted = "the name of its class" if are_text else f"a class from 0 to {MAX_CLASSES - 1}"
                where = f"row {row:,}, {self._columns.title(self._columns.labels[0])}"
                raise LenetError(f"{self._file}: {where} holds {text[:40]!r}; give {wanted}")
        return (np.array(list(self._first_rows)) if are_text else np.array(numbers, np.int32))[places]


def label_is_last(file: Entry, columns: Columns, rows: Iterator[Row]) -> bool:
    """For a table whose header does not say. One that is sorted by class is read until that changes."""
    first, last = Counter[str](), Counter[str]()
    for count, row in enumerate(rows, 1):
        first[cell_of(file, row, columns.delimiter, columns.labels[0])] += 1
        last[cell_of(file, row, columns.delimiter, columns.pixels[-1])] += 1
        if count % _SAMPLE == 0 and (max(_likeness(first), _likeness(last)) > 1 or count >= 200 * _SAMPLE):
            break
    if _likeness(first) == _likeness(last) == 2:
        log.warning(
            "%s: the first and the last column both look like labels, and the first was taken; "
            "a header that calls one 'label' decides",
            file,
        )
    return _likeness(last) > _likeness(first) and (_likeness(last) > 1 or _is_background(first))


def _likeness(cells: Counter[str]) -> int:
    """3 for text; 2 for small whole numbers of which none is nearly all; 1 for larger ones; otherwise 0."""
    numbers = {cell: number_in(cell) for cell in cells if cell.lower() not in MISSING}
    if 2 * sum(cells[cell] for cell, number in numbers.items() if number is None) > cells.total():
        return 3
    values = [number for number in numbers.values() if number is not None]
    if not values or any(value % 1 or value < 0 for value in values):
        return 0
    if max(cells.values()) >= 0.8 * cells.total():  # a corner pixel is constant, or varies widely
        return 0
    return 2 if max(values) < 64 else 1


def _is_background(cells: Counter[str]) -> bool:
    return cells.total() >= _SAMPLE / 5 and [number_in(cell) for cell in cells] in ([0], [255], [-1])
