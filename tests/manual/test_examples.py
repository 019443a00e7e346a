"""The notebook, the README's commands and the code in the reference, as a reader would run them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

from tests.manual.pages import blocks
from tests.support.commands import COMMAND, ROOT, tiny


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_the_notebook():
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "lab.ipynb", 4), timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    errors = [float(each) for each in re.findall(r"error: ([\d.]+)%", text)]
    assert len(errors) == 2 and max(errors) < 2.5 and "reads 75" in text and "Epoch 1/1 |" in text
    assert (
        sum("image/png" in output.get("data", {}) for output in outputs) == 5 and Path("digits.html").exists()
    )


def test_the_commands_of_the_readme():
    images, labels = tiny("t10k")
    Image.fromarray(255 - np.hstack(images[:2])).resize((600, 300)).save("number.jpg")
    (session,) = blocks("README.md", "console")
    printed = ""
    for line in re.findall(r"^\$ lenet-train (.*)", session, re.MULTILINE):
        printed += subprocess.check_output([*COMMAND, *shlex.split(line, comments=True)], text=True)
    shown = re.sub(r"(?m)^\$ .*\n", "", session)
    assert (
        re.sub(r"[\d.]+", "N", printed) == re.sub(r"[\d.]+", "N", shown)
        and f"number.jpg: {labels[0]}{labels[1]} " in printed
    )
    Path("pets").symlink_to(ROOT / "data" / "tiny")
    for line in blocks("README.md", "sh")[1].splitlines()[1:]:  # the first has run above
        subprocess.run([*COMMAND, *shlex.split(line, comments=True)[1:]], check=True)
    assert Path("digits.html").exists()
    # The other is `make test`, which has run already.
    assert re.findall(r"^make \S+", blocks("README.md", "sh")[0], re.MULTILINE) == ["make train", "make test"]


def test_the_python_page():
    Image.fromarray(tiny()[0][0]).save("digit.jpg")
    subprocess.run([sys.executable, "-c", "\n".join(blocks("docs/python.md", "python"))], check=True)
    assert Path("weights/conv1.bin").exists()


def test_the_kernel_that_the_walkthrough_annotates_is_the_real_one():
    source = (ROOT / "lenet_cli/backends/cpu/ops/dense.py").read_text()
    for line in blocks("docs/step.md", "python")[-1].splitlines():
        assert line.partition("  #")[0] in source
