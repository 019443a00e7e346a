"""CSV files that keep names as they are, and are safe to open in a spreadsheet."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_FORMULA = r"(?![-+]\d+(\.\d+)?\Z)[-+=@\t\r]"  # how a formula starts; a signed number is not one
# Spreadsheets may also end a cell at a semicolon or a tab, and a row at a lone carriage return.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')
_BEFORE_FORMULA = re.compile(rf"(?:^|(?<=[;\t\r\n]))(?={_FORMULA})")


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Return rows as CSV in UTF-8. Give a file's name as a Path, so that it stays a valid path."""
    lines = (",".join(_quoted(_harmless(cell)) for cell in row) + "\n" for row in rows)
    return "".join(lines).encode(errors="surrogateescape")


def _harmless(cell: object) -> str:
    """Keep a spreadsheet from running a name such as =1+1. A path stays one that leads to its file."""
    text = str(cell)
    if isinstance(cell, Path):
        return os.curdir + os.sep + text if re.match(_FORMULA, text) else text
    return _BEFORE_FORMULA.sub("'", text)


def _quoted(text: str) -> str:
    """Quote a cell if it needs that. Before Python 3.13, the csv module leaves a carriage return bare."""
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
