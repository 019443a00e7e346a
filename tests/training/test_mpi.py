"""Real ranks under mpiexec."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.system.cores import usable_cores
from tests.support.commands import COMMAND, EVERYTHING, SMALL, as_flags, finish, tiny, wait_for, write_idx
from tests.support.mpi import start
from tests.support.recorded import RUNS, assert_weights_match

ENDLESS = (*SMALL, "--iterations=100000000", "--checkpoint=run", "--checkpoint_every=20")
with_and_without_splitting = pytest.mark.parametrize(
    "split", [[], ["--split_dense"]], ids=["summed", "split"]
)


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


@with_and_without_splitting
@pytest.mark.parametrize("ranks", [2, 3])
def test_gradients_match_one_process(ranks, split):
    # After one step, the momentum is the gradient, clipped after the sum.
    flags = EVERYTHING | {
        "model": "whiten2,conv20x5,pool2,conv50x5,pool2,dense99,relu,dropout0.3",
        "iterations": 1,
    }
    flags |= {"optimizer": "sgd", "momentum": 0.5, "clip_norm": 0.5, "backend": "cpu"}
    alone = lenet_cli.train(**flags, checkpoint="alone")
    together = finish(start(ranks, *as_flags(flags), "--checkpoint=together", "--json", *split))
    assert ("Splitting ip1" in together.err) == bool(split)
    assert together.json["test_errors"] == alone.test_errors and together.err.count("Back end") == 1
    expected, found = (load_checkpoint(Path(name)) for name in ("alone", "together"))
    model = expected.weights.model
    assert np.array_equal(found.weights.tensors()["whiten1"], expected.weights.tensors()["whiten1"])
    for slot in model.trainable:
        ours, theirs = (
            slot.view(np.pad(each.moments[0], (model.trainable_span.start, 0))) for each in (found, expected)
        )
        assert np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs), slot.name


@with_and_without_splitting
@pytest.mark.parametrize(("ranks", "name"), [(2, "seed1"), (3, "seed7")])
def test_the_recorded_runs_hold(ranks, name, split):
    flags = "--save_data", "--backend=cpu", "--classify=100", *split
    outcome = finish(start(ranks, *as_flags(RUNS[name]), *flags))
    assert len(outcome.out.splitlines()) == 8
    assert ("Splitting ip1" in outcome.err) == bool(split)
    assert_weights_match(lenet_cli.Network.load(".").weights, name)


def test_lone_steps_are_averaged_on_a_sync():
    images, labels = tiny()
    flags = {"model": "dense16,bn,relu", "init": "he", "iterations": 4, "momentum": 0.5, "random_seed": 1}
    flags |= {"preset": "original", "backend": "reference", "classify": 0}
    place = np.arange(36).reshape(4, 9)
    for name, part in (("first", place[:, :4].ravel()), ("second", place[:, 4:].ravel())):
        lenet_cli.train((images[part], labels[part]), batch_size=len(part) // 4, checkpoint=name, **flags)
    job = start(2, SMALL[0], *as_flags(flags), "--batch_size=9", "--sync_every=4", "--checkpoint=both")
    finish(job)
    first, second, both = (load_checkpoint(Path(name)) for name in ("first", "second", "both"))
    np.testing.assert_allclose(both.moments, (4 * first.moments + 5 * second.moments) / 9, atol=1e-5)
    mean = (4 * first.weights.parameters + 5 * second.weights.parameters) / 9
    np.testing.assert_allclose(both.weights.parameters, mean, atol=1e-5)


def test_lone_ranks_average_their_moving_averages():
    images, labels = tiny()
    flags = {"model": "dense16,relu", "init": "he", "iterations": 4, "ema": 0.7, "random_seed": 1}
    flags |= {"preset": "original", "backend": "reference", "classify": 0}
    halves = np.arange(32).reshape(4, 2, 4).swapaxes(0, 1).reshape(2, -1)
    first, second = (
        lenet_cli.train((images[part], labels[part]), batch_size=4, **flags).network for part in halves
    )
    job = start(2, SMALL[0], *as_flags(flags), "--batch_size=8", "--sync_every=4", "--save_data")
    finish(job)
    for name, tensor in lenet_cli.Network.load(".").weights.items():
        np.testing.assert_allclose(tensor, (first.weights[name] + second.weights[name]) / 2, atol=1e-6)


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
    outcome = finish(start(1, *SMALL, ":", "-n", "1", *COMMAND, *SMALL, "--data_dir=absent"), status=1)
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


def test_ranks_with_uneven_shares_cut_their_chunks_alike():
    random = np.random.default_rng(0)
    write_idx("wide", "train", random.integers(0, 256, (2100, 2, 2)), np.arange(2100) % 3)
    flags = "--data_dir=wide", "--classify=0", "--model=dense4", "--batch_size=2049", "--iterations=60"
    finish(start(2, *SMALL, *flags))
