import logging
import os
from pathlib import Path

import pytest

# Keeps the user's own cache clean, and is shared by workers and child processes.
os.environ.setdefault("LENET_KERNEL_CACHE", str(Path(__file__).parent.parent / ".kernel_cache"))
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parent.parent / ".kernel_cache")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("lenet_cli"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("lenet_cli"), "handlers", [])
    caplog.set_level(logging.INFO, "lenet_cli")


@pytest.fixture
def cli(capsys):
    """Run the command in this process. It must succeed, unless the call names another exit `status`."""
    from lenet_cli.cli.main import execute
    from tests.support.commands import Outcome

    def run(*arguments, status=0):
        __tracebackhide__ = True
        capsys.readouterr()
        return Outcome(execute([str(each) for each in arguments]), *capsys.readouterr()).expecting(status)

    return run
