"""Text for a terminal: remarks on standard error, tables, and users' names made harmless."""

import logging
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

ESSENTIAL = logging.WARNING + 1  # the level of a line that --quiet keeps, and that is no warning

_logger = logging.getLogger("lenet_cli")
_PREFIXES = {logging.WARNING: "warning: ", logging.ERROR: "error: "}


def printable(text: object) -> str:
    """Escape control characters and undecodable bytes, so that a name cannot control the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = _PREFIXES.get(record.levelno, "") + printable(record.getMessage())
        if record.exc_info:
            text += "\n" + logging.Formatter().formatException(record.exc_info)
        bars = sys.modules.get("tqdm")  # if tqdm is not imported, there is no progress bar to clear first
        clear = bars.tqdm.external_write_mode(sys.stderr, nolock=True) if bars else nullcontext()
        with suppress(OSError), clear:  # a full log disk need not cost the run
            print(text, file=sys.stderr, flush=True)


def abandon_output() -> None:
    """Discard what is written to standard output from now on, so that a failed write does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def abandon_errors() -> None:
    """Discard what is written to standard error from now on."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def show_remarks(level: int) -> None:
    """Print the package's log messages on standard error, from this level up."""
    _logger.handlers = [_Handler()]
    _logger.propagate = False
    _logger.setLevel(level)


def be_quiet() -> None:
    """Show only warnings and errors from now on."""
    _logger.setLevel(max(_logger.level, logging.WARNING))


def is_quiet() -> bool:
    return not _logger.isEnabledFor(logging.INFO)


def result_line(errors: int, images: int, title: str = "Classification result") -> str:
    return f"{title}: {errors / images:.2%} error (used {images} images)"


def interval_line(interval: Sequence[float]) -> str:
    return "95% interval: {:.2%} to {:.2%}".format(*interval)


def recalls_line(results: Mapping[str, Any]) -> str:
    line = f"Balanced accuracy: {results['balanced_accuracy']:.2%}"
    if results["worst_recall"] == 1:
        return line
    worst = printable(results["worst_class"])
    return f"{line}. The worst class is {worst}, with {results['worst_recall']:.2%} recall"


def table(rows: list[list[str]], left: int = 1) -> str:
    """Format rows as a table. The first `left` columns are aligned left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        aligned = [
            cell.ljust(widths[index]) if index < left else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        ]
        lines.append("  ".join(aligned).rstrip())
    return "\n".join(lines)
