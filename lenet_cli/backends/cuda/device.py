"""One card, opened: its stream, library handles and kernels, and calls bound to their arguments."""

import ctypes
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.backends.cuda import sources
from lenet_cli.backends.cuda.branches import SCRATCH_FLOATS, Branches, Call
from lenet_cli.backends.cuda.installation import dotted, find_gpus, load_libraries
from lenet_cli.backends.cuda.libraries import failure
from lenet_cli.system.arrays import Array
from lenet_cli.system.cores import usable_cores
from lenet_cli.system.errors import Exit, LenetError

_CUBLAS_WORKSPACE = 32 << 20  # what NVIDIA advises for Hopper; older cards need less


class NamedCalls(NamedTuple):
    """This back end's kind of launch: calls, under the name that a profiler shows."""

    name: str
    calls: list[Call]

    def run(self) -> None:
        for call in self.calls:
            call()


class Device:
    def __init__(self, gpu: int) -> None:
        self.cupy, count = find_gpus()
        if not 0 <= gpu < count:
            raise LenetError(f"Invalid GPU ID {gpu} (There are {count} GPUs on this machine)", Exit.BAD_GPU)
        self._modules: dict[str, Future[Any]] = {}  # by their source
        self._compiler = ThreadPoolExecutor(usable_cores())
        self.gpu, cuda = gpu, self.cupy.cuda
        with _reporting(f"opening GPU {gpu}"):
            cuda.Device(gpu).use()
            self.stream = cuda.Stream(non_blocking=True)
        with self.current(f"opening GPU {gpu}"):
            card = cuda.runtime.getDeviceProperties(gpu)
            capability = 10 * card["major"] + card["minor"]
            self.libraries = libraries = load_libraries(
                self.cupy, sources.kernel_source("gather"), capability
            )
            self.cudnn = libraries.create("cudnnCreate", self.stream)
            libraries.call("cudnnSetStream", self.cudnn, self.stream.ptr)
            # With a workspace of ours, cuBLAS allocates nothing in a graph. Setting the stream drops it.
            workspace = self.cupy.empty((_CUBLAS_WORKSPACE,), np.uint8)
            self.cublas = libraries.create("cublasCreate_v2", self.stream, workspace)
            libraries.call("cublasSetStream_v2", self.cublas, self.stream.ptr)
            libraries.call("cublasSetWorkspace_v2", self.cublas, workspace, workspace.size)
            self._workspace = self.cupy.empty((1,), np.uint8)
            self.scratch = self.cupy.empty((SCRATCH_FLOATS,), np.float32)
            self.branches = Branches(self.cupy, self.stream)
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

    def zeros(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        with self.current("allocating memory"):
            return self.cupy.zeros(shape, dtype)

    def write(self, target: Array, source: Array) -> None:
        if target.size:
            with self.current("copying to the GPU"):
                host = np.ascontiguousarray(source, target.dtype)
                target.set(host)
                self.stream.synchronize()  # the copy is asynchronous, and `host` may change or go

    def upload(self, array: Array) -> Array:
        target = self.zeros(array.shape, array.dtype)
        self.write(target, array)
        return target

    def workspace(self, size: int) -> Array:
        """Scratch bytes for cuDNN. Calls on one stream never overlap, so they share the largest so far.

        Earlier calls keep the smaller ones. Sizes are powers of two, so those take less than the largest.
        """
        if size > self._workspace.size:
            with self.current("allocating cuDNN's workspace"):
                self._workspace = self.cupy.empty((1 << (size - 1).bit_length(),), np.uint8)
        return self._workspace

    # A bound call holds its arguments, and so keeps alive the memory that a graph only points to.

    def library(self, name: str, *arguments: Any) -> Call:
        handle = self.cudnn if name.startswith("cudnn") else self.cublas
        return partial(self.libraries.call, name, handle, *arguments)

    def kernel(self, name: str, threads: int, *arguments: Any, **constants: int) -> Call:
        """Bind a kernel that is compiled with `constants`, to run on at least `threads` threads.

        It compiles in the background, beside the model's other kernels, and its first launch waits for that.
        """
        source = sources.kernel_source(name, **constants)
        if source not in self._modules:
            self._modules[source] = self._compiler.submit(self._compile, source)
        module = self._modules[source]
        function = cache(lambda: module.result().get_function(name))
        block = constants.get("THREADS", sources.THREADS)
        blocks = math.ceil(threads / block)
        values = tuple(map(_kernel_argument, arguments))

        def launch() -> None:
            with _reporting(f"the kernel {name}"):
                function()((blocks,), (block,), values)

        return launch

    def finish_compiling(self) -> None:
        """Wait for the background threads, since loading a kernel during a capture could spoil it."""
        wait(self._modules.values())

    def _compile(self, source: str) -> Any:
        self.cupy.cuda.Device(self.gpu).use()  # each thread has a current card of its own
        module = self.cupy.RawModule(code=source)
        module.compile()
        return module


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
