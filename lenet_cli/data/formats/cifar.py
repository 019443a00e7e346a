"""CIFAR's binary batches. A record is a label, or a coarse and a fine one, and three planes of 32x32."""

import re

import numpy as np

from lenet_cli.data.files import File, open_data
from lenet_cli.data.formats.reader import Reader, Request
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import read_values
from lenet_cli.system.errors import Exit, LenetError

_PIXELS = 3 * 32 * 32


def is_cifar(file: File) -> bool:
    """There is no header, so the name or the size has to tell."""
    return bool(re.fullmatch(r"(?i)(data_batch_\d+|test_batch)\.bin", file.name) or _label_bytes(file))


def _read(file: File, request: Request) -> Stored:
    labels = _label_bytes(file)
    if not labels:
        raise LenetError(
            f"{file} is truncated: its {file.size:,} bytes are no whole number of CIFAR's records; "
            "download it again",
            Exit.TRUNCATED,
        )
    width = labels + _PIXELS
    with open_data(file) as stream:
        records = read_values(stream, file, (file.size // width, width), np.dtype(np.uint8))
    return Stored(records[:, labels:].reshape(-1, 3, 32, 32), records[:, labels - 1].copy())


def _label_bytes(file: File) -> int:
    if not file.name.lower().endswith(".bin") or not file.size:
        return 0
    return next((count for count in (1, 2) if file.size % (count + _PIXELS) == 0), 0)


READER = Reader(_read, class_lists=("batches.meta.txt", "fine_label_names.txt"), is_verbatim=True)
