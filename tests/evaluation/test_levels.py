"""Values are read on the scale of the training set, whatever else is in their file."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from tests.data.samples import ANSWERS, DIGITS, write_folders

QUICK = {"model": "dense4", "iterations": 2, "batch_size": 8, "backend": "reference"}


def write_deep_png(path, values):
    """Pillow writes neither 16-bit colour nor 16-bit grey with alpha."""
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = b"IHDR" + header, b"IDAT" + rows, b"IEND"
    framed = (
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def seen_by(network, images):
    return np.rint(255 * network.activations(images)["input"][0, 0])


def test_signed_arrays_keep_their_scale_for_an_image_with_no_black():
    network = lenet_cli.train((DIGITS[:40] / 127.5 - 1, ANSWERS[:40]), **QUICK).network
    image = np.random.default_rng(0).integers(130, 256, (28, 28))
    probabilities = network.probabilities(image[None].astype(np.uint8))
    for given in (image / 127.5 - 1, image):
        np.testing.assert_array_equal(network.probabilities(given[None]), probabilities)


@pytest.mark.parametrize("channels", [2, 3])
def test_twelve_bits_in_a_deep_png_are_whole_from_a_path_and_from_pillow(channels):
    images = np.random.default_rng(0).integers(0, 256, (20, 9, 9, 1))
    for place, image in enumerate(images):
        planes = [image * 16] * 3 if channels == 3 else [image * 16, np.full_like(image, 65535)]
        write_deep_png(f"set/{place % 2}/{place}.png", np.concatenate(planes, axis=2))
    network = lenet_cli.train(data_dir="set", **QUICK).network
    with Image.open("set/0/0.png") as opened:
        for given in ("set/0/0.png", opened):
            np.testing.assert_array_equal(seen_by(network, given), images[0, ..., 0])


@pytest.mark.parametrize("no_data", [-9999, -3.4028235e38])
def test_a_maps_no_data_value_is_black(no_data):
    images = np.random.default_rng(0).integers(0, 256, (20, 9, 9))
    images[:, 0, 0] = 0
    for place, values in enumerate((images / 255).astype(np.float32)):
        values[0, 0] = no_data
        Path(f"set/{place % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(f"set/{place % 2}/{place}.tif")
    lenet_cli.train(data_dir="set", save_data=True, **QUICK)
    np.testing.assert_array_equal(seen_by(lenet_cli.Network.load("."), "set/0/0.tif"), images[0])


def test_pictures_on_another_scale_are_refused_as_a_test_set(caplog):
    noise = np.random.default_rng(0).integers(0, 256, (40, 9, 9)).astype(np.uint16)
    write_folders("twelve", noise[:20] * 16, np.arange(20) % 2)
    write_folders("sixteen", noise[20:] * 257, np.arange(20) % 2)
    with pytest.raises(lenet_cli.LenetError, match="far outside the network's, from 0 to 4080"):
        lenet_cli.train(train_images="twelve", test_images="sixteen", **QUICK)
    lenet_cli.train(train_images="twelve", **QUICK).network.predict("sixteen/0/0.png")
    assert "0.png: the values lie far outside" in caplog.text


def test_a_drawing_in_the_colour_of_the_stored_background_does_not_vanish():
    def drawn(digit, shade):
        return np.dstack([np.full((28, 28, 3), shade, np.uint8), digit])

    write_folders("set", [drawn(each, 255) for each in DIGITS[:40]], ANSWERS[:40])
    network = lenet_cli.train(data_dir="set", **QUICK).network
    assert seen_by(network, Image.fromarray(drawn(DIGITS[0], 0))).std() > 30
