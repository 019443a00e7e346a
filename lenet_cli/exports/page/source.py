"""The page: its parts in one file, with the integer program as JSON."""

import base64
import html
import json
from importlib.resources import files
from string import Template
from typing import Any

from lenet_cli.exports.integer.plan import Step, Window
from lenet_cli.exports.integer.reference import FRACTION_BITS, SCORE_SCALE, Constants, Program, Rescale
from lenet_cli.model.model import IMAGES, Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError


def require_pictures(model: Model) -> None:
    """Refuse a network that cannot take the pictures that a page is given."""
    channels = model.input_shape[0]
    if channels not in (1, 3):
        raise LenetError(
            f"the network takes {channels} channels, and a picture has 1 or 3; export to .c or .onnx"
        )


def to_page(program: Program, weights: Weights, title: str) -> bytes:
    model, metadata = weights.model, weights.metadata
    require_pictures(model)
    network = {
        "shape": model.input_shape,
        "classes": weights.labels,
        "parameters": len(weights.parameters),
        "fractionBits": FRACTION_BITS,
        "scoreScale": SCORE_SCALE * metadata.temperature,
        "strokes": metadata.preparation == "strokes",
        "fit": metadata.fit,
        "background": metadata.background,
        "pixelMax": metadata.pixel_max,
        "hasLevels": bool(metadata.levels),
        "imageId": IMAGES,
        "steps": [*map(_step, program.plan.steps, program.constants)],
    }
    page = Template(_part("page.html")).substitute(
        title=html.escape(title),
        style=_part("page.css"),
        network=json.dumps(network, separators=(",", ":")).replace("<", r"\u003c"),  # or a name could end it
        code="\n".join(map(_part, ("program.js", "pictures.js", "view.js"))),
    )
    return page.encode(errors="replace")


def _part(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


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
        "weights": None if weights is None else base64.b64encode(weights.tobytes()).decode(),
        "pool": step.pool and Window.of(step.pool)._asdict(),
        "rescale": _rescale(constants.rescale),
        "shortcut": constants.shortcut and _rescale(constants.shortcut),
        "table": None if table is None else table.tolist(),
    }


def _rescale(rescale: Rescale) -> dict[str, list[int]]:
    return {name: values.tolist() for name, values in rescale._asdict().items()}
