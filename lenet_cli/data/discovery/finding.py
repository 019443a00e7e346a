"""From the data flags to a layout."""

import logging
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property

from lenet_cli.data.discovery.bundles import holds_labels, parts_of
from lenet_cli.data.discovery.readings import by_folders_like, by_names
from lenet_cli.data.discovery.survey import Offers, idx_offers, is_idx, lists_pictures, survey
from lenet_cli.data.discovery.usual import files_in, has_mnist, idx_files, idx_set, itself, same_name
from lenet_cli.data.downloads import BUNDLED_MNIST, fetch
from lenet_cli.data.files import File, list_folder, naming_failures
from lenet_cli.data.formats.detection import format_of, is_picture
from lenet_cli.data.limits import SkipReason, leave_out
from lenet_cli.data.names import Split, listed, own_words, words
from lenet_cli.data.samples import Layout, Part
from lenet_cli.data.sources import Needs, Sources, as_test_data
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


def find_layout(sources: Sources, needs: Needs, metadata: ModelMetadata | None = None) -> Layout:
    """`metadata` is the network's."""
    finder, training, validation, test = None, None, None, None
    with _needed(needs.training or needs.test, for_testing=not needs.training):
        finder = _Finder(sources, needs, frozenset(metadata.class_names or () if metadata else ()))
    if not finder:
        return Layout()
    with _needed(needs.training):
        training = finder.training()
    with _needed(needs.test, for_testing=True):
        test = finder.other("test", training)
    with _needed(needs.training if test else needs.test, for_testing=not test):
        validation = finder.other("validation", training)
    if needs.test and validation and not test:
        log.info("There is no other test set, so %s is the test set", validation.origin)
    elif needs.test and not test:
        with as_test_data():
            finder.require_spare_images()
    training = _without_odd(training, needs.training or not (test or validation))
    if training and needs.training and training.are_pictures and len({*training.classes}) == 1:
        pictures, name = [each for each in finder.listing if is_picture(each)], training.classes[0]
        has_more = len({each.parts[:-1] for each in pictures}) > 2 and name in training.files[0].parts[-2:]
        raise LenetError(
            f"{training.origin}: all {len(training.samples):,} pictures are of one class ({name!r}), so "
            "there is nothing to learn; add a second class, or if the labels are in the names, "
            + (by_folders_like(name, pictures) if has_more else by_names(training.files))
        )
    validation, test = (_without_odd(validation, needs.training), test) if test else (None, validation)
    with as_test_data():
        return Layout(training, validation, _without_odd(test, needs.test), finder.listing, finder.spared)


def find_available_layout(
    sources: Sources, needs: Needs, metadata: ModelMetadata | None
) -> tuple[Needs, Layout]:
    """Find the layout of data that may have only one split. Also return which of the `needs` it meets."""
    try:
        return needs, find_layout(sources, needs, metadata)
    except LenetError as error:
        for fewer in (needs._replace(training=True, test=False), needs._replace(training=False, test=True)):
            with suppress(LenetError):
                layout = find_layout(sources, fewer, metadata)
                log.warning("%s", error)
                return fewer, layout
        raise


def _needed(is_needed: bool, for_testing: bool = False) -> AbstractContextManager[None]:
    """A part that is not needed is still looked for, so that no output replaces it."""
    return as_test_data(for_testing) if is_needed else suppress(LenetError)


def _without_odd(part: Part | None, is_needed: bool) -> Part | None:
    if not (part and is_needed):
        return part
    odd = [(each.label, each.file) for each in part.samples if isinstance(each.label, SkipReason)]
    leave_out(part.origin, len(part.samples), odd)
    return replace(part, samples=[each for each in part.samples if not isinstance(each.label, SkipReason)])


class _Finder:
    """Surveys what each flag names, and picks the parts."""

    def __init__(self, sources: Sources, needs: Needs, classes: frozenset[str]) -> None:
        self.sources, self.classes, self.folder = sources, classes, user_path(sources.data_dir or ".")
        self.listing, self.spared = list[File](), list(sources.paths)
        if sources.dataset:
            for name in ("data_dir", "train_images", "train_labels"):
                if getattr(sources, name):
                    raise LenetError(f"{flag('dataset')} and {flag(name)} both name the data; leave one out")
            self.folder = fetch(sources.dataset, needs.training, needs.test and not sources.test_images)
        elif not sources.name_data and not has_mnist(self.folder):
            self.folder = BUNDLED_MNIST
            if needs.training or needs.test:
                log.info(
                    "No data was named, and the working folder has no MNIST files: using the bundled MNIST"
                )

    def training(self) -> Part:
        return self._usable(self._only(self._own["train"], "train"), "train")

    def other(self, split: Split, training: Part | None) -> Part | None:
        """The test or the validation part that goes with `training`."""
        if split == "test" and self.sources.test_images:
            found = self._survey(self.sources.test_images, "test")
            return self._usable(
                self._only(found["test"] or found["validation"] or found["train"], "test", training), split
            )
        for is_own in (True, False) if self.sources.train_images else (False,):
            offers = []
            if is_own:  # a flag file may name training files that an evaluation does not need
                with suppress(LenetError):
                    offers = self._own[split]
            else:
                offers = [
                    each for each in self._home[split] if not (each.inner and self.sources.train_images)
                ]
            if part := self._only(offers, "test", training):
                if part.labelled or (split == "test" and self.sources.test_labels) or is_idx(part):
                    return self._usable(part, split)
                log.info("%s has no labels, so it cannot be the %s set", part.origin, split)
                self.spared += (file.path for file in part.files)
        return None

    def require_spare_images(self) -> None:
        """With no test set, one is held out; but lenet.cu's format is expected to bring its own."""
        if self.sources.test_labels or not (self._own["train"] or self.sources.train_images):
            raise self._missing("test")
        if not ((part := self.training()).are_pictures or part.classes) and format_of(part.files[0]) == "idx":
            raise self._missing("test")

    @cached_property
    def _own(self) -> Offers:
        return self._survey(self.sources.train_images, "train") if self.sources.train_images else self._home

    @cached_property
    def _home(self) -> Offers:
        """Other formats than IDX are not looked for in a folder that nobody named."""
        if self.sources.data_dir or self.folder.is_file():
            return self._survey(str(self.folder), None)
        return idx_offers(self.folder, self.sources)

    def _survey(self, name: str, role: Split | None) -> Offers:
        """`role` says whether --train_images or --test_images gave the name, or else --data_dir."""
        sources, tables = self.sources, self._named_tables(role)
        root = (file := self._locate(name, in_data_dir=bool(role))).path
        if root.is_dir():
            if (usual := idx_offers(root, sources))["train"] and usual["test"]:  # the rest may be huge
                self.listing += (each for each in files_in(root) if each.path.is_file())
                return usual
            files = [*list_folder(root)]
        elif format_of(file) == "archive":
            from lenet_cli.data.formats.archives import list_archive

            files = list_archive(file, sources.encoding)
        else:
            siblings = files_in(root.parents[words(root.parent.name) == words(root.name) != []])
            parts = parts_of(
                [file],
                [File(itself(each.path)) for each in siblings if holds_labels(each)],
                siblings,
                sources,
            )
            if not lists_pictures(parts[0][1], sources):
                return defaultdict(list, {split or "train": [part] for split, part in parts})
            root, files, tables = root.parent, [*list_folder(root.parent)], {role or "train": file}
        offers = survey(root, files, sources, tables, self.classes, prefers_pictures=bool(role))
        self.listing += files if role or not sources.dataset else ()
        return offers

    def _named_tables(self, role: Split | None) -> dict[Split, File]:
        """The label flags that go with one flag of images, in case those turn out to be pictures."""
        sources, found = self.sources, dict[Split, File]()
        with suppress(LenetError):  # _usable raises it, if the part is needed
            if sources.train_labels and role == ("train" if sources.train_images else None):
                found["train"] = self._locate(sources.train_labels)
        with suppress(LenetError):
            if sources.test_labels and (role == "test") == bool(sources.test_images):
                found["test"] = self._locate(sources.test_labels)
        return found

    def _locate(self, name: str, in_data_dir: bool = True) -> File:
        """A flag's path, or what it has become: gzipped, respelled, or put into a folder of its own name."""
        path = user_path(name)
        for place in (path, self.folder / path)[: 1 + bool(in_data_dir and self.sources.data_dir)]:
            with naming_failures(place):
                if place.exists():
                    return File(itself(place))
                if place.parent.is_dir() and (found := same_name(files_in(place.parent), words(place.name))):
                    return File(itself(found.path))
        raise LenetError(f"cannot read {place}: No such file or directory; check the path")

    def _only(self, parts: list[Part], role: str, training: Part | None = None) -> Part | None:
        """Of several, the one that belongs to the same set as `training`, or else MNIST's own names."""
        if parts and is_idx(parts[0]):
            own = (training and idx_set(training.samples[0].file.name)) or ""
            alike = [part for part in parts if idx_set(part.files[0].name) == own]
            parts = alike if training else alike or parts
        elif training:
            parts = [part for part in parts if _set_name(part) == _set_name(training)] or parts
        if len(parts) > 1:
            names = listed(sorted(f"{'the pictures in ' * each.are_pictures}{each.origin}" for each in parts))
            raise LenetError(
                f"{self.folder} holds several sets ({names}); choose one with {flag(role + '_images')}"
            )
        return next(iter(parts), None)

    def _usable(self, part: Part | None, split: Split) -> Part:
        """With the labels that a flag names, or that the data folder has for an IDX file from elsewhere."""
        if not part:
            raise self._missing(split)
        name = {"train": self.sources.train_labels, "test": self.sources.test_labels}.get(split)
        labels, first = self._locate(name) if name else None, part.samples[0]
        if part.fault:
            raise part.fault
        if first.label:
            if labels and not part.lists:
                raise LenetError(f"{part.origin} is labelled by the names of its files; leave {labels} out")
            return part
        if not (labels or part.labelled) and format_of(first.file) == "idx":
            wanted = [*(idx_set(first.file.name) or "").split(), split, "labels", "idx"]
            labels = same_name(idx_files(self.folder) if self.folder.is_dir() else (), wanted)
        return replace(part, labels=(labels,)) if labels else part

    def _missing(self, split: Split) -> LenetError:
        prefix, other_fix = (
            ("train", flag("dataset", "mnist")) if split == "train" else ("t10k", flag("classify", 0))
        )
        named = self.sources.train_images if split == "train" else self.sources.test_images
        place = user_path(named) if named else self.folder.absolute()
        others = ", no table or array, and no pictures for that" if named or self.sources.data_dir else ""
        return LenetError(
            f"no {split} images: {place} has no {prefix}-images-idx3-ubyte{others}; "
            f"name them with {flag(split + '_images')} or {flag('data_dir')}, or use {other_fix}"
        )


def _set_name(part: Part) -> set[str] | None:
    """What a set's training and test files have in common."""
    return None if part.are_pictures else {word for name in part.files[0].parts for word in own_words(name)}
