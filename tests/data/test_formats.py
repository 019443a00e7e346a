"""Archives, Parquet, CIFAR, EMNIST and the rest give the images that were put into them."""

import io
import json
import re
import shutil
import sys
import tarfile
import threading
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.data import decoding, limits
from lenet_cli.data.formats import archives, registry
from lenet_cli.images import decoding as pictures
from lenet_cli.system import progress
from tests.data.samples import (
    ANSWERS,
    ARRAYS,
    COLOUR,
    DIGITS,
    IMAGES,
    LABELS,
    assert_holds,
    assert_refused,
    csv_text,
    encoded,
    idx,
    load,
    load_all,
    pairs,
    table,
    write,
    write_cifar,
    write_folders,
    write_idx_set,
)

EXPECTED = {(x.tobytes(), str(y)) for x, y in zip(IMAGES, LABELS, strict=True)}


def named_pairs(dataset):
    return {(image, dataset.class_name(label)) for image, label in pairs(dataset)}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder_does(kind):
    write_folders("pets/train")
    write_folders("pets/test", *ARRAYS[2:])
    write("pets/__MACOSX/train/0/._1.png", "x")
    write_idx_set(lambda name: f"digits/{name}.gz")
    for folder in ("pets", "digits"):
        archive = shutil.make_archive(f"packed/{folder}", kind, ".", folder)
        for packed, plain in zip(load(data_dir=archive), load(data_dir=folder), strict=True):
            assert_holds(packed, plain.images, plain.labels)


def test_archives_in_a_folder_and_a_table_in_an_archive():
    write_folders("train")
    write("train.csv", csv_text(table()))
    shutil.make_archive("kaggle/train", "zip", ".", "train")
    assert named_pairs(load(test=False, data_dir="kaggle")[0]) == EXPECTED
    with zipfile.ZipFile("train.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("train.csv")
    assert_holds(load(test=False, train_images="train.csv.zip")[0])


def test_a_compressed_tar_is_read_in_a_few_passes(monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (200, 128, 128), np.uint8)
    write_folders("set", noise, np.arange(200) % 5)
    passes = []
    monkeypatch.setattr(archives, "_LOOK_BACK", 1 << 16)

    class Counting(io.FileIO):
        def seek(self, place, *whence):
            passes.append(place)
            return super().seek(place, *whence)

    monkeypatch.setattr(archives.io, "FileIO", Counting)
    training, _ = load(test=False, data_dir=shutil.make_archive("set", "gztar", "set"))
    assert pairs(training) == {(image.tobytes(), place % 5) for place, image in enumerate(noise)}
    assert 1 < passes.count(0) < 10


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_cut_archive_is_refused_and_limits_hold(kind, monkeypatch):
    write_folders("set")
    archive = Path(shutil.make_archive("set", kind, "set"))
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    assert_refused("the limit is", data_dir=str(archive))
    monkeypatch.setattr(limits, "MAX_BYTES", 10**9)
    whole = archive.read_bytes()
    for length in (len(whole) // 2, len(whole) // 2048 * 1024 + 512, len(whole) // 2048 * 1024):
        archive.write_bytes(whole[:length])
        assert_refused("truncated", 2, data_dir=str(archive))


def test_a_member_that_claims_too_much_is_refused_unread():
    huge = tarfile.TarInfo("cat/1.png")
    huge.size = 10**11
    write("set.tar.gz", huge.tobuf(tarfile.GNU_FORMAT) + bytes(2000))
    assert_refused("the limit is", data_dir="set.tar.gz")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a", "PNG"), ("a.jpg", "PNG"), ("a.dat", "PCX"), ("a.tga", "TGA"), ("a.jp2", "JPEG2000")],
)
def test_pictures_are_known_by_content(name, kind):
    for place, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        write(f"set/{label}/{place}{name}", encoded(image, kind))
    assert named_pairs(load(test=False, data_dir="set")[0]) == EXPECTED


def test_heic_needs_its_extra(monkeypatch):
    import pillow_heif

    write_folders("set", IMAGES[:4], [0, 1, 0, 1])
    for place in range(6):
        pillow_heif.from_pillow(Image.fromarray(IMAGES[9]).convert("RGB")).save(
            f"set/1/photo{place}.HEIC", quality=-1
        )
    images = load(test=False, data_dir="set")[0].images.astype(int)
    assert (np.abs(images - IMAGES[9]).max((1, 2, 3)) < 4).sum() == 6
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert_refused(r"cannot be read.*\[heic\]", data_dir="set")


def test_a_few_damaged_pictures_are_left_out_and_many_are_refused(caplog):
    write_folders("set")
    write("set/0/empty.png", "")
    write("set/1/cut.jpg", encoded(np.kron(IMAGES[0], np.ones((8, 8), np.uint8)), "JPEG")[:-150])
    Path("set/2/gone.png").symlink_to("absent")
    assert named_pairs(load(test=False, data_dir="set")[0]) == EXPECTED
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert all(name in warning for name in ("0/empty.png", "1/cut.jpg", "2/gone.png"))
    for place in range(3):
        write(f"set/3/page{place}.png", "<html>")
    assert_refused("or more that cannot be read", data_dir="set")


def test_a_long_read_shows_progress_and_uses_every_core(monkeypatch, capsys):
    write_folders("set", np.random.default_rng(0).integers(0, 256, (40, 64, 64), np.uint8))
    together, decode = threading.Barrier(2, timeout=20), pictures.decode
    monkeypatch.setattr(pictures, "decode", lambda *each: (together.wait(), decode(*each))[1])
    monkeypatch.setattr(decoding, "usable_cores", lambda: 2)
    monkeypatch.setattr(decoding, "BATCH_BYTES", 1)
    monkeypatch.setattr(progress, "SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    load(test=False, data_dir="set")
    assert "Reading set:   0%" in capsys.readouterr().err


def test_other_processes_give_the_same_images(monkeypatch, caplog):
    write_folders("set", DIGITS[:280], ANSWERS[:280])
    write("set/1/colour.png", encoded(np.dstack([DIGITS[0], DIGITS[1], DIGITS[2]])[:20]))
    write("set/2/empty.png", "")
    alone, _ = load(test=False, data_dir="set")
    decoded_here, decode = [], pictures.decode
    monkeypatch.setattr(pictures, "decode", lambda *each: (decoded_here.append(1), decode(*each))[1])
    monkeypatch.setattr(decoding, "usable_cores", lambda: 2)
    monkeypatch.setattr(decoding, "PICTURES_FOR_A_PROCESS", 100)
    assert_holds(load(test=False, data_dir="set")[0], alone.images, alone.labels)
    assert len(decoded_here) < 40
    assert caplog.text.count("set/2/empty.png") == caplog.text.count("resized 1 of 281") == 2


def test_a_file_in_two_classes_is_left_out_and_many_are_refused(caplog):
    write_folders("set")
    write("set/extra/a.png", encoded(IMAGES[0]))
    assert named_pairs(load(test=False, data_dir="set")[0]) == EXPECTED - {
        (IMAGES[0].tobytes(), str(LABELS[0]))
    }
    assert "2 images in more than one class" in caplog.text and "set/extra/a.png" in caplog.text
    write_folders("set", IMAGES[1:9], LABELS[1:9] + 1)
    assert_refused("16 images in more than one class", data_dir="set")
    write("set/names.csv", "".join(f"{path.stem},{path.parent.name}\n" for path in Path("set").glob("*/*")))
    assert_refused("16 images in more than one class", data_dir="set")


def test_a_word_has_one_class_in_any_case_and_a_letter_two():
    write_folders("set", IMAGES[:8], ["CAT", "cat", "A", "a"] * 2)
    training, _ = load(test=False, data_dir="set")
    assert (training.class_names, training.class_counts()) == (("A", "a", "CAT"), {0: 2, 1: 2, 2: 4})


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_links_inside_an_archive_are_followed(kind, caplog):
    write_folders("pool")
    links = {
        f"set/{label}/{n}.png": f"../../.pool/{label}/{n}.png" for n, label in enumerate(LABELS) if label
    }
    links |= {"set/0": "../.pool/0", "set/1/up": "..", "set/1/outside.png": "../../../pool/1/3.png"}
    files = {f".{path}": path for path in Path("pool").rglob("*.png")}
    with tarfile.open("a.tar", "w") as tar, zipfile.ZipFile("a.zip", "w") as packed:
        for name, path in files.items():
            tar.add(path, name), packed.write(path, name)
        for name, target in links.items():
            in_tar, in_zip = tarfile.TarInfo(name), zipfile.ZipInfo(name)
            in_tar.type, in_tar.linkname, in_zip.external_attr = tarfile.SYMTYPE, target, 0o120777 << 16
            tar.addfile(in_tar), packed.writestr(in_zip, target)
    assert named_pairs(load(test=False, data_dir=f"a.{kind}")[0]) == EXPECTED
    assert "left out 1 image that cannot be read" in caplog.text and "outside.png" in caplog.text


def test_names_in_a_zip_from_windows_need_their_code_page():
    names = "表面傷", "表面汚"  # the first sign's second byte is a backslash
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for place in range(6):
            archive.writestr(f"{'QZ'[place % 2] * 6}/{place}.png", encoded(IMAGES[place]))
    content = packed.getvalue()
    for stand_in, name in zip((b"QQQQQQ", b"ZZZZZZ"), names, strict=True):
        content = content.replace(stand_in, name.encode("cp932"))
    write("set.zip", content)
    assert_refused("not UTF-8.*--encoding", data_dir="set.zip")
    assert load(test=False, data_dir="set.zip", encoding="cp932")[0].class_names == names


def test_parquet_takes_the_image_before_a_mask(caplog):
    import pyarrow.parquet

    columns = {"mask": [encoded(~x) for x in IMAGES], "image": [*map(encoded, IMAGES)], "label": LABELS}
    pyarrow.parquet.write_table(pyarrow.table(columns), "set.parquet")
    assert named_pairs(load(test=False, train_images="set.parquet")[0]) == EXPECTED
    assert "the column 'image'" in caplog.text


def test_an_array_for_each_class():
    for label, name in enumerate(("apple", "cat", "test tube", "train")):
        write("set/.keep", "")
        np.save(f"set/{name}.npy", DIGITS[10 * label : 10 * label + 10].reshape(-1, 784))
    training, _ = load(test=False, data_dir="set")
    assert (
        training.class_names == ("apple", "cat", "test tube", "train")
        and training.labels.tolist() == [0, 1, 2, 3] * 10
    )
    assert pairs(training) == {(image.tobytes(), place // 10) for place, image in enumerate(DIGITS[:40])}
    np.save("set/mean.npy", DIGITS[0] / 255)
    assert_refused("mean.npy holds floats of shape", data_dir="set")


def test_an_npz_with_three_splits_and_text_labels():
    names = np.array(list("abcdefghié"))
    parts = {"train": slice(40), "val": slice(40, 45), "test": slice(45, 55)}
    arrays = {f"{name}_images": DIGITS[part] for name, part in parts.items()}
    np.savez("set.npz", **arrays, **{f"{name}_labels": names[ANSWERS[part]] for name, part in parts.items()})
    for dataset, part in zip(load_all(train_images="set.npz"), parts.values(), strict=True):
        assert [dataset.class_name(label) for label in dataset.labels] == names[ANSWERS[part]].tolist()
        np.testing.assert_array_equal(dataset.images[:, 0], DIGITS[part])


def test_a_file_that_is_published_twice_is_one_set():
    for name in ("sign_train.csv", "sign_train/sign_train.csv"):
        write(f"set/{name}", csv_text(table()))
    assert_holds(load(test=False, data_dir="set")[0])


def test_files_are_paired_by_their_words():
    for name, size, images, labels in (("Train", "60k", *ARRAYS[:2]), ("Test", "10k", *ARRAYS[2:])):
        write(
            f"set/a/csv{name}Images {size} x 784.csv", csv_text(row[1:] for row in table(images, labels)[1:])
        )
        write(f"set/a/csv{name}Label {size} x 1.csv", csv_text([str(label)] for label in labels))
    training, test = load(data_dir="set")
    assert_holds(training)
    assert_holds(test, *ARRAYS[2:])


def test_cifar_10():
    write_cifar("set")
    for source in ("set", shutil.make_archive("set", "gztar", "set")):
        training, test = load(data_dir=source)
        assert_holds(training, COLOUR[:8], np.arange(8) % 3)
        assert_holds(test, COLOUR[8:], np.arange(8, 12) % 3)
        assert training.class_names == test.class_names == ("airplane", "automobile", "bird")
    write("set/cifar-10-batches-bin/data_batch_2.bin", bytes(5000))
    assert_refused("data_batch_2.bin is truncated", 2, data_dir="set")


def test_cifar_100_takes_the_fine_label():
    labels = np.uint8([[1, 90 + place] for place in range(12)])
    write("set/train.bin", np.hstack([labels, COLOUR.reshape(12, -1)]).tobytes())
    assert_holds(load(test=False, data_dir="set")[0], COLOUR, labels[:, 1])


@pytest.mark.parametrize("column", ["pictures", "bytes", "lists", "pixels"])
def test_parquet(column, monkeypatch):
    import pyarrow.parquet

    def save(name, images, labels):
        columns = {
            "pictures": {"image": [{"bytes": encoded(image), "path": None} for image in images]},
            "bytes": {"png": [encoded(image) for image in images]},
            "lists": {"pixels": images.tolist()},
            "pixels": {f"p{place}": values for place, values in enumerate(images.reshape(len(images), -1).T)},
        }[column]
        features = {"info": {"features": {"label": {"names": list("jihgfedcba")}}}}
        content = pyarrow.table(columns | {"label": labels}, metadata={"huggingface": json.dumps(features)})
        Path("set/data").mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(content, f"set/data/{name}.parquet", row_group_size=15)

    save("train-00000-of-00002-1f3a", IMAGES[:20], LABELS[:20])
    save("train-00001-of-00002-c77b", IMAGES[20:], LABELS[20:])
    save("test-00000-of-00001", IMAGES[:3], [-1] * 3)
    training, test = load(data_dir="set")
    assert pairs(training) | pairs(test) == {(image, int(label)) for image, label in EXPECTED}
    assert "held out" in test.source and training.class_name(0) == "j"
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert_refused(r"\[parquet\]", data_dir="set")


@pytest.mark.parametrize("suffix", ["-images-idx3-ubyte", ".csv", ".npz"])
def test_emnist_is_upright_and_named_in_every_format(suffix):
    turned, name = IMAGES.transpose(0, 2, 1), f"set/emnist-balanced-train{suffix}"
    write("set/emnist-balanced-mapping.txt", "".join(f"{k} {ord(c)}\n" for k, c in enumerate("01234ABCab")))
    write("set/emnist-digits-mapping.txt", "0 48\n1 49\n")
    if suffix == ".npz":
        np.savez(name, x=turned, y=LABELS)
    elif suffix == ".csv":
        write(name, csv_text(table(turned)[1:]))
    else:
        write(name, idx(turned))
        write("set/emnist-balanced-train-labels-idx1-ubyte", idx(LABELS))
    for flags in ({"data_dir": "set"}, {"train_images": name}):
        training, _ = load(test=False, **flags)
        assert_holds(training)
        assert training.class_names == tuple("01234ABCab")


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "x")
    return content.getvalue()


FOREIGN = {
    "MATLAB.*loadmat": b"MATLAB 5.0 MAT-file" + bytes(200),
    "HDF5.*h5py": b"\x89HDF\r\n\x1a\n" + bytes(200),
    "LIBSVM.*load_svmlight_file": b"5 153:3 154:18\n0 128:51\n",
    "CIFAR.*binary version": b"\x80\x02}q\x01(U\x0bbatch_labelq",
    "PyTorch.*never loaded": zipped("training/data.pkl"),
    "spreadsheet.*CSV": zipped("[Content_Types].xml"),
    "DICOM": bytes(128) + b"DICM",
    "TFRecord": (900).to_bytes(8, "little") + b"abcd\n\x81",
    "JSON": b'[{"image": [0, 1]}]',
}


@pytest.mark.parametrize("words", FOREIGN)
def test_a_format_that_is_not_read_is_named_with_a_way_to_convert_it(words):
    write("set/digits", FOREIGN[words])
    write("set/README.md", "Digits")
    assert_refused(words, train_images="set/digits")
    assert_refused(words, data_dir="set")


@pytest.mark.parametrize(
    "names",
    [
        "Xtrain Ytrain Xtest Ytest",
        "trainx trainy testx testy",
        "train_data train_labels test_data test_labels",
        "images/train labels/train images/test labels/test",
        "a_train_x a_train_y a_test/a_test_x a_test/a_test_y",
    ],
)
def test_arrays_under_other_names(names):
    arrays = dict(zip(names.split(), ARRAYS, strict=True))
    for name, values in arrays.items():
        np.save(write(f"set/{name}.npy", ""), values)
    np.savez("set.npz", **arrays)
    for source in ("set", "set.npz")[: 1 + ("a_test" not in names)]:
        training, test = load(data_dir=source)
        assert_holds(training)
        assert_holds(test, *ARRAYS[2:])


def test_parquet_files_of_two_sets_are_not_joined_and_a_column_gives_splits():
    import pyarrow.parquet

    columns = {"image": IMAGES.tolist(), "label": LABELS, "split": ["train"] * 30 + ["test"] * 10}
    for name in ("cifar10", "cifar100"):
        pyarrow.parquet.write_table(pyarrow.table(columns), f"{name}.parquet")
    assert_refused("several sets", data_dir=".")
    columns["split"][3] = "unsupervised"
    pyarrow.parquet.write_table(pyarrow.table(columns), "cifar100.parquet")
    assert_refused("row 4, .*'split'.* holds 'unsupervised'", train_images="cifar100.parquet")
    pyarrow.parquet.write_table(pyarrow.table(columns | {"split": [0, 1, 2, 3] * 10}), "folds.parquet")
    assert sum(map(len, load(train_images="folds.parquet"))) == 40
    training, test = load(train_images="cifar10.parquet")
    assert_holds(training, IMAGES[:30], LABELS[:30])
    assert_holds(test, IMAGES[30:], LABELS[30:])


def test_pictures_that_are_git_lfs_pointers_are_named_as_such():
    for number in range(30):
        write(
            f"set/{number % 2}/{number}.jpg", f"version https://git-lfs.github.com/spec/v1\nsize {number}\n"
        )
    assert_refused("is a Git LFS pointer.*git lfs pull", data_dir="set")


def test_the_format_that_the_manual_adds_is_found_and_read(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    source, row = re.findall(r"```python\n(.*?)```", manual.partition("## Adding a format")[2], re.DOTALL)[:2]
    module = types.ModuleType("lenet_cli.data.formats.records")
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(registry, "FORMATS", (*eval(row, vars(registry)), *registry.FORMATS))
    for name, (images, labels) in {"train": ARRAYS[:2], "test": ARRAYS[2:]}.items():
        write(f"set/{name}.rec.gz", b"REC1" + np.c_[labels, images.reshape(len(images), -1)].tobytes())
    training, test = load(data_dir="set")
    assert_holds(training)
    assert_holds(test, *ARRAYS[2:])
