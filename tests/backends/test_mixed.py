"""Products in 16 bits: their error, their limits, and the precision that a network keeps."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.backends.context import InferenceContext, TrainingContext
from lenet_cli.backends.cpu import backend as cpu
from lenet_cli.backends.cpu.compiler.language import Piece, VectorUnit
from lenet_cli.backends.cpu.compiler.target import Target
from lenet_cli.backends.cpu.ops.matmul import Factor, matmul
from lenet_cli.backends.cpu.ops.pairs import by_columns, by_rows
from lenet_cli.backends.cpu.ops.prepared import pair_weights
from lenet_cli.backends.cpu.ops.winograd_gradients import sum_kept_tiles
from lenet_cli.training.events import Progress
from lenet_cli.training.run import run
from tests.backends.test_cpu import Watched, assert_any_thread_may_take_any_job
from tests.support.commands import EVERYTHING, as_flags, tiny
from tests.support.conformance import Case, answers, assert_conforms, inputs
from tests.support.kernels import HOST, run_compiled
from tests.training.test_resume import Cut

pytestmark = pytest.mark.skipif(not HOST.gains_from_pairs, reason="this processor runs float32")

SCORES, GRADIENTS = 2e-3, 2e-2  # as docs/training.md states them
# Odd channels, the least exact tiles, and both ways to sum a gradient. It is smooth, since at a pool or a
# ReLU a near-tie may fall the other way.
WIDE = Case(
    "conv35x1,conv33x3same,gelu,avgpool2,conv35x3s2same,tanh,dense21", (1, 14, 14), classes=3, batch=15
)
RUN = EVERYTHING | {"model": "conv32x5s3,pool2,conv32x3same,bn,relu", "backend": "cpu", "iterations": 12}


DEPTH = 4096


def product(piece, left, right, balance, out, rooms, unit):
    rows = by_rows(left, len(left), DEPTH, balance, rooms[0], unit.lanes)
    matmul(rows, by_columns(right, rooms[1], unit.lanes), out[0], unit)


def in_pairs(left, right):
    """Of (16, DEPTH) and (DEPTH, 16)."""
    shapes = (16, DEPTH // 2 + 16), (DEPTH // 2, 16)
    rooms = tuple(Factor(np.zeros(shape, np.int32), np.zeros(16, np.float32)) for shape in shapes)
    out = np.zeros((1, 16, 16), np.float32)
    factors = [np.ascontiguousarray(each, np.float32) for each in (left, right)]
    run_compiled(product, Piece(0, 1, 0), (*factors, np.ones(DEPTH, np.float32), out, rooms, HOST.unit))
    return out[0]


def test_no_sum_overflows_and_no_row_or_column_spoils_another():
    random = np.random.default_rng(0)
    left = random.normal(size=(16, DEPTH)) * 10.0 ** np.arange(-8, 8)[:, None]
    left[0], left[1], left[2], left[3] = 1, -1e9, np.eye(DEPTH)[-1], 0
    exact, lengths = left @ left.T, np.linalg.norm(left, axis=1)
    left[4, 7] = np.nan
    found = in_pairs(left, left.T)
    assert np.isnan(found[4]).all() and np.isnan(found[:, 4]).all()
    is_close = abs(found - exact) <= 5e-4 * np.outer(lengths, lengths)
    assert np.delete(np.delete(is_close, 4, 0), 4, 1).all()


def test_conforms_with_both_ways_to_sum_a_gradient():
    backend = Watched(2, precision="mixed")
    assert_conforms(backend, WIDE, GRADIENTS)
    backend.assert_guards_whole()
    assert sum_kept_tiles in backend.kernels[2]
    exact, found = (answers(each, WIDE)["scores before training"] for each in (cpu.Backend(float), backend))
    assert 1e-5 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < SCORES


def test_what_a_thread_did_before_changes_no_bit():
    assert_any_thread_may_take_any_job(WIDE, 2, "mixed")


def test_conforms_when_interpreted_at_the_widest_vectors(monkeypatch):
    monkeypatch.setenv(cpu.INTERPRET, "1")
    widest = replace(HOST, unit=VectorUnit(16, 32), features="+avx512vnni")
    case = Case("conv33x3,tanh,dense21", (31, 5, 5), classes=3, batch=1)
    assert_conforms(backend := Watched(1, widest, "mixed"), case, GRADIENTS)
    assert backend.precision == "mixed"


def test_it_resumes_exactly_and_scores_one_image_as_it_did_among_many(cli):
    def cut(event):
        if isinstance(event, Progress) and event.step < 12:
            raise Cut

    whole = lenet_cli.train(**RUN, precision="mixed", save_data=True)
    with pytest.raises(Cut):
        run(RUN | {"precision": "mixed", "checkpoint": "broken"}, cut)
    resumed = lenet_cli.train(resume="broken", backend="cpu")
    assert all(
        np.array_equal(each, resumed.network.weights[name]) for name, each in whole.network.weights.items()
    )
    assert cli("--resume=broken", "--precision=float32", status=1).refused(
        "--precision=mixed", "--precision=float32"
    )

    saved, images = lenet_cli.Network.load("."), tiny("t10k")[0]
    among_many, in_floats = (
        saved.probabilities(images)[:1],
        saved.probabilities(images[:1], backend="reference"),
    )
    np.testing.assert_allclose(saved.probabilities(images[:1]), among_many, rtol=1e-6)
    assert 1e-6 < abs(in_floats / among_many - 1).max() < 1e-2
    assert cli("evaluate", "--json").json["test_errors"] == whole.test_errors
    assert "Precision: mixed on this processor; float32 on cuda" in cli("info").out


def test_where_it_gains_nothing_float32_runs_is_stored_and_is_said(cli, monkeypatch):
    monkeypatch.setattr(Target, "gains_from_pairs", False)
    assert "float32 on this processor, which gains nothing" in cli("info", "--precision=mixed").out
    outcome = cli(
        *as_flags(EVERYTHING), "--backend=cpu", "--iterations=2", "--precision=mixed", "--save_data"
    )
    assert "Products are in float32" in outcome.err
    assert json.loads(Path("model.json").read_text())["precision"] == "float32"


@pytest.mark.parametrize(
    "case",
    [
        Case("conv3x1,conv40x9s4same,tanh,conv70x7", (1, 30, 33), classes=3, batch=5),  # gathered patches
        Case("conv40x1,conv50x1,gelu_exact,conv33x1,gap", (1, 9, 9), classes=3, batch=16),
        Case("conv3x2,dense40,relu,dense35", (1, 7, 6), batch=197),
        Case("conv1x1,bilstm33", (1, 7, 5), batch=9),
    ],
    ids=lambda case: case.layers,
)
def test_products_of_rows_conform(case):
    backend = Watched(2, precision="mixed")
    assert_conforms(backend, case, GRADIENTS)
    backend.assert_guards_whole()
    assert pair_weights in backend.kernels[2]


@pytest.mark.parametrize("second", ["conv48x3same", "conv48x1", "conv48x7same"])
def test_a_few_huge_channels_with_tiny_weights_change_nothing(second):
    case = Case(f"conv48x1,relu,{second},tanh,gap", (3, 8, 8), classes=3, batch=8)
    weights, images, labels, chunk = inputs(case)
    tensors = weights.tensors()
    for name in ("conv1", "conv1.bias"):
        tensors[name][:3] *= 1e3
    tensors["conv2"][:, :3] /= 1e3

    def outcome(backend):
        context = TrainingContext(backend, backend.place(weights), case.step_config, 8, images, labels)
        context.train(chunk[:1])
        slots = {slot.name: slot for slot in weights.model.parameters}
        small = slots["conv1"].view(context.state.gradient)[:3]
        return context.scores.copy(), small, slots["conv2"].view(context.state.gradient)[:, 3:]

    found, exact = outcome(cpu.CpuBackend(2, precision="mixed")), outcome(cpu.Backend(float))
    for ours, wanted, tolerance in zip(found, exact, (SCORES, GRADIENTS, GRADIENTS), strict=True):
        assert 1e-6 < np.linalg.norm(ours - wanted) / np.linalg.norm(wanted) < tolerance


@pytest.mark.parametrize("channels_are_huge", [False, True])
def test_a_few_uneven_filters_that_read_only_a_few_channels_do_little_harm(channels_are_huge):
    weights, images, *_ = inputs(Case("conv48x1,relu,conv48x3same,gap", (3, 8, 8), classes=3, batch=8))
    tensors = weights.tensors()
    tensors["conv2"][:3, 3:] = tensors["conv2"][3:, :3] = 0
    layer, following = ("conv1", "conv2") if channels_are_huge else ("conv2", "ip1")
    for name in (layer, f"{layer}.bias"):
        tensors[name][:3] *= 1e3
    tensors[following][:, :3] /= 1e3
    backends = cpu.CpuBackend(2, precision="mixed"), cpu.Backend(float)
    found, exact = (InferenceContext.of(each, weights, images).scores() for each in backends)
    assert np.linalg.norm(found - exact) / np.linalg.norm(exact) < SCORES
