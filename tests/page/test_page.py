"""`make test-page`: the .html export, opened from the disk in headless Chromium."""

import base64
import io
import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import lenet_cli
from benchmarks.made_photos import photographed
from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.page.source import to_page
from lenet_cli.images.preparing import network_input
from tests.exports.test_integer import MODELS, WORDS, network, with_extremes
from tests.support.commands import SMALL, tiny

STROKES = {  # in hundredths of a square
    "0": [[(50, 5), (25, 20), (18, 55), (30, 90), (55, 95), (75, 70), (78, 30), (65, 8), (50, 5)]],
    "1": [[(55, 5), (45, 95)]],
    "2": [[(20, 25), (40, 5), (65, 8), (72, 30), (50, 60), (18, 92), (85, 90)]],
    "4": [[(35, 5), (15, 58), (85, 55)], [(68, 8), (62, 95)]],
    "7": [[(15, 10), (80, 8), (45, 95)]],
}
DROP = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (each) => each.charCodeAt(0))], name));
    return dataTransfer;
}"""
MAPS = (
    "[...document.querySelectorAll('#layers > div')].map((each) => each.querySelector('canvas').toDataURL())"
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "install it with: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    trained = lenet_cli.train(preset="fast", random_seed=1).network
    trained.export(path := tmp_path_factory.mktemp("page") / "digits.html")
    return path


@pytest.fixture
def visit(browser):
    """Opens a page. It may ask for nothing but itself, and must log nothing, as a blocked request would."""
    complaints, pages = [], []

    def open_page(path, **settings):
        pages.append(page := browser.new_page(offline=True, **settings))
        address = Path(path).absolute().as_uri()
        page.on("request", lambda request: request.url == address or complaints.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: complaints.append(str(message)))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints


def written(weights, images, title="net"):
    Path("net.html").write_bytes(to_page(program := quantise(weights, images), weights, title))
    return program


def draw(page, strokes, size=0.7, left=0.15, top=0.15):
    box = page.locator("#pad").bounding_box()
    for stroke in strokes:
        points = (np.array(stroke) * size / 100 + (left, top)) * box["width"] + (box["x"], box["y"])
        page.mouse.move(*points[0])
        page.mouse.down()
        for point in points[1:]:
            page.mouse.move(*point, steps=2)
        page.mouse.up()
    page.evaluate("new Promise(requestAnimationFrame)")


def drop(page, picture, kind="PNG", **settings):
    page.click("#clear")
    file = io.BytesIO()
    file.write(picture) if isinstance(picture, bytes) else picture.save(file, kind, **settings)
    dropped = page.evaluate_handle(DROP, ["mine", base64.b64encode(file.getvalue()).decode()])
    page.dispatch_event("#pad", "drop", {"dataTransfer": dropped})
    expect(page.locator("#answer:not(:empty), #problem:not(:empty)")).to_have_count(1)


def seen_by(page):
    return np.array(page.evaluate("[...input]"))


RANDOM_MODELS = {",".join(random.Random(seed).choices(WORDS.split(), k=5)): (3, 17, 14) for seed in range(12)}


@pytest.mark.parametrize(
    ("layers", "shape"), [*MODELS.items(), *RANDOM_MODELS.items(), ("lenet", (1, 28, 28))]
)
def test_the_scores_equal_the_reference(visit, layers, shape):
    weights, images = network(layers, (3 if shape[0] > 1 else 1, *shape[1:]))
    weights.parameters[:] *= 1e3 if "dw2" in layers else 1  # which takes the scores to their limits
    program, images = written(weights, images), with_extremes(images[:10])
    scores = visit("net.html").evaluate(
        "(images) => JSON.parse(images).map((each) => [...runProgram(program, each).at(-1).values])",
        json.dumps(images.reshape(len(images), -1).tolist()),
    )
    np.testing.assert_array_equal(scores, program.scores(images))


def test_drawn_digits_are_read_wherever_they_are_drawn(visit, digits):
    page = visit(digits)
    for place in ((0.7, 0.15, 0.15), (0.4, 0.58, 0.02)):
        for digit, strokes in STROKES.items():
            page.click("#clear")
            expect(page.locator("#answer")).to_be_empty()
            draw(page, strokes, *place)
            expect(page.locator("#answer")).to_have_text(digit)
            image = seen_by(page).reshape(28, 28)
            assert max(np.ptp(np.nonzero(image), axis=1)) == 19
            assert [np.average(range(28), weights=image.sum(axis)) for axis in (0, 1)] == pytest.approx(
                [14, 14], abs=0.6
            )
    shares = [int(each.rstrip("%")) for each in page.locator("#bars span").all_inner_texts()]
    assert np.argmax(shares) == 7 and sum(shares) == pytest.approx(100, abs=4)
    expect(page.locator("#several")).to_be_hidden()
    draw(page, STROKES["1"], 0.4, 0.35, 0.02)
    expect(page.locator("#several")).to_be_visible()


def test_every_layer_changes_before_the_pen_is_lifted(visit, digits):
    page = visit(digits, viewport={"width": 360, "height": 640}, color_scheme="dark")
    draw(page, STROKES["1"])
    before = page.evaluate(MAPS)
    page.mouse.down()
    page.mouse.move(250, 200, steps=3)
    page.evaluate("new Promise(requestAnimationFrame)")
    assert len(before) == 6 and all(map(str.__ne__, before, page.evaluate(MAPS)))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_dropped_pictures_of_digits(visit, digits):
    page, (images, labels), generator = visit(digits), tiny("t10k"), np.random.default_rng(0)
    drop(page, Image.fromarray(images[0]))
    np.testing.assert_array_equal(seen_by(page), images[0].ravel())
    turned = Image.Exif()
    turned[0x0112] = 6
    for image, label in zip(images[:4], labels, strict=False):
        ink = np.pad(
            Image.fromarray(image).resize((200, 200), Image.Resampling.BICUBIC), ((40, 90), (150, 60))
        )
        photo = photographed(ink / 255, 140, generator, ["plain", "ruled"])
        for picture, settings in (
            (photo.rotate(90, expand=True), {"kind": "JPEG", "exif": turned}),
            (Image.fromarray(ink // 2 + 40), {}),
            (Image.fromarray(np.dstack([0 * ink, ink])), {}),
        ):
            drop(page, picture, **settings)
            expect(page.locator("#answer")).to_have_text(str(label))
    for picture, cause in ((b"text", "is no picture"), (Image.new("L", (90, 60), 200), "looks blank")):
        drop(page, picture)
        expect(page.locator("#problem")).to_contain_text(f"mine {cause}")


@pytest.mark.parametrize(("fit", "channels"), [("stretch", 3), ("crop", 1), ("pad", 3)])
def test_a_photo_is_resized_as_predict_does_it(visit, fit, channels):
    weights, images = network("conv3x3,gap", shape := (channels, 16, 20))
    metadata = replace(
        weights.metadata, shape=shape, preparation="resize", fit=fit, background="black", levels=(0, 4095)
    )
    written(replace(weights, metadata=metadata), images)
    values = np.random.default_rng(0).integers(60, 256, (6, 9, 4), np.uint8)
    photo = Image.fromarray(values).resize((150, 60), Image.Resampling.BICUBIC)
    drop(page := visit("net.html"), photo)
    assert np.abs(seen_by(page) - network_input(photo, metadata).image.ravel()).max() <= 2
    drop(page, Image.fromarray(values[..., 0].astype(np.uint16) * 16))
    expect(page.locator("#problem")).to_contain_text("16 bits")


def test_names_stay_text(visit):
    names = (
        "</script><script>alert(1)</script>",
        "<!--<script>",
        "<img src=x>",
        "$code &amp;",
        "猫\u2028'\"",
    )
    weights, images = network("dense4", (1, 28, 28))
    written(replace(weights, metadata=replace(weights.metadata, class_names=names)), images, names[0])
    draw(page := visit("net.html"), STROKES["7"])
    assert tuple(page.locator("#bars bdi").all_text_contents()) == names
    assert page.text_content("#answer") in names and page.title() == page.text_content("h1") == names[0]


def test_the_command_replaces_only_its_own_page_and_refuses_by_name(cli):
    for model in ("dense8", "dense8,ln"):
        cli(*SMALL, f"--model={model}", "--save_data", f"--weights_dir={model}")
    for _ in range(2):
        assert "In integers" in cli("export", "a.html", "--weights_dir=dense8").out
    Path("index.html").write_text("<p>Mine")
    assert cli("export", "index.html", "--weights_dir=dense8").refused(1, "not written by")
    assert cli("export", "b.html", "--weights_dir=dense8,ln").refused(1, "ln1 (ln) has no integer form")
    assert sorted(path.name for path in Path().glob("*.html")) == ["a.html", "index.html"]


def test_it_holds_no_address_and_only_the_weights(digits):
    text = digits.read_text("utf-8")
    assert not re.search(r"https?:|//\w|\b(src|href)=|url\(", re.sub(r'"weights":"[^"]*"', "", text))
    assert len(text) < 431_080 * 4 / 3 + 45_000
