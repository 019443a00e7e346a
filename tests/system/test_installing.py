"""Making the environment, and the advice for adding to it."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra, install_command
from tests.support.commands import ROOT


def make(python):
    shutil.copy(ROOT / "Makefile", ".")
    command = ["make", f"PYTHON={python}", "VENV=.venv", ".venv/made"]
    return subprocess.run(command, capture_output=True, text=True)


def script(text):
    Path("python").write_text(f"#!/bin/sh\n{text}\n")
    Path("python").chmod(0o755)
    return "./python"


def test_an_old_python_is_refused_before_anything_is_made():
    old = script(f'exec {sys.executable} -c "import sys; sys.version_info = (3, 9); $2"')
    for python in (old, "absent"):
        done = make(python)
        assert done.returncode and "3.11 or later" in done.stderr and not Path(".venv").exists()


def test_a_half_made_environment_is_made_again_and_a_whole_one_is_kept():
    without_ensurepip = script(f'[ "$1" = -m ] || exit 0; {sys.executable} "$@" --without-pip; exit 1')
    assert make(without_ensurepip).returncode and Path(".venv/bin/python").exists()
    Path(".venv/with-dev").touch()
    assert make(".venv/bin/python").returncode == 0 and Path(".venv/bin/pip").exists()
    made = Path(".venv/made").stat().st_mtime_ns
    assert not Path(".venv/with-dev").exists()
    assert make("absent").returncode == 0 and Path(".venv/made").stat().st_mtime_ns == made


def test_a_dead_python_is_replaced():
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/python").symlink_to("gone")
    assert make(script(f'[ "$1" = -m ] || exit 0; {sys.executable} "$@" --without-pip')).returncode == 0
    assert Path(".venv/bin/python").samefile(sys.executable)


def test_make_train_goes_on_without_an_extra_that_cannot_be_installed():
    shutil.copy(ROOT / "Makefile", ".")
    Path("pyproject.toml").touch()
    Path(".venv/bin").mkdir(parents=True)
    for name, text in {
        "python": 'case "$*" in *probe.py) echo cuda13;; *cuda13*) exit 1;; esac',
        "lenet-train": "echo trained",
    }.items():
        shutil.move(script(text), f".venv/bin/{name}")
    done = subprocess.run(["make", "train"], env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.returncode == 0 and "trained" in done.stdout and "cuda13 extra could not be" in done.stderr


@pytest.mark.parametrize(("machine", "newest"), [("x86_64", False), ("arm64", True)])
def test_an_intel_mac_gets_an_llvmlite_that_has_wheels(machine, newest):
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    limits = [
        each.specifier
        for each in wanted
        if each.name == "llvmlite" and (not each.marker or each.marker.evaluate(mac))
    ]
    assert [all(version in each for each in limits) for version in ("0.45.1", "0.46")] == [True, newest]


def test_the_peers_stay_out_of_the_products_environment():
    shutil.copy(ROOT / "Makefile", ".")
    Path("pyproject.toml").touch()
    clean = {"PATH": os.environ["PATH"]}  # an outer make passes its variables on
    commands = subprocess.run(["make", "-n", "bench"], env=clean, capture_output=True, text=True).stdout
    assert re.search(r"\.venv-peers/bin/python -m pip install .*torch", commands) and ".venv/" not in commands


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("pipx_metadata.json", "pipx inject lenet-train 'onnx>=1.17'"),
        ("pyvenv.cfg", f"uv pip install --python {sys.executable} 'onnx>=1.17'"),
    ],
)
def test_the_advice_fits_the_installer(monkeypatch, marker, expected):
    Path("lenet-train").mkdir()
    Path("lenet-train", marker).write_text("home = /usr/bin\nuv = 0.9.0\n")
    monkeypatch.setattr(sys, "prefix", str(Path("lenet-train").resolve()))
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    assert install_command("onnx") == expected


def test_a_bare_checkout_names_the_wheels_of_the_right_cuda(monkeypatch):
    monkeypatch.setattr("importlib.metadata.requires", pytest.fail)
    assert install_command("cuda12", only=("nvidia-cublas",)).endswith("pip install nvidia-cublas-cu12")


def test_a_package_that_does_not_load_is_not_called_missing(monkeypatch):
    Path("damaged.py").write_text("import its_own_part")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(LenetError, match=r"installed but does not load .*its_own_part"):
        import_extra("damaged", "plot", "--plot")
    with pytest.raises(LenetError, match=r"the 'plot' extra; install it with: .*\[plot\]"):
        import_extra("absent.part", "plot", "--plot")
