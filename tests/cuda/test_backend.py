"""How the back end runs a step, and what it says when it cannot."""

import gc
import logging
import subprocess
import sys

import numpy as np
import pytest

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.cuda import binding, device, sources, sums
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.matching import match_ops
from lenet_cli.backends.memory import bytes_per_image
from lenet_cli.backends.plain import Plain
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.model import Model
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.chunks import Chunks
from lenet_cli.training.setup import set_up
from lenet_cli.training.steps import StepRunner
from tests.cuda.standin import fake_cupy, fake_libraries
from tests.cuda.standin.machine import CUDARuntimeError
from tests.cuda.test_conformance import training
from tests.support.commands import ROOT
from tests.support.conformance import CASES, STEPS, Case, assert_conforms

pytestmark = [pytest.mark.without_gpu, pytest.mark.usefixtures("machine")]


def refusal(action=CudaBackend):
    with pytest.raises(LenetError) as caught:
        action()
    assert caught.value.exit_code == Exit.BAD_GPU
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_chunk_is_one_graph_launch_a_step_and_nothing_between(machine):
    context, chunk = training(CudaBackend(), CASES["lenet"])
    machine.host_calls.clear()
    machine.launched.clear()
    context.train(chunk)
    assert machine.host_calls[machine.host_calls.index("graph") :] == ["graph"] * STEPS + ["copy"]
    assert "allocation" not in machine.host_calls
    assert len(machine.launched) == 28 * STEPS


def test_sections_are_nvtx_ranges(machine):
    context, _ = training(CudaBackend(capture=False), CASES["lenet"])
    assert [name for name in machine.ranges if name] == ["steps", *context.sections]
    assert machine.ranges.count(None) * 2 == len(machine.ranges)


@pytest.mark.parametrize("culprit", ["allocation", "copy"])
def test_a_failed_capture_runs_eagerly_and_says_so(monkeypatch, caplog, culprit):
    backend = CudaBackend()
    array, gather = backend.zeros((1,)), backend.gather
    spoil = array.get if culprit == "copy" else lambda: backend.zeros((1,))
    monkeypatch.setattr(backend, "gather", lambda *a: [*gather(*a), device.NamedCalls("spoiler", [spoil])])
    assert_conforms(backend, CASES["seven channels"])
    assert backend.graphs == 0
    assert "could not be captured" in caplog.text


def test_plain_code_runs_on_our_stream_without_a_graph(machine, monkeypatch, caplog):
    backend, streams = CudaBackend(), []
    gather, plain = backend.gather, Plain(lambda: streams.append(machine.stream))
    monkeypatch.setattr(backend, "gather", lambda *arguments: [*gather(*arguments), plain])
    with caplog.at_level(logging.INFO):
        assert_conforms(backend, CASES["seven channels"])
    assert (backend.graphs, set(streams)) == (0, {backend.device.stream})
    assert caplog.text.count("without a CUDA graph") == 1


@pytest.mark.parametrize(("workspace", "uses_fft"), [(9000, True), (1 << 30, False)])
def test_the_fft_is_used_if_its_workspace_is_small_enough(machine, monkeypatch, workspace, uses_fft):
    monkeypatch.setattr(fake_libraries, "FFT_WORKSPACE", workspace)
    assert_conforms(CudaBackend(), Case("conv32x7same", (32, 2, 3), batch=2))
    assert ("cudnnConvolutionBackwardFilter" in machine.launched) == uses_fft


def test_all_of_cudnns_workspaces_fit_in_twice_the_largest(machine):
    card = CudaBackend().device
    free = machine.free_bytes
    kept = [card.workspace(size) for size in range(1000, 4097, 50)]
    assert free - machine.free_bytes < 2 * kept[-1].size == 2 * 4096


def test_describe():
    line = CudaBackend(1).describe()
    assert line.startswith("GPU 1: Stand-in (sm_90), driver for CUDA 13.0, CuPy stand-in, cuDNN 9.")
    assert line.endswith("cuBLAS 13.1.2")


def test_a_card_that_has_faulted_can_still_be_named(monkeypatch):
    def faulted(_):
        raise CUDARuntimeError("cudaErrorIllegalAddress")

    backend = CudaBackend()
    monkeypatch.setattr(fake_cupy.Device, "use", faulted)
    assert "cudaErrorIllegalAddress" in refusal(lambda: backend.zeros((1,)))
    assert backend.describe().startswith("GPU 0: Stand-in")


@pytest.mark.parametrize("gpu", [-1, 4, 2**70])
def test_invalid_gpu(gpu):
    assert refusal(lambda: CudaBackend(gpu)) == f"Invalid GPU ID {gpu} (There are 4 GPUs on this machine)"


def test_a_library_error_names_the_call(monkeypatch):
    monkeypatch.setattr(fake_libraries, "cudnnPoolingForward", lambda *_: 5000)
    message = refusal(lambda: training(CudaBackend(), CASES["other pools"]))
    assert "cudnnPoolingForward failed: CUDNN_STATUS_EXECUTION_FAILED" in message


def test_out_of_memory_suggests_a_smaller_batch(machine):
    backend = CudaBackend()
    machine.total_bytes -= machine.free_bytes - 1000
    assert backend.available_bytes() == 1000
    assert "smaller batch_size" in refusal(lambda: backend.zeros((1000,)))


def test_a_batch_past_32_bits_is_refused():
    assert "at most 186,413 " in refusal(lambda: CudaBackend().activation(200_000, (20, 24, 24)))


def test_the_gradient_before_a_pool_is_refused_past_32_bits_too(monkeypatch):
    monkeypatch.setattr(binding, "MAX_VALUES", 1000)
    case = Case("conv4x1,pool2", (1, 8, 8), batch=5)  # the pool has 320 outputs, and 1,280 inputs
    assert "use at most 3 " in refusal(lambda: training(CudaBackend(), case))


@pytest.mark.parametrize("layers", ["conv1x3same,conv1x3same,conv1x3same", "conv8x1,conv2x5s2same,pool2"])
def test_the_estimate_of_memory_covers_tables_and_patches(machine, layers):
    def held(batch):
        gc.collect()
        backend = CudaBackend(capture=False)
        case, free = Case(f"{layers},gap", (1, 64, 64), batch=batch), machine.free_bytes
        context, _ = training(backend, case)
        return free - machine.free_bytes - context.feed.images.nbytes

    model = Model.build(f"{layers},gap", (1, 64, 64), 10)
    assert 0 < (held(6) - held(2)) / 4 < bytes_per_image(match_ops(model, CudaBackend.patterns))


def test_other_errors_pass_through():
    with pytest.raises(RuntimeError, match="MPI"), CudaBackend().running():
        raise RuntimeError("MPI")


def test_importing_the_back_end_leaves_cupy_alone():
    code = (
        "import sys, lenet_cli.backends.cuda.backend as b; assert b.CudaBackend.patterns; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"cupy", "cuda.pathfinder"} & set(modules.split())


def test_sums_over_a_channel_fill_a_large_card(machine):
    """An H100 has 132 multiprocessors."""
    context, chunk = training(CudaBackend(), Case("conv4x1,relu,bn,gap", (1, 32, 32), batch=64))
    context.train(chunk[:1])
    summing = (
        "sum_channels",
        "normalise_sums",
        "normalise",
        "normalise_backward_sums",
        "normalise_backward",
    )
    assert min(machine.blocks[name] for name in summing) >= 132


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (64, 20, 12, 12), (512, 1, 224, 224), (9, 5000, 33, 7)])
def test_one_block_can_add_the_parts_of_a_channel(shape):
    cut = sums.Parts.of(np.broadcast_to(0, shape))
    (batch, _, area, span), parts = cut, cut.per_channel
    assert (parts - 1) * span < batch * area <= parts * span and parts <= sources.THREADS


def test_more_images_than_cudnn_pools_at_once():
    def step(backend):
        context, chunk = training(backend, Case("conv1x1,avgpool2", (1, 2, 2), classes=2, batch=65_540))
        return context.train(chunk[:1]), backend.read(context.state.gradient)

    for found, expected in zip(step(CudaBackend()), step(Backend(np.float64)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)


def test_the_next_chunk_is_made_before_the_host_waits_for_the_card(machine, monkeypatch):
    flags = {"data_dir": str(ROOT / "data" / "tiny"), "model": "dense4", "iterations": 3, "augment": True}
    trainer, make = StepRunner(set_up(flags, Ranks()), CudaBackend(), Ranks()), Chunks.make
    monkeypatch.setattr(Chunks, "make", lambda *given: machine.host_calls.append("make") or make(*given))
    monkeypatch.setattr("lenet_cli.training.steps.CHUNK_SECONDS", 0)  # a step in each chunk
    machine.host_calls.clear()
    for _ in range(3):
        trainer.take_steps(3)
    calls = " ".join(machine.host_calls)
    assert (calls.count("make"), calls.count("graph make copy")) == (3, 2)
