import gzip
from pathlib import Path

import pytest

from lenet_cli.data.downloads import BUNDLED_MNIST, FILES
from lenet_cli.data.files import File
from lenet_cli.data.formats.idx import read_idx_images
from lenet_cli.system.errors import LenetError

PACKED, COPY = BUNDLED_MNIST / FILES[0], Path("cache/mnist/train-images-idx3-ubyte")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("cache").absolute())


def test_the_copy_is_made_once_and_again_when_it_is_damaged():
    whole = gzip.decompress(PACKED.read_bytes())
    for damaged in (None, whole[:-1] + b"\1", b""):
        if damaged is not None:
            COPY.write_bytes(damaged)
        assert read_idx_images(File(PACKED)).tobytes() == whole[16:] and COPY.read_bytes() == whole
    made = COPY.stat().st_ino
    read_idx_images(File(PACKED))
    assert COPY.stat().st_ino == made


def test_no_other_file_is_copied_and_an_unwritable_cache_is_mentioned(caplog):
    read_idx_images(File(BUNDLED_MNIST / FILES[2]))
    assert not Path("cache").exists()
    Path("cache").touch()
    assert len(read_idx_images(File(PACKED))) == 60000 and "no copy can be kept" in caplog.text


@pytest.mark.parametrize("offset", [5000, 3_776_800, -8, -4])
def test_a_damaged_original_is_refused_and_never_copied(monkeypatch, offset):
    monkeypatch.setattr("lenet_cli.data.formats.idx.BUNDLED_MNIST", Path())
    packed = bytearray(PACKED.read_bytes())
    packed[offset : offset + 4096 if offset > 0 else None] = bytes(4096 if offset > 0 else -offset)
    Path(FILES[0]).write_bytes(packed)
    with pytest.raises(LenetError, match=FILES[0]):
        read_idx_images(File(Path(FILES[0])))
    assert not COPY.exists()
