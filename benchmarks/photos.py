"""--preset=photos beside a PyTorch script, and its memory."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli.storage.resnet import PUBLISHED


def write_photos(folder, counts):
    """Five classes of 500x375 JPEG files, about as detailed as photos."""
    random = np.random.default_rng(0)
    for part, count in counts.items():
        for number in range(count):
            (place := Path(folder, part, f"class {number % 5}")).mkdir(parents=True, exist_ok=True)
            blobs = Image.fromarray(random.integers(0, 256, (60, 80, 3), np.uint8))
            blobs.resize((500, 375), Image.Resampling.BILINEAR).save(place / f"{number}.jpg")


def ours(folder):
    return steps.command("--preset=photos", "--backend=cpu", f"--data_dir={folder}")


def whole_command(folder):
    script = [sys.executable, steps.ROOT / "benchmarks" / "pytorch_photos.py", PUBLISHED.fetch(), folder]
    contenders = {
        "ours": lambda: ours(folder),
        "PyTorch": lambda: subprocess.run(script, check=True, capture_output=True),
    }
    seconds = alternate(contenders, 3)
    print(f"The whole command, PyTorch over ours  {compared(seconds['PyTorch'], seconds['ours'], unit=1)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not (photos := os.environ.get("PHOTOS")):
            write_photos(photos := scratch, {"train": 350, "val": 250})
        whole_command(Path(photos).absolute())
        shutil.rmtree(scratch)
        write_photos(scratch, {"train": 3600})
        run = ours(scratch)
        print(f"3,600 photos  {run['seconds']:.0f} s, {run['megabytes']:.0f} MB")
