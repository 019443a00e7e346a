"""Rows of digits: which marks are one digit, their order and boxes, and what is no number."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import lenet_cli
from benchmarks import made_photos
from lenet_cli.evaluation.unlabelled import from_python
from lenet_cli.images.handwriting.marks import connected_parts
from lenet_cli.images.handwriting.writing import NO_NUMBER, STRAY, TOUCHING
from lenet_cli.images.preparing import SEVERAL, network_input
from lenet_cli.model.metadata import ModelMetadata
from tests.support.commands import ROOT, tiny

IMAGES, LABELS = tiny()
TWO_STROKES = {
    "five": [[(35, 15), (25, 45), (60, 50), (62, 85), (25, 92)], [(52, 12), (85, 8)]],
    "four": [[(35, 8), (15, 55), (54, 55)], [(66, 8), (64, 95)]],
    "eight": [
        [(50, 8), (30, 25), (50, 42), (70, 25), (50, 8)],
        [(50, 56), (28, 75), (50, 95), (72, 75), (50, 56)],
    ],
}


def note_on(picture, **metadata):
    return network_input(picture, ModelMetadata(**metadata)).note


def layout(picture):
    return np.bincount([digit.row for digit in note_on(picture).digits])[1:].tolist()


def printed(text, size=(600, 300)):
    page = Image.new("L", size, 230)
    ImageDraw.Draw(page).text(
        (size[0] / 2, size[1] / 2), text, 30, ImageFont.load_default(90), "mm", spacing=30
    )
    return page


def side_by_side(*rows):
    """Each digit has a square of 100 pixels, inside a margin of as many."""
    cells = [[np.asarray(Image.fromarray(IMAGES[each]).resize((100, 100))) for each in row] for row in rows]
    return Image.fromarray(~np.pad(np.block(cells), 100))


@pytest.mark.parametrize("seed", range(20))
def test_tracing_finds_the_connected_parts(seed):
    mask = np.random.default_rng(seed).random((12, 15)) < seed / 30
    parts = connected_parts(mask)
    owners = {tuple(cell): place for place, part in enumerate(parts) for cell in part.tolist()}
    assert sum(map(len, parts)) == mask.sum() and all(mask[cell] for cell in owners)
    for part in parts:
        reached = [tuple(part[0])]
        for y, x in reached:
            reached += {each for each in owners if max(abs(each[0] - y), abs(each[1] - x)) == 1} - {*reached}
        assert sorted(reached) == sorted(map(tuple, part))


@pytest.mark.parametrize("counts", [[1], [2], [4], [9], [3, 1, 4], [1, 1]])
def test_photographed_rows_are_cut_into_their_digits(counts):
    random = np.random.default_rng(counts)
    for _ in range(3):
        assert (
            layout(made_photos.handwritten([random.choice(IMAGES, count) for count in counts], random))
            == counts
        )


@pytest.mark.parametrize("name", TWO_STROKES)
@pytest.mark.parametrize("count", [1, 3])
def test_a_digit_in_two_strokes_stays_one(name, count):
    draw = ImageDraw.Draw(page := Image.new("L", (500, 250), 255))
    for place in range(count):
        for stroke in TWO_STROKES[name]:
            draw.line([(x + 100 + 100 * place, y + 70) for x, y in stroke], 0, 7, "curve")
    assert len(connected_parts(np.asarray(page) < 128)) == 2 * count and layout(page) == [count]


def with_blot():
    """A thin stroke runs close to the blot, so the paper around the blot is not all white."""
    draw = ImageDraw.Draw(page := Image.new("L", (400, 240), 230))
    draw.ellipse((170, 50, 230, 120), None, 40, 12)
    draw.ellipse((165, 112, 235, 190), None, 40, 12)
    draw.circle((200, 116), 19, 40)
    return page.filter(ImageFilter.GaussianBlur(1.5))


def test_the_wide_middle_of_an_8_is_as_bright_as_its_strokes():
    (digit,) = note_on(with_blot()).digits
    assert digit.image[0, 13:15, 13:15].min() > 230


def test_the_ones_of_a_closely_cropped_row_are_no_ruling():
    row = np.full((100, 330), 255, np.uint8)
    row[:, np.arange(330) % 80 // 8 == 4] = 0
    assert layout(Image.fromarray(row)) == [4]


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("314", None),
        ("3.14", STRAY),
        ("7,5", STRAY),
        ("-12", STRAY),
        (".5", STRAY),
        ("12:30", STRAY),
        ("1          2", NO_NUMBER),
    ],
)
def test_points_and_signs_are_not_passed_over(text, remark):
    assert note_on(printed(text)).remark == remark


def test_smaller_writing_is_not_passed_over_but_an_underline_is():
    page = printed("275")
    ImageDraw.Draw(page).line([(200, 205), (400, 208)], 30, 9)
    assert (note_on(page).remark, layout(page)) == (None, [3])
    ImageDraw.Draw(page).text((240, 30), "8 3", 30, ImageFont.load_default(34), stroke_width=1)
    assert note_on(page).remark == STRAY


def test_a_one_at_the_rim_is_no_frame_and_a_close_column_is_no_digit():
    page = printed("23").crop((200, 0, 600, 300))
    ImageDraw.Draw(page).line([(5, 118), (5, 182)], 30, 6)
    assert layout(page) == [3]
    draw = ImageDraw.Draw(page := Image.new("L", (300, 300), 230))
    for text, top in (("2", 50), ("3", 126)):
        draw.text((120, top), text, 30, ImageFont.load_default(90))
    assert layout(page) == [1, 1]


def test_touching_digits_are_doubted_but_a_letter_may_have_as_many_strokes():
    pair = made_photos.handwritten([IMAGES[[1, 13]]], np.random.default_rng(0), made_photos.TOUCHING)
    assert note_on(pair).remark == note_on(printed("W")).remark == TOUCHING
    assert note_on(printed("W"), class_names=("V", "W")).remark is None


@pytest.mark.parametrize("filled", [0.35, 1])
@pytest.mark.parametrize("margin", [0, 45])
def test_a_sudoku_is_no_number(filled, margin):
    random = np.random.default_rng(0)
    ink = np.asarray(
        made_photos.sudoku(random.integers(1, 10, (9, 9)) * (random.random((9, 9)) < filled), None, random)
    )
    note = note_on(Image.fromarray(~ink[margin : len(ink) - margin, margin : len(ink) - margin]))
    assert (note.remark, len(note.digits)) == (NO_NUMBER, 1)


def test_neither_the_frame_of_a_cell_nor_its_shadow_is_taken_for_writing():
    for seed in range(40):
        framed, bare = (
            made_photos.printed_cell(seed % 9 + 1, None, np.random.default_rng(seed), each)
            for each in (True, False)
        )
        (found,), (expected,) = note_on(framed).digits, note_on(bare).digits
        assert found.box == pytest.approx(expected.box, abs=2), seed


def test_an_image_of_the_networks_size_is_one_digit():
    note = note_on(Image.fromarray(~np.hstack(IMAGES[:2])).resize((28, 28)))
    assert (note.remark, len(note.digits)) == (SEVERAL, 1)


def test_boxes_are_in_the_pixels_of_the_upright_file():
    page, turned = side_by_side([0, 1]), Image.Exif()
    turned[0x0112] = 6
    page.resize((4000, 3000)).rotate(90, expand=True).save("large.jpg", exif=turned)
    for place, digit in enumerate(from_python("large.jpg", ModelMetadata())[0].notes[0].digits):
        box = np.array(Image.fromarray(IMAGES[place] > 100).getbbox()) / 28 + (1 + place, 1) * 2
        assert digit.box == pytest.approx(1000 * box, abs=30)


class TestReading:
    @pytest.fixture(scope="class")
    @staticmethod
    def saved(tmp_path_factory):
        flags = {
            "preset": "fast",
            "model": "mlp",
            "iterations": 100,
            "backend": "reference",
            "random_seed": 1,
        }
        folder = tmp_path_factory.mktemp("network")
        lenet_cli.train(data_dir=ROOT / "data" / "tiny", **flags).network.save(folder)
        return folder

    @pytest.fixture(autouse=True)
    def pictures(self):
        Path("in").mkdir()
        side_by_side([1, 0, 7]).save("in/a.png")
        side_by_side([7]).save("in/b.png")
        side_by_side([0, 1], [7, 13]).save("in/c.png")

    def test_the_command(self, cli, saved):
        lines = cli("predict", "in", f"--weights_dir={saved}").out.splitlines()
        assert [line.split(" (")[0] for line in lines] == [
            "in/a.png: 053",
            "in/b.png: 3",
            "in/c.png: 50",
            "in/c.png: 36",
        ]
        flags = "--json", "--output=out.csv", "--plot=why.png", "--sort_into=sorted", "--show"
        a, b, c = cli("predict", "in", f"--weights_dir={saved}", *flags).json
        assert [(each["label"], each["row"]) for each in c["digits"]] == [
            ("5", 1),
            ("0", 1),
            ("3", 2),
            ("6", 2),
        ]
        assert a["confidence"] == pytest.approx(np.prod([each["confidence"] for each in a["digits"]]))
        assert (a["probabilities"], len(b["probabilities"])) == (None, 10)
        assert [row[1] for row in csv.reader(Path("out.csv").open())] == ["Label", "053", "3", "50\n36"]  # noqa: SIM115
        assert next(Path("sorted").glob("*/a.png")).parent.name == ("unsure" if a["unsure"] else "053")

    def test_sorting_again_passes_over_the_folders_of_numbers(self, cli, saved):
        Path("in/sorted/50_36").mkdir(parents=True)
        Path("in/c.png").rename("in/sorted/50_36/c.png")
        assert (
            len(cli("predict", "in", f"--weights_dir={saved}", "--sort_into=in/sorted", "--json").json) == 2
        )

    def test_python(self, saved):
        network = lenet_cli.Network.load(saved)
        assert network.predict("in").tolist() == ["053", 3, "50\n36"]
        assert (
            network.predict(np.asarray(Image.open("in/a.png")))
            == network.predict(Image.open("in/a.png"))
            == "053"
        )

    def test_a_doubt_needs_no_record_of_the_training_images(self, cli, saved):
        printed("3.14").save("point.png")
        Path("bare").mkdir()
        lenet_cli.train(
            data_dir=ROOT / "data" / "tiny",
            iterations=0,
            classify=0,
            backend="reference",
            save_data=True,
            weights_dir="bare",
        )
        outcome = cli("predict", "in/a.png", "point.png", "--weights_dir=bare", "--json")
        assert [each["unsure"] for each in outcome.json] == [
            None,
            True,
        ] and f"point.png: {STRAY}" in outcome.err
