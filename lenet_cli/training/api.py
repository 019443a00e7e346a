"""Training from Python."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lenet_cli.datasets.arrays import as_array
from lenet_cli.datasets.formats.stored import Stored
from lenet_cli.datasets.names import Split
from lenet_cli.inference.network import Network, weights_of
from lenet_cli.system.errors import LenetError
from lenet_cli.training import events
from lenet_cli.training.bar import Bar
from lenet_cli.training.options import SOURCES
from lenet_cli.training.ranks import join_ranks
from lenet_cli.training.run import Result, run


class Status(NamedTuple):
    """What a callback sees. The loss and the training error are means over the steps since its last call."""

    step: int
    epoch: float
    loss: float
    training_error: float
    validation_error: float | None  # None, unless this step ended with a validation
    validation_loss: float | None


def train(
    training: tuple[ArrayLike, ArrayLike] | None = None,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    network: Network | None = None,
    callback: Callable[[Status], object] | None = None,
    progress: bool = False,
    **flags: Any,
) -> Result:
    """Do what the command does, with its flags as keywords.

    `training` and `test` are (images, labels) pairs. With either, no data is read from files.
    `network` is one to go on from, which stays as it is. `callback` is called a few times a second and after
    each validation, and stops the run by returning True. `progress` shows a bar.
    """
    with join_ranks().failing_together(), closing(Bar(stays=True)) as bar:
        if not (network is None or isinstance(network, Network)):
            raise LenetError(
                "network is no Network; give result.network, or name saved weights with init_from"
            )
        if not (callback is None or callable(callback)):
            raise LenetError("callback is no function; give one that takes one argument")
        arrays, steps_per_epoch = _arrays({"training": training, "test": test}, flags), 1

        def listen(event: events.Event) -> bool:
            nonlocal steps_per_epoch
            if progress and join_ranks().rank == 0:
                bar.show(event)
            if isinstance(event, events.Training):
                steps_per_epoch = event.steps_per_epoch
            if not (callback and isinstance(event, events.Progress)):
                return False
            means = float(event.losses.mean()), float(event.errors.mean())
            answer = callback(
                Status(
                    event.step,
                    event.step / steps_per_epoch,
                    *means,
                    event.validation_error,
                    event.validation_loss,
                )
            )
            return answer is True or answer is np.True_  # what a lambda happens to return stops nothing

        return run(flags, listen, arrays, network=weights_of(network) if network else None)


def _arrays(pairs: dict[str, Any], flags: dict[str, Any]) -> dict[Split, Stored]:
    for name, pair in pairs.items():
        if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise LenetError(f"{name} is no pair; give (images, labels), or name files with keywords")
    arrays: dict[Split, Stored] = {
        "train" if name == "training" else "test": Stored(
            as_array(pair[0], f"the {name} arrays", "images", "buif"), pair[1]
        )
        for name, pair in pairs.items()
        if pair
    }
    if arrays and (named := [name for name in SOURCES if flags.get(name)]):
        raise LenetError(f"arrays and {named[0]} both give the data; leave one out")
    return arrays
