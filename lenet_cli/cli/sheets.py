"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from lenet_cli.cli.terminal import printable


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        # A spreadsheet would run a name such as =1+1 as a formula.
        writer.writerow("'" * cell.startswith(("=", "+", "-", "@")) + cell for cell in map(printable, row))
    return text.getvalue().encode()
