"""Layer normalisation over the channels of each pixel, as in ConvNeXt."""

from dataclasses import dataclass

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole
from lenet_cli.system.arrays import Array

EPSILON = 1e-6


@dataclass(frozen=True)
class LayerNorm(Layer):
    prefix = examples = "ln"
    syntax = "ln|layernorm"

    def __str__(self) -> str:
        return "ln"

    def output_shape(self, shape: Shape) -> Shape:
        if shape[0] == 1:
            raise ValueError("of a single channel it would leave nothing; put a convolution before it")
        return shape

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor(TensorRole.WEIGHT, shape[:1], fill=1.0), Tensor(TensorRole.BIAS, shape[:1])

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        def mean(values: Array) -> Array:
            return values.mean(axis=1)[:, None]

        scale, bias = (tensor[:, None, None] for tensor in context.parameters)
        centred = x - mean(x)
        inverse_deviation = 1 / context.xp.sqrt(mean(centred * centred) + EPSILON)
        normal = centred * inverse_deviation

        def backward(dy: Array) -> tuple[Array, ...]:
            axes = (0, 2, 3)
            d_normal = dy * scale
            dx = (d_normal - mean(d_normal) - normal * mean(d_normal * normal)) * inverse_deviation
            return dx, (dy * normal).sum(axis=axes), dy.sum(axis=axes)

        return normal * scale + bias, backward
