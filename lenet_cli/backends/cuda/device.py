"""One card, opened: its stream, library handles and kernels, and calls bound to their arguments."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenet_cli.backends.cuda.installation import dotted, find_gpus, load_libraries
from lenet_cli.backends.cuda.libraries import failure
from lenet_cli.model.distortion import GRID
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

THREADS = 256  # in every block
_CUBLAS_WORKSPACE = 32 << 20  # what NVIDIA advises for Hopper; older cards need less

Call: TypeAlias = Callable[[], None]  # queues work on the stream, and can be captured


class NamedCalls(NamedTuple):
    """This back end's kind of launch: calls, under the name that a profiler shows."""

    name: str
    calls: list[Call]

    def run(self) -> None:
        for call in self.calls:
            call()


def kernel_source() -> str:
    """All the kernels as one program, since each compilation has a fixed cost."""
    folder = Path(__file__).with_name("kernels")
    files = [folder / "common.cuh", *sorted(folder.glob("*.cu"))]
    parts = (f'#line 1 "{file.name}"\n{file.read_text("ascii")}' for file in files)
    return f"#define THREADS {THREADS}\n#define GRID {GRID}\n" + "".join(parts)


class Device:
    def __init__(self, gpu: int) -> None:
        self.cupy, count = find_gpus()
        if not 0 <= gpu < count:
            raise LenetError(f"Invalid GPU ID {gpu} (There are {count} GPUs on this machine)", Exit.BAD_GPU)
        self.gpu, cuda = gpu, self.cupy.cuda
        with _reporting(f"opening GPU {gpu}"):
            cuda.Device(gpu).use()
            self.stream = cuda.Stream(non_blocking=True)
        with self.current(f"opening GPU {gpu}"):
            card = cuda.runtime.getDeviceProperties(gpu)
            capability = 10 * card["major"] + card["minor"]
            libraries, self._module = load_libraries(self.cupy, kernel_source(), capability)
            self.libraries = libraries
            self.cudnn = libraries.create("cudnnCreate", self.stream)
            libraries.call("cudnnSetStream", self.cudnn, self.stream.ptr)
            # With a workspace of ours, cuBLAS allocates nothing in a graph. Setting the stream drops it.
            workspace = self.cupy.empty((_CUBLAS_WORKSPACE,), np.uint8)
            self.cublas = libraries.create("cublasCreate_v2", self.stream, workspace)
            libraries.call("cublasSetStream_v2", self.cublas, self.stream.ptr)
            libraries.call("cublasSetWorkspace_v2", self.cublas, workspace, workspace.size)
            self._workspace = self.cupy.empty((1,), np.uint8)
            self.description = self._describe(f"{card['name'].decode()} (sm_{capability})")

    def _describe(self, card: str) -> str:
        """Once, because a card that has faulted answers nothing."""
        driver, cublas = self.cupy.cuda.runtime.driverGetVersion(), ctypes.c_int()
        self.libraries.call("cublasGetVersion_v2", self.cublas, ctypes.byref(cublas))
        versions = self.libraries.functions["cudnnGetVersion"](), cublas.value
        cudnn_text, cublas_text = (f"{v // 10000}.{v // 100 % 100}.{v % 100}" for v in versions)
        return (
            f"GPU {self.gpu}: {card}, driver for CUDA "
            f"{dotted(driver)}, CuPy {self.cupy.__version__}, cuDNN {cudnn_text}, cuBLAS {cublas_text}"
        )

    @contextmanager
    def current(self, doing: str) -> Iterator[None]:
        """Surrounds all use of CuPy and the libraries, which act on the thread's current card and stream."""
        with _reporting(doing):
            # The card stays current. Switching back would open GPU 0 too, which another rank may own.
            self.cupy.cuda.Device(self.gpu).use()
            with self.stream:
                yield

    @contextmanager
    def profiled(self, name: str) -> Iterator[None]:
        """An NVTX range."""
        self.cupy.cuda.nvtx.RangePush(name)
        try:
            yield
        finally:
            self.cupy.cuda.nvtx.RangePop()

    def workspace(self, size: int) -> Array:
        """Scratch bytes for cuDNN. Calls on one stream never overlap, so they share the largest so far."""
        if size > self._workspace.size:
            with self.current("allocating cuDNN's workspace"):
                self._workspace = self.cupy.empty((size,), np.uint8)
        return self._workspace

    # A bound call holds its arguments, and so keeps alive the memory that a graph only points to.

    def library(self, name: str, *arguments: Any) -> Call:
        handle = self.cudnn if name.startswith("cudnn") else self.cublas
        return partial(self.libraries.call, name, handle, *arguments)

    def kernel(self, name: str, threads: int, *arguments: Any) -> Call:
        """At least `threads` threads, in whole blocks."""
        with self.current(f"loading the kernel {name}"):
            function = self._module.get_function(name)
        grid, values = (-(-threads // THREADS),), tuple(map(_kernel_argument, arguments))

        def launch() -> None:
            with _reporting(f"the kernel {name}"):
                function(grid, (THREADS,), values)

        return launch


def _kernel_argument(value: Any) -> Any:
    """Our kernels take pointers, `unsigned` and `float`. CuPy would pass Python's numbers as 64 bits."""
    if value is None:
        return np.uintp(0)
    if isinstance(value, int | np.integer):
        return np.uint32(value)
    return np.float32(value) if isinstance(value, float) else value


@contextmanager
def _reporting(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("cupy"):  # its exceptions share no base class
            raise failure(doing, error) from None
        raise
