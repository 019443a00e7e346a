"""What is known of a network beside its values: `model.json`, which checkpoints and exports hold too."""

import json
import math
import zlib
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.sources import ORIGIN
from lenet_cli.model.metadata import (
    MAX_CLASSES,
    Background,
    Fit,
    ModelMetadata,
    Precision,
    Preparation,
    ResizeOrder,
)
from lenet_cli.model.model import MAX_VALUES, Model
from lenet_cli.model.weights import Weights
from lenet_cli.storage.migration import migrated_model
from lenet_cli.storage.seen_file import unpack_seen
from lenet_cli.system.errors import LenetError

FORMAT, VERSION = "lenet-train model", 3
MAX_JSON_BYTES = 4 << 20
LAYOUT = "little-endian float32, row-major; dense layers take their inputs as channel, row, column"


def _is_count(value: Any, most: float = MAX_VALUES) -> bool:
    return type(value) is int and 1 <= value <= most


def _is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and all(type(each) in kinds for each in value)


# Those of the metadata may be absent or null, and then have their defaults.
_MODEL_FIELDS: dict[str, Callable[[Any], bool]] = {
    "layers": lambda value: isinstance(value, str),
    "input_shape": lambda value: (
        _is_list(value, int) and len(value) == 3 and min(value) > 0 and _is_count(math.prod(value))
    ),
    "classes": lambda value: _is_count(value, MAX_CLASSES),
}
_METADATA_FIELDS: dict[str, Callable[[Any], bool]] = {
    "class_names": lambda value: _is_list(value, str),
    "untrained_classes": lambda value: _is_list(value, int),
    "fit": lambda value: value in get_args(Fit),
    "resize_order": lambda value: value in get_args(ResizeOrder),
    "levels": lambda value: (
        _is_list(value, int, float) and len(value) == 2 and -1e38 < value[0] < value[1] < 1e38
    ),
    "pixel_max": _is_count,
    "background": lambda value: value in get_args(Background),
    "preparation": lambda value: value in get_args(Preparation),
    "mirrors": lambda value: isinstance(value, bool),
    "frozen": lambda value: isinstance(value, str),
    "tta": lambda value: isinstance(value, bool),
    "precision": lambda value: value in get_args(Precision),
    "temperature": lambda value: type(value) in (int, float) and 0.01 <= value <= 100,
    "data": lambda value: (
        isinstance(value, dict)
        and all(name in ORIGIN and isinstance(text, str) and "\0" not in text for name, text in value.items())
    ),
}


class Description(NamedTuple):
    model: Model
    metadata: ModelMetadata
    seen: dict[str, Any]  # how to check `model.seen`, and that it belongs to the weights beside it

    @classmethod
    def of(cls, weights: Weights, packed: bytes) -> Self:
        """Describe a network whose `model.seen` holds `packed`."""
        seen = {
            "bytes": len(packed),
            "crc32": zlib.crc32(packed),
            "complete": weights.manifest.is_complete,
            "parameters_crc32": _crc32(weights.parameters),
            "statistics_crc32": _crc32(weights.statistics),
        }
        return cls(weights.model, weights.metadata, seen)

    @property
    def seen_bytes(self) -> int:
        return int(self.seen.get("bytes", 0))

    def with_values(
        self, parameters: NDArray[np.float32], statistics: NDArray[np.float32], packed: bytes
    ) -> Weights:
        """Return the network. If `packed` is missing or another network's, nothing is known of its images."""
        weights, stated = Weights(self.model, parameters, statistics, self.metadata), self.seen
        if (len(packed), zlib.crc32(packed)) != (self.seen_bytes, stated.get("crc32")):
            return weights.after_unknown_changes()
        weights = unpack_seen(weights, packed, stated)
        # Files that were damaged, or replaced by hand or by lenet.cu, are no longer the network on record.
        checksums = {"parameters_crc32": _crc32(parameters), "statistics_crc32": _crc32(statistics)}
        if any(stated.get(name, checksum) != checksum for name, checksum in checksums.items()):
            return weights.after_unknown_changes()
        return weights

    def to_json(self) -> dict[str, Any]:
        model, metadata = self.model, asdict(self.metadata)
        return {
            "format": FORMAT,
            "version": VERSION,
            "layers": model.layer_list,
            "input_shape": model.input_shape,
            "classes": model.classes,
            **{name: metadata[name] for name in _METADATA_FIELDS},
            "seen": self.seen,
            "layout": LAYOUT,
            "tensors": {slot.name: slot.tensor.shape for slot in model.parameters + model.statistics},
        }

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        """LenetError gives the cause, and the caller adds the file. `layout` and `tensors` are for others."""
        require_format(fields, FORMAT, VERSION)
        fields = migrated_model(fields)
        given = {name: fields[name] for name in _METADATA_FIELDS if fields.get(name) is not None}
        wrong = [name for name, holds in _MODEL_FIELDS.items() if not holds(fields.get(name))]
        wrong += [name for name, value in given.items() if not _METADATA_FIELDS[name](value)]
        if not wrong and len(given.get("class_names", range(fields["classes"]))) != fields["classes"]:
            wrong = ["class_names"]
        if wrong:
            raise LenetError(f'its "{wrong[0]}" is missing or wrong; restore the file, or save it again')
        model = Model.build(fields["layers"], tuple(fields["input_shape"]), fields["classes"])
        values: Any = {
            name: tuple(value) if isinstance(value, list) else value for name, value in given.items()
        }
        seen = fields.get("seen")
        is_sound = isinstance(seen, dict) and _is_list(list(seen.values()), int, bool)
        return cls(model, ModelMetadata(model.input_shape, **values), seen if is_sound else {})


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
    if not isinstance(fields, dict) or fields.get("format") != name or not _is_count(fields.get("version")):
        raise LenetError(f"it is not a {name}; name a file that lenet-train wrote")
    if fields["version"] > newest:
        raise LenetError(
            f"it has format version {fields['version']}, and this release reads up to {newest}; "
            "upgrade lenet-train"
        )


def _crc32(values: NDArray[np.float32]) -> int:
    return zlib.crc32(np.ascontiguousarray(values, "<f4").data)
