"""Pictures with more than 8 bits a channel that Pillow would misread: some kinds of TIFF, and PPM."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra

_BIG_TIFF = b"II+\0"
TIFF_SIGNATURES = b"II*\0", b"MM\0*", _BIG_TIFF
_TAGS = ExifTags.Base
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # of the tag PhotometricInterpretation
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3  # of the tag SampleFormat
_BITS_THAT_PILLOW_READS = {_UNSIGNED: (12, 16), _SIGNED: (16, 32), _FLOAT: (32,)}
_SEPARATE_PLANES = 2  # of the tag PlanarConfiguration
_THUMBNAIL_OR_MASK = 0b101  # bits of the tag NewSubfileType
_MOST_BANDS = 4
_FULL_SCALE = 65535
# By the tag Orientation: whether to swap the axes, and then the steps along the rows and the columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def tiff_tags(stream: io.BytesIO) -> ImageFileDirectory_v2:
    """Read the tags of a TIFF's first page."""
    stream.seek(0)
    header = stream.read(16)
    tags = ImageFileDirectory_v2(header if header.startswith(_BIG_TIFF) else header[:8])
    stream.seek(tags.next)
    tags.load(stream)
    return tags


def unusual_tiff_kind(tags: ImageFileDirectory_v2, name: object) -> str | None:
    """Describe a TIFF that Pillow misreads or cannot open, or else return None. Refuse too many bands."""
    bands = tags.get(_TAGS.SamplesPerPixel, 1)
    if bands > _MOST_BANDS:
        raise LenetError(
            f"{name} has {bands} bands; keep three with `gdal_translate -b 4 -b 3 -b 2`, or give arrays"
        )
    bits = max(np.atleast_1d(tags.get(_TAGS.BitsPerSample, 1)))
    sample_format = max(np.atleast_1d(tags.get(_TAGS.SampleFormat, _UNSIGNED)))
    is_unsigned = sample_format == _UNSIGNED
    photometric = tags.get(_TAGS.PhotometricInterpretation, _BLACK_IS_ZERO)
    is_uint16 = bits == 16 and is_unsigned
    if bits <= 8 and is_unsigned:
        return None
    if bands > 1 and tags.get(_TAGS.PlanarConfiguration) == _SEPARATE_PLANES:
        return f"a {bits}-bit TIFF with separate planes"
    if photometric == _WHITE_IS_ZERO:
        return f"a {bits}-bit TIFF in which white is zero"
    if bands > 1 and not (is_uint16 and photometric == _RGB):
        return f"a {bits}-bit TIFF with {bands} bands"
    if bits not in _BITS_THAT_PILLOW_READS.get(sample_format, ()):
        return f"a TIFF with {'unsigned' if is_unsigned else 'signed or floating-point'} {bits}-bit values"
    if tags.prefix == b"MM" and not is_uint16:
        return f"a big-endian {bits}-bit TIFF"
    return None


def require_one_page(picture: Any, name: object) -> None:
    """Refuse a TIFF stack, of which Pillow would read only the first page. A thumbnail is no further page."""
    if not picture.is_animated:
        return
    size = picture.size
    picture.seek(1)
    is_thumbnail_or_mask = picture.tag_v2.get(_TAGS.NewSubfileType, 0) & _THUMBNAIL_OR_MASK
    is_stack = picture.size == size and not is_thumbnail_or_mask
    picture.seek(0)
    if is_stack:
        raise _stack_error(name)


def read_unusual_tiff(stream: io.BytesIO, name: object, kind: str) -> NDArray[np.float32]:
    """Return the values as (height, width, channels): grey, RGB, or RGB and a 16-bit opacity."""
    tifffile = import_extra("tifffile", "tiff", f"{name}, {kind},")
    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        page = file.pages.first
        if file.series[0].size > page.size:
            raise _stack_error(name)
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or page.imagedepth > 1:
            raise LenetError(f"{name} is {kind}, and neither grey nor RGB; save it as PNG")
        stored = page.asarray()
        has_opacity = any(page.extrasamples)
        is_swapped, down, across = _ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, 1, 1))

    bands_last = np.moveaxis(stored, page.axes.index("S"), -1) if "S" in page.axes else stored[..., None]
    if is_swapped:
        bands_last = bands_last.swapaxes(0, 1)
    values = bands_last[::down, ::across].astype(np.float32)
    full_scale = 1 if stored.dtype.kind == "f" else 2**page.bitspersample - 1
    colour = values[..., :-1] if has_opacity else values
    if page.photometric == _WHITE_IS_ZERO:
        colour = full_scale - colour
    if colour.shape[2] not in (1, 3):
        raise LenetError(f"{name} has {colour.shape[2]} bands; keep one or three with `gdal_translate -b 1`")
    if not has_opacity:
        return np.ascontiguousarray(colour)
    opacity = values[..., -1:] * np.float32(_FULL_SCALE / full_scale)
    return np.concatenate([np.broadcast_to(colour, (*colour.shape[:2], 3)), opacity], axis=2)


def read_deep_ppm(picture: Any, stream: io.BytesIO) -> NDArray[np.float32] | None:
    """Return the values of a colour PPM with more than 8 bits, scaled to 16 as Pillow scales a grey one."""
    codec, _, offset, arguments = picture.tile[0]
    if picture.mode != "RGB" or codec == "raw" or arguments[-1] <= 255:
        return None
    body = stream.getvalue()[offset:]
    count = 3 * picture.width * picture.height
    if codec == "ppm_plain":
        values = np.array(body.split(None, count)[:count]).astype(np.float32)
    else:
        values = np.frombuffer(body, ">u2", count).astype(np.float32)
    scaled: NDArray[np.float32] = np.rint(values * np.float32(_FULL_SCALE / arguments[-1]))
    return scaled.reshape(picture.height, picture.width, 3)


def _stack_error(name: object) -> LenetError:
    return LenetError(
        f"{name} is a TIFF stack, with several pages or channels; save one of them, or merge them into RGB"
    )
