"""cuDNN and cuBLAS with their device calls done in NumPy. Real cuDNN builds and checks every descriptor.

Each replacement has the parameter names of NVIDIA's header, in order, which test_bindings.py confirms.
"""

import ctypes
import functools
import itertools
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lenet_cli.backends.cuda.libraries import load
from tests.cuda.standin import machine
from tests.cuda.standin.machine import POISON, Pointer, enqueue, host_call, require

NOT_SUPPORTED = 3000
FFT = 2
FFT_WORKSPACE = 9000  # bytes
_handle_addresses = itertools.count(0x7E00_0000_0000, 64)


class Library:
    def __init__(self, real):
        self._real = real

    def __getattr__(self, name):
        real = getattr(self._real, name)
        return _Replaced(name) if name in globals() else real


class _Replaced:
    """Arguments pass through ctypes with the back end's own types, as they would into the library."""

    def __init__(self, name):
        self.name = name

    def __call__(self, *arguments):
        require(len(arguments) == len(self.argtypes), f"{self.name} takes {len(self.argtypes)} arguments")
        received = []
        ctypes.CFUNCTYPE(None, *self.argtypes)(lambda *values: received.extend(values))(*arguments)
        return globals()[self.name](*received) or 0


# Descriptors, read back from the real library


@functools.cache
def _cudnn():
    return load("cudnn")


def _ask(name, descriptors, count):
    answers = [ctypes.c_int() for _ in range(count)]
    status = getattr(_cudnn(), name)(*map(ctypes.c_void_p, descriptors), *map(ctypes.byref, answers))
    require(status == 0, f"{name} refuses the descriptors with status {status}")
    return tuple(answer.value for answer in answers)


def _shape(descriptor):
    data_type, n, c, h, w, *strides = _ask("cudnnGetTensor4dDescriptor", [descriptor], 9)
    require((data_type, strides) == (0, [c * h * w, h * w, w, 1]), "a tensor is not float32 NCHW")
    return n, c, h, w


def _convolution(x, w, convolution, y):
    """The padding, the stride, and the shapes of x, w and y."""
    data_type, layout, *filter_shape = _ask("cudnnGetFilter4dDescriptor", [w], 6)
    *padding, u, v, tall, wide, mode, compute = _ask("cudnnGetConvolution2dDescriptor", [convolution], 8)
    require((data_type, layout, v, tall, wide, mode, compute) == (0, 0, u, 1, 1, 1, 0), "wrong settings")
    require(_ask("cudnnGetConvolutionMathType", [convolution], 1) == (3,), "this math type allows TF32")
    expected = _ask("cudnnGetConvolution2dForwardOutputDim", [convolution, x, w], 4)
    require(expected == _shape(y), "a convolution's output has the wrong shape")
    return padding, u, _shape(x), tuple(filter_shape), _shape(y)


def _pooling(descriptor, x, y):
    """The window's side, padding and stride."""
    mode, keeps_nan, *sides = _ask("cudnnGetPooling2dDescriptor", [descriptor], 8)
    require(mode == 1 and keeps_nan, "this is no average that counts the padding, or it hides NaN")
    require(_shape(x)[0] < 65536, "cuDNN 9.10 refuses to pool so many images")
    require(sides[::2] == sides[1::2], "pooling windows are not square")
    require(_ask("cudnnGetPooling2dForwardOutputDim", [descriptor, x], 4) == _shape(y), "wrong pooled shape")
    return sides[::2]


# Handles


def _create(address, library):
    host_call("allocation")
    ctypes.c_void_p.from_address(address).value = key = next(_handle_addresses)
    handle = SimpleNamespace(library=library, device=machine.state.device, stream=None, workspace=None)
    machine.state.handles[key] = handle


def _handle(key, library):
    handle = machine.state.handles[key]
    require(handle.library == library, "a handle goes to the other library")
    require(handle.device == machine.state.device, "a handle is used while another GPU is current")
    return handle


def cudnnCreate(handle):
    _create(handle, "cudnn")


def cublasCreate_v2(handle):
    _create(handle, "cublas")


def cudnnDestroy(handle):
    if machine.state.capturing:  # it waits for the card
        machine.state.capturing._recording = None
    machine.state.handles.pop(handle, None)


cublasDestroy_v2 = cudnnDestroy


def cudnnSetStream(handle, streamId):
    _handle(handle, "cudnn").stream = machine.state.handles.get(streamId)


def cublasSetStream_v2(handle, streamId):
    vars(_handle(handle, "cublas")).update(stream=machine.state.handles.get(streamId), workspace=None)


def cublasSetWorkspace_v2(handle, workspace, workspaceSizeInBytes):
    require(workspace % 256 == 0, "cuBLAS's workspace is not aligned")
    Pointer(workspace).view(workspaceSizeInBytes, dtype=np.uint8)
    _handle(handle, "cublas").workspace = Pointer(workspace)


def cublasGetVersion_v2(handle, version):
    ctypes.c_int.from_address(version).value = 130102


def cudnnGetConvolutionBackwardFilterWorkspaceSize(
    handle, xDesc, dyDesc, convDesc, gradDesc, algo, sizeInBytes
):
    _handle(handle, "cudnn")
    padding, stride, x_shape, *_ = _convolution(xDesc, gradDesc, convDesc, dyDesc)
    require(algo == FFT, "this algorithm may not be deterministic")
    if stride > 1 or max(x_shape[2:]) + 2 * max(padding) > 256:
        return NOT_SUPPORTED
    ctypes.c_size_t.from_address(sizeInBytes).value = FFT_WORKSPACE


# Work


def _queue(name, handle, alpha, beta, tensors, compute, scratch=(None, 0)):
    """`tensors` are (address, shape), the output last. `compute` takes the others as arrays."""
    handle = _handle(handle, "cudnn" if name.startswith("cudnn") else "cublas")
    alpha, beta = (ctypes.c_float.from_address(factor).value for factor in (alpha, beta))
    if handle.library == "cudnn":
        require(all(address % 16 == 0 for address, _ in tensors), f"{name} is given a misaligned array")
    else:
        require(handle.workspace, "cuBLAS has no workspace, so it would allocate one")
    pointers = [Pointer(address, may_write=False) for address, _ in tensors[:-1]] + [Pointer(tensors[-1][0])]
    workspace = Pointer(scratch[0]) if scratch[1] else handle.workspace

    def work():
        *inputs, output = (each.view(*shape) for each, (_, shape) in zip(pointers, tensors, strict=True))
        require(not any(np.may_share_memory(each, output) for each in inputs), f"{name} runs in place")
        if scratch[1]:
            workspace.view(scratch[1], dtype=np.uint8).fill(POISON)
        output[...] = alpha * compute(*inputs) + (beta * output if beta else 0)

    enqueue(handle.stream, name, pointers + ([workspace] if workspace else []), work)


def _padded(x, padding):
    return np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])


def _patches(x, padding, stride, sides):
    return sliding_window_view(_padded(x, padding), sides, axis=(2, 3))[:, :, ::stride, ::stride]


def cudnnConvolutionBackwardFilter(
    handle, alpha, xDesc, x, dyDesc, dy, convDesc, algo, workSpace, workSpaceSizeInBytes, beta, dwDesc, dw
):
    padding, stride, x_shape, w_shape, y_shape = _convolution(xDesc, dwDesc, convDesc, dyDesc)
    require(
        algo == FFT and workSpaceSizeInBytes >= FFT_WORKSPACE, "a bad algorithm, or too small a workspace"
    )
    scratch = workSpace, workSpaceSizeInBytes

    def compute(x, dy):
        return np.tensordot(dy, _patches(x, padding, stride, w_shape[2:]), ((0, 2, 3), (0, 2, 3)))

    tensors = [(x, x_shape), (dy, y_shape), (dw, w_shape)]
    _queue("cudnnConvolutionBackwardFilter", handle, alpha, beta, tensors, compute, scratch)


def _places(padded, size, stride):
    windows = sliding_window_view(padded, (size, size), axis=(2, 3), writeable=True)[:, :, ::stride, ::stride]
    return [windows[..., down, right] for down in range(size) for right in range(size)]


def cudnnPoolingForward(handle, poolingDesc, alpha, xDesc, x, beta, yDesc, y):
    size, pad, stride = _pooling(poolingDesc, xDesc, yDesc)

    def compute(x):
        return np.mean(_places(_padded(x, (pad, pad)), size, stride), axis=0)

    _queue("cudnnPoolingForward", handle, alpha, beta, [(x, _shape(xDesc)), (y, _shape(yDesc))], compute)


def cudnnPoolingBackward(handle, poolingDesc, alpha, yDesc, y, dyDesc, dy, xDesc, x, beta, dxDesc, dx):
    size, pad, stride = _pooling(poolingDesc, xDesc, yDesc)
    require((_shape(dxDesc), _shape(dyDesc)) == (_shape(xDesc), _shape(yDesc)), "wrong gradient shapes")

    def compute(y, dy, x):
        dx = _padded(np.zeros_like(x), (pad, pad))
        for d_place in _places(dx, size, stride):
            d_place += dy / size**2
        return dx[..., pad : dx.shape[2] - pad, pad : dx.shape[3] - pad]

    tensors = [(y, _shape(yDesc)), (dy, _shape(dyDesc)), (x, _shape(xDesc)), (dx, _shape(dxDesc))]
    _queue("cudnnPoolingBackward", handle, alpha, beta, tensors, compute)


def cublasSgemm_v2(handle, transa, transb, m, n, k, alpha, A, lda, B, ldb, beta, C, ldc):
    """Column-major: a matrix with `rows` rows is a row-major (columns, rows) array, transposed."""
    (a_rows, a_columns), (b_rows, b_columns) = (k, m) if transa else (m, k), (n, k) if transb else (k, n)
    if lda < a_rows or ldb < b_rows or ldc < m:
        return 7  # CUBLAS_STATUS_INVALID_VALUE
    require((lda, ldb, ldc) == (a_rows, b_rows, m), "a leading dimension skips values of a dense matrix")

    def compute(a, b):
        return ((a if transa else a.T) @ (b if transb else b.T)).T

    tensors = [(A, (a_columns, lda)), (B, (b_columns, ldb)), (C, (n, ldc))]
    _queue("cublasSgemm_v2", handle, alpha, beta, tensors, compute)
