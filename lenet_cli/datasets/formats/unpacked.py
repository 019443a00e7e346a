"""An unpacked copy of the bundled training images. Unpacking them is a tenth of the shortest run."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lenet_cli.datasets.downloads import BUNDLED_MNIST, FILES
from lenet_cli.datasets.entries import Entry, naming_failures
from lenet_cli.datasets.files import inflater, open_data
from lenet_cli.system.arrays import Array
from lenet_cli.system.atomic import require_writable, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import cache_folder

log = logging.getLogger(__name__)

MOST_BYTES = 47_100_000  # a little more than it holds, so that the reader reaches and checks its end


def unpacked_images(file: Entry) -> Array | None:
    """None for any other file, and where no copy can be kept."""
    if (path := file.path) != BUNDLED_MNIST / FILES[0]:
        return None
    with naming_failures(path), path.open("rb") as packed:
        packed.seek(-8, os.SEEK_END)
        checksum = int.from_bytes(packed.read(4), "little")  # gzip ends with its content's CRC and size
    try:
        copy = cache_folder() / "mnist" / path.stem
        if (images := _mapped(copy, checksum)) is not None:
            return images
        require_writable(copy)
        with open_data(file) as stream:
            write_file(copy, stream.read(MOST_BYTES))
    except (LenetError, ImportError) as error:  # if the original is damaged, its reader says so next
        log.info("MNIST is unpacked on every run, because no copy can be kept: %s", error)
        return None
    return _mapped(copy, checksum)


def _mapped(copy: Path, checksum: int) -> Array | None:
    """None if it is absent or damaged. Changes to the array never reach the file."""
    with suppress(OSError, ValueError):
        content = np.asarray(np.memmap(copy, mode="c"))
        if inflater.crc32(content) == checksum:
            return content[16:].reshape(content[4:16].view(">u4"))
    return None
