"""The published ResNet-18. The tests of its real weights download them once."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from lenet_cli.backends.context import InferenceContext
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.model.folding import folded
from lenet_cli.model.record import Record
from lenet_cli.storage import resnet
from lenet_cli.system.errors import LenetError
from tests.datasets.samples import write
from tests.support.commands import ROOT, tiny

SPEC = Record((3, 224, 224))


@pytest.fixture
def published():
    try:
        return resnet.PUBLISHED.fetch()
    except LenetError as error:
        if os.environ.get("LENET_TEST_DOWNLOAD"):
            raise
        pytest.skip(str(error))


def pattern(kind, seed):
    """Stripes or blobs, in random colours."""
    cells = np.random.default_rng(seed).integers(0, 256, (1 if kind == "stripes" else 9, 14, 3), np.uint8)
    return Image.fromarray(cells).resize((300, 224), Image.Resampling.BICUBIC)


def test_the_real_weights_give_pytorchs_outputs(published):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    from benchmarks.pytorch_photos import resnet18

    images = np.stack([np.asarray(pattern(kind, 0))[:, :224] for kind in ("stripes", "blobs")]).transpose(
        0, 3, 1, 2
    )
    tensors = load_file(published)
    expected = (
        resnet18(tensors)(torch.from_numpy(images) / 255) @ tensors["fc.weight"].T + tensors["fc.bias"]
    ).numpy()
    backend, weights = CpuBackend(2), resnet.load_resnet(published, SPEC)
    found = InferenceContext(backend, backend.place(folded(weights)), images).scores()
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def test_from_a_folder_to_a_prediction(published, cli):
    for kind in ("stripes", "blobs"):
        Path("photos", kind).mkdir(parents=True)
        pattern(kind, 99).save(f"{kind}.jpg")
        for seed in range(10):
            pattern(kind, seed).save(f"photos/{kind}/{seed}.jpg")
    flags = (
        "--preset=photos",
        "--data_dir=photos",
        "--image_size=64",
        "--backend=reference",
        "--random_seed=1",
    )
    assert cli(*flags, "--save_data", "--json").json["test_errors"] == 0
    assert [each["label"] for each in cli("predict", "stripes.jpg", "blobs.jpg", "--json").json] == [
        "stripes",
        "blobs",
    ]


def test_another_file_may_have_trained_on_anything_and_grey_arrays_will_do(published, cli):
    tensors = safetensors.numpy.load_file(published)
    safetensors.numpy.save_file(
        tensors | {name: tensors[name][:7] for name in ("fc.bias", "fc.weight")}, "own.safetensors"
    )
    np.savez("set.npz", x=tiny()[0][:20], y=np.arange(20) % 2)
    flags = (
        "--preset=photos",
        "--train_images=set.npz",
        "--image_size=8",
        "--backend=reference",
        "--iterations=1",
    )
    assert cli(*flags, f"--init_from={published}").status == 0
    assert cli(*flags, "--init_from=own.safetensors").refused(3, "no record", "--test_images")
    assert "conv512x3same in res8" in cli("info", "--preset=photos").out


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda tensors: tensors.pop("layer3.0.bn1.bias"), "no tensor layer3.0.bn1.bias"),
        (lambda tensors: tensors.update({"conv1.weight": np.zeros((64, 1, 7, 7), "f4")}), "another shape"),
        (lambda tensors: tensors.update({"layer1.2.conv1.weight": np.zeros(1, "f4")}), "more blocks"),
    ],
)
def test_another_network_is_refused(published, damage, words):
    tensors = safetensors.numpy.load_file(published)
    damage(tensors)
    safetensors.numpy.save_file(tensors, "other.safetensors")
    with pytest.raises(LenetError, match=words):
        resnet.load_resnet(Path("other.safetensors"), SPEC)


def test_it_comes_from_the_hubs_mirror_and_is_announced_checked_and_fetched_once(tmp_path):
    asked = []

    class Hub(SimpleHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for header in (
                ("ETag", "a" * 64),
                ("X-Repo-Commit", resnet.PUBLISHED.revision),
                ("Content-Length", 7),
            ):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            asked.append(self.path)
            self.do_HEAD()
            self.wfile.write(b"weights")

    def fetch(content=b"weights", **settings):
        code = (
            "import logging; logging.basicConfig(level='INFO')\n"
            "from lenet_cli.storage.resnet import PUBLISHED\n"
            f"print(PUBLISHED._replace(sha256='{hashlib.sha256(content).hexdigest()}').fetch().read_text())"
        )
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "hub"} | settings
        settings |= {"LENET_CACHE": "cache", "no_proxy": "127.0.0.1", "PYTHONPATH": str(ROOT)}
        return subprocess.run(
            [sys.executable, "-c", code], env=os.environ | settings, capture_output=True, text=True
        )

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        assert "put it in cache" in fetch(HF_HUB_OFFLINE="1").stderr and not asked
        refused = fetch(b"other").stderr
        assert "SHA-256 is wrong" in refused and "47 MB, Apache-2.0" in refused
        assert fetch().stdout == "weights\n" and sum("safetensors" in path for path in asked) == 1
        write("cache/resnet18/model.safetensors", "ours")
        assert fetch(b"ours", HF_HOME="empty").stdout == "ours\n" and not Path("empty").exists()
        server.shutdown()
