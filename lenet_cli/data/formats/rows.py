"""A text table as numbered rows, however spreadsheets, pandas, Weka or Hugging Face save it."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import webencodings

from lenet_cli.data.files import File, open_data
from lenet_cli.data.limits import MAX_IMAGES
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MAX_ROW_CHARACTERS = 4_000_000
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MARKS = "\t;|,"  # the last also occurs inside numbers
_HEAD = 30  # lines that the form is told by
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


class Row(NamedTuple):
    number: int  # from 1, as in a spreadsheet
    text: str  # its cells with tabs between them, without quotes or empty cells at the end

    @property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.text.split("\t")]


@contextmanager
def open_rows(file: File, encoding: str | None = None) -> Iterator[tuple[str, Iterator[Row]]]:
    """The mark between the cells, and the rows that are not empty."""
    asked = webencodings.Encoding("", codecs.lookup(encoding or "utf-8"))
    with open_data(file) as stream:
        codec = webencodings.decode(stream.read(4), asked)[1].codec_info  # a byte order mark overrides it
        stream.seek(0)
        with io.TextIOWrapper(stream, codec.name, errors="replace") as text:
            head = [*itertools.islice(lines := _lines(file, text), _HEAD)]
            lines = itertools.chain(head, lines)
            if file.suffix == "jsonl":
                yield "\t", _from_json(file, lines)
            elif file.suffix == "arff" or any(line.lstrip().lower().startswith("@relation") for line in head):
                yield ",", _from_arff(file, lines)
            else:
                mark, most = _separator(head)
                yield mark, _rows(file, lines, mark, most)


def number_in(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def require_decoded(file: File, cell: str) -> str:
    """With plain spaces. Undecodable bytes could make two names one."""
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise LenetError(
            f"{file} holds {cell[:40]!r}, which is not UTF-8; name its code page, as in "
            f"{flag('encoding', 'cp1252')} for Excel's in western Europe"
        )
    return " ".join(cell.replace("\0", "").split())


def _lines(file: File, text: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS or number > MAX_IMAGES:
            raise LenetError(
                f"{file}: row {number:,} is past the limit of {MAX_IMAGES:,} rows of "
                f"{MAX_ROW_CHARACTERS:,} characters; use fewer or smaller images"
            )
        yield line.removeprefix("\ufeff")


def _separator(head: list[str]) -> tuple[str, int]:
    """The mark that most lines have equally often, and how often a line may be split at it."""
    lines = [
        line for line in re.sub(r'(?<![^\s,;|])"[^"]*("|$)', "q", "".join(head)).split("\n") if line.strip()
    ]
    counts = {mark: Counter(line.count(mark) for line in lines if mark in line) for mark in _MARKS}
    if marks := [
        mark
        for mark in _MARKS
        if 2 * counts[mark].total() > len(lines) or max(counts[mark], default=0) > _HEAD
    ]:
        return max(marks, key=lambda mark: max(counts[mark].values())), -1
    # After a name and a space, the rest is one label such as Boeing 707, unless it has more numbers.
    tabular = sum(sum(map(bool, map(NUMBER.fullmatch, line.split()[1:9]))) > 1 for line in lines)
    return " ", -1 if 2 * tabular >= len(lines) else 1


def _rows(file: File, lines: Iterator[str], mark: str, most: int = -1, first: int = 1) -> Iterator[Row]:
    for number, line in enumerate(lines, first):
        if '"' in line:
            reader = csv.reader(itertools.chain([line], lines, [None]), delimiter=mark, skipinitialspace=True)  # type: ignore[list-item]
            try:
                line = _joined(next(reader))
            except csv.Error:
                raise LenetError(
                    f"{file}: row {number:,} has a quote that is never closed; correct it"
                ) from None
        elif mark == " ":
            line = _joined(line.split(None, most)) if most > 0 else "\t".join(line.split())
        elif mark != "\t":
            line = line.replace("\t", " ").replace(mark, "\t")
        if line := line.rstrip("\t\n \xa0\x1a"):
            yield Row(number, line)


def _joined(cells: Iterable[object]) -> str:
    return "\t".join(" ".join(str(cell).split()) for cell in cells)


def _from_json(file: File, lines: Iterator[str]) -> Iterator[Row]:
    keys: list[str] = []
    for number, line in enumerate(lines, 1):
        try:
            record = dict(json.loads(line.strip() or "{}"))
        except (ValueError, TypeError, RecursionError):
            raise LenetError(f"{file}: row {number:,} is no JSON object; correct or remove it") from None
        if record and not keys:
            yield Row(number, _joined(keys := [*record]))
        if record:
            yield Row(number, _joined("" if record.get(key) is None else record[key] for key in keys))


def _from_arff(file: File, lines: Iterator[str]) -> Iterator[Row]:
    header = [*itertools.takewhile(lambda line: line.strip().lower() != "@data", lines)]
    yield Row(len(header), _joined(match[1].strip("'\"") for match in map(_ATTRIBUTE.match, header) if match))
    body = ("" if line.lstrip().startswith("%") else line.replace("'", '"') for line in lines)
    for row in _rows(file, body, ",", first=len(header) + 2):
        if row.text.lstrip().startswith("{"):
            raise LenetError(f"{file} is sparse ARFF; save it with Weka's SparseToNonSparse filter")
        yield row
