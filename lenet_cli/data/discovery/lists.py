"""Tables that list pictures, and the labels and splits that they give them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from lenet_cli.data.discovery.readings import Listing
from lenet_cli.data.files import File, Parts
from lenet_cli.data.formats.columns import Columns, find_columns
from lenet_cli.data.formats.detection import PICTURE_SUFFIXES
from lenet_cli.data.formats.rows import number_in, open_rows, require_decoded
from lenet_cli.data.limits import NO_LABEL, SEVERAL_CLASSES, SkipReason
from lenet_cli.data.names import SPLITS, Split, folded, listed, split_of, words
from lenet_cli.data.samples import Sample
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

BOXES = SkipReason(
    "with a detector's boxes of several classes", "cut the boxes out, into a folder for each class"
)
_MISSING = SkipReason("listed and not there", "add those pictures, or remove their rows")
_AMBIGUOUS = SkipReason(
    "with a namesake", f"list each with its folder and suffix, or {flag('exclude')} the others"
)
_ANSWERS = {"sample", "pred", "preds", "prediction", "predictions", "answers", "results"}
_MOST_NAMESAKES = 20  # that are told apart by anything but their paths
_MOST_RIVALS = 10  # columns of numbers that name pictures; with more, they are pixels
_SAMPLE, _WIDEST = 200, 2000  # rows and cells by which the columns are told


@dataclass
class Lists:
    labels: dict[File, str | SkipReason] = field(default_factory=dict)
    splits: dict[File, Split] = field(default_factory=dict)
    groups: dict[File, str] = field(default_factory=dict)
    tables: list[File] = field(default_factory=list)  # that said anything
    unplaced: list[Sample] = field(default_factory=list)  # the rows that mean no picture, or several


class _Index:
    """Finds the picture that a cell means: by its path or its name, with or without the suffix."""

    def __init__(self, samples: list[Sample]) -> None:
        self._by_ending, self._homes = defaultdict[Parts, list[Sample]](list), set[Parts]()
        for sample in samples:
            *folders, name = map(_key, sample.file.parts)
            for start in range(len(folders) + 1):
                self._homes.add(sample.file.parts[:start])
                for each in {name, folded(name.rpartition(".")[0])} - {""}:
                    self._by_ending[*folders[start:], each].append(sample)

    def knows(self, cell: str) -> bool:
        return _parts(cell)[-1:] in self._by_ending

    def find(self, cell: str, folder: Parts, split: Split | None) -> list[Sample]:
        """A bare name in a table means a picture of the table's own folder and split."""
        parts = _parts(cell)
        endings = [(*map(_key, folder), *parts), *(parts[start:] for start in range(len(parts)))]
        found = next(filter(None, map(self._by_ending.get, endings)), [])
        if len(found) > _MOST_NAMESAKES:
            return found
        if folder in self._homes and len(parts) == 1:
            found = [each for each in found if each.file.parts[: len(folder)] == folder]
        own = [each for each in found if each.split == (split or "train")]
        return own or [each for each in found if not split or each.split in (None, "train")]


def read_lists(
    listing: Listing, samples: list[Sample], named: Mapping[Split, File], classes: set[str]
) -> Lists:
    """`named` are the tables of --train_labels and --test_labels. The others may be about anything."""
    sources, taken = listing.sources, {each.path for each in named.values()}
    tables = [each for each in listing.tables if each.path not in taken]
    # One that is named for its labels comes first, and its classes then show which of the others have any.
    tables.sort(key=lambda table: {"labels", "train"}.isdisjoint(words(table.name)))
    queue: list[tuple[Split | None, File]] = [*named.items()]
    for table in tables:
        split = next(filter(None, map(split_of, reversed(table.parts))), None)
        queue += [(split, table)] * ((split or "train") not in named and not _holds_answers(table, sources))
    if not queue:
        return Lists()

    lists, index, spare, contested = Lists(), _Index(samples), _Index([*map(Sample, listing.excluded)]), set()
    for own_split, table in queue:
        is_named = table in named.values()
        known = classes or {
            each for each in lists.labels.values() if isinstance(each, str) and own_split != "train"
        }
        rows = [*_rows(table, index, own_split, () if is_named else known, sources)]
        if is_named and not rows:
            cause = mismatch(listing, [table]) or "give a table of their file names and labels"
            raise LenetError(f"{table} gives none of the pictures in {listing.root} a label: {cause}")
        for cell, label, split, group, clash in rows:
            if len(found := index.find(cell, table.parts[:-1], split)) != 1:
                if not spare.knows(cell):
                    lists.unplaced.append(
                        Sample(File(Path(cell[:80])), _AMBIGUOUS if found else _MISSING, split or "train")
                    )
                continue
            picture = found[0].file
            if group:
                lists.groups[picture] = group
            if label and lists.labels.setdefault(picture, label) != label:
                lists.labels[picture] = clash
            if split and lists.splits.setdefault(picture, split) != split:  # it is then not trained on
                contested.add(picture)
                lists.splits[picture] = max(split, lists.splits[picture], key=SPLITS.index)
        lists.tables += [table] * bool(rows)
    if len(contested) > [*lists.splits.values()].count("train"):
        raise LenetError(
            f"the lists {listed([*map(str, lists.tables)])} put most pictures into several splits; "
            f"name two with {flag('train_labels')} and {flag('test_labels')}"
        )
    return lists


def listed_name(table: File, sources: Sources) -> str | None:
    """A cell near the top that ends as a picture's name does."""
    with open_rows(table, sources.encoding) as (_, rows):
        cells = (cell for row in itertools.islice(rows, 20) for cell in row.cells[:_WIDEST])
        return next((cell for cell in cells if _has_suffix(cell)), None)


def mismatch(listing: Listing, tables: list[File]) -> str:
    """What is wrong, if one of the tables lists other pictures than these."""
    for table in tables[:_SAMPLE]:
        with suppress(LenetError):
            if name := listed_name(table, listing.sources):
                return (
                    f"{table} lists {name[:80]!r}, and a picture is called {listing.pictures[0].name!r}; "
                    "give it a column with their names and one with labels, and "
                    f"{flag('encoding')} if it is not UTF-8"
                )
    return ""


def _rows(
    table: File, index: _Index, own_split: Split | None, classes: Collection[str], sources: Sources
) -> Iterator[tuple[str, str | SkipReason | None, Split | None, str, SkipReason]]:
    """Each row's picture, label, split and group, and what a second label would mean; if it is a list."""
    with open_rows(table, sources.encoding) as (_, rows):
        head = [*itertools.islice(rows, _SAMPLE)]
        if not (found := _find_names([row.cells[:_WIDEST] for row in head], index)):
            return
        column, header, first = found
        columns = find_columns(table, header, [row.cells for row in head[first:]], sources.group_by)
        if not sources.label_pattern:  # which gives the labels
            columns = columns.with_labels(columns.others(column), sources.label_column, classes)
        if not (columns.labels or own_split or {columns.split, columns.group} != {None}):
            return
        body = [(row.number, columns.padded(row.cells)) for row in itertools.chain(head[first:], rows)]
    labels = columns.settled([columns.label(cells) for _, cells in body])
    has_labels, clash = any(label != NO_LABEL for label in labels), _clash(columns)
    if not has_labels and 2 * sum(index.knows(cells[column]) for _, cells in body) <= len(body):
        return
    for (number, cells), label in zip(body, labels, strict=True):
        split, group = columns.split_of(number, cells) or own_split, columns.group_of(cells)
        if (cell := require_decoded(table, cells[column])) and (has_labels or split or group):
            yield cell, label if has_labels else None, split, group, clash


def _find_names(rows: list[list[str]], index: _Index) -> tuple[int, list[str], int] | None:
    """The column that names the most pictures, the header if there is one, and the first row below it."""
    known = defaultdict[int, list[int]](list)
    for place, cells in enumerate(rows):
        for column in (column for column, cell in enumerate(cells) if index.knows(cell)):
            known[column].append(place)

    def score(column: int) -> tuple[int, int]:
        """Row numbers may name pictures by accident, so names that are no numbers come first."""
        names = {rows[place][column] for place in known[column]}
        weight = 10 if any(number_in(name) is None for name in names) else 1
        return weight * len(names) * (len(names) > len(known[column]) / 4), column

    if not known or not score(column := max(known, key=score))[0]:
        return None
    rivals = [each for each in known if len({rows[place][each] for place in known[each]}) > 2]
    if len(rivals) > _MOST_RIVALS and number_in(rows[known[column][0]][column]) is not None:
        return None
    first, width = known[column][0], max(len(rows[place]) for place in known[column])
    for place, cells in enumerate(rows[:first]):  # a full row that is no picture's which has gone missing
        name = "".join(cells[column : column + 1])
        if (
            sum(map(bool, cells)) >= max(min(2, width), width - 1)
            and not _has_suffix(name)
            and number_in(name) is None
        ):
            return column, cells, place + 1
    return column, [], first


def _clash(columns: Columns) -> SkipReason:
    is_box = re.compile(r"(?i)x_?(min|1)|bbox.*|x_?cent.*").fullmatch
    cure = f"{SEVERAL_CLASSES.cure}; if the tables disagree, name one with {flag('train_labels')}"
    return BOXES if any(map(is_box, columns.header)) else SEVERAL_CLASSES._replace(cure=cure)


def _holds_answers(table: File, sources: Sources) -> bool:
    """Those that were written for a competition, or by `predict`, are no labels."""
    said = set(words(table.name))
    if (said & _ANSWERS or "submission" in table.name.lower()) and "labels" not in said:
        return True
    if said & {"train", "labels"}:
        return False
    try:
        with open_rows(table, sources.encoding) as (_, rows):
            return [row.cells for row in itertools.islice(rows, 1)] == [["ImageId", "Label"]]
    except LenetError:
        return True


def _has_suffix(cell: str) -> bool:
    return "." in cell and cell.lower().rpartition(".")[2] in PICTURE_SUFFIXES


def _key(name: str) -> str:
    return folded(unquote(name))


def _parts(cell: str) -> Parts:
    """Labelling tools write addresses, such as `/data/?d=images/a%20b.jpg`."""
    return tuple(_key(part) for part in re.split(r"[/\\]|\?\w+=", cell) if part != ".") or ("",)
