"""An image that a network has trained on never counts as held out."""

import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import Image

import lenet_cli
from lenet_cli.backends.context import TrainingContext
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.evaluation import scoring
from lenet_cli.model.manifest import SplitRole
from lenet_cli.storage.weight_files import load_weights
from lenet_cli.training import early_stopping, gradient_descent, ridge, run, testing
from tests.data.samples import ANSWERS, DIGITS, encoded, write, write_folders, write_pets
from tests.support.commands import tiny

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

    def present(self):
        return {self._serial(path) for path in Path("set").rglob("*.*")}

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
    images = {"trained": [], "scored": [], "validated": []}
    train, evaluator, batches = TrainingContext.train, early_stopping.Evaluator, scoring.Scorer.batches

    def spy(real, kind, pick):
        return lambda *given, **named: (images[kind].append(pick(*given)), real(*given, **named))[1]

    monkeypatch.setattr(
        TrainingContext, "train", spy(train, "trained", lambda c, k, *_: c.feed.images[k.indices.ravel()])
    )
    monkeypatch.setattr(early_stopping, "Evaluator", spy(evaluator, "validated", lambda *each: each[2]))
    monkeypatch.setattr(
        run,
        "score_test_set",
        spy(
            testing.score_test_set,
            "scored",
            lambda plan, *_: ((plan.config.classify and plan.test) or NONE).images,
        ),
    )
    monkeypatch.setattr(scoring.Scorer, "batches", spy(batches, "scored", lambda *each: each[1]))
    return images


@pytest.mark.parametrize("seed", [*range(20), 65, 74, 96])
def test_no_sequence_of_commands_and_edits_leaks(seed, cli, watched):
    """Refusing to score would leak nothing either, so every refusal must have a reason."""
    pictures = Pictures(seed)
    known, tested = set(), set()  # what the network's runs have trained on, and what they have held out
    is_edited = False  # since the checkpoint was written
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
        arguments = {
            "new": (*SAVE, *options, "--checkpoint=run"),
            "tune": (*SAVE, *options, "--checkpoint=run", "--pretrained"),
            "evaluate": EVALUATE,
            "test": ("--pretrained", "--iterations=0", "--backend=reference", *SAVE[-3:]),
            "checkpoint": ("evaluate", "--checkpoint=run"),
            "resume": ("--resume=run", "--backend=reference"),
        }[command]
        outcome = cli(*arguments, status=0 if command == "new" else None)
        trained, scored, validated = (set().union(*map(pictures.serials, each)) for each in watched.values())
        for each in watched.values():
            each.clear()
        if command == "new":
            known, tested = set(), set()
        if outcome.status == 0:
            known |= trained
            tested |= scored if trained else set()
            is_edited = is_edited and not trained
            assert not (scored | validated | tested) & known, (step, command)
            assert scored or "--classify=0" in arguments or command == "resume", (step, command)
        elif command == "resume" and is_edited:
            assert outcome.refused("different data")
        elif "no validation set can be held out" in outcome.err:
            assert "--validation=6" in arguments and outcome.refused("has trained on its images")
        else:
            assert outcome.refused("has trained on its images")
            assert not tested & pictures.present(), (step, command)
        for _ in range(choose([0, 1, 2])):
            choose(edits)()
            is_edited = True


class Influence:
    """The pictures that have shaped a network's class layer, and those that have shaped its other layers."""

    def __init__(self, monkeypatch):
        self.body, self.class_layer, self.solves = set(), set(), []
        solve, solve_first = ridge.Ridge._solve, gradient_descent._with_class_layer_solved

        def noting_solve(solver, runtime, indices):
            self.solves.append(Pictures.serials(solver.plan.training.images[indices]))
            return solve(solver, runtime, indices)

        def noting_first(plan, *others):
            self.solves.append(Pictures.serials(plan.training.images[plan.train_indices]))
            return solve_first(plan, *others)

        monkeypatch.setattr(ridge.Ridge, "_solve", noting_solve)
        monkeypatch.setattr(gradient_descent, "_with_class_layer_solved", noting_first)

    def check(self, stepped, scored, is_cross_validated):
        """Take in one command."""
        self.class_layer = self.solves[0] if self.solves else self.class_layer
        if stepped:
            self.body |= self.class_layer | stepped
        assert not scored & self.body
        if is_cross_validated:
            assert all(any(serial not in fold for fold in self.solves[1:]) for serial in scored)
        else:
            assert not scored & self.class_layer


EDITS = "add", "delete", "rename", "copy", "save_again", "retouch"
COMMANDS = {
    "solve": (*RUN[:1], *SAVE[-3:], "--pretrained", "--preset=photos", "--ridge"),
    "steps": (*SAVE, "--pretrained", "--preset=finetune"),
    "best steps": (*SAVE, "--pretrained", "--preset=finetune", "--keep_best"),
    "untested steps": (*SAVE, "--pretrained", "--preset=finetune", "--classify=0"),
    "evaluate": EVALUATE,
    "evaluate all": (*EVALUATE, "--test_images=set"),
}


@settings(
    derandomize=True,
    max_examples=40,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, 99), st.lists(st.sampled_from([*EDITS, *COMMANDS, "solve"]), min_size=3, max_size=9))
@example(0, ["solve", "add", "solve", "steps", "delete", "solve"])
@example(1, ["solve", "delete", "save_again", "best steps", "evaluate all"])
@example(2, ["solve", "untested steps", "add", "solve", "retouch", "steps"])
def test_no_image_is_scored_by_weights_that_it_has_influenced(cli, watched, seed, actions):
    for folder in ("set", "net"):
        shutil.rmtree(folder, ignore_errors=True)
    noise = np.random.default_rng(0).integers(0, 256, (8, 12, 12), np.uint8), [*"abcabcab"]
    lenet_cli.train(noise, model="dense4", iterations=1, backend="reference").network.save("net")
    pictures, pickers = Pictures(seed), set()
    with pytest.MonkeyPatch.context() as monkeypatch:
        influence = Influence(monkeypatch)
        # This check runs some training images, and reports nothing of them.
        monkeypatch.setattr("lenet_cli.transfer.held_out.require_true_to_stored_answers", lambda *_: None)
        for number, action in enumerate([*actions, "evaluate"]):
            if action in EDITS:
                getattr(pictures, action)()
                continue
            for each in (*watched.values(), influence.solves):
                each.clear()
            outcome = cli(*COMMANDS[action], "--json", status=None)
            if outcome.status:
                assert outcome.refused("has trained on its images")
                assert any("steps" in earlier for earlier in actions[:number])  # or no layer has trained
                continue
            stepped, scored, validated = (
                set().union(*map(pictures.serials, each)) for each in watched.values()
            )
            scored = scored if outcome.json["test_images"] else set()  # a set of copies gives no error
            influence.check(stepped, scored, outcome.json.get("cross_validated"))
            pickers |= validated if action == "best steps" else set()
            assert not scored & pickers and not validated & influence.body


def test_resized_copies_of_an_ancestors_images_are_not_scored_once_they_have_gone(cli):
    write_folders("first", DIGITS[:30], ANSWERS[:30] % 2)
    held_out = cli(*RUN, "--data_dir=first", "--save_data", "--weights_dir=old", "--json").json["test_images"]
    shutil.rmtree("first")
    write_folders("set", DIGITS[100:160], ANSWERS[100:160] % 2)
    cli(*SAVE, "--init_from=old")
    larger = [np.asarray(Image.fromarray(image).resize((45, 45))) for image in DIGITS[:30]]
    write_folders("resized", larger, ANSWERS[:30] % 2)
    found = cli(*EVALUATE, "--test_images=resized").json
    assert (found["test_images"], found["test_copies"]) == (held_out, 30 - held_out)


def test_copies_of_the_bundled_mnist_are_recognised_though_their_hashes_are_not_stored(cli):
    cli("--model=dense4", "--iterations=1", "--backend=reference", "--classify=0", "--save_data")
    assert Path("model.seen").stat().st_size < 600_000
    larger = [np.asarray(Image.fromarray(image).resize((56, 56))) for image in DIGITS[:40]]
    write_folders("set", [*larger, *tiny("t10k")[0][:20]], [*ANSWERS[:40], *tiny("t10k")[1][:20]])
    found = cli("evaluate", "--test_images=set", "--json").json
    assert found["test_copies"] >= 40 and found["test_images"] >= 15


def test_a_test_image_that_has_gone_is_spoilt_by_training_on_its_copy(cli):
    write_folders("set", DIGITS[:60], ANSWERS[:60] % 2)
    cli(*SAVE)
    larger = [np.asarray(Image.fromarray(image).resize((56, 56))) for image in DIGITS[:60]]
    write_folders("other/train", larger, ANSWERS[:60] % 2)
    write_folders("other/test", DIGITS[300:320], ANSWERS[300:320] % 2)
    cli(*SAVE, "--pretrained", "--data_dir=other")
    assert cli(*EVALUATE, status=3).refused("has trained on its images")


@pytest.mark.parametrize("use", ["cross-validation", "picking the best weights"])
def test_a_test_image_is_spoilt_by_any_other_use_of_its_copy(cli, use):
    larger = [np.asarray(Image.fromarray(image).resize((56, 56))) for image in DIGITS[100:130]]
    for name, images, part in (
        ("set/train", DIGITS[:60], slice(60)),
        ("set/test", DIGITS[100:130], slice(100, 130)),
        ("other/val", larger, slice(100, 130)),
        ("other/train", DIGITS[200:240], slice(200, 240)),
        ("other/test", DIGITS[300:320], slice(300, 320)),
    ):
        write_folders(name, images, ANSWERS[part] % 2)
    cli(*SAVE)
    if use == "cross-validation":
        flags = "--data_dir=other/val", "--freeze=all", "--ridge"
        assert cli(*RUN[:1], *SAVE[-2:], "--pretrained", *flags, "--json").json["cross_validated"]
    else:
        cli(*SAVE, "--pretrained", "--data_dir=other", "--keep_best")
    assert cli(*EVALUATE).json["test_images"] == 0


@pytest.mark.parametrize(("side", "method"), [(20, "BICUBIC"), (24, "BILINEAR"), (32, "NEAREST")])
def test_a_set_that_was_resized_as_a_whole_is_recognised_in_its_poor_copies_too(cli, side, method):
    write_folders("set", DIGITS[:300], ANSWERS[:300])
    cli(*SAVE, "--classify=0")
    copies = [Image.fromarray(image).resize((side, side), Image.Resampling[method]) for image in DIGITS[:300]]
    write_folders("copies", [*map(np.asarray, copies)], ANSWERS[:300])
    assert cli(*EVALUATE, "--test_images=copies").json["test_copies"] >= 297


def test_a_few_mirror_images_of_training_images_are_left_out_of_a_named_test_set(cli):
    write_folders("set/train", DIGITS[:100], ANSWERS[:100] % 2)
    test = [*DIGITS[:2, :, ::-1].copy(), *DIGITS[300:400]]
    write_folders("set/test", test, np.r_[ANSWERS[:2], ANSWERS[300:400]] % 2)
    assert cli(*SAVE, "--json").json["test_copies"] == 2


def test_named_groups_keep_their_roles_in_another_folder(cli):
    for index in range(120):
        folder = "set" if index < 60 else "other"
        write(f"{folder}/{index % 2}/p{index % 10}-{index}.png", encoded(DIGITS[index]))
    cli(*SAVE, r"--group_by=p\d+")
    first = load_weights(Path("net")).manifest
    cli(*SAVE, "--pretrained", "--data_dir=other")
    later = load_weights(Path("net")).manifest
    for role in (SplitRole.TEST, SplitRole.TRAIN):
        assert {*later.groups[later.roles == role]} == {*first.groups[first.roles == role]}


def test_every_image_keeps_its_role_in_the_networks_that_descend(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    cli(*SAVE, "--validation=10")
    first = load_weights(Path("net")).manifest
    write_folders("more", DIGITS[100:200], ANSWERS[100:200] % 2)
    for path in Path("more").glob("*/*"):
        path.rename(Path("set", path.parent.name, f"more{path.name}"))
    for flags in (["--keep_best"], ["--classify=0"], []):
        cli(*SAVE, "--pretrained", *flags)
        later = load_weights(Path("net")).manifest
        assert np.array_equal(later.roles_of(first.fingerprints), first.roles)
    assert {*first.roles} == {SplitRole.TEST, SplitRole.VALIDATION, SplitRole.TRAIN}
    assert 30 < (later.roles == SplitRole.TEST).sum() < 50


def test_a_validation_folder_that_picked_the_weights_gives_no_test_error(cli):
    for name, part in (("train", slice(60)), ("val", slice(60, 80)), ("test", slice(80, 100))):
        write_folders(f"set/{name}", DIGITS[part], ANSWERS[part] % 2)
    for flag, scored in (("--nokeep_best", 20), ("--keep_best", 0)):
        cli(*SAVE, flag)
        assert cli(*EVALUATE, "--test_images=set/val").json["test_images"] == scored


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
    assert cli(*SAVE, "--pretrained", status=3).refused("has trained on its images", "--test_images")
    assert cli(*EVALUATE, status=3).refused("has trained on its images")
    cli("export", "net.h", *EVALUATE[1:3])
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
        assert cli(*command, status=3).refused("no record of what it has trained on", "--test_images")
        cli(*command, "--test_images=other")
    assert cli(*EVALUATE, status=3).refused("no record")


def test_fingerprints_never_change_and_tell_single_pixels_apart():
    assert fingerprints_of(DIGITS[:2, None, :27, :27].copy()).tolist() == [
        9848297353960933258,
        10361344047418102604,
    ]
    dots = (128 * np.eye(256, dtype=np.uint8)).reshape(256, 1, 16, 16)
    assert len(set(fingerprints_of(dots).tolist())) == 256


def test_a_cifar_file_with_no_test_file_keeps_its_held_out_images(cli):
    pixels = np.random.default_rng(0).integers(0, 256, (100, 3072), np.uint8)
    write("data_batch_1.bin", np.hstack([np.arange(100, dtype=np.uint8)[:, None] % 2, pixels]).tobytes())
    flags = "--train_images=data_batch_1.bin", "--backend=reference", "--iterations=1", "--json"
    first = cli(*flags, "--preset=fast", "--model=dense4", "--save_data", "--weights_dir=first").json
    assert first["test_images"] == cli(*flags, "--init_from=first").json["test_images"] == 20
