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

from lenet_cli.model.manifest import Fingerprints, Role, Roles
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description, parse_json, require_format
from lenet_cli.storage.log_file import COLUMNS
from lenet_cli.storage.migration import SplitRule, earlier_split, has_right_checksum, migrated_checkpoint
from lenet_cli.storage.outputs import Output, keep_replaced
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.storage.tensor_files import opened, seal
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import naming_write_failures, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.locks import folder_locked

log = logging.getLogger(__name__)

FORMAT, VERSION = "lenet-train checkpoint", 3


class Best(NamedTuple):
    """The first validation with the lowest error."""

    step: int
    error: float
    waited: int = 0  # validations since


@dataclass(frozen=True, eq=False)
class Checkpoint:
    weights: Weights  # the network that the run would give if it ended here
    live: Array  # the parameters that training goes on from, without the frozen ones
    moments: Array
    step: int  # taken so far
    planned_steps: int | None
    options: dict[str, Any]  # flags by name, the seed among them
    data_fingerprint: str
    prepares_training: bool  # whether the training images are made to look like the network's strokes
    best: Best | None
    history: Array  # (steps, COLUMNS)
    split_rule: SplitRule | None = None  # of an earlier format, whose manifest lacks some roles

    def roles_of(self, fingerprints: Fingerprints, labels: NDArray[np.int32]) -> Roles:
        """Return the roles that the run gave to the images of its training set."""
        roles = self.weights.manifest.roles_of(fingerprints)
        if self.split_rule:
            roles = self.split_rule(roles, labels)
        roles[roles == Role.NEW] = Role.TRAIN
        return roles


class CheckpointFile(Output):
    """So that a long history is not written again and again, it lies beside until the last write."""

    _rows_beside = _crc32 = 0

    def save(self, checkpoint: Checkpoint, is_last: bool) -> None:
        rows, beside = checkpoint.history[self._rows_beside :], _history_path(self.path)
        if not self._ours and beside.is_file():  # another run's, which goes with its checkpoint
            with folder_locked(beside.parent):
                keep_replaced(self.path.name, {self.path: None, beside: None})
            self.adopt()
        if not is_last and rows.nbytes > checkpoint.weights.parameters.nbytes:
            self._move(rows, beside)
        self.write(_content(checkpoint, *((0, 0) if is_last else (self._rows_beside, self._crc32))), is_last)
        if is_last:
            with suppress(OSError):
                beside.unlink()

    def _move(self, rows: Array, beside: Path) -> None:
        content = rows.astype("<f8").tobytes()
        if self._rows_beside and beside.exists():
            with naming_write_failures(beside), beside.open("r+b") as file:
                file.seek(8 * len(COLUMNS) * self._rows_beside)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        else:
            write_file(beside, content)
        self._rows_beside, self._crc32 = self._rows_beside + len(rows), zlib.crc32(content, self._crc32)


def load_checkpoint(path: Path) -> Checkpoint:
    with opened(path) as file:
        header = file.metadata() or {}
        run = parse_json(header.get("run", "null"))
        require_format(run, FORMAT, VERSION)
        tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        if not has_right_checksum(run["version"], header, tensors):
            raise LenetError("its checksum is wrong, so it is damaged; restore it from a copy")
        split_rule = earlier_split(run, tensors)
        run, tensors = migrated_checkpoint(run, tensors)
        description, options = Description.from_json(run["model"]), dict(run["options"])
        model, vectors = (
            description.model,
            [tensors[name] for name in ("parameters", "statistics", "moments")],
        )
        live = tensors["live"] if "live" in tensors else vectors[0][-vectors[2].shape[1] :]
        learning = model.frozen_through(options.get("freeze")).learning_count
        shapes = [
            (model.parameter_count,),
            (model.statistic_count,),
            (len(vectors[2]), learning),
            (learning,),
        ]
        if [(each.shape, each.dtype) for each in (*vectors, live)] != [
            (each, np.dtype("f4")) for each in shapes
        ]:
            raise ValueError
        best = run["best"] and Best(int(run["best"][0]), float(run["best"][1]), int(run["best"][2]))
        return Checkpoint(
            description.with_values(vectors[0], vectors[1], tensors.get("seen", np.empty(0)).tobytes()),
            live,
            vectors[2],
            range(run["step"] + 1)[-1],  # refuses what is no count
            run.get("planned_steps"),
            options,
            run["data_fingerprint"],
            run["prepares_training"] is True,
            best,
            np.concatenate([_rows_beside(path, *run.get("history_beside", (0, 0))), tensors["history"]]),
            split_rule,
        )


def _content(checkpoint: Checkpoint, rows_beside: int, crc32: int) -> bytes:
    import safetensors.numpy

    weights, kept = (
        checkpoint.weights,
        ("step", "planned_steps", "options", "data_fingerprint", "prepares_training", "best"),
    )
    seen = pack_seen(weights)
    run = json.dumps(
        {"format": FORMAT, "version": VERSION, "model": Description.of(weights, seen).to_json()}
        | {name: getattr(checkpoint, name) for name in kept}
        | {"history_beside": [rows_beside, crc32]}
    )
    is_network = np.array_equal(checkpoint.live, weights.parameters[-len(checkpoint.live) :])
    tensors = {
        "history": checkpoint.history[rows_beside:],
        "live": None if is_network else checkpoint.live,
        "moments": checkpoint.moments,
        "parameters": weights.parameters,
        "seen": np.frombuffer(seen, np.uint8),
        "statistics": weights.statistics,
    }
    tensors = {name: values for name, values in sorted(tensors.items()) if values is not None}
    return safetensors.numpy.save(tensors, {"run": run, "sha256": seal(run, *tensors.values())})


def _history_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.history")


def _rows_beside(path: Path, count: int, crc32: int) -> Array:
    content, beside = b"", _history_path(path)
    with suppress(OSError), beside.open("rb") as file:
        content = file.read(min(8 * len(COLUMNS) * count, beside.stat().st_size))
    if zlib.crc32(content) != crc32:
        log.info(f"{beside} is missing or another run's, so the history lacks its first {count:,} steps")
        content = b""
    return np.frombuffer(content, "<f8").reshape(-1, len(COLUMNS))
