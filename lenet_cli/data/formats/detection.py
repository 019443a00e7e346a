"""Telling a file's format by its content, and naming the formats that are not read."""

import re
from contextlib import suppress
from typing import Literal, TypeAlias

from lenet_cli.data.files import GZIP, HEAD_BYTES, File, open_data
from lenet_cli.data.formats.cifar import is_cifar
from lenet_cli.data.formats.idx import is_magic
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

Format: TypeAlias = Literal["idx", "npy", "npz", "table", "cifar", "parquet", "picture", "archive"]

# A file with one of these suffixes is a picture even if it is damaged. Others go by their content.
PICTURE_SUFFIXES = {"png", "jpg", "jpeg", "pgm", "ppm", "pbm", "pnm", "bmp", "gif", "tif", "tiff", "webp"}
PICTURE_SUFFIXES |= {"jfif", "jpe", "heic", "heif", "avif", "jp2", "tga"}
ARCHIVE_SUFFIXES = {"zip", "tar", "tgz", "tbz", "tbz2", "txz", "bz2", "xz"}
_OTHER_SUFFIXES = {"csv", "tsv", "txt", "npy", "npz", "json", "xml", "md", "py", "bin", *ARCHIVE_SUFFIXES}

_SAVE = "and then save the arrays with numpy.savez('set.npz', x=images, y=labels)"
_FOREIGN = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)": "a web page, not data; download the raw file",
    rb"version https://git-lfs": "a Git LFS pointer, not data; fetch the file with `git lfs pull`",
    rb"\x80[\x02-\x05].{0,40}(batch_label|filenames|U\x04data)": "a pickle from CIFAR's 'python version', "
    f"and pickles are never loaded; download the 'binary version', or use {flag('dataset', 'cifar10')}",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; use numpy.savez",
    rb"PK\x03\x04.{26,200}data\.pkl": f"a PyTorch pickle, which is never loaded; use torch.load, {_SAVE}",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": "a spreadsheet or "
    "another office document; save it as CSV",
    rb"BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\(\xb5/\xfd|\x1f\x8b": "an archive that is not read; unpack it first",
    rb"MATLAB 5": f"a MATLAB file; read it with scipy.io.loadmat, {_SAVE}",
    rb"MATLAB 7": f"a MATLAB file; read it with h5py.File, {_SAVE}",
    rb"\x89HDF": f"an HDF5 file; read it with h5py.File, {_SAVE}",
    rb"(#[^\n]*\n)*[-+]?[\d.]+[ \t]+\d+:[-\d.]": "in LIBSVM's sparse format; read it with "
    f"sklearn.datasets.load_svmlight_file(path, n_features=pixels) and .toarray(), {_SAVE}",
    rb"ARROW1|\xff\xff\xff\xff.{2}\0\0\x10": "an Arrow file; convert it with pyarrow.parquet.write_table",
    rb".{128}DICM": "a DICOM image; save it as PNG with pydicom and Pillow",
    rb".{344}n[+i]1\0": f"a NIfTI volume; read it with nibabel.load, {_SAVE}",
    rb".{16}\xde\xc0\xef\xbe": f"an LMDB database; read it with the lmdb package, {_SAVE}",
    rb"..\0{6}.{4}\n": f"a TFRecord file; read it with tf.data.TFRecordDataset, {_SAVE}",
    rb"\s*\[?\s*\{\s*\"": "JSON; save its file names and labels, or its pixels, as CSV with pandas.read_json",
}


class ForeignFormat(LenetError):
    pass


def format_of(file: File) -> Format:
    if is_cifar(file):
        return "cifar"
    if (head := file.head).startswith(GZIP):
        with open_data(file) as stream:
            head = stream.read(HEAD_BYTES)
    if not head:
        raise LenetError(f"{file} is empty; download or save it again")
    if is_magic(head[:4]):
        return "idx"
    if head[257:262] == b"ustar" or re.search(r"(?i)\.(tar\.bz2|tar\.xz|tbz2?|txz)$", file.name):
        return "archive"
    for start, cause in _FOREIGN.items():
        if re.match(start, head, re.DOTALL):
            raise ForeignFormat(f"{file} is {cause}")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        first_name = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        holds_arrays = file.suffix == "npz" or (file.suffix != "zip" and first_name.endswith(b".npy"))
        return "npz" if holds_arrays else "archive"
    if head.startswith((b"\x93NUMPY", b"PAR1")):
        return "parquet" if head.startswith(b"PAR1") else "npy"
    if re.match(rb"P[1-6]\s|GIF8", head):  # pictures that may pass for text
        return "picture"
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in head:
        return "table"
    from lenet_cli.images.decoding import looks_like_picture

    return "picture" if looks_like_picture(head) else "idx"  # whose reader says what is wrong


def is_picture(file: File) -> bool:
    if file.suffix in PICTURE_SUFFIXES or file.suffix in _OTHER_SUFFIXES:
        return file.suffix in PICTURE_SUFFIXES
    with suppress(LenetError):
        return format_of(file) == "picture"
    return False
