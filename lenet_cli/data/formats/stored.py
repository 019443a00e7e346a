"""The result of reading one file, in any format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.files import File


class Stored(NamedTuple):
    """Images and labels as a file stores them, before they are checked and converted."""

    # An array of any numeric type, in a layout that `arrays.as_images` takes: (N, H, W), (N, H, W, C),
    # (N, C, H, W) or a flat square image in each row. Or else encoded pictures, such as PNG files.
    images: NDArray[Any] | list[File]
    labels: NDArray[Any] | None = None  # numbers, text or one-hot rows. None: the file has no labels.
    class_names: tuple[str, ...] | None = None  # the name of each label number, if the file has them
    kept: NDArray[np.intp] | None = None  # the indices of the images that `labels` belong to. None: all.
    groups: Sequence[str] = ()  # each image's cell in the column of --group_by, whether it is kept or not
