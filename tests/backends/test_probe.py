"""Finding the card before any GPU library is installed."""

import subprocess
import sys
from pathlib import Path

import pytest

from lenet_cli.backends.choice import choose_backend
from lenet_cli.backends.cuda import probe

OLD_TOOL = 'case "$1" in *compute_cap) echo Field is not valid; exit 2;; *) echo {};; esac'


def run_as_script(script, **variables):
    if script:
        Path("nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        Path("nvidia-smi").chmod(0o755)
    command, variables = [sys.executable, "-S", probe.__file__], variables | {"PATH": str(Path.cwd())}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True)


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
        (OLD_TOOL.format("525.60.13"), "cuda12\n"),
    ],
)
def test_the_extra_that_fits(script, expected):
    assert run_as_script(script).stdout == expected


@pytest.mark.parametrize(
    ("count", "expected"), [("1", ""), ("1 // 0", "cuda13\n")], ids=["works", "is broken"]
)
def test_no_extra_is_advised_over_a_cupy_that_works(count, expected):
    Path("cupy.py").write_text(f"class cuda:\n class runtime:\n  getDeviceCount = lambda: {count}")
    done = run_as_script("echo '580.65.06, 7.5'", PYTHONPATH=str(Path.cwd()))
    assert done.stdout == expected and ("no extra is needed" in done.stderr) == (not expected)


def test_no_extra_fits_a_driver_before_cuda_12():
    done = run_as_script(OLD_TOOL.format("470.57.02"))
    assert not done.stdout and "470.57.02; update it to 525" in done.stderr


@pytest.mark.parametrize(
    ("visible", "expected"), [("", ""), ("-1", ""), ("NoDevFiles", ""), ("1,2", "cuda13\n")]
)
def test_hidden_cards_are_no_cards(visible, expected):
    assert run_as_script("echo '580.65.06, 9.0'", CUDA_VISIBLE_DEVICES=visible).stdout == expected


def test_a_run_with_hidden_cards_does_not_wait_for_nvidia_smi(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(probe, "_query", pytest.fail)
    assert choose_backend().name == "cpu"


@pytest.mark.parametrize(
    ("path", "text", "advice"),
    [
        ("etc/nv_tegra_release", "# R35 (release), REVISION: 4.1, GCID: 1", "JetPack 6.1 or later, for"),
        ("etc/nv_tegra_release", "# R36 (release), REVISION: 2.0, GCID: 1", "JetPack 6.1 or later, for"),
        ("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 1", "only cupy-cuda12x"),
        ("etc/nv_tegra_release", "# R38 (release), REVISION: 2.0, GCID: 1", "only cupy-cuda13x"),
        ("proc/device-tree/compatible", "nvidia,p3767-0005\0nvidia,tegra234\0", "not a GPU extra"),
    ],
)
def test_a_jetson_is_told_what_it_needs(monkeypatch, path, text, advice):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(text)
    monkeypatch.setattr(probe, "_ROOT", Path.cwd())
    monkeypatch.setattr(probe, "_query", lambda _: "[N/A], 8.7")
    card = probe.find_card()
    assert (card.has_card, card.extra) == (True, None) and "Jetson" in card.remark and advice in card.remark
