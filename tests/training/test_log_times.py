"""The `epoch` and `seconds` columns of the log."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage import checkpoint
from lenet_cli.storage.checkpoint import CheckpointFile, load_checkpoint
from lenet_cli.storage.log_file import COLUMNS, by_column, read_log
from tests.support.commands import ROOT, tiny

FLAGS = {"model": "pool7", "batch_size": 50, "iterations": 60, "backend": "reference", "random_seed": 1}


def killed_after(step):
    """Leave the files `run` and `run.history` of a run that was killed after this step."""

    def copy(now):
        if now.step == step + 1:
            shutil.copy("whole", "run")
            shutil.copy("whole.history", "run.history")

    flags = FLAGS | {"checkpoint": "whole", "checkpoint_every": step}
    return lenet_cli.train(tiny(), **flags, callback=copy, callback_every=1)


def test_the_log_counts_epochs_and_the_seconds_of_the_steps():
    result = lenet_cli.train(tiny(), **FLAGS, validation=100, log="log.csv")
    for history in (result.history, by_column(read_log(Path("log.csv")))):
        assert history["epoch"] == pytest.approx(history["step"] / 8)
        assert (np.diff(history["seconds"], prepend=0) > 0).all()
        assert history["seconds"][-1] == pytest.approx(60 * result.iteration_ms / 1000, rel=1e-4)


@pytest.mark.parametrize("loses_history", [False, True])
def test_the_seconds_go_on_after_resuming(loses_history):
    before = killed_after(40).history["seconds"][39]
    if loses_history:
        Path("run.history").unlink()
    resumed = lenet_cli.train(tiny(), resume="run", backend="reference")
    assert resumed.history["seconds"][-21] == before
    assert resumed.history["seconds"][-1] == pytest.approx(before + 20 * resumed.iteration_ms / 1000)


def test_a_stored_checkpoint_gets_its_epochs_and_is_timed_from_the_resume():
    shutil.copy(ROOT / "tests" / "fixtures" / "best_v1.safetensors", "run")
    images, labels = tiny()
    result = lenet_cli.train((images[:100, 8:20:2, 8:20:2], labels[:100]), resume="run", backend="reference")
    history = result.history
    assert history["epoch"] == pytest.approx(history["step"] * history["epoch"][-1] / 28)
    assert np.isnan(history["seconds"][:24]).all() and (history["seconds"][24:] > 0).all()


def test_a_history_of_six_columns_beside_a_checkpoint_is_read_whole(monkeypatch):
    whole = killed_after(40)
    stored = load_checkpoint(Path("run"))
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "COLUMNS", COLUMNS[:6])
        narrow = checkpoint.Checkpoint(**vars(stored) | {"history": stored.history[:, :6].copy()})
        CheckpointFile(Path("old")).save(narrow, is_last=False)
    assert Path("old.history").exists()
    resumed = lenet_cli.train(tiny(), resume="old", backend="reference")
    for name in ("step", "loss", "epoch"):
        assert np.array_equal(resumed.history[name], whole.history[name])
