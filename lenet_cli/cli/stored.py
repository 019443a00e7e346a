"""The flags that name a saved network, and its data."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lenet_cli.cli.command import option
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.options import DATA_FLAGS, MODEL, SOURCES, checked

if TYPE_CHECKING:
    from lenet_cli.datasets.sources import Sources
    from lenet_cli.model.weights import Weights
    from lenet_cli.storage.starting_point import StartingPoint


def stored_options(callback: Callable[..., Any]) -> Callable[..., Any]:
    callback = option("checkpoint", str, "Take the network from a checkpoint.", MODEL, metavar="FILE")(
        callback
    )
    return option("weights_dir", str, "The folder of the .bin files. [.]", MODEL, metavar="DIR")(callback)


def stored_start(given: dict[str, Any]) -> "StartingPoint":
    """`given` are checked flags."""
    from lenet_cli.storage.starting_point import StartingPoint

    if "checkpoint" not in given:
        return StartingPoint.from_folder(user_path(given.get("weights_dir", ".")), given.get("model"))
    if "weights_dir" in given:
        raise LenetError("--weights_dir and --checkpoint both name the network; leave one out")
    return StartingPoint.from_checkpoint(user_path(given["checkpoint"]))


def load_stored(given: dict[str, Any]) -> "Weights":
    weights = stored_start(given).network()
    assert weights
    return weights


def data_flags(given: dict[str, Any], start: "StartingPoint") -> "Sources":
    """A checkpoint knows its own data."""
    from lenet_cli.datasets.sources import Sources

    if start.checkpoint and not given.keys() & set(SOURCES):
        given = checked(start.checkpoint.options) | given
    return Sources(**{name: given[name] for name in DATA_FLAGS if name in given})
