"""The whole state of a run in one safetensors file: tensors, and JSON in the metadata."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import Description, Summary, pack_seen, parse_json, require_format
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import write_file
from lenet_cli.system.errors import LenetError

FORMAT, VERSION = "lenet-train checkpoint", 1
_TENSORS = ("parameters", "statistics", "moments")
_OPTIONAL = ("history", "latest_parameters", "latest_statistics")
_RECORDS = ("seen", "seen_before")  # which have checksums of their own
_DAMAGED = "it is damaged; restore it from a copy, or start the run again"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    weights: Weights
    moments: Array  # the optimizer's state; with --ema, the last row is the latest parameters
    step: int  # taken so far
    options: dict[str, Any]  # flags by name, the seed among them
    data_fingerprint: str
    seen_before: Seen  # when the run began. Resuming divides the data again, as it was divided then.
    history: Array = None  # (steps, log_file.COLUMNS). Release 0.1.0 stored none.
    latest: Weights | None = None  # with --keep_best: `weights` are the best, and training goes on from these
    planned_steps: int | None = None


def fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    import safetensors.numpy

    weights, before = checkpoint.weights, checkpoint.seen_before
    run = json.dumps(
        {
            "format": FORMAT,
            "version": VERSION,
            "model": Description.of(weights).to_json(),
            "step": checkpoint.step,
            "planned_steps": checkpoint.planned_steps,
            "options": checkpoint.options,
            "data_fingerprint": checkpoint.data_fingerprint,
            "seen_before": Summary.of(before)._asdict(),
            "first_release": before.first_release,
        }
    )
    latest = (
        (checkpoint.latest.parameters, checkpoint.latest.statistics) if checkpoint.latest else (None, None)
    )
    tensors = dict(zip(_TENSORS, (weights.parameters, weights.statistics, checkpoint.moments), strict=True))
    optional = {
        name: each
        for name, each in zip(_OPTIONAL, (checkpoint.history, *latest), strict=True)
        if each is not None
    }
    metadata = {"run": run, "sha256": _seal(run, *tensors.values())}
    metadata["sha256_optional"] = fingerprint(*optional.values())
    records = dict(zip(_RECORDS, map(pack_seen, (weights.seen, before)), strict=True))
    content = safetensors.numpy.save(tensors | optional | records, metadata)
    write_file(path, content)


def load_checkpoint(path: Path) -> Checkpoint:
    from safetensors import SafetensorError

    try:
        path.open("rb").close()  # for the system's own words on a missing file or a folder
        return _load(path)
    except OSError as error:
        cause = f"{error.strerror or error}; name a file that --checkpoint wrote"
    except SafetensorError as error:
        cause = f"it is cut short, damaged or no safetensors file ({error}); name one that --checkpoint wrote"
    except LenetError as error:
        cause = str(error)
    raise LenetError(f"cannot use the checkpoint {path}: {cause}")


def is_checkpoint(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        return FORMAT in (file.metadata() or {}).get("run", "")
    return False


def _load(path: Path) -> Checkpoint:
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        run = parse_json(metadata.get("run", "null"))
        require_format(run, FORMAT, VERSION)
        if any(file.get_slice(name).get_dtype() != "F32" for name in _TENSORS):
            raise LenetError(_DAMAGED)
        parameters, statistics, moments = (file.get_tensor(name) for name in _TENSORS)
        stored = [name for name in file.keys() if file.get_slice(name).get_dtype() == "U64"]  # noqa: SIM118
        seen, seen_before = (file.get_tensor(name).ravel() if name in stored else None for name in _RECORDS)
        floats = [name for name in file.keys() if file.get_slice(name).get_dtype() in ("F32", "F64")]  # noqa: SIM118
        optional = {name: file.get_tensor(name) for name in _OPTIONAL if name in floats}
    stated = metadata.get("sha256"), metadata.get("sha256_optional", fingerprint())
    if stated != (_seal(metadata["run"], parameters, statistics, moments), fingerprint(*optional.values())):
        raise LenetError(f"its checksum is wrong, so {_DAMAGED}")
    description = Description.from_json(run.get("model"))
    model = description.model
    step, options, data = run.get("step"), run.get("options"), run.get("data_fingerprint")
    freeze = options.get("freeze") if isinstance(options, dict) else None
    shapes = parameters.shape, statistics.shape, moments.shape[1:]
    if (
        shapes
        != (
            (model.parameter_count,),
            (model.statistic_count,),
            (model.frozen_through(freeze).learning_count,),
        )
        or (type(step), type(options), type(data)) != (int, dict, str)
        or step < 0
    ):
        raise LenetError(_DAMAGED)
    weights, summary = (
        description.with_values(parameters, statistics, seen),
        Summary.from_json(run.get("seen_before")),
    )
    if summary and (seen_before is None or Summary.of(summary.unpack(seen_before)) != summary):
        raise LenetError(f"its checksum is wrong, so {_DAMAGED}")
    # A run of release 0.1.0 has no summary, and began with nothing seen unless it was --pretrained.
    before = summary.unpack(seen_before) if summary else Seen(complete=not options.get("pretrained"))
    before = replace(before, first_release=bool(run.get("first_release", True)))
    latest = None
    if {"latest_parameters", "latest_statistics"} <= optional.keys():
        latest = replace(
            weights, parameters=optional["latest_parameters"], statistics=optional["latest_statistics"]
        )
    planned = planned if type(planned := run.get("planned_steps")) is int else None
    return Checkpoint(weights, moments, step, options, data, before, optional.get("history"), latest, planned)


def _seal(run: str, *tensors: Array) -> str:
    return fingerprint(np.frombuffer(run.encode(), np.uint8), *tensors)
