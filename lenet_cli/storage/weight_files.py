"""A folder of weights: a headerless float32 `.bin` file for each tensor, `model.json` and `model.seen`.

Saving stages every file under a hidden name, and `model.json` last. From then on the new network counts as
saved: whoever finds a staged `model.json` finishes the renaming. So no kill leaves half of each of two.
"""

import json
import math
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from lenet_cli.data.dataset import describe
from lenet_cli.data.names import listed, natural
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.metadata import MAX_CLASSES, MNIST_SHAPE, ModelMetadata
from lenet_cli.model.model import Model, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import MAX_JSON_BYTES, Description, parse_json
from lenet_cli.storage.outputs import DESCRIPTION, SEEN, check_outputs
from lenet_cli.storage.replaced import keep_replaced
from lenet_cli.storage.seen_file import pack_seen
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import (
    InUseError,
    naming_write_failures,
    patiently,
    signals_deferred,
    write_beside,
)
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.locks import folder_locked


def weight_paths(model: Model, folder: Path) -> list[Path]:
    slots = model.parameters + model.statistics
    return [*(_path(folder, slot) for slot in slots), folder / SEEN, folder / DESCRIPTION]


def is_described(folder: Path) -> bool:
    return (folder / DESCRIPTION).exists() or _staged(folder / DESCRIPTION).exists()


def save_weights(weights: Weights, folder: Path) -> None:
    tensors, paths = weights.tensors(), weight_paths(weights.model, folder)
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise LenetError(
                f"{name} holds NaN or infinite values, so nothing was saved; correct it", Exit.DIVERGED
            )
    seen = pack_seen(weights)
    fields = (
        f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in Description.of(weights, seen).to_json().items()
    )
    contents = [tensor.astype("<f4").tobytes() for tensor in tensors.values()]
    contents += [seen, ("{\n" + ",\n".join(fields) + "\n}\n").encode()]
    # Once it is staged, a description that we cannot read would bar the folder.
    Description.from_json(parse_json(contents[-1]))
    check_outputs((), (), paths)
    with folder_locked(folder), naming_write_failures(folder):
        _finish_saving(folder)
        try:
            staged: dict[Path, Path | None] = dict.fromkeys([*_former_files(folder), *paths])
            for path, content in zip(paths, contents, strict=True):
                if content:
                    staged[path] = temporary = _staged(path, "tmp" if path is paths[-1] else "new")
                    write_beside(path, content, temporary)
            keep_replaced("network", staged)
            with signals_deferred():
                patiently(paths[-1], partial(_staged(paths[-1], "tmp").replace, _staged(paths[-1])))
                _finish_saving(folder)
        finally:
            if not _staged(paths[-1]).exists():
                for leftover in (_staged(paths[-1], "tmp"), *folder.glob(".*.bin.new"), *map(_staged, paths)):
                    with suppress(OSError):
                        leftover.unlink()


def load_weights(folder: Path, layer_list: str = "lenet", input_shape: Shape = MNIST_SHAPE) -> Weights:
    """Without a `model.json`, the files are taken for `layer_list` on images of `input_shape`."""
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


def _load(folder: Path, layer_list: str = "lenet", input_shape: Shape = MNIST_SHAPE) -> Weights:
    if is_described(folder):
        description = _read_description(folder / DESCRIPTION)
    else:
        description = Description(
            _guess_model(folder, layer_list, input_shape), ModelMetadata(input_shape), {}
        )
    model = description.model
    _require_files(folder, model)  # before allocating what the description promises
    vectors = _read(folder, model.parameters), _read(folder, model.statistics)
    return description.with_values(*vectors, _read_seen(folder / SEEN, description))


def _path(folder: Path, slot: Slot) -> Path:
    return folder / f"{slot.name}.bin"


def _staged(path: Path, suffix: str = "new") -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _finish_saving(folder: Path) -> None:
    if not (journal := _staged(folder / DESCRIPTION)).exists():
        return
    description = _read_description(journal)
    paths = weight_paths(description.model, folder)
    if not description.seen_bytes:
        paths.remove(folder / SEEN)
    try:
        for stale in set(_former_files(folder)) - set(paths):
            patiently(stale, partial(stale.unlink, missing_ok=True))
        for path in paths:
            if _staged(path).exists():
                patiently(path, partial(_staged(path).replace, path))
    except InUseError as error:
        raise InUseError(
            f"{error.problem}. The new weights are safe beside it",
            f"close that program, and any command that reads {folder} will put them in place",
        ) from None


def _former_files(folder: Path) -> list[Path]:
    """Those of the network that is there: as its description has them, or else all of lenet.cu's."""
    with suppress(OSError, LenetError):
        return weight_paths(_read_description(folder / DESCRIPTION).model, folder)
    bare = weight_paths(Model.build("lenet", MNIST_SHAPE, 10), folder)[:-2]
    return bare if all(path.exists() for path in bare) else []


def _read_description(path: Path) -> Description:
    with path.open("rb") as file:
        text = file.read(MAX_JSON_BYTES + 1)
    try:
        return Description.from_json(parse_json(text))
    except LenetError as error:
        raise LenetError(f"{path}: {error}") from None


def _read_seen(path: Path, description: Description) -> bytes:
    """The weights are of use without it."""
    with suppress(OSError):
        if path.stat().st_size == description.seen_bytes:
            return path.read_bytes()
    return b""


def _guess_model(folder: Path, layer_list: str, input_shape: Shape) -> Model:
    """Bare files keep the class count that the last layer's two files agree on."""
    model = Model.build(layer_list, input_shape, 10)
    with suppress(FileNotFoundError):
        weights, biases = (_path(folder, slot).stat().st_size for slot in model.parameters[-2:])
        classes, inputs = biases // 4, math.prod(model.nodes[-1].input_shape)
        if 1 <= classes <= MAX_CLASSES and weights == 4 * classes * inputs:
            return Model.build(layer_list, input_shape, classes)
    return model


def _require_files(folder: Path, model: Model) -> None:
    slots = model.parameters + model.statistics
    needed = [_path(folder, slot).name for slot in slots]
    there = sorted((path.name for path in folder.glob("*.bin")), key=natural)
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
    path, expected = _path(folder, slot), 4 * slot.size
    if (size := path.stat().st_size) != expected:
        doubt = (
            f"or {DESCRIPTION} is from another model; restore the one, or delete the other"
            if is_described(folder)
            else "or from another model or image size; restore it, or describe the files by running "
            f"{flag('pretrained', True)} {flag('iterations', 0)} {flag('save_data', True)} with their data "
            f"and {flag('model')}"
        )
        raise LenetError(
            f"{path} has {size} bytes, and {slot.name} needs {expected} for {describe(model.input_shape)} "
            f"images: it is damaged, {doubt}"
        )


def _read(folder: Path, slots: tuple[Slot, ...]) -> Array:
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
