"""Files of earlier formats, turned into the current one as they are loaded. No other module knows them.

What is malformed is passed on as it is, for the reader of the current format to refuse.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.sources import ORIGIN
from lenet_cli.model.metadata import MNIST_SHAPE
from lenet_cli.storage.tensor_files import fingerprint, seal

Json: TypeAlias = dict[str, Any]
Tensors: TypeAlias = dict[str, NDArray[Any]]


def migrated_model(fields: Json) -> Json:
    if fields["version"] == 1:
        fields = _model_from_1(fields)
    if fields["version"] == 2:
        fields = _model_from_2(fields)
    return fields


def migrated_checkpoint(run: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    if run["version"] == 1:
        run, tensors = _checkpoint_from_1(run, tensors)
    if run["version"] == 2:
        run = _checkpoint_from_2(run)
    return run, tensors


def has_right_checksum(version: int, header: dict[str, str], tensors: Tensors) -> bool:
    """Check a checkpoint of any version. `tensors` are in the order of their names."""
    if version > 1:
        return header.get("sha256") == seal(header["run"], *tensors.values())
    required = [tensors[name] for name in ("parameters", "statistics", "moments")]
    optional = [
        tensors[name] for name in ("history", "latest_parameters", "latest_statistics") if name in tensors
    ]
    stated = header.get("sha256"), header.get("sha256_optional", fingerprint())
    return stated == (seal(header["run"], *required), fingerprint(*optional))


def _model_from_2(fields: Json) -> Json:
    # It only says whether any layer was frozen. Nearly always, all were.
    return fields | {"version": 3, "frozen": "all" if fields.get("frozen") is True else None}


def _checkpoint_from_2(run: Json) -> Json:
    options = dict(run["options"])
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
            "" if name == f"unused {place}" else name for place, name in enumerate(names)
        ]
    if type(white) is int and white > 255:
        fields["levels"] = [0, white]
    is_like_mnist = fields.get("input_shape") == list(MNIST_SHAPE) and fields.get("preparation") == "strokes"
    if is_like_mnist and not isinstance(seen, dict):
        # Nothing says what it was trained on, so it is taken for MNIST's, as lenet.cu's files are.
        fields.setdefault("data", {} if names or fields.get("held_out") else {"dataset": "mnist"})
    return fields


def _checkpoint_from_1(run: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    options, model, moments = run["options"], run["model"], tensors["moments"].copy()
    data = {name: options[name] for name in ORIGIN if options.get(name)}
    if "seen" in model and len(data) == 1 and data.get("dataset") == "mnist":
        data = {}  # which is also what a run on arrays may have stored; its fingerprints will tell
    live = tensors["latest_parameters" if "latest_parameters" in tensors else "parameters"][
        -moments.shape[1] :
    ]
    if options.get("ema"):  # the average was stored as the network, and the live weights in its place
        live, moments[-1] = moments[-1].copy(), live
    history = tensors.get("history", np.empty((0, 6)))
    steps, errors = history[~np.isnan(history[:, 3])][:, [0, 3]].T
    best = int(errors.argmin()) if len(errors) else None
    is_lost = "seen" not in model and (model.get("held_out") or options.get("validation"))
    run = run | {
        "version": 2,
        "model": model | {"tta": bool(options.get("tta")), "data": data},
        "best": None if best is None else [int(steps[best]), float(errors[best]), len(errors) - 1 - best],
        "data_fingerprint": None if is_lost else run["data_fingerprint"],
    }
    return run, tensors | {"live": live, "moments": moments, "history": history}
