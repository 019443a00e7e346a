"""From a kernel's syntax tree to LLVM's text: statements, loops, and helpers inlined."""

import ast
import functools
import inspect
import itertools
import linecache
import operator
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from lenet_cli.backends.cpu.compiler import language
from lenet_cli.backends.cpu.compiler.arguments import ArrayType, Kernel, NumberType, map_members
from lenet_cli.backends.cpu.compiler.arithmetic import binary
from lenet_cli.backends.cpu.compiler.builder import Builder
from lenet_cli.backends.cpu.compiler.expressions import OPERATORS, Expressions, Unusable
from lenet_cli.backends.cpu.compiler.primitives import FUNCTIONS, members
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.backends.cpu.compiler.values import Value, convert, is_number, literal, merge
from lenet_cli.backends.cpu.compiler.views import Span, View, load, store, subscript

USUAL_TURNS = 16  # of a loop whose bounds are not constants


class CompileError(Exception):
    """Something that kernels cannot do. The message starts with the file and the line."""


def translate(kernel: Kernel, signature: tuple[Any, ...], target: Target, name: str) -> str:
    """A module with one function, of the form of `language.ENTRY_POINT`."""
    code, words = Builder(target), itertools.count()
    table = code.compute("inttoptr i64 %table to ptr")

    def read(element: type) -> Value:
        address = code.compute(f"getelementptr i64, ptr {table}, i64 {next(words)}")
        value: Value = load(code, View(element, address, (), ()))
        return value

    def receive(member: Any) -> Any:
        if isinstance(member, ArrayType):
            address = code.compute(f"inttoptr i64 {read(int).vectors[0]} to ptr")
            return View(member.element, address, (read(int), *member.inner_shape), member.strides)
        return read(member.element) if isinstance(member, NumberType) else member

    piece: Any = [Value(int, (), (f"%{field}",)) for field in language.Piece._fields]
    result = _inline(code, kernel, [language.Piece(*piece), *map_members(receive, signature)], {})
    code.perform(f"ret i64 {convert(code, 0 if result is None else result, int).vectors[0]}")
    return code.module(
        f"define i64 @{name}(i64 %table, i64 %first, i64 %last, i64 %task, i64 %share) {target.attributes}"
    )


def _inline(code: Builder, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    file, line = function.__code__.co_filename, function.__code__.co_firstlineno
    definition = _definitions("".join(linecache.getlines(file, function.__globals__))).get(function.__code__)
    if definition is None:
        raise CompileError(
            f"{file}:{line}: {function.__name__} is no plain `def` at the top level of this file, "
            "or the file has changed since it was imported"
        )
    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    call = _Statements(code, function, dict(bound.arguments))
    call.run(definition.body)
    return call.result


@functools.cache
def _definitions(source: str) -> dict[CodeType, ast.FunctionDef]:
    """By byte code, which is what the cache's key is made from."""
    tree = ast.parse(source)
    nodes = {node.lineno: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    codes = [each for each in compile(tree, "", "exec").co_consts if isinstance(each, CodeType)]
    return {each: nodes[each.co_firstlineno] for each in codes if each.co_firstlineno in nodes}


@functools.cache
def _assigned_in(loop: ast.stmt) -> list[str]:
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


class _Statements(Expressions):
    result: Any = None
    _returned = False

    def inline(self, function: FunctionType, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return _inline(self.code, function, arguments, keywords)

    def run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if self._returned:
                return
            try:
                self._execute(statement)
            except (
                ArithmeticError,
                AttributeError,
                LookupError,
                NameError,
                RecursionError,
                SyntaxError,
                TypeError,
                ValueError,
            ) as error:
                raise CompileError(
                    f"{self.function.__code__.co_filename}:{statement.lineno}: {error}"
                ) from error
            self.code.flush()

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, sign, value) if type(sign) in OPERATORS:
                old = self._place(target) if isinstance(target, ast.Subscript) else self.evaluate(target)
                if isinstance(old, list):
                    raise TypeError("a list cannot be changed; make a new one")
                is_element = isinstance(old, View) and not old.shape  # Python reads it before the operand
                new = self.operate(sign, load(self.code, old) if is_element else old, self.evaluate(value))
                store(self.code, old, new) if isinstance(old, View) else self.assign(target, new)
            case ast.If(test, then, otherwise):
                self._if(self.condition(test), then, otherwise)
            case ast.For(_, _, _, []):
                self._for(statement)
            case ast.While(test, body, []):
                self._loop(statement, lambda: self.condition(test), lambda: self._run_maybe(body))
            case ast.Return(value):
                self.result, self._returned = value and self.evaluate(value), True
            case _:
                raise SyntaxError(f"kernels cannot contain `{ast.unparse(statement).splitlines()[0]}`")

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Subscript):
            store(self.code, self._place(target), value)
        else:
            super().assign(target, value)

    def _place(self, target: ast.Subscript) -> View:
        array = self.evaluate(target.value)
        place = subscript(self.code, array, self.evaluate(target.slice)) if isinstance(array, View) else None
        if not isinstance(place, View):
            raise TypeError("only an element or a slice of an array in memory can be assigned to")
        return place

    def _run_maybe(self, body: list[ast.stmt]) -> None:
        """A body whose running is decided at run time."""
        self.run(body)
        if self._returned:
            raise SyntaxError("kernels can return only from under conditions that are constants")

    def _if(self, test: Any, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        if not isinstance(test, Value):
            self.run(then if test else otherwise)
            return
        before = self.names

        def path(body: list[ast.stmt]) -> dict[str, Any]:
            self.names = dict(before)
            self._run_maybe(body)
            return self.names

        outcomes = self.fork(test, lambda: path(then), lambda: path(otherwise))
        self.names = {}
        for name in sorted(outcomes[0][0].keys() & outcomes[1][0].keys()):
            try:
                self.names[name] = self.join([(names[name], block) for names, block in outcomes])
            except TypeError as error:
                self.names[name] = Unusable(str(error))

    def _for(self, loop: ast.For) -> None:
        """Over `range` or `blocks` it is a real loop. Over anything else it is unrolled."""
        call = loop.iter if isinstance(loop.iter, ast.Call) and not loop.iter.keywords else None
        function = call and self.evaluate(call.func)
        if call and function is range:
            bounds = [self.evaluate(each) for each in call.args]
            start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
            self._count(loop, start, stop, step, lambda index: index)
        elif call and function is language.blocks:
            length, size = (operator.index(self.evaluate(each)) for each in call.args)
            whole = length - length % size
            self._count(loop, 0, whole, size, lambda start: Span(start, size))
            self._count(loop, whole, length, size, lambda start: Span(start, length - whole))
        else:
            for member in members(self.code, self.evaluate(loop.iter)):
                self.assign(loop.target, member)
                self.run(loop.body)

    def _count(self, loop: ast.For, start: Any, stop: Any, step: int, member: Callable[[Any], Any]) -> None:
        if not isinstance(step, int) or not step:
            raise ValueError("the step of a range must be a constant, and not 0")
        start, stop = (FUNCTIONS[int](self.code, each) for each in (start, stop))
        counter = f"counter {loop.lineno}"  # no name in the source can be this

        def iteration() -> None:
            self.assign(loop.target, member(self.names[counter]))
            self._run_maybe(loop.body)
            self.names[counter] = binary(self.code, operator.add, self.names[counter], step)

        def test() -> Any:
            return binary(self.code, operator.lt if step > 0 else operator.gt, self.names[counter], stop)

        outer, self.names[counter] = set(self.names), start
        is_known = not isinstance(start, Value) and not isinstance(stop, Value)
        if (turns := len(range(start, stop, step)) if is_known else USUAL_TURNS) > 1:
            self._loop(loop, test, iteration, counter, turns=turns)
        elif test():
            iteration()
        self.names = {name: value for name, value in self.names.items() if name in outer}

    def _loop(
        self, loop: ast.stmt, test: Callable[[], Any], body: Callable[[], None], *counter: str, turns: int = 0
    ) -> None:
        """Names that the body assigns to are carried round, and those that it introduces end with it."""
        code, (head, inside, end) = self.code, self.code.new_blocks(3)
        carried = [name for name in (*_assigned_in(loop), *counter) if name in self.names]
        before = code.jump(head)
        code.begin(head)
        for name in carried:
            if is_number(value := self.names[name]):
                self.names[name] = merge(
                    code, [(value if isinstance(value, Value) else literal(value), before)]
                )
        at_head = dict(self.names)
        code.branch(convert(code, test(), bool).vectors[0], inside, end, odds=turns)
        code.begin(inside)
        body()
        last = code.jump(head)
        for name in carried:
            old, new = at_head[name], self.names[name]
            if isinstance(old, Value) and is_number(new):
                new = new if isinstance(new, Value) else literal(new)
                if str(old) != str(new):
                    raise TypeError(f"`{name}` enters this loop as {old} and becomes {new}; convert it first")
                for register, vector in zip(old.vectors, new.vectors, strict=True):
                    code.extend_phi(register, vector, last)
            elif new is not old and not isinstance(old, Unusable):
                raise TypeError(f"`{name}` changes in this loop, which only numbers and tiles can")
        code.begin(end)
        self.names = at_head
