"""The unchanged back end against the reference: on the stand-in, or with --real-gpu on the card."""

import gc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cuda.backend import CudaBackend, device_count
from lenet_cli.backends.matching import match_ops
from lenet_cli.backends.sharing import Sharing
from lenet_cli.model.loss import Loss
from lenet_cli.model.optimizer import Optimizer
from tests.support.conformance import ADAMW, CASES, NESTEROV, STEPS, Case, answers, assert_conforms, inputs

pytestmark = pytest.mark.usefixtures("machine")

ALL_CASES = CASES | {
    "pools alone": Case("avgpool2,conv4x2,avgpool2,conv3x1,pool3,relu", (2, 21, 19)),
    "no gradient to the input": Case("relu,pool2,bn,relu,conv3x3same,bn,dense5", (2, 8, 9), batch=7),
    "more values than threads": Case(
        "conv3x3,bn,relu,pool2,relu", (1, 14, 15), batch=300, optimizer=NESTEROV
    ),
    "cuDNN's FFT": Case("conv33x1,conv32x7same,relu,pool2", (1, 6, 9), batch=2),
    "too wide for the FFT": Case("conv32x7same,gap", (32, 1, 260), batch=1),
    "the largest kernel": Case("conv1x1,conv1x127same,conv2x17s2same", (1, 3, 66), batch=1),
    "many classes": Case("dense5", (1, 3, 3), classes=700, loss=Loss(smoothing=0.1)),
    "wide kernel": Case("conv4x7same,relu,pool2", (1, 4, 6), optimizer=Optimizer(clip_norm=1e3)),
    "one row, distorted": Case("dense9", (2, 1, 17), augment=True),
    "uneven parts": Case("conv2x3same,relu,bn,relu,conv3x3same,bn", (1, 23, 21), batch=11),
    "parts beside": Case("conv3x1,dw3same,ln", (1, 23, 21), batch=11),
    "several rates": Case("dense400,relu", (1, 20, 20), optimizer=replace(NESTEROV, bias_rate=2)),
}
EVERYTHING = Case("conv5x3,pool2,bn,relu,dropout0.2,dense9,relu", (1, 8, 8), optimizer=ADAMW, augment=True)


class Poisoned(CudaBackend):
    """An op that reads an activation before anything wrote it gets NaN."""

    def activation(self, batch, shape):
        return self.upload(np.full((batch, *shape), np.nan, np.float32))


def training(backend, case, ranks=None):
    weights, images, labels, chunk = inputs(case)
    state = backend.place(weights, case.optimizer.moments)
    sharing = ranks and Sharing(weights.model, ranks)
    return TrainingContext(backend, state, case.step_config, case.batch, images, labels, sharing), chunk


@pytest.mark.parametrize("name", ALL_CASES)
def test_conforms(name, machine):
    case = ALL_CASES[name]
    tuned = all(match.pattern for match in match_ops(case.model, CudaBackend.patterns))
    if machine and not tuned:
        pytest.skip("plain code needs the whole of CuPy, and so a card")
    backend = Poisoned() if machine else CudaBackend()
    assert_conforms(backend, case)
    assert backend.graphs == (2 if tuned else 0)


def test_the_last_gpu_conforms_after_the_first_was_opened():
    last, _ = CudaBackend(device_count() - 1), CudaBackend(0)
    assert_conforms(last, CASES["seven channels"])


@pytest.mark.parametrize("case", [CASES["lenet"], EVERYTHING], ids=["lenet", "everything"])
def test_a_graph_gives_the_same_bits_as_eager_calls(case):
    eager = CudaBackend(capture=False)
    expected, found = answers(eager, case), answers(CudaBackend(), case)
    assert eager.graphs == 0
    for name, tensor in expected.items():
        np.testing.assert_array_equal(found[name], tensor, name)


def test_linking_changes_neither_state_nor_feed():
    backend = CudaBackend()
    context, chunk = training(backend, EVERYTHING)
    context.train(chunk[:2])
    state, feed = context.state, context.feed
    arrays = state.parameters, state.statistics, state.gradient, state.moments, feed.losses, feed.cursor
    before = [backend.read(array) for array in arrays]
    backend.link([launch for section in context.sections.values() for launch in section], state, feed)
    for array, values in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(backend.read(array), values)


def test_a_step_keeps_its_buffers_alive():
    expected, chunk = training(Backend(), EVERYTHING)
    backend = CudaBackend()
    context, _ = training(backend, EVERYTHING)
    del context.sections, context.scores
    gc.collect()
    training(backend, EVERYTHING)[0].train(chunk)  # on a card, this would take over any freed memory
    np.testing.assert_allclose(context.train(chunk), expected.train(chunk), rtol=1e-3)


def test_the_all_reduce_sits_between_two_graphs():
    triple = SimpleNamespace(add_up=lambda vector: np.multiply(vector, 3, out=vector))
    backend = CudaBackend()
    (context, chunk), (expected, _) = (
        training(each, CASES["unpooled"], triple) for each in (backend, Backend())
    )
    np.testing.assert_allclose(context.train(chunk), expected.train(chunk), rtol=1e-4)
    np.testing.assert_allclose(backend.read(context.state.moments), expected.state.moments, atol=1e-4)
    assert backend.graphs == 2


@pytest.mark.parametrize("shape", [(0,), (0, 5), (2, 7)])
def test_any_vector_of_the_state_can_be_reduced(shape):
    backend, values = CudaBackend(), np.random.default_rng(0).random(shape, np.float32)
    vector = backend.upload(values)
    backend.reduce(vector, lambda host: np.negative(host, out=host))
    np.testing.assert_array_equal(backend.read(vector), -values)


@pytest.mark.parametrize("rate", ["0.0", "0.3", "0.97"])
def test_dropout_has_the_bits_of_the_plain_code(rate):
    def dropped(backend):
        """With the identity as the class layer, the scores are the dropout's output."""
        context, chunk = training(backend, Case(f"relu,dropout{rate}", (2, 5, 7), classes=70, batch=40))
        backend.write(context.state.parameters, np.append(np.eye(70), np.zeros(70)))
        context.train(replace(chunk, coefficients=np.zeros_like(chunk.coefficients)))
        return backend.read(context.scores)

    expected = dropped(Backend())
    assert expected.any()
    np.testing.assert_array_equal(dropped(CudaBackend()), expected)


def test_nan_reaches_the_loss_through_relu_and_pooling():
    backend = CudaBackend()
    context, chunk = training(backend, CASES["seven channels"])
    backend.write(context.state.parameters[:1], np.full(1, np.nan))
    assert np.isnan(context.train(chunk[:1])).all()


def test_statistics_can_be_measured_after_a_full_chunk(monkeypatch):
    """The cursor is then past the last row, and a run's first checkpoint links the forward pass."""

    def measured(backend):
        context, chunk = training(backend, CASES["normalised"])
        assert len(chunk) == context.capacity
        context.train(chunk)
        return context.batch_statistics(chunk[:1])

    monkeypatch.setattr("lenet_cli.backends.context.MAX_CHUNK_STEPS", STEPS)
    np.testing.assert_allclose(measured(CudaBackend()), measured(Backend()), rtol=1e-3, atol=1e-5)
