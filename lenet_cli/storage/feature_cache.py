"""What frozen layers have made of images, kept in the user's cache by the images' fingerprints."""

import io
import logging
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import Fingerprints
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.atomic import private_cache_folder, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import CACHE_VARIABLE, cache_folder

log = logging.getLogger(__name__)

MOST_BYTES = 10**9  # the limit for all networks' files together


class FeatureCache:
    """The cached features of one network. Every file is written once, so runs need no lock."""

    def __init__(self, key: str) -> None:
        """`key` must identify everything, other than the image, that decides the features."""
        self._key = key
        self._folder = cache_folder() / "features"
        self._is_writable = True

    def find(self, fingerprints: Fingerprints) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
        """Yield the indices and the features of the images that it has. A damaged file only costs time."""
        lacking = np.ones(len(fingerprints), bool)
        for path in self._folder.glob(f"{self._key}-*.npz"):
            rows = None
            with (
                suppress(OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile),
                path.open("rb") as stream,
                np.load(stream, allow_pickle=False) as file,
            ):
                known = file["prints"]
                found = np.flatnonzero(lacking & isin_sorted(fingerprints, known))
                if len(found):
                    rows = file["features"][np.searchsorted(known, fingerprints[found])]
                    path.touch()
            if rows is not None:
                lacking[found] = False
                yield found, rows

    def add(self, fingerprints: Fingerprints, features: NDArray[np.float32]) -> None:
        """Store the features of these images. If the cache cannot be written, warn once and go on."""
        if not self._is_writable:
            return
        order = np.argsort(fingerprints)
        content = io.BytesIO()
        np.savez(content, prints=fingerprints[order], features=features[order])
        try:
            private_cache_folder(self._folder.name)  # features tell what a picture shows
            write_file(self._folder / f"{self._key}-{secrets.token_hex(8)}.npz", content.getvalue())
        except LenetError:
            log.warning(f"cannot keep features in {self._folder}; set {CACHE_VARIABLE} to a writable folder")
            self._is_writable = False
        with suppress(OSError):  # another run may be doing the same
            self._evict()

    def _evict(self) -> None:
        """Delete the least recently used files, until the rest fit MOST_BYTES."""
        files = {path: path.stat() for path in self._folder.glob("*-*.npz")}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            total += files[path].st_size
            if total > MOST_BYTES:
                path.unlink()
