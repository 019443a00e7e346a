"""The `numbers` row of `make bench-presets`: the share of made photos that `predict` reads rightly.

It trains the `best` preset, unless WEIGHTS names a saved network.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import made_forms, made_photos, steps
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.setup import set_up

FONTS = "dejavu", "freefont", "lato", "liberation", "open-sans"  # of Debian's fonts-* packages
ODD_FONTS = "Italic", "Oblique", "Math", "Hairline", "Thin"


def sets(test, random):
    """Return, by name, pairs of the right answer and a picture that is made of the digits in `test`."""
    files = sorted(path for name in FONTS for path in Path("/usr/share/fonts/truetype", name).glob("*.ttf"))
    fonts = [path for path in files if not any(word in path.name for word in ODD_FONTS)] or [None]

    def written(shape, gaps=made_photos.GAPS):
        for rows in random.permutation(len(test))[: np.prod(shape)].reshape(shape):
            text = "\n".join("".join(map(str, row)) for row in test.labels[rows])
            yield text, made_photos.handwritten(test.images[rows, 0], random, gaps)

    def made_by(make, count, lengths):
        for length in random.choice(lengths, count):
            chosen = random.choice(len(test), length)
            yield "".join(map(str, test.labels[chosen])), make(test.images[chosen, 0], random)

    def cells(framed):
        for place, digit, _ in np.ndindex(len(fonts), 9, 3):
            yield str(digit + 1), made_photos.printed_cell(digit + 1, fonts[place], random, framed)

    def grids():
        for _ in range(100):
            digits = random.integers(1, 10, (9, 9)) * (random.random((9, 9)) < random.choice([0.35, 0.35, 1]))
            ink = made_photos.sudoku(digits, random.choice(fonts), random).rotate(
                random.uniform(-4, 4), made_photos.BICUBIC
            )
            yield None, made_photos.photographed(np.asarray(ink) / 255, 30, random, ["plain"])

    return {
        "four digits": written((2500, 1, 4)),
        "one digit": written((2500, 1, 1)),
        "three rows of three": written((200, 3, 3)),
        "two that touch": written((300, 1, 2), made_photos.TOUCHING),
        f"Sudoku cells in {len(fonts)} fonts": cells(framed=True),
        "the same without frames": cells(framed=False),
        "whole Sudokus": grids(),
        "slips beside a dark strip": made_by(made_forms.slip, 500, [1, 2, 3]),
        "forms with boxes": made_by(made_forms.boxes, 500, [2, 3, 4, 5, 6]),
        "a small digit in 12 megapixels": made_by(made_forms.large_photo, 100, [1]),
    }


def saved_as(picture, stem):
    """Save a picture, and return its path. A large one is a JPEG file, as it would be from a camera."""
    path = stem.with_suffix(".jpg" if picture.width * picture.height > 10**7 else ".png")
    picture.save(path, compress_level=1, quality=90)
    return path


def report(_):
    lines = []
    with tempfile.TemporaryDirectory() as saved:
        weights = f"--weights_dir={Path(os.environ.get('WEIGHTS', saved)).absolute()}"
        if "WEIGHTS" not in os.environ:
            steps.command("--preset=best", "--random_seed=1", "--save_data", weights)
        test = set_up({"dataset": "mnist", "iterations": 0}, Ranks()).test
        for name, pairs in sets(test, np.random.default_rng(1)).items():
            with tempfile.TemporaryDirectory() as folder:
                truths = {}
                for place, (truth, picture) in enumerate(pairs):
                    path = saved_as(picture, Path(folder, str(place)))
                    truths[str(path)] = truth
                answers = steps.command("predict", folder, weights)
            right, unsure = np.transpose(
                [(a["label"] == truths[a["file"]], bool(a["unsure"])) for a in answers]
            )
            lines.append(
                f"\n  {name}: {right.mean():.1%} of {len(right):,} right, {unsure.mean():.1%} unsure, "
                f"{(~right & ~unsure).mean():.1%} wrong and not unsure"
            )
    return "".join(lines)
