"""CSV files that keep names as they are, and are safe to open in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)[-+=@\t\r]")  # a number is none


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(map(_harmless, row))
    return text.getvalue().encode(errors="surrogateescape")


def _harmless(cell: object) -> str:
    """A spreadsheet would run =1+1. A path stays one that leads to its file."""
    if not _FORMULA.match(text := str(cell)):
        return text
    return os.curdir + os.sep + text if isinstance(cell, Path) else "'" + text
