"""A folder of weights: a headerless float32 `.bin` file for each tensor, `model.json` and `model.seen`.

Saving stages every file under a hidden name, and `model.json` last. From then on the new network counts as
saved: whoever finds a staged `model.json` finishes the renaming. So a kill never mixes two networks.
"""

import json
import math
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import describe_shape
from lenet_cli.data.names import listed, natural_sort_key
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import MAX_CLASSES, MNIST_SHAPE, ModelMetadata
from lenet_cli.model.model import Model, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import MAX_JSON_BYTES, Description, parse_json
from lenet_cli.storage.outputs import DESCRIPTION, SEEN, check_outputs
from lenet_cli.storage.replaced import keep_replaced
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.system.atomic import (
    InUseError,
    naming_write_failures,
    retry_while_in_use,
    signals_deferred,
    write_beside,
)
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.locks import folder_locked


def weight_paths(model: Model, folder: Path) -> list[Path]:
    """Return the paths of a saved network's files: the tensors, `model.seen`, and `model.json` last."""
    slots = model.parameters + model.statistics
    return [*(_path(folder, slot) for slot in slots), folder / SEEN, folder / DESCRIPTION]


def is_described(folder: Path) -> bool:
    """Tell whether a folder has a `model.json`, also if an interrupted save has only staged it."""
    return (folder / DESCRIPTION).exists() or _staged(folder / DESCRIPTION).exists()


def save_weights(weights: Weights, folder: Path) -> None:
    """Save a network into a folder. A network that is already there is kept in `.replaced/`."""
    paths = weight_paths(weights.model, folder)
    contents = dict(zip(paths, _file_contents(weights), strict=True))
    check_outputs((), (), paths)
    with folder_locked(folder), naming_write_failures(folder):
        _finish_saving(folder)
        try:
            _replace_network(folder, contents)
        finally:
            _discard_uncommitted(folder, paths)


def _file_contents(weights: Weights) -> list[bytes]:
    """Return the content of each of `weight_paths`. That of `model.seen` may be empty."""
    tensors = weights.tensors()
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise LenetError(
                f"{name} holds NaN or infinite values, so nothing was saved; correct it", Exit.DIVERGED
            )
    seen = pack_seen(weights)
    fields = Description.of(weights, seen).to_json()
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in fields.items())
    description = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    # Once it is staged, a description that we cannot read would make the folder unusable.
    Description.from_json(parse_json(description))
    values = [tensor.astype("<f4").tobytes() for tensor in tensors.values()]
    return [*values, seen, description]


def _replace_network(folder: Path, contents: dict[Path, bytes]) -> None:
    """Stage the new files, keep the old ones, commit the save, and then rename the staged files."""
    description = folder / DESCRIPTION
    uncommitted = _staged(description, "tmp")
    staged: dict[Path, Path | None] = dict.fromkeys([*_former_files(folder), *contents])
    for path, content in contents.items():
        if content:
            temporary = uncommitted if path == description else _staged(path)
            write_beside(path, content, temporary)
            staged[path] = temporary
    keep_replaced("network", staged)
    with signals_deferred():
        retry_while_in_use(description, partial(uncommitted.replace, _staged(description)))  # the commit
        _finish_saving(folder)


def _discard_uncommitted(folder: Path, paths: list[Path]) -> None:
    """Remove any staged files, unless a committed save still needs them."""
    description = folder / DESCRIPTION
    if _staged(description).exists():
        return
    for leftover in (_staged(description, "tmp"), *folder.glob(".*.bin.new"), *map(_staged, paths)):
        with suppress(OSError):
            leftover.unlink()


def load_weights(folder: Path, layer_list: str = "lenet", input_shape: Shape = MNIST_SHAPE) -> Weights:
    """Load a folder of weights. Without a `model.json`, `layer_list` and `input_shape` describe them."""
    with folder_locked(folder):
        with naming_write_failures(f"the rest of an interrupted save in {folder}"):
            _finish_saving(folder)
        try:
            return _load(folder, layer_list, input_shape)
        except OSError as error:
            raise LenetError(
                f"cannot read {error.filename}: {error.strerror}; save weights with "
                f"{flag('save_data', True)}, or name their folder with {flag('weights_dir')}"
            ) from None


def _load(folder: Path, layer_list: str, input_shape: Shape) -> Weights:
    if is_described(folder):
        description = _read_description(folder / DESCRIPTION)
    else:
        guessed = _guess_model(folder, layer_list, input_shape)
        description = Description(guessed, ModelMetadata(input_shape), seen={})
    model = description.model
    _require_files(folder, model)  # before allocating what the description promises
    parameters = _read_vector(folder, model.parameters)
    statistics = _read_vector(folder, model.statistics)
    return description.with_values(parameters, statistics, _read_seen(folder / SEEN, description))


def _path(folder: Path, slot: Slot) -> Path:
    return folder / f"{slot.name}.bin"


def _staged(path: Path, suffix: str = "new") -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _finish_saving(folder: Path) -> None:
    """Put the files of a committed save in place, if there is one, and remove those of the old network."""
    journal = _staged(folder / DESCRIPTION)
    if not journal.exists():
        return
    description = _read_description(journal)
    paths = weight_paths(description.model, folder)
    if not description.seen_bytes:
        paths.remove(folder / SEEN)
    try:
        for stale in set(_former_files(folder)) - set(paths):
            retry_while_in_use(stale, partial(stale.unlink, missing_ok=True))
        for path in paths:
            if _staged(path).exists():
                retry_while_in_use(path, partial(_staged(path).replace, path))
    except InUseError as error:
        raise InUseError(
            f"{error.problem}. The new weights are safe beside it",
            f"close that program, and any command that reads {folder} will put them in place",
        ) from None


def _former_files(folder: Path) -> list[Path]:
    """List the files of the network in a folder: those that `model.json` names, or lenet.cu's full set."""
    with suppress(OSError, LenetError):
        return weight_paths(_read_description(folder / DESCRIPTION).model, folder)
    bare = weight_paths(Model.build("lenet", MNIST_SHAPE, 10), folder)[:-2]  # only the tensors
    return bare if all(path.exists() for path in bare) else []


def _read_description(path: Path) -> Description:
    with path.open("rb") as file:
        text = file.read(MAX_JSON_BYTES + 1)
    try:
        return Description.from_json(parse_json(text))
    except LenetError as error:
        raise LenetError(f"{path}: {error}") from None


def _read_seen(path: Path, description: Description) -> bytes:
    """Read `model.seen`. If it is missing or has the wrong size, return nothing: the weights still work."""
    with suppress(OSError):
        if path.stat().st_size == description.seen_bytes:
            return path.read_bytes()
    return b""


def _guess_model(folder: Path, layer_list: str, input_shape: Shape) -> Model:
    """Build the model for files with no `model.json`. The last layer's sizes give the number of classes."""
    model = Model.build(layer_list, input_shape, 10)
    with suppress(FileNotFoundError):
        weight_bytes, bias_bytes = (_path(folder, slot).stat().st_size for slot in model.parameters[-2:])
        classes = bias_bytes // 4
        inputs = math.prod(model.nodes[-1].input_shape)
        if 1 <= classes <= MAX_CLASSES and weight_bytes == 4 * classes * inputs:
            return Model.build(layer_list, input_shape, classes)
    return model


def _require_files(folder: Path, model: Model) -> None:
    slots = model.parameters + model.statistics
    needed = [_path(folder, slot).name for slot in slots]
    there = sorted((path.name for path in folder.glob("*.bin")), key=natural_sort_key)
    absent = [name for name in needed if name not in there]
    if absent and set(there) - set(needed) and not is_described(folder):
        raise LenetError(
            f"{folder} has {listed(there, 12)}, "
            f"and the model ({model.layer_list}) needs {listed(needed, 12)}; "
            f"rename the files to give it {listed(absent, 12)}, or give their {flag('model')}"
        )
    for slot in slots:
        _require_size(folder, slot, model)


def _require_size(folder: Path, slot: Slot, model: Model) -> None:
    path = _path(folder, slot)
    size = path.stat().st_size
    expected = 4 * slot.size
    if size != expected:
        other_cause = (
            f"or {DESCRIPTION} is from another model; restore the one, or delete the other"
            if is_described(folder)
            else "or from another model or image size; restore it, or describe the files by running "
            f"{flag('pretrained', True)} {flag('iterations', 0)} {flag('save_data', True)} with their data "
            f"and {flag('model')}"
        )
        raise LenetError(
            f"{path} has {size} bytes, and {slot.name} needs {expected} for "
            f"{describe_shape(model.input_shape)} images: it is damaged, {other_cause}"
        )


def _read_vector(folder: Path, slots: tuple[Slot, ...]) -> NDArray[np.float32]:
    vector = np.empty(slots[-1].stop if slots else 0, np.float32)
    for slot in slots:
        values = np.frombuffer(_path(folder, slot).read_bytes(), "<f4")
        if not np.isfinite(values).all():
            raise LenetError(
                f"{_path(folder, slot)} holds NaN or infinite values, as a diverged run leaves them; "
                f"train again with a lower {flag('learning_rate')}"
            )
        vector[slot.start : slot.stop] = values
    return vector
