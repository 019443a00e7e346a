"""Seeded random programs, compiled and interpreted. The results must be equal, bit for bit."""

import os
import random
from typing import NamedTuple

import numpy as np
import pytest

from lenet_cli.backends.cpu.compiler.checked import Memory
from lenet_cli.backends.cpu.compiler.language import where
from tests.support.kernels import WIDTHS, assert_agree, module_of

SEEDS = range(int(os.environ.get("LENET_TEST_PROGRAMS", 24)))
NAMES = ["int8", "uint8", "int16", "int32", "uint32", "int64", "float32", "float64"]
ROWS, COLUMNS = 20, 23
LITERALS = ["0", "1", "(-1)", "2", "3", "(-7)", "8", "31", "32", "64", "300", "0.5", "(-2.25)", "0.1", "True"]


def corners(name, generator):
    if name.startswith("float"):
        special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 3e38, 2**24 + 1, 0.1]
        others = generator.normal(0, 50, 20)
    else:
        limits = np.iinfo(name)
        special = [0, 1, 2, 7, 31, 32, 64, limits.max, limits.min, *([-1, -2, -7] if limits.min else [])]
        others = generator.integers(limits.min, limits.max, 8)
    return generator.choice(np.array([*special, *others], name), (ROWS, COLUMNS))


class Term(NamedTuple):
    text: str
    sample: object  # its value in the first row

    def __str__(self):
        return self.text

    @property
    def kind(self):
        return np.asarray(self.sample).dtype.kind

    @property
    def is_number(self):
        return not np.ndim(self.sample)


class Expressions:
    """Of a row `i`, on numbers and tiles of every type. It keeps those that Python can evaluate."""

    def __init__(self, seed):
        self.random, generator = random.Random(seed), np.random.default_rng(seed)
        self.arrays = {name: corners(name, generator) for name in NAMES}
        self.width = self.random.choice([1, 2, 3, 4, 5, 8, 11, 16, 20])

    def term(self, depth, tiles):
        while True:
            text = self.random.choice(self._forms(depth, tiles) if depth else self._leaves(tiles))
            names = {"np": np, "where": where} | {
                name: each.view(Memory) for name, each in self.arrays.items()
            }
            try:
                with np.errstate(all="ignore"):
                    values = [eval(text, names | {"i": i}) for i in range(ROWS)]
            except (ArithmeticError, TypeError, ValueError):
                continue
            too_large = any(type(value) is int and abs(value) >= 2**53 for value in values)
            if not too_large and np.asarray(values[0]).dtype != np.float16:
                return Term(text, values[0])

    def _leaves(self, tiles):
        array, start, width = self.random.choice(NAMES), self.random.randrange(3), self.width
        numbers = [f"{array}[i, {start}]"] * 4 + [
            "(i - 5)",
            "(i * 0.25)",
            "(i > 3)",
            *self.random.sample(LITERALS, 2),
        ]
        views = [
            f"{array}[i, {start} : {start} + {width}]",
            f"{array}[i // 2 : i // 2 + 4, :{width}]",
            f"{array}[:4, i, None]",
            f"{array}[:{width}, i : i + 4].T",
            f"{array}[i, uint8[i, :{width}] & 15]",
        ]
        return numbers + 3 * views * tiles

    def _forms(self, depth, tiles):
        """All that docs/kernels.md allows of these operands."""
        a, b, c = (self.term(self.random.randrange(depth), tiles) for _ in range(3))
        name, kinds = self.random.choice(NAMES), {a.kind, b.kind}
        signs = ["-", "/", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!=", ">", ">="]
        signs += ["//", "%"] * 2 * ("f" not in kinds) + ["+"] * (kinds != {"b"})
        forms = [f"({a} {sign} {b})" for sign in signs]
        forms += [f"(-{a})", f"abs({a})", f"np.sqrt({a})", *[f"(~{a})"] * (a.kind != "b")]
        if type(a.sample) is not int and type(b.sample) is not int:  # NumPy would wrap one that does not fit
            forms.append(f"where({c}, {a}, {b})")
        if kinds != {"b"}:
            forms.append(f"where({c}, {a} * {b}, 1)")  # an addition straight after it could round only once
        if a.kind != "f" or name.startswith("float"):  # a float may not fit in an integer
            forms += [f"np.{name}({a})" if a.is_number else f"{a}.astype(np.{name})"] * 2
        if not a.is_number:
            return [*forms, f"{a}[0]" if np.ndim(a.sample) == 1 else f"{a}[0, 0]"]
        forms.append(f"(not {a})")
        if b.is_number and c.is_number:
            forms.append(f"(1 if {a} < {b} <= {c} or {b} and {c} else -2)")
        if b.is_number and type(a.sample) is type(b.sample):
            forms += [f"min({a}, {b})", f"max({a}, {b})", f"({a} or {b})", f"({a} and {b})"]
        return forms


@pytest.mark.parametrize("seed", SEEDS)
def test_expressions(seed):
    writer = Expressions(seed)
    terms = [writer.term(3, tiles=index % 2) for index in range(30)]
    results = [
        np.zeros((ROWS, *np.shape(t.sample)), "uint8" if t.kind == "b" else np.asarray(t.sample).dtype)
        for t in terms
    ]
    lines = [f"def kernel(piece, {', '.join(NAMES)}, {', '.join(f'out{n}' for n in range(len(terms)))}):"]
    lines += ["    for i in range(piece.first, piece.last):"]
    lines += [f"        out{n}[i] = {term}" for n, term in enumerate(terms)]
    target = list(WIDTHS.values())[seed % len(WIDTHS)]
    assert_agree(
        module_of("\n".join(lines)).kernel, *writer.arrays.values(), *results, items=ROWS, target=target
    )


class Statements:
    """Nested loops and branches, over Python's integers, a wrapping one, a tile and a piece of memory."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def integer(self, counters):
        a, b = (self.random.choice(["p", "q", "int(word)", *counters, "3", "-5"]) for _ in "ab")
        return self.random.choice(
            [a, f"({a} - {b})", f"({a} // 3 * ({b} % 7))", f"min({a}, {b})", f"({a} % -4)"]
        )

    def block(self, depth, counters):
        return [
            f"    {line}"
            for _ in range(self.random.randint(1, 4))
            for line in self.statement(depth, counters)
        ]

    def statement(self, depth, counters):
        a, b = self.integer(counters), self.integer(counters)
        if not depth or self.random.random() < 0.4:
            return self.random.choice(
                [
                    [f"p, q = q, ({a} + {b}) % 1000 - 500"],
                    [f"q += {a} % 5"],
                    [f"word = word * 1103515245 + np.int32({a} % 1000)"],
                    [f"tile += memory[{a} % 9 : {a} % 9 + 11] ^ word"],
                    [f"older, tile = tile, older - tile if {a} > {b} else tile"],
                    [f"memory[{a} % 9 : {a} % 9 + 11] -= tile"],
                    [f"memory[{a} % 9 : {a} % 9 + 11] = memory[{b} % 9 : {b} % 9 + 11]"],
                    [f"memory[{a} % 20] += memory[{b} % 20] + mixed(memory, {a})"],
                    ["for at, each in enumerate(memory[:3]): memory[at + 1] += each"],
                    ["word = max(tile) - min(memory[2:6])", "memory[1], memory[0] = memory[:2]"],
                    ["tile = older + memory[:11] * mixed(memory, q)"],
                    ["tile = (memory[:11] + 1) * mixed(memory, q)"],
                ]
            )
        self.loops += 1
        name = f"k{self.loops}"
        inner, counted = (self.block(depth - 1, each) for each in (counters, [*counters, name]))
        return self.random.choice(
            [
                [f"if {a} < {b} or word & 1:", *inner],
                [f"if not {a} == {b}:", *inner, "else:", *self.block(depth - 1, counters)],
                [f"for {name} in range({a} % 5 - 2, {b} % 4):", *counted],
                [f"for {name} in range({a} % 6, -1, -2):", *counted],
                [
                    f"for {name} in {self.random.choice(['range', 'unrolled'])}({self.random.randrange(3)}):",
                    *counted,
                ],
                [
                    f"for part{name} in blocks({self.random.randint(1, 20)}, 8):",
                    f"    memory[part{name}] += word",
                    *inner,
                ],
                [f"{name} = {a} % 9", f"while {name} > 1:", f"    {name} //= 2", *counted],
            ]
        )


MIXED = """
def mixed(memory, amount):
    memory[amount % 11] += 1
    return memory[3]

def kernel(piece, memory, results):
    p, q, word, tile, older = piece.last, 2, memory[0], memory[:11].copy(), zeros((11,), np.int32)
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_statements(seed):
    writer = Statements(seed)
    lines = [line for _ in range(3) for line in writer.block(3, [])]
    lines += ["    results[0], results[1], results[2] = tile, older, word", "    return 1000 * p + q"]
    memory = np.random.default_rng(seed).integers(-(2**31), 2**31, 20, np.int32)
    assert_agree(module_of(MIXED + "\n".join(lines)).kernel, memory, np.zeros((3, 11), np.int32), items=7)
