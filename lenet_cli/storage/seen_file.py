"""The content of `model.seen`: a network's split manifest, out-of-fold answers and outlier detector."""

from dataclasses import replace
from typing import Any

from lenet_cli.model.manifest import OutOfFoldPredictions, SplitManifest
from lenet_cli.model.outliers import OutlierDetector
from lenet_cli.model.weights import Weights
from lenet_cli.storage.migration import Tensors, migrated_parts, migrated_seen

_COLUMNS = "fingerprints", "roles", "hashes", "groups"


def pack_seen(weights: Weights) -> bytes:
    """Return a safetensors file, or nothing for a network that has met no image."""
    if not len(weights.manifest):
        return b""
    import safetensors.numpy

    tensors = {name: getattr(weights.manifest, name) for name in _COLUMNS}
    for name in ("hashes", "groups"):
        if not tensors[name].any():
            del tensors[name]
    for prefix in ("out_of_fold", "outlier_detector"):
        if part := getattr(weights, prefix):
            tensors |= {f"{prefix}.{name}": values for name, values in part._asdict().items()}
    return safetensors.numpy.save(tensors)


def unpack_seen(weights: Weights, packed: bytes, stated: dict[str, Any]) -> Weights:
    """Return the network with what `packed` holds. `stated` is the `seen` field of its description."""
    manifest = SplitManifest()
    tensors: Tensors = {}
    if packed:
        import safetensors.numpy

        tensors = migrated_seen(packed, stated) or safetensors.numpy.load(packed)
        tensors = migrated_parts(tensors, weights)
        manifest = SplitManifest.of(
            tensors["fingerprints"], tensors["roles"], tensors.get("hashes"), tensors.get("groups")
        )
    return replace(
        weights,
        manifest=replace(manifest, is_complete=stated.get("complete") is True),
        out_of_fold=_named_tuple(OutOfFoldPredictions, "out_of_fold", tensors),
        outlier_detector=_named_tuple(OutlierDetector, "outlier_detector", tensors),
    )


def _named_tuple(kind: Any, prefix: str, tensors: Tensors) -> Any:
    """Build a named tuple of type `kind` from the tensors under `prefix`, or None if they are absent."""
    names = [f"{prefix}.{name}" for name in kind._fields]
    return kind(*(tensors[name] for name in names)) if names[0] in tensors else None
