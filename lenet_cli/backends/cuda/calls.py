"""The cuDNN and cuBLAS operations, on contiguous row-major float32 arrays."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from lenet_cli.backends.cuda import libraries as nv
from lenet_cli.backends.cuda.device import Call, Device
from lenet_cli.backends.cuda.libraries import ONE, ZERO
from lenet_cli.model.layers.conv import Conv
from lenet_cli.model.layers.pool import Pool
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

MAX_WORKSPACE = 256 << 20
_POOLED_IMAGES = 1 << 15  # in one call: cuDNN 9.10 refuses 65,536
# The deterministic algorithms that we accept; the first is the one to fall back on. Forward, only direct
# sums keep a blank background exactly flat, which ReLU and pooling ties depend on. The large tiles of
# cuDNN's non-fused Winograd round too coarsely in any direction.
_ALGORITHMS = {
    "Forward": (
        nv.CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
        nv.CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
    ),
    "BackwardFilter": (nv.CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, nv.CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT),
    "BackwardData": (
        nv.CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
        nv.CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
        nv.CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
    ),
}


def product(
    device: Device, a: Array, b: Array, c: Array, *, turn_a: bool = False, turn_b: bool = False
) -> Call:
    """c = a @ b, where `turn` transposes a factor. cuBLAS sees each matrix transposed, so it gets b first."""
    op_a, op_b = (nv.CUBLAS_OP_T if turn else nv.CUBLAS_OP_N for turn in (turn_a, turn_b))
    (rows, columns), depth = c.shape, a.shape[0 if turn_a else 1]
    factors = b, b.shape[1], a, a.shape[1]
    return device.library("cublasSgemm_v2", op_b, op_a, columns, rows, depth, ONE, *factors, ZERO, c, columns)


def log_softmax(device: Device, x: Array, y: Array) -> Call:
    how = nv.CUDNN_SOFTMAX_LOG, nv.CUDNN_SOFTMAX_MODE_CHANNEL
    return device.library("cudnnSoftmaxForward", *how, ONE, *_tensor(device, x), ZERO, *_tensor(device, y))


class Pooling:
    def __init__(self, device: Device, mode: int, layer: Pool, x: Array, y: Array) -> None:
        self._device, self._x, self._y = device, x, y
        self._window = device.libraries.create("cudnnCreatePoolingDescriptor")
        sides = layer.size, layer.size, layer.padding, layer.padding, layer.step, layer.step
        device.libraries.call(
            "cudnnSetPooling2dDescriptor", self._window, mode, nv.CUDNN_PROPAGATE_NAN, *sides
        )

    def forward(self) -> list[Call]:
        return self._bind("cudnnPoolingForward", self._x, self._y)

    def backward(self, dy: Array, dx: Array) -> list[Call]:
        """x and y must still be as `forward` left them."""
        return self._bind("cudnnPoolingBackward", self._y, dy, self._x, dx)

    def _bind(self, name: str, *arrays: Array) -> list[Call]:
        """The output comes last."""
        bound = []
        for start in range(0, len(self._x), _POOLED_IMAGES):
            *inputs, output = (_tensor(self._device, each[start : start + _POOLED_IMAGES]) for each in arrays)
            bound.append(self._device.library(name, self._window, ONE, *chain(*inputs), ZERO, *output))
        return bound


class Convolution:
    def __init__(self, device: Device, layer: Conv, x: Array, weights: Array) -> None:
        self._device, self._x = device, _tensor(device, x)
        call, create = device.libraries.call, device.libraries.create
        self._filter, self._weights = create("cudnnCreateFilterDescriptor"), weights
        call(
            "cudnnSetFilter4dDescriptor",
            self._filter,
            nv.CUDNN_DATA_FLOAT,
            nv.CUDNN_TENSOR_NCHW,
            *weights.shape,
        )
        self._how = how = create("cudnnCreateConvolutionDescriptor")
        sides = layer.padding, layer.padding, layer.stride, layer.stride, 1, 1  # the dilation comes last
        call("cudnnSetConvolution2dDescriptor", how, *sides, nv.CUDNN_CROSS_CORRELATION, nv.CUDNN_DATA_FLOAT)
        call("cudnnSetConvolutionMathType", how, nv.CUDNN_FMA_MATH)  # the default allows TF32

    def forward(self, y: Array) -> Call:
        return self._bind("Forward", self._x, (self._filter, self._weights), _tensor(self._device, y))

    def backward_filter(self, dy: Array, d_weights: Array) -> Call:
        return self._bind("BackwardFilter", self._x, _tensor(self._device, dy), (self._filter, d_weights))

    def backward_data(self, dy: Array, dx: Array) -> Call:
        weights = self._filter, self._weights
        return self._bind("BackwardData", weights, _tensor(self._device, dy), _tensor(self._device, dx))

    def _bind(
        self, kind: str, first: tuple[Any, Array], second: tuple[Any, Array], out: tuple[Any, Array]
    ) -> Call:
        """All three kinds take two inputs and an output, each a descriptor and its array."""
        device = self._device
        with device.current("choosing a convolution algorithm"):
            algorithm, size = self._choose(kind, (device.cudnn, first[0], second[0], self._how, out[0]))
        plan = self._how, algorithm, device.workspace(size), size
        return device.library(f"cudnnConvolution{kind}", ONE, *first, *second, *plan, ZERO, *out)

    def _choose(self, kind: str, problem: tuple[Any, ...]) -> tuple[int, int]:
        """An algorithm and its workspace size. Nothing is timed, so every run chooses alike."""

        def with_size(algorithm: int) -> tuple[int, int]:
            size, query = ctypes.c_size_t(), f"cudnnGetConvolution{kind}WorkspaceSize"
            self._device.libraries.call(query, *problem, algorithm, ctypes.byref(size))
            return algorithm, size.value

        with suppress(LenetError):
            for suggestion in self._suggestions(kind, problem):
                with suppress(LenetError):
                    if (choice := with_size(suggestion))[1] <= MAX_WORKSPACE:
                        return choice
        return with_size(_ALGORITHMS[kind][0])

    def _suggestions(self, kind: str, problem: tuple[Any, ...]) -> Iterator[int]:
        """Those that we accept, in the order of speed that cuDNN expects."""
        records, count = (nv.AlgorithmRecord * 16)(), ctypes.c_int()
        query = f"cudnnGetConvolution{kind}Algorithm_v7"
        self._device.libraries.call(query, *problem, len(records), ctypes.byref(count), records)
        for record in records[: count.value]:
            repeatable = record.status == 0 and record.determinism == nv.CUDNN_DETERMINISTIC
            float32 = record.mathType in (nv.CUDNN_DEFAULT_MATH, nv.CUDNN_FMA_MATH)
            if repeatable and float32 and record.algo in _ALGORITHMS[kind]:
                yield record.algo


def _tensor(device: Device, array: Array) -> tuple[Any, Array]:
    """An array as cuDNN takes it: a descriptor, then the data."""
    descriptor, shape = device.libraries.create("cudnnCreateTensorDescriptor"), (*array.shape, 1, 1)[:4]
    device.libraries.call(
        "cudnnSetTensor4dDescriptor", descriptor, nv.CUDNN_TENSOR_NCHW, nv.CUDNN_DATA_FLOAT, *shape
    )
    return descriptor, array
