"""Loading CuPy and NVIDIA's libraries, and saying what is wrong with an installation that will not load."""

import atexit
import importlib.util
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from lenet_cli.backends.cuda.libraries import Libraries, failure
from lenet_cli.backends.cuda.probe import find_card
from lenet_cli.system.atomic import require_writable
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.extras import install_command
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_WHEELS = "nvidia-cuda-nvrtc", "nvidia-cuda-runtime", "nvidia-cublas", "nvidia-cudnn"  # and a suffix, if any
_TURING, _FIRST_CUDNN_FROM_TURING = 75, 91100


def find_gpus() -> tuple[Any, int]:
    """CuPy, and how many cards it can use."""
    if "cupy" not in sys.modules and importlib.util.find_spec("cupy"):
        _provide_cache()
    try:
        import cupy
    except Exception as error:  # a broken installation raises more than ImportError
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        raise _explained("CuPy cannot be imported", error, ["CuPy"] * is_absent, None) from None
    runtime = cupy.cuda.runtime
    try:
        driver, needed = runtime.driverGetVersion(), runtime.runtimeGetVersion() // 1000
        if driver // 1000 >= needed:
            return cupy, runtime.getDeviceCount()
    except RuntimeError as error:
        raise failure("cudaGetDeviceCount", error) from None
    if not driver:
        raise LenetError(
            f"no NVIDIA driver was found; install one, or use {flag('backend', 'cpu')}", Exit.BAD_GPU
        )
    card = find_card()
    fix = f", or uninstall CuPy and run: {install_command('cuda12')}" if driver >= 12000 else ""
    raise LenetError(
        f"the NVIDIA driver is too old: it supports CUDA {dotted(driver)} and this CuPy needs {needed}; "
        + (card.remark if card.has_card and card.remark else f"update the driver{fix}"),
        Exit.BAD_GPU,
    )


def load_libraries(cupy: Any, source: str, capability: int) -> Libraries:
    """Load cuDNN and cuBLAS, and see that `source` compiles for the current card. sm_75 is 75."""
    major = cupy.cuda.runtime.runtimeGetVersion() // 1000
    try:
        _require_one_major(major, "NVRTC", cupy.cuda.nvrtc.getVersion()[0])
        libraries = Libraries()
        _require_one_major(major, "cuBLAS", libraries.functions["cublasGetCudartVersion"]() // 1000)
        of_cudnn = libraries.functions["cudnnGetCudartVersion"]() // 1000
        # Both cuDNN wheels use one folder. The older runs on any driver that CuPy does, with its own cuBLAS.
        own_cublas = libraries.cudnn_file.parent / f"../../cublas/lib/libcublasLt.so.{of_cudnn}"
        if not (of_cudnn < major and own_cublas.exists()):
            _require_one_major(major, "cuDNN", of_cudnn)
        _require_code_for(capability, major, libraries.functions["cudnnGetVersion"]())
        cupy.RawModule(code=source).compile()
    except (LenetError, MemoryError):
        raise
    except Exception as error:  # NVRTC, its headers and the loaders each fail in their own way
        raise _explained("the CUDA libraries cannot be used", error, _absent_wheels(), major) from None
    return libraries


def dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


def _require_one_major(of_cupy: int, library: str, major: int) -> None:
    """The wheels for 12 and 13 replace each other's files, and CuPy loads the newest that it finds."""
    if major != of_cupy:
        raise LenetError(
            f"libraries for two versions of CUDA are mixed: CuPy is for CUDA {of_cupy}, and the {library} "
            f"that was found is for CUDA {major}. PyTorch or the other GPU extra may have brought it; "
            f"install lenet-train with its cuda{of_cupy} extra in an environment of its own",
            Exit.BAD_GPU,
        )


def _require_code_for(capability: int, major: int, cudnn: int) -> None:
    if capability < _TURING and (major > 12 or cudnn >= _FIRST_CUDNN_FROM_TURING):
        library = f"CUDA {major}" if major > 12 else "cuDNN from 9.11 on"
        raise LenetError(
            f"{library} has no code for this card (sm_{capability}); "
            "take a newer card, such as a T4, or install the cuda12 extra in an environment of its own",
            Exit.BAD_GPU,
        )


def _provide_cache() -> None:
    """Importing CuPy fails unless it can make its cache folder, and compiling unless it can write there."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or "~/.cupy/kernel_cache")
    try:
        require_writable(folder.expanduser() / "kernel")
    except (LenetError, RuntimeError):  # the latter: there is no home folder
        log.warning(
            "cannot write to %s, so every run compiles; set CUPY_CACHE_DIR to a writable folder", folder
        )
        os.environ["CUPY_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="lenet-train-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)


def _absent_wheels() -> list[str]:
    from importlib.metadata import distributions

    names = [(each.metadata["Name"] or "").replace("_", "-") for each in distributions()]
    present = {name.removesuffix("-cu12").removesuffix("-cu13") for name in names}
    return [wheel for wheel in _WHEELS if wheel not in present]


def _explained(problem: str, error: Exception, absent: list[str], major: int | None) -> LenetError:
    """`major` is the version of CUDA that CuPy is for, if it has loaded."""
    reason, card = " ".join(str(error).replace("==", "").split())[:300], find_card()
    if card.has_card and card.remark:
        cure = card.remark
    elif absent and major:  # a whole extra might replace a CuPy that works
        command = install_command(f"cuda{major}", only=tuple(absent))
        cure = f"pip has not installed {' or '.join(absent)}. Add what is missing with: {command}"
    elif absent:
        advice = "Install" if card.has_card else f"{card.remark}. Where there is one to use, install"
        command = install_command(card.extra or "cuda13")
        cure = f"pip has not installed CuPy. {advice} the GPU extra with: {command}"
    else:
        cure = f"it is installed, so mend that cause, try a new environment, or use {flag('backend', 'cpu')}"
    return LenetError(f"{problem} ({reason}); {cure}", Exit.BAD_GPU)
