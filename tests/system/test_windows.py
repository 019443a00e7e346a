"""Windows' habits, imitated. `make test-ports` meets them under Wine."""

from pathlib import Path

import pytest

from lenet_cli import Network
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.system import atomic, shell
from tests.support.commands import SMALL, files_in


@pytest.fixture
def held(monkeypatch):
    """For how many more tries each name cannot be replaced."""
    tries, replace = {}, Path.replace

    def refusing(self, target):
        if tries.get(target.name):
            tries[target.name] -= 1
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr(atomic, "PATIENCE", (0, 0))
    return tries


def test_a_file_that_is_held_for_a_moment_is_waited_for(cli, held):
    held |= {"run": 2, "ip1.bin": 2, "log.csv": 2}
    outcome = cli(*SMALL, "--checkpoint=run", "--save_data", "--log=log.csv", "--classify=0", "--quiet")
    assert outcome.err == "" and not any(held.values())
    assert load_checkpoint(Path("run")).step == 6


@pytest.mark.parametrize(("tries", "place"), [(3, "run"), (99, "run-2")])
def test_training_goes_on_while_the_checkpoint_is_held(cli, held, tries, place):
    cli(*SMALL, "--checkpoint=run", "--iterations=1")
    held["run"] = tries
    outcome = cli(*SMALL, "--checkpoint=run", "--checkpoint_every=2")
    assert "Training goes on" in outcome.err
    assert load_checkpoint(Path(place)).step == 6 and set(files_in(".")) == {"run", place}


def test_a_held_log_costs_no_weights(cli, held):
    cli(*SMALL, "--log=log.csv", "--iterations=1")
    held["log.csv"] = 99
    outcome = cli(*SMALL, "--log=log.csv", "--save_data", "--checkpoint=run", "--checkpoint_every=2")
    assert "log-2.csv" in outcome.err and Path("ip1.bin").exists()
    assert len(Path("log-2.csv").read_text().splitlines()) == 7


def test_weights_wait_beside_a_held_file(cli, held):
    cli(*SMALL, "--save_data", "--random_seed=2", "--weights_dir=expected")
    cli(*SMALL, "--save_data", "--weights_dir=found")
    held["ip2.bin"] = 3
    assert cli(*SMALL, "--save_data", "--random_seed=2", "--weights_dir=found", status=2).refused(
        "ip2.bin", "safe"
    )
    Network.load("found")
    assert files_in("found") == files_in("expected")


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (r"--resume=C:\runs\a.safetensors", r"--resume=C:\runs\a.safetensors"),
        (r"--resume=C:\My runs\it's", '"--resume=C:\\My runs\\it\'s"'),
        ("--model=conv8x3,relu", '"--model=conv8x3,relu"'),  # a list, to PowerShell
        ("C:\\My runs\\", '"C:\\My runs\\\\"'),
    ],
)
def test_quoting(monkeypatch, word, expected):
    monkeypatch.setattr(shell, "ON_WINDOWS", True)
    assert shell.quoted(word) == expected


def test_wildcards_are_expanded_only_where_the_shell_does_not(monkeypatch):
    for name in ("b[1].png", "a.png", "c.jpg"):
        Path(name).touch()
    assert shell.expanded("*.png") == ["*.png"]
    monkeypatch.setattr(shell, "ON_WINDOWS", True)
    found = [shell.expanded(each) for each in ("*.png", "b[1].*", "*.gif")]
    assert found == [["a.png", "b[1].png"], ["b[1].png"], ["*.gif"]]
