"""What frozen layers have made of images, kept in the user's cache by the images' fingerprints."""

import io
import logging
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from lenet_cli.model.manifest import Fingerprints
from lenet_cli.system.arrays import Array, among
from lenet_cli.system.atomic import private_cache_folder, write_file
from lenet_cli.system.errors import LenetError
from lenet_cli.system.paths import CACHE_VARIABLE, cache_folder

log = logging.getLogger(__name__)

MOST_BYTES = 10**9  # of all networks' files. Those that were used least lately go first.


class FeatureCache:
    """Every file is written once, so runs need no lock. `key` stands for all else that decides the values."""

    def __init__(self, key: str) -> None:
        self._key, self._folder, self._is_writable = key, cache_folder() / "features", True

    def find(self, prints: Fingerprints) -> Iterator[tuple[Array, Array]]:
        """Yield the indices and the features of the images that it has. A damaged file only costs time."""
        lacking = np.ones(len(prints), bool)
        for path in self._folder.glob(f"{self._key}-*.npz"):
            rows = None
            with (
                suppress(OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile),
                path.open("rb") as stream,
                np.load(stream, allow_pickle=False) as file,
            ):
                known = file["prints"]
                found = np.flatnonzero(lacking & among(prints, known))
                if len(found):
                    rows = file["features"][np.searchsorted(known, prints[found])]
                    path.touch()
            if rows is not None:
                lacking[found] = False
                yield found, rows

    def add(self, prints: Fingerprints, features: Array) -> None:
        if not self._is_writable:
            return
        order, content = np.argsort(prints), io.BytesIO()
        np.savez(content, prints=prints[order], features=features[order])
        try:
            private_cache_folder(self._folder.name)  # features tell what a picture shows
            write_file(self._folder / f"{self._key}-{secrets.token_hex(8)}.npz", content.getvalue())
        except LenetError:
            log.warning(f"cannot keep features in {self._folder}; set {CACHE_VARIABLE} to a writable folder")
            self._is_writable = False
        with suppress(OSError):  # another run may be doing the same
            files, total = {path: path.stat() for path in self._folder.glob("*-*.npz")}, 0
            for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
                if (total := total + files[path].st_size) > MOST_BYTES:
                    path.unlink()
