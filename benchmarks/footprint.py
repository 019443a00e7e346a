"""Start-up times and peak memory of the whole command."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import steps


def measure(folder, *flags, repeats=1):
    """Median seconds, and peak megabytes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(
            [*steps.COMMAND, *flags],
            cwd=folder,
            env=os.environ | {"LENET_KERNEL_CACHE": f"{folder}/kernels"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        assert status == 0, flags
    return f"{statistics.median(times):6.2f} s {usage.ru_maxrss / 1e3:6.0f} MB"


def write_inputs(folder):
    training = steps.mnist()["train"]
    np.savez(
        Path(folder, "tenfold.npz"), x=np.tile(training.images, (10, 1, 1, 1)), y=np.tile(training.labels, 10)
    )
    np.savetxt(
        Path(folder, "kaggle.csv"),
        np.column_stack([training.labels[:42000], training.images[:42000].reshape(42000, -1)]),
        *("%d", ","),
    )
    Image.fromarray(255 - training.images[0, 0]).resize((1500, 2000)).convert("RGB").save(
        Path(folder, "photo.jpg")
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        one_step = "--backend=cpu", "--iterations=1"
        print("--help                              ", measure(scratch, "--help", repeats=7))
        print("One step and the test, first compile", measure(scratch, *one_step))
        print("One step, warm                      ", measure(scratch, *one_step, "--classify=0", repeats=5))
        print("The default run                     ", measure(scratch, "--backend=cpu", "--save_data"))
        print("check                               ", measure(scratch, "check"))
        # In a child, because a process's peak memory passes to those that it starts.
        if not (child := os.fork()):
            write_inputs(scratch)
            os._exit(0)
        os.waitpid(child, 0)
        for title, name in (
            ("ten times MNIST (470 MB)", "tenfold.npz"),
            ("a CSV of 42,000 rows", "kaggle.csv"),
        ):
            print(
                f"One step, {title:26}", measure(scratch, *one_step, "--classify=0", f"--train_images={name}")
            )
        print("predict, one photo of 3 megapixels  ", measure(scratch, "predict", "photo.jpg", repeats=5))
