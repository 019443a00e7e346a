"""Which tables list the pictures of a folder, and what they say together."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.picture_lists import Listed, PictureIndex, read_picture_list
from lenet_cli.datasets.formats.table_rows import open_rows
from lenet_cli.datasets.layout.folders import Placed
from lenet_cli.datasets.names import SPLITS, Split, listed, split_of, words
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_MOST_LISTS = 20  # text files in one folder; more are notes on single pictures
_ANSWERS = {"sample", "pred", "preds", "prediction", "predictions", "answers", "results"}


@dataclass
class Lists:
    """What the tables say of each picture."""

    labels: dict[Entry, str] = field(default_factory=dict)
    splits: dict[Entry, Split] = field(default_factory=dict)
    tables: dict[Entry, Entry] = field(default_factory=dict)
    contested: set[Entry] = field(default_factory=set)  # listed in two splits, and so not trained on
    used: set[Entry] = field(default_factory=set)  # the tables that said anything

    def note(self, picture: Entry, table: Entry, row: Listed) -> None:
        self.used.add(table)
        if row.label and self.labels.setdefault(picture, row.label) != row.label:
            raise LenetError(
                f"{table}: row {row.number:,} calls {picture} {row.label[:40]!r}, and "
                f"{self.tables[picture]} has called it {self.labels[picture][:40]!r}; "
                f"give it one class, or name one table with {flag('train_labels')}"
            )
        if row.label:
            self.tables.setdefault(picture, table)
        if row.split:
            if self.splits.setdefault(picture, row.split) != row.split:
                self.contested.add(picture)
            self.splits[picture] = max(self.splits[picture], row.split, key=SPLITS.index)


def read_lists(
    placed: list[Placed], tables: list[Entry], named: Mapping[Split, Entry], classes: set[str]
) -> Lists:
    crowds = Counter(table.parent for table in tables)
    paths = {table.path for table in named.values()}
    found = [t for t in tables if crowds[t.parent] <= _MOST_LISTS and t.path not in paths and _may_list(t)]
    lists = Lists()
    if not (named or found):
        return lists
    index = PictureIndex({each.picture: each.split for each in placed})
    for split, table in named.items():
        _add_list(lists, table, split, index, set())
        if table not in lists.used:
            raise LenetError(
                f"{table} gives no label to any of the pictures, such as {placed[0].picture}; "
                "give a table of their file names and labels, or leave it out"
            )
    decided = set(lists.labels)
    # One that is named for its labels comes first, and its classes then show which of the others have any.
    for table in sorted(found, key=lambda table: {"labels", "train"}.isdisjoint(words(table.name))):
        folders = (split_of(folder.name) for folder in table.ancestors() if folder.parent)
        own_split = split_of(table.name) or next(filter(None, folders), None)
        if own_split not in named and (own_split or "train" not in named):
            known = classes or (set(lists.labels.values()) if own_split != "train" else set())
            _add_list(lists, table, own_split, index, known, decided)
    if len(lists.contested) > list(lists.splits.values()).count("train"):
        raise LenetError(
            f"the lists {listed(sorted(map(str, lists.used)))} put most pictures "
            f"into several splits; name two with {flag('train_labels')} and {flag('test_labels')}"
        )
    return lists


def _may_list(table: Entry) -> bool:
    """Answers that were written for a competition, or by `predict`, are no labels."""
    said = set(words(table.name))
    if (said & _ANSWERS or "submission" in table.name.lower()) and "labels" not in said:
        return False
    try:
        with open_rows(table) as rows:
            return bool(said & {"train", "labels"}) or next(rows, (0, ""))[1] != "ImageId,Label"
    except LenetError:
        return False


def _add_list(
    lists: Lists,
    table: Entry,
    split: Split | None,
    index: PictureIndex,
    classes: set[str],
    decided: Collection[Entry] = (),
) -> None:
    absent = []
    for row in read_picture_list(table, index, classes):
        if not (row.label or row.split or split):
            continue
        found = index.find(row.cell, table, row.split or split)
        if len(found) > 1 and row.label:
            raise LenetError(
                f"{table}: row {row.number:,} may mean {found[0]} or {found[1]}; "
                "give each picture's folder too"
            )
        if not found:
            absent.append(row.cell[:80])
        elif len(found) == 1 and found[0] not in decided:
            lists.note(found[0], table, row._replace(split=row.split or split))
    if absent and table in lists.used:
        log.warning(f"{table} lists {len(absent):,} pictures that are not there: {listed(absent)}")
