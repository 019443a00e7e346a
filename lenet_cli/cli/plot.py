"""`lenet-train plot`: the curves of several runs, laid over each other."""

import click

from lenet_cli.cli.command import Command, flag_files, option, quiet_option
from lenet_cli.system.errors import LenetError

MOST_RUNS = 10  # as many as there are colours
EPILOG = """\
Example:
  lenet-train --preset=fast --validation=0.1 --log=a.csv
  lenet-train --preset=fast --validation=0.1 --log=b.csv --learning_rate=0.01
  lenet-train plot a.csv b.csv --output=runs.png
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("logs", nargs=-1, metavar="LOG...")
@option("output", str, "The PNG file to write.", metavar="FILE")
@quiet_option
def command(logs: tuple[str, ...], output: str | None) -> None:
    """Draw the loss, the error and the learning rate from files that --log wrote."""
    from lenet_cli.cli import plots
    from lenet_cli.storage.log_file import by_column, read_log
    from lenet_cli.storage.outputs import check_outputs
    from lenet_cli.system.paths import user_path

    if not (logs and output):
        raise LenetError("plot needs logs and --output; try: lenet-train plot a.csv b.csv --output=runs.png")
    if len(logs) > MOST_RUNS:
        raise LenetError(f"{len(logs)} logs are too many to tell apart; name at most {MOST_RUNS}")
    picture = plots.prepare(output, "--output")
    check_outputs([picture], [*flag_files(), *map(user_path, logs)])
    runs = {name: by_column(read_log(user_path(name))) for name in logs}
    if empty := [name for name, history in runs.items() if not len(history["step"])]:
        raise LenetError(f"{empty[0]} has no steps; leave it out")
    plots.draw_curves(runs, picture)
