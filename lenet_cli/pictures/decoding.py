"""Picture files, upright and with the values that they store."""

import functools
import io
import re
import sys
from collections.abc import Callable
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

MAX_PIXELS = 120_000_000
# Pillow starts a program for EPS, only recognises the next five, and takes any bytes for the last three.
_SHUNNED = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG", "IPTC", "IMT", "SPIDER"}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{0,24}avi[fs]))", re.DOTALL)
DETAIL = 480  # a JPEG is decoded at the smallest scale that leaves this many pixels a side
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

T = TypeVar("T")
# One with more than 8 bits a channel is an array of (height, width, channels).
Picture: TypeAlias = Image.Image | NDArray[np.float32]
Batch: TypeAlias = dict[int, tuple[str, bytes] | LenetError]  # names and contents, by the file's place


class MissingDecoder(LenetError):
    """The picture may be sound."""


def looks_like_picture(head: bytes) -> bool:
    tests = (Image.OPEN[name][1] for name in _formats())
    return bool(_HEIC.match(head)) or any(test and test(head[:16].ljust(16)) for test in tests)


def decode_batch(batch: Batch, work: Callable[[Picture], T]) -> dict[int, T | LenetError]:
    results: dict[int, T | LenetError] = {}
    for place, file in batch.items():
        try:
            results[place] = (
                file if isinstance(file, LenetError) else work(decode(io.BytesIO(file[1]), file[0]))
            )
        except LenetError as error:
            results[place] = error
    return results


def decode(stream: io.BytesIO, name: object) -> Picture:
    """Pillow warns of odd metadata, and of sizes below our limit."""
    too_large = LenetError(f"{name} is past the limit of {MAX_PIXELS:,} pixels; scale it down")
    try:
        picture = _open(stream)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        picture.draft(None, (DETAIL, DETAIL))
        if tiles := _low_byte_tiles(picture):
            low = Image.open(io.BytesIO(stream.getvalue()), formats=_formats())
            low.tile = tiles
            values: Picture = 256 * np.asarray(upright(picture), np.float32) + np.asarray(upright(low))
            return values
        return upright(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise LenetError(f"{name} is not a readable picture; save it as PNG or JPEG") from None
    except (LenetError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise LenetError(f"{name} is a damaged picture ({error}); save it again or remove it") from None


def upright(picture: Image.Image) -> Picture:
    """It may turn `picture` itself."""
    picture.load()
    ImageOps.exif_transpose(picture, in_place=True)
    return np.asarray(picture, np.float32)[..., None] if picture.mode.startswith(("I", "F")) else picture


def size_of(picture: Picture) -> tuple[int, int]:
    """Height and width."""
    return (picture.height, picture.width) if isinstance(picture, Image.Image) else picture.shape[:2]


@functools.cache
def _formats() -> tuple[str, ...]:
    Image.preinit()  # the common ones, which are then tried first
    Image.init()
    return tuple(name for name in Image.ID if name not in _SHUNNED)


def _open(stream: IO[bytes]) -> Image.Image:
    if not _HEIC.match(stream.read(64)):
        return Image.open(stream, formats=_formats())
    try:
        plugin = import_extra("pillow_heif", "heic", "HEIC")
    except LenetError as error:
        raise MissingDecoder(str(error)) from None
    stream.seek(0)
    picture: Image.Image = plugin.HeifImageFile(stream)
    return picture


def _low_byte_tiles(picture: Image.Image) -> list[Any]:
    """Pillow keeps only the high byte of 16-bit colour. In the other byte order, it keeps the low one."""
    tiles = []
    for tile in getattr(picture, "tile", ()):
        mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
        if not (isinstance(mode, str) and re.fullmatch("RGB[AX]?;16[BLN]", mode)):
            return []
        mode = mode[:-1] + _OTHER_ORDER[mode[-1]]
        tiles.append(tile._replace(args=(mode, *rest) if rest else mode))
    return tiles
