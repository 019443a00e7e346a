"""--image_size and --fit."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenet_cli
from lenet_cli.images.preparing import network_input
from lenet_cli.images.resizing import as_picture, resize, resize_array
from lenet_cli.model.metadata import ModelMetadata
from tests.support.commands import ROOT, SMALL, TINY, tiny

TRAIN = *SMALL[1:], "--batch_size=8", "--save_data"
THIRDS = Image.fromarray(np.repeat([[50, 150, 250]], 40, axis=1).repeat(40, axis=0).astype(np.uint8))


def photo(seed, size):
    blobs = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def write_photos(sizes=((90, 60), (60, 130), (75, 75))):
    for number in range(24):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        photo(number, sizes[number % len(sizes)]).save(f"photos/{'ab'[number % 2]}/{number}.jpg")


def test_each_fit():
    stretched, cropped, padded = (resize(THIRDS, (1, 6, 6), fit)[0] for fit in ("stretch", "crop", "pad"))
    assert stretched[:, [0, 5]].tolist() == [[50, 250]] * 6
    assert (cropped[:, 1:5] == 150).all()
    assert padded[:, [0, 5]].tolist() == [[0, 0]] * 2 + [[50, 250]] * 2 + [[0, 0]] * 2


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("size", [(3000, 1), (1, 3000), (1, 1), (2000, 31)])
def test_any_proportions_leave_something(fit, size):
    assert resize(Image.new("L", size, 200), (3, 8, 20), fit).max() == 200


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_arrays_are_resized_as_pictures_are(channels):
    images = np.random.default_rng(0).integers(0, 256, (2, channels, 9, 14), np.uint8)
    planes = [[resize(as_picture(plane[None]), (1, 5, 6), "crop")[0] for plane in image] for image in images]
    assert np.array_equal([resize_array(image, (channels, 5, 6), "crop") for image in images], planes)


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_the_script_in_the_docs_gives_the_answers_of_predict(cli, fit):
    write_photos()
    model = "--model=normalise,conv4x3same,relu"
    cli(*TRAIN, model, "--data_dir=photos", "--image_size=12x20", f"--fit={fit}")
    cli("export", "network.onnx")
    turned = Image.Exif()
    turned[0x0112] = 6
    photo(1, (2100, 1000)).save("large.jpg", exif=turned)
    photo(2, (31, 50)).convert("L").save("grey.jpg")
    photo(3, (64, 48)).convert("CMYK").save("print.jpg")
    script = re.search(r"```python\n(import json.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    assert "lenet" not in script
    exec(script, names := {})
    for answer in cli("predict", "large.jpg", "grey.jpg", "print.jpg", "--json").json:
        # Pillow 13 resizes the height of a tall picture first, which rounds some pixels the other way.
        tolerance = 1e-5 if answer["file"] == "print.jpg" else 1e-3
        found = names["probabilities"](answer["file"])
        np.testing.assert_allclose(found, answer["probabilities"], atol=tolerance)


def test_the_network_keeps_its_size_and_fit(cli):
    write_photos()
    flags = "--data_dir=photos", "--json"
    trained = cli(*TRAIN, *flags, "--image_size=10x16", "--fit=pad", "--checkpoint=run")
    description = json.loads(Path("model.json").read_text())
    assert (description["input_shape"], description["fit"]) == ([3, 10, 16], "pad")
    for later in (
        ["evaluate"],
        ["evaluate", "--checkpoint=run"],
        ["--pretrained", "--iterations=0"],
        ["--resume=run"],
    ):
        outcome = cli(*later, *flags, "--backend=reference")
        assert outcome.json["test_errors"] == trained.json["test_errors"] and "warning" not in outcome.err
    assert cli("evaluate", *flags, "--fit=crop", status=1).refused("contradicts", "--fit=pad")
    assert cli("--resume=run", "--image_size=16", status=1).refused("contradicts", "--image_size=10x16")


def test_arrays_of_any_size_follow_the_network(cli):
    trained = cli(*TRAIN, TINY, "--image_size=14", "--json").json
    assert json.loads(Path("model.json").read_text())["input_shape"] == [1, 14, 14]
    assert cli("evaluate", TINY, "--json").json["test_errors"] == trained["test_errors"]
    images, labels = tiny("t10k")
    probabilities = lenet_cli.Network.load(".").probabilities(images)
    assert (probabilities.argmax(axis=1) != labels).sum() == trained["test_errors"]
    np.save("digits.npy", images)
    answers = [answer["probabilities"] for answer in cli("predict", "digits.npy", "--json").json]
    np.testing.assert_allclose(answers, probabilities, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "fit"), [((1, 20, 40), "crop"), ((1, 20, 40), "stretch"), ((1, 10, 10), "pad")]
)
def test_digits_are_prepared_and_then_resized_as_the_training_digits_were(shape, fit):
    for digit in tiny()[0][:20]:
        picture = Image.fromarray(digit)
        expected, photo = resize(picture, shape, fit), Image.fromarray(255 - digit).resize((200, 200))
        assert np.array_equal(network_input(picture, ModelMetadata(shape, fit=fit)).image, expected)
        assert (
            np.corrcoef(network_input(photo, ModelMetadata(shape, fit=fit)).image.ravel(), expected.ravel())[
                0, 1
            ]
            > 0.6
        )


def test_dim_pictures_are_recognised_as_the_arrays_that_were_trained_on(cli):
    images, labels = tiny()[0][:20] // 16, np.arange(20) % 2
    np.savez("dim.npz", x=images, y=labels)
    for number, label in enumerate(labels):
        Path(f"dim/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(f"dim/{label}/{number}.png")
    flags = "--train_images=dim.npz", "--test_images=dim", "--pixel_max=16", "--image_size=40"
    assert "20 of the 20 test images are copies" in cli(*TRAIN, *flags).err


def test_a_saved_size_beats_a_presets_and_one_colour_array_is_one_image(cli):
    write_photos()
    flags = *TRAIN, "--data_dir=photos", "--preset=cifar"
    cli(*flags, "--image_size=12", "--checkpoint=run")
    cli(*flags, "--pretrained")
    cli(*flags, "--resume=run")
    assert cli("info", "--weights_dir=.", "--image_size=13", status=1).refused("--image_size=12x12")
    np.save("one.npy", np.asarray(photo(0, (30, 20))).transpose(2, 0, 1))
    assert len(cli("predict", "one.npy", "--json").json) == 1


def test_a_size_that_memory_cannot_hold_is_blamed(cli):
    assert cli(*SMALL[1:], "--image_size=512", status=1).refused("smaller --image_size")


def test_a_fit_alone_gives_test_images_the_size_of_the_training_images():
    (images, labels), flags = tiny(), {"model": "dense5", "iterations": 1, "backend": "reference"}
    framed = np.pad(images, ((0, 0), (0, 0), (9, 9)), constant_values=255), labels
    with pytest.raises(lenet_cli.LenetError, match='fit="stretch"'):
        lenet_cli.train((images, labels), framed, **flags)
    assert lenet_cli.train((images, labels), framed, fit="crop", **flags).test_copies == len(images)
    network = lenet_cli.train((images, labels), image_size=(7, 9), classify=0, **flags).network
    assert network.weights["ip1"].shape == (5, 63)


def test_large_photos_keep_their_proportions_and_only_the_original_job_shrinks_them_to_28(cli):
    write_photos([(48, 48), (48, 48), *((390 + more, 100) for more in range(22))])
    assert "images of 32x128" in cli(*TRAIN, "--data_dir=photos").err
    assert "images of 28x28" in cli(*TRAIN, "--data_dir=photos", "--preset=original").err


@pytest.mark.parametrize("size", ["0", "64x", "3x4x5", "513", "1e3", "-5", "9" * 5000])
def test_a_bad_size_is_refused(cli, size):
    assert cli(*SMALL, f"--image_size={size}", status=1).refused("--image_size")


@pytest.mark.parametrize(
    ("fit", "digest"),
    [("stretch", "adefa51158f9a39f"), ("crop", "cc7ff93dc0047ae5"), ("pad", "d5e25c9a57d3af75")],
)
def test_resizing_gives_the_same_bits_with_every_version_of_pillow(fit, digest):
    """Fingerprints depend on them. These digests are what Pillow 11 and 12 give in a single call."""
    random, found = np.random.RandomState(0), hashlib.sha256()
    for size in [(320, 240), (240, 320), (200, 40), (20, 32), (900, 301)]:
        picture = Image.fromarray(random.randint(0, 256, (*size, 3), np.uint8))
        for shape in [(3, 192, 192), (1, 28, 28), (3, 48, 64)]:
            found.update(resize(picture, shape, fit).tobytes())
    assert found.hexdigest()[:16] == digest
