import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.evaluation.unlabelled import list_files, read_unlabelled
from lenet_cli.images.decoding import decode
from lenet_cli.images.preparing import BLANK, network_input
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from tests.data.samples import (
    DIGITS,
    IMAGES,
    LABELS,
    csv_text,
    idx,
    table,
    write,
)

Y, X = np.mgrid[:300, :400]
SCENES = {
    "gradient": lambda page: page * (0.4 + X / 700),
    "shadow": lambda page: page * np.where(X + Y > 350, 0.5, 1),
    "dim and noisy": lambda page: page * 0.25 + np.random.default_rng(0).normal(0, 0.015, page.shape),
    "ruled": lambda page: np.minimum(page, np.where((Y + X // 20) % 45 < 2, 0.5, 1)),
    "specks": lambda page: np.where((Y % 130 < 3) & (X % 170 < 3), 0.1, page),
    "chalk": lambda page: 1.1 - page,
    "on a dark table": lambda page: np.where((X + Y // 15 < 50) | (Y > 275) | (X > 385), 0.15, page),
}


def page_with(*digits):
    ink = Image.new("L", (400, 300))
    for place, digit in enumerate(digits):
        ink.paste(
            Image.fromarray(digit).resize((140, 140), Image.Resampling.BICUBIC), (110 + 130 * place, 70)
        )
    return 0.9 - 0.75 * np.asarray(ink) / 255


def photograph(page):
    return network_input(Image.fromarray((page * 255).clip(0, 255).astype(np.uint8)), ModelMetadata())


def nearest_digit(image):
    return LABELS[np.argmax([np.corrcoef(image.ravel(), digit.ravel())[0, 1] for digit in IMAGES])]


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("place", [0, 5, 13])
def test_the_digit_is_recovered(scene, place):
    image, note = photograph(SCENES[scene](page_with(IMAGES[place])))
    assert (nearest_digit(image), note.remark, len(note.digits)) == (LABELS[place], None, 1)


def test_a_hairline_is_thickened():
    ring = np.where(np.abs(np.hypot(Y - 150, 1.4 * (X - 200)) - 110) < 1, 0.3, 0.9)
    assert 60 < (photograph(ring).image > 127).sum() < 160


def test_mnist_is_left_alone():
    for digit in DIGITS:
        np.testing.assert_array_equal(network_input(Image.fromarray(digit), ModelMetadata()).image[0], digit)


def test_warnings():
    assert photograph(SCENES["gradient"](page_with())).note.remark == BLANK
    for size in ((1, 1), (1, 900), (3, 2)):
        assert network_input(Image.new("RGB", size), ModelMetadata()).note.remark == BLANK


def test_pictures_are_read_as_a_viewer_shows_them():
    digit, exif = IMAGES[0], Image.Exif()
    exif[0x0112] = 6  # the camera was turned
    Image.fromarray(np.rot90(digit)).save("turned.png", exif=exif)
    Image.fromarray(digit.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(digit.astype(np.uint16) * 257).save("deep.pgm")
    Image.fromarray(np.dstack([np.full_like(digit, 255), digit])).save("white ink.png")
    Image.fromarray(np.dstack([np.zeros_like(digit), digit])).save("black ink.png")
    for path in Path().iterdir():
        image, _ = network_input(
            decode(io.BytesIO(path.read_bytes()), path), ModelMetadata(preparation="resize")
        )
        np.testing.assert_array_equal(image[0], ~digit if "black" in path.name else digit, path.name)


def test_one_unreadable_file_does_not_stop_the_rest():
    write("in/1.png", "not a picture")
    write("in/2.csv", csv_text(row[1:] for row in table()))
    Image.fromarray(IMAGES[0]).save("in/10.pgm")
    np.save("in/11.npy", IMAGES[0] / 255)
    write("in/notes.txt", "stray")
    write("digits", idx(IMAGES))
    absent, broken, *read = read_unlabelled(
        list_files(["absent", "in", "digits"], ModelMetadata()), ModelMetadata()
    )
    assert isinstance(absent, LenetError) and "1.png" in str(broken)
    assert [item.is_picture for item in read] == [False, True, False, False]
    for item, count in zip(read, (40, 1, 1, 40), strict=True):
        np.testing.assert_array_equal(item.inputs.images[:, 0], IMAGES[:count])


def test_raw_only_resizes():
    np.save("dark on light.npy", ~IMAGES[:2])
    (raw,), (prepared,) = (
        read_unlabelled(list_files(["dark on light.npy"], ModelMetadata()), ModelMetadata(preparation=way))
        for way in ("resize", "strokes")
    )
    np.testing.assert_array_equal(raw.inputs.images[:, 0], ~IMAGES[:2])
    assert [nearest_digit(image) for image in prepared.inputs.images] == [5, 0]
