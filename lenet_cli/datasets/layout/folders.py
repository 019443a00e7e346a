"""What each folder of pictures is: a split, a wrapper, a heap of examples or a class."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.names import (
    SPLITS,
    UNLABELLED_WORDS,
    Split,
    are_shards,
    folded,
    is_heap,
    own_words,
    split_of,
    words,
)

_MOST = 0.9  # a share of the pictures
_CLASS, _HEAP = "class", "images"  # stand in for the name of a folder whose role is settled
_ANNOTATIONS = {
    "mask",
    "masks",
    "annotations",
    "trimaps",
    "segmentation",
    "labels",
    "gt",
    "thumbnails",
    "depth",
}
_ONLY_SPLITS = {"test", "testing", "val", "validation"}  # whereas `Dev` and `valid` may be classes


class Placed(NamedTuple):
    picture: Entry
    split: Split | None = None
    home: Entry | None = None  # the outermost folder that names its split
    above: tuple[str, ...] = ()  # the folders that could be its class: before its home
    below: tuple[str, ...] = ()  # and after it


@dataclass(eq=False)
class _Folder:
    entry: Entry
    name: str  # as it is judged
    pictures: list[Entry]
    folders: list["_Folder"]  # that hold pictures

    @property
    def classes(self) -> set[str]:
        """The names inside it that could be classes, looking through lone folders."""
        if len(self.folders) == 1 and len(self.pictures) < 3:
            return self.folders[0].classes or {folded(self.folders[0].name)} - {folded(self.name)}
        return {folded(each.entry.name) for each in self.folders if not is_heap(each.name)}

    @property
    def is_plain_split(self) -> bool:
        """As `Train_Set` is, and `freight train` is not."""
        return bool(split_of(self.name)) and not own_words(self.name)


def place_pictures(
    root: Entry, pictures: Collection[Entry], classes: Collection[str], likely: Collection[str]
) -> list[Placed]:
    """In the order of `pictures`, without those in folders that lie beside the set or are a copy of it.

    A folder that is called as one of `classes` is a class, whatever that name may also mean. So is one that
    is called as one of `likely`, and has no folders in it.
    """

    def is_class(folder: Entry) -> bool:
        is_leaf = not any(child.is_folder for child in folder.children)
        return folder.name in classes or (is_leaf and folder.name in likely)

    placed = {each.picture: each for each in _descend(_pruned(root, pictures, is_class), Placed(root))}
    return _settle_splits_inside_classes([placed[picture] for picture in pictures if picture in placed])


def class_paths(group: list[Placed], known: Collection[str] = ()) -> list[tuple[str, ...]]:
    """For each picture of one split, its class and the folders inside that. Empty if it has no class."""
    inside_home = len({each.below[0] for each in group if each.below}) > 1
    paths = [each.below if inside_home else each.above + each.below for each in group]
    while len(firsts := {path[0] for path in paths if path}) == 1 and folded(*firsts) not in known:
        if sum(len(path) > 1 for path in paths) < sum(map(bool, paths)) / 2:
            break
        paths = [path[1:] for path in paths]  # it was a wrapper
    return paths


def inner_classes(paths: list[tuple[str, ...]]) -> list[str]:
    """The folders one level down, if they are as likely to be the classes."""
    inner: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if len(path) > 1:
            inner[path[0]].add(path[1])
    sizes = Counter(path[0] for path in paths if path)
    for name, size in sizes.most_common(1):
        if size > _MOST * sizes.total() and len(inner[name]) > 1:
            return sorted(inner[name])
    owners = Counter(name for names in inner.values() for name in names)
    shared = [name for name, count in owners.items() if 2 * count > len(sizes)]
    return shared if len(sizes) > 1 and len(shared) > max(1, len(owners) / 2) else []


def _pruned(folder: Entry, pictures: Collection[Entry], is_class: Callable[[Entry], bool]) -> _Folder:
    inside = (_pruned(child, pictures, is_class) for child in folder.children if child.is_folder)
    own = [child for child in folder.children if child in pictures]
    name = _CLASS if is_class(folder) else folder.name
    return _Folder(folder, name, own, [each for each in inside if each.pictures or each.folders])


def _descend(folder: _Folder, here: Placed) -> Iterator[Placed]:
    yield from (here._replace(picture=picture) for picture in folder.pictures)
    children = _without_bystanders(folder.folders)
    pieces = [each for each in children if split_of(each.name) in (None, "train") and not each.folders]
    if are_shards([each.name for each in pieces]):
        for each in pieces:
            each.name = _HEAP
    splits = _splits_among(children, here.split)
    _settle_shared_classes(list(splits))
    for child in children:
        names: tuple[str, ...] = () if is_heap(child.name) else (child.entry.name,)
        there = here
        if child in splits:
            # train_cats and train_dogs, or trainA and trainB, name a class as well.
            peers = [each for each in splits if splits[each] == splits[child] and not each.classes]
            names = (" ".join(own_words(child.name)),) if len(peers) > 1 and own_words(child.name) else ()
            there = here._replace(split=splits[child], home=here.home or child.entry)
        elif child.is_plain_split and len(children) == 1:
            names = ()
        if there.home:
            yield from _descend(child, there._replace(below=there.below + names))
        else:
            yield from _descend(child, there._replace(above=there.above + names))


def _settle_shared_classes(splits: list[_Folder]) -> None:
    """Folders that several splits have side by side are classes, be they called `test` or `pictures`."""
    inside = [each for split in splits for each in split.folders if not each.folders]
    counts = Counter(each.name for each in inside)
    shared = {
        name for name, count in counts.items() if count > 1 and UNLABELLED_WORDS.isdisjoint(words(name))
    }
    if len(shared) > 1 and _ANNOTATIONS.isdisjoint(word for name in shared for word in words(name)):
        for each in inside:
            each.name = _CLASS if each.name in shared else each.name


def _settle_splits_inside_classes(placed: list[Placed]) -> list[Placed]:
    """`cat/test` is a split only if most classes have one, and `fox` beside `cat/train` is for training."""
    classes: dict[Split | None, set[tuple[str, ...]]] = defaultdict(set)
    for each in placed:
        if each.above and not each.below:
            classes[each.split].add(each.above)
    known = classes[None] | classes["train"]
    strays = {
        split for split in SPLITS[1:] if classes[split] <= known and 0 < 2 * len(classes[split]) <= len(known)
    }
    if len(classes["train"]) > 1:
        strays.add("train")
    return [
        each._replace(split=None, home=None)
        if each.split in strays and each.above and not each.below
        else each
        for each in placed
    ]


def _without_bystanders(folders: list[_Folder]) -> list[_Folder]:
    """`data/cat` and `data/dog` make `docs` no class, and `pets/cat` beside `cat` is a copy."""
    unnamed = [each for each in folders if not split_of(each.name)]
    names = {folded(each.name) for each in folders}
    if any(is_heap(each.name) and len(each.classes) > 1 and not each.classes & names for each in unnamed):
        return [each for each in folders if is_heap(each.name) or split_of(each.name)]
    if any(is_heap(each.name) and "images" in words(each.name) for each in folders):  # masks/ beside images/
        folders = [each for each in folders if _ANNOTATIONS.isdisjoint(words(each.name))]
    copies = [each for each in unnamed if len(each.classes & names) > max(1, len(each.classes) / 2)]
    return [each for each in folders if each not in copies] or folders


def _splits_among(folders: list[_Folder], outer: Split | None) -> dict[_Folder, Split]:
    """A name alone does not decide: `train` is also a vehicle, and `valid` goes with `invalid`."""
    named = {each: split for each in folders if (split := split_of(each.name))}
    inner = {name for each in named for name in each.classes}
    named = {each: split for each, split in named.items() if each.classes or folded(each.name) not in inner}
    others = [each for each in folders if each not in named and not is_heap(each.name)]
    kinds = set(named.values())
    trains = [each for each in named if named[each] == "train"]
    if len(folders) == 1 and named and (folders[0].classes or outer in kinds):
        return named
    if any(len(each.classes) > 1 and (each.is_plain_split or len(kinds) > 1) for each in trains):
        return named
    stems = {
        split: {tuple(own_words(each.name)) for each in named if named[each] == split} for split in kinds
    }
    paired = any(stems[one] & stems[other] for one in kinds for other in kinds if one != other)
    come_together = paired or (len(kinds) > 1 and any(each.is_plain_split for each in trains))
    if come_together and (len(others) < 2 or len(kinds) > 2):
        return named
    siblings = {folded(each.name) for each in folders}

    def is_split(each: _Folder) -> bool:
        if each.classes & siblings - {folded(each.name)}:
            return True
        is_unmistakable = not _ONLY_SPLITS.isdisjoint(
            re.findall("[a-z]+", each.name.lower().replace("set", ""))
        )
        return each.is_plain_split and (len(each.classes) > 1 or is_unmistakable)

    return {each: split for each, split in named.items() if split != "train" and is_split(each)}
