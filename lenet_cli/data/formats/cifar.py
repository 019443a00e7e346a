"""CIFAR's binary batches. A record is a label, or a coarse and a fine one, and three planes of 32x32."""

import re

import numpy as np

from lenet_cli.data.files import File, open_data
from lenet_cli.data.limits import read_values
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import Exit, LenetError

CLASS_LISTS = ("batches.meta.txt", "fine_label_names.txt")
_PIXELS = 3 * 32 * 32


def is_cifar(file: File) -> bool:
    """There is no header, so the name or the size has to tell."""
    return bool(re.fullmatch(r"(?i)(data_batch_\d+|test_batch)\.bin", file.name) or _label_bytes(file))


def read_cifar(file: File) -> tuple[Array, Array]:
    if not (labels := _label_bytes(file)):
        raise LenetError(
            f"{file} is truncated: its {file.size:,} bytes are no whole number of CIFAR's records; "
            "download it again",
            Exit.TRUNCATED,
        )
    width = labels + _PIXELS
    with open_data(file) as stream:
        records = read_values(stream, file, (file.size // width, width), np.dtype(np.uint8))
    return records[:, labels:].reshape(-1, 3, 32, 32), records[:, labels - 1].copy()


def _label_bytes(file: File) -> int:
    if not file.name.lower().endswith(".bin") or not file.size:
        return 0
    return next((count for count in (1, 2) if file.size % (count + _PIXELS) == 0), 0)
