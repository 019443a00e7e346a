"""The table of the runs' final results, which `plot` prints."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lenet_cli.cli.terminal import table
from lenet_cli.storage.log_file import Columns


def _last(values: NDArray[np.float64]) -> float:
    return float(values[-1])


def _final_mean(values: NDArray[np.float64]) -> float:
    """Average the last tenth of the values, since those of a single batch are mostly noise."""
    count = math.ceil(len(values) / 10)
    return float(values[-count:].mean())


# Each has its heading, the log's column, the function that sums that up, and the number's format.
_FIGURES: tuple[tuple[str, str, Callable[[NDArray[np.float64]], float], str], ...] = (
    ("steps", "step", _last, ",.0f"),
    ("epochs", "epoch", _last, ",.2f"),
    ("seconds", "seconds", _last, ",.2f"),
    ("loss", "loss", _final_mean, ".4f"),
    ("error", "training_error", _final_mean, ".2%"),
    ("validation loss", "validation_loss", _last, ".4f"),
    ("validation error", "validation_error", _last, ".2%"),
    ("lowest", "validation_error", min, ".2%"),
)


def results_table(runs: dict[str, Columns]) -> str:
    """Return a table with a row for each named history. A figure that was never measured is a dash."""
    rows = [["run", *(heading for heading, *_ in _FIGURES)]]
    for name, history in runs.items():
        row = [name]
        for _, column, summarise, number_format in _FIGURES:
            measured = history[column][~np.isnan(history[column])]
            row.append(format(summarise(measured), number_format) if len(measured) else "-")
        rows.append(row)
    return table(rows)
