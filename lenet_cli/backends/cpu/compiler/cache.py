"""Compiled kernels, kept as object files. A file's name is a digest of all that shapes its code."""

import functools
import hashlib
import inspect
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.arguments import Kernel
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.system.atomic import require_writable, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import cache_folder

log = logging.getLogger(__name__)

OVERRIDE = "LENET_KERNEL_CACHE"
MAX_BYTES = 32 << 20  # some hundreds of models
_FILE_NAME = re.compile(r"\w+_[0-9a-f]{24}")
_DIGEST_BYTES = 32
_addresses: dict[str, int] = {}
_lock = threading.Lock()  # LLVM's loader serves one thread at a time
if hasattr(os, "register_at_fork"):  # so that no child inherits the lock of a thread that it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def failures_explained() -> Iterator[None]:
    """Surrounds every use of the compiler, whose failures are no fault of the user's."""
    try:
        yield
    except (LenetError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise LenetError(
            f"the CPU kernels cannot be compiled or loaded here ({cause}); use "
            f"{flag('backend', 'reference')}, which is slower but needs no compiler"
        ) from error


def entry_points(kernels: Sequence[tuple[Kernel, Any]], target: Target) -> list[int]:
    """The address of each kernel's machine code for its signature, compiling what the cache lacks."""
    with _lock, failures_explained():
        from lenet_cli.backends.cpu.compiler import machine

        names = [_name(kernel, signature, target, machine.VERSIONS) for kernel, signature in kernels]
        wanted = {name: each for name, each in zip(names, kernels, strict=True) if name not in _addresses}
        folder = Path(os.environ.get(OVERRIDE) or cache_folder() / "kernels")
        objects = {name: _read(folder / name) for name in wanted}
        if missing := [name for name in wanted if not objects[name]]:
            from lenet_cli.backends.cpu.compiler.frontend import translate

            keep = _announce_compiling(folder)
            for name in missing:
                objects[name] = machine.object_file(translate(*wanted[name], target, name), target)
                if keep:
                    with suppress(LenetError):  # a full disk costs only another compile
                        write_file(folder / name, hashlib.sha256(objects[name]).digest() + objects[name])
            _prune(folder)
        _addresses.update(machine.load(objects, target))
        return [_addresses[name] for name in names]


def _name(kernel: Kernel, *facts: Any) -> str:
    text = repr((_compiler_digest(), _kernel_digest(kernel), facts))
    return f"{kernel.__name__}_{hashlib.sha256(text.encode()).hexdigest()[:24]}"


@functools.cache
def _compiler_digest() -> str:
    """Python and NumPy count, because they work out constants and types."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([*sources, f"{sys.version} {np.__version__}".encode()])).hexdigest()


@functools.cache
def _kernel_digest(kernel: Kernel) -> str:
    """Covers its code, and the functions and constants that it reaches, wherever they are defined."""
    functions = [kernel]
    for function in functions:  # which grows meanwhile
        functions += [each for each in _facts(function)[1] if each not in functions]
    return hashlib.sha256("".join(_facts(each)[0] for each in functions).encode()).hexdigest()


@functools.cache
def _facts(function: Any) -> tuple[str, list[Any]]:
    """A description of it and of its constants; and the other functions that it names."""
    functions: list[Any] = []

    def describe(value: Any, names: tuple[str, ...] = ()) -> Any:
        value = inspect.unwrap(value) if callable(value) else value
        if isinstance(value, FunctionType):
            if value not in functions and not value.__module__.startswith(__package__):
                functions.append(value)
            return value.__module__, value.__name__
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, [*map(describe, value.co_consts)]
        if isinstance(value, ModuleType):
            others = tuple(name for name in names if name not in vars(value))  # for `package.module.NAME`
            return value.__name__, value is np or [describe(vars(value).get(name), others) for name in names]
        if isinstance(value, type):
            members = (inspect.unwrap(getattr(each, "fget", each)) for each in vars(value).values())
            methods = [each for each in members if isinstance(each, FunctionType)]
            own = [describe(each) for each in methods if each.__module__ == value.__module__]
            return value, own, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value

    names, keywords = _names_in(function.__code__), function.__kwdefaults__ or {}
    defaults = *(function.__defaults__ or ()), *keywords.values()
    reached = function.__code__, *map(function.__globals__.get, names), *defaults
    return repr([describe(value, names) for value in reached]), functions


def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each)]
    return *code.co_names, *inner


def _read(path: Path) -> bytes:
    """The cached code; empty if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return b""
    with suppress(OSError):
        os.utime(path)  # for _prune
    digest, code = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else b""


def _prune(folder: Path) -> None:
    """Remove the kernels that have gone unused for longest, and nothing that is not a kernel."""
    with suppress(OSError):  # another process may be doing the same
        files = {path: path.stat() for path in folder.iterdir() if _FILE_NAME.fullmatch(path.name)}
        excess = sum(status.st_size for status in files.values()) - MAX_BYTES
        for path in sorted(files, key=lambda path: files[path].st_mtime_ns):
            if excess > 0 and _read(path):
                path.unlink()
                excess -= files[path].st_size


@functools.cache
def _announce_compiling(folder: Path) -> bool:
    """Says it once, and returns whether the results can be kept."""
    log.info("Compiling CPU kernels for this model and processor; it takes a few seconds, and only once")
    try:
        require_writable(folder / "kernel")
    except LenetError:
        log.warning(
            "cannot write to %s, so every run compiles; set %s to a writable folder", folder, OVERRIDE
        )
        return False
    return True
