"""Files of format 1, turned into those of format 2 as they are loaded. No other module knows format 1.

What is malformed is passed on as it is, for the reader of format 2 to refuse.
"""

from typing import Any

import numpy as np

from lenet_cli.data.sources import ORIGIN
from lenet_cli.model.metadata import MNIST_SHAPE
from lenet_cli.storage.tensor_files import fingerprint, seal
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError


def migrated_model(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["version"] > 1:
        return fields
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


def migrated_checkpoint(
    run: dict[str, Any], header: dict[str, str], tensors: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """It also checks the file, whose checksums are of their own kind."""
    first = [tensors[name] for name in ("parameters", "statistics", "moments")]
    optional = [
        tensors[name] for name in ("history", "latest_parameters", "latest_statistics") if name in tensors
    ]
    stated = header.get("sha256"), header.get("sha256_optional", fingerprint())
    if stated != (seal(header["run"], *first), fingerprint(*optional)):
        raise LenetError("its checksum is wrong, so it is damaged; restore it from a copy")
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
        "model": model | {"tta": bool(options.get("tta")), "data": data},
        "best": None if best is None else [int(steps[best]), float(errors[best]), len(errors) - 1 - best],
        "data_fingerprint": None if is_lost else run["data_fingerprint"],
    }
    return run, tensors | {"live": live, "moments": moments, "history": history}
