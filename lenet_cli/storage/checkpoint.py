"""The whole state of a run in one safetensors file."""

import json
import logging
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import Fingerprints, SplitRole, SplitRoles
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description, parse_json, require_format
from lenet_cli.storage.log_file import COLUMNS
from lenet_cli.storage.migration import (
    SplitRule,
    earlier_split,
    has_right_checksum,
    migrated_checkpoint,
    migrated_history,
)
from lenet_cli.storage.outputs import OutputFile
from lenet_cli.storage.replaced import keep_replaced
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.storage.stored_paths import as_loaded, for_storing
from lenet_cli.storage.tensor_files import checksum_of, opened
from lenet_cli.system.atomic import naming_write_failures, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.locks import folder_locked

log = logging.getLogger(__name__)

FORMAT, VERSION = "lenet-train checkpoint", 3


class Best(NamedTuple):
    """The first validation with the lowest error."""

    step: int
    error: float
    waited: int = 0  # how many validations have followed it


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that is needed to resume a run exactly."""

    weights: Weights  # the network that the run would give if it ended here
    live: NDArray[np.float32]  # the parameters that training goes on from, without the frozen ones
    moments: NDArray[np.float32]  # the optimizer's state
    step: int  # how many steps have been taken
    planned_steps: int | None
    options: dict[str, Any]  # flags by name, the seed among them
    data_fingerprint: str
    prepares_training: bool  # whether the training images are made to look like the network's strokes
    best: Best | None
    history: NDArray[np.float64]  # (steps, COLUMNS)
    left_out: NDArray[np.bool_] | None = None  # for each training image, whether --train_size left it out
    split_rule: SplitRule | None = None  # completes the roles, if the file had an earlier format

    def roles_of(self, fingerprints: Fingerprints, labels: NDArray[np.int32]) -> SplitRoles:
        """Return the roles that the run gave to the images of its training set."""
        roles = self.weights.manifest.roles_of(fingerprints)
        if self.split_rule:
            roles = self.split_rule(roles, labels)
        roles[roles == SplitRole.NEW] = SplitRole.TRAIN
        return roles


class CheckpointFile(OutputFile):
    """A checkpoint that a run saves repeatedly.

    Rewriting a long history every time would be slow. So until the last save, its earlier rows are appended
    to a `.history` file beside the checkpoint.
    """

    _rows_beside = 0  # how many rows the `.history` file has
    _crc32 = 0  # their checksum

    def save(self, checkpoint: Checkpoint, *, is_last: bool) -> None:
        """Write the checkpoint. The last save holds the whole history, and removes the `.history` file."""
        beside = _history_path(self.path)
        is_another_runs = not (self._ours or self._takes_free_name)
        if is_another_runs and beside.is_file():  # its history is kept with its checkpoint
            with folder_locked(beside.parent):
                keep_replaced(self.path.name, {self.path: None, beside: None})
            self.adopt()
        if is_last:
            self.write(_content(checkpoint, rows_beside=0, crc32=0), may_move=True)
            with suppress(OSError):
                beside.unlink()
            return
        # The last row stays in the checkpoint, so that its seconds go on even if the other file is lost.
        rows = checkpoint.history[self._rows_beside : -1]
        if rows.nbytes > checkpoint.weights.parameters.nbytes:
            self._append_beside(rows, beside)
        self.write(_content(checkpoint, self._rows_beside, self._crc32), may_move=False)

    def _append_beside(self, rows: NDArray[np.float64], beside: Path) -> None:
        content = rows.astype("<f8").tobytes()
        if self._rows_beside and beside.exists():
            with naming_write_failures(beside), beside.open("r+b") as file:
                file.seek(8 * len(COLUMNS) * self._rows_beside)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        else:
            write_file(beside, content)
        self._rows_beside += len(rows)
        self._crc32 = zlib.crc32(content, self._crc32)


def load_checkpoint(path: Path) -> Checkpoint:
    """Load and check a checkpoint of any format version."""
    from lenet_cli.storage.schemas import RunJson, typed

    with opened(path) as file:
        header = file.metadata() or {}
        parsed = parse_json(header.get("run", "null"))
        require_format(parsed, FORMAT, VERSION)
        tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if not has_right_checksum(parsed["version"], header, tensors):
            raise LenetError("its checksum is wrong, so it is damaged; restore it from a copy")
        split_rule = earlier_split(parsed, tensors)
        parsed, tensors = migrated_checkpoint(parsed, tensors)
        run = typed(parsed, RunJson)
        description = Description.from_json(run.model)

        parameters, statistics, moments = tensors["parameters"], tensors["statistics"], tensors["moments"]
        live = tensors.get("live", parameters[-moments.shape[1] :])
        model = description.model
        trainable = model.frozen_through(run.options.get("freeze")).trainable_count
        _require_floats(parameters, model.parameter_count)
        _require_floats(statistics, model.statistic_count)
        _require_floats(moments, len(moments), trainable)
        _require_floats(live, trainable)
        seen = tensors["seen"].tobytes() if "seen" in tensors else b""
        last_rows = tensors["history"]
        first_rows = _rows_beside(path, *run.history_beside, columns=last_rows.shape[1])
        return Checkpoint(
            weights=description.with_values(parameters, statistics, seen),
            live=live,
            moments=moments,
            step=run.step,
            planned_steps=run.planned_steps,
            options=as_loaded(run.options),
            data_fingerprint=run.data_fingerprint,
            prepares_training=run.prepares_training,
            best=Best(*run.best) if run.best else None,
            history=migrated_history(np.concatenate([first_rows, last_rows])),
            left_out=tensors.get("left_out"),
            split_rule=split_rule,
        )


def _require_floats(tensor: NDArray[Any], *shape: int) -> None:
    if tensor.shape != shape or tensor.dtype != np.float32:
        raise LenetError("its tensors do not fit its model, so it is damaged; restore it from a copy")


def _content(checkpoint: Checkpoint, rows_beside: int, crc32: int) -> bytes:
    import safetensors.numpy

    weights = checkpoint.weights
    seen = pack_seen(weights)
    run = {
        "format": FORMAT,
        "version": VERSION,
        "model": Description.of(weights, seen).to_json(),
        "step": checkpoint.step,
        "planned_steps": checkpoint.planned_steps,
        "options": for_storing(checkpoint.options),
        "data_fingerprint": checkpoint.data_fingerprint,
        "prepares_training": checkpoint.prepares_training,
        "best": checkpoint.best,
        "history_beside": [rows_beside, crc32],
    }
    tensors: dict[str, NDArray[Any]] = {
        "history": checkpoint.history[rows_beside:],
        "live": checkpoint.live,
        "moments": checkpoint.moments,
        "parameters": weights.parameters,
        "seen": np.frombuffer(seen, np.uint8),
        "statistics": weights.statistics,
    }
    if checkpoint.left_out is not None:
        tensors["left_out"] = checkpoint.left_out
    if np.array_equal(checkpoint.live, weights.parameters[-len(checkpoint.live) :]):
        del tensors["live"]
    tensors = dict(sorted(tensors.items()))  # the checksum takes them in the order of their names
    text = json.dumps(run)
    return safetensors.numpy.save(tensors, {"run": text, "sha256": checksum_of(text, *tensors.values())})


def _history_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.history")


def _rows_beside(path: Path, count: int, crc32: int, *, columns: int) -> NDArray[np.float64]:
    """Read the first rows of a checkpoint's history from its `.history` file, or none if that is wrong."""
    beside = _history_path(path)
    content = b""
    with suppress(OSError), beside.open("rb") as file:
        content = file.read(min(8 * columns * count, beside.stat().st_size))
    if zlib.crc32(content) != crc32:
        log.info(f"{beside} is missing or another run's, so the history lacks its first {count:,} steps")
        content = b""
    return np.frombuffer(content, "<f8").reshape(-1, columns)
