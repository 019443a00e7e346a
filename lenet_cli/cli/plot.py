"""`lenet-train plot`: the curves of several runs, laid over each other, and their final results."""

from typing import TYPE_CHECKING

import click

from lenet_cli.cli.command import Command, flag_files, option, quiet_option
from lenet_cli.system.errors import LenetError

if TYPE_CHECKING:
    from lenet_cli.storage.log_file import Columns

MOST_RUNS = 10  # as many as there are colours
X_COLUMNS = "step", "epoch", "seconds"
EPILOG = """\
Example:
  lenet-train --preset=fast --validation=0.1 --log=a.csv
  lenet-train --preset=fast --validation=0.1 --log=b.csv --learning_rate=0.01
  lenet-train plot a.csv b.csv --output=runs.png
  lenet-train plot a.csv b.csv --output=time.png --x=seconds
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("logs", nargs=-1, metavar="LOG...")
@option("output", str, "The PNG file to write.", metavar="FILE")
@option("x", str, f"The horizontal axis. One of {', '.join(X_COLUMNS)}. [step]", metavar="NAME")
@quiet_option
def command(logs: tuple[str, ...], output: str | None, x: str | None) -> None:
    """Draw the loss, the error and the learning rate from files that --log wrote, and list the results."""
    from lenet_cli.cli import plots
    from lenet_cli.cli.final_results import results_table
    from lenet_cli.storage.log_file import by_column, read_log
    from lenet_cli.storage.outputs import check_outputs
    from lenet_cli.system.paths import user_path

    if not (logs and output):
        raise LenetError("plot needs logs and --output; try: lenet-train plot a.csv b.csv --output=runs.png")
    if len(logs) > MOST_RUNS:
        raise LenetError(f"{len(logs)} logs are too many to tell apart; name at most {MOST_RUNS}")
    x = "step" if x is None else x
    if x not in X_COLUMNS:
        raise LenetError(f"--x: {x!r} is not known; choose from {', '.join(X_COLUMNS)}")
    picture = plots.prepare(output, "--output")
    check_outputs([picture], [*flag_files(), *map(user_path, logs)])
    runs = {name: by_column(read_log(user_path(name))) for name in logs}
    for name, history in runs.items():
        _require_column(name, history, x)
    plots.draw_curves(runs, picture, x)
    click.echo(results_table(runs))


def _require_column(name: str, history: "Columns", x: str) -> None:
    """Refuse a log that has no steps, or that lacks a value of `x` for any of them."""
    import numpy as np

    steps = len(history["step"])
    if not steps:
        raise LenetError(f"{name} has no steps; leave it out")
    missing = int(np.isnan(history[x]).sum())
    if missing:
        lack = f"no {x} column" if missing == steps else f"no {x} in {missing:,} of its {steps:,} rows"
        raise LenetError(f"--x={x}: {name} has {lack}; use --x=step, or train again with --log")
