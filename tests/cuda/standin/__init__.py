"""A host stand-in for CuPy and for the device calls of cuDNN and cuBLAS, at least as strict as a card."""

import sys

from lenet_cli.backends.cuda import libraries
from tests.cuda.standin import fake_cupy, machine
from tests.cuda.standin.fake_libraries import Library

_load = libraries.load


def install(patch):
    """Put a fresh machine in place through a pytest MonkeyPatch, and return it."""
    patch.setattr(machine, "state", machine.State())
    patch.setitem(sys.modules, "cupy", fake_cupy.cupy)
    patch.setattr(libraries, "load", lambda name: Library(_load(name)))
    return machine.state
