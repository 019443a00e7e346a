"""The language's corners by example, what it refuses, and what the interpreter catches."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from lenet_cli.backends.cpu.compiler.arguments import interpret
from lenet_cli.backends.cpu.compiler.frontend import CompileError
from lenet_cli.backends.cpu.compiler.language import Piece, blocks, stack
from lenet_cli.backends.cpu.ops.elementary import exp, log
from tests.support.commands import ROOT
from tests.support.kernels import WIDTHS, assert_agree, module_of, run_compiled

EVERY_WIDTH = pytest.mark.parametrize("target", WIDTHS.values(), ids=WIDTHS)


def divide(piece, left, right, quotients, remainders):
    for i in range(piece.last):
        quotients[i], remainders[i] = divmod(left[i], right[i])


def test_division_rounds_down_and_never_traps():
    left, right = np.int32([-7, 7, -7, 7, 5, -(2**31)]), np.int32([2, -2, -2, 2, 0, -1])
    _, _, quotients, remainders = assert_agree(divide, left, right, left, right, items=6)
    assert quotients.tolist() == [-4, -4, 3, 3, 0, -(2**31)]
    assert remainders.tolist() == [1, -1, -1, 1, 0, 0]


def mix_types(piece, byte, single, out):
    out[0] = byte + 100  # a Python number takes the other's type
    out[1] = byte + np.int32(100)
    out[2] = single + piece.last * 1e-9
    out[3] = single + np.float64(1e-9)
    out[4] = byte < piece.last + 255
    out[5] = byte << 8


def test_types_are_promoted_as_in_numpy():
    *_, out = assert_agree(mix_types, np.uint8(200), np.float32(1), np.zeros(6))
    assert out.tolist() == [44, 300, 1, 1 + 1e-9, 1, 0]


def move_about(piece, x, transposed, scattered, sums):
    for rows in blocks(8, 4):
        transposed[rows] = x[:, rows].T[:, :32]
    scattered[:3, 1] = stack([x[0, 0], x[1, 1], x[2, 2]])
    scattered[:3, 2:] = x[:5, :3].copy().T[:, 1:] + x[:2].copy().reshape(4, 4)[1]
    sums[:8] = stack([column.sum() for column in x[:32].T]) + x[:3, :7].sum()


@EVERY_WIDTH
def test_strides_and_rearranged_tiles(target):
    x = np.arange(256, dtype=np.float32).reshape(32, 8)
    outputs = np.zeros((8, 32), np.float32), np.zeros((3, 6), np.float32), np.zeros(8, np.float32)
    _, transposed, _, sums = assert_agree(move_about, x, *outputs, target=target)
    assert np.array_equal(transposed, x.T) and np.array_equal(sums, x.sum(axis=0) + x[:3, :7].sum())


def elementary(piece, x, powers, y, logarithms):
    for i in range(piece.last):
        powers[i], logarithms[i] = exp(x[i]), log(y[i].copy())


def test_exp_and_log_are_right_to_the_last_bits():
    x = np.append(np.linspace(-87, 88, 795, dtype=np.float32), np.float32([0, -88, -np.inf, np.nan, -1e30]))
    y = np.append(np.geomspace(1e-300, 1e300, 796), [1, 1 + 1e-9, math.sqrt(0.5), np.nan])
    arguments = x.reshape(-1, 8), np.zeros((100, 8), np.float32), y.reshape(-1, 8), np.zeros((100, 8))
    assert_agree(elementary, *arguments, items=100, rtol=3e-7)
    run_compiled(elementary, Piece(0, 100, 0), arguments)
    np.testing.assert_allclose(arguments[1].ravel(), np.exp(x.astype(float)), rtol=2e-7, atol=1e-38)
    np.testing.assert_allclose(arguments[3].ravel(), np.log(y), rtol=1e-15)


REFUSED = {
    "print(x[0, 0])": "cannot call print",
    "x[0, 0] = {1: 2}[1]": "cannot contain `{1: 2}`",
    "for i in range(3): break": "cannot contain `break`",
    "x[0, 0] = x[0, 1] ** 2": "no `pow` of float32",
    "x[0, 0] = x[0, 1] // 2": "no `floordiv` of float32",
    "x[-1, 0] = 0": "cannot be negative",
    "x[0, :-1] = 0": "cannot be negative",
    "x[0, ::2] = 0": "cannot contain",
    "x[0.5] = 0": "must be an integer",
    "x[:] = 0": "length is not a constant",
    "x[0] = x[1, :3]": "broadcast",
    "x[0] = x[0].mean()": "`.mean`",
    "x[0] = zeros((100, 100)).sum()": "use blocks",
    "scratch((100, 1000))": "bytes of scratch",
    "x[:2, :2].reshape(-1)": "contiguous",
    "zeros((4,))[0] = 1": "in memory",
    "if x[0] > 0: x[0] = 1": "no single number",
    "if piece.first: return 1": "return only",
    "x[0, 0] = (1, 2)[piece.first]": "must be a constant",
    "x[0, 0] = (piece.first, 1) == (piece.last, 1)": "must be a constant",
    "x[0, 0] = x[0, 1] if piece.first else 0": "float32 or int",
    "for i in range(piece.last): total += x[0, 0]": "`total` enters this loop as int and becomes float32",
    "for i in range(piece.last): x = x[1:]": "`x` changes in this loop",
    "for i in range(0, 9, piece.last): total += 1": "step of a range",
    "kernel(piece, x)": "recursion",
    "x[0, 0] = missing": "`missing` has no value",
}


@pytest.mark.parametrize("line", REFUSED)
def test_what_is_unknown_is_refused_with_its_line(line):
    module = module_of(f"def kernel(piece, x):\n    total = 0\n    {line}\n")
    with pytest.raises(CompileError) as refusal:
        run_compiled(module.kernel, Piece(0, 1, 0), (np.zeros((4, 4), np.float32),))
    assert str(refusal.value).startswith(f"{module.__file__}:5: ") and REFUSED[line] in str(refusal.value)


def test_a_source_that_has_changed_since_its_import_is_refused():
    module = module_of("def kernel(piece):\n    return 1\n")
    Path(module.__file__).write_text(Path(module.__file__).read_text().replace("return 1", "return 2"))
    with pytest.raises(CompileError, match="has changed"):
        run_compiled(module.kernel, Piece(0, 1, 0), ())


@pytest.mark.parametrize(
    "index", ["i - 2", "i + 3", "i : i + 4", "i - 2 :", "0, i - 2", "0, stack([i, -i])", "None, 4"]
)
@pytest.mark.parametrize("line", ["x[{}].sum()", "x[{}] = 0", "x[:4].copy()[{}]"])
def test_the_interpreter_checks_bounds(line, index):
    kernel = module_of(f"def kernel(piece, x):\n    i = piece.last\n    {line.format(index)}\n").kernel
    with pytest.raises(IndexError, match="outside axis"):
        interpret(kernel, Piece(0, 1, 0), (np.zeros((4, 4), np.float32),))


def test_the_example_in_the_docs():
    kernel = module_of(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/kernels.md").read_text(), re.S)[1]
    ).leaky_relu
    x = np.linspace(-5, 5, 22, dtype=np.float32).reshape(2, 11)
    _, y, _ = assert_agree(kernel, x, np.zeros_like(x), 8, items=2)
    assert np.array_equal(y, np.maximum(x, 0.01 * x))
