"""Evaluating a kernel's expressions.

Whatever depends only on constants is worked out here, by Python. The rest becomes instructions.
"""

import ast
import builtins
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.compiler.arithmetic import binary, unary
from lenet_cli.backends.cpu.compiler.builder import Builder
from lenet_cli.backends.cpu.compiler.primitives import FUNCTIONS, METHODS, members, require_same_type
from lenet_cli.backends.cpu.compiler.values import Value, literal, merge
from lenet_cli.backends.cpu.compiler.views import Span, View, load, subscript

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Unusable:
    """What a name holds after paths have met that left different things in it."""

    reason: str


class Expressions(ABC):
    """One call of a function, with its local names."""

    def __init__(self, code: Builder, function: FunctionType, names: dict[str, Any]) -> None:
        self.code, self.function, self.names = code, function, names

    @abstractmethod
    def inline(self, function: FunctionType, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Compile a helper's body in place, and return its result."""

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._look_up(name)
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else list)(self._evaluate_all(items))
            case ast.Attribute(owner, name):
                return self._attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                container, key = self.evaluate(owner), self.evaluate(index)
                if not isinstance(container, View | Value):
                    return container[key]
                found = subscript(self.code, container, key)
                return found if found.shape else load(self.code, found)
            case ast.Slice(lower, upper, None):
                return self._slice(lower, upper)
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return self.operate(sign, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(ast.Not(), operand):
                return binary(self.code, operator.xor, self.condition(operand), True)
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return unary(self.code, OPERATORS[type(sign)], load(self.code, self.evaluate(operand)))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sign], [ast.Constant(None)]):
                return (self.evaluate(left) is None) == isinstance(sign, ast.Is)
            case ast.Compare(left, signs, others) if all(type(sign) in OPERATORS for sign in signs):
                return self._compare(self.evaluate(left), signs, others)
            case ast.BoolOp(sign, operands):
                return self._short_circuit(sign, operands, self.evaluate)
            case ast.IfExp(test, then, otherwise):
                return self._choose(
                    self.condition(test), lambda: self.evaluate(then), lambda: self.evaluate(otherwise)
                )
            case ast.ListComp(item, [ast.comprehension(target, sequence, [], 0)]):
                outer, items = dict(self.names), []
                for member in members(self.code, self.evaluate(sequence)):
                    self.assign(target, member)
                    items.append(self.evaluate(item))
                self.names = outer
                return items
            case ast.Call(function, arguments, keywords) if all(keyword.arg for keyword in keywords):
                callee, positional = self.evaluate(function), self._evaluate_all(arguments)
                return self._call(callee, positional, {str(k.arg): self.evaluate(k.value) for k in keywords})
        raise SyntaxError(f"kernels cannot contain `{ast.unparse(node)}`")

    def condition(self, node: ast.expr) -> Any:
        """Its truth, as a constant or a Value."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, node.values, self.condition)
        return self._truth(self.evaluate(node))

    def operate(self, sign: ast.AST, left: Any, right: Any) -> Any:
        return binary(self.code, OPERATORS[type(sign)], load(self.code, left), load(self.code, right))

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.names[name] = value
            case ast.Tuple(targets):
                for each, member in zip(targets, list(members(self.code, value)), strict=True):
                    self.assign(each, member)
            case _:
                raise SyntaxError(f"kernels cannot assign to `{ast.unparse(target)}`")

    def fork(self, test: Value, *paths: Callable[[], Any]) -> list[tuple[Any, str]]:
        """Compile a path for true and one for false. Returns each one's result and last block."""
        *starts, end = self.code.new_blocks(3)
        self.code.branch(test.vectors[0], *starts)
        outcomes = []
        for start, path in zip(starts, paths, strict=True):
            self.code.begin(start)
            outcomes.append((path(), self.code.jump(end)))
        self.code.begin(end)
        return outcomes

    def join(self, outcomes: Sequence[tuple[Any, str]]) -> Any:
        """One value from the outcomes of a fork."""
        if outcomes[0][0] is outcomes[1][0]:
            return outcomes[0][0]
        require_same_type(*(value for value, _ in outcomes))
        return merge(self.code, [(v if isinstance(v, Value) else literal(v), block) for v, block in outcomes])

    def _truth(self, value: Any) -> Any:
        return FUNCTIONS[bool](self.code, value)

    def _choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if isinstance(test, Value):
            return self.join(self.fork(test, then, otherwise))
        return then() if test else otherwise()

    def _short_circuit(
        self, sign: ast.boolop, operands: list[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        paths = [lambda: self._short_circuit(sign, operands[1:], evaluate), lambda: first]
        return self._choose(self._truth(first), *(paths if isinstance(sign, ast.And) else paths[::-1]))

    def _compare(self, left: Any, signs: list[ast.cmpop], others: list[ast.expr]) -> Any:
        right = self.evaluate(others[0])
        first = self.operate(signs[0], left, right)
        if len(signs) == 1:
            return first
        return self._choose(
            self._truth(first), lambda: self._compare(right, signs[1:], others[1:]), lambda: first
        )

    def _evaluate_all(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            starred = isinstance(node, ast.Starred) and node.value
            values += members(self.code, self.evaluate(starred)) if starred else [self.evaluate(node)]
        return values

    def _look_up(self, name: str) -> Any:
        is_local = name in (*self.function.__code__.co_varnames, *self.function.__code__.co_cellvars)
        for names in (self.names,) if is_local else (self.names, self.function.__globals__, vars(builtins)):
            if name in names:
                if isinstance(names[name], Unusable):
                    raise TypeError(f"`{name}`: {names[name].reason}")
                return names[name]
        raise NameError(f"`{name}` has no value here")

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, View | Value):
            if name == "shape":
                return owner.shape
            if name == "dtype":
                return owner.element
            if name == "strides" and isinstance(owner, View):
                return tuple(stride * np.dtype(owner.element).itemsize for stride in owner.strides)
            if name == "T":
                return METHODS["transpose"](self.code, owner)
            if name in METHODS:
                return functools.partial(METHODS[name], self.code, owner)
        elif isinstance(owner, Span | slice) and name == "start":
            return owner.start
        elif name in getattr(owner, "_fields", ()) or isinstance(owner, ModuleType):
            return getattr(owner, name)
        raise AttributeError(f"kernels cannot use `.{name}` here")

    def _slice(self, lower: ast.expr | None, upper: ast.expr | None) -> slice | Span:
        """Written as `start : start + length`, a slice keeps a constant length."""
        start = lower and self.evaluate(lower)
        match upper:
            case ast.BinOp(base, ast.Add(), length) if lower and ast.dump(base) == ast.dump(lower):
                count = self.evaluate(length)
                known = not (isinstance(start, Value) or isinstance(count, Value))
                return slice(start, start + count) if known else Span(start, count)
        stop = upper and self.evaluate(upper)
        if isinstance(start, Value) and stop is not None:
            return Span(start, binary(self.code, operator.sub, stop, start))
        return slice(start, stop)

    def _call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if function in FUNCTIONS:
            return FUNCTIONS[function](self.code, *arguments, **keywords)
        if isinstance(function, FunctionType):
            return self.inline(function, arguments, keywords)
        is_method = isinstance(function, functools.partial) and function.func in METHODS.values()
        is_named_tuple = isinstance(function, type) and issubclass(function, tuple)
        # A function under functools.cache is ordinary Python, for working out constants.
        if is_method or is_named_tuple or function is range or hasattr(function, "cache_info"):
            return function(*arguments, **keywords)
        raise TypeError(f"kernels cannot call {getattr(function, '__name__', function)}")
