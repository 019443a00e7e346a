"""The splits and labels of picture files: from a pattern, from their folders, or from lists."""

from collections.abc import Mapping
from dataclasses import dataclass

from lenet_cli.data.discovery import ambiguity
from lenet_cli.data.discovery.grammar import Place, parse
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.lists import Lists, read_lists
from lenet_cli.data.discovery.patterns import labels_by, sees_path
from lenet_cli.data.discovery.unlabelled import in_no_class, no_labels
from lenet_cli.data.files import File, Parts
from lenet_cli.data.formats.columns import UNLABELLED
from lenet_cli.data.names import SPLITS, Split
from lenet_cli.data.samples import Part, Sample
from lenet_cli.system.errors import LenetError

_LOOSE = 10  # pictures beside the classes that are simply unused, such as a README's


@dataclass(frozen=True)
class _Findings:
    listing: Listing
    places: dict[Parts, Place]
    lists: Lists
    outputs: frozenset[str]  # the network's classes

    def place(self, sample: Sample) -> Place:
        return self.places[sample.file.parts[:-1]]


def picture_parts(
    listing: Listing, named: Mapping[Split, File], outputs: frozenset[str]
) -> dict[Split, Part]:
    """Return each split's pictures. `named` are the tables of --train_labels and --test_labels."""
    sources = listing.sources
    places, samples = _samples(listing, outputs)
    classes = {each.label for each in samples if each.split == "train" and isinstance(each.label, str)}
    try:
        lists = read_lists(listing, samples, named, classes if len(classes) > 1 else set())
    except LenetError as error:
        return dict.fromkeys(("train", "test"), Part(listing.root, samples, are_pictures=True, fault=error))

    by_split = _by_split(samples, lists, with_listed=True)
    listed = [split for split, own in by_split.items() if split in named or _is_listed(split, own, lists)]
    # Folders and tables may call a class by different names, so a split that needs a table decides for all.
    needs_table = any(_folders_say_nothing(by_split[split], lists) for split in listed)
    if sources.label_pattern or not (named or sources.label_column or needs_table):
        by_split, listed = _by_split(samples, lists, with_listed=False), []

    findings = _Findings(listing, places, lists, outputs)
    placed = {sample.file for own in by_split.values() for sample in own}
    outside = [sample for sample in samples if sample.file not in placed]
    return {
        split: _part(findings, own, outside if split == "train" else [], is_listed=split in listed)
        for split, own in by_split.items()
    }


def _samples(listing: Listing, outputs: frozenset[str]) -> tuple[dict[Parts, Place], list[Sample]]:
    """Return the places of the folders, and the pictures with the splits and labels that their paths give."""
    pattern, pictures = listing.sources.label_pattern, listing.pictures
    by_pattern = dict(zip(pictures, labels_by(pattern, pictures), strict=True)) if pattern else {}
    # A pattern that sees the path says which folders are classes, wherever they lie.
    chosen = {label for label in by_pattern.values() if label} if sees_path(pattern) else set()
    places = parse(pictures, chosen | outputs)

    samples = []
    for picture in pictures:
        place = places.get(picture.parts[:-1])
        if place:
            label = by_pattern[picture] if pattern else place.label
            samples.append(Sample(picture, label, place.split or ("train" if label in chosen else None)))
    return places, samples


def _by_split(samples: list[Sample], lists: Lists, *, with_listed: bool) -> dict[Split, list[Sample]]:
    """Sort the samples into splits. `with_listed` trains on those in no split that a list has labelled."""
    found: dict[Split, list[Sample]] = {split: [] for split in SPLITS}
    for sample in samples:
        split = sample.split
        if split in (None, "train"):  # a list may take its test pictures from the folder called train
            split = lists.splits.get(sample.file, split)
        if not split and with_listed and sample.file in lists.labels:
            split = "train"
        if split:
            found[split].append(sample if split == sample.split else sample._replace(split=split))
    return {split: own for split, own in found.items() if own}


def _is_listed(split: Split, samples: list[Sample], lists: Lists) -> bool:
    """Tell whether the lists label a split. A few test pictures may have listed names by chance."""
    count = sum(sample.file in lists.labels for sample in samples)
    return count > (0 if split == "train" else len(samples) / 2)


def _folders_say_nothing(samples: list[Sample], lists: Lists) -> bool:
    """Tell whether the listed pictures lie in no class's folder, or all in one though their labels differ."""
    pairs = {(sample.label, lists.labels[sample.file]) for sample in samples if sample.file in lists.labels}
    folders = {folder for folder, _ in pairs}
    return folders == {None} or (len(folders) == 1 and len(pairs) > 1)


def _part(findings: _Findings, samples: list[Sample], outside: list[Sample], *, is_listed: bool) -> Part:
    """Check and complete one split. `outside` are the pictures that are in no split."""
    listing, places, lists = findings.listing, findings.places, findings.lists
    split, pattern = samples[0].split, listing.sources.label_pattern
    split_folders = {findings.place(sample).split_folder for sample in samples}
    origin = listing.root.joinpath(*split_folders.pop()) if len(split_folders) == 1 else listing.root
    if is_listed:
        samples = [sample._replace(label=lists.labels.get(sample.file)) for sample in samples]
    labels = {sample.label for sample in samples} - {None}
    has_labels = not UNLABELLED.issuperset(labels)
    kept = [sample for sample in samples if sample.label] if has_labels else samples

    fault = None
    if not sees_path(pattern):
        fault = ambiguity.several_sets(listing, places, samples) or ambiguity.masks_beside(listing, kept)
        if has_labels != is_listed:  # a list that has told the pictures apart needs no such check
            fault = fault or ambiguity.masks_elsewhere(listing, places, kept)
    if not has_labels:
        fault = fault or no_labels(listing, places, origin, [sample.file for sample in samples])
        return Part(origin, samples, are_pictures=True, labelled=False, lists=(*lists.tables,), fault=fault)

    if not (is_listed or pattern or labels <= findings.outputs):
        fault = fault or ambiguity.doubtful_classes(listing, places, samples, lists)
        kept += _strays(findings, [*samples, *outside])
    if is_listed or lists.splits:
        kept += [sample for sample in lists.unplaced if sample.split == split]
    if lists.groups:
        kept = [sample._replace(group=lists.groups.get(sample.file, "")) for sample in kept]
    return Part(origin, kept, are_pictures=True, lists=(*lists.tables,), fault=fault)


def _strays(findings: _Findings, samples: list[Sample]) -> list[Sample]:
    """Return the pictures in no class's folder, with that for a reason, unless they are only a handful."""
    strays = [sample for sample in samples if not sample.label and not findings.place(sample).is_set_aside]
    if len(strays) <= _LOOSE:
        return []
    reason = in_no_class(findings.listing, findings.places, [sample.file for sample in strays])
    return [sample._replace(label=reason) for sample in strays]
