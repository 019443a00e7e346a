"""What a reader gives."""

from typing import NamedTuple

from lenet_cli.data.files import File
from lenet_cli.system.arrays import Array


class Stored(NamedTuple):
    images: Array | list[File]  # as they are stored: an array of any layout, or encoded pictures
    labels: Array = None
    class_names: tuple[str, ...] | None = None  # of numbered labels
    kept: Array = None  # the places of the images that `labels` belong to, if some may have been left out
    groups: Array = None  # the cells of --group_by's column, for all the images
