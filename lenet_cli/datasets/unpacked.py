"""An unpacked copy of the bundled training images. Unpacking them is a tenth of the shortest run."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lenet_cli.datasets.downloads import BUNDLED_MNIST, FILES, cache_folder
from lenet_cli.datasets.files import inflater, naming_failures, open_data
from lenet_cli.errors import LenetError
from lenet_cli.system.atomic import require_writable, write_files

log = logging.getLogger(__name__)

MOST_BYTES = 47_100_000  # a little more than it holds, so that the reader reaches and checks its end


def quickest_copy(path: Path) -> Path:
    """A file with the same content. Users' own files are never copied."""
    if path != BUNDLED_MNIST / FILES[0]:
        return path
    with naming_failures(path), path.open("rb") as packed:
        packed.seek(-8, os.SEEK_END)
        checksum = int.from_bytes(packed.read(4), "little")  # gzip ends with its content's CRC and size
    try:
        copy = cache_folder() / "mnist" / path.stem
        if _checksum_of(copy) == checksum:
            return copy
        require_writable(copy)
    except (LenetError, ImportError) as error:
        log.info("MNIST is unpacked on every run, because no copy can be kept: %s", error)
        return path
    with open_data(path) as stream:
        content = stream.read(MOST_BYTES)
    if inflater.crc32(content) == checksum:
        with suppress(LenetError):  # a full disk costs only more unpacking
            write_files({copy: content})
            return copy
    return path  # if it is damaged, its reader will say so


def _checksum_of(path: Path) -> int | None:
    try:
        return int(inflater.crc32(np.memmap(path, mode="r")))
    except (OSError, ValueError):  # it is absent, or empty
        return None
