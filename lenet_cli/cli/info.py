"""`lenet-train info`: a dry run, which shows the data, the recipe and the model; or a saved network."""

from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, json_option, option, print_json, quiet_option, shared
from lenet_cli.config.flags import DATA_FLAGS, FLAGS, SIZING, Settings, check_flags
from lenet_cli.system.paths import user_path

if TYPE_CHECKING:
    from lenet_cli.training.plan import Plan

MAIN_FLAGS = "data_dir", "preset", "model", "weights_dir", "checkpoint"
EPILOG = """\
It takes every flag of a training run, and shows what that run would do.
Without --save_data, --weights_dir and --checkpoint name a saved network to show.

Examples:
  lenet-train info                     The weights in this folder, or else LeNet
  lenet-train info --model=best
  lenet-train info --checkpoint=run.safetensors
  lenet-train info --data_dir=photos   Its splits, classes, unused files and recipe
"""


@click.command(cls=Command, epilog=EPILOG, main_flags=MAIN_FLAGS)
@shared(*FLAGS)
@option("plot", str, "Accepted, as by a training run. Nothing is drawn.", metavar="FILE")
@json_option
@quiet_option
def command(json: bool | None, plot: str | None, **given: Any) -> None:
    """Show what a run with these flags would do, without training; or show a saved network."""
    from lenet_cli.cli import info_tables
    from lenet_cli.cli.stored import data_flags, stored_start
    from lenet_cli.data.sources import requested_metadata
    from lenet_cli.training.overview import describe_training
    from lenet_cli.training.solvers import make_solver

    flags = check_flags(given)
    about_run: dict[str, Any] = {}
    lines: list[str] = []
    if _names_saved_network(flags):
        start = stored_start(flags)
        requested_metadata(data_flags(flags), start.metadata)  # refuses another size
        weights = start.network()
        has_values = True
        if any(name in DATA_FLAGS and name not in SIZING for name in flags):
            plan = _dry_run(_only_testing(flags))
            weights = plan.weights
            about_run = {"data": info_tables.about_data(plan)}
        assert weights
        precision = flags.get("precision", weights.metadata.precision)
    else:
        plan = _dry_run(flags)
        weights = plan.weights
        precision = plan.config.precision
        has_values = plan.start.has_trained
        lines = describe_training(plan, make_solver(plan))
        about_run = info_tables.about_run(plan)

    about_model = info_tables.about_model(weights, precision, has_values=has_values)
    if json:
        print_json(about_model | about_run)
    else:
        click.echo(info_tables.as_text(about_model, about_run.get("data"), lines))


def _dry_run(flags: Settings) -> "Plan":
    from lenet_cli.distributed.ranks import Ranks
    from lenet_cli.training.setup import set_up

    return set_up(flags, Ranks(), dry_run=True)


def _names_saved_network(flags: Settings) -> bool:
    """Tell whether the flags ask about a saved network, and not about a run that would write one."""
    from lenet_cli.storage.weight_files import is_described

    if any(flags.get(name) for name in ("save_data", "pretrained", "init_from", "resume")):
        return False
    others = flags.keys() - {"weights_dir", "checkpoint", "precision"}
    if "checkpoint" in flags and others and not user_path(flags["checkpoint"]).exists():
        return False
    if "weights_dir" in flags or "checkpoint" in flags:
        return True
    return not others and (is_described(user_path(".")) or user_path("conv1.bin").exists())


def _only_testing(flags: Settings) -> dict[str, Any]:
    """Return the flags of a run that only tests the saved network."""
    kept = {name: value for name, value in flags.items() if name in (*DATA_FLAGS, "model")}
    path = flags.get("checkpoint") or flags.get("weights_dir", ".")
    return kept | {"pretrained": True, "weights_dir": path, "iterations": 0}
