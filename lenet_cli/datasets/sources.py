"""From the data flags to a training set and a test set."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from lenet_cli.datasets import finding
from lenet_cli.datasets.classes import hold_out, relabel
from lenet_cli.datasets.dataset import Dataset, describe
from lenet_cli.datasets.downloads import BUNDLED_MNIST, fetch
from lenet_cli.datasets.files import format_of, naming_failures
from lenet_cli.datasets.finding import Part
from lenet_cli.datasets.formats import read_set
from lenet_cli.datasets.formats.idx import read_idx
from lenet_cli.datasets.formats.numpy_files import has_test_part
from lenet_cli.datasets.formats.tables import has_labels
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.weights import Preparation, Weights
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)

_NOT_HELD_OUT = (
    "the network's training held no part out, so if it saw this data the result means nothing; "
    "name a test set with --test_images"
)


@dataclass(frozen=True)
class Sources:
    """The data flags. None means that a flag was not given."""

    train_images: str | None = None
    train_labels: str | None = None
    test_images: str | None = None
    test_labels: str | None = None
    data_dir: str | None = None
    dataset: str | None = None


class _Files(NamedTuple):
    images: Path
    labels: Path | None


class _Target(NamedTuple):
    """What a set has to fit: the network, or the training set."""

    whose: str
    shape: Shape
    class_names: tuple[str, ...] | None
    preparation: Preparation


def load_data(
    sources: Sources,
    *,
    need_training: bool,
    need_test: bool,
    like: Weights | None = None,
    resuming: bool = False,
) -> tuple[Dataset | None, Dataset | None]:
    """The training set and the test set, each None unless needed. `like` is a network they must fit.

    When `resuming` its training, a part is held out exactly if one was before.
    """
    if not (need_training or need_test):
        return None, None
    with _as_test_data(not need_training):
        finder = _Finder(sources, need_training, need_test)
    if finder.folder == BUNDLED_MNIST and not sources.dataset:
        log.info("No data flags, and no MNIST files in the working folder: using the bundled MNIST")
    training = test = target = None
    if like:
        target = _Target("the network's", like.model.input_shape, like.class_names, like.preparation)
    with ThreadPoolExecutor(1) as pool:
        # zlib lets go of the GIL, so IDX test files are read meanwhile. Their errors wait their turn.
        found = pool.submit(lambda: finder.test() if need_test else None)
        early = pool.submit(lambda: _read_if_idx(found.result()))
        if need_training:
            training = _fit(_read(finder.training(), "train", target), "train", target)
            target = _Target(
                "the training images", training.shape, training.class_names, training.preparation
            )
        if training and resuming and like and like.held_out:
            training, test = hold_out(training)
        if need_test:
            with _as_test_data():
                if files := found.result():
                    test = _fit(early.result() or _read(files, "test", target), "test", target)
                elif not training:
                    test = _fit(hold_out(_read(finder.training(), "test", target))[1], "test", target)
                    if like and not like.held_out:
                        log.warning(_NOT_HELD_OUT)
                elif not resuming:
                    training, test = hold_out(training)
                elif not test:
                    raise LenetError(
                        "this run held no test images out; name some with --test_images, or use --classify=0"
                    )
    for name, dataset in (("Training", training), ("Test", test)):
        if dataset:
            log.info(
                f"{name} data: {len(dataset):,} images of {describe(dataset.shape)} from {dataset.source}"
            )
    return training, test


def unread_size(sources: Sources, part: Part) -> int:
    """The size of a set that the run does not need, if its IDX labels are at hand; otherwise 0."""
    with suppress(LenetError):
        finder = _Finder(sources, need_training=False, need_test=False)
        files = finder.training() if part == "train" else finder.test()
        if files and files.labels:
            return len(read_idx(files.labels))
    return 0


def pinned(sources: Sources) -> Sources:
    """Flags that name the same files from any working folder."""
    if sources == Sources() and not finding.has_idx_files(Path()):
        return Sources(dataset="mnist")
    paths = {flag: user_path(name) for flag, name in vars(sources).items() if name and flag != "dataset"}
    # A path that is not here was found in --data_dir, or under a name of its kind.
    absolute = {
        flag: str(path.absolute()) for flag, path in paths.items() if path.exists() or not sources.data_dir
    }
    if not (sources.data_dir or sources.dataset) and finding.has_idx_files(Path()):
        absolute["data_dir"] = str(Path.cwd())
    return replace(sources, **absolute)


class _Finder:
    """Decides which files the flags mean."""

    def __init__(self, sources: Sources, need_training: bool, need_test: bool) -> None:
        self.sources, self.folder = sources, user_path(sources.data_dir or ".")
        for flag, value in vars(sources).items():
            if value == "" or "\0" in str(value):
                raise LenetError(f"--{flag}: {value!r} names nothing; correct it, or leave the flag out")
        if sources.dataset:
            for flag in ("data_dir", "train_images", "train_labels"):
                if getattr(sources, flag):
                    raise LenetError(f"--dataset and --{flag} both name the data; leave one out")
            self.folder = fetch(sources.dataset, need_training, need_test and not sources.test_images)
        elif sources == Sources() and not finding.has_idx_files(self.folder):
            self.folder = BUNDLED_MNIST
        # Other formats are not looked for in a folder that nobody named.
        self.named_folder = self.folder if sources.data_dir else None

    def training(self) -> _Files:
        if not (images := self._training_images()):
            raise self._missing("train")
        return self._with_labels(images, self.sources.train_labels, "train")

    def test(self) -> _Files | None:
        """None if a part of the training set is to be held out."""
        sources = self.sources
        if sources.test_images:
            images = self._search(self._locate(sources.test_images), "test")
            return self._with_labels(images, sources.test_labels, "test")
        try:
            training = self._training_images() if sources.train_images or self.named_folder else None
            kind = training and ("folder" if training.is_dir() else format_of(training))
        except LenetError:
            # A flag file may well name training files that an evaluation does not need.
            if found := finding.find_idx(self.folder, "test"):
                return self._with_labels(found, sources.test_labels, "test")
            raise
        if training and kind == "npz" and has_test_part(training):
            return self._with_labels(training, sources.test_labels, "test")
        source = self._locate(sources.train_images) if sources.train_images else None
        for folder in filter(None, (source, self.named_folder)):
            if found := finding.find_idx(folder, "test", beside=training) or finding.find_part(
                folder, "test"
            ):
                files = self._with_labels(found, sources.test_labels, "test")
                if files.labels or found.is_dir() or format_of(found) != "csv" or has_labels(found):
                    return files
                log.info("%s has no labels, so it cannot be the test set", found)
        if found := finding.find_idx(self.folder, "test", beside=training):
            return self._with_labels(found, sources.test_labels, "test")
        if not training or kind == "idx" or sources.test_labels:
            raise self._missing("test")
        return None

    def _training_images(self) -> Path | None:
        if self.sources.train_images:
            return self._search(self._locate(self.sources.train_images), "train")
        if self.named_folder:
            return self._inside(finding.locate(self.named_folder), "train")
        return finding.find_idx(self.folder, "train")

    def _locate(self, name: str) -> Path:
        """A flag's path, which may also be relative to --data_dir."""
        path = user_path(name)
        try:
            return finding.locate(path)
        except LenetError:
            if self.named_folder is None:
                raise
            return finding.locate(self.named_folder / path)

    def _search(self, path: Path, part: Part) -> Path:
        return self._inside(path, part) or path

    @staticmethod
    def _inside(path: Path, part: Part) -> Path | None:
        if not path.is_dir():
            return path
        with naming_failures(path):
            return (
                finding.find_idx(path, part)
                or finding.find_part(path, part)
                or finding.find_whole(path, part)
            )

    def _with_labels(self, images: Path, labels: str | None, part: Part) -> _Files:
        if labels:
            return _Files(images, self._locate(labels))
        found = None if images.is_dir() else finding.find_labels(images)
        if not found and not images.is_dir() and format_of(images) == "idx":
            found = finding.find_idx(self.folder, part, "labels", beside=images)
        return _Files(images, found)

    def _missing(self, part: Part) -> LenetError:
        prefix, other_fix = ("train", "--dataset=mnist") if part == "train" else ("t10k", "--classify=0")
        others = (
            ", no CSV or NumPy file and no folder of pictures for each class" if self.named_folder else ""
        )
        return LenetError(
            f"no {part} images: {self.folder.absolute()} has no {prefix}-images-idx3-ubyte{others}; "
            f"name them with --{part}_images or --data_dir, or use {other_fix}"
        )


def _read_if_idx(files: _Files | None) -> Dataset | None:
    is_idx = files and not files.images.is_dir() and format_of(files.images) == "idx"
    return _read(files, "test", None) if files and is_idx else None


def _read(files: _Files, part: Part, target: _Target | None) -> Dataset:
    if not files.images.is_dir():
        return replace(read_set(*files, part), files=tuple(filter(None, files)))
    if files.labels:
        raise LenetError(f"{files.images} is labelled by the names of its folders; leave {files.labels} out")
    from lenet_cli.datasets.folders import read_folders

    strokes = part == "test" and target is not None and target.preparation == "strokes"
    return read_folders(files.images, target.shape if target else None, strokes)


def _fit(dataset: Dataset, part: Part, target: _Target | None) -> Dataset:
    if target is None:
        return dataset
    if dataset.shape != target.shape:
        raise LenetError(
            f"{dataset.source}: the {part} images are {describe(dataset.shape)}, and {target.whose} are "
            f"{describe(target.shape)}; give images of one size"
        )
    return relabel(dataset, target.class_names, allow_new=part == "test")


@contextmanager
def _as_test_data(applies: bool = True) -> Iterator[None]:
    try:
        yield
    except LenetError as error:
        raise LenetError(str(error), Exit.BAD_TEST_DATA if applies else error.exit_code) from None
