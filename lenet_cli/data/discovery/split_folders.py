"""Which of the folders that lie side by side are splits.

A split word alone does not decide, because `train` is also a vehicle and `valid` goes with `invalid`.
"""

from collections import defaultdict
from typing import NamedTuple

from lenet_cli.data.discovery.tree import Folder
from lenet_cli.data.names import IMAGES, SURE_TEST_WORDS, Split, folded, is_called, without_split


class SplitFolder(NamedTuple):
    split: Split
    class_name: str | None = None  # if the folder's name has both, as `cat_test` does


def find_splits(folders: list[Folder]) -> dict[Folder, SplitFolder]:
    named = [folder for folder in folders if folder.split_word]
    if not named:
        return {}
    # `train/` beside `test/` is a class if `test/` holds a class of that name.
    classes = {name for each in named if len(each.inner_names) > 1 for name in each.inner_names}
    candidates = [each for each in named if each.name not in classes or each.holds_any(classes)]
    if candidates == named and _names_classes_and_splits(folders):
        return {folder: SplitFolder(folder.split_word or "train", _class_in(folder)) for folder in folders}
    return {
        folder: SplitFolder(folder.split_word)
        for folder in candidates
        if folder.split_word and _is_split(folder, [each for each in folders if each is not folder])
    }


def _names_classes_and_splits(folders: list[Folder]) -> bool:
    """Tell whether the names give both a class and a split, as `cat_train` and `cat_test` do."""
    splits = defaultdict[str, set[Split]](set)
    for folder in folders:
        splits[folded(without_split(folder.name))].add(folder.split_word or "train")
    if sum(len(own) > 1 for name, own in splits.items() if name) > 1:
        return True
    # The test pictures may also lie in one folder, or be of only one class.
    training = [folder for folder in folders if folder.split_word == "train"]
    others = [folder for folder in folders if folder.split_word != "train"]
    classes = {(*folder.own_words,) for folder in training}
    are_theirs = all(each.split_word and (*each.own_words,) in {(), *classes} for each in others)
    return len(classes) > 1 and all(classes) and bool(others) and are_theirs


def _class_in(folder: Folder) -> str | None:
    return without_split(folder.name) or (None if folder.split_word else folder.name)


def _is_split(folder: Folder, neighbours: list[Folder]) -> bool:
    """Tell whether a folder with a split word stands among splits, or holds the classes."""
    is_plain = not folder.own_words  # as `test` and `test_images_2` are, and `test tube` is not
    other_splits = [each for each in neighbours if each.split_word not in (None, folder.split_word)]
    if any(is_plain or each.own_words in ([], folder.own_words) for each in other_splits):
        return True
    if is_plain and not any(map(_could_be_class, neighbours)):
        return True
    if is_plain and folder.split_word == "train" and len(folder.inner_names) > 1:
        return True

    # The classes may lie beside it, or inside a folder that goes with it.
    classes = {each.name for each in neighbours}
    for each in neighbours:
        is_namesake = not each.split_word and each.own_words == folder.own_words  # pets/ beside pets_test/
        if is_called(folder.name, *SURE_TEST_WORDS) or is_namesake or each in other_splits:
            classes |= each.inner_names
    return not classes.isdisjoint(folder.inner_names)


def _could_be_class(folder: Folder) -> bool:
    is_plain_split = folder.split_word and not folder.own_words
    return not (is_plain_split or is_called(folder.name, *IMAGES))
