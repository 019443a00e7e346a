"""Faults planted in the back end, each of which the stand-in must catch."""

import numpy as np
import pytest

from lenet_cli.backends.cuda import calls, device, linear
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.cuda.branches import Branch, Branches
from lenet_cli.backends.cuda.device import Device
from lenet_cli.backends.cuda.libraries import Libraries
from lenet_cli.system.errors import LenetError
from tests.cuda.standin import plant
from tests.cuda.standin.machine import Fault
from tests.support.conformance import Case, assert_conforms

pytestmark = [pytest.mark.without_gpu, pytest.mark.usefixtures("machine")]

# The square layers make a transposed product a matter of values, not of sizes.
CASE = Case("conv3x3,pool2,conv2x3same,avgpool1,dense8,dense8,relu", (1, 8, 8))
FFT_CASE = Case("conv32x7same", (32, 2, 3), batch=2)


@pytest.fixture(autouse=True)
def with_cublas(monkeypatch):
    monkeypatch.setattr(linear, "_LARGE_PRODUCT", 1)


def assert_caught(match, error=Fault, case=CASE):
    with pytest.raises(error, match=match):
        assert_conforms(CudaBackend(), case)


def plant_in_calls(monkeypatch, name, change):
    """`change` takes the arguments of a library call and returns others."""
    call = Libraries.call

    def changed(self, called, *arguments):
        call(self, called, *(change(*arguments) if called == name else arguments))

    monkeypatch.setattr(Libraries, "call", changed)


def test_the_case_passes_with_nothing_planted():
    assert_conforms(CudaBackend(), CASE)


def test_a_transposed_product(monkeypatch):
    product = calls.product

    def transposed(device, a, b, c, *, turn_a=False, turn_b=False):
        return product(device, a, b, c, turn_a=turn_a, turn_b=turn_b or b.shape == (8, 8))

    monkeypatch.setattr(calls, "product", transposed)
    assert_caught("gradient is off", AssertionError)


def test_a_rate_frozen_into_the_graph(monkeypatch):
    """The host passes each step's rate as a scalar: right when it launches every step, wrong in a graph."""
    plant(monkeypatch, "step_rate = row[0]", "step_rate = clip_norm")  # which the case leaves unused
    kernel = Device.kernel

    advancing = []

    def with_scalar_rate(self, name, threads, *arguments, **constants):
        if name == "advance":
            advancing[:] = (each._values for each in arguments)
        if name != "update":
            return kernel(self, name, threads, *arguments, **constants)
        (coefficients, _, cursor), before, after = advancing, arguments[:6], arguments[7:]
        return lambda: kernel(self, name, threads, *before, coefficients[cursor[0] - 1, 0], *after)()

    monkeypatch.setattr(Device, "kernel", with_scalar_rate)
    assert_conforms(CudaBackend(capture=False), CASE)
    assert_caught("later losses is off", AssertionError)


@pytest.mark.parametrize("narrow", [np.uint32, np.float32])
def test_a_64_bit_scalar(monkeypatch, narrow):
    convert = device._kernel_argument

    def widened(value):
        return value if isinstance(convert(value), narrow) else convert(value)

    monkeypatch.setattr(device, "_kernel_argument", widened)
    assert_caught("wrong type")


@pytest.mark.parametrize("setter", ["cudnnSetStream", "cublasSetStream_v2"])
def test_a_handle_on_the_wrong_stream(monkeypatch, setter):
    plant_in_calls(monkeypatch, setter, lambda handle, _: (handle, None))
    assert_caught("another stream")


def test_a_handle_that_leaves_the_stream_for_the_capture(monkeypatch):
    captured = CudaBackend._captured

    def escaping(self, run):
        self.device.libraries.call("cudnnSetStream", self.device.cudnn, None)
        return captured(self, run)

    monkeypatch.setattr(CudaBackend, "_captured", escaping)
    assert_caught("escapes the graph")


def test_swapped_pooling_arguments(monkeypatch):
    plant_in_calls(monkeypatch, "cudnnPoolingBackward", lambda *a: (*a[:3], *a[5:7], *a[3:5], *a[7:]))
    assert_caught("conv1 gradient is off", AssertionError)


def test_a_branch_that_is_never_joined(monkeypatch):
    monkeypatch.setattr(Branches, "join", lambda _: None)
    assert_caught("a branch")


def test_an_update_that_does_not_wait_for_the_branches(monkeypatch):
    update = CudaBackend.update

    def impatient(*arguments):
        ((name, (advance, _, call)),) = update(*arguments)
        return [device.NamedCalls(name, [advance, call])]

    monkeypatch.setattr(CudaBackend, "update", impatient)
    assert_caught("update races with a branch")


def test_scratch_memory_that_two_streams_share(monkeypatch):
    backend = CudaBackend()
    for branch in backend.device.branches._all:
        branch.scratch = backend.device.scratch
    with pytest.raises(Fault, match="multiply races with a branch"):
        assert_conforms(backend, Case("lenet", (1, 28, 28), batch=32))


def test_a_branch_that_does_not_wait_for_the_main_stream(monkeypatch):
    def fork(self, kernels):
        def start():
            with self._stream:
                device.NamedCalls("", kernels).run()

        return start

    monkeypatch.setattr(Branch, "fork", fork)
    assert_caught("nothing orders it")


def test_tf32(monkeypatch):
    plant_in_calls(monkeypatch, "cudnnSetConvolutionMathType", lambda descriptor, _: (descriptor, 0))
    assert_caught("TF32", case=FFT_CASE)


def test_a_misaligned_filter(monkeypatch):
    monkeypatch.setattr(linear, "_by_fft", lambda *arguments: [calls.weight_gradient_by_fft(*arguments)])
    assert_caught("misaligned", case=Case("conv33x1,conv32x7same", (1, 2, 3), batch=2))


def test_a_graph_that_outlives_its_arrays(monkeypatch):
    captured = CudaBackend._captured

    def forgetful(self, run):
        replay = captured(self, run)
        replay.__defaults__ = (None,)
        return replay

    monkeypatch.setattr(CudaBackend, "_captured", forgetful)
    assert_caught("freed")


def test_the_wrong_gpu(monkeypatch):
    backend, _ = CudaBackend(1), CudaBackend(0)
    monkeypatch.setattr(Device, "current", lambda self, _: self.stream)
    with pytest.raises(Fault, match="another GPU"):
        assert_conforms(backend, CASE)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("if (i >= batch * channels * area) return;\n    float", "float", "wrote outside"),
        (
            "        __syncthreads();\n        if (step + 1",
            "if (step + 1",
            "outputs overflow",
        ),  # it reads poison
        ("sum = block_sum(sum);", "if (!threadIdx.x) sum = block_sum(sum);", "barriers"),
        ("& 0x80808080u", "& 0x00808080u", "outputs overflow"),
        ("sums[place] > value ||", "sums[place] < value ||", "is off"),
    ],
    ids=["overrun", "missing barrier", "divergent barrier", "padding that is read", "the wrong winner"],
)
def test_a_fault_in_a_kernel(monkeypatch, right, wrong, message):
    plant(monkeypatch, right, wrong)
    assert_caught(message, LenetError if "overflow" in message else AssertionError)
