import logging

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("lenet_cli"), "propagate", True)
    caplog.set_level(logging.INFO, "lenet_cli")
