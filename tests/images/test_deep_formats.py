"""Pictures with more than 8 bits a channel give the values that they store, or are refused by name."""

import io
import itertools
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from lenet_cli.images.decoding import decode, from_pillow
from lenet_cli.system.errors import LenetError

VALUES = np.random.default_rng(0).integers(0, 4096, (20, 36, 3))


def tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def decoded(content):
    return np.asarray(decode(io.BytesIO(content), "scan"))


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("bands", ["grey", "contig", "separate"])
def test_every_kind_of_tiff_gives_its_values(dtype, bands):
    offset = {"u4": 2**31, "i2": -999, "i4": -999}.get(dtype, 0)
    values = (VALUES + offset).astype(dtype)[..., : 1 if bands == "grey" else 3]
    stored = {"grey": values[..., 0], "contig": values, "separate": values.transpose(2, 0, 1)}[bands]
    colour = {} if bands == "grey" else {"photometric": "rgb", "planarconfig": bands}
    packings = [
        {},
        {"compression": "zlib"},
        {"compression": "lzw", "predictor": True},
        {"compression": "packbits"},
    ]
    for order, packing, tile in itertools.product("<>", packings, [None, (16, 16)]):
        content = tiff(stored, byteorder=order, tile=tile, **colour, **packing)
        np.testing.assert_array_equal(
            decoded(content), values.astype(np.float32), f"{order} {packing} {tile}"
        )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_bigtiff(dtype):
    grey = VALUES[..., 0].astype(dtype)
    np.testing.assert_array_equal(decoded(tiff(grey, bigtiff=True)).squeeze(), grey)


def test_white_may_be_zero():
    grey = VALUES[..., :1].astype(np.uint16)
    np.testing.assert_array_equal(decoded(tiff(65535 - grey[..., 0], photometric="miniswhite")), grey)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_unusual_tiff_is_turned_as_a_usual_one_is(orientation):
    tags, grey = [(274, "H", 1, orientation)], VALUES[..., 0]
    usual = decoded(tiff(grey.astype(np.uint16), extratags=tags))
    np.testing.assert_array_equal(decoded(tiff(grey.astype(np.float64), extratags=tags)), usual)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f8"])
def test_a_stack_is_refused_and_a_thumbnail_is_not(dtype):
    planes = VALUES.transpose(2, 0, 1).astype(dtype)
    with pytest.raises(LenetError, match="TIFF stack"):
        decoded(tiff(planes, photometric="minisblack", metadata=None))
    with tifffile.TiffWriter(content := io.BytesIO()) as file:
        file.write(planes[0])
        file.write(planes[0, ::4, ::4], subfiletype=1)
    np.testing.assert_array_equal(decoded(content.getvalue()).squeeze(), planes[0])


def test_without_the_extra_the_kind_is_named(monkeypatch):
    content = tiff(VALUES.transpose(2, 0, 1).astype(np.uint16), photometric="rgb", planarconfig="separate")
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(LenetError, match="16-bit TIFF with separate planes, needs the 'tiff' extra"):
        decoded(content)


@pytest.mark.parametrize("white", [4095, 65535])
def test_a_deep_ppm_gives_in_colour_what_a_pgm_gives_in_grey(white):
    greys = [
        decoded(b"P5 36 20 %d\n" % white + VALUES[..., band].astype(">u2").tobytes()) for band in range(3)
    ]
    binary = b"P6 36 20 %d\n" % white + VALUES.astype(">u2").tobytes()
    plain = b"P3 36 20 %d\n" % white + " ".join(map(str, VALUES.flat)).encode()
    for found in (decoded(binary), decoded(plain), from_pillow(Image.open(io.BytesIO(binary)))):
        np.testing.assert_allclose(found, np.concatenate(greys, axis=2), atol=1)
