"""Real ranks under mpiexec."""

import functools
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.system.cores import usable_cores
from tests.support.commands import (
    COMMAND,
    EVERYTHING,
    SMALL,
    TINY,
    as_flags,
    finish,
    tiny,
    wait_for,
    write_idx,
)
from tests.support.mpi import run_commands, start
from tests.support.recorded import RUNS, assert_weights_match

ENDLESS = (*SMALL, "--iterations=100000000", "--checkpoint=run", "--checkpoint_every=20")
# After one step, the momentum is the gradient, clipped after the sum.
ONE_STEP = EVERYTHING | {"model": "whiten2,conv4x5,pool2,dense99,relu,dropout0.3", "iterations": 1}
ONE_STEP |= {"optimizer": "sgd", "momentum": 0.5, "clip_norm": 0.5, "backend": "cpu"}
RECORDED = {2: "seed1", 3: "seed7"}  # by the number of ranks
FOUR_STEPS = {"preset": "original", "init": "he", "iterations": 4, "random_seed": 1}
FOUR_STEPS |= {"backend": "reference", "classify": 0}
MOMENTUM = FOUR_STEPS | {"model": "dense16,bn,relu", "momentum": 0.5}
AVERAGED = FOUR_STEPS | {"model": "dense16,relu", "ema": 0.7}
UNEVEN = {"data_dir": "../wide", "classify": 0, "model": "dense4", "batch_size": 2049, "iterations": 60}
WIDE_IMAGES = np.random.default_rng(0).integers(0, 256, (2100, 2, 2))
with_and_without_splitting = pytest.mark.parametrize("sharing", ["summed", "split"])


def summed_and_split(ranks):
    one_step = *as_flags(ONE_STEP), "--checkpoint=run", "--json"
    recorded = *as_flags(RUNS[RECORDED[ranks]]), "--save_data", "--backend=cpu", "--classify=100"
    return {
        "one step, summed": one_step,
        "one step, split": (*one_step, "--split_dense"),
        "recorded, summed": recorded,
        "recorded, split": (*recorded, "--split_dense"),
    }


# The commands that succeed, by the number of ranks and by name.
JOBS = {
    2: {
        **summed_and_split(2),
        "lone steps": (TINY, *as_flags(MOMENTUM), "--batch_size=9", "--sync_every=4", "--checkpoint=run"),
        "lone averages": (TINY, *as_flags(AVERAGED), "--batch_size=8", "--sync_every=4", "--save_data"),
        "uneven shares": (*SMALL, *as_flags(UNEVEN), "--json"),
        "nothing to split": (*SMALL, "--split_dense"),
    },
    3: summed_and_split(3),
}


def rank_processes():
    """Of the job that runs in this test's folder, by rank."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            rank = re.search(
                rb"\0(?:PMI|OMPI_COMM_WORLD)_RANK=(\d+)", b"\0" + (process / "environ").read_bytes()
            )
            if rank and (process / "cwd").resolve() == Path.cwd():
                found[int(rank[1])] = int(process.name)
        except OSError:
            continue
    return found


@pytest.fixture(scope="module")
def result_of(tmp_path_factory):
    """Give the outcome and the folder of one of `JOBS`. The same ranks run them all, one after another."""

    @functools.cache
    def run_all(ranks):
        root = tmp_path_factory.mktemp(f"{ranks} ranks")
        write_idx(root / "wide", "train", WIDE_IMAGES, np.arange(len(WIDE_IMAGES)) % 3)
        return root, run_commands(ranks, {root / name: flags for name, flags in JOBS[ranks].items()})

    def result(ranks, name):
        root, outcomes = run_all(ranks)
        return outcomes[root / name], root / name

    return result


@with_and_without_splitting
@pytest.mark.parametrize("ranks", [2, 3])
def test_gradients_match_one_process(result_of, ranks, sharing):
    alone = lenet_cli.train(**ONE_STEP, checkpoint="alone")
    together, folder = result_of(ranks, f"one step, {sharing}")
    assert ("Splitting ip1" in together.err) == (sharing == "split")
    assert together.json["test_errors"] == alone.test_errors and together.err.count("Back end") == 1
    expected, found = load_checkpoint(Path("alone")), load_checkpoint(folder / "run")
    model = expected.weights.model
    assert np.array_equal(found.weights.tensors()["whiten1"], expected.weights.tensors()["whiten1"])
    for slot in model.trainable:
        ours, theirs = (
            slot.view(np.pad(each.moments[0], (model.trainable_span.start, 0))) for each in (found, expected)
        )
        assert np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs), slot.name


@with_and_without_splitting
@pytest.mark.parametrize("ranks", RECORDED)
def test_the_recorded_runs_hold(result_of, ranks, sharing):
    outcome, folder = result_of(ranks, f"recorded, {sharing}")
    assert len(outcome.out.splitlines()) == 8
    assert ("Splitting ip1" in outcome.err) == (sharing == "split")
    assert_weights_match(lenet_cli.Network.load(folder).weights, RECORDED[ranks])


def test_lone_steps_are_averaged_on_a_sync(result_of):
    images, labels = tiny()
    place = np.arange(36).reshape(4, 9)
    for name, part in (("first", place[:, :4].ravel()), ("second", place[:, 4:].ravel())):
        lenet_cli.train((images[part], labels[part]), batch_size=len(part) // 4, checkpoint=name, **MOMENTUM)
    _, folder = result_of(2, "lone steps")
    first, second, both = map(load_checkpoint, (Path("first"), Path("second"), folder / "run"))
    np.testing.assert_allclose(both.moments, (4 * first.moments + 5 * second.moments) / 9, atol=1e-5)
    mean = (4 * first.weights.parameters + 5 * second.weights.parameters) / 9
    np.testing.assert_allclose(both.weights.parameters, mean, atol=1e-5)


def test_lone_ranks_average_their_moving_averages(result_of):
    images, labels = tiny()
    halves = np.arange(32).reshape(4, 2, 4).swapaxes(0, 1).reshape(2, -1)
    first, second = (
        lenet_cli.train((images[part], labels[part]), batch_size=4, **AVERAGED).network for part in halves
    )
    _, folder = result_of(2, "lone averages")
    for name, tensor in lenet_cli.Network.load(folder).weights.items():
        np.testing.assert_allclose(tensor, (first.weights[name] + second.weights[name]) / 2, atol=1e-6)


def test_ranks_with_uneven_shares_cut_their_chunks_alike(result_of):
    outcome, _ = result_of(2, "uneven shares")
    assert outcome.json["iterations"] == 60


def test_splitting_with_no_layer_to_split_is_remarked_on_once(result_of):
    outcome, _ = result_of(2, "nothing to split")
    assert outcome.err.count("no dense layer is large enough") == 1


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_to_one_rank_checkpoints_them_all(number, status):
    job = start(2, *ENDLESS)
    wait_for("run", job)
    os.kill(rank_processes()[1], number)
    outcome = finish(job, status)
    assert f"stopped after step {load_checkpoint(Path('run')).step};" in outcome.err


def test_a_killed_rank_ends_the_job_and_other_ranks_resume_it():
    flags = (*SMALL, "--iterations=1500", "--checkpoint_every=20", "--json")
    job = start(2, *flags, "--checkpoint=run")
    wait_for("run", job)
    os.kill(rank_processes()[1], signal.SIGKILL)
    assert finish(job, status=None).status != 0 and load_checkpoint(Path("run")).step < 1500
    resumed = lenet_cli.train(resume="run", backend="reference", checkpoint_every=2000)
    assert resumed.test_error < 0.3 and load_checkpoint(Path("run")).step == 1500


def test_a_failure_of_every_rank_is_told_once():
    assert finish(start(2, *SMALL, "--learning_rate=1e30"), status=5).refused("diverged")
    assert finish(start(2, "--bogus"), status=1).refused("--bogus")
    assert finish(start(2, *SMALL, "--batch_size=1"), status=1).refused("2 ranks")


def test_a_failure_of_one_rank_stops_them_all():
    code = "import lenet_cli.distributed.ranks as r; r.GRACE_SECONDS = 0.1; import lenet_cli.__main__"
    impatient = sys.executable, "-c", code
    outcome = finish(start(1, *SMALL, ":", "-n", "1", *impatient, *SMALL, "--data_dir=absent"), status=1)
    assert outcome.refused("rank 1", "absent")


def test_different_data_stops_them_all():
    images, labels = tiny()
    write_idx("other", "train", images[::-1], labels[::-1])
    write_idx("other", "t10k", *tiny("t10k"))
    outcome = finish(start(1, *SMALL, ":", "-n", "1", *COMMAND, *SMALL, "--data_dir=other"), status=1)
    assert outcome.refused("different training data")


def test_ranks_share_the_seed_and_the_cores():
    outcome = finish(start(2, SMALL[0], "--iterations=0", "--classify=0", "--backend=cpu", "--json"))
    assert f"Seed: {outcome.json['seed']}" in outcome.err
    assert f" {max(1, usable_cores() // 2)} thread" in outcome.err


def test_the_switch_makes_a_launchers_processes_independent(monkeypatch):
    monkeypatch.setenv("LENET_MPI", "0")
    outcome = finish(start(1, *SMALL, ":", "-n", "1", *COMMAND, *SMALL, "--random_seed=2"))
    assert sorted(re.findall(r"Seed: (\d)", outcome.err)) == ["1", "2"]


def test_a_launcher_without_the_extra_gets_the_install_command():
    Path("mpi4py.py").write_text("raise ModuleNotFoundError(name='mpi4py')")
    assert finish(start(2, *SMALL, "--save_data"), status=1).refused("pip install", "[mpi]")
    assert not list(Path().glob("*.bin"))
