"""The row `no_flags` of `make bench-presets`: a run with no flags, beside the best of four presets.

The sets lie on both sides of the thresholds in config/recipes.py. Each has a test set of its own, so that all
runs are scored on the same images. `python -m benchmarks.no_flags NAME ...` takes only the named sets.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import own_images, steps
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.setup import set_up

PRESETS = "small", "fast", "cifar", "photos_best"  # `best` and `cifar_best` train for far longer
TEST_IMAGES = 1000


@functools.cache
def read(folder, **flags):
    """Return the training and the test images of a folder, each with its labels."""
    plan = set_up({"data_dir": str(folder), "preset": "small", **flags}, Ranks())
    return [(np.asarray(each.images), each.labels) for each in (plan.training, plan.test)]


def cifar(count):
    if not (folder := os.environ.get("CIFAR")):
        raise own_images.Missing("name the folder of the binary files, as in: make bench-presets CIFAR=DIR")
    (images, labels), (test_images, test_labels) = read(folder)
    return (images[:count], labels[:count]), (test_images[:TEST_IMAGES], test_labels[:TEST_IMAGES])


def digits(count):
    images, labels, *_ = steps.mnist()["train"]
    return (images[:count], labels[:count]), (images[-TEST_IMAGES:], labels[-TEST_IMAGES:])


def coloured_pairs(count):
    """Return two digits side by side, in random colours. The hundred pairs are the classes."""

    def made(images, labels):
        random = np.random.default_rng(0)
        ink = np.concatenate([images[0::2], images[1::2]], axis=3)[..., ::2, ::2] / 255
        dark, light = random.integers(0, 100, (2, 10_000, 3, 1, 1))[:, : len(ink)]
        return (dark + (255 - light - dark) * ink).astype(np.uint8), 10 * labels[0::2] + labels[1::2]

    training, test = digits(2 * count)
    return made(*training), made(*test)


def resized(name, side):
    def shrunk(image):
        return np.asarray(Image.fromarray(image.transpose(1, 2, 0)).resize((side, side))).transpose(2, 0, 1)

    parts = read(own_images.folder_of(name), image_size="128")
    return [(np.array([shrunk(image) for image in images]), labels) for images, labels in parts]


SETS = {
    **{f"cifar_{count}": functools.partial(cifar, count) for count in (50, 300, 2000, 49_999, 50_000)},
    **{f"digits_{count}": functools.partial(digits, count) for count in (500, 9999, 10_000)},
    **{f"pairs_{count}": functools.partial(coloured_pairs, count) for count in (9999, 10_000)},
    **{f"flowers_{side}": functools.partial(resized, "flowers", side) for side in (64, 65)},
    "clothes_32": functools.partial(resized, "clothes", 32),
    "meter": lambda: read(own_images.folder_of("meter")),
}


def report(name):
    (images, labels), (test_images, test_labels) = SETS[name]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "set.npz")
        np.savez(path, x_train=images, y_train=labels, x_test=test_images, y_test=test_labels)
        run = functools.partial(steps.command, f"--data_dir={path}", "--random_seed=1")
        chosen = run()
        errors = {preset: run(f"--preset={preset}")["test_error"] for preset in PRESETS}
    best, error = min(errors, key=errors.get), chosen["test_error"]
    is_near = round(error - errors[best], 6) <= max(0.02, errors[best] / 4)
    return (
        f"{error:6.1%} with {chosen['flags']['preset']:12}in {chosen['seconds']:4.0f} s; "
        f"{errors[best]:6.1%} with {best:12}{'near' if is_near else 'NOT NEAR'}"
    )


def main(names):
    for name in names or SETS:
        try:
            print(f"{name:14}{report(name)}", flush=True)
        except own_images.Missing as error:
            print(f"{name:14}skipped; {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
