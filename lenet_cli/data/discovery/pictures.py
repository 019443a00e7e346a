"""The splits and classes of picture files: from a pattern, from tables that list them, or from folders."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import TypeAlias

from lenet_cli.data.discovery import ambiguity as doubts
from lenet_cli.data.discovery.folders import class_level, is_unlabelled, place
from lenet_cli.data.discovery.lists import Lists, read_lists
from lenet_cli.data.discovery.readings import Listing, labels_by
from lenet_cli.data.files import File
from lenet_cli.data.limits import NO_LABEL
from lenet_cli.data.names import SPLITS, Split, folded
from lenet_cli.data.samples import Part, Sample
from lenet_cli.system.errors import LenetError

Groups: TypeAlias = dict[Split, list[Sample]]

_LOOSE = 10  # pictures beside the classes that are simply unused, such as a README's


def picture_parts(
    listing: Listing, named: Mapping[Split, File], outputs: frozenset[str]
) -> dict[Split, Part]:
    """`named` are the tables of --train_labels and --test_labels, and `outputs` the network's classes."""
    pattern, pictures = listing.sources.label_pattern or "", listing.pictures
    by_pattern = dict(zip(pictures, labels_by(pattern, pictures), strict=True)) if pattern else {}
    by_path = {file: label for file, label in by_pattern.items() if label and "/" in pattern}
    samples = place(pictures, {*by_path.values(), *outputs})
    known = _known_classes(groups := _groups(samples), outputs)
    by_folder = _folder_labels(groups, known)
    classes = {label for each in groups.get("train", ()) if (label := (by_pattern or by_folder)[each.file])}
    try:
        lists = read_lists(listing, samples, named, classes if len(classes) > 1 else set())
    except LenetError as error:
        return dict.fromkeys(SPLITS[::2], Part(listing.root, samples, are_pictures=True, fault=error))

    groups, parts = _groups(samples, lists, by_path or lists.labels), dict[Split, Part]()
    # A few test pictures may share a name with listed ones by accident.
    listed = [
        split
        for split, group in groups.items()
        if 2 * sum(each.file in lists.labels for each in group) > len(group) * (split != "train")
    ]
    # Folders and tables may call a class by different names, so a split that needs a table decides for all.
    is_asked = named or listing.sources.label_column
    if pattern or not (is_asked or any(_is_one_heap(groups[each], by_folder, lists) for each in listed)):
        listed, groups = [], _groups(samples, lists, by_path)
    for split, group in groups.items():
        labels = by_pattern or (lists.labels if split in listed else by_folder)
        rows, fault = [each._replace(label=labels.get(each.file)) for each in group], None
        if "train" in parts and _mean_nothing(
            rows, parts["train"], bool(pattern) or {split, "train"} <= {*listed}
        ):
            rows = group
        if not by_path:
            fault = doubts.several_sets(listing, rows) or doubts.masks(listing, rows)
        if labels is by_folder and not {each.label for each in rows} - {None} <= outputs:
            fault = fault or doubts.other_readings(listing, rows, lists, known, parts.get("train"))
            rows = _with_strays(listing, rows, _outside(samples, groups) if split == "train" else [])
        origin = (
            listing.root.joinpath(*group[0].home) if len({each.home for each in group}) == 1 else listing.root
        )
        if labelled := any(each.label not in (None, NO_LABEL) for each in rows):
            unplaced = lists.unplaced if split in listed or lists.splits else ()
            rows = [
                *(each for each in rows if each.label),
                *(each for each in unplaced if each.split == split),
            ]
        else:
            fault = doubts.no_labels(listing, origin, [each.file for each in rows])
        if lists.groups:
            rows = [each._replace(group=lists.groups.get(each.file, "")) for each in rows]
        parts[split] = Part(origin, rows, True, labelled, lists=tuple(lists.tables), fault=fault)
    return parts


def _groups(samples: list[Sample], lists: Lists | None = None, labelled: Collection[File] = ()) -> Groups:
    """Pictures in no split are for training if no others are, or if they have been given a label."""
    groups = defaultdict[Split | None, list[Sample]](list)
    for each in samples:
        # A list may take its validation or test pictures from the folder called train.
        by_list = lists.splits.get(each.file) if lists and each.split in (None, "train") else None
        groups[by_list or each.split or ("train" if each.file in labelled else None)].append(each)
    groups["train"] = groups["train"] or groups[None]
    return {split: groups[split] for split in SPLITS if groups[split]}


def _known_classes(groups: Groups, outputs: frozenset[str]) -> set[str]:
    """The network's, and folders that several splits have side by side."""
    leaves = ({name for each in group for name in each.folders[-1:]} for group in groups.values())
    shared = [name for name, count in Counter(name for each in leaves for name in each).items() if count > 1]
    return {*map(folded, (*outputs, *(shared if len(shared) > 1 else ())))}


def _folder_labels(groups: Groups, known: set[str]) -> dict[File, str | None]:
    found: dict[File, str | None] = {}
    for group in groups.values():
        level, paths = class_level(group, known), {each.folders for each in group}
        names = {path: path[level] for path in paths if path[level:] and not is_unlabelled(path, known)}
        found |= {each.file: names.get(each.folders) for each in group}
        known = known | {*map(folded, names.values())}
    return found


def _is_one_heap(group: list[Sample], by_folder: Mapping[File, str | None], lists: Lists) -> bool:
    """Whether the listed pictures lie in one folder, whatever it is called."""
    pairs = {
        (by_folder.get(each.file), lists.labels[each.file]) for each in group if each.file in lists.labels
    }
    folders = {folder for folder, _ in pairs}
    return folders == {None} or len(pairs) > len(folders) == 1


def _mean_nothing(rows: list[Sample], training: Part, are_guessed: bool) -> bool:
    """As the folder of `test/unknown/` does, a column of -1, or what a pattern finds in unlabelled names."""
    counts = Counter(each.label for each in rows if isinstance(each.label, str))
    known = {*map(folded, {*training.classes})}
    strange = sum(count for label, count in counts.items() if folded(label) not in known)
    return bool(known) and 2 * strange > counts.total() and (are_guessed or len(counts) == 1)


def _outside(samples: list[Sample], groups: Groups) -> list[Sample]:
    """Those in no split. What lies beside a training and a test folder is not of the set."""
    training, *others = ({each.home[:-1] for each in group if each.home} for group in groups.values())
    placed = {each.file for group in groups.values() for each in group}
    home = min(training) if len(training) == 1 and training in others else None
    return [
        each for each in samples if each.file not in placed and each.file.parts[: len(home or ())] != home
    ]


def _with_strays(listing: Listing, rows: list[Sample], outside: list[Sample]) -> list[Sample]:
    """Pictures in no class's folder are odd, unless they are a handful or their folder explains them."""
    is_explained = cache(lambda folders: is_unlabelled(folders, ()))
    strays = [each for each in (*rows, *outside) if not each.label and not is_explained(each.folders)]
    if len(strays) <= _LOOSE or not any(each.label for each in rows):
        return rows
    odd = doubts.stray(listing, strays)
    return [*(each for each in rows if each.label), *(each._replace(label=odd) for each in strays)]
