import logging
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lenet_cli.backends.buffers import Recipe
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cpu import cache
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.backends.cpu.compiler import compile_kernel
from lenet_cli.backends.cpu.ops.toom_cook import POINTS, SIDE, transforms
from lenet_cli.backends.cpu.program import Program
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.target import OVERRIDE, Target, host_target, usable_targets
from lenet_cli.backends.cpu.team import Team
from lenet_cli.backends.matching import match_ops
from lenet_cli.errors import LenetError
from lenet_cli.model.model import Model
from lenet_cli.training.presets import PRESETS
from tests.support.commands import COMMAND, TINY
from tests.support.conformance import CASES, Case, Guarded, answers, assert_conforms, inputs

# Between them: both kinds of convolution with edges and borders, and dense layers with remainders.
NARROW_CASES = {"avx2": ["lenet, odd sides"], "sse": ["wide kernels"]}


class GuardedCpu(Guarded, CpuBackend):
    pass


def assert_conforms_within_its_buffers(case, threads, target=None):
    backend = GuardedCpu(threads, target)
    assert_conforms(backend, case)
    backend.assert_guards_whole()


@pytest.mark.parametrize("name", CASES)
def test_conforms(name):
    assert_conforms_within_its_buffers(CASES[name], 2)


@pytest.mark.parametrize("target", usable_targets()[1:], ids=lambda target: target.name)
def test_conforms_on_narrower_vectors(target):
    for name in CASES if os.environ.get("LENET_TEST_ALL_WIDTHS") else NARROW_CASES[target.name]:
        assert_conforms_within_its_buffers(CASES[name], 2, target)


@pytest.mark.parametrize("threads", [1, 3, 7, 16])
def test_conforms_on_any_number_of_threads(threads):
    assert_conforms_within_its_buffers(Case("lenet", (1, 16, 16), batch=67), threads)
    assert_conforms_within_its_buffers(Case(CASES["normalised"].layers, (1, 9, 8), batch=67), threads)
    assert_conforms_within_its_buffers(CASES["many images"], threads)


def test_the_same_threads_give_the_same_bits():
    case = Case("lenet", (1, 28, 28), batch=29)
    first, *others = (answers(CpuBackend(7), case) for _ in range(4))
    for other in others:
        for name, tensor in first.items():
            assert np.array_equal(tensor, other[name]), name
    assert_conforms(CpuBackend(7), case)


def test_normalisation_gives_the_same_bits_too():
    case = Case(CASES["normalised"].layers, (1, 9, 8), batch=67, optimizer=CASES["many images"].optimizer)
    first, *others = (answers(CpuBackend(3), case)["scores after training"] for _ in range(6))
    assert all(np.array_equal(first, other) for other in others)


def test_a_small_batch_gets_few_threads():
    backend = CpuBackend(64)
    answers(backend, CASES["lenet"])
    assert max(backend._teams) == 4  # for the 19 images that are scored; the batch of 9 gets 2


def test_kernels_compile_for_neon():
    target = Target("neon", 4, 32, "aarch64-unknown-linux-gnu", "generic")
    backend, case = CpuBackend(1, target), Case("conv9x3,pool2", (1, 6, 6))
    backend.link = lambda *_: None
    weights, images, labels, _ = inputs(case)
    context = TrainingContext(backend, backend.place(weights), Recipe(5), 5, images, labels)
    for stage in context.phases["conv1 forward"] + context.phases["conv1 backward"]:
        code = compile_kernel(stage.kernel, stage.kinds(), target, "entry")
        assert code[:4] == b"\x7fELF" and code[18] == 183  # the machine number of AArch64


@pytest.mark.parametrize("size", POINTS)
def test_winograd_matrices_correlate(size):
    def dense(matrix):
        return np.array(matrix.factors[1]) @ np.array(matrix.factors[0])

    random, matrices = np.random.default_rng(0), transforms(size)
    signal, taps = random.normal(size=SIDE + size - 1), random.normal(size=size)
    products = (dense(matrices.kernel) @ taps) * (dense(matrices.input) @ signal)
    np.testing.assert_allclose(dense(matrices.output.T) @ products, np.correlate(signal, taps), atol=1e-8)


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_run_on_tuned_ops_alone(preset):
    model = Model.build(PRESETS[preset].get("model", "lenet"), (1, 28, 28), 10)
    assert all(match.pattern for match in match_ops(model, CpuBackend.patterns))


def double(first, last, _, values):
    for index in range(first, last):
        values[index] *= 2


def doubled():
    cache._addresses.clear()
    cache._engine.cache_clear()
    values, target = np.arange(5.0), host_target()
    Team(1, target).run(Program([Stage(double, 5, (values,))], target, 1))
    return values.tolist()


@pytest.fixture
def own_cache(monkeypatch):
    """Leaves the kernels that other tests have loaded alone."""
    monkeypatch.setenv(cache.OVERRIDE, str(Path("kernels").absolute()))
    monkeypatch.setattr(cache, "_addresses", {})
    monkeypatch.setattr(cache, "_engine", cache.functools.cache(cache._engine.__wrapped__))


def test_a_damaged_cache_is_rebuilt(own_cache, caplog):
    assert doubled() == [0, 2, 4, 6, 8]
    assert "Compiling" in caplog.text
    (file,) = Path("kernels").glob("double_*")
    whole = file.read_bytes()
    file.write_bytes(whole[:-40] + bytes(40))
    assert doubled() == [0, 2, 4, 6, 8]
    assert file.read_bytes() == whole


def test_an_unwritable_cache_is_a_warning(own_cache, caplog):
    Path("kernels").touch()
    assert doubled() == [0, 2, 4, 6, 8]
    assert any(
        record.levelno == logging.WARNING and cache.OVERRIDE in record.message for record in caplog.records
    )


def test_a_warm_run_never_imports_numba_or_mpi():
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], TINY, "--iterations=1", "--backend=cpu"]
    imports = [subprocess.run(command, capture_output=True, text=True, check=True).stderr for _ in range(2)][
        1
    ]
    assert "llvmlite" in imports and "numba" not in imports and "mpi4py" not in imports


def test_an_unknown_vector_unit_is_refused(monkeypatch):
    monkeypatch.setenv(OVERRIDE, "mmx")
    with pytest.raises(LenetError, match=usable_targets()[0].name):
        host_target()
