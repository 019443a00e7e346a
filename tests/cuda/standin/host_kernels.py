"""Our .cu files, unchanged, compiled for the host with g++."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

_CACHE = Path(__file__).parents[3] / "build" / "standin"  # so that child processes start quickly


def kernel_names(code):
    return re.findall(r"^KERNEL (\w+)\(", code, re.MULTILINE)


@functools.cache
def build(code):
    exports = "".join(f"EXPORT({name})\n" for name in kernel_names(code))
    source = Path(__file__).with_name("host_kernels.h").read_text() + code + exports
    target = _CACHE / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"
    if not target.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}")
        flags = "-std=c++17 -O2 -shared -fPIC -Wl,-Bsymbolic -U_FORTIFY_SOURCE -fcf-protection=none"
        bounds = "-fsanitize=bounds -fsanitize-undefined-trap-on-error"  # of shared memory
        command = ["g++", *flags.split(), *bounds.split(), "-x", "c++", "-", "-o", partial]
        subprocess.run(command, input=source, text=True, check=True)
        partial.replace(target)
    return ctypes.CDLL(str(target))
