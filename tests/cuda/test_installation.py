"""What a first contact says about a driver or libraries that cannot be used."""

import re
import sys
from pathlib import Path

import pytest

from lenet_cli.backends.cuda import installation, libraries, probe
from lenet_cli.backends.cuda.backend import CudaBackend, device_count
from lenet_cli.system.extras import install_command
from tests.cuda.standin import fake_cupy, fake_libraries
from tests.cuda.test_backend import refusal

pytestmark = [pytest.mark.without_gpu, pytest.mark.usefixtures("machine")]


def raising(error):
    def fail(*_):
        raise error

    return fail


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


@pytest.mark.parametrize(
    ("listed", "extra"), [("575.5, 9.0", "cuda12"), ("580.6, 9.0", "cuda13"), ("", "cuda13")]
)
def test_a_missing_extra(monkeypatch, listed, extra):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(probe, "_query", lambda _: listed)
    assert refusal().endswith(install_command(extra))
    assert device_count() == 0


def test_a_hidden_card_still_chooses_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(probe, "_query", lambda _: "575.57.08, 7.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "hides every GPU" in refusal() and refusal().endswith(install_command("cuda12"))
    assert probe.find_card().driver == "575.57.08"


@pytest.mark.parametrize(
    ("cuda", "cudnn", "capability", "blamed"),
    [
        (13, 91900, 70, "CUDA 13"),
        (12, 91900, 60, "cuDNN from 9.11 on"),
        (12, 91002, 60, None),
        (12, 91900, 75, None),
    ],
)
def test_a_card_too_old_for_its_libraries(machine, monkeypatch, cuda, cudnn, capability, blamed):
    machine.capability = capability
    monkeypatch.setattr(fake_cupy.cupy.cuda.runtime, "runtimeGetVersion", lambda: 1000 * cuda)
    monkeypatch.setattr(installation, "_require_one_major", lambda *_: None)
    monkeypatch.setattr(fake_libraries, "cudnnGetVersion", lambda: cudnn, raising=False)
    if blamed:
        assert refusal().startswith(f"{blamed} has no code for this card (sm_{capability}); take a newer")
    else:
        assert f"(sm_{capability})" in CudaBackend().describe()


def test_a_cudnn_for_cuda_12_may_serve_13_if_it_has_its_own_cublas(monkeypatch):
    for name in ("cudnn/lib/libcudnn.so.9", "cublas/lib/libcublasLt.so.12"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    monkeypatch.setattr(fake_libraries.Library, "_name", "cudnn/lib/libcudnn.so.9", raising=False)
    monkeypatch.setattr(fake_libraries, "cudnnGetCudartVersion", lambda: 12090, raising=False)
    assert "Stand-in" in CudaBackend().describe()
    Path(name).unlink()
    assert "mixed" in refusal()


def test_a_missing_library(monkeypatch):
    monkeypatch.setattr(libraries, "load", raising(OSError("libcublas.so: cannot open\nshared object file")))
    monkeypatch.setattr(installation, "_absent_wheels", lambda: ["nvidia-cublas"])
    assert "libcublas.so" in refusal() and "cupy" not in refusal() and "extra" not in refusal()
    assert re.search(r"pip install '?nvidia-cublas[^ ]*$", refusal())


@pytest.mark.parametrize("part", ["import", "load", "compile"])
def test_another_failure_is_not_blamed_on_the_extra(monkeypatch, part):
    if part == "import":
        Path("cupy.py").write_text("raise ImportError('the true cause')")
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.delitem(sys.modules, "cupy")
    else:
        owner = libraries if part == "load" else fake_cupy.RawModule
        monkeypatch.setattr(owner, part, raising(OSError("the true cause")))
    assert "the true cause" in refusal() and "extra" not in refusal() and "pip" not in refusal()


@pytest.mark.parametrize(
    ("library", "owner", "function", "version"),
    [
        ("NVRTC", fake_cupy.cupy.cuda.nvrtc, "getVersion", (12, 9)),
        ("cuDNN", fake_libraries, "cudnnGetCudartVersion", 12090),
        ("cuBLAS", fake_libraries, "cublasGetCudartVersion", 12090),
    ],
)
def test_a_mix_of_versions_is_named(monkeypatch, library, owner, function, version):
    monkeypatch.setattr(owner, function, lambda: version, raising=False)
    assert f"mixed: CuPy is for CUDA 13, and the {library} that was found is for CUDA 12" in refusal()


def test_a_jetson_is_not_sent_to_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(probe, "_text", lambda _: "# R36 (release), REVISION: 4.3, GCID: 1")
    assert "Jetson" in refusal() and refusal().endswith("install only cupy-cuda12x")
