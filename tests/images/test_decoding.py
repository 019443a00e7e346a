"""Ordinary files with blemishes are read, and the rest are named for what they are."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from lenet_cli.images import decoding
from lenet_cli.system.errors import LenetError

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8))


def saved(kind, picture=PHOTO, **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def decoded(content):
    return np.asarray(decoding.decode(io.BytesIO(content), "photo"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright_despite_a_mistyped_tag(orientation):
    def with_tags(*tags):
        directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        return saved("JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + directory + bytes(4))

    turned, resolution_as_text = (0x112, 3, 1, orientation), (0x11A, 2, 3, 0x3237)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(with_tags(turned))))
    np.testing.assert_array_equal(decoded(with_tags(turned, resolution_as_text)), expected)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_and_no_more(progressive):
    whole = saved("JPEG", progressive=progressive)
    np.testing.assert_array_equal(decoded(whole[:-2]), decoded(whole))
    with pytest.raises(LenetError, match="damaged"):
        decoded(whole[:-200])


def test_a_large_colour_profile():
    np.testing.assert_array_equal(decoded(saved("PNG", icc_profile=bytes(3 << 20))), PHOTO)


def test_a_jpeg_past_pillows_limit_is_decoded_small(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    assert decoded(saved("JPEG", Image.new("L", (4000, 4000)))).shape == (500, 500)


def test_many_bands_are_named():
    content = saved("TIFF").replace(struct.pack("<HHIH", 277, 3, 1, 3), struct.pack("<HHIH", 277, 3, 1, 13))
    with pytest.raises(LenetError, match="13 bands"):
        decoded(content)
