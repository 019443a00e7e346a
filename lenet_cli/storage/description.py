"""What is known of a network beside its values: `model.json`, which checkpoints and exports hold too."""

import json
import zlib
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.storage.migration import migrated_model
from lenet_cli.storage.seen_file import unpack_seen
from lenet_cli.storage.stored_paths import as_loaded, for_storing
from lenet_cli.system.errors import LenetError

FORMAT, VERSION = "lenet-train model", 3
MAX_JSON_BYTES = 4 << 20
LAYOUT = "little-endian float32, row-major; dense layers take their inputs as channel, row, column"


class Description(NamedTuple):
    """The content of `model.json`."""

    model: Model
    metadata: ModelMetadata
    seen: dict[str, Any]  # the size and checksum of `model.seen`, and the checksums of the weights it is for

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
        weights = Weights(self.model, parameters, statistics, self.metadata)
        stated = self.seen
        if (len(packed), zlib.crc32(packed)) != (self.seen_bytes, stated.get("crc32")):
            return weights.after_unknown_changes()
        weights = unpack_seen(weights, packed, stated)
        # Files that were damaged, or replaced by hand or by lenet.cu, are no longer the network on record.
        checksums = {"parameters_crc32": _crc32(parameters), "statistics_crc32": _crc32(statistics)}
        if any(stated.get(name, checksum) != checksum for name, checksum in checksums.items()):
            return weights.after_unknown_changes()
        return weights

    def to_json(self) -> dict[str, Any]:
        model = self.model
        metadata = asdict(self.metadata) | {"data": for_storing(self.metadata.data)}
        del metadata["shape"]
        return {
            "format": FORMAT,
            "version": VERSION,
            "layers": model.layer_list,
            "input_shape": model.input_shape,
            "classes": model.classes,
            **metadata,
            "seen": self.seen,
            "layout": LAYOUT,
            "tensors": {slot.name: slot.tensor.shape for slot in model.parameters + model.statistics},
        }

    @classmethod
    def from_json(cls, parsed: Any) -> Self:
        """Check a parsed description. A refusal gives the cause, and the caller adds the file."""
        from lenet_cli.storage.schemas import ModelJson, typed

        require_format(parsed, FORMAT, VERSION)
        # A field that is null or absent has its default. `layout` and `tensors` are for other readers.
        given = {name: value for name, value in migrated_model(parsed).items() if value is not None}
        checked = typed(given, ModelJson)
        metadata_fields = given | {"shape": checked.input_shape, "data": as_loaded(checked.data)}
        metadata = typed(metadata_fields, ModelMetadata)
        model = Model.build(checked.layers, checked.input_shape, checked.classes)
        return cls(model, metadata, checked.seen)


def parse_json(text: str | bytes) -> Any:
    """Parse the JSON of one of our files, refusing any that is too long or malformed."""
    if len(text) > MAX_JSON_BYTES:
        raise LenetError(
            f"its description is over the limit of {MAX_JSON_BYTES >> 20} MB; is it the right file?"
        )
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise LenetError(f"it is not valid JSON ({error}); restore the file, or save it again") from None


def require_format(fields: Any, name: str, newest: int) -> None:
    """Refuse parsed JSON unless it has the format `name`, in a version that this release can read."""
    is_ours = isinstance(fields, dict) and fields.get("format") == name
    if not is_ours or type(fields.get("version")) is not int or fields["version"] < 1:
        raise LenetError(f"it is not a {name}; name a file that lenet-train wrote")
    if fields["version"] > newest:
        raise LenetError(
            f"it has format version {fields['version']}, and this release reads up to {newest}; "
            "upgrade lenet-train"
        )


def _crc32(values: NDArray[np.float32]) -> int:
    return zlib.crc32(np.ascontiguousarray(values, "<f4").data)
