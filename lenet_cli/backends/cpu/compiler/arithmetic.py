"""Python's operators on numbers and tiles.

The type of a result is found by trying the operator on sample numbers, so promotion is NumPy's own.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.builder import Builder
from lenet_cli.backends.cpu.compiler.values import (
    Value,
    convert,
    each_vector,
    intrinsic_suffix,
    is_number,
    kind_of,
    llvm_type,
)

Operator = Callable[..., Any]

# `contract` lets a multiplication and an addition become one instruction, which rounds once.
_FLOAT: dict[Operator, str] = {
    operator.add: "fadd contract",
    operator.sub: "fsub contract",
    operator.mul: "fmul contract",
    operator.truediv: "fdiv",
}
_WRAPPING: dict[Operator, str] = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE: dict[Operator, str] = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}
_COMPARISONS: dict[Operator, dict[str, str]] = {
    operator.eq: {"f": "fcmp oeq", "i": "icmp eq", "u": "icmp eq"},
    operator.ne: {"f": "fcmp une", "i": "icmp ne", "u": "icmp ne"},
    **{
        getattr(operator, name): {"f": f"fcmp o{name}", "i": f"icmp s{name}", "u": f"icmp u{name}"}
        for name in ("lt", "le", "gt", "ge")
    },
}


def sample(value: Any) -> Any:
    if not is_number(value):
        raise TypeError(f"a number is needed here, and not {type(value).__name__}")
    return (value.element if isinstance(value, Value) else type(value))(1)


def binary(code: Builder, function: Operator, left: Any, right: Any) -> Any:
    if not (isinstance(left, Value) or isinstance(right, Value)):
        return function(left, right)
    element = type(function(sample(left), sample(right)))
    if function in _COMPARISONS:
        common = _compared_as(left, right)
        return _apply(code, _COMPARISONS[function][kind_of(common)], common, left, right, element)
    kind = kind_of(element)
    if kind == "f" and function in _FLOAT:
        return _apply(code, _FLOAT[function], element, left, right)
    if function in _BITWISE:
        return _apply(code, _BITWISE[function], element, left, right)
    if kind in "iu" and function in _WRAPPING:  # Python's integers never wrap, which helps LLVM with loops
        return _apply(code, _WRAPPING[function] + " nsw" * (element is int), element, left, right)
    if kind in "iu" and function in (operator.floordiv, operator.mod):
        return _divide(code, element, left, right)[function is operator.mod]
    if kind in "iu" and function in (operator.lshift, operator.rshift):
        return _shift(code, function, element, left, right)
    raise TypeError(f"kernels have no `{function.__name__}` of {element.__name__}")


def unary(code: Builder, function: Operator, value: Any) -> Any:
    """`function` is negation, inversion, `abs` or NumPy's `sqrt`."""
    if not isinstance(value, Value):
        return function(value)
    with np.errstate(over="ignore"):  # of negating an unsigned sample
        element = type(function(sample(value)))
    value = convert(code, value, element)
    if function is operator.invert:
        return binary(code, operator.xor, value, ~element(0))
    if kind_of(element) != "f":
        negated = _apply(code, "sub", element, 0, value)
        return (
            negated
            if function is operator.neg
            else select(code, binary(code, operator.lt, value, 0), negated, value)
        )

    def instruction(width: int, vector: str) -> str:
        kind, name = llvm_type(element, width), "sqrt" if function is np.sqrt else "fabs"
        if function is operator.neg:
            return f"fneg {kind} {vector}"
        return code.intrinsic(kind, f"{name}.{intrinsic_suffix(element, width)}", (kind, vector))

    return each_vector(code, element, instruction, value)


def select(code: Builder, condition: Any, then: Value, otherwise: Any) -> Value:
    """`otherwise` takes the type of `then`."""

    def instruction(width: int, test: str, first: str, second: str) -> str:
        kind = llvm_type(then.element, width)
        return f"select {llvm_type(bool, width)} {test}, {kind} {first}, {kind} {second}"

    operands = convert(code, condition, bool), then, convert(code, otherwise, then.element)
    return each_vector(code, then.element, instruction, *operands)


def _apply(
    code: Builder, name: str, element: type, left: Any, right: Any, result: type | None = None
) -> Value:
    operands = convert(code, left, element), convert(code, right, element)
    return each_vector(
        code, result or element, lambda n, a, b: f"{name} {llvm_type(element, n)} {a}, {b}", *operands
    )


def _compared_as(left: Any, right: Any) -> type:
    """NumPy compares a Python integer exactly, even with a type too narrow to hold it."""
    common = type(sample(left) + sample(right))
    if kind_of(common) == "f":
        return common
    if kind_of(common) == "b":
        return np.uint8
    limits = np.iinfo(common)
    for side in (left, right):
        if type(sample(side)) is int and (isinstance(side, Value) or not limits.min <= side <= limits.max):
            return int
    return common


def _divide(code: Builder, element: type, left: Any, right: Any) -> tuple[Value, Value]:
    """The quotient rounded down, and the remainder. As in NumPy, dividing by zero gives zeros."""
    left, right, signed = convert(code, left, element), convert(code, right, element), kind_of(element) == "i"
    # The processor would trap on 0, and on -1 with the lowest integer. For both, left * right is the answer.
    traps = binary(code, operator.eq, right, 0)
    if signed:
        traps = binary(code, operator.or_, traps, binary(code, operator.eq, right, -1))
    divisor = select(code, traps, convert(code, 1, element), right)
    quotient = _apply(code, "sdiv" if signed else "udiv", element, left, divisor)
    remainder = _apply(code, "srem" if signed else "urem", element, left, divisor)
    if signed:  # it has rounded towards zero
        signs_differ = binary(code, operator.lt, binary(code, operator.xor, remainder, divisor), 0)
        too_high = binary(code, operator.and_, binary(code, operator.ne, remainder, 0), signs_differ)
        quotient = _apply(code, "sub", element, quotient, too_high)
        remainder = select(code, too_high, _apply(code, "add", element, remainder, divisor), remainder)
    return select(code, traps, _apply(code, "mul", element, left, right), quotient), remainder


def _shift(code: Builder, function: Operator, element: type, left: Any, count: Any) -> Value:
    """LLVM leaves a shift by the whole width or more undefined. In NumPy all the bits leave."""
    bits = 8 * np.dtype(element).itemsize
    inside = _apply(code, "icmp ult", element, count, bits, bool)
    if function is operator.rshift and kind_of(element) == "i":
        return _apply(
            code, "ashr", element, left, select(code, inside, convert(code, count, element), bits - 1)
        )
    return select(
        code, inside, _apply(code, "shl" if function is operator.lshift else "lshr", element, left, count), 0
    )
