"""How the back end runs a step, and what it says when it cannot."""

import logging
import subprocess
import sys

import pytest

from lenet_cli.backends.cuda import device, libraries, probe
from lenet_cli.backends.cuda.backend import CudaBackend, device_count
from lenet_cli.backends.plain import Plain
from lenet_cli.system.errors import Exit, LenetError, install_command
from tests.cuda.standin import fake_cupy, fake_libraries
from tests.cuda.standin.machine import CUDARuntimeError
from tests.cuda.test_conformance import training
from tests.support.conformance import CASES, STEPS, assert_conforms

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
    assert len(machine.launched) == 27 * STEPS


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


def test_convolutions_run_when_cudnn_suggests_nothing(monkeypatch):
    monkeypatch.setattr(fake_libraries, "SUGGESTIONS", dict.fromkeys(fake_libraries.SUGGESTIONS, ()))
    assert_conforms(CudaBackend(), CASES["seven channels"])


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


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("driver", 0, "no NVIDIA driver"),
        ("driver", 11080, "supports CUDA 11.8 and this CuPy needs 13"),
        ("driver", 12040, install_command("cuda12")),
        ("gpus", 0, "no CUDA-capable device"),
    ],
    ids=["no driver", "old driver", "driver for the other extra", "no card"],
)
def test_an_unusable_machine(machine, setting, value, words):
    assert device_count() == 4
    setattr(machine, setting, value)
    assert words in refusal()
    assert device_count() == 0


@pytest.mark.parametrize("extra", ["cuda12", "cuda13", None])
def test_a_missing_extra(monkeypatch, extra):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(device, "suitable_extra", lambda: extra)
    assert refusal().endswith(install_command(extra or "cuda13"))
    assert device_count() == 0


def test_a_missing_library(monkeypatch):
    def missing(name):
        raise OSError(f"lib{name}.so: cannot open\nshared object file")

    monkeypatch.setattr(libraries, "load", missing)
    monkeypatch.setattr(device, "suitable_extra", lambda: "cuda12")
    assert "libcublas.so" in refusal() and install_command("cuda12") in refusal()


def test_a_library_error_names_the_call(monkeypatch):
    monkeypatch.setattr(fake_libraries, "cudnnSoftmaxForward", lambda *_: 5000)
    message = refusal(lambda: training(CudaBackend(), CASES["one image"]))
    assert "cudnnSoftmaxForward failed: CUDNN_STATUS_EXECUTION_FAILED" in message


def test_out_of_memory_suggests_a_smaller_batch(machine):
    backend, machine.free_bytes = CudaBackend(), 1000
    assert backend.available_bytes() == 1000
    assert "smaller --batch_size" in refusal(lambda: backend.zeros((1000,)))


def test_a_batch_past_32_bits_is_refused():
    assert "at most 186,413 " in refusal(lambda: CudaBackend().activation(200_000, (20, 24, 24)))


def test_other_errors_pass_through():
    with pytest.raises(RuntimeError, match="MPI"), CudaBackend().running():
        raise RuntimeError("MPI")


def test_importing_the_back_end_leaves_cupy_alone():
    code = (
        "import sys, lenet_cli.backends.cuda.backend as b; assert b.CudaBackend.patterns; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"cupy", "cuda.pathfinder"} & set(modules.split())


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (None, ""),
        ("echo No devices were found; exit 6", ""),
        ("echo 'NVML library version: 580.65'; exit 18", ""),
        ("echo '580.65.06, 9.0'", "cuda13\n"),
        ("echo '590.44, 12.0'; echo '590.44, 7.5'", "cuda13\n"),
        ("echo '580.65.06, 9.0'; echo '580.65.06, 7.0'", "cuda12\n"),
        ("echo '575.57.08, 9.0'", "cuda12\n"),
        ('case "$1" in *compute_cap) echo Field is not valid; exit 2;; *) echo 470.57.02;; esac', "cuda12\n"),
    ],
)
def test_the_probe_as_a_script(tmp_path, script, expected):
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    command = [sys.executable, "-S", probe.__file__]
    result = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True, check=True)
    assert result.stdout == expected
