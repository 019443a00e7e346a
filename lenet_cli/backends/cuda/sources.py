"""The source text of the kernels, as NVRTC gets it. Each file is compiled when a model first needs it."""

import functools
import math
import re
from pathlib import Path

from lenet_cli.model.distortion import GRID

THREADS = 256  # in a block, unless a kernel's constants say otherwise; it must be a square
_FOLDER = Path(__file__).with_name("kernels")


@functools.cache
def kernel_files() -> dict[str, Path]:
    """Return the file of each kernel, by the kernel's name."""
    return {
        name: file
        for file in sorted(_FOLDER.glob("*.cu"))
        for name in re.findall(r"^KERNEL (\w+)\(", file.read_text("ascii"), re.MULTILINE)
    }


@functools.cache
def kernel_source(kernel: str, **constants: int) -> str:
    """Return the program that has this kernel: the constants, all headers, and the kernel's file."""
    constants = {"THREADS": THREADS, "GRID": GRID} | constants
    constants["GROUP"] = math.isqrt(constants["THREADS"])
    definitions = [f"#define {name} {value}\n" for name, value in constants.items()]
    files = [*sorted(_FOLDER.glob("*.cuh")), kernel_files()[kernel]]
    texts = [f'#line 1 "{file.name}"\n{file.read_text("ascii")}' for file in files]
    return "".join(definitions + texts)
