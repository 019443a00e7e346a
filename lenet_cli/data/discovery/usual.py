"""Finding files under any spelling of their names, and MNIST's in their usual places."""

import re
from collections.abc import Iterable
from pathlib import Path

from lenet_cli.data.files import File, entries
from lenet_cli.data.names import words

_IDX_NAME = re.compile(r"(.*)\b(train|validation|test) (images|labels) idx")


def idx_set(name: str) -> str | None:
    """Return what comes before a name such as MNIST's, as `emnist letters ` does. Other names give None."""
    match = _IDX_NAME.fullmatch(" ".join(words(name)))
    return match[1] if match else None


def idx_files(folder: Path) -> list[File]:
    """Return the IDX files in a folder and in torchvision's `MNIST/raw`, without searching any further."""
    inside = [folder / each.name for each in entries(folder)]
    sets = [path for path in inside if path.name.lower().endswith("mnist") and path.is_dir()]
    sets = [path for path in sets if len(sets) == 1 or path.name.lower() == "mnist"]
    raw = [top / each.name for top in (folder, *sets) for each in entries(top) if each.name.lower() == "raw"]
    inside += [place / each.name for place in raw if place.is_dir() for each in entries(place)]
    return [File(itself(path)) for path in inside if idx_set(path.name) is not None]


def has_mnist(folder: Path) -> bool:
    return any(idx_set(file.name) == "" for file in idx_files(folder))


def files_in(folder: Path) -> list[File]:
    return [File(folder / each.name) for each in entries(folder)]


def itself(path: Path) -> Path:
    """Return the path, or the file inside it if unpacking has put that into a folder of its own name."""
    inside = same_name(files_in(path), words(path.name)) if path.is_dir() else None
    return inside.path if inside and not inside.path.is_dir() else path


def same_name(files: Iterable[File], name: list[str]) -> File | None:
    alike = (file for file in files if "".join(words(file.name)) == "".join(name) != "")
    return min(alike, key=preference, default=None)


def preference(file: File) -> tuple[int, ...]:
    """Return a sort key for the spellings of one name, which puts lenet.cu's first and gzip last."""
    is_standard = re.fullmatch(r"(train|t10k)-[a-z]+-idx\d-ubyte", file.name)
    name = file.name.lower()
    return len(file.path.parts), not is_standard, "t10k" not in name, name.endswith(".gz")
