"""Finding a set's files under the names that they really have."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

from lenet_cli.datasets.files import naming_failures
from lenet_cli.system.errors import LenetError

Part: TypeAlias = Literal["train", "test"]

PICTURE_SUFFIXES = {
    f".{name}"
    for name in ["png", "jpg", "jpeg", "pgm", "ppm", "pbm", "pnm", "bmp", "gif", "tif", "tiff", "webp"]
}
_SYNONYMS = {
    **dict.fromkeys(("t10k", "testing"), "test"),
    **dict.fromkeys(("x", "image", "imgs"), "images"),
    **dict.fromkeys(("y", "label", "target", "targets"), "labels"),
    "training": "train",
}
_IDX_NAME = re.compile(r"(.*)\b(train|test) (images|labels) idx")


def words(name: str) -> list[str]:
    """A name without its letter case, punctuation and `.gz`, and with one word for each meaning."""
    plain = re.sub(r"idx\d[-_.](ubyte|byte|short|int|float|double)$", "idx", name.lower().removesuffix(".gz"))
    return [_SYNONYMS.get(word, word) for word in re.split(r"[-_. ]+", plain)]


def natural(path: Path) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [*(int(piece) if place % 2 else piece for place, piece in enumerate(pieces)), -1, path.name]


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def names_images(path: Path, *other_endings: str) -> bool:
    """Whether the name is that of a table or an array, and not one of labels or answers."""
    name = words(path.name)
    is_data = name[-1] in ("csv", "tsv", "npy", "npz", *other_endings)
    return is_data and not {"labels", "submission"} & set(name)


def entries(folder: Path) -> list[Path]:
    """What is visible in `folder`, in natural order. Nothing, if it is no folder."""
    with naming_failures(folder):
        found = folder.iterdir() if folder.is_dir() else ()
        return sorted((path for path in found if not is_hidden(path)), key=natural)


def walk(folder: Path) -> tuple[list[Path], int]:
    """The visible files at any depth, in natural order, and how many hidden things were passed over."""
    with naming_failures(folder):
        visible = entries(folder)
        files, hidden = [], sum(1 for _ in folder.iterdir()) - len(visible)
        for path in visible:
            if not path.is_dir():
                files.append(path)
            elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):  # a loop
                inside, hidden_inside = walk(path)
                files += inside
                hidden += hidden_inside
        return files, hidden


def locate(path: Path) -> Path:
    """`path`, or what it has become: gzipped, respelled, or put into a folder of its own name."""
    with naming_failures(path):
        if not path.exists():
            path = _named(entries(path.parent), words(path.name)) or path
        path.stat()
        inside = _named(entries(path), words(path.name))
        return inside if inside and inside.is_file() else path


def has_idx_files(folder: Path) -> bool:
    """Whether any of the four standard files is there."""
    names = (_idx_name(path) for place in _idx_places(folder) for path in entries(place))
    return any(name and not name[1] for name in names)


def find_idx(folder: Path, part: Part, kind: str = "images", beside: Path | None = None) -> Path | None:
    """An IDX file of the standard set, or of the set that `beside` belongs to, such as emnist-letters."""
    sets: dict[str, Path] = {}
    for place in _idx_places(folder):
        for path in sorted(entries(place), key=_preference):
            if (name := _idx_name(path)) and name.group(2, 3) == (part, kind):
                sets.setdefault(name[1], path)
    if beside:
        name = _idx_name(beside)
        found = sets.get(name[1] if name else "")
    else:
        found = sets.get("") or _only(sets.values(), folder, part)
    return locate(found) if found else None


def find_part(folder: Path, part: Part) -> Path | None:
    """The images of a part that has its name: `train/`, `mnist_train.csv` or `x_train.npy`."""
    names = {path: words(path.name) for path in entries(folder)}
    # Unless it has folders inside, `train` is a class, next to `bus` and `car`.
    folders = [
        path for path, name in names.items() if name == [part] and any(map(Path.is_dir, entries(path)))
    ]
    files = [path for path in _data_files(folder) if part in names[path]]
    return _only(folders or files, folder, part)


def find_whole(folder: Path, part: Part) -> Path | None:
    """The one set in a folder that names no parts: an archive, the class folders, or a table."""
    files = [path for path in _data_files(folder) if part == "test" or "test" not in words(path.name)]
    archives = [path for path in files if words(path.name)[-1] == "npz"]
    inside = (path for child in entries(folder) if child.is_dir() for path in child.rglob("*"))
    if not archives and any(path.suffix.lower() in PICTURE_SUFFIXES for path in inside):
        return folder
    return _only(archives or files, folder, part)


def find_labels(images: Path) -> Path | None:
    """The file beside `images` that has the same name, with labels for images."""
    name = words(images.name)
    if "images" not in name:
        return None
    folder = images.parent.parent if words(images.parent.name) == name else images.parent
    found = _named(entries(folder), ["labels" if word == "images" else word for word in name])
    return locate(found) if found else None


def _idx_name(path: Path) -> re.Match[str] | None:
    return _IDX_NAME.fullmatch(" ".join(words(path.name)))


def _idx_places(folder: Path) -> list[Path]:
    """The folder, and torchvision's `MNIST/raw` inside it."""
    sets = [path for path in entries(folder) if path.name.lower().endswith("mnist") and path.is_dir()]
    if len(sets) > 1:
        sets = [path for path in sets if path.name.lower() == "mnist"]
    return [folder, *(path for top in (folder, *sets) for path in entries(top) if path.name.lower() == "raw")]


def _data_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_file() and names_images(path)]


def _preference(path: Path) -> tuple[bool, ...]:
    """Among spellings of one name, the one that lenet.cu would open comes first, and gzip last."""
    standard = re.fullmatch(r"(train|t10k)-[a-z]+-idx\d-ubyte", path.name) and path.is_file()
    return not standard, "t10k" not in path.name.lower(), path.suffix.lower() == ".gz"


def _named(paths: Iterable[Path], name: list[str]) -> Path | None:
    return min((path for path in paths if words(path.name) == name), key=_preference, default=None)


def _only(paths: Iterable[Path], folder: Path, part: Part) -> Path | None:
    names = {tuple(words(path.name)): path for path in sorted(paths, key=_preference, reverse=True)}
    if len(names) > 1:
        listed = ", ".join(sorted(path.name for path in names.values())[:8])
        raise LenetError(f"{folder} holds several sets ({listed}); choose one with --{part}_images")
    return next(iter(names.values()), None)
