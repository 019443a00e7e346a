"""Files of earlier formats, turned into the current one as they are loaded. No other module knows them.

What is malformed is passed on as it is, for the reader of the current format to refuse.
"""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.order import ranks_in_class
from lenet_cli.data.sources import RECORDED_FLAGS
from lenet_cli.model.manifest import SplitRole, SplitRoles
from lenet_cli.model.metadata import MNIST_SHAPE
from lenet_cli.model.outliers import Examples, OutlierDetector, fit_outlier_detector, narrowed
from lenet_cli.model.weights import Weights
from lenet_cli.storage.log_file import COLUMNS
from lenet_cli.storage.stored_paths import STORED_PATHS
from lenet_cli.storage.tensor_files import checksum_of, fingerprint
from lenet_cli.system.paths import user_path

Json: TypeAlias = dict[str, Any]
Tensors: TypeAlias = dict[str, NDArray[Any]]
# Completes the roles that a checkpoint's manifest gives to its training set, whose labels it is also given.
SplitRule: TypeAlias = Callable[[SplitRoles, NDArray[np.int32]], SplitRoles]

_ANY_HOME = re.compile(r"^(/home/[^/]+|/Users/[^/]+|/root|[A-Z]:\\Users\\[^\\]+)(?=[/\\])")
_TENSORS_OF_2 = {
    "crossing.prints": "out_of_fold.fingerprints",
    "crossing.answers": "out_of_fold.answers",
    "crossing.confidence": "out_of_fold.confidence",
    "familiar.examples": "outlier_detector.examples",
    "familiar.least": "outlier_detector.least",
}


def migrated_model(fields: Json) -> Json:
    """Return a parsed `model.json` of any version in the current format."""
    if fields["version"] == 1:
        fields = _model_from_1(fields)
    if fields["version"] == 2:
        fields = _model_from_2(fields)
    return fields


def migrated_checkpoint(run: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    """Return the `run` and the tensors of a checkpoint of any version in the current format."""
    if run["version"] == 1:
        run, tensors = _checkpoint_from_1(run, tensors)
    if run["version"] == 2:
        run = _checkpoint_from_2(run)
    return run, tensors


def migrated_history(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add empty cells for the columns that a checkpoint's history lacks. Those are always the last ones."""
    missing = len(COLUMNS) - rows.shape[1]
    return np.pad(rows, ((0, 0), (0, missing)), constant_values=np.nan)


def migrated_seen(packed: bytes, stated: Json) -> Tensors | None:
    """Return the tensors of a `model.seen` that begins with two lists of fingerprints, or else None."""
    if "trained" not in stated or "statistics_crc32" in stated:
        return None
    import safetensors.numpy

    ends = np.cumsum([stated["trained"], stated.get("held_out", 0)])
    trained, held_out, rest = np.split(np.frombuffer(packed, "<u8"), ends)
    old = safetensors.numpy.load(rest.tobytes()) if len(rest) else {}
    cross_validated = old.get("crossing.prints", trained[:0])
    lists = {
        SplitRole.TRAIN: trained[~np.isin(trained, cross_validated)],
        SplitRole.CROSS_VALIDATED: cross_validated,
        SplitRole.VALIDATION: old.get("jury.prints", trained[:0]),
        SplitRole.TEST: held_out,
    }
    tensors = {new: old[name] for name, new in _TENSORS_OF_2.items() if name in old}
    tensors["fingerprints"] = np.concatenate(list(lists.values()))
    tensors["roles"] = np.repeat(np.array(list(lists), np.uint8), [len(each) for each in lists.values()])
    return tensors


def migrated_parts(tensors: Tensors, weights: Weights) -> Tensors:
    """Complete the out-of-fold answers and the outlier detector of a `model.seen` of format 2."""
    tensors = dict(tensors)
    if "out_of_fold.answers" in tensors:
        no_scores = np.zeros((len(tensors["out_of_fold.answers"]), 0), np.float32)
        tensors.setdefault("out_of_fold.scores", no_scores)
    if "outlier_detector.examples" in tensors:
        detector = _detector_from_2(tensors["outlier_detector.examples"], weights)
        tensors |= {f"outlier_detector.{name}": values for name, values in detector._asdict().items()}
    return tensors


def _detector_from_2(examples: NDArray[np.int8], weights: Weights) -> OutlierDetector:
    """Format 2 kept the features of training images, but neither their labels nor their lengths."""
    features = examples.astype(np.float32)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1)
    class_layer = weights.model.nodes[-1].parameters[0].view(weights.parameters)
    # The classes have about as many examples, so centring the scores does the work of the bias.
    scores = (features - features.mean(axis=0)) @ narrowed(class_layer).T
    labelled = Examples(features, scores.argmax(axis=1), groups=np.arange(len(features)))
    return fit_outlier_detector(labelled, scores[:0], features[:0])


def earlier_split(run: Json, tensors: Tensors) -> SplitRule | None:
    """Return the rule that finds the validation and test images of a checkpoint of format 1 or 2."""
    if run["version"] > 2:
        return None
    if "validation" in tensors:
        return partial(_with_validation_indices, indices=tensors["validation"])
    validation = run["options"].get("validation")
    if "seen" in run["model"]:
        return _with_untrained_as_validation if validation else None
    holds_out = run["model"].get("held_out")
    return partial(_split_without_manifest, holds_out=holds_out, validation=validation or 0)


def _with_validation_indices(
    roles: SplitRoles, _labels: NDArray[np.int32], indices: NDArray[np.intp]
) -> SplitRoles:
    roles = np.where(roles == SplitRole.VALIDATION, SplitRole.TRAIN, roles).astype(np.uint8)  # an ancestor's
    training = np.flatnonzero(roles != SplitRole.TEST)
    roles[training[np.isin(np.arange(len(training)), indices)]] = SplitRole.VALIDATION
    return roles


def _with_untrained_as_validation(roles: SplitRoles, _labels: NDArray[np.int32]) -> SplitRoles:
    return np.where(roles == SplitRole.NEW, SplitRole.VALIDATION, roles).astype(np.uint8)


def _split_without_manifest(
    roles: SplitRoles, labels: NDArray[np.int32], *, holds_out: bool, validation: int
) -> SplitRoles:
    """Draw the test images, a tenth of each class, and the validation images as release 0.1.0 did."""
    if holds_out:
        sizes = np.bincount(labels)
        quotas = np.minimum(sizes - 1, np.maximum(1, (sizes + 5) // 10))
        roles[ranks_in_class(labels, seed=1) < quotas[labels]] = SplitRole.TEST
    remaining = int((roles != SplitRole.TEST).sum())
    indices = np.random.RandomState(0).permutation(remaining)[:validation]
    return _with_validation_indices(roles, labels, indices)


def has_right_checksum(version: int, header: dict[str, str], tensors: Tensors) -> bool:
    """Check a checkpoint of any version. `tensors` are in the order of their names."""
    if version > 1:
        return header.get("sha256") == checksum_of(header["run"], *tensors.values())
    required = [tensors[name] for name in ("parameters", "statistics", "moments")]
    optional = [
        tensors[name] for name in ("history", "latest_parameters", "latest_statistics") if name in tensors
    ]
    stated = header.get("sha256"), header.get("sha256_optional", fingerprint())
    return stated == (checksum_of(header["run"], *required), fingerprint(*optional))


def _model_from_2(fields: Json) -> Json:
    frozen = "all" if fields.get("frozen") is True else None  # it only says whether any layer was
    fields = fields | {"version": 3, "frozen": frozen, "resize_order": "unknown"}
    if isinstance(fields.get("data"), dict):
        fields["data"] = _with_this_home(fields["data"])
    seen = fields.get("seen")
    if isinstance(seen, dict) and all(type(value) in (int, bool) for value in seen.values()):
        words = sum(seen.get(name, 0) for name in ("trained", "held_out", "limits"))
        fields["seen"] = seen | {"bytes": 8 * words}
    return fields


def _with_this_home(flags: Json) -> Json:
    """Replace another user's home folder by `~`, in each path that is gone but exists below our own."""
    moved = dict(flags)
    for name in STORED_PATHS:
        path = flags.get(name)
        if isinstance(path, str) and _ANY_HOME.match(path) and not os.path.exists(path):  # noqa: PTH110
            here = _ANY_HOME.sub("~", path).replace("\\", "/")
            if os.path.exists(user_path(here)):  # noqa: PTH110 (which never raises)
                moved[name] = here
    return moved


def _checkpoint_from_2(run: Json) -> Json:
    options = _with_this_home(run["options"])
    if options.get("epochs") is not None or options.get("ridge"):  # it stored lengths that were not used
        options["iterations"] = None
    if options.get("ridge"):
        options["epochs"] = None
    frozen = None if options.get("freeze") == "none" else options.get("freeze")
    model = migrated_model(run["model"]) | {"frozen": frozen}
    return run | {"version": 3, "model": model, "options": options, "prepares_training": False}


def _model_from_1(fields: Json) -> Json:
    fields = fields | {"version": 2}
    names, white, seen = (fields.get(name) for name in ("class_names", "pixel_max", "seen"))
    if isinstance(names, list):
        fields["class_names"] = [
            "" if name == f"unused {index}" else name for index, name in enumerate(names)
        ]
    if type(white) is int and white > 255:
        fields["levels"] = [0, white]
    is_like_mnist = fields.get("input_shape") == list(MNIST_SHAPE) and fields.get("preparation") == "strokes"
    if is_like_mnist and not isinstance(seen, dict):
        # Nothing says what it was trained on, so it is taken for MNIST's, as lenet.cu's files are.
        fields.setdefault("data", {} if names or fields.get("held_out") else {"dataset": "mnist"})
    return fields


def _checkpoint_from_1(run: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    options, model = run["options"], run["model"]
    moments = tensors["moments"].copy()
    data = {name: options[name] for name in RECORDED_FLAGS if options.get(name)}
    if "seen" in model and len(data) == 1 and data.get("dataset") == "mnist":
        data = {}  # which is also what a run on arrays may have stored; its fingerprints will tell
    latest = tensors.get("latest_parameters", tensors["parameters"])
    live = latest[-moments.shape[1] :]
    if options.get("ema"):  # the average was stored as the network, and the live weights in its place
        live, moments[-1] = moments[-1].copy(), live
    history = tensors.get("history", np.empty((0, 6)))
    run = run | {
        "version": 2,
        "model": model | {"tta": bool(options.get("tta")), "data": data},
        "best": _best_validation(history),
    }
    return run, tensors | {"live": live, "moments": moments, "history": history}


def _best_validation(history: NDArray[np.float64]) -> list[float] | None:
    """Return the step and the error of the best validation, and how many validations followed it."""
    column = COLUMNS.index("validation_error")
    validated = history[~np.isnan(history[:, column])]
    if not len(validated):
        return None
    best = int(validated[:, column].argmin())
    return [int(validated[best, 0]), float(validated[best, column]), len(validated) - 1 - best]
