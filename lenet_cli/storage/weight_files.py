"""A folder of weights: a headerless float32 `.bin` file for each tensor, and `model.json` beside them."""

import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from lenet_cli.datasets.arrays import MAX_CLASSES
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import Model, Slot
from lenet_cli.model.weights import Weights
from lenet_cli.storage.description import FORMAT, MAX_JSON_BYTES, Description, parse_json
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import write_files
from lenet_cli.system.errors import Exit, LenetError

DESCRIPTION = "model.json"
MNIST_SHAPE = (1, 28, 28)


def weight_paths(model: Model, folder: Path) -> list[Path]:
    return [*(_path(folder, slot) for slot in model.parameters + model.statistics), folder / DESCRIPTION]


def require_own_description(folder: Path) -> None:
    """TensorFlow.js, for one, has a model.json too, and saving must not replace it."""
    path = folder / DESCRIPTION
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")  # an editor may have made it UTF-16
        if start and FORMAT.encode() not in start:
            raise LenetError(
                f"{path} is another program's, and saving would replace it; choose another --weights_dir",
                Exit.UNWRITABLE,
            )


def save_weights(weights: Weights, folder: Path) -> None:
    require_own_description(folder)
    contents = [tensor.astype("<f4").tobytes() for tensor in weights.tensors().values()]
    fields = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in Description.of(weights).to_json().items())
    contents.append(("{\n" + ",\n".join(fields) + "\n}\n").encode())
    write_files(dict(zip(weight_paths(weights.model, folder), contents, strict=True)))


def is_described(folder: Path) -> bool:
    return (folder / DESCRIPTION).exists()


def load_weights(folder: Path, layer_list: str = "lenet", input_shape: Shape = MNIST_SHAPE) -> Weights:
    """Without a `model.json`, the files are taken for `layer_list` on images of `input_shape`."""
    try:
        if is_described(folder):
            description = _read_description(folder / DESCRIPTION)
        else:
            description = Description(_guess_model(folder, layer_list, input_shape))
        model = description.model
        for slot in model.parameters + model.statistics:  # before allocating what the description promises
            _require_size(folder, slot, model)
        vectors = _read(folder, model.parameters), _read(folder, model.statistics)
    except OSError as error:
        raise LenetError(
            f"cannot read {error.filename}: {error.strerror}; save weights with --save_data, "
            "or name their folder with --weights_dir"
        ) from None
    return description.with_values(*vectors)


def _path(folder: Path, slot: Slot) -> Path:
    return folder / f"{slot.name}.bin"


def _read_description(path: Path) -> Description:
    with path.open("rb") as file:
        text = file.read(MAX_JSON_BYTES + 1)
    try:
        return Description.from_json(parse_json(text))
    except LenetError as error:
        raise LenetError(f"{path}: {error}") from None


def _guess_model(folder: Path, layer_list: str, input_shape: Shape) -> Model:
    """Bare files keep the class count that the last layer's two files agree on."""
    model = Model.build(layer_list, input_shape, 10)
    sizes = [_path(folder, slot).stat().st_size for slot in model.parameters]
    classes, inputs = sizes[-1] // 4, math.prod(model.nodes[-1].input_shape)
    if 1 <= classes <= MAX_CLASSES and sizes[-2] == 4 * classes * inputs:
        return Model.build(layer_list, input_shape, classes)
    return model


def _require_size(folder: Path, slot: Slot, model: Model) -> None:
    path, expected = _path(folder, slot), 4 * slot.size
    if (size := path.stat().st_size) != expected:
        _, height, width = model.input_shape
        doubt = (
            f"or {DESCRIPTION} is from another model; restore the one, or delete the other"
            if is_described(folder)
            else "or from another model or image size; restore it, or describe the files by running "
            "--pretrained --iterations=0 --save_data with their data and --model"
        )
        raise LenetError(
            f"{path} has {size} bytes, and {slot.name} needs {expected} for {width}x{height} images: "
            f"it is damaged, {doubt}"
        )


def _read(folder: Path, slots: tuple[Slot, ...]) -> Array:
    vector = np.empty(slots[-1].stop if slots else 0, np.float32)
    for slot in slots:
        values = np.frombuffer(_path(folder, slot).read_bytes(), "<f4")
        if not np.isfinite(values).all():
            raise LenetError(
                f"{_path(folder, slot)} holds NaN or infinite values, as a diverged run leaves them; "
                "train again with a lower --learning_rate"
            )
        vector[slot.start : slot.stop] = values
    return vector
