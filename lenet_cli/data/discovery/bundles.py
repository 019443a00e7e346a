"""Bundles, which are files of many images: the splits that they make up, and their files of labels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lenet_cli.data.discovery.usual import idx_set, preference, same_name
from lenet_cli.data.files import File, Parts
from lenet_cli.data.formats.registry import reader_of
from lenet_cli.data.names import SHARD_WORDS, Split, innermost_split, own_words, split_of, words
from lenet_cli.data.samples import Part, Sample
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

# What follows a shard's number is more numbers, or a hash.
_SHARD = re.compile(rf"(?i)(\d+[-_]of[-_]\d|({'|'.join(SHARD_WORDS)})[-_ ]?\d|(^|-)\d{{4,}}(?=\.parquet)).*")
_FEWEST_LETTERS = 9  # arrays, among which y.npy is a letter of the alphabet


def holds_labels(file: File) -> bool:
    """Tell by its name or its folder's whether a file holds only labels, unlike `images_and_labels.npz`."""
    holds_both = re.search(r"(?i)images.{0,5}labels|x_?y\b", file.name)
    is_named = "labels" in words(file.name) and not holds_both
    return is_named or (len(file.parts) > 1 and words(file.parts[-2]) == ["labels"])


def bundle_parts(
    files: list[File], listing: list[File], sources: Sources
) -> Iterator[tuple[Split | None, Part]]:
    """Give the parts that these bundles make up, each with the split of its contents, name or folder."""
    labels = [*filter(holds_labels, files)]
    by_folder = defaultdict[Parts, list[File]](list)
    for file in files:
        by_folder[file.parts[:-1]].append(file)

    for folder, inside in by_folder.items():
        by_class = _class_arrays(inside)
        for split, samples in by_class.items():
            yield split or innermost_split(folder), Part(inside[0].path.parent, samples)
        if by_class:
            continue
        for shards in _shards([file for file in inside if not holds_labels(file)]):
            by_name = split_of(shards[0].name)
            if by_name == "validation" and len(files) == 1:  # alone, it is the whole set
                by_name = None
            for by_contents, part in parts_of(shards, labels, listing, sources):
                yield by_contents or by_name or innermost_split(folder), part


def parts_of(
    shards: list[File], labels: list[File], listing: list[File], sources: Sources
) -> list[tuple[Split | None, Part]]:
    """Return what one file holds, or several that continue each other. `labels` may be their labels."""
    first = shards[0]
    origin = first.path.parent if len(shards) > 1 else first.path
    part = Part(origin, [Sample(file) for file in shards])
    try:
        contents = reader_of(first).contents(first, sources)
    except LenetError as fault:
        return [(None, replace(part, fault=fault))]
    beside = [_labels_of(file, labels, needs_some=contents == {None: False}) for file in shards]
    if all(beside):
        part = replace(part, labels=(*filter(None, beside),))
    part = replace(part, class_list=_class_list(first, listing))
    return [
        (split, replace(part, inner=split, labelled=has_labels or bool(part.labels)))
        for split, has_labels in contents.items()
    ]


def _labels_of(images: File, labels: list[File], *, needs_some: bool) -> File | None:
    """Return the nearest file with the same name but for `labels`, or else the only one of its split."""
    name, split = words(images.name), split_of(images.name)
    near = [file for file in labels if file.parts[:-1] == images.parts[:-1]]
    found = same_name((file for file in labels if file not in near), name)  # images/a.npy and labels/a.npy
    if not found and "images" in name:
        wanted = ["labels" if word == "images" else word for word in name]
        found = same_name(near, wanted) or same_name(labels if split else (), wanted)
    if found or not needs_some:
        return found
    of_its_split = {
        tuple(words(file.name)): file
        for file in near
        if split_of(file.name) == split and idx_set(file.name) in (None, idx_set(images.name))
    }
    return of_its_split.popitem()[1] if len(of_its_split) == 1 else None


def _class_list(images: File, listing: list[File]) -> File | None:
    """Return the file beside a bundle that names its classes, if its format or its set has one."""
    siblings = [file for file in listing if file.parts[:-1] == images.parts[:-1]]
    name, class_lists = words(images.name), reader_of(images).class_lists
    if name[:1] == ["emnist"] and "letters" not in name:
        return same_name(siblings, [*name[:2], "mapping", "txt"])
    return next((file for file in siblings if file.name in class_lists), None)


def _class_arrays(files: list[File]) -> dict[Split | None, list[Sample]]:
    """Return the samples of a folder with an `.npy` for each class, as Quick, Draw! has, or else nothing."""
    names = {file: file.name[: file.name.lower().rindex(".npy")] for file in files if file.suffix == "npy"}
    possible = [name for name in names.values() if own_words(name) or name.isdecimal()]
    labels = [file for file in files if holds_labels(file)]
    if len(possible) >= _FEWEST_LETTERS:
        labels = [file for file in labels if file.name.lower() != "y.npy"]
    if labels or any(map(_SHARD.search, names.values())):
        return {}

    found = defaultdict[Split | None, list[Sample]](list)
    train = {(*own_words(name),) for name in possible if split_of(name) == "train"}
    test = {(*own_words(name),) for name in possible if split_of(name) == "test"}
    if len(train & test) > 1:  # cat_train.npy and cat_test.npy
        for file, name in names.items():
            found[split_of(name)].append(Sample(file, " ".join(own_words(name)) or name))
    elif sum("images" not in words(name) and not split_of(name) for name in possible) > 1:
        found[None] = [Sample(file, name) for file, name in names.items() if name.lower() != "test"]
    return found


def _shards(files: list[File]) -> list[list[File]]:
    """Group the files that continue each other. Of several spellings of one name, only one is taken."""
    best_last = sorted(files, key=preference, reverse=True)
    chosen = set({(*words(file.name),): file for file in best_last}.values())
    groups = defaultdict(list)
    for file in files:
        if file in chosen:
            groups[_SHARD.sub("", file.name), split_of(file.name), file.suffix].append(file)
    return list(groups.values())
