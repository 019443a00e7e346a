"""Looking where the data flags point, and picking one part for each split."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lenet_cli.data.discovery.bundles import holds_labels, parts_of
from lenet_cli.data.discovery.survey import Offers, idx_offers, is_idx, lists_pictures, survey
from lenet_cli.data.discovery.usual import files_in, has_mnist, idx_files, idx_set, itself, same_name
from lenet_cli.data.downloads import BUNDLED_MNIST, fetch
from lenet_cli.data.files import File, list_folder, naming_failures
from lenet_cli.data.formats.registry import format_of
from lenet_cli.data.names import Split, listed, own_words, words
from lenet_cli.data.samples import Part
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


class Finder:
    def __init__(self, sources: Sources, needs: Needs, classes: frozenset[str]) -> None:
        """`classes` are those of the network that is to take the data."""
        self._sources = sources
        self._classes = classes
        self._folder = _data_folder(sources, needs)
        self.listing: list[File] = []  # all that is in the folders and archives that the flags named
        self.spared = list(sources.paths)  # what no output may replace, though it is not read

    def training(self) -> Part:
        return self._with_labels(self._only(self._training_offers["train"], "train"), "train")

    def other(self, split: Split, training: Part | None) -> Part | None:
        """Return the test or the validation part that goes with `training`."""
        sources = self._sources
        if split == "test" and sources.test_images:
            offers = self._survey(sources.test_images, "test")
            parts = offers["test"] or offers["validation"] or offers["train"]
            return self._with_labels(self._only(parts, "test", training), split)
        if not sources.train_images:
            return self._labelled(self._folder_offers[split], split, training)

        parts = []
        with suppress(LenetError):  # a flag file may name training files that an evaluation does not need
            parts = self._training_offers[split]
        found = self._labelled(parts, split, training)
        if found:
            return found
        whole_files = [part for part in self._folder_offers[split] if not part.inner]
        return self._labelled(whole_files, split, training)

    def require_spare_images(self) -> None:
        """Refuse data from which no test set can be held out. lenet.cu's format must bring its own."""
        if self._sources.test_labels or not (self._training_offers["train"] or self._sources.train_images):
            raise self._missing("test")
        if self.training().format == "idx":
            raise self._missing("test")

    @cached_property
    def _training_offers(self) -> Offers:
        named = self._sources.train_images
        return self._survey(named, "train") if named else self._folder_offers

    @cached_property
    def _folder_offers(self) -> Offers:
        """Survey the data folder. In one that nobody has named, only IDX files are looked for."""
        if self._sources.data_dir or self._folder.is_file():
            return self._survey(str(self._folder), None)
        return idx_offers(self._folder, self._sources)

    def _survey(self, name: str, role: Split | None) -> Offers:
        """Survey what a flag names. --train_images and --test_images give a `role`, and --data_dir none."""
        sources, tables = self._sources, self._named_tables(role)
        named = self._locate(name, in_data_dir=bool(role))
        root = named.path
        if root.is_dir():
            offers = idx_offers(root, sources)
            if offers["train"] and offers["test"]:  # the rest of the folder may be huge
                self.listing += (each for each in files_in(root) if each.path.is_file())
                return offers
            files = [*list_folder(root)]
        elif format_of(named).name == "archive":
            from lenet_cli.data.formats.archives import list_archive

            files = list_archive(named, sources.encoding)
        else:
            parts = _parts_of_file(named, sources)
            if not lists_pictures(parts[0][1], sources):
                return defaultdict(list, {split or "train": [part] for split, part in parts})
            root, tables = root.parent, {role or "train": named}
            files = [*list_folder(root)]
        offers, files = survey(root, files, sources, tables, self._classes, prefers_pictures=bool(role))
        if role or not sources.dataset:
            self.listing += files
        return offers

    def _named_tables(self, role: Split | None) -> dict[Split, File]:
        """Return the label files that go with one flag of images, in case those turn out to be pictures."""
        sources, found = self._sources, dict[Split, File]()
        with suppress(LenetError):  # _with_labels raises it, if the part is needed
            if sources.train_labels and role == ("train" if sources.train_images else None):
                found["train"] = self._locate(sources.train_labels)
        with suppress(LenetError):
            if sources.test_labels and (role == "test") == bool(sources.test_images):
                found["test"] = self._locate(sources.test_labels)
        return found

    def _locate(self, name: str, *, in_data_dir: bool = True) -> File:
        """Find a flag's path, or what it has become: gzipped, respelled, or put into a folder of its name."""
        paths = [user_path(name)]
        if in_data_dir and self._sources.data_dir:
            paths.append(self._folder / paths[0])
        for path in paths:
            with naming_failures(path):
                if path.exists():
                    return File(itself(path))
                respelled = (
                    same_name(files_in(path.parent), words(path.name)) if path.parent.is_dir() else None
                )
                if respelled:
                    return File(itself(respelled.path))
        raise LenetError(f"cannot read {path}: No such file or directory; check the path")

    def _labelled(self, parts: list[Part], split: Split, training: Part | None) -> Part | None:
        """Pick the part that goes with `training`, unless it has no labels."""
        part = self._only(parts, "test", training)
        if not part:
            return None
        if part.labelled or is_idx(part) or (split == "test" and self._sources.test_labels):
            return self._with_labels(part, split)
        log.info("%s has no labels, so it cannot be the %s set", part.origin, split)
        self.spared += (file.path for file in part.files)
        return None

    def _only(self, parts: list[Part], role: Split, training: Part | None = None) -> Part | None:
        """Pick the part of the same set as `training`, or else the one with MNIST's own names."""
        if parts and is_idx(parts[0]):
            wanted = idx_set(training.samples[0].file.name) if training else None
            alike = [part for part in parts if idx_set(part.files[0].name) == (wanted or "")]
            parts = alike if training else alike or parts
        elif training:
            parts = [part for part in parts if _set_name(part) == _set_name(training)] or parts
        if len(parts) > 1:
            names = sorted(
                f"the pictures in {each.origin}" if each.are_pictures else str(each.origin) for each in parts
            )
            raise LenetError(
                f"{self._folder} holds several sets ({listed(names)}); "
                f"choose one with {flag(role + '_images')}"
            )
        return parts[0] if parts else None

    def _with_labels(self, part: Part | None, split: Split) -> Part:
        """Add the labels that a flag names, or that the data folder has for an IDX file from elsewhere."""
        if not part:
            raise self._missing(split)
        name = {"train": self._sources.train_labels, "test": self._sources.test_labels}.get(split)
        labels = self._locate(name) if name else None
        if part.fault:
            raise part.fault
        first = part.samples[0]
        if first.label:
            if labels and not part.lists:
                raise LenetError(f"{part.origin} is labelled by the names of its files; leave {labels} out")
            return part
        if not (labels or part.labelled) and part.format == "idx" and self._folder.is_dir():
            wanted = [*(idx_set(first.file.name) or "").split(), split, "labels", "idx"]
            labels = same_name(idx_files(self._folder), wanted)
        return replace(part, labels=(labels,)) if labels else part

    def _missing(self, split: Split) -> LenetError:
        if split == "train":
            named, prefix, other_fix = self._sources.train_images, "train", flag("dataset", "mnist")
        else:
            named, prefix, other_fix = self._sources.test_images, "t10k", flag("classify", 0)
        place = user_path(named) if named else self._folder.absolute()
        others = ", no table or array, and no pictures for that" if named or self._sources.data_dir else ""
        return LenetError(
            f"no {split} images: {place} has no {prefix}-images-idx3-ubyte{others}; "
            f"name them with {flag(split + '_images')} or {flag('data_dir')}, or use {other_fix}"
        )


def _data_folder(sources: Sources, needs: Needs) -> Path:
    """Return the folder, archive or file in which to look for the splits that no flag names."""
    if sources.dataset:
        for name in ("data_dir", "train_images", "train_labels"):
            if getattr(sources, name):
                raise LenetError(f"{flag('dataset')} and {flag(name)} both name the data; leave one out")
        return fetch(sources.dataset, needs.training, needs.test and not sources.test_images)
    folder = user_path(sources.data_dir or ".")
    if sources.name_data or has_mnist(folder):
        return folder
    if needs.training or needs.test:
        log.info("No data was named, and the working folder has no MNIST files: using the bundled MNIST")
    return BUNDLED_MNIST


def _parts_of_file(file: File, sources: Sources) -> list[tuple[Split | None, Part]]:
    """Return what a bundle that a flag names holds, with any labels that lie beside it."""
    folder = file.path.parent
    if words(folder.name) and words(folder.name) == words(file.name):  # unpacked into a folder of its name
        folder = folder.parent
    siblings = files_in(folder)
    labels = [File(itself(each.path)) for each in siblings if holds_labels(each)]
    return parts_of([file], labels, siblings, sources)


def _set_name(part: Part) -> set[str] | None:
    """Return the words that a set's training and test files have in common."""
    return None if part.are_pictures else {word for name in part.files[0].parts for word in own_words(name)}
