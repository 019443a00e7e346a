"""The columns that give an image its label and its split, in any kind of table."""

import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File
from lenet_cli.data.formats.rows import number_in, require_decoded
from lenet_cli.data.limits import NO_LABEL, NOT_YET_LABELLED, SEVERAL_LABELS, SkipReason, leave_out
from lenet_cli.data.names import (
    SPLITS,
    Split,
    is_number,
    listed,
    natural_sort_key,
    normalised_name,
    split_of,
    words,
)
from lenet_cli.model.metadata import MAX_CLASSES
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

# The titles of a column of labels, and of a column that only identifies the rows.
LABEL_NAMES = {"label", "labels", "class", "target", "digit", "category", "y"}
ROW_NAMES = {"", "id", "imageid", "image_id", "index", "unnamed: 0", "file", "filename"}
_LABEL_WORDS = {"labels", "class", "category", "species", "breed", "diagnosis", "dx"}
_SPLIT_NAMES = {"usage", "split", "set", "subset", "partition"}
_EMPTY = {"", "[]"}
# Unlike an empty cell, these could be a class's name. So a table with many of them is refused.
_MISSING = {*_EMPTY, "?", "n/a", "#n/a", "nan", "null"}
UNLABELLED = {NO_LABEL, NOT_YET_LABELLED, "-1"}  # Hugging Face marks an image that has no label by -1
_NO_NUMBER = SkipReason(
    "whose label is no class number", f"give whole numbers from 0 to {MAX_CLASSES - 1:,}, or names"
)
# fastai's `is_valid` holds true and false. Competitors tune on FER-2013's public test set.
_OTHER_SPLIT_VALUES: dict[str, Split] = {
    **dict.fromkeys(("true", "1", "public test"), "validation"),
    **dict.fromkeys(("false", "0"), "train"),
}
_LIST_OF_ONE = re.compile(r"^\[['\"]?([^,]*?)['\"]?\]$")
_LIST_OF_SEVERAL = re.compile(r".[;|].|^\[.*,.*\]$")
_MAX_TEXT = 200  # characters of a label
_SAMPLE_ROWS = 500  # from which the roles of the columns are decided


@dataclass(frozen=True)
class Columns:
    """A table's columns, and which of them hold the label, the split and the group. They count from 0."""

    file: File
    header: list[str]  # the titles, or empty if there are none
    width: int  # the number of columns
    sample: list[list[str]]  # the cells of some rows
    split: int | None  # the column that says train, validation or test
    labels: Sequence[int] = ()  # one column, or one for each class of one-hot labels
    is_asked: bool = False  # whether --label_column has named the label's column
    group: int | None = None  # the column that --group_by names
    constant: Collection[int] = ()  # the columns that are known to hold one value in the whole table

    def title(self, column: int) -> str:
        """Return what messages call a column."""
        return f"column {column + 1:,}" + (f" ({self.header[column][:40]!r})" if self.header else "")

    def padded(self, cells: list[str]) -> list[str]:
        """Return a row's cells, with empty ones added up to the table's width."""
        return cells + [""] * (self.width - len(cells))

    def values(self, column: int) -> list[str]:
        """Return a column's cells in the sample."""
        return [cells[column] for cells in self.sample]

    def others(self, *taken: int) -> list[int]:
        """Return the columns that are not `taken`, the split or the group, and do not name rows."""
        titles = [name.lower() for name in self.header] or ["column"] * self.width
        return [
            column
            for column, name in enumerate(titles)
            if column not in (*taken, self.split, self.group) and name not in ROW_NAMES
        ]

    def asked(self, name: str | None) -> int | None:
        """Return the column that a flag names, by its title or else by its number from 1."""
        titles = [normalised_name(title) for title in self.header]
        if name and normalised_name(name) in titles:
            return titles.index(normalised_name(name))
        return int(name) - 1 if name and is_number(name) and 0 < int(name) <= self.width else None

    def with_labels(self, candidates: list[int], asked: str | None, classes: Collection[str] = ()) -> Self:
        """Return a copy with the label's column chosen: the one `asked` for, or the best of the candidates.

        Where `classes` are known already, a column's title or values must show that it holds labels.
        """
        if asked:
            column = self.asked(asked)
            return self if column is None else replace(self, labels=[column], is_asked=True)
        filled = [each for each in candidates if any(self.values(each)) or self._name(each) in LABEL_NAMES]
        one_hot = self.one_hot(filled)
        if likeliest := self._likeliest_labels(filled, classes, has_one_hot=bool(one_hot)):
            return self._one_of(likeliest)
        if one_hot:
            return replace(self, labels=one_hot)
        is_expected = not classes or ("labels" in words(self.file.name) and len(filled) == 1)
        return self._one_of(filled) if filled and is_expected else self

    def _likeliest_labels(
        self, columns: list[int], classes: Collection[str], *, has_one_hot: bool
    ) -> list[int]:
        """Return the columns whose values or titles give the strongest sign of labels, if any do."""
        usual_names = {*map(self._name, columns)} & (LABEL_NAMES - {"y"})
        by_preference = (
            [each for each in columns if self._holds_mostly(each, classes)][:1],
            [each for each in columns if self._name(each).rstrip("_123456789") in usual_names],
            [each for each in columns if self._name(each) in _LABEL_WORDS],
            [each for each in columns if self._has_label_word(each) and not has_one_hot],
        )
        return next(filter(None, by_preference), [])

    def one_hot(self, candidates: Sequence[int]) -> list[int]:
        """Return the columns that hold only 0 and 1, if there are several. A bad row is named later."""
        tolerated = (len(self.sample) + 8) // 10

        def holds_bits(column: int) -> bool:
            return sum(number_in(cell or "0") not in (0, 1) for cell in self.values(column)) <= tolerated

        bits = [*filter(holds_bits, candidates)]
        return bits if len(bits) > 1 else []

    def unclear(self, candidates: list[int]) -> LenetError:
        """Return the error that asks for the label's column. Of many, it offers those whose values recur."""
        values = {each: sorted({*self.values(each)} - {""}, key=natural_sort_key) for each in candidates}
        likely = [each for each in candidates if 1 < len(values[each]) <= len(self.sample) / 2]
        offered = likely if likely and len(candidates) > 2 else candidates
        readings = [f"{self._flag(each)} gives {listed(values[each], 4)}" for each in offered[:6]]
        return LenetError(
            f"{self.file}: it is not clear which column is the label, so name it: {'; '.join(readings)}"
        )

    def label(self, cells: list[str]) -> str | SkipReason:
        """Return a row's label, or why it has none."""
        if len(self.labels) > 1:
            return self._one_hot_label(cells)
        if len(cells) > self.width:  # a label with a separator in it, and no quotes
            return SEVERAL_LABELS
        text = cells[self.labels[0]].strip() if self.labels else ""
        if is_number(text):
            return text
        if text.lower() in _MISSING:
            return NOT_YET_LABELLED if text in _EMPTY else NO_LABEL
        number = number_in(text)
        if number is not None and number % 1 == 0:  # a spreadsheet's 3.0
            return str(int(number))
        return require_decoded(self.file, _LIST_OF_ONE.sub(r"\1", text[:_MAX_TEXT]))

    def settled(self, labels: list[str | SkipReason]) -> list[str | SkipReason]:
        """Replace each label that is a list of tags, or other labels joined, by a `SkipReason`."""
        texts = {label for label in labels if isinstance(label, str)}
        several = {text for text in texts if _LIST_OF_SEVERAL.search(text)}
        reason = SEVERAL_LABELS
        if self.labels and not several:
            advice = f"{reason.advice}; {self._flag(self.labels[0])} takes each cell for one class"
            reason = reason._replace(advice=advice)
        if not self.is_asked:
            several |= _made_of_tags(texts)
        return [reason if label in several else label for label in labels]

    def label_array(
        self, labels: list[str | SkipReason], numbers: Sequence[int]
    ) -> tuple[NDArray[Any] | None, NDArray[np.intp] | None]:
        """Return the usable labels as an array, and their indices; or None twice if no row has a label.

        `numbers` are those of the rows, for the message about the ones that are left out.
        """
        if UNLABELLED.issuperset(labels):
            return None, None
        labels = self.settled(labels)
        counts = Counter(label for label in labels if isinstance(label, str))
        names = [text for text in counts if number_in(text) is None]
        # Among numbers, text that never recurs is a typing mistake.
        are_numbers = len(names) < len(counts) and all(counts[name] == 1 for name in names)
        if are_numbers:
            wrong = {text for text in counts if not (is_number(text) and int(text) < MAX_CLASSES)}
            labels = [_NO_NUMBER if label in wrong else label for label in labels]
        rows = zip(labels, numbers, strict=True)
        skipped = [(label, f"row {number:,}") for label, number in rows if isinstance(label, SkipReason)]
        leave_out(self.file, len(labels), skipped)
        kept = [index for index, label in enumerate(labels) if isinstance(label, str)]
        dtype = np.int32 if are_numbers else str
        return np.array([labels[index] for index in kept], dtype), np.array(kept)

    def group_of(self, cells: list[str]) -> str:
        """Return a row's group, or an empty string if it has none."""
        cell = "" if self.group is None else cells[self.group].strip()
        return "" if cell.lower() in _MISSING else cell

    def split_of(self, number: int, cells: list[str]) -> Split | None:
        """Return the split that a row is in, if the table has a column for that."""
        if self.split is None:
            return None
        cell = cells[self.split]
        split = _OTHER_SPLIT_VALUES.get(" ".join(words(cell))) or split_of(cell)
        if not split:
            raise LenetError(
                f"{self.file}: row {number:,}, {self.title(self.split)} holds {cell[:40]!r}; "
                "give train, val or test"
            )
        return split

    def _name(self, column: int) -> str:
        return self.header[column].lower() if self.header else ""

    def _flag(self, column: int) -> str:
        return flag("label_column", self.header[column] if self.header else column + 1)

    def _has_label_word(self, column: int) -> bool:
        """Tell whether a word of its title means a label. A lone `y` in it is likelier a coordinate."""
        title = re.sub(r"(?i)(?<![a-z])y(?![a-z])", "", self.header[column]) if self.header else ""
        return not _LABEL_WORDS.isdisjoint(words(title))

    def _holds_mostly(self, column: int, classes: Collection[str]) -> bool:
        known = {*map(normalised_name, classes)}
        cells = [cell for cell in self.values(column) if cell]
        return sum(normalised_name(cell) in known for cell in cells) > 0.9 * len(cells)

    def _one_hot_label(self, cells: list[str]) -> str | SkipReason:
        """Return the title of the column that holds 1, or its number among the label's columns."""
        if not any(cells[each].strip() for each in self.labels):
            return NOT_YET_LABELLED
        values = [number_in(cells[each]) or 0 for each in self.labels]
        marked = [index for index, value in enumerate(values) if value]
        if len(marked) > 1:
            return SEVERAL_LABELS
        if 1 not in values:
            return NO_LABEL
        title = self.header[self.labels[marked[0]]] if self.header else ""
        is_numbered = re.fullmatch(r"(?i)((label|class|y)?\W?_?\d+)?", title)
        return str(marked[0]) if is_numbered else require_decoded(self.file, title[:_MAX_TEXT])

    def _one_of(self, candidates: list[int]) -> Self:
        """Take the only candidate. Columns that say the same, as a class's number and name do, are one."""
        candidates = [each for each in candidates if each not in self.constant] or candidates
        # Two columns say the same if they divide the rows alike. Each cell stands for its value's first row.
        partitions = {tuple(map(cells.index, cells)) for cells in map(self.values, candidates)}
        are_all_unique = partitions == {tuple(range(len(self.sample)))}
        if len(partitions) > 1 or (len(candidates) > 1 and are_all_unique):
            raise self.unclear(candidates)
        return replace(self, labels=candidates[:1])


def find_columns(
    file: File, header: list[str], sample: list[list[str]], group_by: str | None, width: int
) -> Columns:
    """Find the columns of the group and of the split, which is called so or holds only names of splits."""
    padded = [cells + [""] * (width - len(cells)) for cells in sample]
    columns = Columns(file, header, width, padded, split=None)
    columns = replace(columns, group=columns.asked(group_by))
    for column in range(width):
        name = header[column].lower() if header else ""
        cells = columns.values(column)
        is_called_so = name == "is_valid" or (name in _SPLIT_NAMES and any(map(split_of, cells)))
        holds_splits = name not in LABEL_NAMES and all(" ".join(words(cell)) in SPLITS for cell in cells)
        # With no title, a column that holds only `train` may be the label of a sorted table.
        if is_called_so or (holds_splits and (header or len({*map(split_of, cells)}) > 1)):
            return replace(columns, split=column)
    return columns


def columns_of_whole(file: File, header: list[str], rows: list[list[str]], group_by: str | None) -> Columns:
    """Find the columns of a table that is all in memory, whose first rows may be unlike the others."""
    # A row with an empty label may end after its first cell, however many such rows there are.
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    width = len(header) or max(lengths, key=lengths.__getitem__, default=1)
    chosen = random.Random(0).sample(range(len(rows)), min(len(rows), _SAMPLE_ROWS))
    columns = find_columns(file, header, [rows[index] for index in sorted(chosen)], group_by, width)
    constant = [
        column
        for column in range(width)
        if all(cells[column : column + 1] == rows[0][column : column + 1] for cells in rows)
    ]
    return replace(columns, constant=constant)


def _made_of_tags(labels: set[str]) -> set[str]:
    """Return the labels that look like several tags, such as `cat dog` beside `cat` and `dog`."""
    tags = {label: re.split(r"[\s,/+&]+", label) for label in labels}
    distinct = {tag for own in tags.values() for tag in own}
    has_many_combinations = len({*map(len, tags.values())}) > 3 and len(labels) > len(distinct)
    uses = Counter(tag.strip() for label in labels if "," in label for tag in label.split(","))
    recurring = sum(count > 1 for count in uses.values())
    share_tags = bool(uses) and 2 * recurring >= len(uses)  # as in cat,indoor
    return {
        label
        for label, own in tags.items()
        if len({*own}) > 1 and (has_many_combinations or share_tags or labels.issuperset(own))
    }
