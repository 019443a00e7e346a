"""`lenet-train`, with no command: train, save and test."""

from typing import Any

import click

from lenet_cli import __version__
from lenet_cli.cli.command import Command, flag_files, json_option, option, quiet_option, shared
from lenet_cli.config.flags import FLAGS

MAIN_FLAGS = (
    *("data_dir", "dataset", "preset", "model", "epochs", "learning_rate"),
    *("validation", "save_data", "weights_dir", "plot"),
)
EPILOG = """\
Other commands, each with its own --help:
  evaluate  Error, precision, recall and confusions of saved weights.
  predict   Read pictures, written numbers and unlabelled files.
  export    Write a page to draw on, ONNX, safetensors or C.
  plot      Lay the curves of several runs over each other.
  info      Show a model's shapes, ops and weights.
  check     Test this machine's back ends.

Flags may be spelled as for gflags: -flag, --flag value, --noflag, --flagfile=FILE,
--fromenv=a,b, --tryfromenv=a,b and --undefok=a,b.

Examples:
  lenet-train                                   The original sample's run
  lenet-train --preset=fast --save_data         Under 1% error in seconds
  lenet-train --preset=sprint                   Under 1% in about a second
  lenet-train --pretrained --iterations=0       Test the saved weights
  lenet-train --preset=cifar --dataset=cifar10  CIFAR-10 in about a minute
  lenet-train --data_dir=pets                   Choose a recipe for the images in pets/<class>/
  lenet-train --resume=run.safetensors          Continue from --checkpoint
"""


@click.command(cls=Command, epilog=EPILOG, main_flags=MAIN_FLAGS)
@shared(*FLAGS)
@option("plot", str, "Draw the losses, errors and rate as a PNG.", metavar="FILE")
@json_option
@quiet_option
@option("version", bool, "Print the version, and stop.")
def command(json: bool | None, plot: str | None, version: bool | None, **flags: Any) -> None:
    """Train a small convnet and report its test error. With no data given, it learns MNIST."""
    if version:
        click.echo(f"lenet-train {__version__}")
        return
    from lenet_cli.cli.report import Report
    from lenet_cli.distributed.ranks import join_ranks
    from lenet_cli.training.run import run

    ranks = join_ranks()
    saves = bool(plot) or any(flags[name] for name in ("save_data", "checkpoint", "resume", "log"))
    with (
        ranks.failing_together(),
        Report(as_json=bool(json), speaks=ranks.rank == 0, saves=saves) as report,
    ):
        drawings = {}
        if plot is not None and ranks.rank == 0:
            from lenet_cli.cli import plots

            picture = plots.prepare(plot)
            drawings[picture] = lambda history: plots.draw_curves({"": history}, picture)
        run(flags, report.show, other_inputs=flag_files(), plots=drawings, keeps_network=False)
    if report.failure:
        raise report.failure
