"""evaluate, predict, info and check."""

import csv
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.evaluation import selftest
from tests.support.commands import PLAIN, SMALL, TINY, files_in, tiny, write_idx

LEARNER = ("--backend=reference", "--random_seed=1", "--model=dense32,relu", "--preset=fast", "--epochs=12")
NAMES = ["=1+1", "$x^$", 'a"b\x1b[31m']


@pytest.fixture
def trained(cli):
    return cli(TINY, *LEARNER, "--save_data", "--checkpoint=run", "--json").json


def write_folders(root, names):
    for index, (image, label) in enumerate(zip(*tiny(), strict=True)):
        if label < len(names):
            Path(root, names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(Path(root, names[label], f"{index}.png"))


def test_one_set_in_each_format_trains_to_the_same_weights(cli):
    images, labels = tiny()
    write_idx("idx", "train", images, labels)
    np.savetxt("set.csv", np.column_stack([labels, images.reshape(500, -1)]), "%d", ",")
    np.savez("set.npz", x_train=images, y_train=labels)
    np.save("x_train.npy", images / 255)
    np.save("y_train.npy", labels)
    sources = ["idx", "set.csv", "set.npz", "x_train.npy"]
    for index, source in enumerate(sources):
        flags = f"--train_images={source}", "--classify=0", "--save_data", f"--weights_dir={index}"
        cli(*SMALL[1:], "--preset=original", *flags)
        assert files_in(str(index)) | {"model.json": b""} == files_in("0") | {"model.json": b""}


def test_evaluate_agrees_with_training_and_with_predict(cli, trained):
    report = cli("evaluate", TINY, "--json").json
    assert report == cli("evaluate", "--checkpoint=run", "--json").json
    assert report["test_errors"] == trained["test_errors"] < 50
    images, labels = tiny("t10k")
    np.save("unlabelled.npy", images)
    answers = np.array([int(each["label"]) for each in cli("predict", "unlabelled.npy", "--json").json])
    assert report["confusion"][4][9] == ((labels == 4) & (answers == 9)).sum() != report["confusion"][9][4]
    assert report["classes"][9]["precision"] == (labels[answers == 9] == 9).mean()
    assert report["classes"][9]["recall"] == (answers[labels == 9] == 9).mean()
    assert f"{trained['test_error']:.2%} error" in cli("evaluate", TINY).out


def test_predict_reads_a_dark_on_light_picture_and_survives_a_bad_file(cli, trained):
    seven = ImageOps.invert(Image.fromarray(tiny("t10k")[0][0]).resize((200, 200)))
    ImageOps.expand(seven, (150, 20, 30, 90), 255).save("seven.jpg")
    Path("broken.png").write_bytes(b"not a picture")
    outcome = cli("predict", "broken.png", "seven.jpg", "--json", "--show", status=1)
    (answer,) = outcome.json
    assert outcome.refused("broken.png") and "@@" in outcome.err
    assert (answer["file"], answer["label"]) == ("seven.jpg", "7")
    assert answer["confidence"] == answer["probabilities"][7] and sum(
        answer["probabilities"]
    ) == pytest.approx(1)
    assert cli("predict", "seven.jpg", "--raw", "--json").json[0]["probabilities"] != answer["probabilities"]


def test_predict_writes_a_kaggle_submission(cli, trained):
    header = ",".join(f"pixel{index}" for index in range(784))
    np.savetxt("test.csv", tiny("t10k")[0][[0, 2, 3]].reshape(3, -1), "%d", ",", header=header, comments="")
    cli("predict", "test.csv", "--output=submission.csv")
    assert Path("submission.csv").read_text() == "ImageId,Label\n1,7\n2,1\n3,0\n"
    assert cli("predict", "test.csv", "--output=test.csv", status=1).refused("also a file to read")


def test_class_names_stay_text_everywhere(cli):
    write_folders("shapes", NAMES)
    result = cli("--data_dir=shapes", *LEARNER, "--batch_size=16", "--save_data", "--json").json
    outcome = cli("evaluate", "--data_dir=shapes", "--plot=report.png")
    assert f"{result['test_error']:.2%} error (used {result['test_images']} images)" in outcome.out
    assert "\x1b" not in outcome.out + cli("predict", "shapes").out
    cli("predict", "shapes", "--plot=why.png")
    assert Image.open("report.png").format == Image.open("why.png").format == "PNG"
    picture = next(Path("shapes").rglob("*.png"))
    assert cli("predict", "shapes", f"--plot={picture}", status=1).refused("to read")
    cli("predict", "shapes", "--output=answers.csv")
    labels = {row["Label"] for row in csv.DictReader(Path("answers.csv").read_text().splitlines())}
    assert labels == {"'=1+1", "$x^$", 'a"b\x1b[31m'}


def test_a_test_class_that_the_network_lacks_counts_as_wrong(cli, trained):
    images, _ = tiny("t10k")
    write_idx("odd", "t10k", images[:3], [7, 11, 11])
    report = cli("evaluate", "--data_dir=odd", "--json").json
    assert report["test_errors"] == 2
    assert report["classes"][11] == {"label": "11", "images": 2, "precision": None, "recall": 0}


def test_training_draws_its_curves(cli, monkeypatch):
    cli(*SMALL, "--validation=50", "--plot=curves.png")
    assert np.asarray(Image.open("curves.png").convert("L")).std() > 10
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert cli(*SMALL, "--plot=curves.png", status=1).refused("pip install", "[plot]")


def test_info_on_a_model(cli):
    layers = cli("info", "--model=conv4x3,relu,pool2,lstm2", "--json").json["layers"]
    assert [each["ops"]["cpu"] for each in layers] == [
        "conv tiles",
        "in conv1",
        "in conv1",
        "lstm kernel",
        "dense tiles",
    ]
    assert (layers[0]["parameters"], layers[0]["flops"], layers[2]["output_shape"]) == (
        40,
        48672,
        [4, 13, 13],
    )
    assert "431,080 parameters" in cli("info").out


def test_info_on_weights(cli, trained):
    values = np.fromfile("ip1.bin", "<f4")
    tensor = cli("info", "--json").json["tensors"][0]
    assert [tensor[key] for key in ("min", "max", "std")] == pytest.approx(
        [values.min(), values.max(), values.std()]
    )
    assert cli("info", "--checkpoint=run").out == cli("info", "--weights_dir=.").out
    assert cli("info", "--checkpoint=run", "--weights_dir=.", status=1).refused("leave one out")
    assert cli(*PLAIN, "--pretrained", "--model=mlp", status=1).refused("contradicts")


def test_check_passes_and_notices_a_wrong_kernel(cli, monkeypatch):
    monkeypatch.setattr("lenet_cli.backends.cuda.probe._query", lambda _: "580.65.06, 9.0")
    report = cli("check", "--backend=cpu", "--json").json
    (verdict,), machine = report["backends"], report["machine"]
    assert (machine["host"], machine["driver"]) == (platform.node(), "580.65.06") and machine["processor"]
    assert verdict["residual_differences"].keys() == verdict["differences"].keys()
    assert verdict["status"] == "passed" and verdict["step_ms"] > 0
    assert verdict["images_per_second"] == pytest.approx(64_000 / verdict["step_ms"])
    assert set(verdict["differences"]) == {"outputs", "gradients", "update", "run"}
    monkeypatch.setattr(CpuBackend, "update", lambda *arguments, real=CpuBackend.update: real(*arguments)[1:])
    assert cli("check", "--backend=cpu", status=6).refused("cpu failed")


@pytest.mark.parametrize(
    ("cuda", "line"),
    [
        ("missing", "Passed. The cpu back end trains LeNet on 32,000 images a second."),
        ("passed", "Passed. The cuda back end trains LeNet on 128,000 images a second."),
        ("failed", "Failed: cuda failed the check. The cpu back end trains LeNet on 32,000 images a second."),
    ],
)
def test_check_ends_with_a_verdict_and_the_best_speed(cli, monkeypatch, cuda, line):
    def self_test(name, *_, **__):
        status = cuda if name == "cuda" else "passed"
        step_ms = None if status == "missing" else {"reference": 50, "cpu": 2, "cuda": 0.5}[name]
        return selftest.SelfTestResult(name, status, "", step_ms=step_ms)

    monkeypatch.setattr(selftest, "self_test", self_test)
    assert cli("check", status=6 if cuda == "failed" else 0).out.splitlines()[-1] == line


def test_check_fails_without_the_back_end_that_was_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    outcome = cli("check", "--backend=cuda", "--json", status=4)
    assert outcome.refused("pip install") and outcome.json["passed"] is False
    assert cli("check", "--backend=cuda", status=4).out.splitlines()[-1] == "Failed: cuda cannot be used."
