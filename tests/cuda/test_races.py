"""Our kernels under ThreadSanitizer, with all blocks at once."""

import os
import subprocess
import sys

import pytest

from lenet_cli.backends.cuda.sources import kernel_files
from tests.support.commands import ROOT
from tests.support.conformance import ADAMW, EDITS, Case

pytestmark = pytest.mark.without_gpu

CASES = {
    "all layers": Case(
        "conv2x3same,relu,pool2,res2s2,dw3same,ln,gelu,pool2,relu,dropout0.3,gap,dense5,relu",
        (1, 8, 8),
        classes=3,
        optimizer=ADAMW,
        augment=True,
        edits=EDITS,
    ),
    "features": Case("dense3", (2, 1, 1), classes=3),
}


def under_the_sanitizer(*arguments):
    library = subprocess.check_output(["g++", "-print-file-name=libtsan.so"], text=True).strip()
    # The compiler that it starts must not inherit the sanitizer.
    code = "import os, sys\ndel os.environ['LD_PRELOAD']\nfrom tests.cuda.standin import racing\n"
    code += "racing.main(*sys.argv[1:])"
    variables = os.environ | {"LD_PRELOAD": library, "TSAN_OPTIONS": "halt_on_error=1"}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=300)


def test_no_kernel_has_a_race():
    in_several_blocks = set()
    for name in CASES:
        done = under_the_sanitizer(name)
        assert done.returncode == 0, done.stderr
        in_several_blocks |= {each.split(":")[0] for each in done.stdout.split() if not each.endswith(":1")}
    assert in_several_blocks == set(kernel_files()) - {"advance"}  # which is one thread


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("values[threadIdx.x] = value;\n    __syncthreads();", "values[threadIdx.x] = value;"),
        ("squares[blockIdx.x] = sum", "squares[0] = sum"),
        ("__syncthreads();  // the sums take the place of the panels", ""),
    ],
    ids=["a missing barrier", "two blocks write one place", "a tile stored early"],
)
def test_a_planted_race_is_caught(right, wrong):
    assert "ThreadSanitizer: data race" in under_the_sanitizer("all layers", right, wrong).stderr
