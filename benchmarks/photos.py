"""The photo presets beside a PyTorch script, and their memory."""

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
from lenet_cli.config.presets import PRESETS
from lenet_cli.system.paths import CACHE_VARIABLE, cache_folder
from lenet_cli.transfer.pretrained import PRETRAINED


def write_photos(folder, counts):
    """Five classes of 500x375 JPEG files, about as detailed as photos."""
    random = np.random.default_rng(0)
    for part, count in counts.items():
        for number in range(count):
            (place := Path(folder, part, f"class {number % 5}")).mkdir(parents=True, exist_ok=True)
            blobs = Image.fromarray(random.integers(0, 256, (60, 80, 3), np.uint8))
            blobs.resize((500, 375), Image.Resampling.BILINEAR).save(place / f"{number}.jpg")


def ours(folder, preset, has_features=False):
    """With compiled kernels; and unless it `has_features` from the run before, with none of those."""
    if not has_features:
        shutil.rmtree(cache_folder() / "features", ignore_errors=True)
    return steps.command(f"--preset={preset}", "--backend=cpu", f"--data_dir={folder}")


def whole_command(folder, preset):
    row = PRETRAINED[PRESETS[preset]["init_from"]]
    script = [
        sys.executable,
        steps.ROOT / "benchmarks" / "pytorch_photos.py",
        row.file.fetch(),
        folder,
        str(row.side),
    ]
    contenders = {
        "ours": lambda: ours(folder, preset),
        "a second run": lambda: ours(folder, preset, has_features=True),
        "PyTorch": lambda: subprocess.run(script, check=True, capture_output=True),
    }
    seconds = alternate(contenders, 5)
    for name in ("ours", "a second run"):
        print(f"{preset:14}{f'PyTorch over {name}':28}{compared(seconds['PyTorch'], seconds[name], unit=1)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ[CACHE_VARIABLE] = f"{scratch}/cache"
        if not (photos := os.environ.get("PHOTOS")):
            write_photos(photos := f"{scratch}/few", {"train": 350, "val": 250})
        for preset in ("photos_best", "photos", "photos_small"):
            whole_command(Path(photos).absolute(), preset)
        write_photos(f"{scratch}/many", {"train": 20_000})
        for folder in (Path(photos).absolute(), f"{scratch}/many"):
            run = ours(folder, "photos_best")
            count = sum(path.is_file() for path in Path(folder).rglob("*"))
            print(f"photos_best on {count:,} photos: {run['seconds']:.0f} s, {run['megabytes']:.0f} MB")
