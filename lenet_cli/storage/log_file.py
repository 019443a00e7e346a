"""A run's history as CSV: a row for each step. A cell is empty where nothing was measured."""

import math
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File, naming_failures
from lenet_cli.data.formats.rows import number_in, open_rows
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# Scripts count on this order, so a new column goes last.
COLUMNS = "step", "loss", "rate", "validation_error", "training_error", "validation_loss", "epoch", "seconds"
HEADER = ",".join(COLUMNS) + "\n"

Columns: TypeAlias = dict[str, NDArray[Any]]  # a history by the names of its columns


def as_lines(rows: NDArray[np.float64]) -> str:
    """Format a (steps, COLUMNS) array as lines of CSV. NaN becomes an empty cell."""
    lines = []
    for step, *values in rows.tolist():
        cells = ["" if math.isnan(value) else f"{value:.6g}" for value in values]
        lines.append(f"{step:.0f},{','.join(cells)}\n")
    return "".join(lines)


def by_column(rows: NDArray[np.float64]) -> Columns:
    """Split a (steps, COLUMNS) array into named columns. Only `step` becomes integers."""
    columns: Columns = dict(zip(COLUMNS, rows.T.copy(), strict=True))
    columns["step"] = rows[:, 0].astype(np.int64)
    return columns


def read_log(path: Path) -> NDArray[np.float64]:
    """Read a log as a (steps, COLUMNS) array, sorted by step. Only `step` and `loss` must be present."""
    file = File(path)
    values = array("d")
    with naming_failures(file), open_rows(file) as (_, rows):
        for row in rows:  # anything may come before the header
            names = [cell.lower().replace(" ", "_") for cell in row.cells]
            if {"step", "loss"} <= set(names):
                break
        else:
            raise LenetError(
                f"{path} has no columns named step and loss; name a file that {flag('log')} wrote"
            )
        for row in rows:
            values.extend(_parse_row(row.cells, names, where=f"{path}: row {row.number:,}"))
    table = np.array(values).reshape(-1, len(COLUMNS))
    return table[np.argsort(table[:, 0], kind="stable")]


def _parse_row(cells: Sequence[str], names: list[str], where: str) -> list[float]:
    """Return a row's value for each of COLUMNS. `names` is the file's header."""
    if any(cells[len(names) :]):
        raise LenetError(f"{where} has more cells than the header; correct or remove it")
    by_name = dict(zip(names, cells, strict=False))
    values = []
    for name in COLUMNS:
        cell = by_name.get(name, "")
        number = number_in(cell)
        if number is None and name != "step" and cell.lower() in ("", "nan", "na"):
            number = math.nan
        elif number is None or not math.isfinite(number) or (name == "step" and number % 1):
            raise LenetError(f"{where} has {cell[:40]!r} for its {name}; correct or remove it")
        values.append(number)
    return values
