"""The splits and classes of picture files: from a pattern, from tables that list them, or from folders."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.layout.folders import Placed, class_paths, inner_classes, place_pictures
from lenet_cli.datasets.layout.lists import Lists, read_lists
from lenet_cli.datasets.layout.parts import Part, Rank
from lenet_cli.datasets.layout.patterns import Hints, folder_reading, label_by, suggest_pattern
from lenet_cli.datasets.names import (
    SPLITS,
    UNLABELLED_WORDS,
    Split,
    folded,
    listed,
    natural,
    own_words,
    words,
)
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


def arrange_pictures(
    root: Entry,
    pictures: list[Entry],
    tables: list[Entry],
    named_tables: Mapping[Split, Entry],
    hints: Hints,
) -> dict[Split, Part]:
    """`named_tables` are those of --train_labels and --test_labels; `tables` may be about anything."""
    pattern = hints.pattern
    by_pattern = {picture: label_by(pattern, picture, root) if pattern else None for picture in pictures}
    in_path = set(filter(None, by_pattern.values())) if pattern and "/" in pattern.pattern else set()
    placed = place_pictures(root, by_pattern, in_path, hints.classes)
    training = _groups(placed, {}).get("train", [])
    classes = {path[0] for path in class_paths(training) if path}
    if pattern:
        classes = set(filter(None, by_pattern.values()))
    try:
        lists = read_lists(placed, tables, named_tables, classes if len(classes) > 1 else set())
    except LenetError as error:
        if not pattern:
            part = Part(root, tuple(pictures), rank=(0, Rank.SPLIT_FOLDER), fault=error)
            return {"train": part, "test": part}
        lists = Lists()
    if pattern:  # the lists then give only the splits
        lists.labels.clear()
    groups, known = _groups(placed, lists.splits), set(map(folded, classes))
    paths = {split: class_paths(group, known if split != "train" else ()) for split, group in groups.items()}
    # Folders and tables may call a class by different names, so one split that needs a table decides for all.
    by_list = {split: _is_listed(split, group, lists) for split, group in groups.items()}
    lists_needed = named_tables or any(
        by_list[split] and _needs_list(group, paths[split], lists) for split, group in groups.items()
    )
    parts: dict[Split, Part] = {}
    for split, group in groups.items():
        fault = _several_sets(root, group)
        if pattern:
            labels = [by_pattern[each.picture] for each in group]
        elif by_list[split] and lists_needed:
            labels = [lists.labels.get(each.picture) for each in group]
        else:
            labels = [path[0] if path else None for path in paths[split]]
            if not set(filter(None, labels)) <= hints.classes:
                fault = fault or _two_readings(root, group, paths[split], lists)
        is_guesswork = bool(pattern) or (by_list[split] and by_list.get("train", False))
        if (
            "train" in parts
            and (is_guesswork or not by_list[split])
            and _mean_nothing(labels, parts["train"], is_guesswork)
        ):
            labels = [None] * len(group)
        parts[split] = _part(root, split, group, labels, lists, fault)
    has_other_heap = (
        "train" in parts
        and 0.9 * len(placed) > len(parts["train"].files)
        and all(not part.labelled for split, part in parts.items() if split != "train")
    )
    if len(classes) == 1 and has_other_heap and not (pattern or lists.labels):
        # control/ and test/ may be two classes.
        readings = folder_reading(min(classes), pictures, root), suggest_pattern(parts["train"].files, root)
        parts["train"] = replace(parts["train"], fault=_either(root, *readings))
    elif len(classes) > 1 and not (pattern or lists.used) and not parts["train"].fault:
        _warn_of_passed_over(root, placed, parts["train"])
    return parts


def _groups(placed: list[Placed], listed_splits: Mapping[Entry, Split | None]) -> dict[Split, list[Placed]]:
    groups: dict[Split | None, list[Placed]] = defaultdict(list)
    for each in placed:
        # A list may take its validation or test pictures from the folder called train.
        by_list = listed_splits.get(each.picture) if each.split in (None, "train") else None
        groups[by_list or each.split].append(each)
    groups["train"] = groups["train"] or groups[None]
    return {split: _best_homes(groups[split]) for split in SPLITS if groups[split]}


def _whole_sets(group: list[Placed]) -> list[Entry]:
    """The folders of one split that each hold several classes."""
    inside: dict[Entry, set[str]] = defaultdict(set)
    for each in group:
        if each.home and each.below:
            inside[each.home].add(each.below[0])
    return [home for home, names in inside.items() if len(names) > 1]


def _best_homes(group: list[Placed]) -> list[Placed]:
    """Of several whole sets for one split, `train` comes before `train_small` and before `backup/train`."""

    def rank(home: Entry) -> tuple[int, bool]:
        return len(home.path.parts), bool(own_words(home.name))

    if not (whole := _whole_sets(group)):
        return group
    best = min(map(rank, whole))
    homes = {home for home in {each.home for each in group if each.below} if home and rank(home) == best}
    return [each for each in group if each.home in homes]


def _several_sets(root: Entry, group: list[Placed]) -> LenetError | None:
    homes = _whole_sets(group)
    if len({(home.parent, *own_words(home.name)) for home in homes}) < 2:
        return None
    return LenetError(
        f"{root} holds several sets ({listed([str(home) for home in homes])}); choose one with "
        f"{flag('train_images' if group[0].split == 'train' else 'test_images')} or {flag('data_dir')}"
    )


def _two_readings(
    root: Entry, group: list[Placed], paths: list[tuple[str, ...]], lists: Lists
) -> LenetError | None:
    pictures, outer = [each.picture for each in group], next((path[0] for path in paths if path), "")
    labels_in: dict[str, set[str]] = defaultdict(set)
    for picture, path in zip(pictures, paths, strict=True):
        if path and picture in lists.labels:
            labels_in[path[0]].add(lists.labels[picture])
    if any(len(labels) > 1 for labels in labels_in.values()):
        table = next(lists.tables[picture] for picture in pictures if picture in lists.tables)
        names = sorted(set().union(*labels_in.values()), key=natural)
        other = f"{flag('train_labels', table)} gives the classes {listed(names, 10)}"
    elif inner := inner_classes(paths):
        first = next(
            folder for folder in pictures[0].ancestors() if folder.name == outer or not folder.parent
        )
        other = (
            f"{folder_reading(inner[0], pictures, root)}; "
            f"{flag('label_pattern', '([^/]+/[^/]+)/[^/]+$')} makes a class "
            "of each inner folder; and if the outer ones are versions of one set, "
            f"{flag('data_dir', first)} takes one"
        )
    else:
        return None
    return _either(root, folder_reading(outer, pictures, root), other)


def _either(root: Entry, first: str, second: str) -> LenetError:
    return LenetError(f"{root} can be read in two ways, so add one of these flags: {first}; {second}")


def _mean_nothing(labels: list[str | None], training: Part, are_guessed: bool) -> bool:
    """As the folder of `test/unknown/` does, a column of -1, or what a pattern finds in unlabelled names."""
    counts, known = Counter(map(folded, filter(None, labels))), set(map(folded, set(training.classes)))
    strange = sum(count for label, count in counts.items() if label not in known)
    return bool(known) and 2 * strange > counts.total() and (are_guessed or len(counts) == 1)


def _is_listed(split: Split, group: list[Placed], lists: Lists) -> bool:
    """A few test pictures may share a name with training pictures by accident."""
    count = sum(each.picture in lists.labels for each in group)
    return count > (0 if split == "train" else len(group) / 2)


def _needs_list(group: list[Placed], paths: list[tuple[str, ...]], lists: Lists) -> bool:
    """Whether the listed pictures lie in one heap, whatever it is called."""
    pairs = [
        (path[:1], lists.labels[each.picture])
        for each, path in zip(group, paths, strict=True)
        if each.picture in lists.labels
    ]
    return len({folder for folder, _ in pairs}) < 2 and (not pairs[0][0] or len(set(pairs)) > 1)


def _by_folders(pictures: list[Entry], root: Entry) -> str:
    first, last = pictures[0].path.parent, pictures[-1].path.parent
    return (
        f"{folder_reading(first.name, pictures, root)}; "
        if first.parent == last.parent and first != last
        else ""
    )


def _warn_of_passed_over(root: Entry, placed: list[Placed], training: Part) -> None:
    """A folder of pictures that lies among the classes, and was taken for a heap or a split."""
    used, names = set(training.files), set(training.classes)
    classes = {picture.parent for picture in training.files if picture.parent}
    homes = {folder.parent for folder in classes if folder.name in names}
    others = {each.picture.parent for each in placed if each.picture not in used and not each.below}
    for folder in sorted(filter(None, others - classes), key=str):
        if folder.parent in homes and UNLABELLED_WORDS.isdisjoint(words(folder.name)):
            pictures = [*training.files, *(each.picture for each in placed if each.picture.parent is folder)]
            log.warning(f"{folder} is not taken for a class; {folder_reading(folder.name, pictures, root)}")


def _part(
    root: Entry,
    split: Split,
    group: list[Placed],
    labels: list[str | None],
    lists: Lists,
    fault: LenetError | None,
) -> Part:
    homes = {each.home for each in group}
    origin = (homes.pop() if len(homes) == 1 else None) or root
    kept = [(each.picture, label) for each, label in zip(group, labels, strict=True) if label]
    tables = tuple(sorted(lists.used, key=str))
    pictures, named = (
        [each.picture for each in group],
        bool(group[0].split or group[0].picture in lists.labels or lists.splits),
    )
    if not kept:
        fault = LenetError(
            f"{origin} has {len(group):,} pictures and no labels for them: "
            f"{suggest_pattern(pictures, root)}; "
            + _by_folders(pictures, root)
            + "or put each class in a folder of its own, or list file names and labels in a CSV file"
        )
        return Part(
            origin,
            tuple(pictures),
            lists=tables,
            are_pictures=True,
            labelled=False,
            rank=(0, Rank.UNUSABLE),
            fault=fault,
        )
    files, classes = zip(*kept, strict=True)
    rank = Rank.SPLIT_FOLDER if named else Rank.CLASS_FOLDERS
    if split == "train" and len(set(classes)) < 2:
        rank = Rank.UNUSABLE
    return Part(origin, files, classes, lists=tables, are_pictures=True, rank=(0, rank), fault=fault)
