"""--train_size, which trains on a part of the training set."""

import numpy as np
import pytest

import lenet_cli
from lenet_cli.api.network import weights_of
from lenet_cli.data.splits.fingerprints import fingerprints_of
from lenet_cli.data.splits.holdout import nested_subset
from lenet_cli.model.manifest import SplitRole
from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import SMALL, TINY, tiny

QUICK = {"model": "dense16,relu", "backend": "reference", "random_seed": 1, "iterations": 6, "batch_size": 10}


@pytest.fixture
def folder():
    write_folders("set", DIGITS[:200], np.array([*"abcd"])[ANSWERS[:200] % 4])
    return "set"


def images_with(role, result):
    manifest = weights_of(result.network).manifest
    return set(manifest.fingerprints[manifest.roles == role].tolist())


def test_subsets_are_nested_stratified_and_of_whole_groups():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 6, 600)
    labels = np.repeat([0, 1, 2], [400, 150, 50]).repeat(sizes).astype(np.int32)
    groups = random.integers(0, 2**63, 600, np.uint64).repeat(sizes)
    smaller = np.zeros(len(labels), bool)
    for count in range(20, len(labels), 37):
        chosen = nested_subset(labels, groups, count)
        assert chosen[smaller].all() and abs(chosen.sum() - count) <= 2
        assert not np.isin(groups[~chosen], groups[chosen]).any()
        assert np.bincount(labels[chosen]) == pytest.approx(np.bincount(labels) * chosen.mean(), abs=5)
        smaller = chosen


def test_a_rare_class_is_in_the_smallest_subset_even_if_its_group_spans_classes():
    labels = np.array([0] * 50 + [0, 1] * 20 + [0, 2], np.int32)
    groups = np.concatenate([np.arange(50), np.arange(50, 71).repeat(2)]).astype(np.uint64)
    assert set(labels[nested_subset(labels, groups, 3)]) == {0, 1, 2}


def test_every_size_has_the_same_held_out_images_and_records_only_its_own(cli, folder):
    flags = QUICK | {"data_dir": folder, "validation": 20}
    whole = lenet_cli.train(**flags)
    large = lenet_cli.train(**flags | {"random_seed": 2}, train_size=90)
    small = lenet_cli.train(**flags, train_size=40, save_data=True)
    assert (
        images_with(SplitRole.TRAIN, small)
        < images_with(SplitRole.TRAIN, large)
        < images_with(SplitRole.TRAIN, whole)
    )
    for result, size in ((small, 40), (large, 90)):
        assert (
            len(images_with(SplitRole.TRAIN, result)) == result.trained_images == pytest.approx(size, abs=8)
        )
        for role in (SplitRole.TEST, SplitRole.VALIDATION):
            assert images_with(role, result) == images_with(role, whole) != set()
    found = cli("evaluate", "--json").json
    assert (found["test_images"], found["test_errors"]) == (whole.test_images, small.test_errors)


def test_the_images_that_are_left_out_have_no_part_in_the_weights():
    images, labels = tiny()
    flags = QUICK | {"preset": "small", "model": "normalise,dense16,bn,relu"}
    part = lenet_cli.train((images, labels), **flags, train_size=100)
    used = np.isin(
        fingerprints_of(images[:, None]), np.array([*images_with(SplitRole.TRAIN, part)], np.uint64)
    )
    alone = lenet_cli.train((images[used], labels[used]), **flags)
    assert used.sum() == part.trained_images and np.array_equal(images, tiny()[0])
    assert np.array_equal(part.network.weights["ip1"], alone.network.weights["ip1"])


def test_ridge_regression_holds_out_one_test_set_for_every_size(caplog, folder):
    base = lenet_cli.train(tiny("t10k"), **QUICK).network
    flags = {"data_dir": folder, "network": base, "freeze": "all", "backend": "reference"}
    assert lenet_cli.train(**flags).cross_validated
    small, large = (lenet_cli.train(**flags, train_size=size) for size in (30, 1000))
    assert small.flags["ridge"] and not (small.cross_validated or large.cross_validated)
    assert images_with(SplitRole.TEST, small) == images_with(SplitRole.TEST, large) != set()
    assert large.trained_images + large.test_images == 200
    assert "in place of cross-validation" in caplog.text


def test_a_resumed_run_has_the_same_images(cli, folder):
    flags = QUICK | {"data_dir": folder, "validation": 20, "train_size": 50}
    whole = lenet_cli.train(**flags)
    lenet_cli.train(**flags, checkpoint="run", callback=lambda now: now.step >= 2, callback_every=1)
    assert cli("--resume=run", "--train_size=60", status=1).refused("--train_size=50")
    write_folders("other", DIGITS[:150], np.array([*"abcd"])[ANSWERS[:150] % 4])
    assert cli("--resume=run", "--data_dir=other", status=1).refused("different data")
    resumed = lenet_cli.train(resume="run", backend="reference")
    assert np.array_equal(resumed.network.weights["ip1"], whole.network.weights["ip1"])
    assert (resumed.test_images, resumed.validation_error) == (whole.test_images, whole.validation_error)
    assert images_with(SplitRole.TRAIN, resumed) == images_with(SplitRole.TRAIN, whole)


def test_info_shows_the_part(cli):
    data = cli("info", TINY, "--train_size=100", "--json").json["data"]
    assert data["training"]["images"] == pytest.approx(100, abs=10) and data["test"]["images"] == 200
    assert len(data["training"]["classes"]) == 10


def test_sizes_that_cannot_be_met(cli):
    assert cli(*SMALL, "--train_size=9", status=1).refused("--train_size", "10 classes", "at least 10")
    assert cli(*SMALL, "--train_size=0", status=1).refused("--train_size", "at least 1")
    outcome = cli(*SMALL, "--train_size=501", "--json")
    assert outcome.json["trained_images"] == 500 and "uses all 500" in outcome.err


def test_large_groups_are_pointed_out(cli):
    write_folders("set", DIGITS[:120], np.array([f"{'ab'[n % 2]}/video{n % 8}" for n in range(120)]))
    outcome = cli("info", "--data_dir=set", "--group_by=video\\d", "--train_size=4")
    assert "--train_size=4 gives 30 images" in outcome.err
