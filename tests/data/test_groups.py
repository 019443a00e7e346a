"""Look-alikes and named groups stay on one side, and copies are left out of a score."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.data import published
from lenet_cli.data.splits.holdout import _queue_up, make_folds
from lenet_cli.data.splits.look_alikes import look_alikes
from lenet_cli.data.splits.near_duplicates import are_copies
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.setup import set_up
from tests.data.samples import (
    ANSWERS,
    DIGITS,
    assert_refused,
    csv_text,
    load,
    saved_again,
    table,
    write,
    write_folders,
)
from tests.support.commands import tiny, write_idx

QUICK = "--model=dense4", "--iterations=2", "--backend=reference", "--json"
PATIENTS = np.arange(120) // 6  # whose images are not alike at all
KINDS = PATIENTS % 2


def exposures(count, each, seed=0):
    """In no order; and what each one shows."""
    random = np.random.default_rng(seed)
    scenes = random.permutation(np.arange(count).repeat(each))
    images = DIGITS[scenes] * random.uniform(0.5, 1, (len(scenes), 1, 1))
    return (images + random.uniform(0, 20, images.shape)).clip(0, 255).astype(np.uint8), scenes


def patients_of(dataset):
    known = {image.tobytes(): patient for image, patient in zip(DIGITS, PATIENTS, strict=False)}
    return {known[image.tobytes()] for image in dataset.images}


@pytest.mark.parametrize(("count", "each"), [(40, 5), (400, 6)])
def test_exposures_of_one_scene_share_a_group(count, each):
    images, scenes = exposures(count, each)
    groups = look_alikes(images[:, None], scenes % 2, np.arange(len(scenes)), np.arange(len(scenes)))
    assert np.mean([len({*groups[scenes == scene]}) == 1 for scene in range(count)]) > 0.95
    assert np.bincount(groups).max() < len(scenes) / 5


def test_with_no_flag_neither_the_test_nor_the_validation_set_has_a_trained_scene():
    images, scenes = exposures(60, 5)
    np.savez("set.npz", x=images, y=scenes % 2)
    plan = set_up({"data_dir": "set.npz", "validation": 0.1}, Ranks())
    test, validation = ({*scenes[each.original_indices]} for each in (plan.test, plan.validation))
    trained = {*scenes[plan.training.original_indices[plan.train_indices]]}
    assert len(test) > 8 and len(validation) > 2 and len(test | validation | trained) == 60
    assert len(test) + len(validation) + len(trained) == 60


@pytest.mark.parametrize("form", ["folder", "name", "list", "table", "labels", "parquet"])
def test_named_groups_are_held_out_whole(form):
    flags = {"data_dir": "set", "group_by": {"folder": r"p\d+", "name": r"^(\d+)-"}.get(form, "Patient")}
    rows = [["patient", "label"], *([f"p{each}", str(each % 2)] for each in PATIENTS)]
    for place, patient in enumerate(PATIENTS if form in ("folder", "name", "list") else ()):
        name = {"folder": f"{patient % 2}/p{patient}/", "name": f"{patient % 2}/{patient}-"}.get(form, "")
        Path("set", name + "x").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(DIGITS[place]).save(f"set/{name}{place}.png")
    if form == "list":
        write("set/a.csv", csv_text([f"{n - 1}.png" if n else "file", *row] for n, row in enumerate(rows)))
    elif form == "table":
        write(
            "set/a.csv", csv_text([a[0], *b] for a, b in zip(rows, table(DIGITS[:120], KINDS), strict=True))
        )
    elif form == "labels":
        np.save(write("set/x_train.npy", ""), DIGITS[:120])
        write("set/y_train.csv", csv_text(rows))
    elif form == "parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        columns = {"image": DIGITS[:120].tolist(), "kind": KINDS, "patient": PATIENTS}
        parquet.write_table(arrow.table(columns), write("set/a.parquet", ""))
    training, test = load(**flags)
    assert len(test) == 24 and not patients_of(training) & patients_of(test)
    assert_refused(
        "gives no group to 120 of the 120", **flags | {"group_by": r"nobody\d", "label_column": "label"}
    ) if form in ("folder", "name", "list") else None


def write_patients(folder, original_indices, size):
    """Each has every class."""
    for place in original_indices:
        Path(folder, str(place % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(DIGITS[place]).save(f"{folder}/{place % 3}/p{place // size}-{place}.png")


@pytest.mark.parametrize(("patients", "held"), [(2, 60), (3, 40), (10, 24)])
def test_groups_that_span_classes_are_held_out_and_folded_evenly(patients, held):
    write_patients("set", range(120), 120 // patients)
    training, test = load(data_dir="set", group_by=r"p\d+")
    assert len(test) == held and not {*training.groups} & {*test.groups}
    whole = load(test=False, data_dir="set", group_by=r"p\d+")[0]
    assert (
        np.unique(make_folds(whole.labels, whole.groups, np.zeros(120, np.uint8)), return_counts=True)[
            1
        ].tolist()
        == [120 // patients] * patients
    )


@pytest.mark.parametrize(
    ("pattern", "cause"), [(r"p(\d+", "nor a regular expression"), ("png", "in one group")]
)
def test_a_useless_pattern_is_refused(pattern, cause):
    write_patients("set", range(12), 3)
    assert_refused(cause, data_dir="set", group_by=pattern)


def test_a_network_keeps_its_groups_and_its_past_whatever_the_data_is_named_like(cli):
    write_patients("set", range(60), 12)
    write_patients("more", range(100, 160), 25)  # of whom p4 is in both
    write_folders("unnamed", DIGITS[210:240], ANSWERS[210:240] % 3)
    cli(*QUICK, "--data_dir=set", r"--group_by=p\d+", "--classify=0", "--save_data")
    assert cli("evaluate", "--test_images=more", "--json").json["test_copies"] == 25
    assert cli("evaluate", "--test_images=unnamed", "--json").json["test_images"] == 30
    cli(*QUICK, "--data_dir=unnamed", "--save_data")
    assert cli(*QUICK, "--init_from=.", "--data_dir=set", r"--group_by=p\d+").json["test_images"] == 12


@pytest.mark.parametrize("scale", [1, 2, 0.8])
def test_copies_are_told_from_strangers(scale):
    asked = np.array([*(saved_again(each, scale) for each in DIGITS[:60]), *DIGITS[300:]])[:, None]
    found = are_copies(asked, np.r_[ANSWERS[:60], ANSWERS[300:]], DIGITS[:300, None], ANSWERS[:300])
    assert found[:60].sum() >= 58 and not found[60:].any()


def test_copies_are_left_out_and_counted_by_the_run_and_by_evaluate(cli):
    write_folders("set/train", DIGITS[:200], ANSWERS[:200] % 2)
    copies = [DIGITS[0], *(saved_again(each, 2) for each in DIGITS[1:10])]
    for name in ("set/test", "elsewhere"):
        write_folders(name, [*copies, *DIGITS[210:260]], np.r_[ANSWERS[:10], ANSWERS[210:260]] % 2)
    results = [
        cli(*QUICK, "--data_dir=set", "--checkpoint=run", "--save_data"),
        cli("--resume=run", "--json"),
    ]
    Path("set/train").rename("moved")  # what the run has found is on record
    results.append(cli("evaluate", "--test_images=elsewhere", "--json"))
    Path("moved").rename("set/train")
    cli(*QUICK, "--train_images=set/train", "--classify=0", "--save_data")
    results.append(cli("evaluate", "--test_images=elsewhere", "--json"))
    assert [(each.json["test_copies"], each.json["test_images"]) for each in results] == [(10, 50)] * 4


def test_a_test_set_of_trained_groups_gives_way_to_held_out_ones(cli):
    for place, patient in enumerate(PATIENTS):
        folder = Path("set", "test" if place % 6 == 0 else "train", str(patient % 2))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(DIGITS[place]).save(folder / f"p{patient}-{place}.png")
    assert cli(*QUICK, "--data_dir=set", "--save_data").json["test_copies"] == 0
    found = cli("evaluate", "--data_dir=set", r"--group_by=p\d+", "--json").json
    assert (found["test_copies"], found["test_error"]) == (20, None) and found["mistakes"]
    tested = cli(*QUICK, "--data_dir=set", r"--group_by=p\d+", "--save_data", "--checkpoint=run").json
    assert (tested["test_copies"], tested["test_images"]) == (20, 20)
    for again in (cli("evaluate", "--json"), cli("--resume=run", "--json")):
        assert again.json["test_interval"] == tested["test_interval"] and again.json["test_copies"] == 20


@pytest.mark.parametrize("copied", [15, 100])
def test_a_test_set_of_copies_gives_way_to_the_same_images_in_every_command(cli, copied):
    write_folders("set/train", DIGITS[:100], ANSWERS[:100] % 2)
    write_folders("set/test", DIGITS[:copied], ANSWERS[:copied] % 2)
    run = cli(*QUICK, "--data_dir=set", "--save_data", "--checkpoint=run").json
    assert (run["test_images"], run["test_copies"]) == (20, copied)
    for again in (cli("evaluate", "--json").json, cli("--resume=run", "--json").json):
        assert all(again[key] == run[key] for key in ("test_images", "test_errors", "test_copies"))
    assert cli(*QUICK, "--init_from=.", "--data_dir=set").json["test_images"] == 20


def test_the_images_that_chose_the_best_weights_are_never_a_test_set(cli):
    write_folders("set", DIGITS[:100], ANSWERS[:100] % 2)
    cli(*QUICK, "--data_dir=set", "--save_data", "--classify=0", "--keep_best")
    assert cli("evaluate", status=3).refused("none can be held out")


@pytest.mark.parametrize("large", range(4))
def test_a_group_that_is_much_of_its_class_is_held_out_last(large):
    groups = np.where(np.arange(100) < 40, large, np.arange(100) % 3 + 4 * (np.arange(100) // 10))
    group, _, starts, _ = _queue_up(np.zeros(100, int), groups)
    assert starts[group[0]] == 0.6


def test_a_published_set_is_scored_whole_and_validation_never_repeats_it(cli, monkeypatch):
    monkeypatch.setitem(published._SIZES, (1, 28, 28), {205})
    images, labels = tiny("t10k")
    write_idx("set", "train", *tiny())
    write_idx("set", "t10k", [*images, *DIGITS[:5]], [*labels, *ANSWERS[:5]])
    outcome = cli(*QUICK, "--data_dir=set")
    assert outcome.json["test_images"] == 205 and "with 5 training images in it" in outcome.err
    assert set_up({"data_dir": "set", "validation": 0.8}, Ranks()).validation.original_indices.min() >= 5

    write_idx("set", "t10k", [*images[:105], *DIGITS[:100]], [*labels[:105], *ANSWERS[:100]])
    assert cli(*QUICK, "--data_dir=set").json["test_copies"] == 100  # it only has a published size


def test_a_validation_folder_that_repeats_the_test_set_chooses_nothing():
    write_folders("set/train", DIGITS[:200], ANSWERS[:200])
    for name in ("val", "test"):
        write_folders(f"set/{name}", DIGITS[200:240], ANSWERS[200:240])
    plan = set_up({"data_dir": "set", "patience": 2}, Ranks())
    assert len(plan.test) == 40 and not np.isin(plan.validation.fingerprints, plan.test.fingerprints).any()
