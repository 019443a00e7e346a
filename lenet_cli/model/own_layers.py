"""Registering a user's layer, and checking any layer's backward pass by finite differences."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenet_cli.model.layer_list import MAX_WORD_LENGTH, NAMED_MODELS, parse_layers
from lenet_cli.model.layers import LAYERS, Add, Layer
from lenet_cli.model.layers.base import Backward, Block, LayerContext, Shape
from lenet_cli.model.layers.custom import Custom
from lenet_cli.system.errors import LenetError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Floats = NDArray[np.float64]

STEP = 1e-6  # the step of the finite differences
TOLERANCE = 1e-4  # the largest relative error that passes
_IMAGES = 3  # the size of the random batch
_DIRECTIONS = 8  # how many random directions each gradient is checked along


def register_layer(
    name: str, weights: Callable[[Shape], ArrayLike] | None = None
) -> Callable[[_Function], _Function]:
    """Return a decorator that makes a function a word of `model=`.

    The function takes x, of shape (images, channels, height, width), and returns y and a function from dy to
    dx. `weights` gives the first values of one array to learn, from (channels, height, width). The function
    then takes x and that array, and its backward pass returns both gradients.
    """
    if not (isinstance(name, str) and re.fullmatch(f"[a-z][a-z_]{{0,{MAX_WORD_LENGTH - 1}}}", name)):
        raise LenetError('a layer\'s name is small letters and _, as in @register_layer("softplus")')
    if _is_reserved(name):
        raise LenetError(f"the name {name!r} is taken; choose another for the layer")
    if not (weights is None or callable(weights)):
        raise LenetError(
            "weights is a function of the input's shape, such as lambda shape: np.ones(shape[0])"
        )

    def register(function: _Function) -> _Function:
        # A notebook may run the cell again. Networks that exist then get the new function too.
        kind = next((each for each in LAYERS if each.prefix == name), None)
        if not kind:
            kind = type(name, (Custom,), {"prefix": name, "syntax": name, "examples": name})
            LAYERS.append(kind)
        assert issubclass(kind, Custom)
        kind.function = function
        kind.first_weights = weights
        return function

    return register


def _is_reserved(name: str) -> bool:
    """Tell whether a name belongs to a built-in layer, to a named model or to `--freeze`."""
    if name in (*NAMED_MODELS, "all", "none"):
        return True
    built_in: list[type[Layer]] = [Add, *(kind for kind in LAYERS if not issubclass(kind, Custom))]
    return any(name == kind.prefix or re.fullmatch(kind.syntax, name) for kind in built_in)


def check_layer(name: str, shape: Shape = (3, 6, 7)) -> float:
    """Compare a layer's gradients with finite differences in float64, on random inputs of this shape.

    Returns the largest relative error, or raises LenetError if a gradient is wrong.
    """
    layer = _single_layer(name)
    shape = _checked_shape(layer, tuple(shape))
    random = np.random.default_rng(0)
    inputs = [random.normal(size=(_IMAGES, *shape))]
    inputs += [random.normal(size=tensor.shape) for tensor in layer.parameters(shape)]

    y, backward = _training_pass(layer, inputs)
    if not np.isfinite(y).all():
        raise LenetError(f"{layer} gives NaN or infinity for inputs of both signs; keep its output finite")
    y_again, _ = _training_pass(layer, inputs)
    if not np.array_equal(y, y_again):
        raise LenetError(
            f"{layer} is random, so it cannot be checked; give it a fixed seed while you check it"
        )

    dy = random.normal(size=y.shape)
    worst = 0.0
    for index, gradient in enumerate(backward(dy)):
        directions = random.normal(size=(_DIRECTIONS, *gradient.shape))
        claimed = np.array([(gradient * direction).sum() for direction in directions])
        measured = np.array([_slope(layer, inputs, index, direction, dy) for direction in directions])
        error = float(np.linalg.norm(claimed - measured) / (np.linalg.norm(measured) + STEP))
        if not error < TOLERANCE:  # which NaN fails too
            raise LenetError(
                f"{layer}: the gradient of {'the weights' if index else 'x'} differs from finite differences "
                f"by {error:.2%} of their size; correct the backward pass, and keep the type of x throughout"
            )
        worst = max(worst, error)
    return worst


def _single_layer(name: str) -> Layer:
    if not isinstance(name, str):
        raise LenetError('check_layer takes the registered name, as in check_layer("softplus")')
    layer, *others = parse_layers(name)
    if others or isinstance(layer, Block):
        raise LenetError(f"{name!r} is several layers; name one")
    return layer


def _checked_shape(layer: Layer, shape: tuple[int, ...]) -> Shape:
    if len(shape) != 3:
        raise LenetError(f"the shape {shape} is not (channels, height, width); give three numbers")
    try:
        layer.output_shape(shape)
    except ValueError as error:
        raise LenetError(f"{layer}: {error}") from None
    return shape


def _training_pass(layer: Layer, inputs: list[_Floats]) -> tuple[_Floats, Backward]:
    """Run a layer as in training, with the same random keys every time. `inputs` are x and its weights."""
    x, *weights = inputs
    statistics = [np.ones(tensor.shape) for tensor in layer.statistics(x.shape[1:])]
    keys = np.arange(_IMAGES, dtype=np.uint32)
    return layer.forward(x, LayerContext(np, weights, statistics, training=True, keys=keys))


def _slope(layer: Layer, inputs: list[_Floats], index: int, direction: _Floats, dy: _Floats) -> float:
    """Measure by central differences how fast sum(dy * y) changes as one input moves along `direction`."""

    def output_at(step: float) -> _Floats:
        moved = list(inputs)
        moved[index] = inputs[index] + step * direction
        return _training_pass(layer, moved)[0]

    change = output_at(STEP) - output_at(-STEP)
    return float((dy * change).sum() / (2 * STEP))
