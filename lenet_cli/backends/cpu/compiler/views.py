"""Arrays in memory. As in NumPy, slicing one reads nothing: its elements are loaded when they are used."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.arithmetic import binary, sample
from lenet_cli.backends.cpu.compiler.builder import Builder
from lenet_cli.backends.cpu.compiler.values import (
    Value,
    broadcast,
    convert,
    extract,
    join,
    kind_of,
    layout,
    llvm_type,
    rearrange,
)


@dataclass(frozen=True, eq=False)
class View:
    element: type
    address: str
    shape: tuple[Any, ...]  # a length is a constant or a Value
    strides: tuple[int, ...]  # in elements

    def __post_init__(self) -> None:
        if kind_of(self.element) == "b":
            raise TypeError("an array of truth values cannot be used; make it uint8")

    def __bool__(self) -> bool:
        raise TypeError("an array is neither true nor false")


@dataclass(frozen=True, eq=False)
class Span:
    """A slice with its length, which may be a constant even where its start is not."""

    start: Any
    length: Any


def contiguous(element: type, address: str, shape: tuple[int, ...]) -> View:
    return View(element, address, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def constant(shape: tuple[Any, ...]) -> tuple[int, ...]:
    if any(isinstance(length, Value) for length in shape):
        raise TypeError("this array's length is not a constant; slice it, as in array[start : start + 8]")
    return tuple(shape)


def address_of(code: Builder, view: View, offset: Any) -> str:
    if isinstance(offset, int) and not offset:
        return view.address
    (word,) = convert(code, offset, int).vectors
    return code.compute(f"getelementptr {llvm_type(view.element)}, ptr {view.address}, i64 {word}")


def subscript(code: Builder, array: View | Value, key: Any) -> View | Value:
    """`array[key]`. One element of memory is a View too, of shape ()."""
    if isinstance(array, Value):
        return rearrange(code, array, lambda numbers: numbers[key])
    indices = key if isinstance(key, tuple) else (key,)
    axes = list(zip(array.shape, array.strides, strict=True))
    if sum(index is not None for index in indices) > len(axes):
        raise IndexError(f"too many indices for an array of {len(axes)} axes")
    kept: list[tuple[Any, int]] = []
    lanes: Any = None  # the offsets that tiles of indices give
    for index in indices:
        if index is None:
            kept.append((1, 0))
            continue
        length, stride = axes.pop(0)
        if isinstance(index, slice):
            if index.stop is not None:
                _check(index.stop)
            start = 0 if index.start is None else index.start
            index = Span(
                start, binary(code, operator.sub, length if index.stop is None else index.stop, start)
            )
        start, count = (index.start, index.length) if isinstance(index, Span) else (index, 1)
        _check(start)
        if isinstance(index, Span):
            kept.append((count, stride))
        offset = binary(
            code, operator.mul, convert(code, start, int) if isinstance(start, Value) else int(start), stride
        )
        if isinstance(offset, Value) and offset.shape:
            lanes = offset if lanes is None else binary(code, operator.add, lanes, offset)
        else:
            array = replace(array, address=address_of(code, array, offset))
    if lanes is not None:
        if kept or axes:
            raise IndexError("with a tile as an index, every other index must be a tile or a number")
        return _gather(code, array, lanes)
    kept += axes
    return replace(array, shape=tuple(length for length, _ in kept), strides=tuple(step for _, step in kept))


def _check(index: Any) -> None:
    """The interpreter checks the bounds. Here, an index may be outside them in code that never runs."""
    if kind_of(type(sample(index))) not in "iu":
        raise IndexError("an index must be an integer")
    if not isinstance(index, Value) and index < 0:
        raise IndexError("an index cannot be negative")


def _gather(code: Builder, view: View, offsets: Value) -> Value:
    vectors = []
    for (_, width), vector in zip(layout(code, offsets.shape), offsets.vectors, strict=True):
        words = [Value(int, (), (extract(code, int, vector, width, lane),)) for lane in range(width)]
        vectors.append(join(code, view.element, [_read(code, view, word, 1) for word in words]))
    return Value(view.element, offsets.shape, tuple(vectors))


def _offsets(code: Builder, view: View) -> list[list[int]]:
    """Of the elements of each vector."""
    shape = constant(view.shape)
    vectors = layout(code, shape)
    offsets = np.zeros((), int)
    for length, stride in zip(shape, view.strides, strict=True):
        offsets = offsets[..., None] + stride * np.arange(length)
    flat = offsets.ravel().tolist()
    return [flat[start : start + width] for start, width in vectors]


def _place(code: Builder, view: View, offset: Any) -> str:
    return f"ptr {address_of(code, view, offset)}, align {np.dtype(view.element).itemsize}"


def _read(code: Builder, view: View, offset: Any, width: int) -> str:
    return code.compute(f"load {llvm_type(view.element, width)}, {_place(code, view, offset)}")


def load(code: Builder, value: Any) -> Any:
    """A view's elements in registers. Anything else passes through."""
    if not isinstance(value, View):
        return value
    if (
        value.strides[:-1] == (1,)
        and constant(value.shape)[0] == 4
        and value.shape[1] % code.target.unit.lanes == 0
    ):
        return _load_transposed(code, value)
    vectors = [
        _read(code, value, offsets[0], len(offsets))
        if value.strides[-1:] == (1,)
        else join(code, value.element, [_read(code, value, offset, 1) for offset in offsets])
        for offsets in _offsets(code, value)
    ]
    return Value(value.element, value.shape, tuple(vectors))


def _load_transposed(code: Builder, view: View) -> Value:
    """Four rows whose columns are contiguous. Shuffling within groups of four lanes is cheap everywhere."""
    lanes = code.target.unit.lanes

    def shuffle(first: str, second: str, width: int, order: Sequence[int]) -> str:
        kind, mask = llvm_type(view.element, width), ", ".join(f"i32 {lane}" for lane in order)
        return code.compute(f"shufflevector {kind} {first}, {kind} {second}, <{len(order)} x i32> <{mask}>")

    def side_by_side(columns: range) -> str:
        if len(columns) == 1:
            return _read(code, view, columns[0] * view.strides[1], 4)
        half = len(columns) // 2
        return shuffle(side_by_side(columns[:half]), side_by_side(columns[half:]), 4 * half, range(8 * half))

    def interleave(first: str, second: str, pattern: tuple[int, ...]) -> list[str]:
        order = [group + lane for group in range(0, lanes, 4) for lane in pattern]
        return [shuffle(first, second, lanes, [lane + half for lane in order]) for half in (0, 2)]

    squares = []
    for start in range(0, view.shape[1], lanes):
        a, b, c, d = (side_by_side(range(start + column, start + lanes, 4)) for column in range(4))
        singles, pairs = (0, lanes, 1, lanes + 1), (0, 1, lanes, lanes + 1)
        halves = zip(interleave(a, b, singles), interleave(c, d, singles), strict=True)
        squares.append([row for half in halves for row in interleave(*half, pairs)])
    return Value(view.element, view.shape, tuple(square[row] for row in range(4) for square in squares))


def store(code: Builder, view: View, value: Any) -> None:
    tile = broadcast(code, convert(code, load(code, value), view.element), constant(view.shape))
    for offsets, vector in zip(_offsets(code, view), tile.vectors, strict=True):
        width = len(offsets)
        if view.strides[-1:] == (1,):
            code.perform(f"store {llvm_type(view.element, width)} {vector}, {_place(code, view, offsets[0])}")
            continue
        for lane, offset in enumerate(offsets):
            number = extract(code, view.element, vector, width, lane)
            code.perform(f"store {llvm_type(view.element)} {number}, {_place(code, view, offset)}")
