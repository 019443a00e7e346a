"""The page averages views and says "Not sure" as `predict` does."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenet_cli.evaluation.calibration import probabilities
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.exports.integer.reference import SCORE_SCALE
from lenet_cli.model.edits import edited, views
from lenet_cli.model.outliers import Examples, fit_outlier_detector, narrowed
from tests.page.driving import SCRIBBLE, STROKES, as_file
from tests.page.networks import PAGE, small_network, write_page
from tests.page.pictures import PICTURES
from tests.support.commands import tiny

ANSWERS = """(images) => images.map((pixels) => {
    const { main, doubt } = answerTo(program, { pixels, rows: [[pixels]], doubt: null });
    const { probabilities, outlierScore } = main;
    return { probabilities: [...probabilities], outlierScore, isUnsure: doubt !== null };
})"""


def answers_of(page, images):
    """Return each field of the page's answers as an array."""
    answers = page.run(ANSWERS, images.reshape(len(images), -1).tolist())
    return {field: np.array([answer[field] for answer in answers]) for field in answers[0]}


def with_detector(weights, images, *, has_scores):
    rows = np.concatenate([rows for _, rows in Scorer(weights).outputs(images, with_features=True)])
    scores, features = rows[:, :5], narrowed(rows[:, 5:])
    indices = np.arange(len(images))
    examples = Examples(features, indices % 4, indices)  # so one class has no mean
    held_out = len(images) if has_scores else 0
    detector = fit_outlier_detector(examples, scores[:held_out], features[:held_out])
    return replace(weights, outlier_detector=detector)


@pytest.mark.parametrize(
    ("layers", "has_scores", "tta"),
    [
        ("conv4x3,relu,dense12,tanh", True, False),  # its features have a zero that is not the byte 0
        ("conv6x3,bn", True, False),  # 1,080 features, which are narrowed
        ("conv6x3,bn", False, False),  # the top score has no weight
        ("conv4x3,relu,dense12,tanh", True, True),
    ],
)
def test_the_outlier_score_is_that_of_predict(page, layers, has_scores, tta):
    weights, images = small_network(layers, (3, 17, 14), tta=tta, mirrors=True, temperature=0.5)
    weights = with_detector(weights, images, has_scores=has_scores)
    write_page(weights, images)
    strangers = images[:20].copy()
    strangers[:, 1:, :, :7] = 0
    images = np.concatenate([images[:20], strangers])

    found = answers_of(page.open(PAGE), images)
    [expected] = Scorer(weights).batches(images, with_outlier_scores=True)
    assert np.ptp(expected.outlier_score) > 0.8
    np.testing.assert_allclose(
        found["outlierScore"], expected.outlier_score, rtol=0.05, atol=0.06
    )  # rounding
    np.testing.assert_array_equal(found["isUnsure"], found["outlierScore"] > weights.outlier_detector.limit())


def test_a_trained_network_is_unsure_of_the_same_images(page, digits, digit_network):
    known = tiny("t10k")[0][:40, None]
    images = np.concatenate([known, known.transpose(0, 1, 3, 2) | known[::-1]])
    found = answers_of(page.open(digits), images)
    batches = Scorer(digit_network._weights).batches(images, with_outlier_scores=True)
    expected = np.concatenate([batch.outlier_score for batch in batches])
    np.testing.assert_allclose(found["outlierScore"], expected, atol=0.04)
    limit = digit_network._weights.outlier_detector.limit()
    is_clear = abs(expected - limit) > 0.04
    np.testing.assert_array_equal(found["isUnsure"][is_clear], expected[is_clear] > limit)
    assert 10 < found["isUnsure"].sum() < 45


def test_a_network_with_no_detector_doubts_only_a_blank_picture(page):
    weights, images = small_network("dense4", (1, 8, 8), preparation="resize")
    write_page(weights, images)
    page.open(PAGE).drop(as_file(Image.fromarray(images[0, 0])))
    assert page.text("#answer") in weights.labels
    page.drop(as_file(Image.new("L", (30, 20), 90)))
    assert page.text("#answer") == "Not sure" and "blank" in page.text("#doubt")


def test_a_scribble_is_not_sure_and_still_has_a_guess(page, digits):
    page.open(digits).draw(SCRIBBLE)
    assert page.final_answer() == "Not sure"
    assert page.text("#confidence").startswith(f"Best guess: {page.guess()}, at ")
    assert page.text("#doubt")
    page.clear()
    page.draw(STROKES["2"])
    assert page.final_answer() == "2" and not page.text("#doubt")


def drop_and_predict(page, network, name):
    """Drop one of the test pictures, and return what `predict` says of the same file."""
    Path("picture.png").write_bytes(PICTURES[name].file)
    page.drop(PICTURES[name].file)
    return network.classify("picture.png")


def test_photos_of_no_digit_are_not_sure(page, digits, digit_network):
    page.open(digits)
    for name in ("flower", "empty ruled paper", "full sudoku"):
        assert drop_and_predict(page, digit_network, name).unsure, name
        assert page.text("#answer") == "Not sure", name


def test_a_digit_beside_a_desk_gets_the_answer_of_predict(page, digits, digit_network):
    page.open(digits)
    for side in ("left", "top", "right", "bottom"):
        expected = drop_and_predict(page, digit_network, f"desk at the {side}")
        assert page.text("#answer") == str(expected.label) == str(tiny()[1][0]), side


def test_a_number_gets_the_answer_of_predict(page, digits, digit_network):
    page.open(digits)
    for name in ("nine digits", "three rows", "boxes askew", "point"):
        expected = drop_and_predict(page, digit_network, name)
        assert page.guess() == expected.label, name
        assert page.text("#answer") == ("Not sure" if expected.unsure else expected.label), name
        assert page.value("shown.answer.confidence") == pytest.approx(expected.confidence, abs=0.03), name

        place, count = map(int, re.findall(r"\d+", page.text("#main-digit")))
        in_order = expected.label.replace("\n", "")
        shares = [int(each.rstrip("%")) for each in page.texts(".share")]
        assert (count, in_order[place - 1]) == (len(in_order), str(np.argmax(shares))), name


def test_each_row_has_the_limit_for_its_length(page, digits, digit_network):
    limit = digit_network._weights.outlier_detector.limit
    known = tiny("t10k")[0][:40, None]
    images = np.concatenate([known, known.transpose(0, 1, 3, 2) | known[::-1]])
    outlier_score = answers_of(page.open(digits), images)["outlierScore"]
    is_between = (outlier_score > limit(1)) & (outlier_score < limit(2))
    odd, usual = images[is_between][0].ravel().tolist(), images[outlier_score.argmin()].ravel().tolist()
    is_unsure = "(rows) => answerTo(program, { pixels: rows[0][0], rows, doubt: null }).doubt !== null"
    assert not page.run(is_unsure, [[usual, odd]])
    assert page.run(is_unsure, [[usual], [odd]])


@pytest.mark.parametrize("mirrors", [False, True])
def test_the_views_of_tta_are_averaged(page, mirrors):
    weights, images = small_network(
        "conv4x3,relu,dense9", (3, 9, 12), tta=True, mirrors=mirrors, temperature=2
    )
    program = write_page(weights, images)
    images = images[:10]
    found = answers_of(page.open(PAGE), images)["probabilities"]

    scores = []
    for view in views(weights.metadata):
        moved = edited(np, images / 255, np.tile(view.rows(), (len(images), 1)))
        scores.append(program.scores(np.rint(255 * moved)) / SCORE_SCALE)
    np.testing.assert_allclose(found, probabilities(np.mean(scores, axis=0), 2), atol=1e-6)
    averaged, plain = (Scorer(weights, tta=tta).probabilities(images) for tta in (True, False))
    assert abs(found - averaged).mean() < 0.1 * abs(plain - averaged).mean()  # the rest is rounding

    mapped = "(pixels) => [...predictionOn(program, pixels).outputs.at(-1).values]"
    np.testing.assert_array_equal(page.run(mapped, images[0].ravel().tolist()), program.scores(images)[0])
