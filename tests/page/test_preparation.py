"""A dropped picture becomes the input that `predict` makes of the same file."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from benchmarks.made_photos import photographed
from lenet_cli.images.decoding import decode
from lenet_cli.images.preparing import network_input
from tests.page.driving import as_file
from tests.page.networks import PAGE, small_network, write_page
from tests.support.commands import tiny

ORIENTATION = 0x0112
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'


def open_resizing_page(page, channels=3, **metadata):
    weights, images = small_network("conv3x3,gap", (channels, 16, 21), preparation="resize", **metadata)
    write_page(weights, images)
    page.open(PAGE)
    return weights.metadata


def noise(width, height, channels=3):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8))


def smooth(width, height, channels=3):
    return noise(9, 6, channels).resize((width, height), Image.Resampling.BICUBIC)


def exif_of(orientation, byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x010F] = "A camera"
    exif[ORIENTATION] = orientation
    return exif


def difference(page, file, metadata):
    """Drop a file, and return the largest difference between the page's input and that of `predict`."""
    page.drop(file)
    assert not page.text("#problem")
    expected = network_input(decode(io.BytesIO(file), "mine"), metadata).image
    return np.abs(page.pixels() - expected.ravel()).max()


@pytest.mark.parametrize(("fit", "channels"), [(None, 3), ("stretch", 1), ("crop", 3), ("pad", 1)])
def test_resizing_gives_the_same_bytes(page, fit, channels):
    metadata = open_resizing_page(page, channels, fit=fit)
    for size in [(21, 16), (5, 3), (150, 61), (64, 531), (457, 343), (700, 2), (1, 90), (42, 25)]:
        assert difference(page, as_file(noise(*size)), metadata) == 0, size


def test_a_photo_of_12_megapixels_needs_no_large_or_scaling_canvas(page):
    metadata = open_resizing_page(page, fit="crop")
    page.run("""() => {
        window.draws = [];
        const { drawImage } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.drawImage = function (...given) {
            draws.push({ isScaled: given.length > 3, pixels: this.canvas.width * this.canvas.height });
            drawImage.apply(this, given);
        };
    }""")
    assert difference(page, as_file(smooth(4001, 3003), "JPEG", exif=exif_of(6)), metadata) <= 1
    draws = page.value("draws")
    assert draws and not any(each["isScaled"] or each["pixels"] > 2e6 for each in draws)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_every_orientation_gives_the_same_upright_picture(page, kind):
    metadata = open_resizing_page(page)
    picture = smooth(90, 50)
    for orientation in range(10):  # of which the first and the last mean nothing
        exif = exif_of(orientation, "<>"[orientation % 2])
        assert difference(page, as_file(picture, kind, exif=exif), metadata) <= 1, orientation
    cut_short = exif_of(6).tobytes()[:20]
    page.drop(as_file(picture, kind, exif=cut_short))
    assert not page.text("#problem")

    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    assert difference(page, as_file(picture, kind, xmp=XMP, pnginfo=text), metadata) <= 1


def test_a_colour_profile_is_ignored_as_predict_ignores_it(page):
    metadata = open_resizing_page(page)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    for kind in ("JPEG", "PNG", "WEBP"):
        assert difference(page, as_file(smooth(90, 50), kind, icc_profile=swapped), metadata) <= 1, kind


@pytest.mark.parametrize("background", [None, "white", "black"])
def test_transparency_gets_the_same_background(page, background):
    metadata = open_resizing_page(page, background=background)
    dark = smooth(90, 50, 4)
    light = Image.merge("LA", [Image.new("L", dark.size, 230), dark.getchannel("A")])
    for picture in (dark, light):
        assert difference(page, as_file(picture), metadata) <= 1  # a canvas rounds what is half transparent


def test_only_a_dim_picture_is_brightened(page):
    metadata = open_resizing_page(page, pixel_max=18)
    for peak in (36, 37):
        picture = noise(50, 40).point(lambda value, peak=peak: value * peak // 255)
        assert difference(page, as_file(picture), metadata) == 0


def test_16_bits_are_refused_where_they_matter(page):
    open_resizing_page(page, levels=(0, 4095))
    page.drop(as_file(Image.fromarray(np.full((9, 9), 3000, np.uint16))))
    assert "16 bits" in page.text("#problem")


def test_pictures_of_digits_are_read(page, digits):
    images, labels = tiny("t10k")
    generator = np.random.default_rng(0)
    page.open(digits).drop(as_file(Image.fromarray(images[0])))
    np.testing.assert_array_equal(page.pixels(), images[0].ravel())
    for image, label in zip(images[:4], labels, strict=False):
        large = Image.fromarray(image).resize((200, 200), Image.Resampling.BICUBIC)
        ink = np.pad(large, ((40, 90), (150, 60)))
        photo = photographed(ink / 255, 140, generator, ["plain", "ruled"])
        on_its_side = as_file(photo.rotate(90, expand=True), "JPEG", exif=exif_of(6))
        light_on_grey = as_file(Image.fromarray(ink // 2 + 40))
        for file in (on_its_side, light_on_grey):
            page.drop(file)
            assert page.text("#answer") == str(label)
    page.drop(as_file(Image.new("L", (90, 60), 200)))
    assert page.text("#answer") == "Not sure" and "looks blank" in page.text("#doubt")


@pytest.mark.parametrize("shade", [0, 255])
def test_a_transparent_digit_is_visible_in_dark_mode_and_is_read(page, digits, digit_network, shade):
    ink = np.array(Image.fromarray(tiny("t10k")[0][0]).resize((200, 200), Image.Resampling.BICUBIC))
    picture = Image.fromarray(np.dstack([np.full_like(ink, shade), ink]))
    page.open(digits).drop(as_file(picture))
    assert page.value("matchMedia('(prefers-color-scheme: dark)').matches")
    assert page.text("#answer") == str(digit_network.predict(picture))
    assert np.ptp(page.screenshot("#pad").convert("L")) > 200
