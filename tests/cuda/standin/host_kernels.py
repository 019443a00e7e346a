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
def build(code, racing=False):
    """`racing`: for a process that has ThreadSanitizer loaded."""
    exports = "".join(f"EXPORT({name})\n" for name in kernel_names(code))
    if racing:  # each block has its own shared memory
        own = r"static \1 \2_of[host::most_blocks]\3; auto& \2 = \2_of[blockIdx.x];"
        code = re.sub(r"__shared__ (\w+) (\w+)(\[\w+\]|);", own, code)
    headers = "host_threads.h" if racing else "host_kernels.h", "host_exports.h"
    source = "".join(Path(__file__).with_name(name).read_text() for name in headers) + code + exports
    target = _CACHE / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.so"
    if not target.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}")
        flags = "-std=c++17 -O3 -shared -fPIC -Wl,-Bsymbolic -fno-semantic-interposition"
        flags += " -U_FORTIFY_SOURCE -fcf-protection=none"  # these would refuse to switch fibers
        # The bounds are those of shared memory.
        checks = "-g -fsanitize=thread" if racing else "-fsanitize=bounds -fsanitize-undefined-trap-on-error"
        command = ["g++", *flags.split(), *checks.split(), "-x", "c++", "-", "-o", partial]
        subprocess.run(command, input=source, text=True, check=True)
        partial.replace(target)
    return ctypes.CDLL(str(target))
