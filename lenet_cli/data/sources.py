"""The flags that say where the data is and how to read it, and what a command needs of the data."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from lenet_cli.data.discovery.mnist_files import has_mnist
from lenet_cli.data.files import File
from lenet_cli.model.metadata import Fit, ModelMetadata
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.system.paths import user_path

PATH_FLAGS = ("train_images", "train_labels", "test_images", "test_labels", "data_dir")
_READING_FLAGS = "label_pattern", "label_column", "group_by", "exclude", "encoding", "class_names"
RECORDED_FLAGS = (
    *PATH_FLAGS,
    "dataset",
    *_READING_FLAGS,
)  # the flags that a network's metadata keeps as they are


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
    label_column: str | None = None
    group_by: str | None = None
    exclude: str | None = None
    encoding: str | None = None
    class_names: str | None = None
    pixel_max: int | None = None
    image_size: str | None = None
    fit: Fit | None = None

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        """Pick the data flags out of a run's flags."""
        return cls(**{each.name: flags.get(each.name) for each in fields(cls)})

    @property
    def paths(self) -> tuple[Path, ...]:
        """Return the paths that the flags name."""
        names = (getattr(self, each) for each in (*PATH_FLAGS, "class_names"))
        return tuple(user_path(name) for name in names if name)

    @property
    def has_data_flags(self) -> bool:
        """Tell whether any flag says where the data is."""
        return any(getattr(self, name) for name in (*PATH_FLAGS, "dataset"))


class Needs(NamedTuple):
    """Which splits a command needs, and how it can take their images. Other splits do not have to exist."""

    training: bool
    test: bool
    keeps_detail: bool = False  # whether pictures of no common size may keep more than lenet.cu's 28x28
    brightens: bool = False  # whether images that are nearly black may be scaled by their own white
    streams: bool = False  # whether the job takes a few images at a time, so that many may wait on disk


def parse_size(text: str | None) -> tuple[int, int] | None:
    """Return the height and the width that a checked `--image_size` gives."""
    if not text:
        return None
    height, _, width = text.partition("x")
    return int(height), int(width or height)


def requested_metadata(sources: Sources, known: ModelMetadata | None) -> ModelMetadata:
    """Apply `--image_size`, `--fit` and `--pixel_max` to a saved network's metadata, or to a blank one."""
    size = parse_size(sources.image_size)
    if known:
        _require_same_resizing(sources, known)
    height, width = size or (0, 0)  # 0 leaves a side, like the channels, to the images
    metadata = known or ModelMetadata((0, height, width))
    default_fit: Fit | None = "stretch" if size else None
    metadata = replace(metadata, fit=metadata.fit or sources.fit or default_fit)
    if white := sources.pixel_max:
        levels = (0, white) if white > 255 or metadata.levels else None
        metadata = replace(metadata, levels=levels, pixel_max=white)
    return metadata


def _require_same_resizing(sources: Sources, known: ModelMetadata) -> None:
    """Refuse another size or fit for a saved network, which then could not recognise its training images."""
    size = parse_size(sources.image_size)
    _, height, width = known.shape
    if size and size != (height, width):
        raise _contradiction("image_size", sources.image_size, f"{height}x{width}")
    fit = known.fit or "stretch"
    if sources.fit and sources.fit != fit:
        raise _contradiction("fit", sources.fit, fit)


def _contradiction(name: str, given: object, own: str) -> LenetError:
    return LenetError(
        f"{flag(name, given)} contradicts the saved network, whose images are resized as by "
        f"{flag(name, own)}; give that, or train a new network"
    )


def recorded_flags(sources: Sources) -> dict[str, str]:
    """Return the data flags that a network keeps in its metadata, to find its data again."""
    return {
        name: value
        for name, value in vars(with_absolute_paths(sources)).items()
        if value and name in RECORDED_FLAGS
    }


def with_absolute_paths(sources: Sources) -> Sources:
    """Return the flags with absolute paths, so that they name the same files from any working folder."""
    if names := class_list_file(sources.class_names):
        sources = replace(sources, class_names=str(names.path.absolute()))
    if not sources.has_data_flags and not has_mnist(Path()):
        return replace(sources, dataset="mnist")
    given = {each: getattr(sources, each) for each in PATH_FLAGS}
    paths = {each: user_path(name) for each, name in given.items() if name}
    # A path that is not here was found in --data_dir, or under a name of its kind.
    absolute: dict[str, Any] = {
        name: str(path.absolute()) for name, path in paths.items() if path.exists() or not sources.data_dir
    }
    if not (sources.data_dir or sources.dataset) and has_mnist(Path()):
        absolute["data_dir"] = str(Path.cwd())
    return replace(sources, **absolute)


@contextmanager
def as_test_data(applies: bool = True) -> Iterator[None]:
    """Give any `LenetError` in the block the exit code for bad test data, if `applies`."""
    try:
        yield
    except LenetError as error:
        raise LenetError(str(error), Exit.BAD_TEST_DATA if applies else error.exit_code) from None


def class_list_file(given: str | None) -> File | None:
    """Return the file that `--class_names` names, or None if the flag holds the names themselves."""
    return File(user_path(given)) if given and "," not in given and "\n" not in given else None
