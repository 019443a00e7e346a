"""What the folders on a picture's path mean. docs/data.md gives the rules, and they follow this grammar:

    [wrapper folders/] [split/] class/ [subfolders/] picture

The splits are found first, at any depth. In each split, the classes are then the first folders that differ.
So in `pets/train/cat/clip1/7.jpg`, with `test/` beside `train/` and `dog/` beside `cat/`, `pets/` is a
wrapper, `train/` is a split, and `cat/` is a class. The pictures in `clip1/` are of that class, and
`splits/name_groups.py` decides whether they form a group.
If there were no `dog/`, the folders inside `cat/` would be the classes.

Nothing is refused here. `ambiguity.py` refuses, for example, `cat/` and `dog/` that both hold `2021/` and
`2022/`, because either level could be the classes.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from lenet_cli.data.discovery.split_folders import SplitFolder, find_splits
from lenet_cli.data.discovery.tree import Folder, tree_of
from lenet_cli.data.files import File, Parts, naming_failures
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import (
    IMAGES,
    MASKS,
    SPLITS,
    UNSORTED,
    Split,
    are_shards,
    is_called,
    normalised_name,
)

_MOST_COMPARED = 3  # pictures whose bytes are compared, to confirm that a folder is a copy


class Meaning(NamedTuple):
    """What the path of one folder says about the pictures in it."""

    split: Split | None = None
    split_folder: Parts = ()  # the folder whose name gave the split, if any did
    label: str | None = None  # None if the folder is in no class
    class_folder: Parts = ()  # the folder whose name gave the label
    groups: Parts = ()  # the names of the folders inside the class, outermost first
    is_set_aside: bool = False  # whether its pictures are meant to be in no class, as in `unlabelled/`


Meanings: TypeAlias = Mapping[Parts, Meaning]  # by the path of each folder that holds pictures


class _PathFolder(NamedTuple):
    """A folder on a path that may turn out to be a wrapper, a class or a group."""

    name: str
    folder: Parts


class _Path(NamedTuple):
    """What is known of a folder once the splits are found, and before the classes are."""

    meaning: Meaning = Meaning()
    steps: tuple[_PathFolder, ...] = ()
    # Whether to stop looking for splits further down. A lone `train/` may only wrap the real splits.
    is_split_final: bool = False


def parse(pictures: list[File], known_classes: Collection[str]) -> Meanings:
    """Return the meaning of each folder that holds pictures. Masks and copies of the set are left out.

    A folder that has the name of a known class is a class, whatever that name would otherwise mean.
    """
    classes = {normalised_name(name) for name in known_classes}
    paths = dict(_walk(tree_of(pictures), _Path(), classes))
    if not any(path.meaning.split == "train" for path in paths.values()):
        paths = {folder: _train_by_default(path) for folder, path in paths.items()}

    meanings = {folder: path.meaning for folder, path in paths.items()}
    for split in SPLITS:
        in_split = {
            folder: path
            for folder, path in paths.items()
            if path.meaning.split == split and not path.meaning.is_set_aside
        }
        level = _class_level(in_split.values(), classes)
        meanings |= {folder: _with_class(path, level) for folder, path in in_split.items()}
        # A test split may have only one class, which would otherwise be taken for a wrapper.
        classes |= {normalised_name(meaning.label) for meaning in meanings.values() if meaning.label}
    return {folder: meaning for folder, meaning in meanings.items() if not _is_masks_in_class(meaning)}


def _class_level(paths: Collection[_Path], classes: set[str]) -> int:
    """Return the index of the step that is the class: the first at which the paths of one split differ.

    The steps before it are wrappers. A wrapper is a lone folder, or one of several such as `part_1/`.
    """
    levels: list[set[str]] = []
    while True:
        level = len(levels)
        names = {path.steps[level].name for path in paths if level < len(path.steps)}
        levels.append(names)
        are_wrappers = len(names) == 1 or are_shards(names)
        if not are_wrappers:
            break
    # What looks like a wrapper is a class if it is a known one, and nothing further down is.
    known_levels = [
        level for level, names in enumerate(levels) if not classes.isdisjoint(map(normalised_name, names))
    ]
    return known_levels[-1] if known_levels else len(levels) - 1


def _with_class(path: _Path, level: int) -> Meaning:
    """Take the step at `level` as the class, and the later steps as groups. A shorter path has no class."""
    if len(path.steps) <= level:
        return path.meaning
    class_step, *group_steps = path.steps[level:]
    groups = tuple(step.name for step in group_steps)
    return path.meaning._replace(label=class_step.name, class_folder=class_step.folder, groups=groups)


def _walk(folder: Folder, path: _Path, classes: set[str]) -> Iterator[tuple[Parts, _Path]]:
    """Yield every folder that holds pictures, from this one down, with its split and its steps."""
    children = _children_without_masks(folder, classes)
    may_hold_splits = not path.is_split_final and not _holds_only_known_classes(folder, classes)
    splits = find_splits(children) if may_hold_splits else {}

    # Whatever lies beside both the training split and another split is unused.
    outside_splits = _set_aside(path) if _has_training_and_other(splits.values()) else path
    if folder.pictures:
        yield folder.parts, outside_splits

    has_lone_child = len(children) == 1 and not folder.pictures  # which is a wrapper, whatever it is called
    for child in children:
        is_known = normalised_name(child.name) in classes
        if child in splits:
            child_path = _enter_split(path, child, splits[child], is_final=len(children) > 1)
        elif is_known or not _is_copy(child, folder):
            child_path = _add_step(outside_splits, child.name, child)
        else:
            continue
        is_unlabelled = not has_lone_child and not is_known and is_called(child.name, *UNSORTED)
        if is_unlabelled:
            child_path = _set_aside(child_path)
        yield from _walk(child, child_path, classes)


def _has_training_and_other(folders: Collection[SplitFolder]) -> bool:
    splits = {each.split for each in folders}
    return "train" in splits and len(splits) > 1


def _enter_split(path: _Path, folder: Folder, found: SplitFolder, *, is_final: bool) -> _Path:
    """Extend a path by a split's folder. That is also a step if it names a class, as `cat_test/` does."""
    if found.class_name:
        path = _add_step(path, found.class_name, folder)
    return _Path(Meaning(found.split, folder.parts), path.steps, is_split_final=is_final)


def _add_step(path: _Path, name: str, folder: Folder) -> _Path:
    return path._replace(steps=(*path.steps, _PathFolder(name, folder.parts)))


def _set_aside(path: _Path) -> _Path:
    """Mark a path as unused, with everything below it."""
    return path._replace(meaning=path.meaning._replace(is_set_aside=True), is_split_final=True)


def _train_by_default(path: _Path) -> _Path:
    """Put a path into the training split, unless it is in another."""
    if path.meaning.split:
        return path
    return path._replace(meaning=path.meaning._replace(split="train"))


def _holds_only_known_classes(folder: Folder, classes: set[str]) -> bool:
    """Tell whether the folders inside one are all known classes, and not splits that hold known classes."""
    below = {normalised_name(name) for child in folder.folders.values() for name in child.inner_names}
    return classes.issuperset(map(normalised_name, folder.folders)) and classes.isdisjoint(below)


def _children_without_masks(folder: Folder, classes: set[str]) -> list[Folder]:
    """Return the folders inside one, without `masks/` if that lies beside `images/`."""
    children = list(folder.folders.values())
    masks = [
        each
        for each in children
        if is_called(each.name, *MASKS) and normalised_name(each.name) not in classes
    ]
    if masks and any(is_called(each.name, *IMAGES) for each in children):
        return [each for each in children if each not in masks]
    return children


def _is_masks_in_class(meaning: Meaning) -> bool:
    return "masks" in map(normalised_name, meaning.groups)


def _is_copy(folder: Folder, parent: Folder) -> bool:
    """Tell whether a folder repeats what lies beside it, as when a set was unpacked into itself."""
    pairs = []
    for picture in folder.all_pictures():
        relative_path = picture.parts[len(folder.parts) :]
        original = parent.find(relative_path)
        if not original or original.size != picture.size or relative_path[0] == folder.name:
            return False
        pairs.append((picture, original))

    count_beside = sum(1 for _ in parent.all_pictures()) - len(pairs)
    count_not_repeated = count_beside - len(pairs)
    if not are_few(count_not_repeated, count_beside):
        return False
    # Uncompressed pictures of one shape all have the same size, so a few are also compared.
    stride = len(pairs) // _MOST_COMPARED + 1
    return all(_read_bytes(picture) == _read_bytes(original) for picture, original in pairs[::stride])


def _read_bytes(picture: File) -> bytes:
    with naming_failures(picture), picture.open() as stream:
        return stream.read()
