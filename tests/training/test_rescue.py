"""A run that has trained for a while never loses its work."""

import errno
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli import LenetError, Network
from lenet_cli.storage import checkpoint, weight_files
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.storage.log_file import read_log
from lenet_cli.training import checkpointing
from tests.support.commands import ROOT, SMALL, as_flags, untimed_log

FLAGS = {"data_dir": str(ROOT / "data" / "tiny"), "model": "dense8,bn,relu", "init": "he", "iterations": 40}
FLAGS |= {"backend": "reference", "random_seed": 1}


@pytest.fixture(autouse=True)
def rescued(monkeypatch):
    """The copies in the cache. Every run counts as a long one."""
    monkeypatch.setenv("LENET_CACHE", "cache")
    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 0)
    return lambda: sorted(Path("cache/runs").glob("*.safetensors"))


def assert_same(first, second):
    assert all(np.array_equal(values, second.weights[name]) for name, values in first.weights.items())


def test_a_run_with_no_flag_to_save_says_how_to_get_its_network(cli, rescued):
    remarks = cli(*as_flags(FLAGS)).err
    cli(*shlex.split(remarks.split("save it with ")[1].splitlines()[0]), "--backend=reference")
    assert_same(Network.load("."), lenet_cli.train(**FLAGS, save_data=True, weights_dir="whole").network)
    assert len(rescued()) == 1  # that of a run which has saved is gone


def test_a_short_run_leaves_nothing(cli, rescued, monkeypatch):
    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 1000)
    assert "cache" not in cli(*SMALL).err and not rescued()


def test_a_killed_run_goes_on_to_the_same_weights(rescued):
    code = "import lenet_cli.training.checkpointing as c; c.RESCUE_SECONDS = 0; import lenet_cli.__main__"
    flags = FLAGS | {"iterations": 1500, "batch_size": 8, "threads": 1}
    command = [sys.executable, "-c", code, *as_flags(flags)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        advice = next(line for line in process.stderr if "continue with" in line)
        process.kill()
    (place,) = rescued()
    assert f"--resume={place}" in advice and load_checkpoint(place).step < 1500
    assert_same(lenet_cli.train(resume=place, backend="reference").network, lenet_cli.train(**flags).network)


def test_a_full_disk_at_the_end_costs_neither_the_network_nor_another_output(cli, rescued, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 1000)
    monkeypatch.setattr(weight_files, "write_beside", full)
    outcome = cli(*as_flags(FLAGS), "--save_data", "--log=log.csv", "--plot=plot.png", status=2)
    assert outcome.refused("No space left") and "Classification result" in outcome.out
    assert len(read_log(Path("log.csv"))) == 40 and Path("plot.png").exists()
    assert_same(Network.load(*rescued()), lenet_cli.train(**FLAGS).network)


def test_a_checkpoint_that_cannot_be_written_stops_neither_training_nor_saving(cli, monkeypatch):
    def refusing(*_, **__):
        raise LenetError("no room")

    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 1000)
    monkeypatch.setattr(checkpoint.CheckpointFile, "write", refusing)
    assert cli(*as_flags(FLAGS), "--save_data", "--checkpoint=run", "--checkpoint_every=9", status=1).refused(
        "no room"
    )
    assert_same(Network.load("."), lenet_cli.train(**FLAGS).network)


def test_a_callback_that_raises(rescued, caplog):
    with pytest.raises(ZeroDivisionError):
        lenet_cli.train(**FLAGS, validation=9, validate_every=20, callback=lambda now: 1 / (now.step - 20))
    (place,) = rescued()
    assert load_checkpoint(place).step == 20 and f'train(resume="{place}"' in caplog.text


@pytest.mark.parametrize("saves", [False, True])
def test_divergence_leaves_the_best_weights_the_log_and_the_plot(cli, rescued, monkeypatch, saves):
    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 1000)
    flags = FLAGS | {"model": "dense8,relu", "learning_rate": 0.1, "lr_policy": "step", "lr_stages": 2}
    flags |= {"lr_factor": 1e30, "validation": 50, "validate_every": 5, "keep_best": True}
    outcome = cli(*as_flags(flags), f"--save_data={saves}", "--plot=plot.png", "--log=log.csv", status=5)
    assert outcome.refused("diverged") and Path("plot.png").exists()
    assert 20 <= len(read_log(Path("log.csv"))) < 25
    good = lenet_cli.train(
        **flags | {"iterations": 20, "lr_policy": "constant", "lr_factor": None, "lr_stages": None}
    )
    assert_same(Network.load("." if saves else rescued()[0]), good.network)


def test_the_cache_keeps_the_newest_within_its_limit(rescued, monkeypatch):
    lenet_cli.train(**FLAGS)
    monkeypatch.setattr(checkpointing, "MOST_RESCUE_BYTES", 2.5 * rescued()[0].stat().st_size)
    for seed in (2, 3, 4):
        time.sleep(0.02)
        lenet_cli.train(**FLAGS | {"random_seed": seed})
    assert {load_checkpoint(path).options["random_seed"] for path in rescued()} == {3, 4}


def test_checkpoints_do_not_grow_with_the_history_and_none_of_it_is_lost(monkeypatch):
    monkeypatch.setattr(checkpointing, "RESCUE_SECONDS", 1000)
    flags, sizes = FLAGS | {"model": "pool7", "iterations": 400, "batch_size": 2, "checkpoint_every": 50}, []

    def watch(now):
        if now.step % 50 == 0 and now.step > 50:
            sizes.append(Path("run").stat().st_size)
        if now.step == 350:
            for name in ("run", "run.history"):
                Path("killed", name).write_bytes(Path(name).read_bytes())

    Path("killed").mkdir()
    lenet_cli.train(**flags, checkpoint="run", log="whole.csv", callback=watch)
    assert max(sizes) < sizes[0] + 100 and not Path("run.history").exists()
    assert len(load_checkpoint(Path("run")).history) == 400
    lenet_cli.train(resume="killed/run", backend="reference", log="resumed.csv")
    assert untimed_log("resumed.csv") == untimed_log("whole.csv")
    assert not Path("killed/run.history").exists()
