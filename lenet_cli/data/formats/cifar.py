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
    """Tell whether a file is a CIFAR batch. It has no header, so its name or its size has to show that."""
    return bool(re.fullmatch(r"(?i)(data_batch_\d+|test_batch)\.bin", file.name) or _label_bytes(file))


def _read(file: File, request: Request) -> Stored:
    label_bytes = _label_bytes(file)
    if not label_bytes:
        raise LenetError(
            f"{file} is truncated: its {file.size:,} bytes are no whole number of CIFAR's records; "
            "download it again",
            Exit.TRUNCATED,
        )
    record_bytes = label_bytes + _PIXELS
    count = file.size // record_bytes
    with open_data(file) as stream:
        records = read_values(stream, file, (count, record_bytes), np.dtype(np.uint8))
    images = records[:, label_bytes:].reshape(-1, 3, 32, 32)
    labels = records[:, label_bytes - 1].copy()  # the fine label, if there are two
    return Stored(images, labels)


def _label_bytes(file: File) -> int:
    """Return how many bytes of a record are labels: 1 in CIFAR-10, 2 in CIFAR-100, and 0 in other files."""
    if not file.name.lower().endswith(".bin") or not file.size:
        return 0
    return next((count for count in (1, 2) if file.size % (count + _PIXELS) == 0), 0)


READER = Reader(_read, class_lists=("batches.meta.txt", "fine_label_names.txt"), is_benchmark_format=True)
