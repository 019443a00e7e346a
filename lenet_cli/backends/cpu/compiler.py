"""From a kernel and its arguments to machine code. Imported only when the cache lacks a kernel.

Numba types and lowers a kernel once. Then, for each use, LLVM inlines it into an entry function that
supplies shapes and numbers as constants, so that strides fold away and short loops unroll.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import register_jitable

from lenet_cli.backends.cpu.language import CONCURRENT, HELPERS, Matrix, Tile
from lenet_cli.backends.cpu.lowering import MatrixType, TileType
from lenet_cli.backends.cpu.stage import ArrayKind
from lenet_cli.backends.cpu.target import Target
from lenet_cli.backends.garbage import collection_paused

# Kernels allocate nothing and raise nothing, so their code needs neither Numba nor Python to run.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
    "forceinline": True,
    "no_rewrites": True,
}


def compile_kernel(kernel: Callable[..., Any], kinds: tuple[Any, ...], target: Target, entry: str) -> bytes:
    """An object file whose function `entry` takes (table of arrays, first, last, task)."""
    text, name = _lower(kernel, tuple(_numba_type(kind, target.lanes) for kind in kinds))
    module, machine = llvm.parse_assembly(text), target.machine()
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    parameters = [str(parameter.type) for parameter in module.get_function(name).arguments]
    defined = [function.name for function in module.functions if not function.is_declaration]
    # Knowing that no two arrays overlap is what lets LLVM vectorise a kernel's plain loops.
    pointer = "ptr" if kernel in CONCURRENT else "ptr noalias"
    wrapper = llvm.parse_assembly(_entry_text(entry, name, parameters, kinds, pointer))
    wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
    module.link_in(wrapper)
    for function in defined:
        module.get_function(function).linkage = "internal"
    for variable in module.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _numba_type(kind: Any, lanes: int) -> Any:
    if isinstance(kind, ArrayKind):
        return numba.types.Array(numba.from_dtype(np.dtype(kind.dtype)), 1 + len(kind.inner_shape), "C")
    if isinstance(kind, Tile):
        return TileType(kind.rows, kind.width, lanes)
    if isinstance(kind, Matrix):
        return MatrixType(kind)
    if isinstance(kind, tuple):
        return numba.types.BaseTuple.from_types([_numba_type(each, lanes) for each in kind], type(kind))
    return numba.typeof(kind)


@functools.cache
def _lower(kernel: Callable[..., Any], argument_types: tuple[Any, ...]) -> tuple[str, str]:
    """A kernel's LLVM text for any shapes, and its name there."""
    while HELPERS:
        register_jitable(**_OPTIONS)(HELPERS.pop())
    signature = (numba.int64,) * 3 + argument_types
    dispatcher = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(kernel)
    # Optimising before the shapes are known would take longer and give worse code.
    level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
    try:
        with collection_paused():  # Numba makes objects by the million
            dispatcher.compile(signature)
    finally:
        numba.config.OPT = level
    return dispatcher.inspect_llvm(signature), dispatcher.overloads[signature].fndesc.llvm_func_name


def _entry_text(entry: str, kernel: str, parameters: list[str], kinds: tuple[Any, ...], pointer: str) -> str:
    """Numba's functions take a place for the result and one for an exception, then flattened arguments."""
    arrays = itertools.count()
    values = ["%result", "%exception", "%first", "%last", "%task", *_flattened(kinds, arrays)]
    arguments = ", ".join(f"{kind} {value}" for kind, value in zip(parameters, values, strict=True))
    fields = [
        field
        for index in range(next(arrays))
        for field in ((pointer, f"%data{index}"), ("i64", f"%length{index}"))
    ]
    reads = "".join(
        f"{name}.at = getelementptr i64, ptr %table, i64 {place}\n{name} = load {kind[:3]}, ptr {name}.at\n"
        for place, (kind, name) in enumerate(fields)
    )
    unpacked = ", ".join(["i64 %first, i64 %last, i64 %task", *map(" ".join, fields)])
    return f"""
        attributes #0 = {{ nounwind noinline "prefer-vector-width"="512" }}
        declare i32 @"{kernel}"({", ".join(parameters)})
        define internal i64 @specialised({unpacked}) #0 {{
            %result = alloca i64
            %exception = alloca ptr
            call i32 @"{kernel}"({arguments})
            %returned = load i64, ptr %result
            ret i64 %returned
        }}
        define i64 @{entry}(ptr %table, i64 %first, i64 %last, i64 %task) #0 {{
            {reads}
            %returned = call i64 @specialised({unpacked})
            ret i64 %returned
        }}"""


def _flattened(kind: Any, arrays: Iterator[int]) -> list[str]:
    if isinstance(kind, ArrayKind):
        index, size = next(arrays), np.dtype(kind.dtype).itemsize
        strides = size * np.cumprod((1, *kind.inner_shape[::-1]))[::-1]
        # Owner, parent, element count (kernels never ask), element size, data, shape, strides.
        fields = ["null", "null", "poison", size, f"%data{index}", f"%length{index}", *kind.inner_shape]
        return [str(field) for field in (*fields, *strides)]
    if isinstance(kind, Tile | Matrix):
        return ["zeroinitializer"]
    if isinstance(kind, tuple):
        return [value for member in kind for value in _flattened(member, arrays)]
    return [str(int(kind))]
