"""The labels, splits and groups that all the tables in a folder give to its pictures."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lenet_cli.data.discovery.list_rows import Entry, PictureList, listed_name, read_list
from lenet_cli.data.discovery.listing import Listing
from lenet_cli.data.discovery.picture_index import PictureIndex
from lenet_cli.data.files import File
from lenet_cli.data.formats.rows import open_rows
from lenet_cli.data.limits import NOT_YET_LABELLED, SEVERAL_CLASSES, SkipReason
from lenet_cli.data.names import SPLITS, Split, innermost_split, listed, words
from lenet_cli.data.samples import Sample
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

BOXES = SkipReason(
    "with a detector's boxes of several classes", "cut the boxes out, into a folder for each class"
)
_MISSING = SkipReason("listed and not there", "add those pictures, or remove their rows")
_ANSWERS = {"sample", "pred", "preds", "prediction", "predictions", "answers", "results"}
_MOST_TRIED = 200  # tables, in search of one that lists other pictures


@dataclass
class Lists:
    labels: dict[File, str | SkipReason] = field(default_factory=dict)
    splits: dict[File, Split] = field(default_factory=dict)
    groups: dict[File, str] = field(default_factory=dict)
    tables: list[File] = field(default_factory=list)  # that said anything
    unplaced: list[Sample] = field(default_factory=list)  # the rows that mean no picture, or several
    in_several_splits: set[File] = field(default_factory=set)
    namesakes: dict[File, list[File]] = field(default_factory=dict)  # that a table's folder has ruled out

    def add(self, picture: File, entry: Entry, clash: SkipReason) -> None:
        """Note what a row says. `clash` takes the place of a label that another row contradicts."""
        if entry.group:
            self.groups[picture] = entry.group
        earlier = self.labels.get(picture)
        if entry.label and earlier in (None, NOT_YET_LABELLED):
            self.labels[picture] = entry.label
        elif entry.label not in (None, NOT_YET_LABELLED, earlier):
            self.labels[picture] = clash
        if entry.split and self.splits.setdefault(picture, entry.split) != entry.split:
            self.in_several_splits.add(picture)
            self.splits[picture] = max(
                entry.split, self.splits[picture], key=SPLITS.index
            )  # not for training


def read_lists(
    listing: Listing, samples: list[Sample], named: Mapping[Split, File], classes: set[str]
) -> Lists:
    """Read the `named` tables of --train_labels and --test_labels, and any others that are lists."""
    lists, index = Lists(), PictureIndex(samples)
    excluded = PictureIndex([*map(Sample, listing.excluded)])
    for split, table in _tables(listing, named):
        is_named = table in named.values()
        # Any other table may be about anything, so the classes so far show whether it has labels.
        known = set() if is_named else classes
        if not (is_named or classes or split == "train"):
            known = {label for label in lists.labels.values() if isinstance(label, str)}
        found = read_list(table, index, split, known, listing.sources)
        if found:
            _add_table(lists, table, found, index, excluded)
        elif is_named:
            cause = mismatch(listing, [table]) or "give a table of their file names and labels"
            raise LenetError(f"{table} gives none of the pictures in {listing.root} a label: {cause}")
    # A table in annotations/ need not mean the masks beside it, unless their namesakes have a table too.
    in_lists = lists.labels.keys() | lists.splits.keys()
    doubtful = [picture for picture, others in lists.namesakes.items() if not in_lists.issuperset(others)]
    if 2 * len(doubtful) > len(in_lists):
        picture = doubtful[0]
        raise LenetError(
            f"{lists.tables[0]} may mean {picture} or {lists.namesakes[picture][0]}, and so for "
            f"{len(doubtful):,} pictures; leave the folder that is not meant out with {flag('exclude')}"
        )
    if len(lists.in_several_splits) > [*lists.splits.values()].count("train"):
        raise LenetError(
            f"the lists {listed([*map(str, lists.tables)])} put most pictures into several splits; "
            f"name two with {flag('train_labels')} and {flag('test_labels')}"
        )
    return lists


def mismatch(listing: Listing, tables: list[File]) -> str:
    """Say what is wrong, if one of the tables cannot be read, or names pictures and gives these no labels."""
    for table in tables[:_MOST_TRIED]:
        try:
            name = listed_name(table, listing.sources)
        except LenetError as error:
            return str(error)
        if name and PictureIndex([*map(Sample, listing.pictures)]).knows(name):
            return f"{table} lists pictures, and has no labels for these; add a column called label"
        if name:
            return (
                f"{table} lists {name[:80]!r}, and a picture is called {listing.pictures[0].name!r}; give it "
                f"a column with their names and one with labels, and {flag('encoding')} if it is not UTF-8"
            )
    return ""


def _tables(listing: Listing, named: Mapping[Split, File]) -> Iterator[tuple[Split | None, File]]:
    """Give the tables to read, each with the split that its path names. Those named for labels come first."""
    yield from named.items()
    taken = {table.path for table in named.values()}
    for table in sorted(listing.tables, key=lambda table: not _is_named_for_labels(table)):
        split = innermost_split(table.parts)
        is_replaced = table.path in taken or (split or "train") in named
        if not is_replaced and not _holds_answers(table, listing.sources):
            yield split, table


def _add_table(
    lists: Lists, table: File, found: PictureList, index: PictureIndex, excluded: PictureIndex
) -> None:
    cure = f"{SEVERAL_CLASSES.cure}; if the tables disagree, name one with {flag('train_labels')}"
    clash = BOXES if found.has_boxes else SEVERAL_CLASSES._replace(cure=cure)
    cure = f"list each with its folder and suffix, or {flag('exclude')} the others"
    has_namesake = SkipReason("with a namesake", cure)
    lists.tables.append(table)
    for entry in found.entries:
        pictures, elsewhere = index.find(entry.name, table.parts[:-1], entry.split)
        if len(pictures) == 1:
            lists.add(pictures[0].file, entry, clash)
            if elsewhere:
                lists.namesakes[pictures[0].file] = [each.file for each in elsewhere]
        elif not excluded.knows(entry.name):
            reason = has_namesake if pictures else _MISSING
            reason = NOT_YET_LABELLED if entry.label == NOT_YET_LABELLED else reason
            lists.unplaced.append(Sample(File(Path(entry.name[:80])), reason, entry.split or "train"))


def _is_named_for_labels(table: File) -> bool:
    return not {"labels", "train"}.isdisjoint(words(table.name))


def _holds_answers(table: File, sources: Sources) -> bool:
    """Tell whether a table was written for a competition, or by `predict`, so that it holds no labels."""
    said = set(words(table.name))
    if (said & _ANSWERS or "submission" in table.name.lower()) and "labels" not in said:
        return True
    if _is_named_for_labels(table):
        return False
    try:
        with open_rows(table, sources.encoding) as (_, rows):
            return [row.cells for row in itertools.islice(rows, 1)] == [["ImageId", "Label"]]
    except LenetError:
        return True
