"""What the folders on a picture's path say: which names its split, and which its class."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache

from lenet_cli.data.files import File, Parts
from lenet_cli.data.names import Split, are_shards, folded, is_general, own_words, split_of, words
from lenet_cli.data.samples import Sample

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
# What a picture's name and its mask's do not have in common.
FORM = re.compile(r"(?i)^(mask|gt|seg)[-_ ]|([-_ .](mask|gt|seg|segmentation)([-_]?\d+)?)?\.\w+$")
_UNLABELLED = {"unlabeled", "unlabelled", "pred", "predict", "prediction", "predictions"}


def place(pictures: list[File], classes: Collection[str]) -> list[Sample]:
    """With their splits, and without masks or a second copy. A folder among `classes` is always a class."""
    contents, inside = defaultdict[Parts, list[File]](list), defaultdict[Parts, set[str]](set)
    for picture in pictures:
        contents[picture.parts[:-1]].append(picture)
    for folder in contents:
        for depth, name in enumerate(folder):
            inside[folder[:depth]].add(name)

    def innermost(folder: Parts) -> set[str]:
        """The folders in it, looking through lone ones."""
        names = inside[folder]
        return (len(names) == 1 and innermost((*folder, *names))) or names

    @cache
    def splits_in(parent: Parts) -> dict[str, Split]:
        """A name alone does not decide: `train` is also a vehicle, and `valid` goes with `invalid`."""
        if len(siblings := inside[parent]) > 1 and siblings <= {*classes}:
            return {}
        named = {name: split for name in siblings if (split := split_of(name))}
        below = {name: innermost((*parent, name)) for name in named}
        sure = {*classes, *(each for names in below.values() if len(names) > 1 for each in names)}
        named = {name: split for name, split in named.items() if name not in sure or len(below[name]) > 1}
        own = {name: (*own_words(name),) for name in named}
        go_together = len(set(own.values())) < len(own) or any(len(below[n]) > 1 or not own[n] for n in named)
        if len(set(named.values())) > 1 and go_together:
            return named
        is_top = (len(siblings) > 1 or not parent) and all(map(is_general, siblings))

        def is_split(name: str) -> bool:
            is_plain = not own[name] and (named[name] == "train" or is_general(name) or siblings == {name})
            has_classes = named[name] != "train" and bool(below[name] & siblings - {name})
            return has_classes or (is_plain and (is_top or len(below[name]) > 1))

        return {name: split for name, split in named.items() if is_split(name)}

    @cache
    def masks_in(parent: Parts) -> set[str]:
        """Those beside a folder of images, or beside pictures of the same names."""
        has_images = any(
            (is_general(name) and "images" in words(name)) or folded(name) in ("photos", "pictures")
            for name in inside[parent]
        )
        stems = {file.path.stem for file in contents.get(parent, ())}

        def has_twins(name: str) -> bool:
            own = contents.get((*parent, name), ())
            return 2 * sum(FORM.sub("", file.name) in stems for file in own) > len(own)

        named = (name for name in inside[parent] if _ANNOTATIONS.intersection(words(name)))
        return {name for name in named if has_images or has_twins(name)}

    def is_copy(folder: Parts, depth: int) -> bool:
        """Whether its files are all there too without the folder at `depth`."""
        twins = {file.name: file for file in contents.get(folder[:depth] + folder[depth + 1 :], ())}
        return all(file.name in twins and file.size == twins[file.name].size for file in contents[folder])

    @cache
    def placed(folder: Parts) -> tuple[Split | None, Parts, Parts] | None:
        split: Split | None = None
        home, names, is_settled = Parts(), Parts(), False
        for depth, name in enumerate(folder):
            splits = {} if is_settled else splits_in(folder[:depth])
            if name in splits:
                split, home, is_settled = splits[name], folder[: depth + 1], len(inside[folder[:depth]]) > 1
                if [*splits.values()].count(split) > 1 and own_words(name):  # train_cats names a class too
                    names += (" ".join(own_words(name)),)
            elif name not in classes and (name in masks_in(folder[:depth]) or is_copy(folder, depth)):
                return None
            else:
                names += (name,)
        return split, home, names

    return [Sample(picture, None, *found) for picture in pictures if (found := placed(picture.parts[:-1]))]


def class_level(samples: list[Sample], known: Collection[str]) -> int:
    """The first level at which the folders differ and have names of their own, or have a `known` one."""
    paths = Counter(each.folders for each in samples)
    paths = Counter({path: count for path, count in paths.items() if not is_unlabelled(path, known)})
    for level in itertools.count():
        here = {path: count for path, count in paths.items() if len(path) > level}
        names, deeper = (
            {path[level] for path in here},
            sum(n for path, n in here.items() if path[level + 1 :]),
        )
        is_wrapper = len(names) == 1 and (2 * deeper > sum(here.values()) or words(*names) == ["train"])
        if not names or any(folded(name) in known for name in names):
            break
        if not (is_wrapper or are_shards(names) or all(map(is_general, names))):
            break
    return level


def is_unlabelled(folders: Parts, known: Collection[str]) -> bool:
    """Whether the innermost says that its pictures are only there to be predicted."""
    return any(_UNLABELLED.intersection(words(name)) and folded(name) not in known for name in folders[-1:])


def rival_classes(paths: list[Parts]) -> list[str]:
    """The folders one level below the classes that `paths` start with, if they are as likely to be them."""
    sizes, inner = Counter(path[0] for path in paths), defaultdict[str, set[str]](set)
    for path in set(paths):
        inner[path[0]].update(path[1:2])
    for name, size in sizes.most_common():
        if len(inner[name]) > 1 and (size > 0.9 * sizes.total() or len(inner[name] & sizes.keys()) > 1):
            return sorted(inner[name])
    owners = Counter(name for names in inner.values() for name in names)
    shared = sorted(name for name, count in owners.items() if 2 * count > len(sizes))
    return shared if len(sizes) > 1 and len(shared) > max(1, len(owners) / 2) else []
