"""Keeping a run's work safe: the checkpoint and the log that were asked for, and a rescue copy.

The rescue copy is a checkpoint in the user's cache. It is deleted once the network is safe elsewhere.
"""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.config.flags import Config
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Best, Checkpoint, CheckpointFile
from lenet_cli.system.atomic import PRIVATE, private_cache_folder
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag, training_flags
from lenet_cli.system.paths import user_path
from lenet_cli.training.history import History, Timer
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)

RESCUE_SECONDS = 10.0  # a run that has trained for this long gets a rescue copy
MOST_RESCUE_BYTES = 10**9  # for all rescue copies together. The newest stays, whatever its size.
INTERRUPTED = "interrupted.safetensors"  # the checkpoint of an interrupted run with only --save_data


class TrainState(NamedTuple):
    """Everything that changes during a run."""

    step: int
    network: Weights  # the run's result, if it ended at this step
    live: NDArray[np.float32]  # the parameters that training goes on from, without the frozen ones
    moments: NDArray[np.float32]  # the optimizer's state
    best: Best | None

    @classmethod
    def without_steps(cls, network: Weights) -> Self:
        """Return the state of a run that takes no steps, and so has no optimizer state."""
        live = network.parameters[network.model.trainable_span]
        no_moments = np.empty((0, len(live)), np.float32)
        return cls(step=0, network=network, live=live, moments=no_moments, best=None)


class CheckpointManager:
    """Writes a run's checkpoints and log. An output that fails is noted in `failures`, and stops no other.

    Every rank has a manager, but only the manager of rank 0 writes files.
    """

    def __init__(self, plan: Plan, *, writes: bool) -> None:
        config = plan.config
        self._plan = plan
        self._writes = writes
        self.interval = config.checkpoint_every if config.checkpoint else None  # steps between checkpoints
        self.failures: list[LenetError] = []
        log_path = user_path(config.log) if config.log and writes else None
        self.history = History(plan, log_path)
        self._file: CheckpointFile | None = None
        self._rescue: CheckpointFile | None = None
        if config.checkpoint and writes:
            path = user_path(config.checkpoint)
            is_resumed = config.resume is not None and path.resolve() == user_path(config.resume).resolve()
            self._file = CheckpointFile(path, is_ours=is_resumed)
        self._latest: TrainState | None = None  # the last state that is worth going on from
        self._is_in_file = False  # whether the checkpoint file has the final state
        self._needs_rescue = False  # whether the final state is worth a rescue copy
        self._is_cut_short = False
        self._has_warned = False
        self.start_clock()

    def start_clock(self) -> None:
        """Start to count the training time, which decides whether a rescue copy is written."""
        self._began = time.monotonic()
        self._timer = Timer(RESCUE_SECONDS)

    @property
    def is_worth_saving(self) -> bool:
        """Tell whether the user has asked for the network, or the run has taken long."""
        config = self._plan.config
        return bool(config.checkpoint or config.save_data) or time.monotonic() - self._began > RESCUE_SECONDS

    @property
    def is_rescue_due(self) -> bool:
        return self._timer.is_due

    def remember(self, state: TrainState) -> None:
        """Keep a state in memory, to fall back on if the run diverges."""
        self._latest = state

    def save(self, state: TrainState) -> None:
        """Write the checkpoint in the middle of a run, which goes on even if that fails."""
        if self._file:
            try:
                self._file.save(self._checkpoint(state), is_last=False)
            except LenetError as error:
                self._warn_once(f"{error}. Training goes on")

    def save_rescue_copy(self, state: TrainState) -> None:
        """Write the rescue copy. The first time, tell the user how to resume from it."""
        if not self._writes:
            return
        is_first = self._rescue is None
        with self._timer.timing():
            path = self._write_rescue_copy(state)
        if is_first and path:
            log.info("If this run is cut short, continue with %s", _resume_flags(self._plan.config, path))

    def finish(self, state: TrainState | None, *, is_cut_short: bool = False) -> None:
        """Write the final checkpoint and the log. A run that has diverged has no final state."""
        config = self._plan.config
        self._latest = state or self._latest
        self._needs_rescue = self.is_worth_saving or state is None
        self._is_cut_short = is_cut_short
        with self.attempt():
            if is_cut_short and config.save_data and self._writes and not self._file:
                self._file = CheckpointFile(user_path(config.weights_dir) / INTERRUPTED, takes_free_name=True)
            if self._file and state:
                self._file.save(self._checkpoint(state), is_last=True)
                self._is_in_file = True
                if is_cut_short:
                    advice = _resume_flags(config, self._file.path)
                    log.warning("stopped after step %d; continue with %s", state.step, advice)
        with self.attempt():
            self.history.save()
        if is_cut_short:
            self.close(is_saved=False)
            for failure in self.failures:
                log.warning("%s", failure)

    def replace_network(self, network: Weights) -> None:
        """Put the calibrated network into the final state, and write the checkpoint again."""
        if self._latest:
            self._latest = self._latest._replace(network=network)
            if self._file and self._is_in_file:
                with self.attempt():
                    self._file.save(self._checkpoint(self._latest), is_last=True)

    def close(self, *, is_saved: bool) -> None:
        """Delete the rescue copy if the network is in a checkpoint or `is_saved`. Otherwise update it."""
        if self._is_in_file or is_saved:
            if self._rescue:
                with suppress(OSError):
                    self._rescue.path.unlink()
            return
        path = None
        if self._latest and self._writes and self._needs_rescue:
            path = self._write_rescue_copy(self._latest)
        if path:
            level = logging.WARNING if self.failures or self._is_cut_short else logging.INFO
            advice = self._rescue_advice(path)
            log.log(level, "the network was not saved, so it is kept in the cache; %s", advice)
        elif self._rescue:
            advice = self._rescue_advice(self._rescue.path)
            log.warning("an earlier state of the run is kept in the cache; %s", advice)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Run the `with` block. If it raises a `LenetError`, add that to `failures` and go on."""
        try:
            yield
        except LenetError as error:
            self.failures.append(error)

    def _checkpoint(self, state: TrainState) -> Checkpoint:
        plan = self._plan
        return Checkpoint(
            weights=plan.with_manifest(state.network),
            live=state.live,
            moments=state.moments,
            step=state.step,
            planned_steps=plan.iterations,
            options=plan.checkpoint_flags,
            data_fingerprint=plan.data_fingerprint,
            prepares_training=plan.prepares_training,
            best=state.best,
            history=self.history.up_to(state.step),
            left_out=plan.splits.left_out,
        )

    def _write_rescue_copy(self, state: TrainState) -> Path | None:
        """Write the rescue copy and return its path, or None if it cannot be written."""
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(2)}.safetensors"
        try:
            rescue = self._rescue or CheckpointFile(private_cache_folder("runs") / name, mode=PRIVATE)
            rescue.save(self._checkpoint(state), is_last=True)
        except LenetError as error:
            self._warn_once(f"no rescue copy of this run can be kept: {error}")
            return None
        self._rescue = rescue
        _delete_oldest_copies(rescue.path, protected_paths=self._sources_of_run())
        return rescue.path

    def _sources_of_run(self) -> list[Path]:
        """Return the files that the run started from, which may be rescue copies themselves."""
        config = self._plan.config
        return [user_path(name).resolve() for name in (config.init_from, config.resume) if name]

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            log.warning("%s", message)
        self._has_warned = True

    def _rescue_advice(self, path: Path) -> str:
        finishing = _resume_flags(self._plan.config, path, saves=True)
        return f"start from it with {flag('init_from', path)}, or finish and save it with {finishing}"


def _resume_flags(config: Config, checkpoint: Path, *, saves: bool = False) -> str:
    """Return the flags that resume a run: `--resume`, and those that a checkpoint does not store."""
    flags: dict[str, object] = {"resume": checkpoint}
    if saves or config.save_data:
        flags["save_data"] = True
    for name in ("weights_dir", "log", "split_dense"):
        if getattr(config, name) != getattr(Config, name):
            flags[name] = getattr(config, name)
    return training_flags(flags)


def _delete_oldest_copies(newest: Path, protected_paths: list[Path]) -> None:
    """Delete old rescue copies, until the rest take at most `MOST_RESCUE_BYTES`."""
    with suppress(OSError):
        copies = newest.parent.glob("*.safetensors*")
        others = [path for path in copies if path != newest and path.resolve() not in protected_paths]
        room = MOST_RESCUE_BYTES - newest.stat().st_size
        for path in sorted(others, key=lambda path: path.stat().st_mtime, reverse=True):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()
