import csv
from pathlib import Path

import numpy as np
from PIL import Image

from lenet_cli.cli import plots
from tests.support.commands import SMALL, TINY, tiny


def sheet():
    return list(csv.DictReader(Path("wrong.csv").read_text().splitlines()))


def test_each_misread_picture_is_listed_as_predict_reads_it(cli):
    images, labels = tiny()
    for number in range(100):
        (folder := Path("set", ["=even", "odd"][labels[number] % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(folder / f"{number}.png")
    cli(*SMALL[1:], "--train_images=set", "--save_data", "--learning_rate=0")
    for data in ("--test_images=set", "--train_images=set"):  # all of them, and the held-out part
        found = cli("evaluate", data, "--mistakes=wrong.csv", "--json").json
        mistakes, rows = found["mistakes"], sheet()
        assert len(rows) == len(mistakes) == found["test_errors"] > 0
        assert [row["file"] for row in rows] == [each["file"] for each in mistakes]
        assert {row["label"] for row in rows} <= {"'=even", "odd"}
        confidences = [each["confidence"] for each in mistakes]
        assert confidences == sorted(confidences, reverse=True)
        answers = cli("predict", *(each["file"] for each in mistakes), "--raw", "--json").json
        for each, answer in zip(mistakes, answers, strict=True):
            assert each["label"] == Path(each["file"]).parent.name != each["answer"] == answer["label"]
            assert abs(each["confidence"] - answer["confidence"]) < 1e-5


def test_the_images_of_one_file_go_by_their_numbers(cli):
    cli(*SMALL, "--save_data")
    cli("evaluate", TINY, "--mistakes=wrong.csv")
    assert sheet() and all(row["file"].endswith("t10k-images-idx3-ubyte") for row in sheet())
    assert all(row["label"] == str(tiny("t10k")[1][int(row["image"]) - 1]) for row in sheet())
    Path("set").mkdir()
    for digit in "012":
        np.save(f"set/{digit}.npy", tiny()[0][int(digit) :: 50])
    mistakes = cli("evaluate", "--test_images=set", "--json").json["mistakes"]
    assert len(mistakes) > 20 and all(each["file"] == f"set/{each['label']}.npy" for each in mistakes)
    assert {each["image"] for each in mistakes} == set(range(1, 11))
    assert cli("evaluate", TINY, "--mistakes=ip1.bin", status=1).refused("saved network")
    assert cli("evaluate", TINY, "--mistakes=a.png", "--plot=a.png", status=1).refused("two outputs")


def test_many_classes_get_pairs_and_captions_that_do_not_overlap(cli, monkeypatch):
    names = np.array([f"the common garden dandelion of kind {n}{'w' * (n % 9)}" for n in range(43)])
    images = np.random.default_rng(0).integers(0, 256, (172, 9, 9, 3), np.uint8)
    np.savez(
        "set.npz", x_train=images[:86], y_train=names.repeat(2), x_test=images[86:], y_test=names.repeat(2)
    )
    cli(*SMALL[1:], "--train_images=set.npz", "--save_data")
    figures, save = [], plots._save
    monkeypatch.setattr(
        plots, "_save", lambda draw, *rest: save(lambda f: (figures.append(f), draw(f)), *rest)
    )
    text = cli("evaluate", "--train_images=set.npz", "--plot=report.png").out
    assert "most confused pairs" in text and max(map(len, text.splitlines())) < 120
    titles = [axes.title for axes in figures[0].axes if axes.get_title()]
    boxes = [title.get_window_extent(dpi=90) for title in titles]
    assert len(boxes) == 20 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert len(set(plots._labels(tuple(names)))) == 43
    signs = plots._labels(
        ("Stop", "Speed limit for cars (30 km per hour)", "Speed limit for cars (50 km per hour)")
    )
    assert signs == ["Stop", "…(30 km per hour)", "…(50 km per hour)"]
