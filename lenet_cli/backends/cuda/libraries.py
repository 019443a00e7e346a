"""cuDNN 9 and cuBLAS through ctypes. A compiler checks this file against NVIDIA's headers in tests/cuda."""

import ctypes
import sys
import weakref
from pathlib import Path
from typing import Any

from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

CUBLAS_OP_N = 0
CUBLAS_OP_T = 1
CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT = 2
CUDNN_CROSS_CORRELATION = 1
CUDNN_DATA_FLOAT = 0
CUDNN_FMA_MATH = 3
CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING = 1
CUDNN_PROPAGATE_NAN = 1
CUDNN_TENSOR_NCHW = 0

# Both libraries compute alpha * result + beta * output, and take the factors by host address.
ONE, ZERO = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))

# "result:arguments". i is an int or an enum, z a size_t, p a pointer or a handle, s a string, v void.
PROTOTYPES = {
    "cublasCreate_v2": "i:p",
    "cublasDestroy_v2": "i:p",
    "cublasGetCudartVersion": "z:",
    "cublasGetStatusString": "s:i",
    "cublasGetVersion_v2": "i:pp",
    "cublasSetStream_v2": "i:pp",
    "cublasSetWorkspace_v2": "i:ppz",
    "cublasSgemm_v2": "i:piiiiippipippi",
    "cudnnConvolutionBackwardFilter": "i:pppppppipzppp",
    "cudnnCreate": "i:p",
    "cudnnCreateConvolutionDescriptor": "i:p",
    "cudnnCreateFilterDescriptor": "i:p",
    "cudnnCreatePoolingDescriptor": "i:p",
    "cudnnCreateTensorDescriptor": "i:p",
    "cudnnDestroy": "i:p",
    "cudnnDestroyConvolutionDescriptor": "i:p",
    "cudnnDestroyFilterDescriptor": "i:p",
    "cudnnDestroyPoolingDescriptor": "i:p",
    "cudnnDestroyTensorDescriptor": "i:p",
    "cudnnGetConvolutionBackwardFilterWorkspaceSize": "i:pppppip",
    "cudnnGetCudartVersion": "z:",
    "cudnnGetErrorString": "s:i",
    "cudnnGetLastErrorString": "v:pz",
    "cudnnGetVersion": "z:",
    "cudnnPoolingBackward": "i:pppppppppppp",
    "cudnnPoolingForward": "i:pppppppp",
    "cudnnSetConvolution2dDescriptor": "i:piiiiiiii",
    "cudnnSetConvolutionMathType": "i:pi",
    "cudnnSetFilter4dDescriptor": "i:piiiiii",
    "cudnnSetPooling2dDescriptor": "i:piiiiiiii",
    "cudnnSetStream": "i:pp",
    "cudnnSetTensor4dDescriptor": "i:piiiiii",
}
TYPES = {"i": ctypes.c_int, "z": ctypes.c_size_t, "p": ctypes.c_void_p, "s": ctypes.c_char_p, "v": None}

_CUDNN_PARTS = "graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"
_NEWER_CUDNN_PARTS = "engines_tensor_ir", "ext"


def failure(call: str, text: object) -> LenetError:
    """What the user is told when any part of the GPU stack fails."""
    reason = " ".join(str(text).split())
    if "out of memory" in reason.lower() or "ALLOC" in reason:
        reason += f"; use a smaller {flag('batch_size')}, or stop other programs on this GPU"
    return LenetError(f"GPU: {call} failed: {reason}", Exit.BAD_GPU)


def load(name: str) -> ctypes.CDLL:
    """`cublas` or `cudnn`, from pip's wheels or else the system. Raises OSError or RuntimeError."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    if name == "cublas":
        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    in_wheel = Path("nvidia/cudnn", "bin/cudnn64_9.dll" if sys.platform == "win32" else "lib/libcudnn.so.9")
    wheels, path = (folder / in_wheel for folder in map(Path, sys.path)), Path(in_wheel.name)
    try:
        path = Path(load_nvidia_dynamic_lib(name).abs_path)
    except (RuntimeError, ValueError):  # older pathfinders do not know cuDNN
        path = next(filter(Path.exists, wheels), path)
    library = ctypes.CDLL(str(path))
    # cuDNN opens its parts by name, so it would take another version's from LD_LIBRARY_PATH, and it would
    # abort the process on finding one missing.
    for part in (*_CUDNN_PARTS, *_NEWER_CUDNN_PARTS):
        file = path.with_name(path.name.replace("cudnn", f"cudnn_{part}"))
        if part in _CUDNN_PARTS or file.exists():
            ctypes.CDLL(str(file))
    return library


class Libraries:
    def __init__(self) -> None:
        # cuBLAS comes first, because cuDNN looks for it by name alone.
        cublas, cudnn = load("cublas"), load("cudnn")
        self.cudnn_file = Path(cudnn._name)
        self.functions: dict[str, Any] = {}
        for name, prototype in PROTOTYPES.items():
            function = self.functions[name] = getattr(cudnn if name.startswith("cudnn") else cublas, name)
            function.restype, *arguments = (TYPES[code] for code in prototype.replace(":", ""))
            function.argtypes = arguments

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns a status. Device arrays are passed by address."""
        addresses = (each.data.ptr if hasattr(each, "data") else each for each in arguments)
        if status := self.functions[name](*addresses):
            raise failure(name, self._explain(name, status))

    def create(self, create: str, *needs: object) -> ctypes.c_void_p:
        """A handle or descriptor that is destroyed with its last reference. `needs` outlive it."""
        handle = ctypes.c_void_p()
        self.call(create, ctypes.byref(handle))
        destroy, address = self.functions[create.replace("Create", "Destroy")], handle.value
        # At exit the driver may be gone already, and it frees everything anyway.
        weakref.finalize(handle, lambda *_: destroy(address), *needs).atexit = False
        return handle

    def _explain(self, name: str, status: int) -> str:
        if name.startswith("cublas"):
            return str(self.functions["cublasGetStatusString"](status).decode())
        detail = ctypes.create_string_buffer(512)
        self.functions["cudnnGetLastErrorString"](detail, len(detail))
        return f"{self.functions['cudnnGetErrorString'](status).decode()} {detail.value.decode('latin-1')}"
