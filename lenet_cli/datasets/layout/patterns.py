"""Labels in the names of pictures: `--label_pattern`, and guessing one to suggest."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.names import listed, natural
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_GUESSES = (
    r"(?:label|class)[_-]?([^_.]+)",
    r"^(\D+?)[._ (-]*\d",
    r"^([^_. -]+)",
    r"([^_. -]+)\.\w+$",
)
_SAMPLE = 2000  # pictures that a guess is tried on


class Hints(NamedTuple):
    """What is known of the classes before any folder is looked at."""

    pattern: re.Pattern[str] | None = None
    classes: frozenset[str] = frozenset()  # of the network, if there is one


def compile_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('label_pattern')}: {text!r} is no regular expression ({error}); for cat.1.jpg, give "
            "'^([a-z]+)'"
        ) from None


def label_by(pattern: re.Pattern[str], picture: Entry, root: Entry) -> str | None:
    """The first group that matches, or else the whole match. A pattern with a slash sees the path."""
    text = picture.path.relative_to(root.path).as_posix() if "/" in pattern.pattern else picture.name
    match = pattern.search(text)
    return match and next(filter(None, match.groups() or [match[0]]), None)


def reading(pattern: str, pictures: Sequence[Entry], root: Entry) -> str:
    """A flag to copy, and the classes that it gives."""
    labels = {label_by(re.compile(pattern), picture, root) for picture in pictures}
    names = sorted(filter(None, labels), key=natural)
    return f"{flag('label_pattern', pattern)} gives the classes {listed(names, 10)}"


def suggest_pattern(pictures: Sequence[Entry], root: Entry) -> str:
    sample = pictures[:: len(pictures) // _SAMPLE + 1]
    for guess in _GUESSES:
        labels = [label_by(re.compile(guess), picture, root) for picture in sample]
        if labels.count(None) < len(labels) / 10 and 2 <= len(set(labels) - {None}) <= len(labels) / 3:
            return reading(guess, pictures, root)
    return f"{flag('label_pattern', 'REGEX')} takes each label from its file's name"


def folder_reading(name: str, pictures: Sequence[Entry], root: Entry) -> str:
    """The reading in which the folders at the depth of `name` are the classes."""
    paths = (picture.path.relative_to(root.path).parts for picture in pictures)
    depth = next((parts.index(name) for parts in paths if name in parts), 0)
    return reading("^" + "[^/]+/" * depth + "([^/]+)/", pictures, root)
