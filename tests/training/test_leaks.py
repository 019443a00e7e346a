"""An image that a network has trained on never counts as held out."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.backends.context import TrainingContext
from lenet_cli.inference import scoring
from lenet_cli.model.seen import fingerprints_of
from lenet_cli.training import run, trainer
from tests.datasets.samples import ANSWERS, DIGITS, write_folders
from tests.release.scenarios import HELD_OUT, IMAGES, LABELS, folders

RUN = (
    "--backend=reference",
    "--model=dense4",
    "--batch_size=4",
    "--epochs=1",
    "--shuffle",
    "--random_seed=1",
)
SAVE = (*RUN, "--data_dir=set", "--save_data", "--weights_dir=net")
EVALUATE = ("evaluate", "--data_dir=set", "--weights_dir=net", "--json")
DOUBT = "cannot be known"


class Pictures:
    """A folder in which each picture shows its serial number, in blocks that outlast any edit."""

    def __init__(self, seed):
        self.random, self.serial, self.name = random.Random(seed), 0, 0
        self.add(60)

    @staticmethod
    def serials(images):
        bits = images[:, 0, 1::3, 1::3].reshape(len(images), -1) > 128
        return set((bits @ (1 << np.arange(16))).tolist())

    def _path(self, folder, suffix=".png"):
        self.name += 1
        Path(folder).mkdir(parents=True, exist_ok=True)
        return Path(folder, f"{self.random.randrange(999)}-{self.name}{suffix}")

    def _some(self, count):
        paths = sorted(Path("set").rglob("*.*"))
        return self.random.sample(paths, min(count, len(paths) - 30))

    def add(self, count=12):
        for _ in range(count):
            self.serial += 1
            bits = (self.serial >> np.arange(16) & 1).reshape(4, 4)
            image = np.kron(20 + 200 * bits, np.ones((3, 3))).astype(np.uint8)
            Image.fromarray(image).save(self._path(f"set/{'abc'[self.serial % 3]}"))

    def delete(self):
        for path in self._some(self.random.choice([1, 8])):
            path.unlink()

    def rename(self):
        for path in self._some(20):
            path.rename(self._path(path.parent, path.suffix))

    def relabel(self):
        for path in self._some(4):
            path.rename(self._path(f"set/{self.random.choice('abc')}", path.suffix))

    def copy(self):
        for path in self._some(15):
            shutil.copy(path, self._path(path.parent, path.suffix))

    def retouch(self):
        """Every copy of a picture is edited alike, so that it leaves no original behind."""
        chosen = self.serials(
            np.array(
                [[Image.open(path)] for path in self._some(self.random.choice([3, 99]))]
                or np.zeros((0, 1, 12, 12))
            )
        )
        for path in sorted(Path("set").rglob("*.*")):
            if self.serials((image := np.array(Image.open(path)))[None, None]) <= chosen:
                Image.fromarray(image + np.uint8(1)).save(path)


@pytest.fixture
def watched(monkeypatch):
    """The images that a command trains on and those that it scores, taken where they reach a back end."""
    images = {"trained": [], "scored": []}
    train, evaluator, batches = TrainingContext.train, trainer.Evaluator, scoring.probability_batches

    def spy(real, kind, pick):
        return lambda *given, **named: (images[kind].append(pick(*given)), real(*given, **named))[1]

    monkeypatch.setattr(
        TrainingContext, "train", spy(train, "trained", lambda c, k, *_: c.feed.images[k.indices.ravel()])
    )
    for module in (trainer, run):
        monkeypatch.setattr(module, "Evaluator", spy(evaluator, "scored", lambda *each: each[2]))
    monkeypatch.setattr(scoring, "probability_batches", spy(batches, "scored", lambda *each: each[1]))
    return images


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_commands_and_edits_leaks(seed, cli, watched):
    pictures, known, quiet_results = Pictures(seed), set(), 0
    choose = pictures.random.choice
    edits = [
        pictures.add,
        pictures.delete,
        pictures.rename,
        pictures.relabel,
        pictures.copy,
        pictures.retouch,
    ]
    for step in range(14):
        options = choose([(), (), ("--classify=0",), ("--validation=6",)]) if step else ()
        command = (
            choose(["new", *["tune"] * 3, *["evaluate"] * 3, "test", "checkpoint", "resume"])
            if step
            else "new"
        )
        outcome = cli(
            *{
                "new": (*SAVE, *options, "--checkpoint=run"),
                "tune": (*SAVE, *options, "--checkpoint=run", "--pretrained"),
                "evaluate": EVALUATE,
                "test": ("--pretrained", "--iterations=0", "--backend=reference", *SAVE[-3:]),
                "checkpoint": ("evaluate", "--checkpoint=run"),
                "resume": ("--resume=run", "--backend=reference"),
            }[command]
        )
        trained, scored = (set().union(*map(pictures.serials, each)) for each in watched.values())
        for each in watched.values():
            each.clear()
        if outcome.status:
            assert "has trained on its images" in outcome.err or "different data" in outcome.err
        else:
            known = trained if command == "new" else known | trained
            warned = DOUBT in outcome.err or "validation images are also training images" in outcome.err
            assert warned or not scored & known, (step, command)
            quiet_results += bool(scored) and not warned
        for _ in range(choose([0, 1, 2])):
            choose(edits)()
    assert quiet_results  # warning every time would pass too


def test_deleting_a_picture_does_not_draw_the_test_set_anew(cli, watched):
    write_folders("set", DIGITS[:200], ANSWERS[:200])
    first = cli(*SAVE, "--json").json
    held_out = {image.tobytes() for image in watched["scored"].pop()}
    next(path for path in Path("set/0").iterdir() if Image.open(path).tobytes() not in held_out).unlink()
    outcome = cli(*EVALUATE)
    assert {image.tobytes() for image in watched["scored"].pop()} == held_out
    assert outcome.json["test_errors"] == first["test_errors"] and DOUBT not in outcome.err


def test_after_training_on_everything_only_new_images_are_held_out(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    cli(*SAVE, "--classify=0")
    assert cli(*SAVE, "--pretrained").refused(3, "has trained on its images", "--test_images")
    assert cli(*EVALUATE).refused(3, "has trained on its images")
    assert cli("export", "net.h", *EVALUATE[1:3]).status == 0
    write_folders("set/new", DIGITS[100:140], ANSWERS[100:140] % 2)
    for label in "01":
        Path("set/new", label).rename(Path("set", label, "new"))
    assert cli(*SAVE, "--pretrained", "--json").json["test_images"] == 4


def test_a_named_test_set_that_was_trained_on_gets_a_warning(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    cli(*SAVE)
    assert "90 of the 100 test images are also training images" in cli(*EVALUATE, "--test_images=set").err


@pytest.mark.parametrize("loss", ["model.seen", "damaged", "other weights", "release 0.1.0"])
def test_what_cannot_be_known_gets_a_warning_for_good(cli, loss):
    folders("set", IMAGES, LABELS)
    if loss == "release 0.1.0":
        shutil.copytree(HELD_OUT, "net")
    elif loss == "other weights":
        cli(*SAVE)
        np.ones(3, "<f4").tofile("net/ip2.bias.bin")
    else:
        cli(*SAVE)
        record = Path("net/model.seen")
        record.unlink() if loss == "model.seen" else record.write_bytes(record.read_bytes()[::-1])
    for command in (EVALUATE, (*SAVE, "--pretrained"), EVALUATE):
        outcome = cli(*command)
        assert outcome.status == 0 and DOUBT in outcome.err


def test_a_network_of_the_first_release_keeps_its_split_where_more_is_read_today(cli):
    shutil.copytree(HELD_OUT, "net")
    folders("set/train", IMAGES, LABELS)
    before = cli(*EVALUATE).json
    folders("set/val", IMAGES[:9], LABELS[:9])
    shutil.copy("set/train/cat/1.png", "set/train/cat/0.jfif")
    assert cli(*EVALUATE).json == before and before["test_images"] == 12


def test_fingerprints_never_change_and_tell_single_pixels_apart():
    assert fingerprints_of(DIGITS[:2, None, :27, :27].copy()).tolist() == [
        9848297353960933258,
        10361344047418102604,
    ]
    dots = (128 * np.eye(256, dtype=np.uint8)).reshape(256, 1, 16, 16)
    assert len(set(fingerprints_of(dots).tolist())) == 256


@pytest.mark.parametrize("network", ["--weights_dir=net", "--checkpoint=net/run"])
def test_a_stored_record_opens(cli, network):
    shutil.copytree(HELD_OUT.with_name("seen_v1"), "net")
    folders("set", IMAGES[5:], LABELS[5:])
    outcome = cli("evaluate", network, "--data_dir=set", "--json")
    assert outcome.json["test_images"] == 11 and "warning" not in outcome.err
