"""`--sort_into` copies every picture once, in linear time, and leaves no empty file."""

import errno
import os
from pathlib import Path

import pytest

from lenet_cli.data.files import File
from lenet_cli.storage.outputs import OutputFile
from lenet_cli.storage.sorting import sort_into
from lenet_cli.system.errors import LenetError
from tests.data.samples import write


def namesakes(count):
    return [(File(write(f"new/{number}/frame.png", str(number))), "cat") for number in range(count)]


def test_equal_names_are_each_looked_at_once(monkeypatch):
    pictures, looks, lexists = namesakes(200), [], os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: looks.append(path) or lexists(path))
    sort_into(Path("sorted"), pictures[:150], ["cat"])
    sort_into(Path("sorted"), [*pictures[::-1], *pictures], ["cat"])
    assert sorted(int(path.read_text()) for path in Path("sorted/cat").iterdir()) == [*range(200)]
    assert len(looks) == 150 + 200


def test_a_full_disk_leaves_no_file(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    pictures = namesakes(1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LenetError, match="No space left"):
        sort_into(Path("sorted"), pictures, ["cat"])
    with pytest.raises(LenetError, match="No space left"):
        OutputFile(Path("sorted/interrupted.safetensors"), takes_free_name=True).write(b"state")
    assert [path for path in Path("sorted").rglob("*") if path.is_file()] == []
