"""The code behind each function and array method that a kernel may call."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler import language
from lenet_cli.backends.cpu.compiler.arithmetic import binary, sample, select, unary
from lenet_cli.backends.cpu.compiler.builder import Builder
from lenet_cli.backends.cpu.compiler.values import (
    LLVM_TYPES,
    Value,
    broadcast,
    cast,
    convert,
    each_vector,
    intrinsic_suffix,
    kind_of,
    layout,
    literal,
    llvm_type,
    rearrange,
)
from lenet_cli.backends.cpu.compiler.views import View, address_of, constant, contiguous, load, subscript

Array = View | Value


def require_same_type(*values: Any) -> None:
    """Python lets a type depend on the path taken, and compiled code cannot."""
    types = [str(value if isinstance(value, Value) else literal(value)) for value in values]
    if len(set(types)) > 1:
        raise TypeError(f"this may be {' or '.join(dict.fromkeys(types))}; convert one to the other's type")


def members(code: Builder, sequence: Any) -> Iterator[Any]:
    """What iterating over it gives. As in Python, an element of memory is read when its turn comes."""
    if not isinstance(sequence, Array):
        return (member for member in sequence)
    rows = (subscript(code, sequence, index) for index in range(constant(sequence.shape)[0]))
    return (row if row.shape else load(code, row) for row in rows)


def _number(code: Builder, value: Any, element: type) -> Any:
    """int(), np.float32() and their like."""
    if isinstance(value, Array) and value.shape:
        raise TypeError("this is no single number; an array has `astype`")
    return convert(code, value, element) if isinstance(value, Value) else element(value)


def _extreme(beats: Callable[..., Any], code: Builder, *operands: Any) -> Any:
    best, *others = members(code, operands[0]) if len(operands) == 1 else operands
    for other in others:
        wins = _number(code, binary(code, beats, other, best), bool)
        if isinstance(wins, Value):
            require_same_type(other, best)
            best = select(code, wins, convert(code, other, type(sample(other))), best)
        else:
            best = other if wins else best
    return best


def _where(code: Builder, *operands: Any) -> Value:
    condition, then, otherwise = (load(code, operand) for operand in operands)
    element = np.result_type(sample(then), sample(otherwise)).type
    return select(code, condition, convert(code, then, element), otherwise)


def _stack(code: Builder, rows: Sequence[Any]) -> Value:
    tiles = [load(code, row) if isinstance(row, Array) else literal(row) for row in members(code, rows)]
    require_same_type(*tiles)
    vectors = tuple(vector for tile in tiles for vector in tile.vectors)
    stacked = Value(np.dtype(tiles[0].element).type, (len(tiles), *(tiles[0].shape or (1,))), vectors)
    return stacked if tiles[0].shape else rearrange(code, stacked, np.ravel)


def _transpose(code: Builder, array: Array, *axes: int) -> Array:
    if isinstance(array, Value):
        return rearrange(code, array, lambda numbers: numbers.transpose(*axes))
    order = np.empty(range(len(array.shape))).transpose(*axes).shape
    return replace(
        array, shape=tuple(array.shape[i] for i in order), strides=tuple(array.strides[i] for i in order)
    )


def _reshape(code: Builder, array: Array, *shape: int) -> Array:
    if isinstance(array, Value):
        return rearrange(code, array, lambda numbers: numbers.reshape(*shape))
    dense = contiguous(array.element, array.address, constant(array.shape))
    if any(n > 1 and a != b for n, a, b in zip(array.shape, array.strides, dense.strides, strict=True)):
        raise ValueError("only a contiguous array can be reshaped")
    return contiguous(array.element, array.address, np.broadcast_to(0, array.shape).reshape(*shape).shape)


def _reinterpret(code: Builder, value: Array, element: type) -> Value:
    if isinstance(value, View) or np.dtype(element).itemsize != np.dtype(value.element).itemsize:
        raise TypeError("`view` takes a number or a tile to another type of the same size")
    return cast(code, "bitcast", value, element)


def _sum(code: Builder, array: Array) -> Any:
    tile: Value = load(code, array)
    if kind_of(tile.element) != "f":
        raise TypeError("`sum` takes floats")
    scalar, totals = llvm_type(tile.element), []
    for (_, width), vector in zip(layout(code, tile.shape), tile.vectors, strict=True):
        if width > 1:
            name = f"vector.reduce.fadd.{intrinsic_suffix(tile.element, width)}"
            operands = (scalar, "-0.0"), (llvm_type(tile.element, width), vector)
            vector = code.compute(code.intrinsic(scalar, name, *operands, flags="reassoc"))
        totals.append(Value(tile.element, (), (vector,)))
    return functools.reduce(functools.partial(binary, code, operator.add), totals)


def _pair_products(code: Builder, a: Array, b: Array) -> Value:
    """Where the processor has `vpdpwssd`, LLVM joins this with the addition that follows."""

    def instruction(width: int, *vectors: str) -> str:
        words, halves = llvm_type(np.int32, width), llvm_type(np.int16, 2 * width)
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[width]
        operands = [(halves, code.compute(f"bitcast {words} {vector} to {halves}")) for vector in vectors]
        return code.intrinsic(words, f"x86.{name}", *operands)

    return each_vector(code, np.int32, instruction, load(code, a), load(code, b))


def _prefetch(code: Builder, array: View, offset: Any) -> None:
    reading_data = ("i32", 0), ("i32", 2), ("i32", 1)  # into the second-level cache
    code.perform(
        code.intrinsic("void", "prefetch.p0", ("ptr", address_of(code, array, offset)), *reading_data)
    )


def _word(code: Builder, number: Any) -> str:
    return f"i64 {convert(code, number, int).vectors[0]}"


def _cell(cell: View) -> str:
    if cell.element is not np.int64:
        raise TypeError("an atomic operation takes an array of int64")
    return f"ptr {cell.address}"


def _atomic_read(code: Builder, cell: View) -> Value:
    return Value(int, (), (code.perform(f"load atomic i64, {_cell(cell)} acquire, align 8", True),))


def _atomic_add(code: Builder, cell: View, amount: Any) -> Value:
    return Value(
        int, (), (code.perform(f"atomicrmw add {_cell(cell)}, {_word(code, amount)} acq_rel", True),)
    )


def _atomic_swap(code: Builder, cell: View, expected: Any, new: Any) -> Value:
    outcome = code.perform(
        f"cmpxchg {_cell(cell)}, {_word(code, expected)}, {_word(code, new)} acq_rel acquire", True
    )
    return Value(bool, (), (code.compute(f"extractvalue {{i64, i1}} {outcome}, 1"),))


def _pause(code: Builder) -> None:
    if code.target.is_x86:
        code.perform(code.intrinsic("void", "x86.sse2.pause"))
    elif code.target.is_arm:  # most cores take `yield` as no operation, and this barrier does wait
        code.perform(code.intrinsic("void", "aarch64.isb", ("i32", 15)))


def _call(code: Builder, entry_point: Any, table: Any, piece: language.Piece) -> None:
    function = code.compute(f"inttoptr {_word(code, entry_point)} to ptr")
    code.perform(f"call i64 {function}({', '.join(_word(code, each) for each in (table, *piece))})", True)


# Each takes the builder, and then the arguments of the function that it stands for.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{element: functools.partial(_number, element=element) for element in LLVM_TYPES},
    abs: lambda code, value: unary(code, abs, load(code, value)),
    divmod: lambda code, a, b: (binary(code, operator.floordiv, a, b), binary(code, operator.mod, a, b)),
    enumerate: lambda code, sequence: enumerate(members(code, sequence)),
    len: lambda _, sequence: sequence.shape[0] if isinstance(sequence, Array) else len(sequence),
    max: functools.partial(_extreme, operator.gt),
    min: functools.partial(_extreme, operator.lt),
    zip: lambda code, *sequences, strict=False: zip(*(members(code, s) for s in sequences), strict=strict),
    np.sqrt: lambda code, value: unary(code, np.sqrt, load(code, value)),
    language.atomic_add: _atomic_add,
    language.atomic_read: _atomic_read,
    language.atomic_swap: _atomic_swap,
    language.blocks: lambda _, length, size: language.blocks(length, size),
    language.call: _call,
    language.pair_products: _pair_products,
    language.pause: _pause,
    language.prefetch: _prefetch,
    language.scratch: lambda code, shape: contiguous(
        np.float32, code.allocate(4 * math.prod(constant(shape))), shape
    ),
    language.stack: _stack,
    language.unrolled: lambda _, count: language.unrolled(count),
    language.where: _where,
    language.zeros: lambda code, shape, dtype=np.float32: broadcast(code, literal(dtype(0)), constant(shape)),
}
METHODS: dict[str, Callable[..., Any]] = {
    "astype": lambda code, array, element: convert(code, load(code, array), np.dtype(element).type),
    "copy": load,
    "reshape": _reshape,
    "sum": _sum,
    "transpose": _transpose,
    "view": _reinterpret,
}
