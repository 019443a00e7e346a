"""The names of numbered classes: in `--class_names`, or in a file with a line for each."""

import itertools
import re
from collections import Counter

from lenet_cli.data.files import File
from lenet_cli.data.formats.columns import ROW_NAMES
from lenet_cli.data.formats.rows import open_rows, require_decoded
from lenet_cli.data.names import words
from lenet_cli.data.sources import class_list_file
from lenet_cli.model.metadata import MAX_CLASSES
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_WHOLE = re.compile(r"(\d{1,9})([.,]0*|:)?")
_MAX_NAME = 200  # characters


def parse_class_names(given: str, encoding: str | None = None) -> tuple[str, ...]:
    file = class_list_file(given)
    if file:
        try:
            return read_class_list(file, encoding)
        except LenetError as error:
            raise LenetError(
                f"{flag('class_names')} takes names such as cat,dog or a file: {error}"
            ) from None
    return _checked(given.split("\n" if "\n" in given else ","), flag("class_names"))


def read_class_list(file: File, encoding: str | None = None) -> tuple[str, ...]:
    """Read a name on each line, or a table of numbers and names. EMNIST's mapping gives character codes."""
    with open_rows(file, encoding) as (mark, lines):
        rows = [row for row in itertools.islice(lines, 2 * MAX_CLASSES) if not re.match(r"#\s", row.text)]
    whole = [require_decoded(file, row.text.replace("\t", mark)) for row in rows]
    if len(rows) == 1:
        return _checked(whole[0].split(",") if mark == " " else rows[0].cells, file)
    pairs = [pair for row in rows if (pair := _number_and_name(row.cells, mark))]
    if len(pairs) < max(2, len(rows) / 2):
        if whole[:1] and whole[0].lower() in ROW_NAMES and all(map(_WHOLE.fullmatch, whole[1:])):
            raise LenetError(f"{file} has a title and numbers, and no names; add a name after each number")
        return _checked(whole, file)
    names = {number: require_decoded(file, name) for number, name in pairs}
    if len(names) < len(pairs) or max(names) >= MAX_CLASSES:
        raise LenetError(f"{file}: a class's number is repeated or past {MAX_CLASSES - 1:,}; correct it")
    codes = [name.split(" ")[0] for name in names.values()]
    if "mapping" in words(file.name) and all(re.fullmatch(r"\d{2,4}", code) for code in codes):
        names = {number: chr(int(code)) for number, code in zip(names, codes, strict=True)}
    names = dict(zip(names, _checked(list(names.values()), file), strict=True))
    return tuple(names.get(number, "") for number in range(max(names) + 1))


def _number_and_name(cells: list[str], mark: str) -> tuple[int, str] | None:
    for place, cell in enumerate(cells[:2]):
        if (match := _WHOLE.fullmatch(cell)) and (others := cells[:place] + cells[place + 1 :]):
            return int(match[1]), " ".join(others) if mark == " " else others[0]
    return None


def _checked(lines: list[str], source: object) -> tuple[str, ...]:
    names = [
        re.sub(r'^"(.*)"$', r"\1", line.strip()).encode(errors="backslashreplace").decode() for line in lines
    ]
    if not 2 <= len(names) <= MAX_CLASSES or not all(0 < len(name) <= _MAX_NAME for name in names):
        raise LenetError(f"{source}: give 2 to {MAX_CLASSES:,} class names of 1 to {_MAX_NAME} characters")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise LenetError(f"{source}: {name!r} names {count} classes; give each a name of its own")
    return tuple(names)
