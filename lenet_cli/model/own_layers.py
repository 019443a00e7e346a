"""Registering a user's layer, and checking any layer's backward pass by finite differences."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lenet_cli.model.layer_list import MAX_WORD_LENGTH, NAMED_MODELS, parse_layers
from lenet_cli.model.layers import LAYERS, Add, Layer
from lenet_cli.model.layers.base import Block, LayerContext, Shape
from lenet_cli.model.layers.custom import Custom
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

_Function = TypeVar("_Function", bound=Callable[..., Any])
NUDGE, TOLERANCE = 1e-6, 1e-4
_IMAGES, _DIRECTIONS = 3, 8


def register_layer(
    name: str, weights: Callable[[Shape], ArrayLike] | None = None
) -> Callable[[_Function], _Function]:
    """A decorator that makes a function a word of `model=`.

    The function takes x, of shape (images, channels, height, width), and returns y and a function from dy to
    dx. `weights` gives the first values of one array to learn, from (channels, height, width). The function
    then takes x and that array, and its backward pass returns both gradients.
    """
    if not (isinstance(name, str) and re.fullmatch(f"[a-z][a-z_]{{0,{MAX_WORD_LENGTH - 1}}}", name)):
        raise LenetError('a layer\'s name is small letters and _, as in @register_layer("softplus")')
    ours: list[type[Layer]] = [Add, *(kind for kind in LAYERS if not issubclass(kind, Custom))]
    if name in (*NAMED_MODELS, "all", "none") or any(
        name == kind.prefix or re.fullmatch(kind.syntax, name) for kind in ours
    ):
        raise LenetError(f"the name {name!r} is taken; choose another for the layer")
    if not (weights is None or callable(weights)):
        raise LenetError(
            "weights is a function of the input's shape, such as lambda shape: np.ones(shape[0])"
        )

    def register(function: _Function) -> _Function:
        # A notebook may run the cell again. Networks that exist then get the new function too.
        if not (kind := next((each for each in LAYERS if each.prefix == name), None)):
            LAYERS.append(
                kind := type(name, (Custom,), dict.fromkeys(("prefix", "syntax", "examples"), name))
            )
        assert issubclass(kind, Custom)
        kind.function, kind.first_weights = function, weights
        return function

    return register


def check_layer(name: str, shape: Shape = (3, 6, 7)) -> float:
    """Compare a layer's gradients with finite differences in float64, on random inputs of this shape.

    Returns the largest relative error, or raises LenetError if a gradient is wrong.
    """
    if not isinstance(name, str):
        raise LenetError('check_layer takes the registered name, as in check_layer("softplus")')
    (layer, *others), random = parse_layers(name), np.random.default_rng(0)
    if others or isinstance(layer, Block):
        raise LenetError(f"{name!r} is several layers; name one")
    if len(shape := tuple(shape)) != 3:  # type: ignore[assignment]
        raise LenetError(f"the shape {shape} is not (channels, height, width); give three numbers")
    try:
        layer.output_shape(shape)
    except ValueError as error:
        raise LenetError(f"{layer}: {error}") from None
    inputs = [
        random.normal(size=each) for each in ((_IMAGES, *shape), *(t.shape for t in layer.parameters(shape)))
    ]

    def forward(x: Array, *weights: Array) -> tuple[Array, Any]:
        statistics = [np.ones(each.shape) for each in layer.statistics(shape)]
        return layer.forward(
            x, LayerContext(np, weights, statistics, True, np.arange(_IMAGES, dtype=np.uint32))
        )

    y, backward = forward(*inputs)
    if not np.isfinite(y).all():
        raise LenetError(f"{layer} gives NaN or infinity for inputs of both signs; keep its output finite")
    if not np.array_equal(y, forward(*inputs)[0]):
        raise LenetError(
            f"{layer} is random, so it cannot be checked; give it a fixed seed while you check it"
        )
    dy, worst = random.normal(size=y.shape), 0.0
    for place, gradient in enumerate(backward(dy)):
        claimed, measured = np.zeros((2, _DIRECTIONS))
        for trial, direction in enumerate(random.normal(size=(_DIRECTIONS, *gradient.shape))):
            ahead, behind = (
                forward(*inputs[:place], inputs[place] + nudge * direction, *inputs[place + 1 :])[0]
                for nudge in (NUDGE, -NUDGE)
            )
            claimed[trial], measured[trial] = (
                (gradient * direction).sum(),
                (dy * (ahead - behind)).sum() / (2 * NUDGE),
            )
        miss = float(np.linalg.norm(claimed - measured) / (np.linalg.norm(measured) + NUDGE))
        if not miss < TOLERANCE:
            raise LenetError(
                f"{layer}: the gradient of {'the weights' if place else 'x'} differs from finite "
                "differences by "
                f"{miss:.2%} of their size; correct the backward pass, and keep the type of x throughout"
            )
        worst = max(worst, miss)
    return worst
