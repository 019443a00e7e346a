"""Tables that name pictures and give their labels."""

import itertools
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
    unclear_label,
)
from lenet_cli.datasets.formats.table_labels import MISSING, one_hot_label
from lenet_cli.datasets.formats.table_rows import (
    DELIMITERS,
    HEAD_ROWS,
    as_name,
    cells_of,
    filled,
    number_in,
    open_rows,
)
from lenet_cli.datasets.names import Split, folded, split_of, words

_SAMPLE = 200  # rows by which the columns are told
_WIDEST = 2000  # cells
_LABEL_WORDS = {"labels", "class", "category", "species", "breed", "diagnosis", "dx"}


class Listed(NamedTuple):
    number: int  # of the row
    cell: str  # that names the picture
    label: str
    split: Split | None


class PictureIndex:
    """Finds the picture that a cell means: by its path or its name, with or without the suffix."""

    def __init__(self, splits: Mapping[Entry, Split | None]) -> None:
        self._splits = splits
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        self._homes = {folder for picture in splits for folder in picture.ancestors()}
        for picture in splits:
            for name in {folded(picture.name), folded(picture.name.rpartition(".")[0])} - {""}:
                self._by_name[name].append(picture)
                self._by_folder[folded(picture.path.parent.name), name].append(picture)

    def knows(self, cell: str) -> bool:
        return _parts(cell)[-1] in self._by_name

    def find(self, cell: str, table: Entry, split: Split | None) -> list[Entry]:
        """The likeliest pictures. A table speaks only of those in its own folder, and of its own split."""
        parts = _parts(cell)
        folder = parts[-2] if len(parts) > 1 else folded(table.path.parent.name)
        found = self._by_folder.get((folder, parts[-1])) or self._by_name.get(parts[-1], [])
        if table.parent in self._homes and len(parts) == 1:
            found = [each for each in found if table.parent in each.ancestors()]
        found = [each for each in found if split is None or self._splits[each] in (None, split)]

        def fit(picture: Entry) -> tuple[int, bool]:
            pairs = zip(reversed(picture.path.parent.parts), reversed(parts[:-1]), strict=False)
            shared = len(list(itertools.takewhile(lambda pair: folded(pair[0]) == pair[1], pairs)))
            return shared, self._splits[picture] == (split or "train")

        best = max(map(fit, found), default=None) if len(found) > 1 else None
        return [each for each in found if best is None or fit(each) == best]


def names_pictures(table: Entry) -> bool:
    """Whether a cell near the top ends as a picture's name does."""
    with open_rows(table) as rows:
        head = list(itertools.islice(rows, HEAD_ROWS))
    cells = (
        cell for row in head[-2:] for mark in DELIMITERS for cell in cells_of(table, row, mark)[:_WIDEST]
    )
    return any(cell.lower().rpartition(".")[2] in PICTURE_SUFFIXES and "." in cell for cell in cells)


def read_picture_list(table: Entry, index: PictureIndex, classes: Collection[str]) -> Iterator[Listed]:
    """Nothing if it lists none of the pictures, or has no labels.

    Where folders have already given `classes`, a column is the label only if its name or its values say so.
    """
    with open_rows(table) as rows:
        head = list(itertools.islice(rows, _SAMPLE))
        if not (found := _find_names(table, head, index)):
            return
        columns, column, first = found
        body = [_padded(cells_of(table, row, columns.delimiter), columns.width) for row in head[first:]]
        columns = _find_labels(table, columns, body, column, classes)
        for row in itertools.chain(head[first:], rows) if columns.labels else ():
            cells = _padded(cells_of(table, row, columns.delimiter), columns.width)
            if len(columns.labels) > 1:
                label = one_hot_label(table, columns, row[0], cells)
            elif (number := number_in(label := cells[columns.labels[0]])) is not None and number % 1 == 0:
                label = label if label.isdecimal() else str(int(number))  # a spreadsheet's 3.0
            if label.lower() not in MISSING:
                split = None if columns.split is None else split_of(cells[columns.split])
                yield Listed(row[0], cells[column], as_name(table, row[0], label), split)


def _parts(cell: str) -> list[str]:
    return [folded(part) for part in cell.replace("\\", "/").split("/") if part != "."] or [""]


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


def _find_names(
    table: Entry, head: list[tuple[int, str]], index: PictureIndex
) -> tuple[Columns, int, int] | None:
    """The column that names the most pictures, and the first row below the titles and the header."""
    best, found = (0, False, 0), None
    for mark in DELIMITERS:
        if not head or head[-1][1].count(mark) > _WIDEST:
            return None
        if mark not in head[-1][1]:
            continue
        rows = [filled(cells_of(table, row, mark)) for row in head]
        width = min(_WIDEST, max(map(len, rows[:HEAD_ROWS])))
        rows = [_padded(cells, width) for cells in rows]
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
    return sum(map(bool, cells)) >= max(2, width - 1) and not is_data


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
        [column for column in rest if all(folded(cells[column]) in known for cells in body)],
        [column for name in LABEL_NAMES for column in rest if titles[column] == name][:1],
        [column for column in rest if _LABEL_WORDS.intersection(words(header[column]))],
        rest if not classes or "labels" in words(table.name) else [],
    ]
    labels = next((each for each in choices if len(each) == 1), one_hot_among(body, rest))
    if rest and not labels and not classes:
        raise unclear_label(table, columns, rest)
    return replace(columns, labels=labels, split=split)
