"""NumPy's .npy files. Only numbers and text are read, so nothing is ever unpickled."""

import io
import tokenize
import warnings
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from lenet_cli.data.files import File, open_data
from lenet_cli.data.formats.reader import Reader, Request, one_set_without_labels
from lenet_cli.data.formats.stored import Stored
from lenet_cli.data.limits import read_values
from lenet_cli.system.errors import LenetError

_MAX_HEADER = 1 << 16  # bytes


def _read(file: File, request: Request) -> Stored:
    with open_data(file) as stream:
        return Stored(read_array(stream, file))


def _add_labels(stored: Stored, file: File, request: Request) -> Stored:
    with open_data(file) as stream:
        return stored._replace(labels=read_array(stream, file))


def read_array(stream: IO[bytes], file: File) -> NDArray[Any]:
    """Read one array. Unlike `numpy.load`, check the size in its header before allocating that much."""
    try:
        is_version_1 = npy.read_magic(stream)[0] == 1
        length_field = stream.read(2 if is_version_1 else 4)
        length = min(int.from_bytes(length_field, "little"), _MAX_HEADER)
        header = io.BytesIO(length_field + stream.read(length))
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of files from Python 2
            shape, fortran_order, dtype = read_header(header)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        raise LenetError(f"{file}: the array's header is truncated or damaged; save it again") from None
    if dtype.kind not in "buifSU" or not dtype.itemsize:
        cause = "Python objects, which are never unpickled" if dtype.hasobject else f"values of type {dtype}"
        raise LenetError(f"{file} holds {cause}; save an array of integers or floats")
    shape = shape or (1,)
    if fortran_order:
        return read_values(stream, file, shape[::-1], dtype).T
    return read_values(stream, file, shape, dtype)


READER = Reader(_read, contents=one_set_without_labels, add_labels=_add_labels)
