"""What a folder holds, the flags that say how to read it, and what each would give."""

import fnmatch
import glob
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lenet_cli.data.files import File
from lenet_cli.data.formats.detection import is_picture
from lenet_cli.data.names import listed, natural
from lenet_cli.data.sources import Sources
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_GUESSES = r"(?:label|class)[_-]?([^_.]+)", r"^(\D+?)[._ (-]*\d", r"^([^_. -]+)", r"([^_. -]+)\.\w+$"
_MOST_LISTS = 20  # text files in one folder; more are notes on single pictures
_SAMPLE = 2000  # pictures that a guess is tried on


class Listing:
    """The files in a folder or an archive, sorted into kinds."""

    def __init__(self, root: Path, files: list[File], sources: Sources) -> None:
        self.root, self.sources = root, sources
        self.pictures, self.others, self.excluded = list[File](), list[File](), list[File]()
        globs = [f"*/{each.strip('/ ')}/*".casefold() for each in (sources.exclude or "").split(",") if each]
        for file in files:
            if any(fnmatch.fnmatchcase(f"/{'/'.join(file.parts)}/".casefold(), each) for each in globs):
                self.excluded.append(file)
            else:
                (self.pictures if is_picture(file) else self.others).append(file)
        if globs and not self.excluded:
            log.info("%s matches nothing in %s", flag("exclude", sources.exclude), root)
        tables = [file for file in self.others if file.suffix in ("csv", "tsv", "txt", "jsonl")]
        crowds = Counter(table.parts[:-1] for table in tables)
        self.tables = [table for table in tables if crowds[table.parts[:-1]] <= _MOST_LISTS]

    def excluding(self, names: Iterable[str]) -> str:
        return self.excluding_around([name] for name in names)

    def excluding_around(self, names: Iterable[Sequence[str]]) -> str:
        """Each is given in pieces, with anything between them."""
        globs = ["*".join(map(glob.escape, pieces)).replace(",", "?") for pieces in names]
        return flag("exclude", ",".join(filter(None, [self.sources.exclude, *globs])))


def labels_by(pattern: str, pictures: Iterable[File]) -> list[str | None]:
    """The first group that matches, or else the whole match. A pattern with a slash sees the path."""
    try:
        search = re.compile(pattern).search
    except (re.error, RecursionError, OverflowError) as error:
        raise LenetError(
            f"{flag('label_pattern')}: {pattern!r} is no regular expression ({error}); for cat.1.jpg, give "
            "'^([a-z]+)'"
        ) from None
    matches = (search("/".join(each.parts) if "/" in pattern else each.name) for each in pictures)
    return [match and next(filter(None, match.groups() or [match[0]]), None) for match in matches]


def giving(flags: str, labels: Iterable[object]) -> str:
    names = sorted({label for label in labels if isinstance(label, str)}, key=natural)
    return f"{flags} gives the classes {listed(names, 10)}"


def by_pattern(pattern: str, pictures: Sequence[File]) -> str:
    return giving(flag("label_pattern", pattern), labels_by(pattern, pictures))


def by_folders_like(name: str, pictures: Sequence[File]) -> str:
    depth = next((each.parts.index(name) for each in pictures if name in each.parts), 0)
    return by_pattern("^" + "[^/]+/" * depth + "([^/]+)/", pictures)


def by_names(pictures: Sequence[File]) -> str:
    """A pattern that labels nearly all of them with a few classes, if one is known."""
    sample = pictures[:: len(pictures) // _SAMPLE + 1]
    most = min(len(sample) / 3, 1.5 * math.sqrt(len(pictures)))
    for guess in _GUESSES:
        labels = labels_by(guess, sample)
        if labels.count(None) < len(labels) / 10 and 2 <= len(set(labels) - {None}) <= most:
            return by_pattern(guess, pictures)
    return f"{flag('label_pattern', 'REGEX')} takes each label from its file's name"
