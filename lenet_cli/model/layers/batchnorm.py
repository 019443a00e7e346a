"""Batch normalisation of each channel, with PyTorch's constants and its unbiased running variance."""

from dataclasses import dataclass

from lenet_cli.model.layers.base import Backward, Layer, LayerContext, Shape, Tensor, TensorRole
from lenet_cli.system.arrays import Array

EPSILON = 1e-5
MOMENTUM = 0.1  # the newest batch's share of the running statistics


@dataclass(frozen=True)
class BatchNorm(Layer):
    prefix = examples = "bn"
    syntax = "bn|batchnorm"

    def __str__(self) -> str:
        return "bn"

    def parameters(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor(TensorRole.WEIGHT, shape[:1], fill=1.0), Tensor(TensorRole.BIAS, shape[:1])

    def statistics(self, shape: Shape) -> tuple[Tensor, ...]:
        return Tensor(TensorRole.RUNNING_MEAN, shape[:1]), Tensor(TensorRole.RUNNING_VAR, shape[:1], fill=1.0)

    def forward(self, x: Array, context: LayerContext) -> tuple[Array, Backward]:
        scale, bias = (tensor[:, None, None] for tensor in context.parameters)
        mean, variance = (tensor[:, None, None] for tensor in context.statistics)
        axes = (0, 2, 3)
        count = x.size // x.shape[1]  # the values in each channel
        if context.training:
            running_mean, running_variance = mean, variance
            mean = x.mean(axis=axes)[:, None, None]
            variance = x.var(axis=axes)[:, None, None]
            running_mean += MOMENTUM * (mean - running_mean)
            running_variance += MOMENTUM * (variance * (count / max(count - 1, 1)) - running_variance)
        inverse_deviation = 1 / context.xp.sqrt(variance + EPSILON)
        normal = (x - mean) * inverse_deviation

        def backward(dy: Array) -> tuple[Array, ...]:
            d_scale = (dy * normal).sum(axis=axes)
            d_bias = dy.sum(axis=axes)
            if context.training:  # the batch's mean and variance depend on x too
                dy = dy - (d_bias[:, None, None] + normal * d_scale[:, None, None]) / count
            return dy * (scale * inverse_deviation), d_scale, d_bias

        return normal * scale + bias, backward
