"""An unpacked copy of the bundled training images. Unpacking them is a tenth of the shortest run."""

import logging
import os
import struct
from pathlib import Path

import numpy as np

from lenet_cli.datasets.downloads import BUNDLED_MNIST, FILES, cache_folder
from lenet_cli.datasets.files import inflater, naming_failures, open_data
from lenet_cli.errors import LenetError
from lenet_cli.system.atomic import require_writable, write_files

log = logging.getLogger(__name__)


def quickest_copy(path: Path) -> Path:
    """A file with the same content. Users' own files are never copied."""
    if path != BUNDLED_MNIST / FILES[0]:
        return path
    with naming_failures(path), path.open("rb") as packed:
        packed.seek(-8, os.SEEK_END)
        checksum, size = struct.unpack("<2I", packed.read())  # of the content, as every gzip file ends
    try:
        copy = cache_folder() / "mnist" / path.stem
        if _checksum_of(copy) != checksum:
            require_writable(copy)
            with open_data(path) as stream:
                write_files({copy: stream.read(size)})
    except (LenetError, ImportError) as error:
        log.info("MNIST is unpacked on every run, because no copy can be kept: %s", error)
        return path
    return copy


def _checksum_of(path: Path) -> int | None:
    try:
        return int(inflater.crc32(np.memmap(path, mode="r")))
    except (OSError, ValueError):  # it is absent, or empty
        return None
