"""Finding a file under any spelling of its name: gzipped, with other punctuation, or unpacked in a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from lenet_cli.data.files import File, entries
from lenet_cli.data.names import words


def files_in(folder: Path) -> list[File]:
    """Return what lies directly in a folder, including other folders."""
    return [File(folder / each.name) for each in entries(folder)]


def unwrapped(path: Path) -> Path:
    """Return the path, or the file inside it if unpacking has put that into a folder of its own name."""
    if path.is_dir():
        inside = find_by_words(files_in(path), words(path.name))
        if inside and not inside.path.is_dir():
            return inside.path
    return path


def find_by_words(files: Iterable[File], name_words: list[str]) -> File | None:
    """Return the file whose name consists of these words. Of several, return the preferred spelling."""
    wanted = "".join(name_words)
    if not wanted:
        return None
    matches = (file for file in files if "".join(words(file.name)) == wanted)
    return min(matches, key=spelling_rank, default=None)


def spelling_rank(file: File) -> tuple[int, ...]:
    """Return a sort key for the spellings of one name, which puts lenet.cu's first and gzip last."""
    is_standard = re.fullmatch(r"(train|t10k)-[a-z]+-idx\d-ubyte", file.name)
    name = file.name.lower()
    return len(file.path.parts), not is_standard, "t10k" not in name, name.endswith(".gz")
