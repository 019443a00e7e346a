"""In an environment with Colab's packages, to which `make test-cuda` has added ours with `pip install .`"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.commands import ROOT

PINS = dict(re.findall(r"(?m)^(\S+)==([\d.]+)$", Path(__file__).with_name("packages.txt").read_text()))
NUMBA = "import numba, numpy\nassert numba.njit(lambda x: x.sum())(numpy.ones(5)) == 5\n"
OURS = (
    "import lenet_cli\n"
    "assert lenet_cli.train(preset='sprint', backend='cpu', random_seed=1).test_error < 0.012\n"
)


@pytest.fixture(autouse=True)
def own_temporary_folder(monkeypatch):
    """Remove what the notebook unpacks and installs. It leaves that behind, for the user's later cells."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield


def python(*arguments, folder=".", **variables):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_installing_has_changed_none_of_them():
    assert len(PINS) == 5 and {name: version(name) for name in PINS} == PINS
    python("-m", "pip", "check")


@pytest.mark.parametrize("code", [NUMBA + OURS + NUMBA, OURS + NUMBA], ids=["numba first", "we first"])
def test_we_compile_in_one_process_with_numba(code):
    python("-c", code, LENET_KERNEL_CACHE="empty", PYTHONPATH=str(ROOT))


def test_the_self_test_and_the_gpu_tools_run_from_the_checkout():
    report = json.loads(python("-m", "lenet_cli", "check", "--json", folder=ROOT))
    assert report["passed"] and report["versions"]["llvmlite"] == PINS["llvmlite"]
    assert "extra" not in report["backends"][2]["detail"]
    assert "extra" not in python("-m", "benchmarks.gpu", folder=ROOT)
    assert "test_conforms" in python(
        "-m", "pytest", "tests/cuda", "--real-gpu", "--collect-only", "-q", folder=ROOT
    )


def test_the_notebook_finds_the_project():
    def found(source=""):
        exec(nbformat.read(ROOT / "examples" / "colab.ipynb", 4).cells[2].source, names := {"SOURCE": source})
        return (names["checkout"] / "pyproject.toml").read_text()

    with pytest.raises(FileNotFoundError, match="upload it"):
        found()
    for age, name in enumerate(("lenet-train (2)", "lenet-train", "lenet-train (1)")):
        with zipfile.ZipFile(f"{name}.zip", "w") as archive:
            for path in ("__MACOSX/main/lenet_cli/._a", "main/lenet_cli/__init__.py", "main/pyproject.toml"):
                archive.writestr(path, name)
        os.utime(f"{name}.zip", (0, 9 - age))
    assert found() == "lenet-train (2)"
    assert found(ROOT.as_uri()).startswith("[build-system]") and found(str(ROOT)).startswith("[build-system]")


def test_the_notebook_goes_from_an_upload_to_a_report():
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    for name in files:
        Path("made/lenet-train-main", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("made/lenet-train-main", name))
    shutil.make_archive("lenet-train-main", "zip", "made")
    shutil.rmtree("made")
    before = python("-m", "pip", "freeze")
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "colab.ipynb", 4), timeout=500).execute()
    report = "".join(output["text"] for output in notebook.cells[-1].outputs)
    assert re.findall(r"exit status (\d+)", report) == ["0"] * 4 and "cpu: passed" in report
    original, preset = map(float, re.findall(r"result: ([\d.]+)% error", report))
    assert original == pytest.approx(8.72, abs=0.15) and preset < 1
    assert f"cupy-cuda12x {PINS['cupy-cuda12x']}" in report and "benchmarks.gpu" in report
    assert python("-m", "pip", "freeze") == before
