"""Numbers and tiles that are known only at run time, and how their elements lie in LLVM's registers."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from lenet_cli.backends.cpu.compiler.builder import Builder

MAX_TILE = 4096  # elements; the code grows with them
# Python's own types are there because NumPy promotes them differently from its int64 and float64.
LLVM_TYPES: dict[type, str] = {
    **dict.fromkeys((bool, np.bool), "i1"),
    **dict.fromkeys((np.int8, np.uint8), "i8"),
    **dict.fromkeys((np.int16, np.uint16), "i16"),
    **dict.fromkeys((np.int32, np.uint32), "i32"),
    **dict.fromkeys((int, np.int64), "i64"),
    np.float32: "float",
    **dict.fromkeys((float, np.float64), "double"),
}


@dataclass(frozen=True, eq=False)
class Value:
    """A number, whose shape is (), or a tile. Each row of a tile is cut into vectors."""

    element: type
    shape: tuple[int, ...]
    vectors: tuple[str, ...]  # a register or a literal for each, row after row

    def __str__(self) -> str:
        return self.element.__name__ + (str(list(self.shape)) if self.shape else "")

    def _not_yet_known(self, *_: object) -> NoReturn:
        """Python would otherwise answer for the object, and not for the number that it stands for."""
        raise TypeError("this must be a constant, and is known only at run time")

    __bool__ = __eq__ = __hash__ = __index__ = _not_yet_known


def is_number(value: Any) -> bool:
    """A tile counts too."""
    return isinstance(value, Value) or type(value) in LLVM_TYPES


def kind_of(element: type) -> str:
    """NumPy's letter: b for a truth value, i or u for an integer, and f for a float."""
    return np.dtype(element).kind


def llvm_type(element: type, width: int = 1) -> str:
    return LLVM_TYPES[element] if width == 1 else f"<{width} x {LLVM_TYPES[element]}>"


def intrinsic_suffix(element: type, width: int) -> str:
    scalar = {"float": "f32", "double": "f64"}.get(LLVM_TYPES[element], LLVM_TYPES[element])
    return scalar if width == 1 else f"v{width}{scalar}"


def layout(code: Builder, shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """The first element and the width of each vector. The last in a row may be narrower."""
    size, lanes = math.prod(shape), code.target.unit.lanes
    if not 0 < size <= MAX_TILE:
        raise ValueError(f"a tile has 1 to {MAX_TILE} elements, and its shape would be {shape}; use blocks")
    width = shape[-1] if shape else 1
    return [
        (row + at, min(lanes, width - at)) for row in range(0, size, width) for at in range(0, width, lanes)
    ]


def literal(number: Any) -> Value:
    if type(number) not in LLVM_TYPES:
        raise TypeError(f"a number is needed here, and not {type(number).__name__}")
    is_float = kind_of(type(number)) == "f"
    if not is_float and not -(2**63) <= int(number) < 2**63:
        raise OverflowError(f"{number} does not fit in 64 bits")
    return Value(
        type(number), (), (f"0x{struct.pack('>d', number).hex()}" if is_float else str(int(number)),)
    )


def each_vector(code: Builder, element: type, instruction: Callable[..., str], *operands: Value) -> Value:
    """Broadcast the operands, and compute `instruction(width, *their vectors)` for each of the result's."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    columns = zip(
        layout(code, shape), *(broadcast(code, each, shape).vectors for each in operands), strict=True
    )
    return Value(element, shape, tuple(code.compute(instruction(width, *v)) for (_, width), *v in columns))


def convert(code: Builder, value: Any, element: type) -> Value:
    """As `astype` does. `value` may be a constant."""
    if not isinstance(value, Value):
        return literal(element(value) if is_number(value) else value)
    source = value.element
    if LLVM_TYPES[source] == LLVM_TYPES[element]:
        return replace(value, element=element)
    if kind_of(element) == "b":
        test = "fcmp une" if kind_of(source) == "f" else "icmp ne"
        return each_vector(
            code, element, lambda n, v: f"{test} {llvm_type(source, n)} {v}, zeroinitializer", value
        )
    widens, signed = np.dtype(element).itemsize >= np.dtype(source).itemsize, kind_of(source) == "i"
    match kind_of(source), kind_of(element):
        case "f", "f":
            name = "fpext" if widens else "fptrunc"
        case "f", kind:
            name = "fptosi" if kind == "i" else "fptoui"
        case _, "f":
            name = "sitofp" if signed else "uitofp"
        case _:
            name = "trunc" if not widens else "sext" if signed else "zext"
    return cast(code, name, value, element)


def cast(code: Builder, name: str, value: Value, element: type) -> Value:
    def instruction(width: int, vector: str) -> str:
        return f"{name} {llvm_type(value.element, width)} {vector} to {llvm_type(element, width)}"

    return each_vector(code, element, instruction, value)


def broadcast(code: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    if value.shape == shape:
        return value
    return rearrange(code, value, lambda numbers: np.broadcast_to(numbers, shape))


def rearrange(code: Builder, value: Value, move: Callable[[Any], Any]) -> Value:
    """Do to a tile what `move` does to a NumPy array: index, transpose, reshape or broadcast it."""
    order = np.asarray(move(np.arange(math.prod(value.shape)).reshape(value.shape)))
    whole = dict(zip(layout(code, value.shape), value.vectors, strict=True))
    flat, vectors = order.ravel().tolist(), []
    homes = [(vector, width, lane) for (_, width), vector in whole.items() for lane in range(width)]
    for start, width in layout(code, order.shape):
        wanted = flat[start : start + width]
        if (wanted[0], width) in whole and wanted == list(range(wanted[0], wanted[0] + width)):
            vectors.append(whole[wanted[0], width])
        else:
            vectors.append(
                join(code, value.element, [extract(code, value.element, *homes[i]) for i in wanted])
            )
    return Value(value.element, order.shape, tuple(vectors))


def extract(code: Builder, element: type, vector: str, width: int, lane: int) -> str:
    return (
        vector
        if width == 1
        else code.compute(f"extractelement {llvm_type(element, width)} {vector}, i32 {lane}")
    )


def join(code: Builder, element: type, numbers: Sequence[str]) -> str:
    """The vector that has these in its lanes."""
    if len(numbers) == 1:
        return numbers[0]
    kind, vector, same = llvm_type(element, len(numbers)), "poison", len(set(numbers)) == 1
    for lane, number in enumerate(numbers[:1] if same else numbers):
        vector = code.compute(f"insertelement {kind} {vector}, {llvm_type(element)} {number}, i32 {lane}")
    if same:
        return code.compute(
            f"shufflevector {kind} {vector}, {kind} poison, <{len(numbers)} x i32> zeroinitializer"
        )
    return vector


def merge(code: Builder, sources: Sequence[tuple[Value, str]]) -> Value:
    """The one of these values whose block has just run."""
    first = sources[0][0]
    vectors = [
        code.phi(llvm_type(first.element, width), [(value.vectors[index], block) for value, block in sources])
        for index, (_, width) in enumerate(layout(code, first.shape))
    ]
    return replace(first, vectors=tuple(vectors))
