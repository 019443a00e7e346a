"""The cuDNN and cuBLAS operations, on contiguous row-major float32 arrays."""

import ctypes
from itertools import chain
from typing import Any

from lenet_cli.backends.cuda import libraries as nv
from lenet_cli.backends.cuda.branches import Call
from lenet_cli.backends.cuda.device import Device
from lenet_cli.backends.cuda.libraries import ONE, ZERO
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.pool import Pool
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

MAX_WORKSPACE = 256 << 20
_POOLED_IMAGES = 1 << 15  # in one call: cuDNN 9.10 refuses 65,536


def product(
    device: Device, a: Array, b: Array, c: Array, *, turn_a: bool = False, turn_b: bool = False
) -> Call:
    """c = a @ b, where `turn` transposes a factor. cuBLAS sees each matrix transposed, so it gets b first."""
    op_a, op_b = (nv.CUBLAS_OP_T if turn else nv.CUBLAS_OP_N for turn in (turn_a, turn_b))
    (rows, columns), depth = c.shape, a.shape[0 if turn_a else 1]
    factors = b, b.shape[1], a, a.shape[1]
    return device.library("cublasSgemm_v2", op_b, op_a, columns, rows, depth, ONE, *factors, ZERO, c, columns)


class AveragePooling:
    def __init__(self, device: Device, layer: Pool, x: Array, y: Array) -> None:
        self._device, self._x, self._y = device, x, y
        self._window = device.libraries.create("cudnnCreatePoolingDescriptor")
        mode = nv.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
        sides = layer.size, layer.size, layer.padding, layer.padding, layer.step, layer.step
        device.libraries.call(
            "cudnnSetPooling2dDescriptor", self._window, mode, nv.CUDNN_PROPAGATE_NAN, *sides
        )

    def forward(self) -> list[Call]:
        return self._bind("cudnnPoolingForward", self._x, self._y)

    def backward(self, dy: Array, dx: Array) -> list[Call]:
        return self._bind("cudnnPoolingBackward", self._y, dy, self._x, dx)

    def _bind(self, name: str, *arrays: Array) -> list[Call]:
        """The output comes last."""
        bound = []
        for start in range(0, len(self._x), _POOLED_IMAGES):
            *inputs, output = (_tensor(self._device, each[start : start + _POOLED_IMAGES]) for each in arrays)
            bound.append(self._device.library(name, self._window, ONE, *chain(*inputs), ZERO, *output))
        return bound


def weight_gradient_by_fft(device: Device, layer: Conv, x: Array, dy: Array, d_weights: Array) -> Call | None:
    """Bind cuDNN's deterministic FFT. Return None if it refuses the shapes or needs too much memory."""
    libraries, algorithm = device.libraries, nv.CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT
    filters = libraries.create("cudnnCreateFilterDescriptor")
    libraries.call(
        "cudnnSetFilter4dDescriptor", filters, nv.CUDNN_DATA_FLOAT, nv.CUDNN_TENSOR_NCHW, *d_weights.shape
    )
    convolution = libraries.create("cudnnCreateConvolutionDescriptor")
    sides = layer.padding, layer.padding, layer.stride, layer.stride, 1, 1  # the dilation comes last
    libraries.call(
        "cudnnSetConvolution2dDescriptor",
        convolution,
        *sides,
        nv.CUDNN_CROSS_CORRELATION,
        nv.CUDNN_DATA_FLOAT,
    )
    libraries.call("cudnnSetConvolutionMathType", convolution, nv.CUDNN_FMA_MATH)  # the default allows TF32

    (of_x, _), (of_dy, _), size = _tensor(device, x), _tensor(device, dy), ctypes.c_size_t()
    problem = of_x, of_dy, convolution, filters, algorithm
    with device.current("asking cuDNN for its workspace"):
        try:
            device.library("cudnnGetConvolutionBackwardFilterWorkspaceSize", *problem, ctypes.byref(size))()
        except LenetError:
            return None
    if size.value > MAX_WORKSPACE:
        return None
    plan = convolution, algorithm, device.workspace(size.value), size.value
    return device.library(
        "cudnnConvolutionBackwardFilter", ONE, of_x, x, of_dy, dy, *plan, ZERO, filters, d_weights
    )


def _tensor(device: Device, array: Array) -> tuple[Any, Array]:
    """An array as cuDNN takes it: a descriptor, then the data."""
    descriptor, shape = device.libraries.create("cudnnCreateTensorDescriptor"), (*array.shape, 1, 1)[:4]
    device.libraries.call(
        "cudnnSetTensor4dDescriptor", descriptor, nv.CUDNN_TENSOR_NCHW, nv.CUDNN_DATA_FLOAT, *shape
    )
    return descriptor, array
