"""Finding files that are named as MNIST's are, in the folders where they usually lie."""

import re
from pathlib import Path

from lenet_cli.data.discovery.spellings import unwrapped
from lenet_cli.data.files import File, entries
from lenet_cli.data.names import words

_IDX_NAME = re.compile(r"(.*)\b(train|validation|test) (images|labels) idx")


def idx_prefix(name: str) -> str | None:
    """Return the words that name the set of an IDX file, or None if it is not named as MNIST's files are.

    They are `"emnist letters "` for `emnist-letters-train-images-idx3-ubyte`, and `""` for MNIST itself.
    """
    match = _IDX_NAME.fullmatch(" ".join(words(name)))
    return match[1] if match else None


def idx_files(folder: Path) -> list[File]:
    """Return the IDX files in a folder and in torchvision's `MNIST/raw`, without searching any further."""
    paths = _paths_in(folder)
    sets = [path for path in paths if path.name.lower().endswith("mnist") and path.is_dir()]
    if len(sets) > 1:  # such as MNIST/ and FashionMNIST/
        sets = [path for path in sets if path.name.lower() == "mnist"]
    for parent in (folder, *sets):
        for path in _paths_in(parent):
            if path.name.lower() == "raw" and path.is_dir():
                paths += _paths_in(path)
    return [File(unwrapped(path)) for path in paths if idx_prefix(path.name) is not None]


def has_mnist(folder: Path) -> bool:
    """Tell whether a folder has any file with one of MNIST's own names."""
    return any(idx_prefix(file.name) == "" for file in idx_files(folder))


def _paths_in(folder: Path) -> list[Path]:
    return [folder / each.name for each in entries(folder)]
