"""Bundles, which are files of many images: the splits that they make up, and their files of labels."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lenet_cli.data.discovery.usual import idx_set, preference, same_name
from lenet_cli.data.files import File, Parts
from lenet_cli.data.formats.cifar import CLASS_LISTS
from lenet_cli.data.formats.detection import format_of
from lenet_cli.data.formats.reading import splits_in
from lenet_cli.data.names import SHARD_WORDS, Split, own_words, split_of, words
from lenet_cli.data.samples import Part, Sample
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

_SUFFIXES = {"csv", "tsv", "arff", "npy", "npz", "parquet"}
_SUFFIXES |= {"data", "train", "test", "tra", "tes"}  # of tables, as at the UCI repository
_CIFAR_NAME = re.compile(r"(?i)(data_batch_\d+|test_batch|train|test)\.bin")
# What follows a shard's number is more numbers, or a hash.
_SHARD = re.compile(rf"(?i)(\d+[-_]of[-_]\d|({'|'.join(SHARD_WORDS)})[-_ ]?\d|(^|-)\d{{4,}}(?=\.parquet)).*")


def is_bundle(file: File) -> bool:
    is_data = file.suffix in _SUFFIXES or words(file.name)[-1:] == ["idx"] or _CIFAR_NAME.fullmatch(file.name)
    return bool(is_data) and "submission" not in file.name.lower()


def holds_labels(file: File) -> bool:
    """By its name or its folder's. `images_and_labels.npz` holds both."""
    is_named = "labels" in words(file.name) and not re.search(r"(?i)images.{0,5}labels|x_?y\b", file.name)
    return is_named or (len(file.parts) > 1 and words(file.parts[-2]) == ["labels"])


def bundle_parts(
    files: list[File], listing: list[File], sources: Sources
) -> Iterator[tuple[Split | None, Part]]:
    """Each with the split that its contents, its name or its folder give it."""
    labels, by_folder = [file for file in files if holds_labels(file)], defaultdict[Parts, list[File]](list)
    for file in files:
        by_folder[file.parts[:-1]].append(file)
    for folder, inside in by_folder.items():
        outer = next(filter(None, map(split_of, reversed(folder))), None)
        for split, samples in (classes := _class_arrays(inside)).items():
            yield split or outer, Part(inside[0].path.parent, samples)
        for shards in () if classes else _shards([file for file in inside if not holds_labels(file)]):
            own = split_of(shards[0].name)
            own = None if own == "validation" and len(files) == 1 else own  # alone, it is the whole set
            for inner, part in parts_of(shards, labels, listing, sources):
                yield inner or own or outer, part


def parts_of(
    shards: list[File], labels: list[File], listing: list[File], sources: Sources
) -> list[tuple[Split | None, Part]]:
    """What one file holds, or several that continue each other. `labels` are files that may be theirs."""
    first = shards[0]
    part = Part(first.path.parent if shards[1:] else first.path, [Sample(file) for file in shards])
    try:
        splits = splits_in(first, sources)
        beside = tuple(filter(None, (_labels_of(file, labels, splits == {None: False}) for file in shards)))
    except LenetError as fault:
        return [(None, replace(part, fault=fault))]
    part = replace(part, labels=beside * (len(beside) == len(shards)), class_list=_class_list(first, listing))
    return [
        (each, replace(part, inner=each, labelled=has or bool(part.labels))) for each, has in splits.items()
    ]


def _labels_of(images: File, labels: list[File], needs_some: bool) -> File | None:
    """The nearest file with the same name but for `labels`, or else the only one of its split."""
    name, split = words(images.name), split_of(images.name)
    near = [file for file in labels if file.parts[:-1] == images.parts[:-1]]
    if twin := same_name((file for file in labels if file not in near), name):  # images/a.npy, labels/a.npy
        return twin
    wanted = ["labels" if word == "images" else word for word in name]
    if "images" in name and (found := same_name(near, wanted) or same_name(labels if split else (), wanted)):
        return found
    alike = {
        tuple(words(file.name)): file
        for file in near
        if split_of(file.name) == split and idx_set(file.name) in (None, idx_set(images.name))
    }
    return alike.popitem()[1] if needs_some and len(alike) == 1 else None


def _class_list(images: File, listing: list[File]) -> File | None:
    siblings, said = (file for file in listing if file.parts[:-1] == images.parts[:-1]), words(images.name)
    if format_of(images) == "cifar":
        return next((file for file in siblings if file.name in CLASS_LISTS), None)
    is_emnist = said[:1] == ["emnist"] and "letters" not in said
    return same_name(siblings, [*said[:2], "mapping", "txt"]) if is_emnist else None


def _class_arrays(files: list[File]) -> dict[Split | None, list[Sample]]:
    """One `.npy` for each class, as Quick, Draw! has them, or for each class and split."""
    names = {file: file.name[: file.name.lower().rindex(".npy")] for file in files if file.suffix == "npy"}
    plain = [name for name in names.values() if own_words(name) or name.isdecimal()]
    # Among many, y.npy is a letter of the alphabet.
    has_labels = any(
        holds_labels(file) and (file.name.lower() != "y.npy" or len(plain) < 9) for file in files
    )
    if has_labels or any(map(_SHARD.search, names.values())):
        return {}
    train, test = (
        {(*own_words(name),) for name in plain if split_of(name) == each} for each in ("train", "test")
    )
    by_split, found = len(train & test) > 1, defaultdict[Split | None, list[Sample]](list)
    for file, name in names.items():
        if by_split:
            found[split_of(name)].append(Sample(file, " ".join(own_words(name)) or name))
        elif name.lower() != "test":
            found[None].append(Sample(file, name))
    classes = [name for name in plain if "images" not in words(name) and not split_of(name)]
    return found if by_split or len(classes) > 1 else {}


def _shards(files: list[File]) -> list[list[File]]:
    """Each file alone, in one spelling, or with those that continue it."""
    spellings = {(*words(file.name),): file for file in sorted(files, key=preference, reverse=True)}
    groups, chosen = defaultdict(list), set(spellings.values())
    for file in filter(chosen.__contains__, files):
        groups[_SHARD.sub("", file.name), split_of(file.name), file.suffix].append(file)
    return list(groups.values())
