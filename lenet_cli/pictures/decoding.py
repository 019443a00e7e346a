"""Picture files as a viewer shows them: upright, opaque, and with 8 bits a channel."""

import functools
import re
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

MAX_PIXELS = 120_000_000
# Pillow starts a program for EPS, only recognises the next five, and takes any bytes for the last three.
_SHUNNED = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG", "IPTC", "IMT", "SPIDER"}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{0,24}avi[fs]))", re.DOTALL)
DETAIL = 480  # a JPEG is decoded at the smallest scale that leaves this many pixels a side


class MissingDecoder(LenetError):
    """The picture may be sound."""


def looks_like_picture(head: bytes) -> bool:
    tests = (Image.OPEN[name][1] for name in _formats())
    return bool(_HEIC.match(head)) or any(test and test(head[:16].ljust(16)) for test in tests)


def decode(stream: IO[bytes], name: object) -> Image.Image:
    """A picture in mode L or RGB. Pillow warns of odd metadata, and of sizes below our limit."""
    too_large = LenetError(f"{name} is past the limit of {MAX_PIXELS:,} pixels; scale it down")
    try:
        picture = _open(stream)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        picture.draft(None, (DETAIL, DETAIL))
        picture.load()
        return plain_picture(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise LenetError(f"{name} is not a readable picture; save it as PNG or JPEG") from None
    except (LenetError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise LenetError(f"{name} is a damaged picture ({error}); save it again or remove it") from None


def plain_picture(picture: Image.Image) -> Image.Image:
    """It may turn `picture` itself."""
    ImageOps.exif_transpose(picture, in_place=True)
    return _opaque(_eight_bits(picture))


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


def _eight_bits(picture: Image.Image) -> Image.Image:
    if not picture.mode.startswith(("I", "F")):
        return picture
    # Pillow's own conversion would clip at 255.
    values = np.nan_to_num(np.asarray(picture, np.float32))
    peak = values.max()
    white = 1 if peak <= 1 else 255 if peak <= 255 else max(65535, peak)
    return Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))


def _opaque(picture: Image.Image) -> Image.Image:
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if not picture.has_transparency_data:
        return picture if picture.mode == mode else picture.convert(mode)
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    # White goes behind it, unless all that is drawn is light, and would vanish there.
    drawn = picture.convert("L").histogram(alpha.point(lambda opacity: 255 * (opacity > 32)))
    page = Image.new(mode, picture.size, "white" if sum(drawn[:160]) > sum(drawn) / 200 else "black")
    page.paste(picture.convert(mode), mask=alpha)
    return page
