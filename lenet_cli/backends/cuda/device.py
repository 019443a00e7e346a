"""One card, opened: its stream, library handles and kernels, and calls bound to their arguments."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenet_cli.backends.cuda.libraries import Libraries, failure
from lenet_cli.backends.cuda.probe import suitable_extra
from lenet_cli.model.distortion import GRID
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError, install_command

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


def find_gpus() -> tuple[Any, int]:
    """CuPy, and how many cards it can use."""
    try:
        import cupy
    except Exception as error:  # a broken installation raises more than ImportError
        raise _needs_extra("CuPy cannot be imported", error) from None
    runtime = cupy.cuda.runtime
    try:
        driver, needed = runtime.driverGetVersion(), runtime.runtimeGetVersion() // 1000
        if driver // 1000 >= needed:
            return cupy, runtime.getDeviceCount()
    except RuntimeError as error:
        raise failure("cudaGetDeviceCount", error) from None
    if not driver:
        raise LenetError("no NVIDIA driver was found; install one, or use --backend=cpu", Exit.BAD_GPU)
    fix = f", or uninstall CuPy and run: {install_command('cuda12')}" if driver >= 12000 else ""
    raise LenetError(
        f"the NVIDIA driver is too old: it supports CUDA {_dotted(driver)} and this CuPy needs {needed}; "
        f"update the driver{fix}",
        Exit.BAD_GPU,
    )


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
            try:
                self._module = self.cupy.RawModule(code=kernel_source())
                self._module.compile()
                self.libraries = libraries = Libraries()
            except Exception as error:  # NVRTC, its headers and the loaders each fail in their own way
                raise _needs_extra("the CUDA libraries cannot be used", error) from None
            self.cudnn = libraries.create("cudnnCreate", self.stream)
            libraries.call("cudnnSetStream", self.cudnn, self.stream.ptr)
            # With a workspace of ours, cuBLAS allocates nothing in a graph. Setting the stream drops it.
            workspace = self.cupy.empty((_CUBLAS_WORKSPACE,), np.uint8)
            self.cublas = libraries.create("cublasCreate_v2", self.stream, workspace)
            libraries.call("cublasSetStream_v2", self.cublas, self.stream.ptr)
            libraries.call("cublasSetWorkspace_v2", self.cublas, workspace, workspace.size)
            self._workspace = self.cupy.empty((1,), np.uint8)
            self.description = self._describe()  # now, because a card that has faulted answers nothing

    def _describe(self) -> str:
        runtime, cublas = self.cupy.cuda.runtime, ctypes.c_int()
        card, driver = runtime.getDeviceProperties(self.gpu), runtime.driverGetVersion()
        self.libraries.call("cublasGetVersion_v2", self.cublas, ctypes.byref(cublas))
        versions = self.libraries.functions["cudnnGetVersion"](), cublas.value
        cudnn_text, cublas_text = (f"{v // 10000}.{v // 100 % 100}.{v % 100}" for v in versions)
        return (
            f"GPU {self.gpu}: {card['name'].decode()} (sm_{card['major']}{card['minor']}), driver for CUDA "
            f"{_dotted(driver)}, CuPy {self.cupy.__version__}, cuDNN {cudnn_text}, cuBLAS {cublas_text}"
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


def _needs_extra(problem: str, error: Exception) -> LenetError:
    extra = suitable_extra()
    reason = " ".join(str(error).replace("==", "").split())[:300]
    where = "" if extra else "nvidia-smi finds no card either; on a machine with one, "
    command = install_command(extra or "cuda13")
    return LenetError(f"{problem} ({reason}); {where}install the GPU extra with: {command}", Exit.BAD_GPU)


def _dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"
