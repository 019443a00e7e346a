"""Running one kernel both ways: compiled, and as the ordinary Python that it is."""

import importlib.util
import itertools
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet_cli.backends.cpu.compiler import machine
from lenet_cli.backends.cpu.compiler.arguments import interpret, map_members, signature_of, table_of
from lenet_cli.backends.cpu.compiler.frontend import translate
from lenet_cli.backends.cpu.compiler.language import ENTRY_POINT, Piece, VectorUnit
from lenet_cli.backends.cpu.compiler.target import usable_targets

HOST = usable_targets()[0]
# LLVM splits vectors that are too wide, so any processor can run the tiles of any other.
WIDTHS = {
    name: replace(HOST, name=name, unit=VectorUnit(*unit))
    for name, unit in {"avx512": (16, 32), "avx2": (8, 16), "neon": (4, 32), "sse": (4, 16)}.items()
} | {target.name: target for target in usable_targets()}
HEADER = "import numpy as np\nfrom lenet_cli.backends.cpu.compiler.language import *\n"
_numbers = itertools.count()


def module_of(source):
    """In the working folder. The source starts on line 3."""
    path = Path(f"kernels{next(_numbers)}.py").absolute()
    path.write_text(HEADER + textwrap.dedent(source).lstrip("\n"))
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def run_compiled(kernel, piece, arguments, target=HOST):
    """It goes round the cache."""
    name = f"test{next(_numbers)}"
    code = machine.object_file(translate(kernel, signature_of(arguments), target, name), target)
    table = table_of(arguments)
    return ENTRY_POINT(machine.load({name: code}, target)[name])(table.ctypes.data, *piece)


def assert_agree(kernel, *arguments, items=1, target=HOST, rtol=0):
    """Both ways leave the same in every array, and return the same. Returns the interpreter's arguments."""
    expected, found = (
        map_members(lambda each: each.copy("K") if isinstance(each, np.ndarray) else each, arguments)
        for _ in "ab"
    )
    piece = Piece(0, items, 0)
    assert run_compiled(kernel, piece, found, target) == (interpret(kernel, piece, expected) or 0)
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if isinstance(ours, np.ndarray) and rtol:
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol, err_msg=f"argument {place}")
        elif isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, f"argument {place}")
    return expected
