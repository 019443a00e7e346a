"""The splits that files of many images make up, and the files of labels that go with them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.cifar import CLASS_LISTS
from lenet_cli.datasets.formats.detection import format_of
from lenet_cli.datasets.formats.reading import splits_in
from lenet_cli.datasets.layout.parts import Candidates, Part, Rank
from lenet_cli.datasets.names import SHARD_WORDS, SPLITS, Split, own_words, split_of, words
from lenet_cli.system.errors import LenetError

_SUFFIXES = {"csv", "tsv", "arff", "npy", "npz", "parquet"}
_OLD_STYLE = {"data", "train", "test", "tra", "tes"}  # suffixes of tables, as at the UCI repository
_IDX_NAME = re.compile(r"(.*)\b(train|validation|test) (images|labels) idx")
_CIFAR_NAME = re.compile(r"(?i)(data_batch_\d+|test_batch|train|test)\.bin")
# What follows a shard's number is more numbers, or a hash.
_SHARD = re.compile(rf"(?i)(\d+[-_]of[-_]\d|({'|'.join(SHARD_WORDS)})[-_ ]?\d|(^|-)\d{{4,}}(?=\.parquet)).*")


def is_data_file(file: Entry) -> bool:
    said = words(file.name)
    is_data = (
        file.suffix in _SUFFIXES | _OLD_STYLE or said[-1:] == ["idx"] or _CIFAR_NAME.fullmatch(file.name)
    )
    return bool(is_data) and "submission" not in file.name.lower()


def holds_labels(file: Entry) -> bool:
    """By its name. `images_and_labels.npz` holds both."""
    if file.parent and words(file.parent.name) == ["labels"]:
        return True
    return "labels" in words(file.name) and not re.search(r"(?i)images.{0,5}labels|x_?y\b", file.name)


def idx_set(file: Entry) -> str | None:
    """For a name such as MNIST's, what comes before that: `emnist letters `, or nothing."""
    match = _IDX_NAME.fullmatch(" ".join(words(file.name)))
    return match[1] if match else None


def idx_files(folder: Entry) -> list[Entry]:
    """Those in the folder and in torchvision's `MNIST/raw`, without searching any further."""
    sets = [child for child in folder.children if child.name.lower().endswith("mnist") and child.is_folder]
    if len(sets) > 1:
        sets = [child for child in sets if child.name.lower() == "mnist"]
    raw = (child for top in (folder, *sets) for child in top.children if child.name.lower() == "raw")
    return [
        itself(child) for place in (folder, *raw) for child in place.children if idx_set(child) is not None
    ]


def itself(entry: Entry) -> Entry:
    """Unpacking may have put a file into a folder of its own name."""
    inside = same_name(entry.children, words(entry.name)) if entry.is_folder else None
    return inside if inside and not inside.is_folder else entry


def same_name(entries: Iterable[Entry], name: list[str]) -> Entry | None:
    """Under any spelling."""
    alike = (entry for entry in entries if "".join(words(entry.name)) == "".join(name) != "")
    return min(alike, key=_preference, default=None)


def set_name(file: Entry) -> list[str]:
    """What its training, test and label files have in common."""
    return [word for word in words(file.name) if word not in (*SPLITS, "images", "labels")]


def arrange_files(files: list[Entry], usual_places: Iterable[Entry] = ()) -> Candidates:
    """Every reading of these files, with its rank. IDX files in `usual_places` count as lying at the top."""
    by_folder: dict[Entry | None, list[Entry]] = defaultdict(list)
    top = set(usual_places)
    for file in files:
        by_folder[None if file in top else file.parent].append(file)
    labels = [file for file in files if holds_labels(file)]
    found: Candidates = defaultdict(list)
    for folder, inside in by_folder.items():
        outer = [each for each in (folder, *folder.ancestors()) if each.parent] if folder else []
        split = next(filter(None, (split_of(each.name) for each in outer)), None)
        said = {word for file in inside for word in words(file.name)}
        depth = sum(not split_of(each.name) or not set(own_words(each.name)) <= said for each in outer)
        if folder and (arrays := _class_arrays(inside)):
            for own, named in arrays.items():
                part = Part(folder, tuple(named), tuple(named.values()), rank=(depth, Rank.OTHER_FILE))
                found[own or split or "train"].append(part)
            continue
        for shards in _shards([file for file in inside if not holds_labels(file)]):
            own = split_of(shards[0].name)
            if own == "validation" and len(files) == 1:  # alone, it is the whole set
                own = None
            rank = Rank.SPLIT_FILE if own or split else Rank.OTHER_FILE
            if idx_set(shards[0]) is not None:
                rank = Rank.IDX
            elif rank == Rank.OTHER_FILE and shards[0].suffix in ("npz", "parquet", "bin"):
                rank = Rank.WHOLE_SET_FILE
            for inner, part in parts_of(shards, labels).items():
                found[inner or own or split or "train"].append(replace(part, rank=(depth, rank)))
    return found


def parts_of(shards: tuple[Entry, ...], labels: list[Entry]) -> dict[Split | None, Part]:
    """What one file holds, or several that continue each other. `labels` are files that may be theirs."""
    first = shards[0]
    origin = first.parent if len(shards) > 1 and first.parent else first
    try:
        splits = splits_in(first)
        beside = tuple(filter(None, (_labels_of(file, labels, splits == {None: False}) for file in shards)))
    except LenetError as fault:
        return {None: Part(origin, shards, fault=fault)}
    part = Part(
        origin, shards, labels=beside if len(beside) == len(shards) else (), class_list=_class_list(first)
    )
    return {
        split: replace(part, inner=split, labelled=has or bool(part.labels)) for split, has in splits.items()
    }


def _labels_of(images: Entry, labels: list[Entry], needs_some: bool) -> Entry | None:
    """The nearest file with the same name but for `labels`, or else the only one of its split."""
    name = words(images.name)
    near = [file for file in labels if file.path.parent == images.path.parent]
    if twin := same_name((file for file in labels if file not in near), name):  # images/a.npy, labels/a.npy
        return twin
    if "images" in name:
        wanted = ["labels" if word == "images" else word for word in name]
        if found := same_name(near, wanted) or (same_name(labels, wanted) if split_of(images.name) else None):
            return found
    alike = {tuple(words(file.name)): file for file in near if split_of(file.name) == split_of(images.name)}
    alike = {name: file for name, file in alike.items() if idx_set(file) in (None, idx_set(images))}
    return next(iter(alike.values())) if needs_some and len(alike) == 1 else None


def _class_list(images: Entry) -> Entry | None:
    siblings = images.parent.children if images.parent else []
    if format_of(images) == "cifar":
        return next((file for file in siblings if file.name in CLASS_LISTS), None)
    is_emnist = words(images.name)[:1] == ["emnist"] and "letters" not in words(images.name)
    return same_name(siblings, [*words(images.name)[:2], "mapping", "txt"]) if is_emnist else None


def _class_arrays(files: list[Entry]) -> dict[Split | None, dict[Entry, str]]:
    """One `.npy` for each class, as Quick, Draw! has them, or for each class and split."""
    names = {file: file.name[: file.name.lower().rindex(".npy")] for file in files if file.suffix == "npy"}
    plain = [file for file, name in names.items() if own_words(name) or name.isdecimal()]
    # Among many, y.npy is a letter of the alphabet, and train.npy a vehicle.
    labels = [
        file for file in files if holds_labels(file) and (file.name.lower() != "y.npy" or len(plain) < 9)
    ]
    if labels or any(_SHARD.search(name) for name in names.values()):
        return {}
    found: dict[Split | None, dict[Entry, str]] = defaultdict(dict)
    train, test = (
        {tuple(own_words(name)) for name in names.values() if split_of(name) == split}
        for split in SPLITS[::2]
    )
    by_split = len(train & test) > 1
    for file, name in names.items():
        if by_split:
            found[split_of(name)][file] = " ".join(own_words(name)) or name
        elif name.lower() != "test":
            found[None][file] = name
    classes = [file for file in plain if {"images", *SPLITS}.isdisjoint(words(names[file]))]
    return found if by_split or len(classes) > 1 else {}


def _shards(files: list[Entry]) -> list[tuple[Entry, ...]]:
    """Each file alone, in one spelling, or with those that continue it."""
    spellings: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for file in files:
        spellings[tuple(words(file.name))].append(file)
    groups: dict[tuple[object, ...], list[Entry]] = defaultdict(list)
    for alike in spellings.values():
        file = min(alike, key=_preference)
        groups[_SHARD.sub("", file.name), split_of(file.name), file.suffix].append(file)
    return [tuple(group) for group in groups.values()]


def _preference(file: Entry) -> tuple[bool, ...]:
    """Among spellings of one name, the one that lenet.cu would open comes first, and gzip last."""
    standard = re.fullmatch(r"(train|t10k)-[a-z]+-idx\d-ubyte", file.name) and not file.is_folder
    depth = sum(1 for _ in file.ancestors())
    return depth > 1, not standard, "t10k" not in file.name.lower(), file.name.lower().endswith(".gz")
