"""From the data flags to a layout."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lenet_cli.datasets.downloads import BUNDLED_MNIST, fetch
from lenet_cli.datasets.entries import Entry, naming_failures
from lenet_cli.datasets.formats.detection import format_of
from lenet_cli.datasets.layout.files import (
    arrange_files,
    holds_labels,
    idx_files,
    idx_set,
    itself,
    parts_of,
    same_name,
    set_name,
)
from lenet_cli.datasets.layout.parts import Candidates, Layout, Part, Rank
from lenet_cli.datasets.layout.patterns import compile_pattern, suggest_pattern
from lenet_cli.datasets.layout.survey import survey
from lenet_cli.datasets.names import Split, listed, words
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)

_PATHS = ("train_images", "train_labels", "test_images", "test_labels", "data_dir")


@dataclass(frozen=True)
class Sources:
    """The data flags. None means that a flag was not given."""

    train_images: str | None = None
    train_labels: str | None = None
    test_images: str | None = None
    test_labels: str | None = None
    data_dir: str | None = None
    dataset: str | None = None
    label_pattern: str | None = None
    class_names: str | None = None
    pixel_max: int | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(user_path(name) for flag in (*_PATHS, "class_names") if (name := getattr(self, flag)))

    @property
    def name_data(self) -> bool:
        return any(getattr(self, flag) for flag in (*_PATHS, "dataset"))


class Needs(NamedTuple):
    """Only what is needed has to exist."""

    training: bool
    test: bool


def find_layout(sources: Sources, needs: Needs, old_split: bool = False) -> Layout:
    """`old_split`: release 0.1.0, which knew fewer layouts, found no test set for this network."""
    with as_test_data(not needs.training):
        try:
            finder = _Finder(sources, needs)
        except LenetError:
            if any(needs):
                raise
            return Layout()
    training = validation = test = None
    with suppress(LenetError) if not needs.training else as_test_data(False):
        training = finder.training()
        if needs.training and training.are_pictures and len(set(training.classes)) == 1:
            raise LenetError(
                f"{training.origin}: all {len(training.files):,} pictures are of one class "
                f"({training.classes[0]!r}), so there is nothing to learn; add a second class, "
                "or if the labels "
                f"are in the names, {suggest_pattern(training.files, training.origin)}"
            )
    with suppress(LenetError) if not needs.test else as_test_data():
        test = finder.other("test", training)
        with as_test_data(not needs.training):
            validation = (
                finder.other("validation", training)
                if not old_split and (needs.training or not test)
                else None
            )
        if not (test or validation):
            finder.require_spare_images()
    if old_split and test and needs.test and not sources.test_images:
        log.warning(
            "it cannot be known whether the network has trained on %s, as its run found no test set",
            test.origin,
        )
    layout = Layout(
        training,
        validation,
        test,
        tuple(finder.roots),
        finder.reasons,
        is_default=finder.is_default,
        named=sources.paths,
    )
    return (
        replace(layout, validation=None, test=validation, validation_is_test=True)
        if validation and not test
        else layout
    )


def pinned(sources: Sources) -> Sources:
    """Flags that name the same files from any working folder."""
    from lenet_cli.datasets.formats.class_lists import class_list_file

    if names := class_list_file(sources.class_names):
        sources = replace(sources, class_names=str(names.path.absolute()))
    if not sources.name_data and not _has_mnist(Entry.at(Path())):
        return replace(sources, dataset="mnist")
    paths = {flag: user_path(name) for flag in _PATHS if (name := getattr(sources, flag))}
    # A path that is not here was found in --data_dir, or under a name of its kind.
    absolute: dict[str, Any] = {
        flag: str(path.absolute()) for flag, path in paths.items() if path.exists() or not sources.data_dir
    }
    if not (sources.data_dir or sources.dataset) and _has_mnist(Entry.at(Path())):
        absolute["data_dir"] = str(Path.cwd())
    return replace(sources, **absolute)


@contextmanager
def as_test_data(applies: bool = True) -> Iterator[None]:
    try:
        yield
    except LenetError as error:
        raise LenetError(str(error), Exit.BAD_TEST_DATA if applies else error.exit_code) from None


def _has_mnist(folder: Entry) -> bool:
    return any(idx_set(file) == "" for file in idx_files(folder))


class _Finder:
    """Surveys what each flag names, and picks the parts."""

    def __init__(self, sources: Sources, needs: Needs) -> None:
        self.sources, self.folder = sources, user_path(sources.data_dir or ".")
        self.roots: list[Entry] = []
        self.reasons: dict[Entry, str] = {}
        self.is_default = not sources.name_data and not _has_mnist(Entry.at(self.folder))
        self._pattern = compile_pattern(sources.label_pattern) if sources.label_pattern else None
        if sources.dataset:
            for flag in ("data_dir", "train_images", "train_labels"):
                if getattr(sources, flag):
                    raise LenetError(f"--dataset and --{flag} both name the data; leave one out")
            self.folder = fetch(sources.dataset, needs.training, needs.test and not sources.test_images)
        elif self.is_default:
            self.folder = BUNDLED_MNIST
            if any(needs):
                log.info("No data flags, and no MNIST files in the working folder: using the bundled MNIST")

    def training(self) -> Part:
        if not (part := self._only(self._own["train"], "train")):
            raise self._missing("train")
        return self._usable(part, "train")

    def other(self, split: Split, training: Part | None) -> Part | None:
        """The test or the validation part that goes with `training`."""
        if split == "test" and self.sources.test_images:
            found = self._survey(self.sources.test_images, "test")
            part = self._only(found["test"] or found["validation"] or found["train"], "test", training)
            if not part:
                raise self._missing("test")
            return self._usable(part, "test")
        for candidates in self._offers(split):
            if part := self._only(candidates, "test", training):
                if (
                    part.labelled
                    or (split == "test" and self.sources.test_labels)
                    or part.rank[1] == Rank.IDX
                ):
                    return self._usable(part, split)
                log.info("%s has no labels, so it cannot be the %s set", part.origin, split)
                self.reasons[part.origin] = "no labels"
        return None

    def require_spare_images(self) -> None:
        """With no test set, one is held out; but lenet.cu's format is expected to bring its own."""
        if not self._own["train"] and not self.sources.train_images:
            raise self._missing("test")
        part = self.training()
        if self.sources.test_labels or (not part.classes and format_of(part.files[0]) == "idx"):
            raise self._missing("test")

    def _offers(self, split: Split) -> Iterator[list[Part]]:
        """What --train_images has for a split, and then what the data folder has."""
        if self.sources.train_images:
            with suppress(LenetError):  # a flag file may name training files that an evaluation does not need
                own = self._own[split]
                yield own
            yield [part for part in self._home[split] if not part.inner]
        else:
            yield self._home[split]

    @cached_property
    def _own(self) -> Candidates:
        return self._survey(self.sources.train_images, "train") if self.sources.train_images else self._home

    @cached_property
    def _home(self) -> Candidates:
        """Other formats than IDX are not looked for in a folder that nobody named."""
        if self.sources.data_dir or self.folder.is_file():
            return self._survey(str(self.folder), None)
        files = idx_files(Entry.at(self.folder))
        return arrange_files(files, files)

    def _survey(self, name: str, flag: Split | None) -> Candidates:
        """`flag` says whether --train_images or --test_images gave the name, or else --data_dir."""
        entry, tables = self._locate(name, in_data_dir=bool(flag)), self._named_tables(flag)
        if not entry.is_folder and format_of(entry) == "archive":
            from lenet_cli.datasets.formats.archives import open_archive

            entry = open_archive(entry)
        elif not entry.is_folder:
            own_folder = words(entry.path.parent.name) == words(entry.name)
            siblings = Entry.at(entry.path.parents[own_folder]).children
            parts = parts_of((entry,), [itself(each) for each in siblings if holds_labels(each)])
            if not (None in parts and parts[None].fault and _lists_pictures(entry)):
                return defaultdict(list, {split or "train": [part] for split, part in parts.items()})
            entry, tables = Entry.at(entry.path.parent), {flag or "train": entry}
        entry.parent = None
        if self.sources.dataset is None or flag:
            self.roots.append(entry)
        return survey(entry, tables, self._pattern)

    def _named_tables(self, flag: Split | None) -> dict[Split, Entry]:
        """The label flags that go with one flag of images, in case those turn out to be pictures."""
        sources = self.sources
        tables: dict[Split, str] = {}
        if sources.train_labels and flag == ("train" if sources.train_images else None):
            tables["train"] = sources.train_labels
        if sources.test_labels and (flag == "test") == bool(sources.test_images):
            tables["test"] = sources.test_labels
        found = {}
        for split, name in tables.items():
            with suppress(LenetError):  # _usable raises it, if the part is needed
                found[split] = self._locate(name)
        return found

    def _locate(self, name: str, in_data_dir: bool = True) -> Entry:
        """A flag's path, or what it has become: gzipped, respelled, or put into a folder of its own name."""
        path = user_path(name)
        for place in (path, self.folder / path)[: 1 + bool(in_data_dir and self.sources.data_dir)]:
            with naming_failures(place):
                parent = Entry.at(place.parent)
                found = (
                    Entry(place, place.is_dir(), parent)
                    if place.exists()
                    else same_name(parent.children, words(place.name))
                )
            if found:
                return itself(found)
        with naming_failures(place):
            place.stat()
        raise LenetError(f"cannot read {place}; check the path")

    def _only(self, parts: list[Part], flag: str, training: Part | None = None) -> Part | None:
        """Of several, the one that belongs to the same set as `training`, or else MNIST's own names."""
        own_set = idx_set(training.files[0]) if training else None
        if parts and parts[0].rank[1] == Rank.IDX:
            alike = [part for part in parts if idx_set(part.files[0]) == (own_set or "")]
            parts = alike if training else alike or parts
        elif training:
            parts = [
                part for part in parts if set_name(part.files[0]) == set_name(training.files[0])
            ] or parts
        if len(parts) > 1:
            names = listed(sorted(str(part.origin) for part in parts))
            raise LenetError(f"{self.folder} holds several sets ({names}); choose one with --{flag}_images")
        return next(iter(parts), None)

    def _usable(self, part: Part, split: Split) -> Part:
        """With the labels that a flag names, or that the data folder has for an IDX file from elsewhere."""
        flag = {"train": self.sources.train_labels, "test": self.sources.test_labels}.get(split)
        labels = self._locate(flag) if flag else None
        if part.fault:
            raise part.fault
        if part.classes:
            if labels and not part.lists:
                raise LenetError(f"{part.origin} is labelled by the names of its files; leave {labels} out")
            return part
        if not (labels or part.labelled) and format_of(part.files[0]) == "idx":
            wanted = [*(idx_set(part.files[0]) or "").split(), split, "labels", "idx"]
            labels = same_name(idx_files(Entry.at(self.folder)), wanted)
        return replace(part, labels=(labels,)) if labels else part

    def _missing(self, split: Split) -> LenetError:
        prefix, other_fix = ("train", "--dataset=mnist") if split == "train" else ("t10k", "--classify=0")
        named = self.sources.train_images if split == "train" else self.sources.test_images
        place = user_path(named) if named else self.folder.absolute()
        others = ", no table or array, and no pictures for that" if named or self.sources.data_dir else ""
        return LenetError(
            f"no {split} images: {place} has no {prefix}-images-idx3-ubyte{others}; "
            f"name them with --{split}_images or --data_dir, or use {other_fix}"
        )


def _lists_pictures(file: Entry) -> bool:
    from lenet_cli.datasets.formats.picture_lists import names_pictures

    return format_of(file) == "table" and names_pictures(file)
