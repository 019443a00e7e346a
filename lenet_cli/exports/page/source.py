"""The page: its parts in one file, with the integer program as JSON."""

import base64
import html
import json
import math
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.integer.plan import Step, Window
from lenet_cli.exports.integer.reference import FRACTION_BITS, SCORE_SCALE, Constants, IntegerProgram, Rescale
from lenet_cli.exports.page.scripts import page_code, read_part
from lenet_cli.images.handwriting.writing import MOST_DIGITS
from lenet_cli.images.preparing import has_letters
from lenet_cli.model.edits import Edit, views
from lenet_cli.model.model import IMAGES, Model
from lenet_cli.model.outliers import narrowing_signs
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError


def require_pictures(model: Model) -> None:
    """Refuse a network that cannot take the pictures that a page is given."""
    channels = model.input_shape[0]
    if channels not in (1, 3):
        raise LenetError(
            f"the network takes {channels} channels, and a picture has 1 or 3; export to .c or .onnx"
        )


def to_page(program: IntegerProgram, weights: Weights, title: str) -> bytes:
    require_pictures(weights.model)
    network = json.dumps(_network(program, weights), separators=(",", ":"))
    page = Template(read_part("page.html")).substitute(
        title=html.escape(title),
        style=read_part("page.css"),
        network=network.replace("<", r"\u003c"),  # or a class name could end the script element
        code=page_code(),
    )
    return page.encode(errors="replace")


def _network(program: IntegerProgram, weights: Weights) -> dict[str, Any]:
    model, metadata = weights.model, weights.metadata
    return {
        "shape": model.input_shape,
        "classes": weights.labels,
        "parameters": len(weights.parameters),
        "fractionBits": FRACTION_BITS,
        "scoreScale": SCORE_SCALE,
        "temperature": metadata.temperature,
        "strokes": metadata.preparation == "strokes",
        "hasLetters": has_letters(metadata),
        "fit": metadata.fit,
        "background": metadata.background,
        "pixelMax": metadata.pixel_max,
        "hasLevels": bool(metadata.levels),
        "views": [_view(view) for view in views(metadata) or [Edit()]],
        "detector": _detector(weights),
        "imageId": IMAGES,
        "steps": [*map(_step, program.plan.steps, program.constants)],
    }


def _view(view: Edit) -> dict[str, int]:
    return {"mirrored": view.mirrored, "down": view.down, "right": view.right}


def _detector(weights: Weights) -> dict[str, Any] | None:
    """Return what the page needs to tell an image of no known class, if the network has a record of it."""
    detector = weights.outlier_detector
    if detector is None:
        return None
    features = math.prod(weights.model.nodes[-1].input_shape)
    is_narrowed = features > detector.class_means.shape[1]
    return {
        "classMeans": [_base64(mean) for mean in detector.class_means],
        "signs": _base64(narrowing_signs(features).astype(np.int8)) if is_narrowed else None,
        "centres": detector.centres.tolist(),
        "tests": detector.scales.T.tolist(),
        "limits": [detector.limit(parts) for parts in range(1, MOST_DIGITS + 1)],
    }


def _base64(values: NDArray[np.int8]) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _step(step: Step, constants: Constants) -> dict[str, Any]:
    weights, table = constants.weights, constants.table
    return {
        "layers": [node.name for node in step.nodes],
        "unpooled": step.sum and step.pool and {"pool": step.pool.name, "shape": step.sum.output_shape},
        "inputId": step.input,
        "shortcutId": step.shortcut,
        "outputId": step.output,
        "shape": step.output_shape,
        "inputZero": constants.input_zero,
        "outputZero": constants.output_zero,
        "sum": Window.of(step.sum)._asdict(),
        "mixesChannels": step.mixes_channels,
        "weights": None if weights is None else _base64(weights),
        "pool": step.pool and Window.of(step.pool)._asdict(),
        "rescale": _rescale(constants.rescale),
        "shortcut": constants.shortcut and _rescale(constants.shortcut),
        "table": None if table is None else table.tolist(),
    }


def _rescale(rescale: Rescale) -> dict[str, list[int]]:
    return {name: values.tolist() for name, values in rescale._asdict().items()}
