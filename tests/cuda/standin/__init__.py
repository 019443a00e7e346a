"""A host stand-in for CuPy and for the device calls of cuDNN and cuBLAS, at least as strict as a card."""

import sys

from lenet_cli.backends.cuda import libraries, sources
from tests.cuda.standin import fake_cupy, machine
from tests.cuda.standin.fake_libraries import Library

_load = libraries.load


def plant(patch, right, wrong):
    """Replace a text in the source of the kernels."""
    original = sources.kernel_source
    assert any(right in original(name) for name in sources.kernel_files())
    patch.setattr(
        sources, "kernel_source", lambda *given, **named: original(*given, **named).replace(right, wrong)
    )


def install(patch):
    """Put a fresh machine in place through a pytest MonkeyPatch, and return it."""
    patch.setattr(machine, "state", machine.State())
    patch.setitem(sys.modules, "cupy", fake_cupy.cupy)
    patch.setattr(libraries, "load", lambda name: Library(_load(name)))
    return machine.state
