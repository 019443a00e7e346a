"""Making sure that no work is lost: the checkpoint and the log that were asked for, and a rescue copy.

The rescue copy is a checkpoint in the user's cache. It goes once the run's network is safe elsewhere.
"""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lenet_cli.config.flags import Config
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Best, Checkpoint, CheckpointFile
from lenet_cli.storage.outputs import numbered
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import claim_name
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import cache_folder, user_path
from lenet_cli.training.going_on import to_resume
from lenet_cli.training.history import History, Timer
from lenet_cli.training.plan import Plan

log = logging.getLogger(__name__)

RESCUE_SECONDS = 10.0  # of training, which are worth a rescue copy
MOST_RESCUE_BYTES = 10**9  # of all copies. The newest stays whatever its size.
INTERRUPTED = "interrupted.safetensors"  # the checkpoint of a run that was to save, and was given none


class Moment(NamedTuple):
    """What changes in a run."""

    step: int
    network: Weights
    live: Array
    moments: Array
    best: Best | None


class Keeper:
    """Only that of rank 0 `writes`. An output that fails is noted in `failures`, and stops no other."""

    def __init__(self, plan: Plan, writes: bool) -> None:
        config, self._plan, self._writes = plan.config, plan, writes
        self.failures: list[LenetError] = []
        self.history = History(
            plan.start.checkpoint, user_path(config.log) if config.log and writes else None
        )
        self._file: CheckpointFile | None = None
        self._rescue: CheckpointFile | None = None
        if config.checkpoint and writes:
            path = user_path(config.checkpoint)
            self._file = CheckpointFile(
                path, bool(config.resume) and path.resolve() == user_path(config.resume or "").resolve()
            )
        self._latest: Moment | None = None  # that is worth going on from
        self._is_safe = self._is_cut_short = self._is_worth_keeping = self._has_warned = False
        self.begin()

    def begin(self) -> None:
        self._began, self._timer = time.monotonic(), Timer(RESCUE_SECONDS)

    @property
    def has_stake(self) -> bool:
        config = self._plan.config
        return bool(config.checkpoint or config.save_data or time.monotonic() - self._began > RESCUE_SECONDS)

    @property
    def is_rescue_due(self) -> bool:
        return self._writes and self._timer.is_due

    def note(self, moment: Moment) -> None:
        """One with the best network so far, in case the run diverges."""
        self._latest = moment

    def write(self, moment: Moment, to_file: bool, to_rescue: bool) -> None:
        """In the middle of a run, which goes on whatever fails."""
        if to_file and self._file:
            try:
                self._file.save(self._checkpoint(moment), is_last=False)
            except LenetError as error:
                if not self._has_warned:
                    log.warning("%s. Training goes on", error)
                self._has_warned = True
        if to_rescue and self._writes:
            with self._timer.timing():
                if not self._rescue and (place := self._save_rescue(moment)):
                    log.info(
                        "If this run is cut short, continue with %s", to_resume(self._plan.config, place)
                    )
                elif self._rescue:
                    self._save_rescue(moment)

    def end(self, moment: Moment | None, is_cut_short: bool) -> None:
        """A run that has diverged has no last moment."""
        config, self._latest = self._plan.config, moment or self._latest
        self._is_worth_keeping, self._is_cut_short = self.has_stake or not moment, is_cut_short
        with self.attempt():
            if is_cut_short and config.save_data and self._writes and not self._file:
                self._file = CheckpointFile(claim_name(numbered(user_path(config.weights_dir) / INTERRUPTED)))
            if self._file and moment:
                self._file.save(self._checkpoint(moment), is_last=True)
                self._is_safe = True
                if is_cut_short:
                    log.warning(
                        "stopped after step %d; continue with %s",
                        moment.step,
                        to_resume(config, self._file.path),
                    )
        with self.attempt():
            self.history.save()
        if is_cut_short:
            self.close(is_saved=False)
            for failure in self.failures:
                log.warning("%s", failure)

    def amend(self, network: Weights) -> None:
        """The last one, once it has learnt its limits."""
        if self._latest and network.seen is not self._latest.network.seen:
            self._latest = self._latest._replace(network=network)
            if self._file and self._is_safe:
                with self.attempt():
                    self._file.save(self._checkpoint(self._latest), is_last=True)

    def close(self, is_saved: bool) -> None:
        """`is_saved`: the network is in its weight files."""
        if self._is_safe or is_saved:
            if self._rescue:
                with suppress(OSError):
                    self._rescue.path.unlink()
            return
        latest, config = self._latest, self._plan.config
        if latest and self._writes and self._is_worth_keeping and (place := self._save_rescue(latest)):
            level = logging.WARNING if self.failures or self._is_cut_short else logging.INFO
            log.log(level, "the network was not saved, so it is kept in the cache; %s", _uses(config, place))
        elif self._rescue:
            log.warning(
                "an earlier state of the run is kept in the cache; %s", _uses(config, self._rescue.path)
            )

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except LenetError as error:
            self.failures.append(error)

    def _checkpoint(self, moment: Moment) -> Checkpoint:
        plan = self._plan
        return Checkpoint(
            moment.network,
            moment.live,
            moment.moments,
            moment.step,
            plan.iterations,
            plan.stored_options,
            plan.data_fingerprint,
            plan.validation_places,
            moment.best,
            self.history.up_to(moment.step),
        )

    def _save_rescue(self, moment: Moment) -> Path | None:
        folder = cache_folder() / "runs"
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(2)}.safetensors"
        rescue = self._rescue or CheckpointFile(folder / name)
        try:
            rescue.save(self._checkpoint(moment), is_last=True)
        except LenetError as error:
            if not self._has_warned:
                log.warning("no rescue copy of this run can be kept: %s", error)
            self._has_warned = True
            return None
        self._rescue = rescue
        with suppress(OSError):
            room = MOST_RESCUE_BYTES - rescue.path.stat().st_size
            for path in sorted(folder.glob("*.safetensors*"), key=lambda path: -path.stat().st_mtime):
                if path != rescue.path and (room := room - path.stat().st_size) < 0:
                    path.unlink()
        return rescue.path


def _uses(config: Config, place: Path) -> str:
    finishing = to_resume(config, place, saves=True)
    return f"start from it with {flag('init_from', place)}, or finish and save it with {finishing}"
