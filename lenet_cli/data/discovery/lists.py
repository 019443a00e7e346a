"""The labels, splits and groups that all the tables in a folder give to its pictures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lenet_cli.data.discovery.list_rows import Entry, PictureList, first_picture_name, read_list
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
_PREDICTION_WORDS = {"sample", "pred", "preds", "prediction", "predictions", "answers", "results"}
_MOST_TRIED = 200  # tables that are opened, in search of one that explains why there are no labels


@dataclass
class Lists:
    """What the lists in a folder say about its pictures, taken together."""

    labels: dict[File, str | SkipReason] = field(default_factory=dict)
    splits: dict[File, Split] = field(default_factory=dict)
    groups: dict[File, str] = field(default_factory=dict)
    tables: list[File] = field(default_factory=list)  # those that turned out to be lists
    unmatched: list[Sample] = field(default_factory=list)  # the rows that mean no picture, or several
    in_several_splits: set[File] = field(default_factory=set)
    # For a listed picture, the others of its name, which lie outside the list's folder.
    ruled_out: dict[File, list[File]] = field(default_factory=dict)

    def add(self, picture: File, entry: Entry, conflict: SkipReason) -> None:
        """Note what a row says. If another row gave a different label, `conflict` replaces the label."""
        if entry.group:
            self.groups[picture] = entry.group

        earlier_label = self.labels.get(picture)
        if entry.label and earlier_label in (None, NOT_YET_LABELLED):
            self.labels[picture] = entry.label
        elif entry.label not in (None, NOT_YET_LABELLED, earlier_label):
            self.labels[picture] = conflict

        if entry.split:
            earlier_split = self.splits.setdefault(picture, entry.split)
            if earlier_split != entry.split:
                self.in_several_splits.add(picture)
                # Test wins over validation, and both win over training.
                self.splits[picture] = max(entry.split, earlier_split, key=SPLITS.index)


def read_lists(
    listing: Listing, samples: list[Sample], named_tables: Mapping[Split, File], classes: set[str]
) -> Lists:
    """Read the tables of --train_labels and --test_labels, and any others that are lists.

    `classes` are those that the pictures' paths give, if they give any.
    """
    lists = Lists()
    index = PictureIndex(samples)
    excluded = PictureIndex([Sample(file) for file in listing.excluded])
    for split, table in _tables_to_read(listing, named_tables):
        is_named = table in named_tables.values()
        # A table that no flag names may be about anything, so known classes show whether it has labels.
        known_classes = set() if is_named else _classes_so_far(lists, classes, split)
        if found := read_list(table, index, split, known_classes, listing.sources):
            _add_list(lists, table, found, index, excluded)
        elif is_named:
            cause = explain_mismatch(listing, [table]) or "give a table of their file names and labels"
            raise LenetError(f"{table} gives none of the pictures in {listing.root} a label: {cause}")
    _require_clear_folders(lists)
    _require_distinct_splits(lists)
    return lists


def explain_mismatch(listing: Listing, tables: list[File]) -> str:
    """Say what is wrong, if one of the tables cannot be read, or names pictures and gives these no labels."""
    for table in tables[:_MOST_TRIED]:
        try:
            name = first_picture_name(table, listing.sources)
        except LenetError as error:
            return str(error)
        if not name:
            continue
        index = PictureIndex([Sample(file) for file in listing.pictures])
        if index.has_name(name):
            return f"{table} lists pictures, and has no labels for these; add a column called label"
        return (
            f"{table} lists {name[:80]!r}, and a picture is called {listing.pictures[0].name!r}; give it "
            f"a column with their names and one with labels, and {flag('encoding')} if it is not UTF-8"
        )
    return ""


def _tables_to_read(
    listing: Listing, named_tables: Mapping[Split, File]
) -> Iterator[tuple[Split | None, File]]:
    """Yield each table with its split: first those that flags name, and then those named for labels."""
    yield from named_tables.items()
    named_paths = {table.path for table in named_tables.values()}
    for table in sorted(listing.tables, key=lambda table: not _is_named_for_labels(table)):
        split = innermost_split(table.parts)
        is_replaced = table.path in named_paths or (split or "train") in named_tables
        if not is_replaced and not _holds_predictions(table, listing.sources):
            yield split, table


def _classes_so_far(lists: Lists, path_classes: set[str], split: Split | None) -> set[str]:
    """Return the classes to expect in a table: those of the paths, or else those of the earlier lists."""
    if path_classes or split == "train":
        return path_classes
    return {label for label in lists.labels.values() if isinstance(label, str)}


def _add_list(
    lists: Lists, table: File, found: PictureList, index: PictureIndex, excluded: PictureIndex
) -> None:
    """Match each row of one list to its picture, and add what it says to `lists`."""
    conflict_advice = (
        f"{SEVERAL_CLASSES.advice}; if the tables disagree, name one with {flag('train_labels')}"
    )
    conflict = BOXES if found.has_boxes else SEVERAL_CLASSES._replace(advice=conflict_advice)
    same_name_advice = f"list each with its folder and suffix, or {flag('exclude')} the others"
    same_name = SkipReason("whose name another picture has too", same_name_advice)
    lists.tables.append(table)
    for entry in found.entries:
        pictures, ruled_out = index.find(entry.name, table.parts[:-1], entry.split)
        if len(pictures) == 1:
            picture = pictures[0].file
            lists.add(picture, entry, conflict)
            if ruled_out:
                lists.ruled_out[picture] = [each.file for each in ruled_out]
        elif not excluded.has_name(entry.name):
            reason = same_name if pictures else _MISSING
            lists.unmatched.append(_unmatched_sample(entry, reason))


def _unmatched_sample(entry: Entry, reason: SkipReason) -> Sample:
    """Return a sample for a row that matches no single picture, so that it is counted and reported."""
    if entry.label == NOT_YET_LABELLED:
        reason = NOT_YET_LABELLED
    return Sample(File(Path(entry.name[:80])), reason, entry.split or "train")


def _require_clear_folders(lists: Lists) -> None:
    """Refuse lists if most of their names could also mean unlisted pictures in another folder.

    A table in `annotations/` need not mean the masks beside it, unless the other pictures have a table too.
    """
    in_lists = lists.labels.keys() | lists.splits.keys()
    unclear = [picture for picture, others in lists.ruled_out.items() if not in_lists.issuperset(others)]
    if 2 * len(unclear) > len(in_lists):
        picture = unclear[0]
        raise LenetError(
            f"{lists.tables[0]} may mean {picture} or {lists.ruled_out[picture][0]}, and so for "
            f"{len(unclear):,} pictures; leave the folder that is not meant out with {flag('exclude')}"
        )


def _require_distinct_splits(lists: Lists) -> None:
    """Refuse lists that put more pictures into several splits than they leave for training."""
    training_count = list(lists.splits.values()).count("train")
    if len(lists.in_several_splits) > training_count:
        names = listed([str(table) for table in lists.tables])
        raise LenetError(
            f"the lists {names} put most pictures into several splits; "
            f"name two with {flag('train_labels')} and {flag('test_labels')}"
        )


def _is_named_for_labels(table: File) -> bool:
    return not {"labels", "train"}.isdisjoint(words(table.name))


def _holds_predictions(table: File, sources: Sources) -> bool:
    """Tell whether a table was written for a competition, or by `predict`, so that it holds no labels."""
    name_words = set(words(table.name))
    is_named_so = name_words & _PREDICTION_WORDS or "submission" in table.name.lower()
    if is_named_so and "labels" not in name_words:
        return True
    if _is_named_for_labels(table):
        return False
    try:
        with open_rows(table, sources.encoding) as (_, rows):
            first = next(rows, None)
            return first is not None and first.cells == ["ImageId", "Label"]
    except LenetError:  # a table that cannot be read is skipped too
        return True
