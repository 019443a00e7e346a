"""Tables that name pictures and give their labels."""

import itertools
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.detection import PICTURE_SUFFIXES
from lenet_cli.datasets.formats.table_columns import (
    LABEL_NAMES,
    Columns,
    one_hot_among,
    split_column,
    split_in,
    unclear_label,
)
from lenet_cli.datasets.formats.table_labels import MISSING, one_hot_label
from lenet_cli.datasets.formats.table_rows import (
    DELIMITERS,
    HEAD_ROWS,
    Row,
    as_name,
    cells_of,
    filled,
    number_in,
    open_rows,
    padded,
)
from lenet_cli.datasets.names import Split, folded, words
from lenet_cli.system.errors import LenetError

_SAMPLE = 200  # rows by which the columns are told
_MOST_NAMESAKES = 20  # that are told apart by anything but their paths
_WIDEST = 2000  # cells
_LABEL_WORDS = {"labels", "class", "category", "species", "breed", "diagnosis", "dx"}


class Listed(NamedTuple):
    number: int  # of the row
    cell: str  # that names the picture
    label: str | None  # None in a list that gives only splits
    split: Split | None


class PictureIndex:
    """Finds the picture that a cell means: by its path or its name, with or without the suffix."""

    def __init__(self, splits: Mapping[Entry, Split | None]) -> None:
        self._splits = splits
        self._by_ending: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        self._homes = {
            folder
            for parent in {each.parent for each in splits}
            if parent
            for folder in (parent, *parent.ancestors())
        }
        for picture in splits:
            folders = _folders(picture.parent)
            for name in {folded(picture.name), folded(picture.name.rpartition(".")[0])} - {""}:
                for start in range(len(folders) + 1):
                    self._by_ending[*folders[start:], name].append(picture)

    def knows(self, cell: str) -> bool:
        return _parts(cell)[-1:] in self._by_ending

    def find(self, cell: str, table: Entry, split: Split | None) -> list[Entry]:
        """The likeliest pictures. A table speaks only of those in its own folder, and of its own split."""
        parts = _parts(cell)
        endings = [_folders(table.parent) + parts, *(parts[start:] for start in range(len(parts)))]
        found = next(filter(None, map(self._by_ending.get, endings)), [])
        if len(found) > _MOST_NAMESAKES:
            return found
        if table.parent in self._homes and len(parts) == 1:
            found = [each for each in found if table.parent in each.ancestors()]
        found = [each for each in found if split is None or self._splits[each] in (None, split)]
        return [each for each in found if self._splits[each] == (split or "train")] or found


def names_pictures(table: Entry) -> bool:
    """Whether a cell near the top ends as a picture's name does."""
    with open_rows(table) as rows:
        head = list(itertools.islice(rows, HEAD_ROWS))
    cells = (
        cell for row in head[-2:] for mark in DELIMITERS for cell in cells_of(table, row, mark)[:_WIDEST]
    )
    return any(cell.lower().rpartition(".")[2] in PICTURE_SUFFIXES and "." in cell for cell in cells)


def read_picture_list(table: Entry, index: PictureIndex, classes: Collection[str]) -> Iterator[Listed]:
    """Nothing if it does not list the pictures.

    Where `classes` are known already, a column is the label only if its name or its values say so.
    """
    with open_rows(table) as lines:
        rows = _from_json_lines(table, lines) if table.suffix == "jsonl" else lines
        head = list(itertools.islice(rows, _SAMPLE))
        if not (found := _find_names(table, head, index)):
            return
        columns, column, first = found
        body = [_cells(table, row, columns) for row in head[first:]]
        columns = _find_labels(table, columns, body, column, classes)
        if not columns.labels and 2 * sum(index.knows(cells[column]) for cells in body) <= len(body):
            return
        for row in itertools.chain(head[first:], rows):
            cells = _cells(table, row, columns)
            split = None if columns.split is None else split_in(cells[columns.split])
            yield Listed(row[0], cells[column], _label(table, columns, row[0], cells), split)


def _label(table: Entry, columns: Columns, row: int, cells: list[str]) -> str | None:
    if not columns.labels:
        return None
    if len(filled(cells)) > columns.width:
        raise LenetError(f"{table}: row {row:,} has more cells than the others; put its label in quotes")
    if len(columns.labels) > 1:
        label = one_hot_label(table, columns, row, cells)
    elif (number := number_in(label := cells[columns.labels[0]])) is not None and number % 1 == 0:
        label = label if label.isdecimal() else str(int(number))  # a spreadsheet's 3.0
    return None if label.lower() in MISSING else as_name(table, row, label)


def _from_json_lines(table: Entry, lines: Iterator[Row]) -> Iterator[Row]:
    """Hugging Face's `metadata.jsonl` as a table."""
    keys: list[str] = []
    for number, line in lines:
        try:
            record = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise LenetError(f"{table}: row {number:,} is no JSON object; correct or remove it") from None
        if not keys:
            yield number, "\t".join(keys := [str(key) for key in record])
        yield number, "\t".join(" ".join(str(record.get(key, "")).replace('"', "").split()) for key in keys)


def _parts(cell: str) -> tuple[str, ...]:
    return tuple(folded(part) for part in cell.replace("\\", "/").split("/") if part != ".") or ("",)


def _folders(folder: Entry | None) -> tuple[str, ...]:
    """Its path below the folder that was named."""
    return tuple(folded(each.name) for each in (folder, *folder.ancestors()))[-2::-1] if folder else ()


def _cells(table: Entry, row: Row, columns: Columns) -> list[str]:
    """After a name and a space, the label is the rest of the line."""
    is_pair = columns.delimiter == " " and columns.width == 2 and '"' not in row[1]
    cells = row[1].strip().split(None, 1) if is_pair else cells_of(table, row, columns.delimiter)
    return padded(cells, columns.width)


def _find_names(
    table: Entry, head: list[tuple[int, str]], index: PictureIndex
) -> tuple[Columns, int, int] | None:
    """The column that names the most pictures, and the first row below the titles and the header."""
    best, found = (0, False, 0), None
    for mark in DELIMITERS:
        if not head or head[-1][1].count(mark) > _WIDEST:
            return None
        if mark not in head[-1][1] and mark != ",":
            continue
        rows = [filled(cells_of(table, row, mark)) for row in head]
        width = min(_WIDEST, max(map(len, rows)))
        if mark == " " and (starts := [cells for cells in rows if cells and index.knows(cells[0])]):
            # What follows a name is one label such as Boeing 707, unless it ends in several numbers.
            are_columns = all(None not in map(number_in, cells[-2:]) for cells in starts)
            width = min(_WIDEST if are_columns else 2, max(map(len, starts)))
        rows = [padded(cells, width)[:width] for cells in rows]
        for column in range(width):
            known = [index.knows(cells[column]) for cells in rows]
            names = {cells[column] for cells, is_known in zip(rows, known, strict=True) if is_known}
            # Row numbers may name pictures by accident, so names that are no numbers come first.
            score = len(names) * (1 + 9 * any(number_in(name) is None for name in names)), width > 1, column
            if score > best and len(names) > sum(known) / 4:
                above = range(known.index(True))
                place = next((each for each in above if _is_header(rows[each], column, width)), None)
                header = [] if place is None else rows[place]
                first = known.index(True) if place is None else place + 1
                best, found = score, (Columns(mark, width, header), column, first)
    return found


def _is_header(cells: list[str], column: int, width: int) -> bool:
    """A full row that is no picture's which has gone missing."""
    name = cells[column]
    is_data = name.lower().rpartition(".")[2] in PICTURE_SUFFIXES or number_in(name) is not None
    return sum(map(bool, cells)) >= max(min(2, width), width - 1) and not is_data


def _find_labels(
    table: Entry, columns: Columns, body: list[list[str]], names: int, classes: Collection[str]
) -> Columns:
    header = columns.header or ["column"] * columns.width
    titles = [title.lower() for title in header]
    split = split_column(titles, body)
    rest = [
        c for c, title in enumerate(titles) if c not in (names, split) and title not in ("", "id", "index")
    ]
    rest = [column for column in rest if any(cells[column] for cells in body)]
    known = set(map(folded, classes))
    choices = [
        [c for c in rest if sum(folded(cells[c]) in known for cells in body) > 0.9 * len(body)],
        [column for name in LABEL_NAMES for column in rest if titles[column] == name][:1],
        [column for column in rest if titles[column] in _LABEL_WORDS],
        [column for column in rest if _LABEL_WORDS.intersection(words(header[column]))],
        rest if not classes or "labels" in words(table.name) else [],
    ]
    labels = next((each for each in choices if len(each) == 1), one_hot_among(body, rest))
    if rest and not labels and not classes:
        raise unclear_label(table, columns, rest)
    return replace(columns, labels=labels, split=split)
