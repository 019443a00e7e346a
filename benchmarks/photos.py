"""--preset=photos beside a PyTorch script, its frozen network beside ONNX Runtime, and its memory."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks import steps
from benchmarks.timing import alternate, compared, fastest
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.inference.scoring import class_probabilities
from lenet_cli.model.record import Record
from lenet_cli.storage.resnet import PUBLISHED, load_resnet
from lenet_cli.system.cores import usable_cores

IMAGES = 96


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


def frozen_network():
    """Our time includes folding and transforming the weights, and the peer's leaves its set-up out."""
    weights = load_resnet(PUBLISHED.fetch(), Record((3, 224, 224)))
    images = np.random.default_rng(0).integers(0, 256, (IMAGES, 3, 224, 224), np.uint8)
    settings, floats = onnxruntime.SessionOptions(), images.astype(np.float32) / 255
    settings.intra_op_num_threads = usable_cores()
    runtime = onnxruntime.InferenceSession(to_onnx(weights), settings, ["CPUExecutionProvider"])

    def in_onnx(size):
        return lambda: [
            runtime.run(None, {"images": floats[at : at + size]}) for at in range(0, IMAGES, size)
        ]

    peers = {f"ONNX Runtime by {size}": in_onnx(size) for size in (1, 8)}
    seconds = alternate({"ours": lambda: class_probabilities(weights, images, "cpu")} | peers, 5)
    peer = fastest(seconds, peers)
    each = (np.divide(seconds[name], IMAGES) for name in (peer, "ours"))
    print(f"ResNet-18, an image, {peer} over ours  {compared(*each)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not (photos := os.environ.get("PHOTOS")):
            write_photos(photos := scratch, {"train": 350, "val": 250})
        whole_command(Path(photos).absolute())
        shutil.rmtree(scratch)
        write_photos(scratch, {"train": 3600})
        run = ours(scratch)
        print(f"3,600 photos  {run['seconds']:.0f} s, {run['megabytes']:.0f} MB")
    frozen_network()  # last, because a process's peak memory passes to those that it starts
