import hashlib
import shutil
import socket
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from lenet_cli.data import downloads
from lenet_cli.system import fetching, progress
from tests.data.samples import (
    assert_holds,
    assert_refused,
    load,
    write,
    write_cifar,
    write_idx_set,
)


@pytest.fixture
def use_mirrors(tmp_path, monkeypatch):
    """Replaces every mirror by folders of a server on loopback."""
    write_idx_set(lambda name: f"served/good/{name}.gz")
    for name in downloads.FILES:
        write(f"served/wrong/{name}", "other bytes")
    checksums = tuple(
        hashlib.sha256(Path("served/good", x).read_bytes()).hexdigest() for x in downloads.FILES
    )
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(fetching, "PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def use(*folders):
            mirrors = tuple(f"http://127.0.0.1:{server.server_port}/{folder}/" for folder in folders)
            monkeypatch.setattr(downloads, "DOWNLOADS", {"fashion": downloads.Download(mirrors, checksums)})

        use()
        yield use
        server.shutdown()


def test_the_first_good_mirror_fills_the_cache(use_mirrors):
    use_mirrors("absent", "wrong", "good")
    load(training=False, dataset="fashion")
    assert sorted(path.name[:4] for path in Path("cache/fashion").iterdir()) == ["t10k", "t10k"]
    write("cache/fashion/train-images-idx3-ubyte.gz", "damaged")
    assert_holds(load(dataset="fashion")[0])
    use_mirrors("absent")
    assert_holds(load(dataset="fashion")[0])


def test_an_unwritable_cache_is_named_and_can_be_moved(use_mirrors, monkeypatch):
    use_mirrors("good")
    write("cache", "a file in the folder's place")
    assert_refused(r"^cannot write .*cache.fashion.*LENET_CACHE$", dataset="fashion")
    monkeypatch.setenv("LENET_CACHE", "elsewhere")
    assert_holds(load(dataset="fashion")[0])


def test_failure_says_which_files_to_put_where(use_mirrors):
    use_mirrors("absent", "wrong")
    assert_refused(
        r"HTTP 404.*SHA-256 is wrong.*t10k-labels-idx1-ubyte\.gz.*cache.fashion", dataset="fashion"
    )
    assert not list(Path("cache/fashion").iterdir())
    assert_refused("choose from mnist, fashion, kmnist", dataset="cifar")


def test_offline(use_mirrors):
    with socket.socket() as deaf:  # bound, but not listening
        deaf.bind(("127.0.0.1", 0))
        mirrors = (f"http://127.0.0.1:{deaf.getsockname()[1]}/",)
        downloads.DOWNLOADS["fashion"] = downloads.DOWNLOADS["fashion"]._replace(mirrors=mirrors)
        assert_refused("Connection refused.*put them in", dataset="fashion")


def test_a_notebook_shows_progress(use_mirrors, capsys, monkeypatch):
    use_mirrors("good")
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr(progress, "SECONDS", 0)
    load(dataset="fashion")
    assert "0%|" in capsys.readouterr().err


def test_a_download_that_breaks_off_goes_on_and_keeps_the_umask(use_mirrors):
    content, asked = bytes(range(256)) * 40, []

    class Flaky(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(503 if len(asked) == 2 else 206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[start : start + 6000])

    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        mirrors = (f"http://127.0.0.1:{server.server_port}/",)
        failures = fetching.fetch_file(Path("got/file"), hashlib.sha256(content).hexdigest(), mirrors)
        server.shutdown()
    assert (failures, asked, Path("got/file").read_bytes()) == ([], [0, 6000, 6000], content)
    assert Path("got/file").stat().st_mode == write("plain", "").stat().st_mode


def test_cifar_is_one_archive_that_is_read_where_it_lies(use_mirrors):
    write_cifar("cifar")
    archive = Path(shutil.make_archive("served/good/cifar-10-binary", "gztar", "cifar"))
    use_mirrors("good")
    checksums = (hashlib.sha256(archive.read_bytes()).hexdigest(),)
    downloads.DOWNLOADS["cifar10"] = downloads.DOWNLOADS["fashion"]._replace(
        sha256=checksums, files=(archive.name,)
    )
    training, test = load(dataset="cifar10")
    assert (len(training), len(test), test.class_name(2)) == (8, 4, "bird")
    assert [path.name for path in Path("cache/cifar10").iterdir()] == ["cifar-10-binary.tar.gz"]
