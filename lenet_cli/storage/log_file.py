"""A run's history as CSV: a row for each step. A cell is empty where nothing was measured."""

import math
from array import array
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File, naming_failures
from lenet_cli.data.formats.rows import number_in, open_rows
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# Scripts count on this order, so a new column goes last.
COLUMNS = "step", "loss", "rate", "validation_error", "training_error", "validation_loss", "epoch", "seconds"
HEADER = ",".join(COLUMNS) + "\n"

Columns: TypeAlias = dict[str, NDArray[Any]]  # a history by the names of its columns


def as_lines(rows: Array) -> str:
    """`rows` is (steps, COLUMNS), with NaN for an empty cell."""
    return "".join(
        ",".join([f"{step:.0f}", *("" if math.isnan(value) else f"{value:.6g}" for value in values)]) + "\n"
        for step, *values in rows.tolist()
    )


def by_column(rows: Array) -> Columns:
    return dict(zip(COLUMNS, rows.T.copy(), strict=True)) | {"step": rows[:, 0].astype(np.int64)}


def read_log(path: Path) -> Array:
    """Columns go by their names, so any but `step` and `loss` may be missing."""
    file, values, names = File(path), array("d"), []
    with naming_failures(file), open_rows(file) as (_, rows):
        for row in rows:
            names = [cell.lower().replace(" ", "_") for cell in row.cells]
            if {"step", "loss"} <= set(names):
                break
        else:
            raise LenetError(
                f"{path} has no columns named step and loss; name a file that {flag('log')} wrote"
            )
        for row in rows:
            cells = row.cells
            if any(cells[len(names) :]):
                raise LenetError(
                    f"{path}: row {row.number:,} has more cells than the header; correct or remove it"
                )
            named = dict(zip(names, cells, strict=False))
            for name in COLUMNS:
                number = number_in(cell := named.get(name, ""))
                if number is None and name != "step" and cell.lower() in ("", "nan", "na"):
                    number = math.nan
                elif number is None or not math.isfinite(number) or (name == "step" and number % 1):
                    raise LenetError(
                        f"{path}: row {row.number:,} has {cell[:40]!r} for its {name}; correct or remove it"
                    )
                values.append(number)
    table = np.array(values).reshape(-1, len(COLUMNS))
    return table[np.argsort(table[:, 0], kind="stable")]
