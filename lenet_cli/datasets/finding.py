"""From the data flags to a layout."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property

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
from lenet_cli.datasets.layout.patterns import Hints, compile_pattern, suggest_pattern
from lenet_cli.datasets.layout.survey import survey
from lenet_cli.datasets.names import SPLITS, Split, listed, words
from lenet_cli.datasets.sources import Needs, Sources, as_test_data, has_mnist
from lenet_cli.model.record import Record
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


def find_layout(sources: Sources, needs: Needs, record: Record | None = None) -> Layout:
    """`record` is the network's."""
    finder, training, validation, test = None, None, None, None
    with _needed(any(needs), for_testing=not needs.training):
        finder = _Finder(sources, needs, frozenset(record.class_names or () if record else ()))
    if not finder:
        return Layout()
    with _needed(needs.training):
        training = finder.training()
    if training and needs.training:
        _require_two_classes(training)
    with _needed(needs.test, for_testing=True):
        test = finder.other("test", training)
    with _needed(needs.training if test else needs.test, for_testing=not test):
        validation = finder.other("validation", training)
    if needs.test and not (test or validation):
        with as_test_data():
            finder.require_spare_images()
    return Layout(
        training,
        validation if test else None,
        test or validation,
        tuple(finder.roots),
        finder.reasons,
        validation_is_test=bool(validation and not test),
        named=sources.paths,
    )


def _needed(is_needed: bool, for_testing: bool = False) -> AbstractContextManager[None]:
    """A part that is not needed is still looked for, so that no output replaces it."""
    return as_test_data(for_testing) if is_needed else suppress(LenetError)


def _require_two_classes(part: Part) -> None:
    if part.are_pictures and len(set(part.classes)) == 1:
        raise LenetError(
            f"{part.origin}: all {len(part.files):,} pictures are of one class ({part.classes[0]!r}), so "
            "there is nothing to learn; add a second class, or if the labels are in the names, "
            + suggest_pattern(part.files, part.origin)
        )


class _Finder:
    """Surveys what each flag names, and picks the parts."""

    def __init__(self, sources: Sources, needs: Needs, classes: frozenset[str]) -> None:
        self.sources, self.folder = sources, user_path(sources.data_dir or ".")
        self.roots: list[Entry] = []
        self.reasons: dict[Entry, str] = {}
        self.is_default = not sources.name_data and not has_mnist(Entry.at(self.folder))
        self._hints = Hints(
            compile_pattern(sources.label_pattern) if sources.label_pattern else None, classes
        )
        if sources.dataset:
            for name in ("data_dir", "train_images", "train_labels"):
                if getattr(sources, name):
                    raise LenetError(f"{flag('dataset')} and {flag(name)} both name the data; leave one out")
            self.folder = fetch(sources.dataset, needs.training, needs.test and not sources.test_images)
        elif self.is_default:
            self.folder = BUNDLED_MNIST
            if any(needs):
                log.info(
                    "No data was named, and there are no MNIST files in the working folder: using the "
                    "bundled MNIST"
                )

    def training(self) -> Part:
        if not (part := self._only(self._own["train"], "train")):
            raise self._missing("train")
        return self._usable(part, "train")

    def other(self, split: Split, training: Part | None) -> Part | None:
        """The test or the validation part that goes with `training`."""
        if split == "test" and self.sources.test_images:
            found = self._survey(self.sources.test_images, "test")
            offers = [found[each] for each in reversed(SPLITS) if found[each]]
            part = self._only(next(iter(offers), []), "test", training)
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
            own_folder = words(entry.path.parent.name) == words(entry.name) != []
            siblings = Entry.at(entry.path.parents[own_folder]).children
            parts = parts_of((entry,), [itself(each) for each in siblings if holds_labels(each)])
            if not (None in parts and parts[None].fault and _lists_pictures(entry)):
                return defaultdict(list, {split or "train": [part] for split, part in parts.items()})
            entry, tables = Entry.at(entry.path.parent), {flag or "train": entry}
        entry.parent = None
        if self.sources.dataset is None or flag:
            self.roots.append(entry)
        return survey(entry, tables, self._hints)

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

    def _only(self, parts: list[Part], role: str, training: Part | None = None) -> Part | None:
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
            raise LenetError(
                f"{self.folder} holds several sets ({names}); choose one with {flag(role + '_images')}"
            )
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
        prefix, other_fix = (
            ("train", f"{flag('dataset', 'mnist')}")
            if split == "train"
            else ("t10k", f"{flag('classify', 0)}")
        )
        named = self.sources.train_images if split == "train" else self.sources.test_images
        place = user_path(named) if named else self.folder.absolute()
        others = ", no table or array, and no pictures for that" if named or self.sources.data_dir else ""
        return LenetError(
            f"no {split} images: {place} has no {prefix}-images-idx3-ubyte{others}; "
            f"name them with {flag(split + '_images')} or {flag('data_dir')}, or use {other_fix}"
        )


def _lists_pictures(file: Entry) -> bool:
    from lenet_cli.datasets.formats.picture_lists import names_pictures

    return format_of(file) == "table" and names_pictures(file)
