"""Bundles, which are files of many images: the splits that they make up, and their files of labels.

A large bundle may come in *shards*, which are numbered files that continue each other.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lenet_cli.data.discovery.mnist_files import idx_prefix
from lenet_cli.data.discovery.spellings import find_by_words, spelling_rank
from lenet_cli.data.files import File, Parts
from lenet_cli.data.formats.registry import reader_of
from lenet_cli.data.names import SHARD_WORDS, Split, innermost_split, own_words, split_of, words
from lenet_cli.data.samples import Sample, SplitFiles
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError

# A shard's number and the rest of its name, which is more numbers or a hash.
_SHARD = re.compile(rf"(?i)(\d+[-_]of[-_]\d|({'|'.join(SHARD_WORDS)})[-_ ]?\d|(^|-)\d{{4,}}(?=\.parquet)).*")
_FEWEST_LETTERS = 9  # among so many arrays, y.npy is a letter of the alphabet and not the labels


def holds_labels(file: File) -> bool:
    """Tell by its name or its folder's whether a file holds only labels, unlike `images_and_labels.npz`."""
    holds_both = re.search(r"(?i)images.{0,5}labels|x_?y\b", file.name)
    if "labels" in words(file.name) and not holds_both:
        return True
    return len(file.parts) > 1 and words(file.parts[-2]) == ["labels"]


def bundle_parts(
    bundles: list[File], all_files: list[File], sources: Sources
) -> Iterator[tuple[Split | None, SplitFiles]]:
    """Yield the parts that these bundles make up, each with the split of its contents, name or folder."""
    label_files = [file for file in bundles if holds_labels(file)]
    by_folder = defaultdict[Parts, list[File]](list)
    for file in bundles:
        by_folder[file.parts[:-1]].append(file)

    for folder, files in by_folder.items():
        folder_split = innermost_split(folder)
        if class_arrays := _class_arrays(files):
            for split, samples in class_arrays.items():
                yield split or folder_split, SplitFiles(files[0].path.parent, samples)
            continue
        for shards in _group_shards(files):
            name_split = _split_in_name(shards[0], is_alone=len(bundles) == 1)
            for contents_split, part in parts_of_shards(shards, label_files, all_files, sources):
                yield contents_split or name_split or folder_split, part


def _split_in_name(bundle: File, *, is_alone: bool) -> Split | None:
    """Return the split that a bundle's name gives. A validation file that is alone is the whole set."""
    split = split_of(bundle.name)
    return None if is_alone and split == "validation" else split


def parts_of_shards(
    shards: list[File], label_files: list[File], all_files: list[File], sources: Sources
) -> list[tuple[Split | None, SplitFiles]]:
    """Return a part for each split inside one bundle. Its labels are looked for among `label_files`."""
    first = shards[0]
    origin = first.path.parent if len(shards) > 1 else first.path
    part = SplitFiles(origin, [Sample(file) for file in shards])
    try:
        contents = reader_of(first).contents(first, sources)  # whether each split in it has labels
    except LenetError as fault:
        return [(None, replace(part, fault=fault))]

    needs_labels = contents == {None: False}
    labels = [_find_labels(file, label_files, is_needed=needs_labels) for file in shards]
    if all(labels):
        part = replace(part, labels=tuple(filter(None, labels)))
    part = replace(part, class_list=_find_class_list(first, all_files))
    return [
        (split, replace(part, inner=split, labelled=has_labels or bool(part.labels)))
        for split, has_labels in contents.items()
    ]


def _find_labels(images: File, label_files: list[File], *, is_needed: bool) -> File | None:
    """Return the label file whose name matches a bundle's, or else, if needed, the only one of its split."""
    name_words = words(images.name)
    beside = [file for file in label_files if file.parts[:-1] == images.parts[:-1]]
    elsewhere = (file for file in label_files if file not in beside)
    found = find_by_words(elsewhere, name_words)  # images/a.npy and labels/a.npy
    if not found and "images" in name_words:  # x_train.npy and y_train.npy
        wanted = ["labels" if word == "images" else word for word in name_words]
        found = find_by_words(beside, wanted)
        if not found and split_of(images.name):
            found = find_by_words(label_files, wanted)
    if not found and is_needed:
        found = _only_labels_of_split(images, beside)
    return found


def _only_labels_of_split(images: File, label_files: list[File]) -> File | None:
    """Return the label file of a bundle's split and set, if there is just one, however it is spelled."""
    split = split_of(images.name)
    prefixes = (None, idx_prefix(images.name))
    matching = [
        file for file in label_files if split_of(file.name) == split and idx_prefix(file.name) in prefixes
    ]
    names = {tuple(words(file.name)) for file in matching}
    return matching[-1] if len(names) == 1 else None


def _find_class_list(images: File, all_files: list[File]) -> File | None:
    """Return the file beside a bundle that names its classes, if its format or its set has one."""
    siblings = [file for file in all_files if file.parts[:-1] == images.parts[:-1]]
    name_words = words(images.name)
    usual_names = reader_of(images).class_lists
    if name_words[:1] == ["emnist"] and "letters" not in name_words:
        return find_by_words(siblings, [*name_words[:2], "mapping", "txt"])
    return next((file for file in siblings if file.name in usual_names), None)


def _class_arrays(files: list[File]) -> dict[Split | None, list[Sample]]:
    """Return the samples of a folder with an `.npy` for each class, as Quick, Draw! has, or else nothing."""
    stems = {file: _npy_stem(file) for file in files if file.suffix == "npy"}
    possible_classes = [stem for stem in stems.values() if own_words(stem) or stem.isdecimal()]
    label_files = [file for file in files if holds_labels(file)]
    if len(possible_classes) >= _FEWEST_LETTERS:
        label_files = [file for file in label_files if file.name.lower() != "y.npy"]
    if label_files or any(map(_SHARD.search, stems.values())):
        return {}

    training_classes = {tuple(own_words(stem)) for stem in possible_classes if split_of(stem) == "train"}
    test_classes = {tuple(own_words(stem)) for stem in possible_classes if split_of(stem) == "test"}
    if len(training_classes & test_classes) > 1:  # cat_train.npy and cat_test.npy
        by_split = defaultdict[Split | None, list[Sample]](list)
        for file, stem in stems.items():
            label = " ".join(own_words(stem)) or stem
            by_split[split_of(stem)].append(Sample(file, label))
        return by_split

    classes = [stem for stem in possible_classes if "images" not in words(stem) and not split_of(stem)]
    if len(classes) > 1:  # cat.npy and dog.npy
        return {None: [Sample(file, stem) for file, stem in stems.items() if stem.lower() != "test"]}
    return {}


def _npy_stem(file: File) -> str:
    """Return a file's name without `.npy` or `.npy.gz`."""
    return file.name[: file.name.lower().rindex(".npy")]


def _group_shards(files: list[File]) -> list[list[File]]:
    """Group the files of images that continue each other. Of several spellings of a name, one is taken."""
    image_files = [file for file in files if not holds_labels(file)]
    best_last = sorted(image_files, key=spelling_rank, reverse=True)
    best_by_name = {tuple(words(file.name)): file for file in best_last}
    chosen = set(best_by_name.values())
    groups = defaultdict(list)
    for file in image_files:
        if file in chosen:
            stem = _SHARD.sub("", file.name)
            groups[stem, split_of(file.name), file.suffix].append(file)
    return list(groups.values())
