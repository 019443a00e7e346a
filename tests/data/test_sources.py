import hashlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.data.checks import check_images
from lenet_cli.data.dataset import Data
from lenet_cli.data.handwriting import choose_preparation
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from tests.data.samples import (
    ARRAYS,
    DIGITS,
    IMAGES,
    LABELS,
    NAMES,
    TINY,
    assert_holds,
    assert_refused,
    csv_text,
    idx,
    load,
    pairs,
    table,
    write,
    write_folders,
    write_idx_set,
)


def network(shape=(1, 28, 28), **fields):
    model = Model.build("relu", shape, len(fields.get("class_names", range(10))))
    return replace(initialise(model, "he", 0), metadata=ModelMetadata(shape, **fields))


def test_the_default_is_the_bundled_mnist_and_it_gets_no_warning(caplog):
    training, test = load()
    check_images(Data(training, None, test))
    digests = [
        hashlib.md5(idx(values)).hexdigest()[:12]
        for part in (training, test)
        for values in (part.images[:, 0], part.labels)
    ]
    assert digests == ["6bbc9ace898e", "a25bea736e30", "2646ac647ad5", "27ae3e4e0951"]
    assert choose_preparation(training, ModelMetadata()) == "strokes"
    assert "bundled MNIST" in caplog.text and "WARNING" not in caplog.text


def test_the_bundled_set_is_never_mixed_with_other_files():
    write(NAMES[2], idx(IMAGES))
    assert_refused("no train images")
    write(NAMES[0], idx(IMAGES))
    write(NAMES[1], idx(LABELS))
    Path(NAMES[2]).unlink()
    assert_refused("no test images", 3)
    assert_refused("no test images", 3, train_images=NAMES[0], train_labels=NAMES[1])


def test_only_what_is_needed_must_exist():
    assert load(training=False, test=False, data_dir="absent") == (None, None)
    write_idx_set()
    assert load(test=False, test_images="absent")[1] is None
    assert_holds(load(training=False, train_images="absent")[1], *ARRAYS[2:])
    assert_refused("absent", 1, train_images="absent", test_images="absent")
    assert_refused("absent", 3, test_labels="absent")
    assert_refused("leave one out", dataset="mnist", data_dir=".")


def test_sizes_must_agree():
    write_idx_set()
    assert_refused("28x28.*network's are 24x20", like=network((1, 24, 20)))
    write(NAMES[2], idx(ARRAYS[2][:, :, :20]))
    assert_refused("28x20.*28x28", 3)


@pytest.mark.parametrize("name", ["set.npz", "floats.npz", "x_train.npy", "train.csv", "train.csv.gz"])
@pytest.mark.parametrize("flag", ["train_images", "data_dir"])
def test_every_format_loads_the_same_set(name, flag):
    if name == "set.npz":
        np.savez_compressed(name, x_train=IMAGES, y_train=LABELS)
    elif name == "floats.npz":
        np.savez(name, IMAGES[..., None] / np.float32(255), np.eye(10)[LABELS])
    elif name == "x_train.npy":
        np.save(name, np.asfortranarray(IMAGES.reshape(-1, 784)))
        np.save("y_train.npy", LABELS.astype(">i8"))
    else:
        write(name, csv_text(table()))
    assert_holds(load(test=False, **{flag: name if flag == "train_images" else "."})[0])


def test_an_archive_brings_its_test_set():
    np.savez("mnist.npz", **dict(zip(("x_train", "y_train", "x_test", "y_test"), ARRAYS, strict=True)))
    for flags in ({"train_images": "mnist.npz"}, {"data_dir": "."}, {"test_images": "mnist.npz"}):
        assert_holds(load(training=False, **flags)[1], *ARRAYS[2:])


def test_numpy_files_are_not_trusted():
    np.savez("objects.npz", x=np.array([{}, {}]), y=[0, 1])
    assert_refused("never unpickled", train_images="objects.npz")
    write("cut.npz", Path("objects.npz").read_bytes()[:-30])
    assert_refused("truncated", 2, train_images="cut.npz")
    with Path("huge.npy").open("wb") as file:
        header = {"descr": "u1", "fortran_order": False, "shape": (10**9, 28, 28)}
        np.lib.format.write_array_header_1_0(file, header)
    assert_refused("the limit is", train_images="huge.npy")


def test_a_part_of_each_class_is_held_out_and_found_again(caplog):
    labels = np.repeat([0, 1, 2], [100, 50, 1])
    write("kaggle/train.csv", csv_text(table(DIGITS[:151], labels)))
    write("kaggle/test.csv", csv_text(row[1:] for row in table()))
    training, test = load(data_dir="kaggle")
    assert np.bincount(test.labels).tolist() == pytest.approx([20, 10], abs=2)
    assert pairs(training) | pairs(test) == pairs(load(test=False, data_dir="kaggle")[0])
    assert len(pairs(training)) == len(training) == 121
    assert_holds(load(training=False, data_dir="kaggle")[1], test.images, test.labels)
    assert "holding out 30" in caplog.text and "test.csv has no labels" in caplog.text


def test_t10k_files_come_before_holding_out():
    write_idx_set()
    write("mine.csv", csv_text(table()))
    assert_holds(load(train_images="mine.csv")[1], *ARRAYS[2:])


def test_folders_load_the_same_set_mixed(caplog):
    write_folders("set/train", np.stack([IMAGES] * 3, -1))
    write_folders("set/test", *ARRAYS[2:])
    for stray in ("train/.DS_Store", "train/0/._0.png", "train/1/notes.txt"):
        write(f"set/{stray}", "x")
    write_idx_set()
    for from_folders, from_idx in zip(load(data_dir="set"), load(), strict=True):
        assert pairs(from_folders) == pairs(from_idx)
    assert "Left unused: set/train/1/notes.txt\n" in caplog.text
    write_folders("even", DIGITS[:30], np.repeat([0, 1, 2], 10))
    assert load(test=False, train_images="even")[0].labels.tolist() == [0, 1, 2] * 10


def test_folders_of_any_names_sizes_and_colours():
    for name, mode, size in (
        ("train", "L", (90, 50)),
        ("Bus 10", "RGB", (30, 30)),
        ("bus 2", "RGBA", (9, 70)),
    ):
        Path("set", name).mkdir(parents=True)
        Image.new(mode, size, "red").save(f"set/{name}/a.PNG")
    training, _ = load(test=False, data_dir="set")
    assert training.class_names == ("bus 2", "Bus 10", "train")
    assert training.shape == (3, 28, 28)
    assert training.images[:, :, 5, 5].tolist() == [[255, 0, 0], [255, 0, 0], [76, 76, 76]]

    like = network((1, 16, 20), class_names=("train", "car", "bus 2"), preparation="resize")
    _, test = load(training=False, test_images="set", like=like)
    assert (test.shape, test.labels.tolist(), test.class_name(3)) == ((1, 16, 20), [2, 3, 0], "Bus 10")
    assert_refused("no class 'Bus 10'", test=False, data_dir="set", like=like)
    write("set/train/b.png", Path("set/train/a.PNG").read_bytes()[:60])
    assert_refused(r"b\.png", data_dir="set")


def test_a_folder_of_photos_is_prepared_for_a_network_of_strokes():
    write_folders("photos", ~IMAGES[:2], [7, 3])
    _, test = load(training=False, test_images="photos", like=network())
    assert test.labels.tolist() == [3, 7] and test.images.mean() < 60


def test_heavy_libraries_are_imported_late():
    code = "import sys, lenet_cli.training.run; sys.exit(bool({'PIL', 'tqdm', 'tarfile'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=TINY.parents[1]).returncode == 0
