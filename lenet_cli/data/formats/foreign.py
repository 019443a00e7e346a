"""Formats that are known by their first bytes and are not read, each with a way to convert it."""

import re

from lenet_cli.data.files import File
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_SAVE = "and then save the arrays with numpy.savez('set.npz', x=images, y=labels)"
# A regular expression for a file's first bytes, and the message that follows "FILE is".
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
    """A file is in a format that is known, and not read."""


def foreign_format(file: File, head: bytes) -> ForeignFormat | None:
    """Return the refusal for a file that starts with `head`, if its format is one of those above."""
    for signature, cause in _FOREIGN.items():
        if re.match(signature, head, re.DOTALL):
            return ForeignFormat(f"{file} is {cause}")
    return None
