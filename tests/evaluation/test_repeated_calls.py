"""A network stays set up between calls on a few images, and gives the answers of its present weights."""

import copy
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lenet_cli
from lenet_cli.api import network as api
from lenet_cli.backends.context import InferenceContext
from lenet_cli.backends.cpu.runtime.team import Team
from tests.data.samples import ANSWERS, DIGITS


@pytest.fixture(scope="module")
def trained_once():
    flags = {"model": "conv4x5,bn,relu,pool2", "iterations": 5, "backend": "reference", "random_seed": 1}
    return lenet_cli.train((DIGITS, ANSWERS), **flags).network


@pytest.fixture
def network(trained_once):
    return copy.deepcopy(trained_once)


def test_it_sets_up_once_and_takes_no_checksum(network, monkeypatch):
    expected = network.probabilities(DIGITS[:70], backend="reference")
    built, build = [], InferenceContext.of
    monkeypatch.setattr(InferenceContext, "of", lambda *given: built.append(1) or build(*given))
    monkeypatch.setattr(api, "_checksum", None)
    for first, count in [(0, 1), (1, 1), (2, 3), (5, 7), (12, 20), (40, 1)]:
        found = network.probabilities(DIGITS[first : first + count])
        np.testing.assert_allclose(found, expected[first : first + count], atol=1e-5)
    assert len(built) == 2


@pytest.mark.parametrize("name", ["conv1", "bn1.mean", "ip1.bias"])
def test_it_notices_a_write_through_an_array_that_was_fetched_earlier(network, name):
    first = network.probabilities(DIGITS[:1])
    array = network.weights[name]
    assert np.array_equal(network.probabilities(DIGITS[:1]), first)
    old = array.copy()
    array[0] += 1
    changed = network.probabilities(DIGITS[:1])
    assert abs(changed - first).max() > 1e-4
    np.testing.assert_allclose(
        changed, network.probabilities(DIGITS[:70], backend="reference")[:1], atol=1e-5
    )
    array[...] = old
    assert np.array_equal(network.probabilities(DIGITS[:1]), first)


def test_threads_and_copies_get_their_own_answers(network):
    images = [DIGITS[index : index + 1] for index in range(100)]
    expected = np.concatenate([*map(network.probabilities, images)])
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(np.concatenate([*pool.map(network.probabilities, 5 * images)])[-100:], expected)
    assert np.array_equal(copy.deepcopy(network).probabilities(images[3]), expected[3:4])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_can_score_although_another_thread_was_at_work_when_it_forked(network, monkeypatch):
    expected, parent = network.probabilities(DIGITS[:1]), os.getpid()
    is_inside, may_go_on, score = threading.Event(), threading.Event(), InferenceContext._score

    def waiting(*given):
        if os.getpid() == parent:
            is_inside.set()
            may_go_on.wait()
        return score(*given)

    monkeypatch.setattr(InferenceContext, "_score", waiting)
    thread = threading.Thread(target=network.probabilities, args=(DIGITS[1:2],))
    thread.start()
    is_inside.wait()
    child = os.fork()
    if not child:
        threading.Timer(20, os._exit, (2,)).start()
        os._exit(0 if np.array_equal(network.probabilities(DIGITS[:1]), expected) else 1)
    may_go_on.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_call_after_ctrl_c_is_right(network, monkeypatch):
    first, second = (network.probabilities(DIGITS[index : index + 1]) for index in (0, 1))

    def interrupted(team):
        team._board.last_phase[0] = 0  # as far as `dismiss` gets before it waits for its threads
        raise KeyboardInterrupt

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(Team, "dismiss", interrupted)
        network.probabilities(DIGITS[:1])
    assert np.array_equal(network.probabilities(DIGITS[1:2]), second) and not np.array_equal(first, second)


def test_a_shallow_copy_has_weights_of_its_own(network):
    before = network.probabilities(DIGITS[:70])
    copy.copy(network).weights["conv1"][...] = 0
    assert np.array_equal(network.probabilities(DIGITS[:70]), before)
