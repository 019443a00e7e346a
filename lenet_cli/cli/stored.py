"""The flags that name a saved network, and its data."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lenet_cli.cli.command import option
from lenet_cli.config.flags import MODEL
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path

if TYPE_CHECKING:
    from lenet_cli.data.sources import Sources
    from lenet_cli.storage.starting_point import StartingPoint


def stored_options(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Add --weights_dir and --checkpoint to a command."""
    callback = option(
        "checkpoint",
        str,
        "Take the network from a checkpoint or a .safetensors export.",
        MODEL,
        metavar="FILE",
    )(callback)
    return option("weights_dir", str, "The folder of the .bin files. [.]", MODEL, metavar="DIR")(callback)


def stored_start(given: dict[str, Any]) -> "StartingPoint":
    """Load the network that the flags name. `given` must have been through `check_flags`."""
    from lenet_cli.storage.starting_point import StartingPoint

    if "checkpoint" in given and "weights_dir" in given:
        raise LenetError("--weights_dir and --checkpoint both name the network; leave one out")
    path = user_path(given.get("checkpoint") or given.get("weights_dir", "."))
    if "checkpoint" in given and not path.exists():
        raise LenetError(f"--checkpoint: there is no {path}; name a checkpoint or a .safetensors export")
    start = StartingPoint.at(path)
    start.require_model(given.get("model"))
    return replace(start, layer_list=given.get("model", start.layer_list))


def data_flags(given: dict[str, Any]) -> "Sources":
    """Return the data that the flags name."""
    from lenet_cli.data.sources import Sources

    return Sources.of(given)
