"""The flags that name a saved network, and finding its test set."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lenet_cli.cli.command import option
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import MODEL, SOURCES, Options, checked

if TYPE_CHECKING:
    from lenet_cli.datasets.dataset import Dataset
    from lenet_cli.model.weights import Weights
    from lenet_cli.storage.checkpoint import Checkpoint


def stored_options(callback: Callable[..., Any]) -> Callable[..., Any]:
    callback = option("checkpoint", str, "Take the network from a checkpoint.", MODEL, metavar="FILE")(
        callback
    )
    return option("weights_dir", str, "The folder of the .bin files. [.]", MODEL, metavar="DIR")(callback)


def load_stored(given: dict[str, Any], layer_list: str = "lenet") -> "Weights":
    """`given` are checked flags. `layer_list` is what bare `.bin` files are taken for."""
    from lenet_cli.storage.weight_files import load_weights
    from lenet_cli.system.paths import user_path

    if checkpoint := _checkpoint(given):
        return checkpoint.weights
    return load_weights(user_path(given.get("weights_dir", ".")), layer_list)


def _checkpoint(given: dict[str, Any]) -> "Checkpoint | None":
    from lenet_cli.storage.checkpoint import load_checkpoint
    from lenet_cli.system.paths import user_path

    if "checkpoint" in given and "weights_dir" in given:
        raise LenetError("--weights_dir and --checkpoint both name the network; leave one out")
    return load_checkpoint(user_path(given["checkpoint"])) if "checkpoint" in given else None


def load_test_set(given: dict[str, Any]) -> tuple["Weights", "Dataset"]:
    """The network, and the test set that a run with the same data flags would use."""
    from lenet_cli.training.plan import make_plan

    data, weights = {name: given[name] for name in SOURCES if name in given}, None
    if checkpoint := _checkpoint(given):  # it knows its own data. Bare files take the size of the images.
        weights, stored = checkpoint.weights, checked(checkpoint.options)
        data = data or {name: stored[name] for name in SOURCES if name in stored}
    options = Options(pretrained=True, iterations=0, weights_dir=given.get("weights_dir", "."), **data)
    plan = make_plan(options, weights=weights)
    assert plan.test
    return plan.weights, plan.test
