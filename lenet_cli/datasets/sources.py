"""The data flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from lenet_cli.datasets.entries import Entry
from lenet_cli.datasets.layout.files import (
    idx_files,
    idx_set,
)
from lenet_cli.model.record import Fit
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path

_PATHS = ("train_images", "train_labels", "test_images", "test_labels", "data_dir")


@dataclass(frozen=True)
class Sources:
    """The data flags. None means that a flag was not given."""

    train_images: str | None = None
    train_labels: str | None = None
    test_images: str | None = None
    test_labels: str | None = None
    data_dir: str | None = None
    dataset: str | None = None
    label_pattern: str | None = None
    class_names: str | None = None
    pixel_max: int | None = None
    image_size: str | None = None
    fit: Fit | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(user_path(name) for flag in (*_PATHS, "class_names") if (name := getattr(self, flag)))

    @property
    def name_data(self) -> bool:
        return any(getattr(self, flag) for flag in (*_PATHS, "dataset"))


class Needs(NamedTuple):
    """Only what is needed has to exist."""

    training: bool
    test: bool


def pinned(sources: Sources) -> Sources:
    """Flags that name the same files from any working folder."""
    from lenet_cli.datasets.formats.class_lists import class_list_file

    if names := class_list_file(sources.class_names):
        sources = replace(sources, class_names=str(names.path.absolute()))
    if not sources.name_data and not has_mnist(Entry.at(Path())):
        return replace(sources, dataset="mnist")
    paths = {flag: user_path(name) for flag in _PATHS if (name := getattr(sources, flag))}
    # A path that is not here was found in --data_dir, or under a name of its kind.
    absolute: dict[str, Any] = {
        flag: str(path.absolute()) for flag, path in paths.items() if path.exists() or not sources.data_dir
    }
    if not (sources.data_dir or sources.dataset) and has_mnist(Entry.at(Path())):
        absolute["data_dir"] = str(Path.cwd())
    return replace(sources, **absolute)


@contextmanager
def as_test_data(applies: bool = True) -> Iterator[None]:
    try:
        yield
    except LenetError as error:
        raise LenetError(str(error), Exit.BAD_TEST_DATA if applies else error.exit_code) from None


def has_mnist(folder: Entry) -> bool:
    return any(idx_set(file) == "" for file in idx_files(folder))
