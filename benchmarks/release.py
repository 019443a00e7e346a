"""Whole commands beside those of an earlier release, whose kernels Numba compiled."""

import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks import steps
from benchmarks.timing import alternate, compared

EARLIER = "a8d1b0c"


def command(source, kernels, *flags, cold=False):
    environment = os.environ | {"PYTHONPATH": str(source), "LENET_KERNEL_CACHE": str(kernels)}

    def run():
        if cold:
            shutil.rmtree(kernels, ignore_errors=True)
        words = [sys.executable, "-m", "lenet_cli", "--backend=cpu", *flags]
        subprocess.run(words, cwd=kernels.parent, env=environment, capture_output=True, check=True)

    return run


def report(title, above, below):
    print(f"{title:48}{compared(above, below, unit=1)}")


def compare(folder):
    sides = {"now": (steps.ROOT, folder / "now.kernels"), "then": (folder / EARLIER, folder / "then.kernels")}
    runs = {
        (name, cold): command(*side, "--iterations=1", cold=cold)
        for name, side in sides.items()
        for cold in (True, False)
    }
    seconds = alternate(runs, 3)
    now, then = (
        [a - b for a, b in zip(seconds[name, True], seconds[name, False], strict=True)] for name in sides
    )
    report(f"What a first run adds, over {EARLIER}'s", now, then)

    presets = {
        "now": command(*sides["now"], "--preset=sprint"),
        "then": command(*sides["then"], "--preset=fast"),
    }
    now, then = alternate(presets, 11).values()
    report(f"Time of {EARLIER}'s fast, over sprint's", then, now)


if __name__ == "__main__":
    archive = subprocess.run(["git", "archive", EARLIER], cwd=steps.ROOT, capture_output=True)
    if archive.returncode or not importlib.util.find_spec("numba"):
        print(f"Skipped: it needs Numba 0.68, and commit {EARLIER} in this clone.")
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(Path(scratch, EARLIER), filter="data")
        compare(Path(scratch))
