"""Giving pictures their splits and labels.

The labels come from the first of these that applies:

1. `--label_pattern`.
2. Lists, if a flag asks for them or the folders do not tell the listed pictures apart.
3. The class folders, as `grammar.py` finds them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lenet_cli.data.discovery import ambiguity, masks
from lenet_cli.data.discovery.grammar import Meaning, Meanings, parse
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import Lists, read_lists
from lenet_cli.data.discovery.patterns import labels_by, sees_path
from lenet_cli.data.discovery.unlabelled import no_class_reason, no_labels_error
from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import UNLABELLED
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.samples import Sample, SplitFiles
from lenet_cli.system.errors import LenetError

_MOST_IGNORED = 10  # pictures beside the classes that are simply unused, such as a README's


@dataclass(frozen=True)
class _Context:
    """What is known about all the pictures, whichever split is being built."""

    listing: Listing
    meanings: Meanings
    lists: Lists
    network_classes: frozenset[str]

    def meaning_of(self, sample: Sample) -> Meaning:
        return self.meanings[sample.file.parts[:-1]]


def picture_parts(
    listing: Listing, named_tables: Mapping[Split, File], network_classes: frozenset[str]
) -> dict[Split, SplitFiles]:
    """Return each split's pictures. `named_tables` are those of --train_labels and --test_labels."""
    sources = listing.sources
    meanings, samples = _samples_from_paths(listing, network_classes)
    try:
        lists = read_lists(listing, samples, named_tables, _training_classes(samples))
    except LenetError as error:
        faulty = SplitFiles(listing.root, samples, are_pictures=True, fault=error)
        return {"train": faulty, "test": faulty}

    by_split = _sort_into_splits(samples, lists, trains_on_listed=True)
    listed_splits = [
        split for split in by_split if split in named_tables or _is_listed(split, by_split[split], lists)
    ]
    # Folders and lists may call a class by different names, so a split that needs a list decides for all.
    needs_lists = any(_folders_give_no_classes(by_split[split], lists) for split in listed_splits)
    uses_list_labels = not sources.label_pattern and (named_tables or sources.label_column or needs_lists)
    if not uses_list_labels:
        by_split = _sort_into_splits(samples, lists, trains_on_listed=False)
        listed_splits = []

    context = _Context(listing, meanings, lists, network_classes)
    in_a_split = {sample.file for in_split in by_split.values() for sample in in_split}
    in_no_split = [sample for sample in samples if sample.file not in in_a_split]
    parts = {}
    for split, in_split in by_split.items():
        outside = in_no_split if split == "train" else []
        parts[split] = _build_part(context, in_split, outside, is_listed=split in listed_splits)
    return parts


def _samples_from_paths(listing: Listing, network_classes: frozenset[str]) -> tuple[Meanings, list[Sample]]:
    """Return the meanings of the folders, and the pictures with the splits and labels that paths give."""
    pattern = listing.sources.label_pattern
    pictures = listing.pictures
    pattern_labels = {}
    if pattern:
        pattern_labels = dict(zip(pictures, labels_by(pattern, pictures), strict=True))
    # A pattern that sees the path says which folders are classes, wherever they lie.
    pattern_classes = set(filter(None, pattern_labels.values())) if sees_path(pattern) else set()
    meanings = parse(pictures, pattern_classes | network_classes)

    samples = []
    for picture in pictures:
        meaning = meanings.get(picture.parts[:-1])
        if meaning is None:  # a mask, or in a copy of the set
            continue
        label = pattern_labels.get(picture, meaning.label)
        split = meaning.split
        if not split and label in pattern_classes:
            split = "train"
        samples.append(Sample(picture, label, split))
    return meanings, samples


def _training_classes(samples: list[Sample]) -> set[str]:
    """Return the classes that the paths give to the training pictures, if there are at least two."""
    classes = {each.label for each in samples if each.split == "train" and isinstance(each.label, str)}
    return classes if len(classes) > 1 else set()


def _sort_into_splits(
    samples: list[Sample], lists: Lists, *, trains_on_listed: bool
) -> dict[Split, list[Sample]]:
    """Sort the samples by split. With `trains_on_listed`, one in no split is trained on if it is listed."""
    by_split: dict[Split, list[Sample]] = {split: [] for split in SPLITS}
    for sample in samples:
        split = sample.split
        if split in (None, "train"):  # a list may take its test pictures from the folder called train
            split = lists.splits.get(sample.file, split)
        if not split and trains_on_listed and sample.file in lists.labels:
            split = "train"
        if split:
            by_split[split].append(sample if split == sample.split else sample._replace(split=split))
    return {split: in_split for split, in_split in by_split.items() if in_split}


def _is_listed(split: Split, samples: list[Sample], lists: Lists) -> bool:
    """Tell whether the lists label a split. A few test pictures may have listed names by chance."""
    count = sum(sample.file in lists.labels for sample in samples)
    if split == "train":
        return count > 0
    return count > len(samples) / 2


def _folders_give_no_classes(samples: list[Sample], lists: Lists) -> bool:
    """Tell whether the listed pictures lie in no class's folder, or all in one though their labels differ."""
    pairs = {(sample.label, lists.labels[sample.file]) for sample in samples if sample.file in lists.labels}
    folders = {folder for folder, _ in pairs}
    return folders == {None} or (len(folders) == 1 and len(pairs) > 1)


def _build_part(
    context: _Context, samples: list[Sample], outside: list[Sample], *, is_listed: bool
) -> SplitFiles:
    """Check and complete one split. `outside` are pictures in no split, which may have to be reported."""
    listing, lists = context.listing, context.lists
    if is_listed:
        samples = [sample._replace(label=lists.labels.get(sample.file)) for sample in samples]
    labels = {sample.label for sample in samples} - {None}
    if UNLABELLED.issuperset(labels):
        return _unlabelled_part(context, samples, is_listed=is_listed)

    kept = [sample for sample in samples if sample.label]
    # A list has told the pictures apart, so masks in other folders do no harm.
    fault = _check_sets_and_masks(context, samples, kept, checks_other_folders=not is_listed)
    are_classes_certain = is_listed or listing.sources.label_pattern or labels <= context.network_classes
    if not are_classes_certain:
        fault = fault or ambiguity.check_classes(listing, context.meanings, samples, lists)
        kept += _in_no_class(context, [*samples, *outside])
    if is_listed or lists.splits:
        kept += [row for row in lists.unmatched if row.split == samples[0].split]
    if lists.groups:
        kept = [sample._replace(group=lists.groups.get(sample.file, "")) for sample in kept]
    return SplitFiles(
        _origin(context, samples), kept, are_pictures=True, lists=tuple(lists.tables), fault=fault
    )


def _unlabelled_part(context: _Context, samples: list[Sample], *, is_listed: bool) -> SplitFiles:
    """Return the part for a split with no labels. Its fault says how to give it some."""
    origin = _origin(context, samples)
    fault = _check_sets_and_masks(context, samples, samples, checks_other_folders=is_listed)
    if not fault:
        pictures = [sample.file for sample in samples]
        fault = no_labels_error(context.listing, context.meanings, origin, pictures)
    tables = tuple(context.lists.tables)
    return SplitFiles(origin, samples, are_pictures=True, labelled=False, lists=tables, fault=fault)


def _origin(context: _Context, samples: list[Sample]) -> Path:
    """Return the folder by which messages name a split: its own if it has just one, or else the root."""
    split_folders = {context.meaning_of(sample).split_folder for sample in samples}
    root = context.listing.root
    return root.joinpath(*split_folders.pop()) if len(split_folders) == 1 else root


def _check_sets_and_masks(
    context: _Context, samples: list[Sample], kept: list[Sample], *, checks_other_folders: bool
) -> LenetError | None:
    """Return an error if a split's `samples` are of several sets, or the `kept` ones include masks."""
    listing, meanings = context.listing, context.meanings
    if sees_path(listing.sources.label_pattern):  # the user has said how to read the folders
        return None
    fault = ambiguity.check_one_set(listing, meanings, samples) or masks.check_same_folder(listing, kept)
    if not fault and checks_other_folders:
        fault = masks.check_other_folders(listing, meanings, kept)
    return fault


def _in_no_class(context: _Context, samples: list[Sample]) -> list[Sample]:
    """Return the pictures in no class's folder, each with a `SkipReason`, unless they are only a few."""
    strays = [each for each in samples if not each.label and not context.meaning_of(each).is_set_aside]
    if len(strays) <= _MOST_IGNORED:
        return []
    reason = no_class_reason(context.listing, context.meanings, [sample.file for sample in strays])
    return [sample._replace(label=reason) for sample in strays]
