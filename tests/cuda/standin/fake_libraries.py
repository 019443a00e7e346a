"""cuDNN and cuBLAS with their device calls done in NumPy. Real cuDNN builds and checks every descriptor.

Each replacement has the parameter names of NVIDIA's header, in order, which test_bindings.py confirms.
"""

import ctypes
import functools
import itertools
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lenet_cli.backends.cuda.libraries import AlgorithmRecord, load
from tests.cuda.standin import machine
from tests.cuda.standin.machine import POISON, Pointer, enqueue, host_call, require

NOT_SUPPORTED = 3000
# What the heuristics suggest: (algorithm, status, deterministic, math). All but the last are traps.
SUGGESTIONS = {
    "Forward": [(7, 0, 1, 3), (4, 0, 1, 3), (0, 0, 1, 1), (0, NOT_SUPPORTED, 1, 3), (1, 0, 1, 3)],
    "BackwardFilter": [(3, 0, 0, 3), (5, 0, 1, 3), (2, 0, 1, 3), (1, 0, 1, 3)],
    "BackwardData": [(0, 0, 0, 3), (2, 0, 1, 2), (4, 0, 1, 3), (1, 0, 1, 0)],
}
# The bytes that each algorithm needs. Those that are missing fail the workspace query.
WORKSPACES = {
    "Forward": {0: 0, 1: 4000, 4: 64, 7: 64},
    "BackwardFilter": {1: 9000, 2: 1 << 30, 3: 64, 5: 64},
    "BackwardData": {0: 0, 1: 0, 2: 64},
}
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
    """Whether it takes the maximum, and its window's side, padding and stride."""
    mode, keeps_nan, *sides = _ask("cudnnGetPooling2dDescriptor", [descriptor], 8)
    require(mode in (1, 3) and keeps_nan, "this pooling is not deterministic, or hides NaN")
    require(_shape(x)[0] < 65536, "cuDNN 9.10 refuses to pool so many images")
    require(sides[::2] == sides[1::2], "pooling windows are not square")
    require(_ask("cudnnGetPooling2dForwardOutputDim", [descriptor, x], 4) == _shape(y), "wrong pooled shape")
    return mode == 3, sides[::2]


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


# Algorithms


def _suggest(kind, room, count, records):
    suggestions = SUGGESTIONS[kind][:room]
    ctypes.c_int.from_address(count).value = len(suggestions)
    for record, values in zip((AlgorithmRecord * room).from_address(records), suggestions, strict=False):
        record.algo, record.status, record.determinism, record.mathType = values


def _measure(kind, algorithm, size):
    if algorithm not in WORKSPACES[kind]:
        return NOT_SUPPORTED
    ctypes.c_size_t.from_address(size).value = WORKSPACES[kind][algorithm]


def cudnnGetConvolutionForwardAlgorithm_v7(
    handle, srcDesc, filterDesc, convDesc, destDesc, requestedAlgoCount, returnedAlgoCount, perfResults
):
    _convolution(srcDesc, filterDesc, convDesc, destDesc)
    _suggest("Forward", requestedAlgoCount, returnedAlgoCount, perfResults)


def cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    handle, srcDesc, diffDesc, convDesc, gradDesc, requestedAlgoCount, returnedAlgoCount, perfResults
):
    _convolution(srcDesc, gradDesc, convDesc, diffDesc)
    _suggest("BackwardFilter", requestedAlgoCount, returnedAlgoCount, perfResults)


def cudnnGetConvolutionBackwardDataAlgorithm_v7(
    handle, filterDesc, diffDesc, convDesc, gradDesc, requestedAlgoCount, returnedAlgoCount, perfResults
):
    _convolution(gradDesc, filterDesc, convDesc, diffDesc)
    _suggest("BackwardData", requestedAlgoCount, returnedAlgoCount, perfResults)


def cudnnGetConvolutionForwardWorkspaceSize(handle, xDesc, wDesc, convDesc, yDesc, algo, sizeInBytes):
    _convolution(xDesc, wDesc, convDesc, yDesc)
    return _measure("Forward", algo, sizeInBytes)


def cudnnGetConvolutionBackwardFilterWorkspaceSize(
    handle, xDesc, dyDesc, convDesc, gradDesc, algo, sizeInBytes
):
    _convolution(xDesc, gradDesc, convDesc, dyDesc)
    return _measure("BackwardFilter", algo, sizeInBytes)


def cudnnGetConvolutionBackwardDataWorkspaceSize(handle, wDesc, dyDesc, convDesc, dxDesc, algo, sizeInBytes):
    _convolution(dxDesc, wDesc, convDesc, dyDesc)
    return _measure("BackwardData", algo, sizeInBytes)


# Work


def _queue(name, handle, alpha, beta, tensors, compute, scratch=(None, 0)):
    """`tensors` are (address, shape), the output last. `compute` takes the others as arrays."""
    handle = _handle(handle, "cudnn" if name.startswith("cudnn") else "cublas")
    alpha, beta = (ctypes.c_float.from_address(factor).value for factor in (alpha, beta))
    if handle.library == "cudnn":
        require(all(address % 16 == 0 for address, _ in tensors), f"{name} is given a misaligned array")
    else:
        require(handle.workspace, "cuBLAS has no workspace, so it would allocate one")
    pointers = [Pointer(address) for address, _ in tensors]
    workspace = Pointer(scratch[0]) if scratch[1] else handle.workspace

    def work():
        *inputs, output = (each.view(*shape) for each, (_, shape) in zip(pointers, tensors, strict=True))
        require(not any(np.may_share_memory(each, output) for each in inputs), f"{name} runs in place")
        if scratch[1]:
            workspace.view(scratch[1], dtype=np.uint8).fill(POISON)
        output[...] = alpha * compute(*inputs) + (beta * output if beta else 0)

    enqueue(handle.stream, name, pointers + ([workspace] if workspace else []), work)


def _scratch(kind, algorithm, address, size):
    require(algorithm == SUGGESTIONS[kind][-1][0] if SUGGESTIONS[kind] else algorithm < 2, "a bad algorithm")
    require(size >= WORKSPACES[kind][algorithm], "the workspace is too small")
    return address, size


def _padded(x, padding, value=0):
    return np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in padding)], constant_values=value)


def _patches(x, padding, stride, sides):
    return sliding_window_view(_padded(x, padding), sides, axis=(2, 3))[:, :, ::stride, ::stride]


def _correlate(x, w, padding, stride):
    patches = _patches(x, padding, stride, w.shape[2:])
    return np.tensordot(patches, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)


def cudnnConvolutionForward(
    handle, alpha, xDesc, x, wDesc, w, convDesc, algo, workSpace, workSpaceSizeInBytes, beta, yDesc, y
):
    padding, stride, *shapes = _convolution(xDesc, wDesc, convDesc, yDesc)
    scratch = _scratch("Forward", algo, workSpace, workSpaceSizeInBytes)
    tensors, compute = (
        list(zip((x, w, y), shapes, strict=True)),
        functools.partial(_correlate, padding=padding, stride=stride),
    )
    _queue("cudnnConvolutionForward", handle, alpha, beta, tensors, compute, scratch)


def cudnnConvolutionBackwardFilter(
    handle, alpha, xDesc, x, dyDesc, dy, convDesc, algo, workSpace, workSpaceSizeInBytes, beta, dwDesc, dw
):
    padding, stride, x_shape, w_shape, y_shape = _convolution(xDesc, dwDesc, convDesc, dyDesc)
    scratch = _scratch("BackwardFilter", algo, workSpace, workSpaceSizeInBytes)

    def compute(x, dy):
        return np.tensordot(dy, _patches(x, padding, stride, w_shape[2:]), ((0, 2, 3), (0, 2, 3)))

    tensors = [(x, x_shape), (dy, y_shape), (dw, w_shape)]
    _queue("cudnnConvolutionBackwardFilter", handle, alpha, beta, tensors, compute, scratch)


def cudnnConvolutionBackwardData(
    handle, alpha, wDesc, w, dyDesc, dy, convDesc, algo, workSpace, workSpaceSizeInBytes, beta, dxDesc, dx
):
    padding, stride, x_shape, w_shape, y_shape = _convolution(dxDesc, wDesc, convDesc, dyDesc)
    scratch = _scratch("BackwardData", algo, workSpace, workSpaceSizeInBytes)
    full = [side - 1 - pad for side, pad in zip(w_shape[2:], padding, strict=True)]

    def compute(w, dy):
        sides = (
            side + 2 * pad - size + 1
            for side, pad, size in zip(x_shape[2:], padding, w_shape[2:], strict=True)
        )
        unstrided = np.zeros((*y_shape[:2], *sides), dy.dtype)
        unstrided[:, :, ::stride, ::stride] = dy
        return _correlate(unstrided, w[:, :, ::-1, ::-1].swapaxes(0, 1), full, 1)

    tensors = [(w, w_shape), (dy, y_shape), (dx, x_shape)]
    _queue("cudnnConvolutionBackwardData", handle, alpha, beta, tensors, compute, scratch)


def _places(padded, size, stride):
    windows = sliding_window_view(padded, (size, size), axis=(2, 3), writeable=True)[:, :, ::stride, ::stride]
    return [windows[..., down, right] for down in range(size) for right in range(size)]


def cudnnPoolingForward(handle, poolingDesc, alpha, xDesc, x, beta, yDesc, y):
    is_max, (size, pad, stride) = _pooling(poolingDesc, xDesc, yDesc)

    def compute(x):
        padded = _padded(x, (pad, pad), -np.inf if is_max else 0)
        return (np.max if is_max else np.mean)(_places(padded, size, stride), axis=0)

    _queue("cudnnPoolingForward", handle, alpha, beta, [(x, _shape(xDesc)), (y, _shape(yDesc))], compute)


def cudnnPoolingBackward(handle, poolingDesc, alpha, yDesc, y, dyDesc, dy, xDesc, x, beta, dxDesc, dx):
    is_max, (size, pad, stride) = _pooling(poolingDesc, xDesc, yDesc)
    require((_shape(dxDesc), _shape(dyDesc)) == (_shape(xDesc), _shape(yDesc)), "wrong gradient shapes")

    def compute(y, dy, x):
        """The maximum is found by comparing with y, so a y that was changed since gives no gradient."""
        x = _padded(x, (pad, pad), -np.inf)
        dx, unclaimed = np.zeros_like(x), np.ones(y.shape, bool)
        for place, d_place in zip(_places(x, size, stride), _places(dx, size, stride), strict=True):
            wins = unclaimed & (place == y)
            d_place += dy * wins if is_max else dy / size**2
            unclaimed &= ~wins
        return dx[..., pad : x.shape[2] - pad, pad : x.shape[3] - pad]

    tensors = [(y, _shape(yDesc)), (dy, _shape(dyDesc)), (x, _shape(xDesc)), (dx, _shape(dxDesc))]
    _queue("cudnnPoolingBackward", handle, alpha, beta, tensors, compute)


def cudnnSoftmaxForward(handle, algo, mode, alpha, xDesc, x, beta, yDesc, y):
    require((algo, mode, _shape(xDesc)) == (2, 1, _shape(yDesc)), "this is no log-softmax over channels")

    def compute(x):
        shifted = x - x.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

    _queue("cudnnSoftmaxForward", handle, alpha, beta, [(x, _shape(xDesc)), (y, _shape(yDesc))], compute)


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
