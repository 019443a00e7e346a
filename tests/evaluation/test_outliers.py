"""The outlier detector, on made-up scores and features."""

from types import SimpleNamespace

import numpy as np
import pytest

from lenet_cli.evaluation.answers import Answer, Prediction
from lenet_cli.model import outliers
from lenet_cli.model.outliers import Examples, fit_outlier_detector, narrowed, outlier_score, top_scores

MEANS = np.random.default_rng(0).normal(size=(5, 64)).astype(np.float32)  # the last class is never trained on


def known_images(count, seed):
    """Return scores, features and labels. The top scores have a long tail, as those of real networks do."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 4
    features = MEANS[labels] + random.normal(size=(count, 64)) / 2
    top = 10 + random.normal(0, 0.3, count) - random.exponential(1, count)
    return np.float32(top[:, None] * np.eye(4)[labels]), np.float32(features), labels


def share_unsure(detector, scores, features):
    return np.mean(outlier_score(detector, scores, features) > detector.limit())


@pytest.fixture(params=["held out", "cross-validated", "partly cross-validated"])
def detector(request):
    scores, features, labels = known_images(6000, 1)
    examples = Examples(features, labels, np.arange(6000))
    if request.param == "held out":
        return fit_outlier_detector(examples, *known_images(20_000, 2)[:2])
    if request.param == "partly cross-validated":
        scores[:1000] = np.nan
    return fit_outlier_detector(examples._replace(top_scores=top_scores(scores)), scores[:0], features[:0])


def test_about_one_known_image_in_25_is_unsure(detector):
    scores, features, _ = known_images(40_000, 3)
    assert share_unsure(detector, scores, features) == pytest.approx(0.044, abs=0.007)
    assert detector.class_means.shape == (4, 64)


def test_strangers_show_by_a_low_score_or_by_their_direction_even_with_a_high_score(detector):
    scores, features, labels = known_images(500, 3)
    assert share_unsure(detector, 0.4 * scores, features) == 1
    assert share_unsure(detector, 100 * scores, features - MEANS[labels] + MEANS[4]) == 1


def test_a_very_different_image_is_unsure_though_the_known_ones_have_cosines_of_every_size():
    """Photos of flowers are so: in some, the flower is small, and both signals are low."""
    random, labels = np.random.default_rng(0), np.arange(1000) % 4
    clarity = random.beta(3, 1, (1000, 1))
    features = np.float32(clarity * MEANS[labels] + random.normal(size=(1000, 64)) / 2)
    scores = np.float32(10 * clarity * np.eye(4)[labels])
    detector = fit_outlier_detector(Examples(features, labels, np.arange(1000)), scores, features)
    others = np.float32(random.normal(size=(1000, 64)))
    assert share_unsure(detector, scores, others) > 0.9


@pytest.mark.parametrize("length", [2, 4, 9])
def test_a_long_number_is_unsure_no_more_often_than_one_digit(detector, length):
    scores, features, _ = known_images(4000 * length, 3)
    digits = [SimpleNamespace(row=1)] * length
    rows = outlier_score(detector, scores, features).reshape(-1, length).tolist()
    answers = [
        Answer([Prediction(0, "0", 1.0, each, None) for each in row], digits, detector) for row in rows
    ]
    alone = share_unsure(detector, scores, features)
    assert np.mean([answer.unsure for answer in answers]) == pytest.approx(alone, abs=0.02)


def test_ten_held_out_images_are_enough_to_catch_strangers_by_their_score():
    _, features, labels = known_images(40, 0)
    examples = Examples(features, labels, np.arange(40))
    detectors = [fit_outlier_detector(examples, *known_images(10, seed)[:2]) for seed in range(1, 41)]
    scores, features, _ = known_images(500, 50)
    assert np.mean([share_unsure(each, 0.4 * scores, features) for each in detectors]) > 0.95
    assert np.mean([share_unsure(each, scores, features) for each in detectors]) < 0.12


def test_cosines_that_are_taken_in_blocks_give_the_same_detector(monkeypatch):
    scores, features, labels = known_images(100, 0)
    examples = Examples(features, labels, np.arange(100), top_scores(scores))
    at_once = fit_outlier_detector(examples, scores[:0], features[:0])
    monkeypatch.setattr(outliers, "MOST_SCORES", 30)
    in_blocks = fit_outlier_detector(examples, scores[:0], features[:0])
    np.testing.assert_allclose(in_blocks.scales, at_once.scales, rtol=1e-4)


def test_no_ordinary_image_is_unsure_just_to_fill_the_share():
    features, labels = MEANS[np.arange(400) % 4], np.arange(400) % 4
    scores = np.float32(np.linspace(9, 10, 400)[:, None] * np.eye(4)[labels])
    detector = fit_outlier_detector(Examples(features, labels, np.arange(400)), scores, features)
    assert share_unsure(detector, scores, features) == 0


def test_wide_features_keep_their_cosines():
    rows = np.random.default_rng(0).normal(0.5, 1, (20, 5000)).astype(np.float32)
    assert np.abs(np.corrcoef(narrowed(rows)) - rows @ rows.T / (rows**2).sum(axis=1)).max() < 0.2


def test_new_scenes_are_familiar_though_each_training_image_has_a_twin():
    scenes = np.random.default_rng(0).normal(1, 1, (600, 32)).astype(np.float32)
    examples = Examples(scenes[:300].repeat(2, axis=0), np.arange(600) // 4, np.arange(600) // 2)
    detector = fit_outlier_detector(examples, scenes[:0], scenes[:0])
    no_scores = np.zeros((300, 150))
    assert share_unsure(detector, no_scores, scenes[300:]) < 0.06
    assert share_unsure(detector, no_scores, -scenes[300:]) == 1


def test_one_image_a_class_still_tells_strangers():
    features = np.random.default_rng(0).normal(1, 0.5, (60, 64)).astype(np.float32)
    none, no_scores = features[:0], np.zeros((50, 10))
    detector = fit_outlier_detector(Examples(features[:10], np.arange(10), np.arange(10)), none, none)
    assert share_unsure(detector, no_scores, features[10:]) < 0.5
    assert share_unsure(detector, no_scores, -features[10:]) == 1
