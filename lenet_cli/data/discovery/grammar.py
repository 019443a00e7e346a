"""What the folders on a picture's path mean. docs/data.md gives the rules, and they follow this grammar:

    [wrapper folders/] [split/] class/ [group folders/] picture

The splits are found first, at any depth. In each split, the classes are then the first folders that differ.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from lenet_cli.data.discovery.split_folders import find_splits
from lenet_cli.data.discovery.tree import Folder, tree_of
from lenet_cli.data.files import File, Parts, naming_failures
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import IMAGES, MASKS, SPLITS, UNSORTED, Split, are_shards, folded, is_called

_COMPARED = 3  # pictures of a folder that may be a copy


class Place(NamedTuple):
    """What one folder's path says of the pictures in it."""

    split: Split | None = None
    split_folder: Parts = ()
    label: str | None = None
    class_folder: Parts = ()
    groups: Parts = ()  # the names of the folders inside the class
    is_set_aside: bool = False  # whether its pictures are meant to be in no class


class _Step(NamedTuple):
    """A folder on a path that may be a wrapper, a class or a group."""

    name: str
    folder: Parts


class _Path(NamedTuple):
    place: Place = Place()  # with no class yet
    steps: tuple[_Step, ...] = ()
    is_split_final: bool = False  # a lone `train/` may only be a wrapper round the real splits


def parse(pictures: list[File], known: Collection[str]) -> dict[Parts, Place]:
    """Return the place of each folder with pictures, but for masks and copies of the set.

    A folder that has the name of a `known` class is one, whatever that name would otherwise mean.
    """
    classes = {*map(folded, known)}
    paths = dict(_walk(tree_of(pictures), _Path(), classes))
    if not any(path.place.split == "train" for path in paths.values()):
        paths = {folder: _for_training(path) for folder, path in paths.items()}

    places = {folder: path.place for folder, path in paths.items()}
    for split in SPLITS:
        own = {
            folder: path
            for folder, path in paths.items()
            if path.place.split == split and not path.place.is_set_aside
        }
        level = _class_level([path.steps for path in own.values()], classes)
        places |= {folder: _with_class(path, level) for folder, path in own.items()}
        # A test split may have only one class, which would otherwise pass for a wrapper.
        classes |= {folded(place.label) for place in places.values() if place.label}
    return {folder: place for folder, place in places.items() if "masks" not in map(folded, place.groups)}


def _walk(folder: Folder, path: _Path, classes: set[str]) -> Iterator[tuple[Parts, _Path]]:
    """Give the path of every folder with pictures, from this one down."""
    inside = _without_masks([*folder.folders.values()], classes)
    has_no_splits = path.is_split_final or _are_known(folder, classes)
    splits = {} if has_no_splits else find_splits(inside)
    has_both_sides = {"train"} < {each.split for each in splits.values()}

    if folder.pictures:
        yield folder.parts, _set_aside(path) if has_both_sides else path
    for inner in inside:
        is_known = folded(inner.name) in classes
        is_alone = len(inside) == 1 and not folder.pictures  # and so a wrapper, whatever it is called
        is_unlabelled = not (is_alone or is_known) and is_called(inner.name, *UNSORTED)
        if inner in splits:
            split, class_name = splits[inner]
            steps = (*path.steps, _Step(class_name, inner.parts)) if class_name else path.steps
            place = Place(split, inner.parts, is_set_aside=is_unlabelled)
            yield from _walk(inner, _Path(place, steps, is_split_final=len(inside) > 1), classes)
        elif is_known or not _is_copy(inner, folder):
            onward = path._replace(steps=(*path.steps, _Step(inner.name, inner.parts)))
            yield from _walk(
                inner, _set_aside(onward) if has_both_sides or is_unlabelled else onward, classes
            )


def _set_aside(path: _Path) -> _Path:
    return path._replace(place=path.place._replace(is_set_aside=True), is_split_final=True)


def _for_training(path: _Path) -> _Path:
    return path._replace(place=path.place._replace(split=path.place.split or "train"))


def _without_masks(folders: list[Folder], classes: set[str]) -> list[Folder]:
    """Leave out `masks/` if it lies beside `images/`."""
    masks = [each for each in folders if is_called(each.name, *MASKS) and folded(each.name) not in classes]
    if masks and any(is_called(each.name, *IMAGES) for each in folders):
        return [each for each in folders if each not in masks]
    return folders


def _is_copy(folder: Folder, parent: Folder) -> bool:
    """Tell whether a folder repeats what lies beside it, as when a set was unpacked into itself."""
    pairs = []
    for picture in folder.all_pictures():
        below = picture.parts[len(folder.parts) :]
        twin = parent.find(below)
        if not twin or twin.size != picture.size or below[0] == folder.name:
            return False
        pairs.append((picture, twin))
    others = sum(1 for _ in parent.all_pictures()) - len(pairs)
    # Uncompressed pictures of one shape all have the same size, so a few are also compared.
    sample = pairs[:: len(pairs) // _COMPARED + 1]
    return are_few(others - len(pairs), others) and all(
        _content(one) == _content(other) for one, other in sample
    )


def _content(picture: File) -> bytes:
    with naming_failures(picture), picture.open() as stream:
        return stream.read()


def _are_known(folder: Folder, classes: set[str]) -> bool:
    """Tell whether the folders inside one are all known classes, and not splits that hold such."""
    below = {folded(name) for inner in folder.folders.values() for name in inner.inner_names}
    return classes.issuperset(map(folded, folder.folders)) and classes.isdisjoint(below)


def _class_level(paths: list[tuple[_Step, ...]], classes: set[str]) -> int:
    """Return how many wrappers come before the classes. A wrapper is a lone folder, or numbered parts."""
    levels: list[set[str]] = []
    while not levels or len(levels[-1]) == 1 or are_shards(levels[-1]):
        levels.append({steps[len(levels)].name for steps in paths if len(steps) > len(levels)})
    # What looks like a wrapper is a class if it is a known one, and nothing further down is.
    known = [level for level, names in enumerate(levels) if not classes.isdisjoint(map(folded, names))]
    return known[-1] if known else len(levels) - 1


def _with_class(path: _Path, level: int) -> Place:
    if len(path.steps) <= level:
        return path.place
    own, *groups = path.steps[level:]
    return path.place._replace(
        label=own.name, class_folder=own.folder, groups=(*(each.name for each in groups),)
    )
