import gc
import logging
import os
from pathlib import Path

import pytest

# Keeps the user's own cache clean, and is shared by workers and child processes.
os.environ.setdefault("LENET_KERNEL_CACHE", str(Path(__file__).parent.parent / ".kernel_cache"))
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parent.parent / ".kernel_cache")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection():
    gc.set_threshold(100_000)  # as the command does: imports make many objects and little garbage


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Keep BLAS on one thread, though a run offers it every core.

    Its threads spin while they wait for each other. When another test has the other core, a small job takes
    ten times as long on two threads as on one.
    """
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # `make test-gpu` takes any Python as it is
        yield
        return
    limit = ThreadpoolController.limit
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(ThreadpoolController, "limit", lambda self, limits: limit(self, limits=1))
        yield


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
