"""The perceptual hashes of the bundled MNIST, which are computed when needed and never stored.

Hashing its 70,000 images would add half to the time of a short run, and 4.5 MB to the network.
"""

from functools import cache

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.downloads import BUNDLED_MNIST, FILES
from lenet_cli.data.files import File
from lenet_cli.data.formats.idx import read_idx_images
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.data.splits.perceptual_hash import hashes_of
from lenet_cli.model.manifest import Fingerprints, Hashes, SplitManifest

_FEWEST_IMAGES = 10_000  # a manifest with either of MNIST's sets has at least so many without a hash


def is_bundled(dataset: Dataset) -> bool:
    """Tell whether these are images of the bundled MNIST, as they are stored."""
    if not dataset.files or dataset.files[0].path.parent != BUNDLED_MNIST:
        return False
    return dataset.originals is None and dataset.shape == (1, 28, 28)


def all_hashes(manifest: SplitManifest) -> Hashes:
    """Return the manifest's hashes, with those of any images of the bundled MNIST filled in."""
    has_hash = manifest.hashes.any(axis=1)
    if np.count_nonzero(~has_hash) < _FEWEST_IMAGES:
        return manifest.hashes
    fingerprints, hashes = _hashed_mnist()
    return manifest.with_hashes_from(fingerprints, hashes).hashes


@cache
def _hashed_mnist() -> tuple[Fingerprints, Hashes]:
    files = [File(BUNDLED_MNIST / name) for name in FILES if "images" in name]
    images = np.concatenate([read_idx_images(file) for file in files])[:, None]
    return fingerprints_of(images), hashes_of(images)
