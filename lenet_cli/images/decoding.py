"""Decoding picture files: upright, and with all their bits. A "deep" picture has more than 8 a channel."""

import functools
import io
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from lenet_cli.images.deep_formats import (
    TIFF_SIGNATURES,
    read_deep_ppm,
    read_unusual_tiff,
    require_one_page,
    tiff_tags,
    unusual_tiff_kind,
)
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

MAX_PIXELS = 120_000_000
MAX_JPEG_PIXELS = 2 * MAX_PIXELS  # since it is decoded small
# Pillow starts a program for EPS, only recognises the next five, and takes any bytes for the last three.
_EXCLUDED_FORMATS = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG", "IPTC", "IMT", "SPIDER"}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{0,24}avi[fs]))", re.DOTALL)
DETAIL = 480  # a JPEG is decoded at the smallest scale that leaves this many pixels a side
_REDUCTION = "lenet_reduction"  # the key in `Image.info` for the factor by which a JPEG was decoded smaller
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

# What makes a picture upright, by its EXIF orientation.
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # or a large ICC profile would be refused
logging.getLogger("PIL").addHandler(logging.NullHandler())  # its complaints become our messages

T = TypeVar("T")
# A deep picture is an array of (height, width, channels).
Picture: TypeAlias = Image.Image | NDArray[np.float32]
Batch: TypeAlias = dict[int, tuple[str, bytes] | LenetError]  # names and contents, by the file's index


class UnknownPicture(LenetError):
    """A file is in no format of pictures at all."""


def looks_like_picture(head: bytes) -> bool:
    """Tell whether a file's first bytes are those of a picture format that we read."""
    tests = (Image.OPEN[name][1] for name in _formats())
    return bool(_HEIC.match(head)) or any(test and test(head[:16].ljust(16)) for test in tests)


def decode_batch(batch: Batch, work: Callable[[Picture], T]) -> dict[int, T | LenetError]:
    """Decode each file, and return the result of `work(picture)` or the file's error, by its index."""
    results: dict[int, T | LenetError] = {}
    for index, file in batch.items():
        if isinstance(file, LenetError):
            results[index] = file
            continue
        name, content = file
        try:
            results[index] = work(decode(io.BytesIO(content), name))
        except LenetError as error:
            results[index] = error
    return results


def decode(stream: io.BytesIO, name: object) -> Picture:
    """Decode a picture file. Pillow may warn of odd metadata, and of sizes below our limit."""
    try:
        if stream.getvalue().startswith(TIFF_SIGNATURES):
            tags = tiff_tags(stream)
            kind = unusual_tiff_kind(tags, name)
            if kind:
                pixels = tags[ExifTags.Base.ImageWidth] * tags[ExifTags.Base.ImageLength]
                _require_within(pixels, MAX_PIXELS, name)
                return read_unusual_tiff(stream, name, kind)
        return _with_pillow(stream, name)
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except UnidentifiedImageError:
        raise UnknownPicture(f"{name} is not a readable picture; save it as PNG or JPEG") from None
    except (LenetError, MemoryError):
        raise
    except Exception as error:  # the decoders raise many kinds
        raise LenetError(f"{name} is a damaged picture ({error}); save it again or remove it") from None


def _with_pillow(stream: io.BytesIO, name: object) -> Picture:
    stream.seek(0)
    picture = _open(stream)
    limit = MAX_JPEG_PIXELS if picture.format == "JPEG" else MAX_PIXELS
    _require_within(picture.width * picture.height, limit, name)
    stored_side = max(picture.size)
    picture.draft(None, (DETAIL, DETAIL))
    if picture.format == "JPEG":
        picture = _loaded_jpeg(picture, stream)
        picture.info[_REDUCTION] = stored_side / max(picture.size)
        return upright(picture)
    if picture.format == "TIFF":
        require_one_page(picture, name)
    deep = read_deep_ppm(picture, stream) if picture.format == "PPM" else _deep_colour(picture, stream)
    return upright(picture) if deep is None else deep


def _deep_colour(picture: Image.Image, stream: io.BytesIO) -> NDArray[np.float32] | None:
    """Return the values of a picture with several channels of 16 bits, of which Pillow would keep only 8."""
    if isinstance(picture, PngImagePlugin.PngImageFile) and picture.tile[0].args == "LA;16B":
        picture.tile = [picture.tile[0]._replace(args="RGBA")]  # its four bytes, as they are
        return np.array(upright(picture)).view(">u2")[..., [0, 0, 0, 1]].astype(np.float32)
    tiles = _low_byte_tiles(picture)
    if not tiles:
        return None
    low = Image.open(io.BytesIO(stream.getvalue()), formats=_formats())
    low.tile = tiles
    return 256 * np.asarray(upright(picture), np.float32) + np.asarray(upright(low), np.float32)


def _require_within(pixels: int, limit: int, name: object) -> None:
    if pixels > limit:
        raise _too_large(name)


def _too_large(name: object) -> LenetError:
    return LenetError(
        f"{name} is past the limit of {MAX_PIXELS:,} pixels, or twice that for JPEG; scale it down"
    )


def from_pillow(picture: Image.Image) -> Picture:
    """Turn a user's Pillow image into a `Picture`. One that may be deep is decoded again from its file."""
    file = getattr(picture, "fp", None)
    may_be_deep = picture.format in ("TIFF", "PPM") or ";16" in str(getattr(picture, "tile", ""))
    is_one_unread_page = getattr(picture, "tile", None) and not getattr(picture, "is_animated", False)
    if file and may_be_deep and is_one_unread_page:
        file.seek(0)
        return decode(io.BytesIO(file.read()), "the picture")
    return upright(picture)


def upright(picture: Image.Image) -> Picture:
    """Turn a picture as its EXIF orientation says. A deep grey one becomes an array."""
    picture.load()
    # ImageOps.exif_transpose fails on any mistyped tag, since it writes them all anew.
    with suppress(Exception):
        picture = picture.transpose(_TRANSPOSITIONS[picture.getexif()[ExifTags.Base.Orientation]])
    is_deep = picture.mode.startswith(("I", "F"))
    return np.asarray(picture, np.float32)[..., None] if is_deep else picture


def size_of(picture: Picture) -> tuple[int, int]:
    """Return a picture's height and width."""
    return (picture.height, picture.width) if isinstance(picture, Image.Image) else picture.shape[:2]


def reduction_of(picture: Picture) -> float:
    """Return the factor by which a picture was decoded smaller than its file stores it."""
    return float(picture.info.get(_REDUCTION, 1)) if isinstance(picture, Image.Image) else 1


@functools.cache
def _formats() -> tuple[str, ...]:
    """Return the names of the Pillow formats that we read."""
    Image.preinit()  # the common ones, which are then tried first
    Image.init()
    return tuple(name for name in Image.ID if name not in _EXCLUDED_FORMATS)


def _open(stream: IO[bytes]) -> Image.Image:
    head = stream.read(64)
    stream.seek(0)
    if head.startswith(b"\xff\xd8\xff"):  # Image.open would refuse a large one
        return JpegImagePlugin.JpegImageFile(stream)
    if not _HEIC.match(head):
        return Image.open(stream, formats=_formats())
    picture: Image.Image = import_extra("pillow_heif", "heic", "HEIC").HeifImageFile(stream)
    return picture


def _loaded_jpeg(picture: Image.Image, stream: io.BytesIO) -> Image.Image:
    """Load a JPEG. Accept one that lacks only its end marker, and refuse one that lacks pixels."""
    try:
        picture.load()
    except OSError:
        # If no pixels are missing, it looks the same whatever bytes are put before a new end marker.
        endings = [64 * filler + b"\xff\xd9" for filler in (b"\0", b"\xaa")]
        mended = [_open(io.BytesIO(stream.getvalue() + ending)) for ending in endings]
        for each in mended:
            each.draft(None, (DETAIL, DETAIL))
        if mended[0].tobytes() != mended[1].tobytes():
            raise
        return mended[0]
    return picture


def _low_byte_tiles(picture: Image.Image) -> list[Any]:
    """Return Pillow's tiles for decoding the low bytes of 16-bit colour, or none for any other picture.

    Pillow keeps only the high byte. Told that the file has the other byte order, it keeps the low one.
    """
    tiles = []
    for tile in getattr(picture, "tile", ()):
        mode, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else [tile.args]
        if not (isinstance(mode, str) and re.fullmatch("RGB[AX]?;16[BLN]", mode)):
            return []
        mode = mode[:-1] + _OTHER_BYTE_ORDER[mode[-1]]
        tiles.append(tile._replace(args=(mode, *rest) if rest else mode))
    return tiles
