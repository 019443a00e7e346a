"""Refusing folders that can be read in more than one way. Each error gives the flag for every reading.

The errors are returned and not raised, because the command may not need the split that they are about.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from lenet_cli.data.discovery import advice
from lenet_cli.data.discovery.grammar import Meanings
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import Lists
from lenet_cli.data.files import File, Parts
from lenet_cli.data.names import (
    IMAGES,
    SURE_TEST_WORDS,
    is_called,
    listed,
    normalised_name,
    own_words,
    split_of,
    without_split,
)
from lenet_cli.data.samples import Sample
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_NEARLY_ALL = 0.9  # a class with more than this share of the pictures may be a wrapper


@dataclass
class _Class:
    """A folder that the grammar has taken for a class."""

    folder: Parts
    is_in_split: bool  # whether a folder such as `train/` gave its split
    size: int = 0  # in pictures
    groups: set[str] = field(default_factory=set)  # the names of the folders directly inside it


class _Ambiguity(NamedTuple):
    cause: str
    readings: list[str]  # the flags for each reading, other than the grammar's


def check_one_set(listing: Listing, meanings: Meanings, samples: list[Sample]) -> LenetError | None:
    """Return an error if one split joins several sets, such as `a_train/` and `b_train/`.

    A folder counts as a set if it holds several folders. Numbered parts, such as `train_1/`, are one set.
    """
    picture_folders = {sample.file.parts[:-1] for sample in samples}
    folder_counts = Counter(meanings[folder].split_folder for folder in picture_folders)
    sets = sorted(folder for folder, count in folder_counts.items() if folder and count > 1)
    without_numbers = {(*folder[:-1], *own_words(folder[-1])) for folder in sets}
    if len(without_numbers) < 2:
        return None
    names = listed([str(listing.root.joinpath(*folder)) for folder in sets])
    images = flag("train_images" if samples[0].split == "train" else "test_images")
    return LenetError(f"{listing.root} holds several sets ({names}); choose one with {images}")


def check_classes(
    listing: Listing, meanings: Meanings, samples: list[Sample], lists: Lists
) -> LenetError | None:
    """Return an error if something shows that the class folders of one split may not be the classes."""
    classes = _summarize_classes(meanings, samples)
    pictures = [sample.file for sample in samples]
    possible = (
        _reserved_name(listing, meanings, classes),
        _other_labels_in_list(samples, lists),
        _classes_further_down(listing, meanings, classes, pictures),
    )
    ambiguities = [each for each in possible if each]
    if not ambiguities:
        return None
    first_class = next(iter(classes.values()))
    as_parsed = advice.suggest_classes_at(len(first_class.folder) - 1, pictures)
    others = dict.fromkeys(reading for each in ambiguities for reading in each.readings)
    return LenetError(
        f"{listing.root} can be read in more than one way, since {ambiguities[0].cause}. "
        f"{advice.describe_folders(meanings)}. Give one of these: {'; '.join([as_parsed, *others])}"
    )


def _summarize_classes(meanings: Meanings, samples: list[Sample]) -> dict[str, _Class]:
    classes: dict[str, _Class] = {}
    picture_counts = Counter(sample.file.parts[:-1] for sample in samples)
    for folder, count in picture_counts.items():
        meaning = meanings[folder]
        if not meaning.label:
            continue
        if meaning.label not in classes:
            classes[meaning.label] = _Class(meaning.class_folder, is_in_split=bool(meaning.split_folder))
        classes[meaning.label].size += count
        classes[meaning.label].groups.update(meaning.groups[:1])
    return classes


def _reserved_name(listing: Listing, meanings: Meanings, classes: dict[str, _Class]) -> _Ambiguity | None:
    """Look for `images/` among the classes, and outside a split for `test/`, or `cat_test/` beside `cat/`."""
    stem_counts = Counter(normalised_name(without_split(name)) for name in classes)

    def may_be_split(name: str) -> bool:
        if classes[name].is_in_split:
            return False
        if split_of(name) and own_words(name) and stem_counts[normalised_name(without_split(name))] > 1:
            return True
        return is_called(name, *SURE_TEST_WORDS)

    reserved = [name for name in classes if is_called(name, *IMAGES) or may_be_split(name)]
    if not reserved:
        return None
    readings = [_suggest_without(listing, meanings, reserved), *_suggest_only(listing, classes[reserved[0]])]
    return _Ambiguity(f"{reserved[0]}/ might not be a class", readings)


def _other_labels_in_list(samples: list[Sample], lists: Lists) -> _Ambiguity | None:
    """Look for a class folder to whose pictures a list gives several labels."""
    pairs = {(sample.label, lists.labels.get(sample.file)) for sample in samples if sample.label}
    pairs = {(folder, label) for folder, label in pairs if isinstance(label, str)}
    folders = {folder for folder, _ in pairs}
    if len(pairs) == len(folders):
        return None
    table = lists.tables[0]
    reading = advice.gives_classes(flag("train_labels", table), (label for _, label in pairs))
    return _Ambiguity(f"{table} labels the pictures otherwise than their folders do", [reading])


def _classes_further_down(
    listing: Listing, meanings: Meanings, classes: dict[str, _Class], pictures: list[File]
) -> _Ambiguity | None:
    """Look for signs that the folders inside the classes are as likely to be the classes."""
    shared = _shared_groups(classes)
    wrappers = [name for name in classes if _may_be_wrapper(name, classes, len(pictures))]
    if not shared and not wrappers:
        return None

    by_size = sorted(classes.values(), key=lambda each: -each.size)
    outer = classes[wrappers[0]] if wrappers else by_size[0]
    readings = [advice.suggest_classes_at(len(outer.folder), pictures)]
    if shared:
        cause = f"the classes hold the same folders, such as {shared[0]}/"
        readings.append(_suggest_as_splits(listing, by_size[:2]))
        if len(shared) == 2:  # such as pictures and their masks
            for name in shared:
                readings.append(f"{advice.exclude_names(listing, [name])} leaves those folders out")
    else:
        cause = f"{wrappers[0]}/ may hold classes of its own"
        readings += [_suggest_without(listing, meanings, wrappers), *_suggest_only(listing, outer)]
    readings.append(f"{flag('label_pattern', '([^/]+/[^/]+)/[^/]+$')} makes a class of each inner folder")
    return _Ambiguity(cause, readings)


def _shared_groups(classes: dict[str, _Class]) -> list[str]:
    """Return the inner folders that most classes have, if they are several and most of the inner folders."""
    class_counts = Counter(group for each in classes.values() for group in each.groups)
    shared = sorted(group for group, count in class_counts.items() if 2 * count > len(classes))
    are_most = len(shared) > max(1, len(class_counts) / 2)
    return shared if len(classes) > 1 and are_most else []


def _may_be_wrapper(name: str, classes: dict[str, _Class], picture_count: int) -> bool:
    """Tell whether a class with several folders repeats the classes, holds nearly all, or is like `data/`."""
    outer = classes[name]
    if len(outer.groups) < 2 or len(classes) < 2:
        return False
    if len(outer.groups & classes.keys()) > 1:
        return True
    if outer.is_in_split:  # where no stray folder is to be expected beside a wrapper
        return False
    has_general_name = len(name) > 1 and not own_words(name) and not any(map(str.isdecimal, name))
    if has_general_name and not any(each.groups for each in classes.values() if each is not outer):
        return True
    return outer.size > _NEARLY_ALL * picture_count


def _suggest_without(listing: Listing, meanings: Meanings, names: list[str]) -> str:
    """Suggest leaving these classes out of every split, or keeping only `images/` if just one is left."""

    def exclude(labels: Collection[str]) -> str:
        folders = {"/".join(each.class_folder) for each in meanings.values() if each.label in labels}
        return advice.exclude_names(listing, sorted(folders))

    rest = {each.label for each in meanings.values() if each.label} - set(names)
    if len(rest) > 1:
        return advice.gives_classes(exclude(names), rest)
    if rest and is_called(names[0], *IMAGES):
        return f"{exclude(rest)} keeps only {names[0]}/"
    return f"{exclude(names)} leaves that out"


def _suggest_only(listing: Listing, outer: _Class) -> list[str]:
    """Suggest reading only this class's folder, if it holds folders that could be classes."""
    if not outer.groups:
        return []
    return [f"{flag('data_dir', listing.root.joinpath(*outer.folder))} reads only that"]


def _suggest_as_splits(listing: Listing, pair: list[_Class]) -> str:
    """Suggest taking two classes for the training set and the test set."""

    def looks_like_test(each: _Class) -> bool:
        # In many languages, the word for the test set starts as the English one does.
        return normalised_name(each.folder[-1]).startswith(("tes", "val"))

    training, test = (listing.root.joinpath(*each.folder) for each in sorted(pair, key=looks_like_test))
    flags = f"{flag('train_images', training)} {flag('test_images', test)}"
    return f"{flags} trains on one folder and tests on the other"
