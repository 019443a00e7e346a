import gzip
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.data.samples import (
    ARRAYS,
    IMAGES,
    LABELS,
    NAMES,
    TYPE_CODES,
    assert_holds,
    assert_refused,
    idx,
    load,
    write,
    write_idx_set,
)

GOOD = idx(IMAGES)
SPELLINGS = {
    "plain": str,
    "gzip": lambda name: name + ".gz",
    "dotted": lambda name: name.replace("-idx", ".idx"),
    "test for t10k": lambda name: name.replace("t10k", "test"),
    "upper case": lambda name: name.upper() + ".GZ",
    "own folder": lambda name: f"{name}/{name.replace('-idx', '.idx')}",
    "torchvision": lambda name: f"MNIST/raw/{name}",
    "mixed": lambda name: f"mnist/raw/{name}.gz" if "images" in name else f"{name.title()}/{name}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("folder", [None, "elsewhere"])
def test_files_are_found(spelling, folder):
    write_idx_set(lambda name: Path(folder or ".", SPELLINGS[spelling](name)))
    training, test = load(data_dir=folder)
    assert_holds(training)
    assert_holds(test, *ARRAYS[2:])


@pytest.mark.parametrize(
    "content", [gzip.compress(GOOD), gzip.compress(GOOD[:9]) + gzip.compress(GOOD[9:]) + bytes(50)], ids=len
)
def test_gzip_is_told_by_content(content):
    write_idx_set()
    write(NAMES[0], content)
    assert_holds(load()[0])


FAULTS = {
    "web page": (b"\n<!DOCTYPE html><html>", 1),
    "Git LFS pointer": (b"version https://git-lfs.github.com/spec/v1\n", 1),
    "is empty": (b"", 1),
    "inside its header": (GOOD[:10], 1),
    "truncated.*only 31,359 follow": (GOOD[:-1], 2),
    "truncated.*whole file has 100": (GOOD[:100], 2),
    "gzip data is truncated": (gzip.compress(GOOD)[:-4], 2),
    "gzip data is damaged": (gzip.compress(GOOD)[:-8] + bytes(8), 1),
    "swapped": (idx(LABELS), 1),
    "little-endian": (struct.pack("<4I", 0x803, 40, 28, 28) + GOOD[16:], 1),
    "header is little-endian": (GOOD[:4] + struct.pack("<3I", 40, 28, 28) + GOOD[16:], 1),
    "39 images and 40 labels": (idx(IMAGES[:39]), 1),
    "left over": (GOOD + b"\0", 1),
    "the limit is": (gzip.compress(struct.pack(">4I", 0x803, 2**31 - 1, 28, 28)), 1),
    "holds no data": (idx(IMAGES[:0]), 1),
    "not IDX": (b"\1\2\0\4" * 9, 1),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_is_named(cause):
    content, exit_code = FAULTS[cause]
    write_idx_set()
    write(NAMES[0], content)
    assert_refused(f"{NAMES[0]}.*{cause}", exit_code)
    write(NAMES[3], idx(LABELS))
    assert_refused(cause, 3, training=False, test_images=NAMES[0])


@pytest.mark.parametrize("kind", TYPE_CODES)
def test_every_element_type(kind):
    write(NAMES[0], idx(IMAGES // 2, kind))
    write(NAMES[1], idx(LABELS, kind))
    assert_holds(load(test=False)[0], IMAGES // 2)


def test_colour():
    colour = np.stack([IMAGES, IMAGES // 2, ~IMAGES], -1)[:, :20]
    write("train-images-idx4-ubyte", idx(colour))
    write(NAMES[1], idx(LABELS))
    assert_holds(load(test=False)[0], colour.transpose(0, 3, 1, 2))


def test_qmnist_labels(caplog):
    write("q/qmnist-train-images-idx3-ubyte.gz", GOOD)
    write("q/qmnist-train-labels-idx2-int.gz", idx(LABELS[:, None] + 1000 * np.arange(8), "i4"))
    assert_holds(load(test=False, data_dir="q")[0])
    assert "QMNIST" in caplog.text


def test_emnist_letters(caplog):
    parts = {"train": ARRAYS[:2], "test": ARRAYS[2:]}
    for part, (images, labels) in parts.items():
        write(f"e/emnist-letters-{part}-images-idx3-ubyte.gz", idx(images.transpose(0, 2, 1)))
        write(f"e/emnist-letters-{part}-labels-idx1-ubyte.gz", idx(labels + 1))
    for dataset, arrays in zip(load(data_dir="e"), parts.values(), strict=True):
        assert_holds(dataset, *arrays)
        assert dataset.class_name(2) == "C"
    assert "upright" in caplog.text and "from 1" in caplog.text
    write("e/emnist-digits-train-images-idx3-ubyte.gz", GOOD)
    assert_refused("several sets", data_dir="e")
    assert_holds(load(data_dir="e", train_images="emnist-letters-train-images-idx3-ubyte")[1], *ARRAYS[2:])


def test_loading_holds_little_but_the_data():
    tracemalloc.start()
    training, test = load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * (training.images.nbytes + test.images.nbytes)
