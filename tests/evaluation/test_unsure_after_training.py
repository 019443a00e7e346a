"""The outlier detector that a run gives its network, with many classes, few images or absent classes."""

import numpy as np
import pytest

import lenet_cli
from lenet_cli.api.network import weights_of
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.training import ridge
from tests.data.samples import ANSWERS, DIGITS, write_folders

QUICK = {"backend": "reference", "random_seed": 1}
LEARN = "--backend=reference", "--random_seed=1", "--model=dense16,relu", "--iterations=20", "--save_data"


def noisy_patterns(classes, copies):
    """Return some noisy copies of a random pattern for each class, and their labels."""
    random = np.random.default_rng(0)
    labels = np.arange(classes).repeat(copies)
    images = random.uniform(0, 155, (classes, 8, 8))[labels] + random.uniform(0, 100, (len(labels), 8, 8))
    return images.astype(np.uint8), labels


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_a_class_mean_is_that_of_several_images_however_many_classes_there_are():
    images, labels = noisy_patterns(600, 4)
    network = lenet_cli.train((images, labels), model="dense32", iterations=1, classify=0, **QUICK).network
    weights = weights_of(network)
    rows = np.concatenate([rows for _, rows in Scorer(weights).outputs(images[:, None], with_features=True)])
    expected = unit(unit(rows[:, 600:]).reshape(600, 4, 32).sum(axis=1))
    np.testing.assert_allclose(unit(weights.outlier_detector.class_means.astype(float)), expected, atol=0.01)


def test_cross_validation_sets_the_same_limits_when_its_scores_are_too_many_to_store(monkeypatch):
    write_folders("set", DIGITS[:100], ANSWERS[:100])
    start = lenet_cli.train((DIGITS[100:300], ANSWERS[100:300]), model="dense16", iterations=20, **QUICK)

    def solved():
        flags = {"data_dir": "set", "freeze": "all", "ridge": True, "cross_validate": True}
        return weights_of(lenet_cli.train(network=start.network, **flags, **QUICK).network)

    with_scores = solved()
    monkeypatch.setattr(ridge, "MOST_SCORES", 300)
    without_scores = solved()
    assert with_scores.out_of_fold.scores.size and not without_scores.out_of_fold.scores.size
    assert without_scores.outlier_detector.uses_top_score
    np.testing.assert_allclose(
        without_scores.outlier_detector.scales, with_scores.outlier_detector.scales, rtol=1e-4
    )


@pytest.mark.parametrize(("held_out", "is_weak"), [(0, True), (7, True), (8, False)])
def test_a_run_says_if_too_few_images_are_held_out_for_the_top_score(cli, held_out, is_weak):
    write_folders("set/train", DIGITS[:60], ANSWERS[:60])
    write_folders("set/test", DIGITS[60:80], ANSWERS[60:80])
    printed = cli(*LEARN, "--data_dir=set", f"--classify={held_out}")
    assert ("fewer than 8 held-out images" in printed.err) == is_weak
    assert weights_of(lenet_cli.Network.load(".")).outlier_detector.uses_top_score != is_weak


def test_training_on_without_some_classes_is_warned_of(cli):
    write_folders("all", DIGITS[:200], ANSWERS[:200])
    is_kept = ANSWERS[:200] < 8
    write_folders("some", DIGITS[:200][is_kept], ANSWERS[:200][is_kept])
    assert "no images of" not in cli(*LEARN, "--data_dir=some", "--weights_dir=new").err
    cli(*LEARN, "--data_dir=all")
    assert "no images of" not in cli(*LEARN, "--data_dir=all", "--pretrained").err
    assert (
        "no images of 8, 9, so the network may forget" in cli(*LEARN, "--data_dir=some", "--pretrained").err
    )
