import itertools
import os
import random
from dataclasses import replace

import numpy as np
import pytest

from lenet_cli.backends.context import InferenceContext
from lenet_cli.backends.cpu import backend as cpu
from lenet_cli.backends.cpu.compiler.arguments import interpret
from lenet_cli.backends.cpu.compiler.language import Piece, call
from lenet_cli.backends.cpu.ops import winograd, winograd_gradients
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, factors
from lenet_cli.backends.cpu.runtime import team
from lenet_cli.backends.cpu.runtime.program import Program, phases_of, schedule
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import match_ops
from lenet_cli.config.presets import PRESETS
from lenet_cli.model.model import Model
from lenet_cli.system.errors import LenetError
from tests.support.conformance import CASES, NESTEROV, Case, Guarded, answers, assert_conforms, inputs
from tests.support.kernels import HOST, WIDTHS

# Between them: every kernel that depends on the width, with edges, borders and remainders.
AT_EVERY_WIDTH = ["lenet, odd sides", "wide kernels", "normalised"]
SWEEP = [
    Case("conv8x3,pool2,conv9x5same,pool2,bn,relu,conv8x3same", (1, 14, 14), batch=67),
    Case("dense950,relu", (1, 3, 3), batch=67, optimizer=replace(NESTEROV, clip_norm=5)),
    Case("dense9,dense950,relu", (1, 3, 3), batch=67),  # at 3 and 7 threads, its dx comes in parts
]


class Watched(Guarded, cpu.CpuBackend):
    """Notes the kernels that each size of team has run."""

    def _link_stages(self, stages, threads):
        vars(self).setdefault("kernels", {}).setdefault(threads, set()).update(each.kernel for each in stages)
        return super()._link_stages(stages, threads)


def assert_any_thread_may_take_any_job(case, threads, precision="float32"):
    class Shuffled(cpu.CpuBackend):
        def _link_stages(self, stages, threads):
            program = Program(stages, self.target, threads)

            def run():
                for first, last in itertools.pairwise(program.bounds):
                    for job in generator.permutation(np.concatenate(program.jobs[first:last])).tolist():
                        task = int(generator.integers(threads))
                        for entry_point, table, parts in program.calls[job[0] : job[1]].tolist():
                            call(entry_point, table, Piece(job[2] * parts, job[3] * parts, task, job[4]))

            return run

    generator = np.random.default_rng(0)
    first, *others = (
        answers(kind(threads, None, precision), case) for kind in (cpu.CpuBackend, Shuffled) * 2
    )
    for other in others:
        for name, tensor in first.items():
            assert np.array_equal(tensor, other[name]), name


@pytest.fixture
def even_small_batches_are_shared(monkeypatch):
    monkeypatch.setattr(cpu, "IMAGES_PER_THREAD", 1)


def conforming(case, threads, target=None):
    backend = Watched(threads, target)
    assert_conforms(backend, case)
    backend.assert_guards_whole()
    assert min(backend.kernels) == min(threads, case.batch)
    return backend


@pytest.mark.parametrize("name", CASES)
def test_conforms_on_two_threads(name, even_small_batches_are_shared):
    conforming(CASES[name], 2)


@pytest.mark.kernels
@pytest.mark.parametrize("name", CASES)
def test_conforms_when_interpreted_with_its_bounds_checked(name, even_small_batches_are_shared, monkeypatch):
    monkeypatch.setenv(cpu.INTERPRET, "1")
    case = replace(CASES[name], batch=min(CASES[name].batch, 9))
    if "lenet" in name:
        case = replace(case, shape=(1, 19, 23), batch=1)
    if name != "lenet":  # its odd twin takes the same paths
        assert "interpreted" in conforming(case, 2).describe()


@pytest.mark.kernels
@pytest.mark.parametrize("name", CASES if os.environ.get("LENET_TEST_ALL_WIDTHS") else AT_EVERY_WIDTH)
@pytest.mark.parametrize("width", [name for name in WIDTHS if name != HOST.name])
def test_conforms_at_other_vector_widths(width, name, even_small_batches_are_shared):
    conforming(CASES[name], 2, WIDTHS[width])


@pytest.mark.parametrize("threads", [1, 3, 7, 16])
def test_conforms_on_any_number_of_threads(threads):
    kernels = set().union(*(conforming(case, threads).kernels[threads] for case in SWEEP))
    assert winograd_gradients.carry_back in kernels


def random_case(seed):
    generator = random.Random(seed)
    while True:
        words = []
        for _ in range(generator.randint(1, 3)):
            size = generator.choice([1, 2, 3, 3, 3, 4, 5, 5, 7])
            words += [
                f"conv{generator.choice([1, 3, 4, 7, 8, 17, 33])}x{size}"
                + generator.choice(["", "", "", "s2", "s3"])
                + "same" * (size % 2) * generator.randrange(2)
            ]
            words += generator.choice(
                [[], ["relu"], ["pool2"], ["relu", "pool2"], ["pool2", "relu"], ["pool3"]]
                + [[word] for word in ("gelu", "pool3s2same", "avgpool2s1", "res8", "res5s2")]
            )
        words += generator.choice([[], [f"dense{generator.randint(20, 60)}", "relu"]])
        shape = generator.choice([1, 1, 3, 5]), generator.randint(1, 21), generator.randint(1, 21)
        case = Case(",".join(words), shape, generator.randint(2, 30), generator.randint(3, 19))
        try:
            if all(np.any(tensor) for tensor in answers(cpu.Backend(np.float64), case).values()):
                return case
        except LenetError:  # a kernel does not fit
            continue


@pytest.mark.parametrize("seed", range(int(os.environ.get("LENET_TEST_MODELS", 6))))
def test_a_random_model_conforms(seed, even_small_batches_are_shared):
    conforming(random_case(seed), 1 + seed % 3, list(WIDTHS.values())[seed % len(WIDTHS)])


@pytest.mark.parametrize("case", SWEEP, ids=lambda case: case.layers)
def test_the_same_threads_give_the_same_bits(case):
    assert_any_thread_may_take_any_job(case, 7)


def test_a_small_batch_gets_few_threads():
    backend = Watched(64)
    answers(backend, Case("dense12,relu", (1, 4, 5), batch=9))
    assert set(backend.kernels) == {2, 4}  # for the batch, and for the 19 images that are scored


@pytest.mark.parametrize(
    ("side", "size", "stride"), [(side, *kind) for kind, sides in winograd.SIDES.items() for side in sides]
)
def test_winograd_matrices_correlate(side, size, stride):
    def dense(operand, transposed=False):
        first, second = factors(Matrix(operand, side, size, stride), transposed)
        return np.array(second) @ np.array(first)

    generator = np.random.default_rng(0)
    signal, taps = generator.normal(size=stride * (side - 1) + size), generator.normal(size=size)
    products = (dense("kernel") @ taps) * (dense("input") @ signal)
    np.testing.assert_allclose(
        dense("output", True) @ products, np.correlate(signal, taps)[::stride], atol=1e-8
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_run_on_tuned_ops_alone(preset):
    model = Model.build(PRESETS[preset].get("model", "lenet"), (1, 96, 96), 10)
    assert all(match.pattern for match in match_ops(model, cpu.CpuBackend.patterns))


def test_a_gradient_waits_for_a_later_phase_with_shares_and_never_past_the_update():
    roles = {"i": Role.BY_IMAGE, "t": Role.IN_TURN, "p": Role.PREPARES, "g": Role.GRADIENT, "u": Role.UPDATES}
    order = "i1 p1 i2 t1 g1 i3 g2 p2 i4* a1 g3 i5 i6** g4 u1* u2 t2"
    names = order.split()
    stages = [Stage(name, 1, (), roles.get(name[0], Role.TOTALS), shares=name.count("*")) for name in names]
    phases = [
        "|".join(" ".join(each.kernel for each in chain) for chain in phase) for phase in phases_of(stages)
    ]
    assert phases == ["p1|p2", "i1 i2", "t1", "i3 i4* i5|g1", "i6**|g2|g3", "g4", "a1", "u1*", "u2", "t2"]


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_the_jobs_of_a_stage_take_each_item_once(threads):
    for items, grain, role in itertools.product((1, 7, 100, 5000), (1, 4, 33), (Role.BY_IMAGE, Role.IN_TURN)):
        for shares in {0, min(items, threads), min(items, 2 * threads)}:
            _, (queues,) = schedule([Stage(double, items, (), role, grain, shares)], threads)
            jobs = sorted(itertools.chain(*queues), key=lambda job: job.share)
            assert [item for job in jobs for item in range(job.first, job.last)] == list(range(items))
            assert all(job.first < job.last for job in jobs) and shares in (0, len(jobs))
            assert role is Role.BY_IMAGE or shares or all(job.first % grain == 0 for job in jobs)
            assert max(map(len, queues)) - min(map(len, queues)) <= 1


def double(piece, values):
    for index in range(piece.first, piece.last):
        values[index] *= 2


def test_the_scheduler_runs_as_ordinary_python_too():
    values, idle = np.arange(50.0), team.Team(3, HOST)
    program = Program([Stage(double, 50, (values,), grain=4), Stage(double, 7, (values,))], HOST, 3)
    idle._board.calls[:2], idle._board.bounds[:3] = program.calls, program.bounds
    idle._board.jobs[: len(program.jobs)] = program.jobs
    interpret(team.begin, Piece(0, 2, 0), (idle._board,))
    outcomes = [interpret(team.work, Piece(1, 5, 0), (idle._board,)) for _ in range(2)]
    assert outcomes == [team.BUSY, team.FINISHED]
    assert values.tolist() == [index * (4 if index < 7 else 2) for index in range(50)]


@pytest.mark.parametrize(
    "name",
    ["seven channels", "large tiles", "odd tiles", "wide residual", "depthwise", "convnext", "strides"],
)
def test_threads_share_a_single_image_that_is_much_work(name, monkeypatch):
    monkeypatch.setattr(cpu, "FLOPS_PER_THREAD", 1)
    weights, images, *_ = inputs(CASES[name])
    backend = Watched(3)
    found = InferenceContext.of(backend, weights, images[1:2]).scores()
    expected = InferenceContext.of(cpu.Backend(np.float64), weights, images[1:2]).scores()
    np.testing.assert_allclose(found, expected, atol=2e-4 * abs(expected).max())
    backend.assert_guards_whole()
    assert set(backend.kernels) == {3}
    assert_any_thread_may_take_any_job(CASES[name], 2)
