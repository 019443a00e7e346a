"""Compiled kernels, kept on disk as object files and loaded without Numba.

Numba's own cache would cost its import on every run, and does not notice that a helper has changed.
"""

import functools
import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import Target
from lenet_cli.errors import LenetError
from lenet_cli.storage.atomic import require_writable, write_files

log = logging.getLogger(__name__)

OVERRIDE = "LENET_KERNEL_CACHE"
_DIGEST_BYTES = 32
_addresses: dict[str, int] = {}


def entry_points(stages: Sequence[Stage], target: Target) -> list[int]:
    """The address of each stage's machine code, compiling what the cache lacks."""
    names = [_entry_name(stage, target) for stage in stages]
    folder = Path(os.environ.get(OVERRIDE) or platformdirs.user_cache_path("lenet-train") / "kernels")
    wanted = {name: stage for name, stage in zip(names, stages, strict=True) if name not in _addresses}
    code = {name: _read(folder / name) for name in wanted}
    if missing := [name for name in wanted if not code[name]]:
        keep = _announce_compiling(folder)
        from lenet_cli.backends.cpu.compiler import compile_kernel

        for name in missing:
            code[name] = compile_kernel(wanted[name].kernel, wanted[name].kinds(), target, name)
            if keep:
                with suppress(LenetError):  # a full disk costs only another compile
                    write_files({folder / name: hashlib.sha256(code[name]).digest() + code[name]})
    engine = _engine(target)
    for name in wanted:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code[name]))
    engine.finalize_object()
    _addresses.update({name: engine.get_function_address(name) for name in wanted})
    return [_addresses[name] for name in names]


def _entry_name(stage: Stage, target: Target) -> str:
    facts = (_source_digest(), llvmlite.__version__, target, stage.kernel.__module__, stage.kinds())
    return f"{stage.kernel.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:24]}"


@functools.cache
def _source_digest() -> str:
    """Covers this package and the model's, whose constants are compiled in."""
    here = Path(__file__).parent
    files = sorted([*here.rglob("*.py"), *(here.parent.parent / "model").rglob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _read(path: Path) -> bytes:
    """The cached code; empty if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return b""
    digest, code = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else b""


@functools.cache
def _announce_compiling(folder: Path) -> bool:
    """Says it once, and returns whether the results can be kept."""
    log.info("Compiling CPU kernels for this model and processor; it takes some seconds, and only once")
    try:
        require_writable(folder / "kernel")
    except LenetError:
        log.warning(
            "cannot write to %s, so every run compiles; set %s to a writable folder", folder, OVERRIDE
        )
        return False
    return True


@functools.cache
def _engine(target: Target) -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
