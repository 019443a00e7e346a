"""Deciding which of the folders that lie side by side are splits. The others may become classes.

A split word alone does not decide, because `train` is also a vehicle and `valid` goes with `invalid`. So
`train/` is a split beside `test/`, and a class beside `bus/` and `car/`.
"""

from collections import defaultdict
from typing import NamedTuple

from lenet_cli.data.discovery.tree import Folder
from lenet_cli.data.names import IMAGES, SURE_TEST_WORDS, Split, is_called, normalised_name, without_split


class SplitFolder(NamedTuple):
    """What the name of a split's folder says."""

    split: Split
    class_name: str | None = None  # if the name gives a class too, as `cat_test` does


def find_splits(folders: list[Folder]) -> dict[Folder, SplitFolder]:
    """Return those of these sibling folders that are splits."""
    with_split_word = [folder for folder in folders if folder.split_word]
    if not with_split_word:
        return {}
    candidates = _without_classes(with_split_word)
    if candidates == with_split_word and _names_give_classes_and_splits(folders):
        return {folder: SplitFolder(folder.split_word or "train", _class_in(folder)) for folder in folders}

    splits = {}
    for folder in candidates:
        siblings = [each for each in folders if each is not folder]
        if folder.split_word and _is_split(folder, siblings):
            splits[folder] = SplitFolder(folder.split_word)
    return splits


def _without_classes(folders: list[Folder]) -> list[Folder]:
    """Leave out a folder that another shows to be a class: `train/` beside `test/train/` and `test/bus/`."""
    classes: set[str] = set()
    for folder in folders:
        if len(folder.inner_names) > 1:
            classes |= folder.inner_names
    return [folder for folder in folders if folder.name not in classes or folder.holds_any(classes)]


def _names_give_classes_and_splits(folders: list[Folder]) -> bool:
    """Tell whether the names give both a class and a split, as `cat_train` and `cat_test` do."""
    splits_of_class = defaultdict[str, set[Split]](set)
    for folder in folders:
        class_name = normalised_name(without_split(folder.name))
        splits_of_class[class_name].add(folder.split_word or "train")
    in_several_splits = [name for name, splits in splits_of_class.items() if name and len(splits) > 1]
    if len(in_several_splits) > 1:
        return True

    # The test pictures may also lie in one folder, or be of only one class.
    classes = {tuple(folder.own_words) for folder in folders if folder.split_word == "train"}
    others = [folder for folder in folders if folder.split_word != "train"]
    if len(classes) < 2 or not all(classes) or not others:
        return False
    class_or_none = {*classes, ()}
    return all(each.split_word and tuple(each.own_words) in class_or_none for each in others)


def _class_in(folder: Folder) -> str | None:
    """Return the class in a folder's name: `cat` for `cat_test/`, and None for `test/`."""
    if class_name := without_split(folder.name):
        return class_name
    return None if folder.split_word else folder.name


def _is_split(folder: Folder, siblings: list[Folder]) -> bool:
    """Tell whether a folder with a split word is a split: it stands among splits, or holds the classes."""
    is_plain = not folder.own_words  # as `test` and `test_images_2` are, and `test tube` is not
    other_splits = [each for each in siblings if each.split_word not in (None, folder.split_word)]
    # Another split lies beside it: `train/` and `test/`, or `seg_train/` and `seg_test/`.
    if any(is_plain or each.own_words in ([], folder.own_words) for each in other_splits):
        return True
    # It would be the only class.
    if is_plain and not any(map(_could_be_class, siblings)):
        return True
    # It is `train/`, and holds several folders.
    if is_plain and folder.split_word == "train" and len(folder.inner_names) > 1:
        return True

    # It holds a class that also lies beside it, or inside a folder that goes with it.
    classes = {each.name for each in siblings}
    for each in siblings:
        has_same_name = not each.split_word and each.own_words == folder.own_words  # pets/ and pets_test/
        if is_called(folder.name, *SURE_TEST_WORDS) or has_same_name or each in other_splits:
            classes |= each.inner_names
    return not classes.isdisjoint(folder.inner_names)


def _could_be_class(folder: Folder) -> bool:
    """Tell whether a folder's name is more than a plain split word or `images`."""
    is_plain_split = folder.split_word and not folder.own_words
    return not (is_plain_split or is_called(folder.name, *IMAGES))
