"""A user's own layer: one NumPy function that returns its output and its backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Role, Shape, Tensor
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError


@dataclass(frozen=True)
class Custom(Layer):
    """`register_layer` makes a subclass for each function."""

    function: ClassVar[Callable[..., Any]]
    first_weights: ClassVar[Callable[[Shape], Any] | None]

    def output_shape(self, shape: Shape) -> Shape:
        weights = [each.fill for each in self.parameters(shape)]
        with np.errstate(all="ignore"):
            y, _ = self.forward(np.ones((2, *shape), np.float32), LayerContext(np, weights))
        return y.shape[1], y.shape[2], y.shape[3]

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        if not (make := type(self).first_weights):
            return ()
        values = np.atleast_1d(np.array(make(shape), np.float32))
        return (Tensor(Role.WEIGHT, values.shape, fill=values),)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        """The function gets copies on the host, so it may change them, and needs to know nothing of a GPU."""
        xp = context.xp

        def on_host(array: Array) -> Array:
            return np.array(array) if xp is np else xp.asnumpy(array)

        inputs = [x, *context.parameters]
        result = type(self).function(*map(on_host, inputs))
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise LenetError(f"the layer {self} must return its output and a function that takes dy")
        y, carry_back = np.asarray(result[0]), result[1]
        if y.ndim not in (2, 4) or len(y) != len(x) or not y.size:
            raise LenetError(
                f"the layer {self} turns shape {x.shape} into {y.shape}; "
                "return (images, channels, height, width) or (images, units)"
            )

        def backward(dy: Array) -> tuple[Array, ...]:
            found = carry_back(on_host(dy).reshape(y.shape))
            gradients = found if isinstance(found, tuple | list) else (found,)
            shapes, wanted = [np.shape(each) for each in gradients], [each.shape for each in inputs]
            if shapes != wanted:
                raise LenetError(
                    f"the layer {self} gives gradients of shapes {shapes}; "
                    f"return one for x{' and one for the weights' * (len(inputs) > 1)}, of shapes {wanted}"
                )
            return tuple(map(xp.asarray, gradients))

        return xp.asarray(y if y.ndim == 4 else y[:, :, None, None]), backward
