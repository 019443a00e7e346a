"""Small data sets, written as people's tools write them."""

import gzip
import io
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.data.checks import announce
from lenet_cli.data.loading import load_data, with_prepared_tests
from lenet_cli.data.network_classes import match_data_classes, require_classes, with_classes
from lenet_cli.data.sources import Needs, Sources
from lenet_cli.data.splits.for_testing import choose_test_set
from lenet_cli.data.splits.for_training import SplitConfig, split_for_training
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.manifest import SplitManifest
from lenet_cli.system.errors import LenetError
from lenet_cli.training.initial_weights import build_model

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


def load_all(training=True, test=True, like=None, **flags):
    """The training, validation and test sets, fitted to the network `like` if there is one."""
    sources, needs = Sources(**flags), Needs(training, test)
    _, layout, data, metadata = load_data(sources, needs, like)
    if training:
        data = split_for_training(data, SplitManifest(), SplitConfig(holds_out_test=test)).data
    elif test:
        data = data._replace(test=choose_test_set(data, SplitManifest()))
    data = with_prepared_tests(data, metadata)
    announce(layout, data)
    if data.training and not like:
        metadata = with_classes(metadata, data, None, sources, trains=True)
        like = replace(initialise(build_model("relu", metadata, data), "he", 0), metadata=metadata)
    data = match_data_classes(data, like) if like else data
    if data.training and training:
        require_classes(data.training, like.model.classes)
    return data


def load(*arguments, **flags):
    return load_all(*arguments, **flags)[::2]


def assert_holds(dataset, images=IMAGES, labels=LABELS):
    assert dataset.images.dtype == np.uint8 and dataset.images.flags.c_contiguous
    np.testing.assert_array_equal(dataset.images, images[:, None] if images.ndim == 3 else images)
    np.testing.assert_array_equal(dataset.labels, labels.astype(np.int32), strict=True)


def assert_refused(message, exit_code=1, **arguments):
    with pytest.raises(LenetError, match=message) as refusal:
        load(**arguments)
    assert refusal.value.exit_code == exit_code


def pairs(dataset):
    return {(x.tobytes(), int(y)) for x, y in zip(dataset.images, dataset.labels, strict=True)}


def encoded(image, kind="PNG"):
    Image.fromarray(image).save(content := io.BytesIO(), kind)
    return content.getvalue()


PETS = ("cat", "Dog 10", "dog 2")
PET_IMAGES, PET_LABELS = DIGITS[:120, ::2, ::2], ANSWERS[:120] % 3


def write_pets(root, first=0):
    """What the stored networks with these classes were trained on."""
    for place in range(first, len(PET_IMAGES)):
        write(Path(root, PETS[PET_LABELS[place]], f"{place}.png"), encoded(PET_IMAGES[place]))


COLOUR = np.random.default_rng(0).integers(0, 256, (12, 3, 32, 32), np.uint8)


def write_cifar(folder):
    records = np.hstack([np.arange(12, dtype=np.uint8)[:, None] % 3, COLOUR.reshape(12, -1)])
    for name, part in (
        ("data_batch_2", records[4:8]),
        ("data_batch_1", records[:4]),
        ("test_batch", records[8:]),
    ):
        write(f"{folder}/cifar-10-batches-bin/{name}.bin", part.tobytes())
    write(f"{folder}/cifar-10-batches-bin/batches.meta.txt", "airplane\nautomobile\nbird\n\n")
    write(f"{folder}/cifar-10-batches-bin/readme.html", "<meta>")


def saved_again(image, scale):
    """A square image after it was scaled, saved as a JPEG and brought back to its size."""
    file, picture = io.BytesIO(), Image.fromarray(image)
    picture.resize((round(picture.width * scale),) * 2).save(file, "JPEG", quality=80)
    return np.asarray(Image.open(file).resize(picture.size, Image.Resampling.BILINEAR))
