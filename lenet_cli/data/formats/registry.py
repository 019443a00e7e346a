"""The table of formats: how each is recognised, and which module reads it.

To add a format, write a module with a `READER` and add a row to `FORMATS`. `__init__.py` has the steps.
"""

import importlib
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from lenet_cli.data.files import GZIP, HEAD_BYTES, File, open_data
from lenet_cli.data.formats import emnist
from lenet_cli.data.formats.cifar import is_cifar
from lenet_cli.data.formats.foreign import foreign_format
from lenet_cli.data.formats.idx import is_magic
from lenet_cli.data.formats.reader import Reader, Request
from lenet_cli.data.formats.stored import Stored
from lenet_cli.system.errors import LenetError

# A file with one of these suffixes is a picture even if it is damaged. Other files are told by their content.
PICTURE_SUFFIXES = {"png", "jpg", "jpeg", "pgm", "ppm", "pbm", "pnm", "bmp", "gif", "tif", "tiff", "webp"}
PICTURE_SUFFIXES |= {"jfif", "jpe", "heic", "heif", "avif", "jp2", "tga"}
ARCHIVE_SUFFIXES = {"zip", "tar", "tgz", "tbz", "tbz2", "txz", "bz2", "xz"}
# A folder may hold thousands of these, so they are not opened in search of pictures.
_NEVER_PICTURES = {"csv", "tsv", "txt", "npy", "npz", "json", "xml", "md", "py", "bin", *ARCHIVE_SUFFIXES}
_ZIP = b"PK\x03\x04", b"PK\x05\x06"


class Format(NamedTuple):
    """A row of `FORMATS`."""

    name: str  # for messages
    # Tells whether a file is in this format. It gets the file, and its first `HEAD_BYTES` after any gzip.
    test: Callable[[File, bytes], object]
    # The module in this package that has the `READER`. It is named, so that it can be imported late.
    module: str | None = None
    # A regular expression for the whole file name, in lower case and without `.gz`. Only files that match
    # are found in a folder; any other has to be named by a flag.
    file_names: str | None = None


def _is_npz(file: File, head: bytes) -> bool:
    # A zip file starts with the header of its first member, which has the length of its name and the name.
    name_length = int.from_bytes(head[26:28], "little")
    first_name = head[30 : 30 + name_length]
    holds_arrays = file.suffix == "npz" or (file.suffix != "zip" and first_name.endswith(b".npy"))
    return head.startswith(_ZIP) and holds_arrays


def _is_tar(file: File, head: bytes) -> bool:
    return head[257:262] == b"ustar" or bool(re.search(r"(?i)\.(tar\.bz2|tar\.xz|tbz2?|txz)$", file.name))


def _is_text(file: File, head: bytes) -> bool:
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_picture_with_text_header = re.match(rb"P[1-6]\s|GIF8", head)
    return (is_utf16 or b"\0" not in head) and not is_picture_with_text_header


def _is_picture(file: File, head: bytes) -> bool:
    from lenet_cli.images.decoding import looks_like_picture

    return looks_like_picture(head)


# The first row whose test passes is a file's format. Put a new row above "foreign", which refuses
# formats such as HDF5 by name. The rows below it have loose tests, which would also pass on your files.
FORMATS = (
    Format("cifar", lambda file, _: is_cifar(file), "cifar", r"(data_batch_\d+|test_batch|train|test)\.bin"),
    Format("idx", lambda _, head: is_magic(head[:4]), "idx", r".*idx(\d[-_.][a-z]+)?"),
    Format("npy", lambda _, head: head.startswith(b"\x93NUMPY"), "npy", r".*\.npy"),
    Format("npz", _is_npz, "npz", r".*\.npz"),
    Format("parquet", lambda _, head: head.startswith(b"PAR1"), "parquet", r".*\.parquet"),
    Format("archive", _is_tar),
    Format("foreign", foreign_format),
    Format("archive", lambda _, head: head.startswith(_ZIP)),
    Format("table", _is_text, "tables", r".*\.(csv|tsv|arff|data|train|test|tra|tes)"),
    Format("picture", _is_picture),
    Format("idx", lambda *_: True, "idx"),  # anything else: the IDX reader says what is wrong with it
)


def format_of(file: File) -> Format:
    """Return a file's format, by its content. One that is known and not read raises `ForeignFormat`."""
    head = file.head
    if head.startswith(GZIP) and not is_cifar(file):  # a CIFAR batch may start like gzip by chance
        with open_data(file) as stream:
            head = stream.read(HEAD_BYTES)
    if not head:
        raise LenetError(f"{file} is empty; download or save it again")
    found = next(each for each in FORMATS if each.test(file, head))
    refusal = foreign_format(file, head) if found.name == "foreign" else None
    if refusal:
        raise refusal
    return found


def is_picture(file: File) -> bool:
    """Tell whether a file is one picture, by its suffix or else by its content."""
    if file.suffix in PICTURE_SUFFIXES:
        return True
    with suppress(LenetError):
        return file.suffix not in _NEVER_PICTURES and format_of(file).name == "picture"
    return False


def is_named_as_bundle(file: File) -> bool:
    """Tell whether a file's name is that of a bundle, which is a file of many images or of their labels."""
    name = file.name.lower().removesuffix(".gz")
    patterns = "|".join(each.file_names for each in FORMATS if each.file_names)
    return bool(re.fullmatch(patterns, name, re.DOTALL)) and "submission" not in name


def reader_of(file: File) -> Reader:
    """Return the `READER` of a file's format. A single picture or an archive is refused."""
    name, _, module, _ = format_of(file)
    if name == "picture":
        raise LenetError(f"{file} is one picture; give a folder that holds a folder for each class")
    if module is None:
        raise LenetError(f"{file} is an archive inside an archive or under another name; unpack it")
    reader: Reader = importlib.import_module(f"{__package__}.{module}").READER
    return reader


def read_images(file: File, request: Request) -> Stored:
    """Read a file of many images in any format, with the labels that it has."""
    stored = reader_of(file).read(file, request)
    if isinstance(stored.images, list):
        return stored
    return stored._replace(images=emnist.upright(stored.images, file))


def with_labels(stored: Stored, file: File, request: Request) -> Stored:
    """Return `stored` with the labels that a separate file holds."""
    name, _, module, _ = format_of(file)
    add_labels = reader_of(file).add_labels if module else None
    if not add_labels:
        raise LenetError(f"{file} holds {name} data, not labels; give an IDX, NumPy or CSV file")
    return add_labels(stored, file, request)
