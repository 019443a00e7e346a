"""The files in a folder or an archive, sorted into kinds."""

import fnmatch
import logging
from collections import Counter
from pathlib import Path

from lenet_cli.data.files import File
from lenet_cli.data.formats.registry import is_picture
from lenet_cli.data.sources import Sources
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_LIST_SUFFIXES = "csv", "tsv", "txt", "jsonl"
_MOST_LISTS = 20  # more text files than this in one folder are notes on single pictures


class Listing:
    """The files below `root`: those that `--exclude` leaves out, the pictures, and the others."""

    def __init__(self, root: Path, files: list[File], sources: Sources) -> None:
        self.root = root
        self.sources = sources
        self.excluded: list[File] = []
        self.pictures: list[File] = []
        self.others: list[File] = []

        names = filter(None, (sources.exclude or "").split(","))
        globs = [f"*/{name.strip('/ ')}/*".casefold() for name in names]
        for file in files:
            if globs and _matches(file, globs):
                self.excluded.append(file)
            elif is_picture(file):
                self.pictures.append(file)
            else:
                self.others.append(file)
        if globs and not self.excluded:
            log.info("%s matches nothing in %s", flag("exclude", sources.exclude), root)

        texts = [file for file in self.others if file.suffix in _LIST_SUFFIXES]
        in_folder = Counter(file.parts[:-1] for file in texts)
        # The other files that may be lists of pictures.
        self.tables = [file for file in texts if in_folder[file.parts[:-1]] <= _MOST_LISTS]


def _matches(file: File, globs: list[str]) -> bool:
    """Tell whether any of the globs matches a file's path, in any letter case."""
    path = f"/{'/'.join(file.parts)}/".casefold()
    return any(fnmatch.fnmatchcase(path, glob) for glob in globs)
