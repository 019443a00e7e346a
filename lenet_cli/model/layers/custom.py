"""A user's own layer: one NumPy function that returns its output and its backward pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError


@dataclass(frozen=True)
class Custom(Layer):
    """The base class of users' layers. `register_layer` makes a subclass for each function."""

    function: ClassVar[Callable[..., Any]]
    first_weights: ClassVar[Callable[[Shape], Any] | None]  # makes the initial weights, if it has any

    def output_shape(self, shape: Shape) -> Shape:
        weights = [each.fill for each in self.parameters(shape)]
        with np.errstate(all="ignore"):
            y, _ = self.forward(np.ones((2, *shape), np.float32), LayerContext(np, weights))
        return y.shape[1], y.shape[2], y.shape[3]

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        make = type(self).first_weights
        if not make:
            return ()
        values = np.atleast_1d(np.array(make(shape), np.float32))
        return (Tensor(TensorRole.WEIGHT, values.shape, fill=values),)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        """Call the user's function on NumPy copies, so that it may change them and can ignore the GPU."""
        xp = context.xp

        def on_host(array: Array) -> Array:
            return np.array(array) if xp is np else xp.asnumpy(array)

        inputs = [x, *context.parameters]
        result = type(self).function(*map(on_host, inputs))
        y, user_backward = self._checked_result(result, x)

        def backward(dy: Array) -> tuple[Array, ...]:
            found = user_backward(on_host(dy).reshape(y.shape))
            gradients = self._checked_gradients(found, inputs)
            return tuple(map(xp.asarray, gradients))

        return xp.asarray(y if y.ndim == 4 else y[:, :, None, None]), backward

    def _checked_result(self, result: object, x: Array) -> tuple[Array, Callable[..., Any]]:
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise LenetError(f"the layer {self} must return its output and a function that takes dy")
        y = np.asarray(result[0])
        if y.ndim not in (2, 4) or len(y) != len(x) or not y.size:
            raise LenetError(
                f"the layer {self} turns shape {x.shape} into {y.shape}; "
                "return (images, channels, height, width) or (images, units)"
            )
        return y, result[1]

    def _checked_gradients(self, found: Any, inputs: list[Array]) -> Sequence[Array]:
        gradients = found if isinstance(found, tuple | list) else (found,)
        shapes = [np.shape(each) for each in gradients]
        wanted = [each.shape for each in inputs]
        if shapes != wanted:
            for_weights = " and one for the weights" if len(inputs) > 1 else ""
            raise LenetError(
                f"the layer {self} gives gradients of shapes {shapes}; "
                f"return one for x{for_weights}, of shapes {wanted}"
            )
        return gradients
