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

_WHOLE_NUMBER = re.compile(r"(\d{1,9})([.,]0*|:)?")
_COMMENT = re.compile(r"#\s")
_MAX_NAME = 200  # characters


def parse_class_names(given: str, encoding: str | None = None) -> tuple[str, ...]:
    """Return the names that `--class_names` gives, either directly or in the file that it names."""
    file = class_list_file(given)
    if file:
        try:
            return read_class_list(file, encoding)
        except LenetError as error:
            raise LenetError(
                f"{flag('class_names')} takes names such as cat,dog or a file: {error}"
            ) from None
    separator = "\n" if "\n" in given else ","
    return _checked(given.split(separator), flag("class_names"))


def read_class_list(file: File, encoding: str | None = None) -> tuple[str, ...]:
    """Read class names from a file that has a name on each line, or a table of numbers and names."""
    with open_rows(file, encoding) as (separator, all_rows):
        rows = [row for row in itertools.islice(all_rows, 2 * MAX_CLASSES) if not _COMMENT.match(row.text)]
    lines = [require_decoded(file, row.text.replace("\t", separator)) for row in rows]
    if len(rows) == 1:
        return _checked(lines[0].split(",") if separator == " " else rows[0].cells, file)
    parsed = (_number_and_name(row.cells, separator) for row in rows)
    pairs = [pair for pair in parsed if pair]
    if len(pairs) >= max(2, len(rows) / 2):
        return _names_by_number(file, pairs)
    if lines and lines[0].lower() in ROW_NAMES and all(map(_WHOLE_NUMBER.fullmatch, lines[1:])):
        raise LenetError(f"{file} has a title and numbers, and no names; add a name after each number")
    return _checked(lines, file)


def _names_by_number(file: File, pairs: list[tuple[int, str]]) -> tuple[str, ...]:
    """Return a name for each number from 0 to the largest. A number that is not listed gets an empty name."""
    names = {number: require_decoded(file, name) for number, name in pairs}
    if len(names) < len(pairs) or max(names) >= MAX_CLASSES:
        raise LenetError(f"{file}: a class's number is repeated or past {MAX_CLASSES - 1:,}; correct it")
    # EMNIST's mapping files give character codes instead of names.
    codes = [name.split(" ")[0] for name in names.values()]
    if "mapping" in words(file.name) and all(re.fullmatch(r"\d{2,4}", code) for code in codes):
        names = {number: chr(int(code)) for number, code in zip(names, codes, strict=True)}
    checked = _checked(list(names.values()), file)
    names = dict(zip(names, checked, strict=True))
    return tuple(names.get(number, "") for number in range(max(names) + 1))


def _number_and_name(cells: list[str], separator: str) -> tuple[int, str] | None:
    """Return the class number in a row's first or second cell and the name beside it, if it has both."""
    for index, cell in enumerate(cells[:2]):
        match = _WHOLE_NUMBER.fullmatch(cell)
        others = cells[:index] + cells[index + 1 :]
        if match and others:
            name = " ".join(others) if separator == " " else others[0]
            return int(match[1]), name
    return None


def _checked(lines: list[str], source: object) -> tuple[str, ...]:
    """Return the names without quotes. Refuse too few or too many, and empty, long or repeated ones."""
    unquoted = [re.sub(r'^"(.*)"$', r"\1", line.strip()) for line in lines]
    names = [name.encode(errors="backslashreplace").decode() for name in unquoted]
    if not 2 <= len(names) <= MAX_CLASSES or not all(0 < len(name) <= _MAX_NAME for name in names):
        raise LenetError(f"{source}: give 2 to {MAX_CLASSES:,} class names of 1 to {_MAX_NAME} characters")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise LenetError(f"{source}: {name!r} names {count} classes; give each a name of its own")
    return tuple(names)
