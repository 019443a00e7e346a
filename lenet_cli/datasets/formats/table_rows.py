"""A text file as numbered rows of cells, as spreadsheets, pandas and Weka save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from lenet_cli.datasets.arrays import is_image_size
from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.files import MAX_IMAGES, open_data
from lenet_cli.system.errors import LenetError

Row: TypeAlias = tuple[int, str]  # its number, from 1 as in a spreadsheet, and its text

MAX_ROW_CHARACTERS = 4_000_000
HEAD_ROWS = 20  # a table's form is worked out from these
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
DELIMITERS = ";\t|, "  # the last two also occur inside numbers and around them
_FEWEST_PACKED = 16  # numbers in a cell that holds a whole image
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


@contextmanager
def open_rows(file: Entry) -> Iterator[Iterator[Row]]:
    """The rows that are not empty."""
    with open_data(file) as stream:
        encoding = "utf-16" if stream.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    with open_data(file) as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        yield _rows(file, text)


def as_plain_table(file: Entry, rows: Iterator[Row]) -> Iterator[Row]:
    """With ARFF's attributes as a header, and a cell of pixels as a cell for each."""
    head = list(itertools.islice(rows, HEAD_ROWS))
    rows = itertools.chain(head, rows)
    if file.suffix == "arff" or any(line.lstrip().lower().startswith("@relation") for _, line in head):
        return _from_arff(file, rows)
    for mark in "\t;," if head else "":
        cells = cells_of(file, head[-1], mark) if mark in head[-1][1] else []
        if 1 < len(cells) < _FEWEST_PACKED or (len(cells) == 1 and head[-1][1].startswith('"')):
            counts = {column: len(_numbers_in(cell)) for column, cell in enumerate(cells)}
            packed = [column for column, count in counts.items() if count >= _FEWEST_PACKED]
            if len(packed) == 1 and is_image_size(counts[packed[0]]):
                return _unpacked(file, rows, mark, packed[0], counts[packed[0]])
    return rows


def find_delimiter(head: list[Row]) -> str:
    longest = max((line for _, line in head[-3:]), key=len, default="")
    most = max(map(longest.count, DELIMITERS[:-1]))
    return next((mark for mark in DELIMITERS if 4 * longest.count(mark) > most), ",")


def cells_of(file: Entry, row: Row, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([row[1]], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise LenetError(f"{file}: row {row[0]:,} is not CSV ({error}); check its quotes") from None
    return [cell.strip() for cell in cells]


def cell_of(file: Entry, row: Row, delimiter: str, column: int) -> str:
    """One cell, without splitting more of the row than need be. Empty if the row ends before it."""
    if '"' in row[1]:
        cells = cells_of(file, row, delimiter)
    else:
        cells = row[1].split(None if delimiter == " " else delimiter, column + 1)
    return cells[column].strip() if column < len(cells) else ""


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def padded(cells: list[str], width: int) -> list[str]:
    """With empty cells added up to `width`. A longer row stays whole."""
    return cells + [""] * (width - len(cells))


def as_name(file: Entry, number: int, cell: str) -> str:
    """A cell as the name of a class, with plain spaces."""
    if "\N{REPLACEMENT CHARACTER}" in cell:  # two names could become one
        raise LenetError(
            f"{file}: row {number:,} holds {cell[:40]!r}, which is not UTF-8; save it as CSV UTF-8"
        )
    return " ".join(cell.replace("\0", "").split())


def number_in(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def _rows(file: Entry, text: io.TextIOWrapper) -> Iterator[Row]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS or number > MAX_IMAGES:
            raise LenetError(
                f"{file}: row {number:,} is past the limit of {MAX_IMAGES:,} rows of "
                f"{MAX_ROW_CHARACTERS:,} characters; use fewer or smaller images"
            )
        if line.lstrip(DELIMITERS + '"\n\xa0\x1a'):
            yield number, line.rstrip(" \n")


def _from_arff(file: Entry, rows: Iterator[Row]) -> Iterator[Row]:
    names = []
    for number, line in rows:
        if match := _ATTRIBUTE.match(line):
            names.append(re.sub("['\",]", "", match[1]))
        elif line.strip().lower() == "@data":
            yield number, ",".join(names)
            break
    for number, line in rows:
        if line.lstrip().startswith("{"):
            raise LenetError(f"{file} is sparse ARFF; save it with Weka's SparseToNonSparse filter")
        if not line.lstrip().startswith("%"):
            yield number, line.replace("'", '"')


def _numbers_in(cell: str) -> list[str]:
    pieces = re.sub(r"[][(),]", " ", cell).split()
    return pieces if all(map(NUMBER.fullmatch, pieces[:2])) else []


def _unpacked(file: Entry, rows: Iterator[Row], mark: str, column: int, count: int) -> Iterator[Row]:
    for place, row in enumerate(rows):
        cells = [f'"{cell}"' if "\t" in cell else cell for cell in cells_of(file, row, mark)]
        if column < len(cells):
            names = (f"pixel{number}" for number in range(count if place < HEAD_ROWS else 1))
            cells[column : column + 1] = _numbers_in(cells[column]) or names
        yield row[0], "\t".join(cells)
