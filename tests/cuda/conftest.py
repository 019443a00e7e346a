"""The `machine` fixture: the stand-in, or with --real-gpu the card itself."""

import pytest

from tests.cuda import standin


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="run on the card, not on the stand-in")


def pytest_configure(config):
    config.addinivalue_line("markers", "without_gpu: part of the proof without a GPU; --real-gpu drops it")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--real-gpu", False):
        dropped = [item for item in items if item.get_closest_marker("without_gpu")]
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if item not in dropped]


@pytest.fixture
def machine(request, monkeypatch):
    """The stand-in's state, or None on a real card."""
    return None if request.config.getoption("--real-gpu", False) else standin.install(monkeypatch)
