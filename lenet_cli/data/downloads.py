"""The sets that --dataset names: MNIST comes with the package, and the others are fetched once."""

import logging
from pathlib import Path
from typing import NamedTuple

from lenet_cli.system.errors import LenetError
from lenet_cli.system.fetching import fetch_file
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import cache_folder

_PACKAGE = Path(__file__).resolve().parent.parent
_IN_WHEEL = _PACKAGE / "data" / "mnist"
BUNDLED_MNIST = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "data" / "mnist"

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)

log = logging.getLogger(__name__)


class Download(NamedTuple):
    """Where to fetch a named set."""

    mirrors: tuple[str, ...]  # addresses of folders, tried in this order
    sha256: tuple[str, ...]  # one for each file
    files: tuple[str, ...] = FILES


DOWNLOADS = {
    "fashion": Download(
        (
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        ),
        (
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    "kmnist": Download(
        ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/", "https://codh.rois.ac.jp/kmnist/dataset/kmnist/"),
        (
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
        ),
    ),
    "cifar10": Download(
        ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/"),
        ("c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",),
        ("cifar-10-binary.tar.gz",),
    ),
}
DATASETS = ("mnist", *DOWNLOADS)


def fetch(name: str, training: bool, test: bool) -> Path:
    """Return the folder or archive of a named set, after fetching and verifying the splits asked for."""
    if name == "mnist":
        log.info("Using the bundled MNIST")
        return BUNDLED_MNIST
    if name not in DOWNLOADS:
        raise LenetError(
            f"{flag('dataset')}: there is no set called {name!r}; choose from {', '.join(DATASETS)}"
        )
    folder = cache_folder() / name
    mirrors, checksums, files = DOWNLOADS[name]
    is_wanted = {"train": training, "t10k": test}  # by a file's prefix. Any other file holds both splits.
    wanted = [file for file in files if is_wanted.get(file.split("-")[0], True)]
    for index, file in enumerate(wanted):
        if failures := fetch_file(folder / file, checksums[files.index(file)], mirrors):
            raise LenetError(
                f"{flag('dataset', name)}: cannot fetch {file} ({'; '.join(failures)}). Download "
                f"{', '.join(wanted[index:])} from {mirrors[0]} on another machine, and put them in {folder}"
            )
    return folder if len(files) > 1 else folder / files[0]
