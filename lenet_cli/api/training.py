"""Training from Python."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lenet_cli.api.network import Network, weights_of
from lenet_cli.config.flags import SOURCES, check_flags
from lenet_cli.data.arrays import as_array
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.names import Split
from lenet_cli.distributed.ranks import join_ranks
from lenet_cli.model.weights import Weights
from lenet_cli.storage.log_file import Columns
from lenet_cli.system.errors import LenetError
from lenet_cli.training import events
from lenet_cli.training.progress_bar import Bar
from lenet_cli.training.run import run


@dataclass(frozen=True)
class Result(events.Results):
    """What `train` returns: the figures of `--json`, with the network and the history of the steps."""

    network: Network
    history: Columns = field(repr=False, compare=False)


class _Figures(NamedTuple):
    step: int
    epoch: float
    loss: float
    training_error: float
    validation_error: float | None  # None, unless this step ended with a validation
    validation_loss: float | None


class Status(_Figures):
    """What a callback sees. The loss and the training error are means over the steps since its last call."""

    _weights: Callable[[], Weights] | None = None

    @cached_property
    def network(self) -> Network:
        """A copy of the network as it stands."""
        if join_ranks().size > 1:
            raise LenetError("a callback cannot ask for the network under MPI; run one process")
        if not self._weights:
            raise LenetError(
                f"the run has gone on from step {self.step}; ask for the network in the callback"
            )
        weights = self._weights()
        copied = replace(
            weights,
            model=weights.model.frozen_through(None),
            parameters=weights.parameters.copy(),
            statistics=weights.statistics.copy(),
        )
        return Network(copied)


class _Caller:
    """Calls a callback when it is due, with the steps since its last call."""

    def __init__(self, callback: Callable[[Status], object], every: int, training: events.Training) -> None:
        self._callback = callback
        self._every = every  # steps between calls; 0 calls it after every chunk
        self._training = training
        self._waiting: list[events.Progress] = []  # the chunks since the last call

    def report(self, now: events.Progress) -> bool:
        """Note a chunk of steps, and call the callback if it is due. Return True if it stops the run."""
        self._waiting.append(now)
        if not self._is_due(now):
            return False
        losses_and_errors = np.hstack([(each.losses, each.errors) for each in self._waiting])
        loss, error = losses_and_errors.mean(axis=1).tolist()
        self._waiting = []
        epoch = now.step / self._training.steps_per_epoch
        status = Status(now.step, epoch, loss, error, now.validation_error, now.validation_loss)
        status._weights = now.network
        try:
            answer = self._callback(status)
        finally:
            status._weights = None
        return answer is True or answer is np.True_  # what a lambda happens to return stops nothing

    def _is_due(self, now: events.Progress) -> bool:
        ends_interval = not self._every or now.step % self._every == 0
        is_last = now.step >= self._training.iterations
        return ends_interval or is_last or now.validation_error is not None


def train(
    training: tuple[ArrayLike, ArrayLike] | None = None,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    *,
    network: Network | None = None,
    callback: Callable[[Status], object] | None = None,
    callback_every: int | None = None,
    progress: bool = False,
    **flags: Any,
) -> Result:
    """Train and test a network as `lenet-train` does, with the command's flags as keywords.

    `training` and `test` are (images, labels) pairs. With either, no data is read from files.
    `network` is a network to start from, which is not changed. `callback` is called a few times a second, or
    every `callback_every` steps, and after each validation. It stops the run by returning True.
    `progress` shows a progress bar.
    """
    with join_ranks().failing_together(), closing(Bar(stays=True)) as bar:
        _check_arguments(network, callback, callback_every)
        arrays = _arrays({"training": training, "test": test}, check_flags(flags))
        caller: _Caller | None = None
        every = int(join_ranks().from_first(callback_every or 0)[0])  # the ranks must pause together

        def listen(event: events.Event) -> bool:
            nonlocal caller
            if progress and join_ranks().rank == 0:
                bar.show(event)
            if callback and isinstance(event, events.Training):
                caller = _Caller(callback, every, event)
            return bool(caller and isinstance(event, events.Progress) and caller.report(event))

        weights = weights_of(network) if network else None
        finished = run(flags, listen, arrays=arrays, network=weights, report_every=every)
    return Result(**vars(finished.results), network=Network(finished.weights), history=finished.history)


def _check_arguments(network: Any, callback: Any, callback_every: Any) -> None:
    """Refuse arguments of `train` that have the wrong type."""
    if not (network is None or isinstance(network, Network)):
        raise LenetError("network is no Network; give result.network, or name saved weights with init_from")
    if not (callback is None or callable(callback)):
        raise LenetError("callback is no function; give one that takes one argument")
    is_step_count = isinstance(callback_every, Integral) and int(callback_every) > 0
    if not (callback_every is None or is_step_count):
        raise LenetError(f"callback_every: {callback_every!r} will not do; give a number of steps, from 1")


def _arrays(pairs: dict[str, Any], flags: dict[str, Any]) -> dict[Split, Stored]:
    """Return the (images, labels) pairs by their splits. Refuse them if the flags name files too."""
    given = {name: pair for name, pair in pairs.items() if pair is not None}
    for name, pair in given.items():
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise LenetError(f"{name} is no pair; give (images, labels), or name files with keywords")
    arrays: dict[Split, Stored] = {}
    for name, (images, labels) in given.items():
        split: Split = "train" if name == "training" else "test"
        arrays[split] = Stored(as_array(images, f"the {name} arrays", "images", "buif"), labels)
    named_files = [name for name in SOURCES if flags.get(name)]
    if arrays and named_files:
        raise LenetError(f"arrays and {named_files[0]} both give the data; leave one out")
    return arrays
