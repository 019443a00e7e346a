"""Looking where the data flags point, and choosing one of the candidates for each split."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lenet_cli.data.discovery.bundles import holds_labels, parts_of_shards
from lenet_cli.data.discovery.mnist_files import has_mnist, idx_files, idx_prefix
from lenet_cli.data.discovery.spellings import files_in, find_by_words, unwrapped
from lenet_cli.data.discovery.survey import Candidates, idx_candidates, is_idx, is_picture_list, survey
from lenet_cli.data.downloads import BUNDLED_MNIST, fetch
from lenet_cli.data.files import File, list_folder, naming_failures
from lenet_cli.data.formats.registry import format_of
from lenet_cli.data.names import Split, listed, own_words, words
from lenet_cli.data.samples import SplitFiles
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)


class Finder:
    """Finds the part for each split. It remembers what it has listed, so a folder is searched only once."""

    def __init__(self, sources: Sources, needs: Needs, network_classes: frozenset[str]) -> None:
        self._sources = sources
        self._network_classes = network_classes
        self._folder = _data_folder(sources, needs)
        self.listed_files: list[File] = []  # all that is in the folders and archives that the flags named
        self.protected_paths = list(sources.paths)  # what no output may replace, even if it is not read

    def find_training(self) -> SplitFiles:
        """Return the training part, or raise an error that says why there is none."""
        part = self._choose(self._training_candidates["train"], "train_images")
        return self._with_labels(part, "train")

    def find_held_out(self, split: Split, training: SplitFiles | None) -> SplitFiles | None:
        """Return the test or the validation part that goes with `training`, if the data has one."""
        sources = self._sources
        if split == "test" and sources.test_images:
            candidates = self._survey(sources.test_images, "test")
            parts = candidates["test"] or candidates["validation"] or candidates["train"]
            return self._with_labels(self._choose(parts, "test_images", training), split)
        if not sources.train_images:
            return self._choose_labelled(self._folder_candidates[split], split, training)

        # Look in what --train_images names, and then in the data folder.
        parts = []
        with suppress(LenetError):  # a flag file may name training files that an evaluation does not need
            parts = self._training_candidates[split]
        if found := self._choose_labelled(parts, split, training):
            return found
        whole_files = [part for part in self._folder_candidates[split] if not part.inner]
        return self._choose_labelled(whole_files, split, training)

    def require_images_to_hold_out(self) -> None:
        """Refuse data from which no test set can be held out. IDX files must bring their own test set."""
        if self._sources.test_labels:  # labels were named for test images that are not there
            raise self._missing_error("test")
        has_training = self._training_candidates["train"] or self._sources.train_images
        if not has_training or self.find_training().format == "idx":
            raise self._missing_error("test")

    @cached_property
    def _training_candidates(self) -> Candidates:
        """Survey what --train_images names, or else the data folder."""
        name = self._sources.train_images
        return self._survey(name, "train") if name else self._folder_candidates

    @cached_property
    def _folder_candidates(self) -> Candidates:
        """Survey the data folder. In one that nobody has named, only IDX files are looked for."""
        if self._sources.data_dir or self._folder.is_file():
            return self._survey(str(self._folder), None)
        return idx_candidates(self._folder, self._sources)

    def _survey(self, name: str, flag_split: Split | None) -> Candidates:
        """Return the candidates in the folder, archive or file that a flag names.

        `flag_split` is "train" for --train_images, "test" for --test_images, and None for the data folder.
        """
        sources = self._sources
        is_images_flag = flag_split is not None
        tables = self._named_tables(flag_split)
        named = self._locate(name, tries_data_dir=is_images_flag)
        root = named.path
        if root.is_dir():
            candidates = idx_candidates(root, sources)
            if candidates["train"] and candidates["test"]:  # the rest of the folder may be huge
                self.listed_files += (each for each in files_in(root) if each.path.is_file())
                return candidates
            files = list(list_folder(root))
        elif format_of(named).name == "archive":
            from lenet_cli.data.formats.archives import list_archive

            files = list_archive(named, sources.encoding)
        else:
            parts = _parts_of_file(named, sources)
            _, first_part = parts[0]
            if not is_picture_list(first_part, sources):
                return defaultdict(list, {split or "train": [part] for split, part in parts})
            # The file is a list, so its pictures are looked for in its folder.
            root = root.parent
            tables = {flag_split or "train": named}
            files = list(list_folder(root))

        classes = self._network_classes
        candidates, files = survey(root, files, sources, tables, classes, prefers_pictures=is_images_flag)
        if is_images_flag or not sources.dataset:
            self.listed_files += files
        return candidates

    def _named_tables(self, flag_split: Split | None) -> dict[Split, File]:
        """Return the label files that go with one flag of images, in case those turn out to be pictures."""
        sources = self._sources
        tables: dict[Split, File] = {}
        has_training_images = flag_split == ("train" if sources.train_images else None)
        has_test_images = flag_split == "test" if sources.test_images else flag_split != "test"
        # If a file is missing and its part is needed, _with_labels raises the error.
        if sources.train_labels and has_training_images:
            with suppress(LenetError):
                tables["train"] = self._locate(sources.train_labels)
        if sources.test_labels and has_test_images:
            with suppress(LenetError):
                tables["test"] = self._locate(sources.test_labels)
        return tables

    def _locate(self, name: str, *, tries_data_dir: bool = True) -> File:
        """Find a flag's path, or what it has become: gzipped, respelled, or put into a folder of its name."""
        paths = [user_path(name)]
        if tries_data_dir and self._sources.data_dir:
            paths.append(self._folder / paths[0])
        for path in paths:
            with naming_failures(path):
                if path.exists():
                    return File(unwrapped(path))
                siblings = files_in(path.parent) if path.parent.is_dir() else []
                if respelled := find_by_words(siblings, words(path.name)):
                    return File(unwrapped(respelled.path))
        raise LenetError(f"cannot read {path}: No such file or directory; check the path")

    def _choose_labelled(
        self, parts: list[SplitFiles], split: Split, training: SplitFiles | None
    ) -> SplitFiles | None:
        """Choose the test or validation part that goes with `training`, unless it has no labels."""
        part = self._choose(parts, "test_images", training)
        if not part:
            return None
        if part.labelled or is_idx(part) or (split == "test" and self._sources.test_labels):
            return self._with_labels(part, split)
        log.info("%s has no labels, so it cannot be the %s set", part.origin, split)
        self.protected_paths += (file.path for file in part.files)
        return None

    def _choose(
        self, parts: list[SplitFiles], flag_name: str, training: SplitFiles | None = None
    ) -> SplitFiles | None:
        """Choose the one part that fits. If several do, tell the user to choose with this flag."""
        parts = _of_same_set(parts, training)
        if len(parts) > 1:
            names = sorted(
                f"the pictures in {each.origin}" if each.are_pictures else str(each.origin) for each in parts
            )
            raise LenetError(
                f"{self._folder} holds several sets ({listed(names)}); choose one with {flag(flag_name)}"
            )
        return parts[0] if parts else None

    def _with_labels(self, part: SplitFiles | None, split: Split) -> SplitFiles:
        """Add the labels that a flag names, or that the data folder has for an IDX file from elsewhere.

        The part is now known to be wanted, so an error is raised if it is missing or has a fault.
        """
        if not part:
            raise self._missing_error(split)
        name = {"train": self._sources.train_labels, "test": self._sources.test_labels}.get(split)
        labels = self._locate(name) if name else None
        if part.fault:
            raise part.fault
        first = part.samples[0]
        if first.label:
            if labels and not part.lists:
                raise LenetError(f"{part.origin} is labelled by the names of its files; leave {labels} out")
            return part
        if not labels and not part.labelled and part.format == "idx" and self._folder.is_dir():
            prefix = idx_prefix(first.file.name) or ""
            labels = find_by_words(idx_files(self._folder), [*prefix.split(), split, "labels", "idx"])
        return replace(part, labels=(labels,)) if labels else part

    def _missing_error(self, split: Split) -> LenetError:
        """Return the error for a split that is needed and was not found."""
        if split == "train":
            named = self._sources.train_images
            usual_file = "train-images-idx3-ubyte"
            other_fix = flag("dataset", "mnist")
        else:
            named = self._sources.test_images
            usual_file = "t10k-images-idx3-ubyte"
            other_fix = flag("classify", 0)
        searched = user_path(named) if named else self._folder.absolute()
        others = ", no table or array, and no pictures for that" if named or self._sources.data_dir else ""
        return LenetError(
            f"no {split} images: {searched} has no {usual_file}{others}; "
            f"name them with {flag(split + '_images')} or {flag('data_dir')}, or use {other_fix}"
        )


def _data_folder(sources: Sources, needs: Needs) -> Path:
    """Return the folder, archive or file in which to look for the splits that no flag names."""
    if sources.dataset:
        for name in ("data_dir", "train_images", "train_labels"):
            if getattr(sources, name):
                raise LenetError(f"{flag('dataset')} and {flag(name)} both name the data; leave one out")
        needs_test = needs.test and not sources.test_images
        return fetch(sources.dataset, needs.training, needs_test)
    folder = user_path(sources.data_dir or ".")
    if sources.has_data_flags or has_mnist(folder):
        return folder
    if needs.training or needs.test:
        log.info("No data was named, and the working folder has no MNIST files: using the bundled MNIST")
    return BUNDLED_MNIST


def _parts_of_file(file: File, sources: Sources) -> list[tuple[Split | None, SplitFiles]]:
    """Return the parts in a bundle that a flag names, with any labels that lie beside it."""
    folder = file.path.parent
    if words(folder.name) and words(folder.name) == words(file.name):  # unpacked into a folder of its name
        folder = folder.parent
    siblings = files_in(folder)
    label_files = [File(unwrapped(each.path)) for each in siblings if holds_labels(each)]
    return parts_of_shards([file], label_files, siblings, sources)


def _of_same_set(parts: list[SplitFiles], training: SplitFiles | None) -> list[SplitFiles]:
    """Keep the parts of the same set as `training`. Without that, prefer those with MNIST's own names."""
    if parts and is_idx(parts[0]):
        if not training:
            return _with_idx_prefix(parts, "") or parts
        return _with_idx_prefix(parts, idx_prefix(training.samples[0].file.name) or "")
    if not training:
        return parts
    return [part for part in parts if _set_name(part) == _set_name(training)] or parts


def _with_idx_prefix(parts: list[SplitFiles], prefix: str) -> list[SplitFiles]:
    return [part for part in parts if idx_prefix(part.files[0].name) == prefix]


def _set_name(part: SplitFiles) -> set[str] | None:
    """Return the words that a set's training and test files have in common. Pictures have no such name."""
    if part.are_pictures:
        return None
    return {word for name in part.files[0].parts for word in own_words(name)}
