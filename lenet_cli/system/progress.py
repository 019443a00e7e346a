"""A bar for a job that turns out to be long, in a terminal or a notebook."""

import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

SECONDS = 2.0  # how long a job must take before its bar appears


def progress(doing: str, things: str, total: int | None = None) -> Any:
    """Return a tqdm bar with the title `doing`, which counts in units of `things`."""
    from tqdm import tqdm

    is_quiet = not logging.getLogger("lenet_cli").isEnabledFor(logging.INFO)
    is_watched = "ipykernel" in sys.modules or (sys.stderr.isatty() and not is_quiet)
    title = "".join(filter(str.isprintable, doing))[-40:]
    return tqdm(
        desc=title,
        total=total,
        unit=f" {things}",
        unit_scale=True,
        delay=SECONDS,
        leave=False,
        disable=not is_watched,
    )


def above_progress() -> AbstractContextManager[object]:
    """Return a context to print in, so that a line does not run into a bar in the same terminal."""
    from tqdm import tqdm

    shares_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    context: AbstractContextManager[object] = tqdm.external_write_mode() if shares_terminal else nullcontext()
    return context
