"""The text of one LLVM function, as it is being written."""

import itertools
import re
from collections.abc import Sequence

from lenet_cli.backends.cpu.compiler.target import Target

MAX_STACK_BYTES = 1 << 16  # well within the smallest stack that a thread gets
_REGISTER = re.compile(r"%v\d+")


class Builder:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.block = "entry"
        self._lines: list[str] = []
        self._pending: dict[str, str] = {}  # the register of each instruction that `flush` will place
        self._phis: dict[str, int] = {}  # the line of each
        self._stack: list[str] = []
        self._stack_bytes = 0
        self._declarations: dict[str, str] = {}
        self._numbers = itertools.count()

    def compute(self, instruction: str) -> str:
        """Add an instruction that changes nothing, and return its register."""
        if instruction not in self._pending:
            self._pending[instruction] = self._register()
        return self._pending[instruction]

    def perform(self, instruction: str, has_result: bool = False) -> str:
        """Add an instruction that must keep its place."""
        self.flush()
        register = self._register()
        self._lines.append(f"{register} = {instruction}" if has_result else instruction)
        return register

    def flush(self) -> None:
        """Place the pending instructions, each just before its first use.

        A tile is thus worked out one vector after another, and few registers hold values in passing.
        """
        instructions = {register: text for text, register in self._pending.items()}
        operands = {register: _REGISTER.findall(text) for register, text in instructions.items()}
        used = set(itertools.chain(*operands.values()))

        def place(register: str) -> None:
            if text := instructions.pop(register, None):
                for operand in operands[register]:
                    place(operand)
                self._lines.append(f"{register} = {text}")

        for register in operands:
            if register not in used:
                place(register)
        self._pending.clear()

    def intrinsic(self, result: str, name: str, *arguments: tuple[str, object], flags: str = "") -> str:
        """The instruction that calls one of LLVM's own functions. An argument is a type and a value."""
        self._declarations[name] = f"declare {result} @llvm.{name}({', '.join(t for t, _ in arguments)})"
        return f"call {flags} {result} @llvm.{name}({', '.join(f'{t} {value}' for t, value in arguments)})"

    def allocate(self, size: int) -> str:
        """The address of `size` bytes on the stack."""
        self._stack_bytes += size
        if self._stack_bytes > MAX_STACK_BYTES:
            raise ValueError(f"a kernel has {MAX_STACK_BYTES:,} bytes of scratch; pass it a buffer")
        register = self._register()
        self._stack.append(f"{register} = alloca [{size} x i8], align 64")
        return register

    def new_blocks(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def begin(self, block: str) -> None:
        self._lines.append(f"{block}:")
        self.block = block

    def jump(self, block: str) -> str:
        """Returns the block that ends here."""
        self.perform(f"br label %{block}")
        return self.block

    def branch(self, condition: str, then: str, otherwise: str, *, odds: int = 0) -> None:
        """`odds` is how many times as often it is true. They tell LLVM which loop needs the registers."""
        weights = f', !prof !{{!"branch_weights", i32 {min(odds, 1 << 20)}, i32 1}}' if odds else ""
        self.perform(f"br i1 {condition}, label %{then}, label %{otherwise}{weights}")

    def phi(self, kind: str, sources: Sequence[tuple[str, str]]) -> str:
        """A register whose value depends on the block that came before. A source is a value and a block."""
        inputs = ", ".join(f"[{value}, %{block}]" for value, block in sources)
        register = self.perform(f"phi {kind} {inputs}", has_result=True)
        self._phis[register] = len(self._lines) - 1
        return register

    def extend_phi(self, register: str, value: str, block: str) -> None:
        self._lines[self._phis[register]] += f", [{value}, %{block}]"

    def module(self, header: str) -> str:
        return "\n".join([*self._declarations.values(), header, "{ entry:", *self._stack, *self._lines, "}"])

    def _register(self) -> str:
        return f"%v{next(self._numbers)}"
