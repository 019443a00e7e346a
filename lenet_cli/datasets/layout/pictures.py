"""The splits and classes of picture files: from a pattern, from tables that list them, or from folders."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.picture_lists import PictureIndex, read_picture_list
from lenet_cli.datasets.formats.table_rows import open_rows
from lenet_cli.datasets.layout.folders import Placed, class_paths, inner_classes, place_pictures
from lenet_cli.datasets.layout.parts import Part, Rank
from lenet_cli.datasets.layout.patterns import folder_reading, label_by, suggest_pattern
from lenet_cli.datasets.names import SPLITS, Split, folded, listed, natural, own_words, split_of, words
from lenet_cli.system.errors import LenetError

log = logging.getLogger(__name__)

_MOST_LISTS = 20  # text files in one folder; more are notes on single pictures
_ANSWERS = {"submission", "sample", "pred", "preds", "prediction", "predictions", "answers", "results"}


@dataclass
class _Lists:
    """What the tables say of each picture."""

    labels: dict[Entry, str] = field(default_factory=dict)
    splits: dict[Entry, Split | None] = field(default_factory=dict)
    tables: dict[Entry, Entry] = field(default_factory=dict)


def arrange_pictures(
    root: Entry,
    pictures: list[Entry],
    tables: list[Entry],
    named_tables: Mapping[Split, Entry],
    pattern: re.Pattern[str] | None,
) -> dict[Split, Part]:
    """`named_tables` are those of --train_labels and --test_labels; `tables` may be about anything."""
    by_pattern = {picture: label_by(pattern, picture, root) if pattern else None for picture in pictures}
    in_path = set(filter(None, by_pattern.values())) if pattern and "/" in pattern.pattern else set()
    placed = place_pictures(root, by_pattern, in_path)
    training = _groups(placed, {}).get("train", [])
    classes = {path[0] for path in class_paths(training) if path}
    lists = _Lists()
    if not pattern:
        try:
            lists = _read_lists(placed, tables, named_tables, classes if len(classes) > 1 else set())
        except LenetError as error:
            part = Part(root, tuple(pictures), rank=(0, Rank.SPLIT_FOLDER), fault=error)
            return {"train": part, "test": part}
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
            fault = fault or _two_readings(root, group, paths[split], lists)
        if "train" in parts and not by_list[split] and _mean_nothing(labels, parts["train"], bool(pattern)):
            labels = [None] * len(group)
        parts[split] = _part(root, split, group, labels, lists, fault)
    if (
        len(classes) == 1
        and not (pattern or lists.labels)
        and any(not part.labelled for part in parts.values())
    ):
        # control/ and test/ may be two classes.
        readings = folder_reading(min(classes), pictures, root), suggest_pattern(parts["train"].files, root)
        parts["train"] = replace(parts["train"], fault=_either(root, *readings))
    return parts


def _groups(placed: list[Placed], listed_splits: Mapping[Entry, Split | None]) -> dict[Split, list[Placed]]:
    groups: dict[Split | None, list[Placed]] = defaultdict(list)
    for each in placed:
        # A list may take its validation or test pictures from the folder called train.
        by_list = listed_splits.get(each.picture) if each.split in (None, "train") else None
        groups[by_list or each.split].append(each)
    groups["train"] = groups["train"] or groups[None]
    return {split: _best_homes(groups[split]) for split in SPLITS if groups[split]}


def _best_homes(group: list[Placed]) -> list[Placed]:
    """Of several whole sets for one split, `train` comes before `train_small` and before `backup/train`."""
    if len({each.below[0] for each in group if each.below}) < 2:
        return group
    homes = {each.home for each in group if each.home and each.below}
    ranks = {home: (len(home.path.parts), bool(own_words(home.name))) for home in homes}
    best = {home for home in homes if ranks[home] == min(ranks.values())}
    with_classes = {each.home for each in group if len(each.below) and each.home in best}
    is_class_in_name = all(
        len({each.below[0] for each in group if each.home is home and each.below}) < 2
        for home in with_classes
    )
    return group if is_class_in_name else [each for each in group if each.home in best]


def _several_sets(root: Entry, group: list[Placed]) -> LenetError | None:
    inside: dict[Entry, set[str]] = defaultdict(set)
    for each in group:
        if each.home and each.below:
            inside[each.home].add(each.below[0])
    homes = [home for home, names in inside.items() if len(names) > 1]
    if len({(home.parent, *own_words(home.name)) for home in homes}) < 2:
        return None
    return LenetError(
        f"{root} holds several sets ({listed([str(home) for home in homes])}); "
        f"choose one with --{'train' if group[0].split == 'train' else 'test'}_images or --data_dir"
    )


def _two_readings(
    root: Entry, group: list[Placed], paths: list[tuple[str, ...]], lists: _Lists
) -> LenetError | None:
    pictures, outer = [each.picture for each in group], next((path[0] for path in paths if path), "")
    labels_in: dict[str, set[str]] = defaultdict(set)
    for picture, path in zip(pictures, paths, strict=True):
        if path and picture in lists.labels:
            labels_in[path[0]].add(lists.labels[picture])
    if any(len(labels) > 1 for labels in labels_in.values()):
        table = next(lists.tables[picture] for picture in pictures if picture in lists.tables)
        names = sorted(set().union(*labels_in.values()), key=natural)
        other = f"--train_labels={table} gives the classes {listed(names, 10)}"
    elif inner := inner_classes(paths):
        other = folder_reading(inner[0], pictures, root)
    else:
        return None
    return _either(root, folder_reading(outer, pictures, root), other)


def _either(root: Entry, first: str, second: str) -> LenetError:
    return LenetError(f"{root} can be read in two ways, so add one of these flags: {first}; {second}")


def _mean_nothing(labels: list[str | None], training: Part, by_pattern: bool) -> bool:
    """As the folder of `test/unknown/` does, or what a pattern finds in the names of unlabelled pictures."""
    found, known = {folded(label) for label in set(labels) if label}, set(map(folded, set(training.classes)))
    return bool(known) and (
        len(found - known) > len(found) / 2 if by_pattern else len(found) == 1 and found.isdisjoint(known)
    )


def _is_listed(split: Split, group: list[Placed], lists: _Lists) -> bool:
    """A few test pictures may share a name with training pictures by accident."""
    count = sum(each.picture in lists.labels for each in group)
    return count > (0 if split == "train" else len(group) / 2)


def _needs_list(group: list[Placed], paths: list[tuple[str, ...]], lists: _Lists) -> bool:
    """Whether the listed pictures lie in one heap, whatever it is called."""
    pairs = [
        (path[:1], lists.labels[each.picture])
        for each, path in zip(group, paths, strict=True)
        if each.picture in lists.labels
    ]
    return len({folder for folder, _ in pairs}) < 2 and (not pairs[0][0] or len(set(pairs)) > 1)


def _part(
    root: Entry,
    split: Split,
    group: list[Placed],
    labels: list[str | None],
    lists: _Lists,
    fault: LenetError | None,
) -> Part:
    homes = {each.home for each in group}
    origin = (homes.pop() if len(homes) == 1 else None) or root
    kept = [(each.picture, label) for each, label in zip(group, labels, strict=True) if label]
    tables = tuple(dict.fromkeys(lists.tables[picture] for picture, _ in kept if picture in lists.tables))
    pictures, named = [each.picture for each in group], bool(group[0].split or tables)
    if not kept:
        fault = LenetError(
            f"{origin} has {len(group):,} pictures and no labels for them: "
            f"{suggest_pattern(pictures, root)}; "
            "or put each class in a folder of its own, or list file names and labels in a CSV file"
        )
        return Part(
            origin, tuple(pictures), are_pictures=True, labelled=False, rank=(0, Rank.UNUSABLE), fault=fault
        )
    files, classes = zip(*kept, strict=True)
    rank = (
        Rank.UNUSABLE
        if split == "train" and len(set(classes)) < 2
        else Rank.SPLIT_FOLDER
        if named
        else Rank.CLASS_FOLDERS
    )
    return Part(origin, files, classes, lists=tables, are_pictures=True, rank=(0, rank), fault=fault)


def _read_lists(
    placed: list[Placed], tables: list[Entry], named: Mapping[Split, Entry], classes: set[str]
) -> _Lists:
    crowds = Counter(table.parent for table in tables)
    paths = {table.path for table in named.values()}
    found = [t for t in tables if crowds[t.parent] <= _MOST_LISTS and t.path not in paths and _may_list(t)]
    lists = _Lists()
    if not (named or found):
        return lists
    index = PictureIndex({each.picture: each.split for each in placed})
    for split, table in named.items():
        if not _add_list(lists, table, split, index, set()):
            raise LenetError(
                f"{table} gives no label to any of the pictures, such as {placed[0].picture}; "
                "give a table of their file names and labels, or leave the flag out"
            )
    decided = set(lists.labels)
    for table in found:
        folders = (split_of(folder.name) for folder in table.ancestors() if folder.parent)
        own_split = split_of(table.name) or next(filter(None, folders), None)
        if own_split not in named and (own_split or "train" not in named):
            _add_list(lists, table, own_split, index, classes, decided)
    return lists


def _may_list(table: Entry) -> bool:
    """Answers that were written for a competition, or by `predict`, are no labels."""
    said = set(words(table.name))
    if said & _ANSWERS and "labels" not in said:
        return False
    try:
        with open_rows(table) as rows:
            return bool(said & {"train", "labels"}) or next(rows, (0, ""))[1] != "ImageId,Label"
    except LenetError:
        return False


def _add_list(
    lists: _Lists,
    table: Entry,
    split: Split | None,
    index: PictureIndex,
    classes: set[str],
    decided: Collection[Entry] = (),
) -> bool:
    before, absent = len(lists.labels), []
    for row in read_picture_list(table, index, classes):
        found = index.find(row.cell, table, row.split or split)
        if len(found) > 1:
            raise LenetError(
                f"{table}: row {row.number:,} may mean {found[0]} or {found[1]}; "
                "give each picture's folder too"
            )
        if not found:
            absent.append(row.cell[:80])
        elif (picture := found[0]) not in decided:
            if lists.labels.setdefault(picture, row.label) != row.label:
                raise LenetError(
                    f"{table}: row {row.number:,} calls {picture} {row.label[:40]!r}, "
                    f"and {lists.tables[picture]} "
                    f"has called it {lists.labels[picture][:40]!r}; give it one class, "
                    "or name one table with --train_labels"
                )
            lists.tables.setdefault(picture, table)
            lists.splits[picture] = lists.splits.get(picture) or row.split or split
    if absent and len(lists.labels) > before:
        log.warning(f"{table} lists {len(absent):,} pictures that are not there: {listed(absent)}")
    return len(lists.labels) > before
