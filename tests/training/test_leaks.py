"""An image that a network has trained on never counts as held out."""

import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from lenet_cli.backends.context import TrainingContext
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.evaluation import scoring
from lenet_cli.training import early_stopping, run, testing
from tests.data.samples import ANSWERS, DIGITS, write_folders, write_pets

RUN = (
    "--backend=reference",
    "--model=dense4",
    "--batch_size=4",
    "--epochs=1",
    "--shuffle",
    "--random_seed=1",
)
NONE = SimpleNamespace(images=np.zeros((0, 1, 12, 12)))
SAVE = (*RUN, "--data_dir=set", "--save_data", "--weights_dir=net")
EVALUATE = ("evaluate", "--data_dir=set", "--weights_dir=net", "--json")


class Pictures:
    """A folder in which each picture shows its serial number, in blocks that outlast any edit."""

    def __init__(self, seed):
        self.random, self.serial, self.name = random.Random(seed), 0, 0
        self.add(60)

    @staticmethod
    def serials(images):
        bits = images[:, 0, 1::3, 1::3].reshape(len(images), 16) > 128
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

    def _copies(self, count):
        """Some pictures, with every copy of them."""
        chosen = {self._serial(path) for path in self._some(count)}
        return [path for path in sorted(Path("set").rglob("*.*")) if self._serial(path) in chosen]

    def _serial(self, path):
        return min(self.serials(np.array(Image.open(path))[None, None]))

    def relabel(self):
        folder = f"set/{self.random.choice('abc')}"
        for path in self._copies(4):
            path.rename(self._path(folder, path.suffix))

    def copy(self):
        for path in self._some(15):
            shutil.copy(path, self._path(path.parent, path.suffix))

    def save_again(self):
        for path in self._some(15):
            Image.open(path).save(self._path(path.parent, ".jpg"), quality=90)

    def retouch(self):
        """Every copy of a picture is edited alike, so that it leaves no original behind."""
        for path in self._copies(self.random.choice([3, 99])):
            Image.fromarray(np.array(Image.open(path)) + np.uint8(1)).save(path, quality=95)


@pytest.fixture
def watched(monkeypatch):
    """The images that a command trains on and those that it scores, taken where they reach a back end."""
    images = {"trained": [], "scored": []}
    train, evaluator, batches = TrainingContext.train, early_stopping.Evaluator, scoring.probability_batches

    def spy(real, kind, pick):
        return lambda *given, **named: (images[kind].append(pick(*given)), real(*given, **named))[1]

    monkeypatch.setattr(
        TrainingContext, "train", spy(train, "trained", lambda c, k, *_: c.feed.images[k.indices.ravel()])
    )
    monkeypatch.setattr(early_stopping, "Evaluator", spy(evaluator, "scored", lambda *each: each[2]))
    monkeypatch.setattr(
        run,
        "score_test_set",
        spy(testing.score_test_set, "scored", lambda plan, *_: (plan.test or NONE).images),
    )
    monkeypatch.setattr(scoring, "probability_batches", spy(batches, "scored", lambda *each: each[1]))
    return images


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_commands_and_edits_leaks(seed, cli, watched):
    pictures, known, results = Pictures(seed), set(), 0
    choose = pictures.random.choice
    edits = [
        pictures.add,
        pictures.delete,
        pictures.rename,
        pictures.relabel,
        pictures.copy,
        pictures.save_again,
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
            assert not scored & known, (step, command)
            results += bool(scored)
        for _ in range(choose([0, 1, 2])):
            choose(edits)()
    assert results  # refusing every time would pass too


def test_deleting_a_picture_does_not_draw_the_test_set_anew(cli, watched):
    write_folders("set", DIGITS[:200], ANSWERS[:200])
    first = cli(*SAVE, "--json").json
    held_out = {image.tobytes() for image in watched["scored"].pop()}
    next(path for path in Path("set/0").iterdir() if Image.open(path).tobytes() not in held_out).unlink()
    outcome = cli(*EVALUATE)
    assert {image.tobytes() for image in watched["scored"].pop()} == held_out
    assert outcome.json["test_errors"] == first["test_errors"]


def test_after_training_on_everything_only_new_images_are_held_out(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    cli(*SAVE, "--classify=0")
    assert cli(*SAVE, "--pretrained").refused(3, "has trained on its images", "--test_images")
    assert cli(*EVALUATE).refused(3, "has trained on its images")
    assert cli("export", "net.h", *EVALUATE[1:3]).status == 0
    write_folders("new", DIGITS[100:140], ANSWERS[100:140] % 2)
    for path in Path("new").glob("*/*"):
        path.rename(Path("set", path.parent.name, f"new{path.name}"))
    assert cli(*SAVE, "--pretrained", "--json").json["test_images"] in range(4, 9)


def test_a_named_test_set_loses_the_images_that_were_trained_on(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    tested = cli(*SAVE, "--json").json
    found = cli(*EVALUATE, "--test_images=set").json
    assert (found["test_copies"], found["test_error"]) == (100 - tested["test_images"], tested["test_error"])


@pytest.mark.parametrize("loss", ["model.seen", "damaged", "other weights"])
def test_a_network_with_no_record_of_what_it_has_seen_needs_a_named_test_set(cli, loss):
    write_pets("set")
    write_folders("other", DIGITS[400:420], ANSWERS[400:420] % 2)
    cli(*SAVE)
    record = Path("net/model.seen")
    if loss == "other weights":
        np.ones(3, "<f4").tofile("net/ip2.bias.bin")
    else:
        record.unlink() if loss == "model.seen" else record.write_bytes(record.read_bytes()[::-1])
    for command in (EVALUATE, (*SAVE, "--pretrained")):
        assert cli(*command).refused(3, "no record of what it has trained on", "--test_images")
        assert cli(*command, "--test_images=other").status == 0
    assert cli(*EVALUATE).refused(3, "no record")


def test_fingerprints_never_change_and_tell_single_pixels_apart():
    assert fingerprints_of(DIGITS[:2, None, :27, :27].copy()).tolist() == [
        9848297353960933258,
        10361344047418102604,
    ]
    dots = (128 * np.eye(256, dtype=np.uint8)).reshape(256, 1, 16, 16)
    assert len(set(fingerprints_of(dots).tolist())) == 256
