"""A bar for a job that turns out to be long, in a terminal or a notebook."""

import logging
import sys
from typing import Any

SECONDS = 2.0  # before it appears


def progress(doing: str, things: str, total: int | None = None) -> Any:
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
