"""A text table as numbered rows, however spreadsheets, pandas, Weka or Hugging Face save it."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import webencodings

from lenet_cli.data.files import File, open_data
from lenet_cli.data.limits import MAX_IMAGES
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

MAX_ROW_CHARACTERS = 4_000_000
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_SEPARATORS = "\t;|,"  # the last also occurs inside numbers
_HEAD_LINES = 30  # from which the separator is guessed
_MANY_LINES = 50_000  # at this line, the whole file's lines are counted, to refuse a huge file early
_BLOCK = 1 << 20  # bytes
_WIDE_GAP = re.compile(r"\s{2,}")
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('[^']*'|"[^"]*"|\S+)""")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


class Row(NamedTuple):
    """One row of a table, in the same form whatever the file's separator was."""

    number: int  # from 1, as in a spreadsheet
    text: str  # its cells with tabs between them, without quotes or empty cells at the end

    @property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.text.split("\t")]


@contextmanager
def open_rows(file: File, encoding: str | None = None) -> Iterator[tuple[str, Iterator[Row]]]:
    """Open a text table. Yield its separator, and an iterator over the rows that are not empty."""
    asked = webencodings.Encoding("", codecs.lookup(encoding or "utf-8"))
    with open_data(file) as stream:
        _, detected = webencodings.decode(stream.read(4), asked)  # a byte order mark overrides `asked`
        stream.seek(0)
        with io.TextIOWrapper(stream, detected.codec_info.name, errors="replace") as text:
            lines = _lines(file, text)
            head = [*itertools.islice(lines, _HEAD_LINES)]
            lines = itertools.chain(head, lines)
            if file.suffix == "jsonl":
                yield "\t", _from_json(file, lines)
            elif file.suffix == "arff" or any(line.lstrip().lower().startswith("@relation") for line in head):
                yield ",", _from_arff(file, lines)
            else:
                separator = _guess_separator(head)
                yield separator, _rows(file, lines, separator, _spaces_between_cells(head))


def number_in(cell: str) -> float | None:
    """Return the number that a cell holds, or None. It may have a decimal comma."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def require_decoded(file: File, cell: str) -> str:
    """Return the cell with plain spaces. Undecodable bytes could make two names one, so they are refused."""
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise LenetError(
            f"{file} holds {cell[:40]!r}, which is not UTF-8; name its code page, as in "
            f"{flag('encoding', 'cp1252')} for Excel's in western Europe"
        )
    return " ".join(cell.replace("\0", "").split())


def _lines(file: File, text: io.TextIOWrapper) -> Iterator[str]:
    """Yield the lines of a file, and refuse one that is too long or has too many."""
    bounded_lines = iter(lambda: text.readline(MAX_ROW_CHARACTERS), "")
    for number, line in enumerate(bounded_lines, 1):
        if len(line) == MAX_ROW_CHARACTERS:
            raise LenetError(
                f"{file}: row {number:,} is past the limit of {MAX_ROW_CHARACTERS:,} characters; "
                "use smaller images"
            )
        if number == _MANY_LINES:
            _require_few_enough_lines(file)
        yield line.removeprefix("\ufeff")


def _require_few_enough_lines(file: File) -> None:
    """Count the lines without parsing them, which is a hundred times as fast."""
    line_feeds = carriage_returns = 0
    with open_data(file) as stream:
        while block := stream.read(_BLOCK):
            codes = np.frombuffer(block, np.uint8)
            line_feeds += int(np.count_nonzero(codes == ord("\n")))
            carriage_returns += int(np.count_nonzero(codes == ord("\r")))
            if max(line_feeds, carriage_returns) > MAX_IMAGES:
                raise LenetError(f"{file} is past the limit of {MAX_IMAGES:,} rows; use a part of it")


def _unquoted_lines(head: list[str]) -> list[str]:
    """Return the lines that are not empty, with a letter in place of each quoted cell."""
    text = re.sub(r'(?<![^\s,;|])"[^"]*("|$)', "q", "".join(head))
    return [line for line in text.split("\n") if line.strip()]


def _guess_separator(head: list[str]) -> str:
    """Return the separator that most lines have equally often, or else a space."""
    lines = _unquoted_lines(head)
    agreeing_lines = {}
    for separator in _SEPARATORS:
        lines_by_count = Counter(line.count(separator) for line in lines if separator in line)
        is_in_most_lines = 2 * lines_by_count.total() > len(lines)
        is_in_a_wide_row = max(lines_by_count, default=0) > _HEAD_LINES
        if is_in_most_lines or is_in_a_wide_row:
            agreeing_lines[separator] = max(lines_by_count.values())
    return max(agreeing_lines, key=agreeing_lines.__getitem__, default=" ")


def _spaces_between_cells(head: list[str]) -> Callable[[str], list[str]]:
    """Return how to split a line of a table that has only spaces between its cells."""
    lines = _unquoted_lines(head)
    with_numbers = sum(map(_has_several_numbers, lines))
    if 2 * with_numbers >= len(lines):
        return str.split
    lined_up = sum(len(_WIDE_GAP.split(line.strip())) > 2 for line in lines)
    if 2 * lined_up > len(lines):
        return lambda line: _WIDE_GAP.split(line.strip())
    return lambda line: line.split(None, 1)  # a name, and a label such as Boeing 707


def _has_several_numbers(line: str) -> bool:
    """Tell whether at least two of the eight words after a line's first are numbers."""
    numbers = [word for word in line.split()[1:9] if NUMBER.fullmatch(word)]
    return len(numbers) > 1


def _rows(
    file: File,
    lines: Iterator[str],
    separator: str,
    split_at_spaces: Callable[[str], list[str]] = str.split,
    first: int = 1,
) -> Iterator[Row]:
    for number, line in enumerate(lines, first):
        if '"' in line:
            line = _joined(_quoted_cells(file, number, itertools.chain([line], lines), separator))
        elif separator == " ":
            line = "\t".join(split_at_spaces(line.replace("\t", " ")))
        elif separator != "\t":
            line = line.replace("\t", " ").replace(separator, "\t")
        line = line.rstrip("\t\n \xa0\x1a")
        if line:
            yield Row(number, line)


def _quoted_cells(file: File, number: int, lines: Iterator[str], separator: str) -> list[str]:
    """Parse one row that has quotes. A quoted cell may go on for several lines."""
    # csv takes an open quote at the end of a file as closed. The None makes it fail there instead.
    guarded: Iterator[Any] = itertools.chain(lines, [None])
    try:
        return next(csv.reader(guarded, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise LenetError(f"{file}: row {number:,} has a quote that is never closed; correct it") from None


def _joined(cells: Iterable[object]) -> str:
    return "\t".join(" ".join(str(cell).split()) for cell in cells)


def _from_json(file: File, lines: Iterator[str]) -> Iterator[Row]:
    """Yield the rows of a JSON Lines file. The keys of its first record are the header."""
    keys: list[str] = []
    for number, line in enumerate(lines, 1):
        try:
            record = dict(json.loads(line.strip() or "{}"))
        except (ValueError, TypeError, RecursionError):
            raise LenetError(f"{file}: row {number:,} is no JSON object; correct or remove it") from None
        if not record:
            continue
        if not keys:
            keys = list(record)
            yield Row(number, _joined(keys))
        values = map(record.get, keys)
        yield Row(number, _joined("" if value is None else value for value in values))


def _from_arff(file: File, lines: Iterator[str]) -> Iterator[Row]:
    """Yield the rows of Weka's ARFF. The names of its attributes are the header."""
    header = [*itertools.takewhile(lambda line: line.strip().lower() != "@data", lines)]
    attributes = filter(None, map(_ATTRIBUTE.match, header))
    yield Row(len(header), _joined(match[1].strip("'\"") for match in attributes))
    body = ("" if line.lstrip().startswith("%") else line.replace("'", '"') for line in lines)
    for row in _rows(file, body, ",", first=len(header) + 2):
        if row.text.lstrip().startswith("{"):
            raise LenetError(f"{file} is sparse ARFF; save it with Weka's SparseToNonSparse filter")
        yield row
