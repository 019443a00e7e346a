"""What checkpoints and exports have in common: they are safetensors files, with JSON in their metadata."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import in_blocks
from lenet_cli.system.errors import LenetError


def metadata_of(path: Path) -> dict[str, str]:
    """Return the metadata of a safetensors file, or an empty dict for any other file."""
    with suppress(LenetError), opened(path) as file:
        return file.metadata() or {}
    return {}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open a safetensors file. In the block, errors that a malformed file can cause become a LenetError."""
    from safetensors import SafetensorError, safe_open

    try:
        path.open("rb").close()  # for the system's own words on a missing file or a folder
        with safe_open(path, "numpy") as file:
            yield file
        return
    except OSError as error:
        cause = f"{error.strerror or error}; name a checkpoint or a .safetensors export"
    except SafetensorError as error:
        cause = f"it is cut short, damaged or no safetensors file ({error}); name a checkpoint or an export"
    except (LookupError, TypeError, ValueError, AttributeError):
        cause = "it is damaged; restore it from a copy"
    except LenetError as error:
        cause = str(error)
    raise LenetError(f"cannot use {path}: {cause}")


def fingerprint(*arrays: NDArray[Any]) -> str:
    """Return a SHA-256 of the arrays' shapes and bytes."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        for block in in_blocks(array):
            digest.update(block.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def checksum_of(text: str, *tensors: NDArray[Any]) -> str:
    """Return the checksum of a file's JSON together with its tensors."""
    return fingerprint(np.frombuffer(text.encode(), np.uint8), *tensors)
