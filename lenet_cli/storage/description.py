"""What is known of a network beside its values: the content of `model.json`, and part of a checkpoint."""

import json
from typing import Any, NamedTuple, Self

from lenet_cli.datasets.arrays import MAX_CLASSES
from lenet_cli.model.model import MAX_VALUES, Model
from lenet_cli.model.weights import Preparation, Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

FORMAT, VERSION = "lenet-train model", 1
MAX_JSON_BYTES = 4 << 20
LAYOUT = "little-endian float32, row-major; dense layers take their inputs as channel, row, column"


class Description(NamedTuple):
    model: Model
    class_names: tuple[str, ...] | None = None
    preparation: Preparation = "strokes"
    held_out: bool = False

    @classmethod
    def of(cls, weights: Weights) -> Self:
        return cls(weights.model, weights.class_names, weights.preparation, weights.held_out)

    def with_values(self, parameters: Array, statistics: Array) -> Weights:
        return Weights(self.model, parameters, statistics, self.class_names, self.preparation, self.held_out)

    def to_json(self) -> dict[str, Any]:
        model = self.model
        return {
            "format": FORMAT,
            "version": VERSION,
            "layers": model.layer_list,
            "input_shape": list(model.input_shape),
            "classes": model.classes,
            "class_names": self.class_names,
            "preparation": self.preparation,
            "held_out": self.held_out,
            "layout": LAYOUT,
            "tensors": {slot.name: slot.tensor.shape for slot in model.parameters + model.statistics},
        }

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        """LenetError gives the cause, and the caller adds the file. `layout` and `tensors` are for others."""
        require_format(fields, FORMAT, VERSION)
        layers, shape, classes = fields.get("layers"), fields.get("input_shape"), fields.get("classes")
        names, preparation = fields.get("class_names"), fields.get("preparation")
        rules = {
            "layers": isinstance(layers, str),
            "input_shape": isinstance(shape, list)
            and len(shape) == 3
            and all(_is_count(side, MAX_VALUES) for side in shape)
            and shape[0] * shape[1] * shape[2] <= MAX_VALUES,
            "classes": _is_count(classes, MAX_CLASSES),
            "class_names": names is None
            or (isinstance(names, list) and len(names) == classes and all(isinstance(n, str) for n in names)),
            "preparation": preparation in ("strokes", "resize"),
            "held_out": isinstance(fields.get("held_out", False), bool),
        }
        for name, holds in rules.items():
            if not holds:
                raise LenetError(f'its "{name}" is missing or wrong; restore the file, or save it again')
        model = Model.build(layers, tuple(shape), classes)
        return cls(model, names and tuple(names), preparation, fields.get("held_out", False))


def parse_json(text: str | bytes) -> Any:
    if len(text) > MAX_JSON_BYTES:
        raise LenetError(
            f"its description is over the limit of {MAX_JSON_BYTES >> 20} MB; is it the right file?"
        )
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LenetError(f"it is not valid JSON ({error}); restore the file, or save it again") from None


def require_format(fields: Any, name: str, newest: int) -> None:
    if (
        not isinstance(fields, dict)
        or fields.get("format") != name
        or not _is_count(fields.get("version"), 1e9)
    ):
        raise LenetError(f"it is not a {name}; name a file that lenet-train wrote")
    if fields["version"] > newest:
        raise LenetError(
            f"it has format version {fields['version']}, and this release reads up to {newest}; "
            "upgrade lenet-train"
        )


def _is_count(value: Any, most: float) -> bool:
    return type(value) is int and 1 <= value <= most
