"""Which columns of a table hold the pixels, the label and the split."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from lenet_cli.datasets.arrays import is_image_size, is_square
from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.formats.table_rows import (
    NUMBER,
    Row,
    cells_of,
    filled,
    find_delimiter,
    number_in,
    padded,
)
from lenet_cli.datasets.names import SPLITS, Split, listed, split_of, words
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

LABEL_NAMES = ("label", "labels", "class", "target", "digit", "category", "y")
SPLIT_NAMES = ("usage", "split", "set", "subset", "partition")
_SPLIT_CELLS = [[split] for split in SPLITS]
ROW_NAMES = ("", "id", "imageid", "image_id", "index", "unnamed: 0", "file", "filename")
_FEW_PIXELS = 64  # a table this narrow may well be something else


@dataclass(frozen=True)
class Columns:
    delimiter: str
    width: int
    header: list[str]  # empty if there is none
    pixels: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)  # one column, or one for each class of one-hot labels
    split: int | None = None
    guessed: bool = False  # whether the label is only assumed to be first, and may be last
    signed: bool = False  # whether the pixels run from -1 to 1

    def title(self, column: int) -> str:
        return f"column {column + 1:,}" + (f" ({self.header[column][:40]!r})" if self.header else "")


def find_columns(file: Entry, head: list[Row]) -> tuple[Columns, int]:
    """The columns of a table of pixels, and how many of its rows are titles and header."""
    delimiter = find_delimiter(head)
    table = [filled(cells_of(file, row, delimiter)) for row in head]
    widest = max(map(len, table), default=0)
    first = next((place for place, cells in enumerate(table) if _is_data(cells, widest)), None)
    if first is None:
        raise LenetError(
            f"{file} has no rows of numbers at its start; give a table with an image's pixels in each row, "
            "or one that lists pictures by their file names"
        )
    width = Counter(map(len, table[first:])).most_common(1)[0][0]
    above = [cells for cells in table[:first] if 2 * len(cells) > width]
    header = [name.lstrip("# ") for name in max(above, key=lambda cells: len(set(cells)), default=[])]
    if header and len(header) < width:
        raise LenetError(
            f"{file}: the header has {len(header):,} cells and row {head[first][0]:,} has {width:,}; "
            "give every column a name"
        )
    width = max(width, len(header))
    body = [padded(cells, width) for cells in table[first:]]
    columns = _assign(file, Columns(delimiter, width, header), body)
    if _is_list_of_pictures(columns, body):
        raise LenetError(
            f"{file} is a list of pictures or other records ({listed(header)}), not a table of pixels; to "
            "learn from pictures, give it a column of their file names and one called 'label', or name their "
            f"folder with {flag('data_dir')} and find the labels in their names with {flag('label_pattern')}"
        )
    if not is_image_size(len(columns.pixels)) and (columns.pixels or not columns.labels):
        raise LenetError(
            f"{file}: row {head[first][0]:,} has {width:,} cells, which is not a label and a square image "
            "(785 for 28x28); remove other columns, or save other shapes as .npz"
        )
    values = [number_in(cells[column]) or 0 for cells in body for column in columns.pixels[1:-1]]
    return replace(columns, signed=-1 <= min(values, default=0) < 0 and max(values) <= 1), first


def is_one_hot(body: list[list[str]], columns: list[int]) -> bool:
    """In most rows, so that a bad row is named later."""
    expected = [0] * (len(columns) - 1) + [1]
    rows = (sorted(_or_nan(number_in(cells[column])) for column in columns) for cells in body)
    return len(columns) > 1 and 2 * sum(row == expected for row in rows) > len(body)


def one_hot_among(body: list[list[str]], columns: list[int]) -> list[int]:
    """Those of them that together are a one-hot label, if any."""
    bits = [
        column
        for column in columns
        if 2 * sum(number_in(cells[column]) in (0, 1) for cells in body) > len(body)
    ]
    return bits if is_one_hot(body, bits) else []


def unclear_label(file: Entry, columns: Columns, candidates: list[int]) -> LenetError:
    titles = listed([columns.title(column) for column in candidates])
    return LenetError(
        f"{file}: any of {titles} could be the label; call that column 'label' in the first row"
    )


def split_column(names: list[str], body: list[list[str]]) -> int | None:
    """One that is called so, or that holds nothing but the names of splits."""
    for column, name in enumerate(names):
        if name == "is_valid" or (name in SPLIT_NAMES and any(split_of(cells[column]) for cells in body)):
            return column
    unnamed = (column for column, name in enumerate(names) if name not in LABEL_NAMES)
    return next((c for c in unnamed if all(words(cells[c]) in _SPLIT_CELLS for cells in body)), None)


def split_in(cell: str) -> Split | None:
    """True and false are of fastai's `is_valid`. Competitors tune on the public test set."""
    said = words(cell)
    if said in (["true"], ["1"], ["public", "test"]):
        return "validation"
    return "train" if said in (["false"], ["0"]) else split_of(cell)


def _assign(file: Entry, columns: Columns, body: list[list[str]]) -> Columns:
    names = [name.lower() for name in columns.header]
    split = split_column(names, body)
    label = [names.index(name) for name in LABEL_NAMES if name in names][:1]
    ignored = {split, *label, *(column for column, name in enumerate(names) if name in ROW_NAMES)}
    rest = [column for column in range(columns.width) if column not in ignored]
    columns = replace(columns, split=split, labels=label, pixels=rest)

    numbered = _numbered_pixels(names, rest)
    others = sorted(set(rest) - set(numbered))
    if len(numbered) > len(others):
        labels = label or one_hot_among(body, others) or others
        if labels == others and len(others) > 1 and not is_one_hot(body, others):
            raise unclear_label(file, columns, others)
        return replace(columns, pixels=numbered, labels=labels)
    if label or (len(rest) > 1 and is_image_size(len(rest))):
        return columns
    if len(rest) > 1 and not is_image_size(len(rest) - 1):
        side = math.isqrt(len(rest))
        sizes = {side**2, (side - 1) ** 2, (side - 2) ** 2, 3 * math.isqrt(len(rest) // 3) ** 2}
        for size in filter(is_image_size, sorted(sizes, reverse=True)):
            for pixels, labels in ((rest[:size], rest[size:]), (rest[-size:], rest[:-size])):
                if is_one_hot(body, labels):
                    return replace(columns, pixels=pixels, labels=labels)
    return replace(columns, pixels=rest[1:], labels=rest[:1], guessed=len(rest) > 1)


def _numbered_pixels(names: list[str], rest: list[int]) -> list[int]:
    """Names that differ only in their numbers, such as pixel0 to pixel783, say which the pixels are."""
    stems = {column: re.sub(r"\d+", "0", names[column]) for column in rest if names}
    stem = max(Counter(stems.values()).most_common(1), default=("",))[0]
    numbered = [column for column in stems if stems[column] == stem and "0" in stem]
    if stem.count("0") == 1:
        numbered.sort(key=lambda column: float(re.sub(r"\D", "", names[column])))
    return numbered if is_image_size(len(numbered)) else []


def _is_list_of_pictures(columns: Columns, body: list[list[str]]) -> bool:
    pixels = columns.pixels
    names = [columns.header[column] for column in pixels if columns.header]
    if not 0 < len(names) < _FEW_PIXELS or all(re.search(r"\d", name) for name in names):
        return False
    has_text = any(number_in(body[0][column]) is None for column in pixels)
    return has_text or not is_square(len(pixels)) or any("id" in words(name) for name in names)


def _is_data(cells: list[str], widest: int) -> bool:
    """Mostly numbers, so that a bad cell does not pass a row off as the header, and not 0, 1, 2, ..."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    counting = any(numbers == [str(start + i) for i in range(len(numbers))] for start in (0, 1))
    if counting and len(numbers) > 3:
        return False
    return len(numbers) > 3 or len(numbers) == widest > 0


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number
