"""Small data sets, written as people's tools write them."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.datasets.sources import Sources, load_data
from lenet_cli.system.errors import LenetError

TINY = Path(__file__).parents[2] / "data" / "tiny"
DIGITS = np.fromfile(TINY / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
ANSWERS = np.fromfile(TINY / "train-labels-idx1-ubyte", np.uint8, offset=8)
IMAGES, LABELS = DIGITS[:40], ANSWERS[:40]
NAMES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
ARRAYS = [IMAGES, LABELS, DIGITS[40:50], ANSWERS[40:50]]
TYPE_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}


def idx(values, kind="u1"):
    header = struct.pack(f">I{values.ndim}I", TYPE_CODES[kind] << 8 | values.ndim, *values.shape)
    return header + values.astype(f">{kind}").tobytes()


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content, 1) if path.suffix.lower() == ".gz" else content)
    return path


def write_idx_set(rename=str):
    for name, values in zip(NAMES, ARRAYS, strict=True):
        write(rename(name), idx(values))


def write_folders(folder, images=IMAGES, labels=LABELS):
    for place, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, str(label), f"{place}.png"))


def table(images=IMAGES, labels=LABELS):
    """Kaggle's layout, as rows of cells."""
    header = ["label", *(f"pixel{place}" for place in range(images[0].size))]
    return [header, *([str(y), *map(str, x.flat)] for x, y in zip(images, labels, strict=True))]


def csv_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def load(training=True, test=True, like=None, **flags):
    return load_data(Sources(**flags), need_training=training, need_test=test, like=like)


def assert_holds(dataset, images=IMAGES, labels=LABELS):
    assert dataset.images.dtype == np.uint8 and dataset.images.flags.c_contiguous
    np.testing.assert_array_equal(dataset.images, images[:, None] if images.ndim == 3 else images)
    np.testing.assert_array_equal(dataset.labels, labels.astype(np.int32), strict=True)


def assert_refused(message, exit_code=1, **arguments):
    with pytest.raises(LenetError, match=message) as refusal:
        load(**arguments)
    assert refusal.value.exit_code == exit_code
