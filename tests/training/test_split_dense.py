"""--split_dense on real ranks, and the advice for a slow link. test_mpi.py has the recorded runs."""

import sys
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.backends.sharing import Sharing
from lenet_cli.backends.split_dense import worth_splitting
from lenet_cli.config.flags import Config
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.distributed.traffic import TrafficWatch
from lenet_cli.model.model import Model
from lenet_cli.storage.checkpoint import load_checkpoint
from tests.support.commands import COMMAND, EVERYTHING, SMALL, as_flags, finish
from tests.support.mpi import start

LENET = Model.build("lenet", (1, 28, 28), 10)
# Neither the 7 images nor any layer's units divide evenly.
JOB = EVERYTHING | {"model": "dense131,relu,dropout0.2,dense97,tanh", "batch_size": 7, "iterations": 6}
JOB |= {"backend": "reference", "validation": 20, "validate_every": 3, "classify": 20, "tta": False}
SGD = {"optimizer": "sgd", "learning_rate": 0.05}
RECIPES = {
    "sgd": SGD | {"ema": 0},
    "nesterov": SGD | {"momentum": 0.9, "nesterov": True, "clip_norm": 0.3, "bias_lr_mult": 3},
    "adam": {"ema": 0, "clip_norm": 0.3, "keep_best": True},
    "adamw": {"optimizer": "adamw", "weight_decay": 5, "decay_all": False, "tta": True},
}
# Runs the jobs one after another, which saves starting the ranks for each.
SCRIPT = """
import ast, logging, sys, lenet_cli
logging.basicConfig(level=logging.INFO)
for flags in ast.literal_eval(sys.argv[1]):
    stop = flags.pop("stop", None)
    lenet_cli.train(callback=lambda status: status.step == stop, **flags)
"""


def train_on(ranks, *jobs):
    return finish(start(ranks, repr(jobs), program=[sys.executable, "-c", SCRIPT])).err


def assert_same_run(found, expected, tolerance):
    found, expected = load_checkpoint(Path(found)), load_checkpoint(Path(expected))
    assert (found.step, found.options) == (expected.step, expected.options)
    pairs = [(found.weights.tensors()[name], tensor) for name, tensor in expected.weights.tensors().items()]
    pairs += zip(found.moments, expected.moments, strict=True)
    untimed = [found.history.T[:-1], expected.history.T[:-1]]  # the last column has the seconds
    pairs += zip(*np.nan_to_num(untimed), strict=True)
    for ours, theirs in pairs:
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize(("ranks", "backend"), [(2, "reference"), (3, "cpu")])
def test_every_optimizer_matches_one_process(ranks, backend):
    jobs = [JOB | flags | {"checkpoint": name} for name, flags in RECIPES.items()]
    remarks = train_on(ranks, *(job | {"split_dense": True, "backend": backend} for job in jobs))
    assert remarks.count("Splitting ip1, ip2 across") == ranks * len(jobs)
    for job in jobs:
        lenet_cli.train(**job | {"checkpoint": "alone"})
        assert_same_run(job["checkpoint"], "alone", 1e-4)
        Path("alone").unlink()


def test_a_class_layer_behind_stored_features_is_split():
    random = np.random.default_rng(0)
    np.savez("many.npz", images=random.integers(0, 256, (240, 28, 28), np.uint8), labels=np.arange(240) % 120)
    lenet_cli.train(
        train_images="many.npz",
        model="dense150,relu",
        init="he",
        backend="reference",
        iterations=1,
        classify=0,
        checkpoint="first",
        random_seed=1,
    )
    job = SGD | {"train_images": "many.npz", "init_from": "first", "freeze": "all", "batch_size": 9}
    job |= {"iterations": 30, "momentum": 0.9, "clip_norm": 0.1, "classify": 0, "random_seed": 1}
    job |= {"backend": "reference"}
    assert "Splitting ip2 across" in train_on(2, job | {"split_dense": True, "checkpoint": "split"})
    lenet_cli.train(**job, checkpoint="alone")
    assert_same_run("split", "alone", 1e-5)


def test_batch_norm_is_as_without_the_flag_and_resuming_is_exact():
    job, jobs = JOB | SGD | {"model": "dense131,relu,bn,dense97", "momentum": 0.9, "clip_norm": 1}, []
    for name, ema in (("latest", 0), ("averaged", 0.8)):
        jobs += [
            job | {"ema": ema, "checkpoint": f"{name} unsplit"},
            job | {"ema": ema, "checkpoint": name, "split_dense": True},
            job | {"ema": ema, "checkpoint": f"{name} resumed", "split_dense": True, "stop": 3},
            {"resume": f"{name} resumed", "split_dense": True, "backend": "reference"},
        ]
    train_on(2, *jobs)
    for name in ("latest", "averaged"):
        assert_same_run(name, f"{name} unsplit", 1e-3)
        assert_same_run(f"{name} resumed", name, 0)


def test_a_run_resumes_on_any_ranks_with_or_without_the_flag():
    job, again = JOB | {"iterations": 12}, {"resume": "moved", "backend": "reference"}
    lenet_cli.train(**job, checkpoint="alone")
    lenet_cli.train(**job, checkpoint="moved", callback=lambda status: status.step == 3)
    train_on(3, again | {"split_dense": True, "stop": 6})
    assert train_on(2, again | {"stop": 9}, again | {"split_dense": True}).count("Splitting") == 2
    assert_same_run("moved", "alone", 1e-4)


def test_a_rank_keeps_only_its_own_units():
    ranks = Ranks()
    ranks.rank, ranks.size = 2, 3
    sharing = Sharing(LENET, ranks, worth_splitting(LENET, 64, 3))
    assert sharing.model.parameter_count == LENET.parameter_count - 333 * 801
    whole = np.arange(LENET.parameter_count)
    for ours, slot in zip(sharing.model.nodes[4].parameters, LENET.nodes[4].parameters, strict=True):
        np.testing.assert_array_equal(ours.view(sharing.own(whole)), slot.view(whole)[333:])


def test_only_layers_that_gain_are_split():
    def names(model, batch, ranks):
        return [node.name for node in worth_splitting(model, batch, ranks)]

    assert names(LENET, 2, 2) == names(LENET, 64, 2) == names(LENET, 373, 2) == ["ip1"]
    assert names(LENET, 374, 2) == names(LENET, 64, 1) == names(LENET.frozen_through("ip1"), 64, 2) == []
    assert names(Model.build("dense3", (3, 99, 99), 2), 1, 4) == []  # a rank would have no unit


def test_the_flag_is_remarked_on_in_one_process(cli):
    assert "--split_dense has no effect without several" in cli(*SMALL, "--split_dense").err


def test_lone_steps_are_refused_even_from_a_checkpoint(cli):
    assert cli(*SMALL, "--split_dense", "--sync_every=4", status=1).refused("--split_dense", "--sync_every=4")
    cli(*SMALL, "--sync_every=4", "--checkpoint=run")
    assert cli("--resume=run", "--split_dense", status=1).refused("--sync_every=4", "give --sync_every=1")
    cli("--resume=run", "--split_dense", "--sync_every=1", "--backend=reference")


def test_the_flag_is_for_all_ranks_or_none():
    flags = as_flags(JOB)
    outcome = finish(start(1, *flags, ":", "-n", "1", *COMMAND, *flags, "--split_dense"), status=1)
    assert outcome.refused("different flags")


class TestTrafficWatch:
    def remarks(self, caplog, ours, theirs, **flags):
        """Each rank is in the all-reduce for its share of ten chunks."""
        ranks, chunks = Ranks(), 0
        ranks.size, ranks.total = 2, lambda *times: np.add(times, [0, theirs * chunks / 4])
        watch = TrafficWatch(Config(**flags), flags.get("batch_size", 64), LENET, ranks)
        for chunks in range(1, 11):  # noqa: B007
            watch.add(1 / 4, ours / 4)
        return caplog.messages

    def test_a_slow_link_is_reported_once(self, caplog):
        (remark,) = self.remarks(caplog, 0.9, 0.8)
        assert "80%" in remark and "split_dense" in remark and "sync_every=8" in remark

    def test_waiting_for_a_slow_rank_is_not_the_link(self, caplog):
        assert not self.remarks(caplog, 0.9, 0.1) and not self.remarks(caplog, 0.1, 0.9)

    @pytest.mark.parametrize("flags", [{"batch_size": 512}, {"sync_every": 2}])
    def test_splitting_is_named_only_where_it_would_work(self, caplog, flags):
        (remark,) = self.remarks(caplog, 0.9, 0.8, **flags)
        assert "--split_dense" not in remark
