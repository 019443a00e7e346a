"""The `strangers` row of `make bench-presets`: how often images of classes that were left out are `unsure`.

Every network is cross-validated on its training images, so the scored images have no part in its limit.
"""

import itertools
import math
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import lenet_cli
from benchmarks import own_images, steps

MOST_PAIRS = 15
SETS_OF_DIGITS = 30
KNOWN_DIGITS, IMAGES_OF_A_DIGIT = 7, 7


def measured(folders, test_files, **flags):
    """Train on the folders. Return the error, and the unsure shares of known and of left-out classes."""
    with tempfile.TemporaryDirectory() as data:
        for folder in folders:
            Path(data, folder.name).symlink_to(folder)
        network = lenet_cli.train(data_dir=data, random_seed=1, **flags).network
    answers = network.classify(test_files)
    labels = np.array([file.parent.name for file in test_files])
    is_known = np.isin(labels, [folder.name for folder in folders])
    is_wrong = labels != [str(answer.label) for answer in answers]
    is_unsure = np.array([answer.unsure for answer in answers])
    return is_wrong[is_known].mean(), is_unsure[is_known].mean(), is_unsure[~is_known].mean()


def photos(name):
    """Leave out pairs of classes in turn: all of them, or an even selection."""
    folders = sorted(path for path in (own_images.folder_of(name) / "train").iterdir() if path.is_dir())
    test_files = sorted(own_images.test_folder(name).glob("*/*"))
    choices = list(itertools.combinations(folders, len(folders) - 2))
    stride = math.ceil(len(choices) / MOST_PAIRS)
    return [measured(known, test_files) for known in choices[::stride]]


def clothes_among_flowers():
    """Return the unsure share of photos that are far from every class."""
    network = lenet_cli.train(data_dir=own_images.folder_of("flowers") / "train", random_seed=1).network
    return network.unsure(own_images.test_folder("clothes")).mean()


def digits(**flags):
    """Train on a few enlarged pictures of seven digits. Those of the other three are the strangers."""
    images, labels, *_ = steps.mnist()["train"]
    for seed in range(SETS_OF_DIGITS):
        random = np.random.default_rng(seed)
        with tempfile.TemporaryDirectory() as top:
            for digit in range(10):
                chosen = random.choice(np.flatnonzero(labels == digit), IMAGES_OF_A_DIGIT + 20, replace=False)
                for place, index in enumerate(chosen):
                    folder = Path(top, "train" if place < IMAGES_OF_A_DIGIT else "test", str(digit))
                    folder.mkdir(parents=True, exist_ok=True)
                    picture = Image.fromarray(~images[index, 0]).resize((112, 112), Image.Resampling.BICUBIC)
                    picture.save(folder / f"{place}.png")
            known = [Path(top, "train", str(digit)) for digit in random.permutation(10)[:KNOWN_DIGITS]]
            yield measured(known, sorted(Path(top).glob("test/*/*")), **flags)


def describe(name, runs):
    error, known, strangers = np.mean(list(runs), axis=0)
    return (
        f"  {name}: {error:.1%} error; unsure are {strangers:.0%} of strangers and {known:.1%} of the known"
    )


def main():
    print("strangers:")
    print(describe("digits", digits()), flush=True)
    print(describe("digits with photos_best", digits(preset="photos_best")), flush=True)
    try:
        for name in ("flowers", "clothes", "steel"):
            print(describe(name, photos(name)), flush=True)
        print(f"  clothes, shown to the network for flowers: {clothes_among_flowers():.0%} unsure")
    except own_images.Missing as error:
        print(f"  photos: skipped; {error}")
