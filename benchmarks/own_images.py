"""Rows of `make bench-presets` for runs with no flag but the data: is the network good, and its error true?

IMAGES names a folder that holds, at any depth, `tiles`, `flowers`, `clothes` and `steel`, each with `train`
and `test` or `val`; and `meter`, with a folder for each class.
"""

import os
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image

import lenet_cli
from benchmarks import number_reading, steps
from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.groups import with_groups
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.setup import set_up
from lenet_cli.training.testing import calibration_indices

SEEDS = range(1, 4)
BINS = 10


class Missing(Exception):
    """A row's data."""


def folder_of(name):
    found = Path(top).absolute().glob(f"**/{name}") if (top := os.environ.get("IMAGES")) else ()
    if not (innermost := max(found, key=lambda path: len(path.parts), default=None)):
        raise Missing(f"name a folder that holds {name}/, as in: make bench-presets IMAGES=DIR")
    return innermost


def test_folder(name):
    return next(path for each in ("test", "val") if (path := folder_of(name) / each).is_dir())


def trained(data, saved, seed=1):
    return steps.command(
        f"--data_dir={data}", f"--random_seed={seed}", "--save_data", f"--weights_dir={saved}"
    )


def calibration_error(confidence, is_right):
    """The expected calibration error, over bins of equal width."""
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def mean(values):
    return f"{statistics.mean(values):.1%}"


def photos(name):
    """Trained on the training folder alone, so that the test folder has no part in the calibration."""
    reported, true, calibration, unsure = [], [], [], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as saved:
            run = trained(folder_of(name) / "train", saved, seed)
            answers = steps.command("predict", test_folder(name), f"--weights_dir={saved}")
            if name == "steel":
                network, digits = lenet_cli.Network.load(saved), steps.mnist()["train"].images[:200, 0]
                unsure.append([network.unsure(each).mean() for each in (test_folder("flowers"), digits)])
        is_right = np.array([Path(each["file"]).parent.name == each["label"] for each in answers])
        reported.append(run["test_error"])
        true.append(1 - is_right.mean())
        calibration.append(calibration_error(np.array([each["confidence"] for each in answers]), is_right))
    strangers = "; of flowers {}, and of digits {}".format(*map(mean, np.transpose(unsure))) if unsure else ""
    return (
        f"{mean(reported)} reported and {mean(true)} on the test folder. "
        f"Calibration error {mean(calibration)}. "
        f"Unsure: {mean([float(each['unsure']) for each in answers])}{strangers}"
    )


def meter(_):
    runs = [steps.command(f"--data_dir={folder_of('meter')}", f"--random_seed={seed}") for seed in SEEDS]
    errors, seconds = ([run[each] for run in runs] for each in ("test_error", "seconds"))
    return f"{mean(errors)} in {statistics.median(seconds):.0f} s"


def by_lot(name):
    """Labels that are drawn by lot for each scene, so that any error below 50% is a leak or luck."""
    scenes, views = (200, 3) if name == "lot_copies" else (60, 10)
    errors = []
    for seed in range(6):
        random, digits = np.random.default_rng(seed), steps.mnist()["train"].images[seed * scenes :, 0]
        with tempfile.TemporaryDirectory() as folder:
            for digit in digits[:scenes]:
                (home := Path(folder, random.choice(["a", "b"]))).mkdir(exist_ok=True)
                for view in range(views):
                    if name == "lot_copies":
                        turned = Image.fromarray(digit).rotate(
                            random.uniform(-4, 4), Image.Resampling.BILINEAR
                        )
                        values = np.asarray(turned) * random.uniform(0.8, 1)
                    else:
                        values = np.roll(digit, view // 4, 1) + random.normal(0, 6, digit.shape)
                    place = random.bytes(8).hex() if name == "lot_copies" else len([*home.iterdir()])
                    Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(home / f"{place}.png")
            errors.append(steps.command(f"--data_dir={folder}", "--random_seed=1")["test_error"])
    return f"{mean(errors)}, the mean of {len(errors)} sets from {min(errors):.0%} to {max(errors):.0%}"


def digits(name):
    """MNIST's training set, or six sets of 500 of its images, as one table."""
    images, labels, *_ = steps.mnist()["train"]
    size, runs, true = len(labels) if name == "mnist_table" else 500, [], []
    for seed in range(1, 4 if size > 500 else 7):
        part = slice(start := seed * size % len(labels), start + size)
        with tempfile.TemporaryDirectory() as saved:
            rows = np.column_stack([labels[part], images[part].reshape(size, -1)])
            np.savetxt(table := Path(saved, "train.csv"), rows, "%d", ",")
            runs.append(trained(table, saved, seed))
            true.append(steps.command("evaluate", "--dataset=mnist", f"--weights_dir={saved}")["test_error"])
    reported, seconds = (statistics.mean(run[each] for run in runs) for each in ("test_error", "seconds"))
    return f"{reported:.2%} reported and {statistics.mean(true):.2%} on the official test, in {seconds:.0f} s"


def cifar_calibration(_):
    """On the test images that the temperature was not fitted to."""
    if not (folder := os.environ.get("CIFAR")):
        raise Missing("name the folder of the binary files, as in: make bench-presets CIFAR=DIR")
    with tempfile.TemporaryDirectory() as saved:
        run, network = trained(Path(folder).absolute(), saved), lenet_cli.Network.load(saved)
    test = set_up({"data_dir": folder, "iterations": 0}, Ranks()).test
    others = np.delete(np.arange(len(test)), calibration_indices(len(test), classes=10))
    rows = network.probabilities(test.images[others])
    error = calibration_error(rows.max(axis=1), rows.argmax(axis=1) == test.labels[others])
    return f"{run['test_error']:.1%} error with {run['flags']['preset']}; calibration error {error:.1%}"


def grouping(_):
    """The cost of finding look-alikes, among MNIST's digits in more and more positions."""
    images, labels, *_ = steps.mnist()["train"]
    costs = []
    for times in (1, 3, 10):
        many = np.concatenate([np.roll(images, divmod(each, 4), (2, 3)) for each in range(times)])
        dataset, began = Dataset(many, np.tile(labels, times)), time.perf_counter()
        tracemalloc.start()
        with_groups(dataset)
        peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
        costs.append(f"{len(many):,} images in {time.perf_counter() - began:.1f} s and {peak / 1e6:.0f} MB")
    return "; ".join(costs)


ROWS = {
    **dict.fromkeys(("tiles", "flowers", "clothes", "steel"), photos),
    "meter": meter,
    **dict.fromkeys(("lot_copies", "lot_patients"), by_lot),
    **dict.fromkeys(("mnist_table", "small_tables"), digits),
    "calibration_cifar": cifar_calibration,
    "grouping": grouping,
    "numbers": number_reading.report,
}


def report(name):
    try:
        return ROWS[name](name)
    except Missing as error:
        return f"skipped; {error}"
