"""What is known of a network beside its values: the content of `model.json`, and part of a checkpoint."""

import json
import zlib
from dataclasses import replace
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from lenet_cli.datasets.arrays import MAX_CLASSES
from lenet_cli.model.model import MAX_VALUES, Model
from lenet_cli.model.record import Fit, Record
from lenet_cli.model.seen import Seen
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

FORMAT, VERSION = "lenet-train model", 1
MAX_JSON_BYTES = 4 << 20
LAYOUT = "little-endian float32, row-major; dense layers take their inputs as channel, row, column"


class Summary(NamedTuple):
    """How to read and check the fingerprints of a `Seen`, which are stored apart."""

    trained: int
    held_out: int
    complete: bool
    crc32: int

    @classmethod
    def of(cls, seen: Seen) -> Self:
        return cls(len(seen.trained), len(seen.held_out), seen.complete, zlib.crc32(pack_seen(seen)))

    @classmethod
    def from_json(cls, fields: Any) -> Self | None:
        """None for anything else than a summary."""
        values: list[Any] = [fields.get(name) for name in cls._fields] if isinstance(fields, dict) else []
        return cls(*values) if list(map(type, values)) == [int, int, bool, int] else None

    @property
    def length(self) -> int:
        return self.trained + self.held_out

    def unpack(self, fingerprints: Array | None) -> Seen:
        """If they are absent, or not this network's, nothing is known."""
        if fingerprints is None or zlib.crc32(fingerprints) != self.crc32:
            return Seen(complete=False)
        return Seen(fingerprints[: self.trained], fingerprints[self.trained :], self.complete)


def pack_seen(seen: Seen) -> Array:
    return np.concatenate([seen.trained, seen.held_out]).astype("<u8")


class Description(NamedTuple):
    model: Model
    record: Record
    was_split: bool = False
    summary: Summary | None = None  # None in the files of release 0.1.0 and of lenet.cu
    parameters_crc32: int | None = None  # of the values that the record is true of

    @classmethod
    def of(cls, weights: Weights) -> Self:
        seen = weights.seen
        is_unknown = not (seen.complete or len(seen.trained))
        summary = () if is_unknown else (Summary.of(seen), _crc32(weights.parameters))
        return cls(weights.model, weights.record, seen.was_split, *summary)

    def with_values(self, parameters: Array, statistics: Array, fingerprints: Array | None) -> Weights:
        seen = Seen(complete=False, first_release=self.was_split)
        if self.summary:
            seen = self.summary.unpack(fingerprints)
            # Files that were replaced by hand, or by lenet.cu, may have been trained on anything.
            seen = replace(seen, complete=seen.complete and _crc32(parameters) == self.parameters_crc32)
        return Weights(
            self.model, parameters, statistics, self.record, replace(seen, was_split=self.was_split)
        )

    def to_json(self) -> dict[str, Any]:
        model, record = self.model, self.record
        seen = self.summary and self.summary._asdict() | {"parameters_crc32": self.parameters_crc32}
        optional = {
            "pixel_max": record.pixel_max,
            "untrained_classes": record.untrained_classes,
            "fit": record.fit,
            "mirrors": record.mirrors,
            "seen": seen,
        }
        return {
            "format": FORMAT,
            "version": VERSION,
            "layers": model.layer_list,
            "input_shape": list(model.input_shape),
            "classes": model.classes,
            "class_names": record.class_names,
            "preparation": record.preparation,
            "held_out": self.was_split,
            **{name: value for name, value in optional.items() if value},
            "layout": LAYOUT,
            "tensors": {slot.name: slot.tensor.shape for slot in model.parameters + model.statistics},
        }

    @classmethod
    def from_json(cls, fields: Any) -> Self:
        """LenetError gives the cause, and the caller adds the file. `layout` and `tensors` are for others."""
        require_format(fields, FORMAT, VERSION)
        layers, shape, classes = fields.get("layers"), fields.get("input_shape"), fields.get("classes")
        names, preparation, pixel_max = map(fields.get, ("class_names", "preparation", "pixel_max"))
        untrained = fields.get("untrained_classes", [])
        fit, mirrors = fields.get("fit"), fields.get("mirrors", False)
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
            "fit": fit in (None, *get_args(Fit)),
            "mirrors": isinstance(mirrors, bool),
            "held_out": isinstance(fields.get("held_out", False), bool),
            "untrained_classes": isinstance(untrained, list) and all(type(each) is int for each in untrained),
            "pixel_max": pixel_max is None or _is_count(pixel_max, MAX_VALUES),
        }
        for name, holds in rules.items():
            if not holds:
                raise LenetError(f'its "{name}" is missing or wrong; restore the file, or save it again')
        model = Model.build(layers, tuple(shape), classes)
        record = Record(
            model.input_shape, names and tuple(names), preparation, pixel_max, tuple(untrained), fit, mirrors
        )
        summary = Summary.from_json(fields.get("seen"))
        crc32 = fields["seen"].get("parameters_crc32") if summary else None
        return cls(model, record, fields.get("held_out", False), summary, crc32)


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


def _crc32(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values, "<f4").data)


def _is_count(value: Any, most: float) -> bool:
    return type(value) is int and 1 <= value <= most
