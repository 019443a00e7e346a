"""The columns that give an image its label and its split, in any kind of table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lenet_cli.data.files import File
from lenet_cli.data.formats.rows import number_in, require_decoded
from lenet_cli.data.limits import NO_LABEL, SEVERAL_LABELS, SkipReason, leave_out
from lenet_cli.data.names import SPLITS, Split, folded, is_number, listed, natural, split_of, words
from lenet_cli.model.metadata import MAX_CLASSES
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

LABEL_NAMES = {"label", "labels", "class", "target", "digit", "category", "y"}
ROW_NAMES = {"", "id", "imageid", "image_id", "index", "unnamed: 0", "file", "filename"}
_LABEL_WORDS = {"labels", "class", "category", "species", "breed", "diagnosis", "dx"}
_SPLIT_NAMES = {"usage", "split", "set", "subset", "partition"}
_MISSING = {"", "?", "n/a", "#n/a", "nan", "null", "[]"}
_NO_NUMBER = SkipReason(
    "whose label is no class number", f"give whole numbers from 0 to {MAX_CLASSES - 1:,}, or names"
)
_MAX_TEXT = 200  # characters of a label


@dataclass(frozen=True)
class Columns:
    file: File
    header: list[str]  # empty if there is none
    width: int
    sample: list[list[str]]  # the first rows
    split: int | None
    labels: Sequence[int] = ()  # one column, or one for each class of one-hot labels
    is_asked: bool = False  # whether the user has named that column
    group: int | None = None

    def title(self, column: int) -> str:
        return f"column {column + 1:,}" + (f" ({self.header[column][:40]!r})" if self.header else "")

    def padded(self, cells: list[str]) -> list[str]:
        return cells + [""] * (self.width - len(cells))

    def values(self, column: int) -> list[str]:
        return [cells[column] for cells in self.sample]

    def others(self, *taken: int) -> list[int]:
        """Without the split, the group, and those that name rows."""
        titles = [name.lower() for name in self.header] or ["column"] * self.width
        return [
            place
            for place, name in enumerate(titles)
            if place not in (*taken, self.split, self.group) and name not in ROW_NAMES
        ]

    def asked(self, name: str | None) -> int | None:
        """The column that a flag names, by its title or else by its number from 1."""
        titles = [folded(title) for title in self.header]
        if name and folded(name) in titles:
            return titles.index(folded(name))
        return int(name) - 1 if name and is_number(name) and 0 < int(name) <= self.width else None

    def with_labels(self, candidates: list[int], asked: str | None, classes: Collection[str] = ()) -> Self:
        """Where `classes` are known already, a column is the label only if its name or its values say so."""
        if asked:
            column = self.asked(asked)
            return self if column is None else replace(self, labels=[column], is_asked=True)
        rest, known = [each for each in candidates if any(self.values(each))], {*map(folded, classes)}
        titles = self.header or [""] * self.width
        exact = {titles[each].lower() for each in rest} & LABEL_NAMES - {"y"}
        for found in (
            [
                each
                for each in rest
                if sum(folded(cell) in known for cell in self.values(each)) > 0.9 * len(self.sample)
            ][:1],
            [each for each in rest if titles[each].lower().rstrip("_123456789") in exact],
            [each for each in rest if titles[each].lower() in _LABEL_WORDS],
            [
                each
                for each in rest
                if _LABEL_WORDS.intersection(words(re.sub(r"(?i)(?<![a-z])y(?![a-z])", "", titles[each])))
                and not self.one_hot(rest)
            ],
        ):
            if found:
                return self._one_of(found)
        if hot := self.one_hot(rest):
            return replace(self, labels=hot)
        is_expected = not classes or ("labels" in words(self.file.name) and len(rest) == 1)
        return self._one_of(rest) if rest and is_expected else self

    def one_hot(self, candidates: Sequence[int]) -> list[int]:
        """Those that hold only 0 and 1, if there are several. A bad row is named later."""
        bits = [
            each
            for each in candidates
            if sum(number_in(cell or "0") not in (0, 1) for cell in self.values(each))
            <= (len(self.sample) + 8) // 10
        ]
        return bits if len(bits) > 1 else []

    def unclear(self, candidates: list[int]) -> LenetError:
        """Columns in which hardly a value recurs are not offered, unless there are no others."""
        names = {each: sorted({*self.values(each)}, key=natural) for each in candidates}
        likely = [each for each in candidates if 1 < len(names[each]) <= len(self.sample) / 2] or candidates
        readings = [
            f"{flag('label_column', self.header[each] if self.header else each + 1)} "
            f"gives {listed(names[each], 4)}"
            for each in (likely if candidates[2:] else candidates)[:6]
        ]
        return LenetError(
            f"{self.file}: it is not clear which column is the label, so name it: {'; '.join(readings)}"
        )

    def label(self, cells: list[str]) -> str | SkipReason:
        """A one-hot row gives the name of the column that holds 1, or its number among them."""
        if len(self.labels) > 1:
            values = [number_in(cells[each]) or 0 for each in self.labels]
            if values.count(0) != len(values) - 1 or 1 not in values:
                return SEVERAL_LABELS if values.count(0) < len(values) - 1 else NO_LABEL
            name = self.header[self.labels[values.index(1)]] if self.header else ""
            text = str(values.index(1)) if re.fullmatch(r"(?i)((label|class|y)?\W?_?\d+)?", name) else name
        elif len(cells) > self.width:  # a label with a separator in it, and no quotes
            return SEVERAL_LABELS
        elif not self.labels or (text := cells[self.labels[0]].strip()).lower() in _MISSING:
            return NO_LABEL
        elif is_number(text):
            return text
        elif (number := number_in(text)) is not None and number % 1 == 0:
            text = str(int(number))  # a spreadsheet's 3.0
        return require_decoded(self.file, re.sub(r"^\[['\"]?([^,]*?)['\"]?\]$", r"\1", text[:_MAX_TEXT]))

    def settled(self, labels: list[str | SkipReason]) -> list[str | SkipReason]:
        """A cell holds several tags if it is written as a list, or is made of other labels."""
        tags = {each: re.split(r"[\s,/+&]+", each) for each in {*labels} if isinstance(each, str)}
        are_mixed = len({*map(len, tags.values())}) > 3 and len(tags) > len(
            {tag for each in tags.values() for tag in each}
        )
        owners = Counter(tag.strip() for each in tags if "," in each for tag in each.split(","))
        are_mixed |= 2 * sum(count > 1 for count in owners.values()) >= len(owners) > 0  # as in cat,indoor
        several = {
            label
            for label, pieces in tags.items()
            if re.search(r".[;|].|^\[.*,.*\]$", label)
            or (
                not self.is_asked
                and len({*pieces}) > 1
                and (are_mixed or all(map(tags.__contains__, pieces)))
            )
        }
        column = self.header[self.labels[0]] if self.header and self.labels else sum(self.labels) + 1
        odd = SEVERAL_LABELS
        if not any(re.search(r"[;|[]", label) for label in several):
            odd = odd._replace(
                cure=f"{odd.cure}; {flag('label_column', column)} takes each cell for one class"
            )
        return [odd if label in several else label for label in labels]

    def as_array(
        self, labels: list[str | SkipReason], numbers: Sequence[int]
    ) -> tuple[Array | None, Array | None]:
        """Numbers or names for the rows with these numbers, and the places of the kept ones."""
        if all(label in (NO_LABEL, "-1") for label in labels):  # Hugging Face marks an image with none by -1
            return None, None
        counts = Counter(labels := self.settled(labels))
        texts = [each for each in counts if isinstance(each, str)]
        names = [each for each in texts if number_in(each) is None]
        # Among numbers, text that never recurs is a slip of the pen.
        if are_numbers := len(names) < len(texts) and all(counts[each] == 1 for each in names):
            wrong = {each for each in texts if not (is_number(each) and int(each) < MAX_CLASSES)}
            labels = [_NO_NUMBER if label in wrong else label for label in labels]
        odd = [
            (label, f"row {row:,}")
            for label, row in zip(labels, numbers, strict=True)
            if isinstance(label, SkipReason)
        ]
        leave_out(self.file, len(labels), odd)
        kept = [place for place, label in enumerate(labels) if isinstance(label, str)]
        return np.array([labels[place] for place in kept], np.int32 if are_numbers else str), np.array(kept)

    def group_of(self, cells: list[str]) -> str:
        cell = "" if self.group is None else cells[self.group].strip()
        return "" if cell.lower() in _MISSING else cell

    def split_of(self, number: int, cells: list[str]) -> Split | None:
        """True and false are of fastai's `is_valid`. Competitors tune on the public test set."""
        if self.split is None:
            return None
        if (said := words(cell := cells[self.split])) in (["true"], ["1"], ["public", "test"]):
            return "validation"
        if split := "train" if said in (["false"], ["0"]) else split_of(cell):
            return split
        raise LenetError(
            f"{self.file}: row {number:,}, {self.title(self.split)} holds {cell[:40]!r}; "
            "give train, val or test"
        )

    def _one_of(self, candidates: list[int]) -> Self:
        """Columns that say the same, as a class's number and its name do, are one."""
        readings = {(*map(cells.index, cells),) for cells in map(self.values, candidates)}
        if len(readings) > 1 or (candidates[1:] and readings == {(*range(len(self.sample)),)}):
            raise self.unclear(candidates)
        return replace(self, labels=candidates[:1])


def find_columns(
    file: File, header: list[str], sample: list[list[str]], group_by: str | None, width: int = 0
) -> Columns:
    """With the split's: one that is called so, or that holds nothing but the names of splits."""
    width = width or len(header) or Counter(map(len, sample)).most_common(1)[0][0]
    columns = Columns(file, header, width, [cells + [""] * (width - len(cells)) for cells in sample], None)
    columns = replace(columns, group=columns.asked(group_by))
    for column, name in enumerate(map(str.lower, header)):
        if name == "is_valid" or (name in _SPLIT_NAMES and any(map(split_of, columns.values(column)))):
            return replace(columns, split=column)
        if name not in LABEL_NAMES and all(
            " ".join(words(cell)) in SPLITS for cell in columns.values(column)
        ):
            return replace(columns, split=column)
    return columns
