"""The types of the JSON in our own files. msgspec checks them, so this is imported only to read one."""

import math
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from lenet_cli.data.sources import RECORDED_FLAGS
from lenet_cli.model.metadata import MAX_CLASSES
from lenet_cli.model.model import MAX_VALUES
from lenet_cli.system.errors import LenetError

T = TypeVar("T")

_Count = Annotated[int, Meta(ge=0)]
_Size = Annotated[int, Meta(ge=1, le=MAX_VALUES)]
_Level = Annotated[float, Meta(gt=-1e38, lt=1e38)]
_Text = Annotated[str, Meta(pattern="^[^\0]*$")]


class ModelJson(Struct):
    """The model in `model.json`, and the limits on those fields of `ModelMetadata` that have any."""

    layers: str
    input_shape: tuple[_Size, _Size, _Size]
    classes: Annotated[int, Meta(ge=1, le=MAX_CLASSES)]
    class_names: list[str] | None = None
    levels: tuple[_Level, _Level] | None = None
    pixel_max: _Size | None = None
    temperature: Annotated[float, Meta(ge=0.01, le=100)] = 1.0
    data: dict[str, _Text] = msgspec.field(default_factory=dict)
    seen: dict[str, int | bool] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if math.prod(self.input_shape) > MAX_VALUES:
            raise ValueError("input_shape is too large")
        if self.class_names is not None and len(self.class_names) != self.classes:
            raise ValueError("class_names must have a name for each class")
        if self.levels and self.levels[0] >= self.levels[1]:
            raise ValueError("levels must rise")
        if not self.data.keys() <= {*RECORDED_FLAGS}:
            raise ValueError("data may hold only data flags")


class RunJson(Struct):
    """The `run` of a checkpoint."""

    model: dict[str, Any]
    step: _Count
    options: dict[str, Any]
    data_fingerprint: str
    prepares_training: bool
    best: tuple[_Count, float, _Count] | None
    planned_steps: _Count | None = None
    history_beside: tuple[_Count, _Count] = (0, 0)  # the `.history` file's row count and CRC-32


def typed(fields: dict[str, Any], kind: type[T]) -> T:
    """Turn parsed JSON into a struct or a dataclass, or name the field that does not fit."""
    try:
        return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LenetError(
            f"a field is missing or wrong ({error}); restore the file, or save it again"
        ) from None
