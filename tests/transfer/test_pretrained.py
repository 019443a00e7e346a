"""The published networks. The tests of ResNet-18's real weights download them once."""

import hashlib
import math
import os
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from lenet_cli.backends.context import InferenceContext
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.errors import LenetError
from lenet_cli.transfer.pretrained import PRETRAINED, load_pretrained
from tests.data.samples import write
from tests.support.commands import ROOT, tiny

SPEC, RESNET = ModelMetadata((3, 224, 224)), PRETRAINED["resnet18"].file


@pytest.fixture
def published():
    try:
        return RESNET.fetch()
    except LenetError as error:
        if os.environ.get("LENET_TEST_DOWNLOAD"):
            raise
        pytest.skip(str(error))


def pattern(kind, seed):
    """Stripes or blobs, in random colours."""
    cells = np.random.default_rng(seed).integers(0, 256, (1 if kind == "stripes" else 9, 14, 3), np.uint8)
    return Image.fromarray(cells).resize((300, 224), Image.Resampling.BICUBIC)


def assert_gives_pytorchs_features(path, side, tolerance, precision="float32"):
    torch = pytest.importorskip("torch")
    from benchmarks.pytorch_photos import network_in

    pictures = [np.asarray(pattern(kind, 0).resize((side, side))) for kind in ("stripes", "blobs")]
    images, weights = (
        np.stack(pictures).transpose(0, 3, 1, 2),
        load_pretrained(path, ModelMetadata((3, side, side))),
    )
    expected = network_in(path, torch.float32)(torch.from_numpy(images) / 255).numpy()
    context = InferenceContext.of(CpuBackend(2, precision=precision), weights, images)
    ((_, rows),) = context.batches(with_features=True)
    assert np.abs(rows[:, weights.model.classes :] - expected).max() < tolerance * np.abs(expected).max()


def test_the_real_resnet_gives_pytorchs_outputs(published):
    assert_gives_pytorchs_features(published, 224, 1e-4)


@pytest.mark.skipif(not os.environ.get("LENET_TEST_CONVNEXT"), reason="it downloads 178 MB")
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_the_real_convnext_gives_pytorchs_outputs(precision):
    assert_gives_pytorchs_features(PRETRAINED["convnext_tiny"].file.fetch(), 192, 1e-3, precision)


def random_convnext():
    """With timm's names and shapes, and no class layer."""
    shapes, widths = {"stem.0": (96, 3, 4, 4), "stem.1": (96,), "head.norm": (768,)}, (96, 192, 384, 768)
    for stage, (width, depth) in enumerate(zip(widths, (3, 3, 9, 3), strict=True)):
        parts = {"downsample.0": (width // 2,), "downsample.1": (width, width // 2, 2, 2)} if stage else {}
        block = {"conv_dw": (width, 1, 7, 7), "norm": (width,), "gamma": (width,)}
        block |= {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
        parts |= {f"blocks.{number}.{name}": each for number in range(depth) for name, each in block.items()}
        shapes |= {f"stages.{stage}.{name}": shape for name, shape in parts.items()}
    random, tensors = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weight = (random.random(shape, np.float32) - 0.5) * (3 / math.prod(shape[1:]) ** 0.5)
        bias = random.random(shape[0], np.float32) - 0.5
        tensors |= {name: weight} if "gamma" in name else {f"{name}.weight": weight, f"{name}.bias": bias}
    return tensors


def test_a_convnext_in_bfloat16_and_without_its_class_layer_gives_pytorchs_outputs():
    tensors = {name: each.astype(ml_dtypes.bfloat16) for name, each in random_convnext().items()}
    safetensors.numpy.save_file(tensors, "own.safetensors")
    assert_gives_pytorchs_features(Path("own.safetensors"), 64, 1e-4)


@pytest.mark.skipif(not os.environ.get("LENET_TEST_MOBILENET"), reason="it downloads 15 MB")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("mixed", 1e-2)])
def test_the_real_mobilenet_gives_pytorchs_outputs(precision, tolerance):
    assert_gives_pytorchs_features(PRETRAINED["mobilenetv4_small"].file.fetch(), 224, tolerance, precision)


# Of each block in timm's file: its first depthwise size, its wide channels and its second depthwise size.
MOBILENET_STAGES = {
    (2, 96): [(5, 192, 5), *[(0, 192, 3)] * 4, (3, 384, 0)],
    (3, 128): [(3, 576, 3), (5, 512, 5), (0, 512, 5), (0, 384, 5), (0, 512, 3), (0, 512, 3)],
}


def mobilenet_kernels():
    """Return the shape of each convolution, by its name in timm's file and that of its batch norm."""
    shapes = {("conv_stem", "bn1"): (32, 3, 3, 3), ("conv_head", "norm_head"): (1280, 960, 1, 1)}
    plain = {"0.0": (32, 32, 3, 3), "0.1": (32, 32, 1, 1), "1.0": (96, 32, 3, 3), "1.1": (64, 96, 1, 1)}
    for block, shape in (plain | {"4.0": (960, 128, 1, 1)}).items():
        shapes[f"blocks.{block}.conv", f"blocks.{block}.bn1"] = shape
    channels = 64
    for (stage, filters), blocks in MOBILENET_STAGES.items():
        for block, (first, wide, second) in enumerate(blocks):
            parts = {"dw_start": (channels, 1, first, first), "pw_exp": (wide, channels, 1, 1)}
            parts |= {"dw_mid": (wide, 1, second, second), "pw_proj": (filters, wide, 1, 1)}
            for part, shape in parts.items():
                if all(shape):
                    name = f"blocks.{stage}.{block}.{part}"
                    shapes[f"{name}.conv", f"{name}.bn"] = shape
            channels = filters
    return shapes


@pytest.fixture
def random_mobilenet():
    """Write a file with timm's names and shapes, and with no class layer."""
    random, tensors = np.random.default_rng(0), {}
    for (conv, bn), shape in mobilenet_kernels().items():
        # These sizes keep the picture's part of the features from fading behind the biases.
        tensors[f"{conv}.weight"] = random.normal(0, (1.4 / math.prod(shape[1:])) ** 0.5, shape)
        for name in ("weight", "running_var"):
            tensors[f"{bn}.{name}"] = random.uniform(0.8, 1.2, shape[0])
        for name in ("bias", "running_mean"):
            tensors[f"{bn}.{name}"] = random.uniform(-0.1, 0.1, shape[0])
    path = Path("own.safetensors")
    safetensors.numpy.save_file({name: each.astype(np.float32) for name, each in tensors.items()}, path)
    return path


def test_a_mobilenet_gives_pytorchs_outputs(random_mobilenet):
    assert_gives_pytorchs_features(random_mobilenet, 64, 1e-4)


def test_the_small_preset_saves_and_exports_in_its_sizes(random_mobilenet, cli):
    write_photos()
    flags = "--preset=photos_small", "--data_dir=photos", "--image_size=32", "--backend=reference"
    assert "dw5s2same in uib1" in cli("info", *flags).out
    cli(*flags, f"--init_from={random_mobilenet}", "--save_data", "--weights_dir=net")
    assert sum(path.stat().st_size for path in Path("net").iterdir()) < 11e6
    cli("export", "net.html", "--weights_dir=net", "--backend=reference")
    assert Path("net.html").stat().st_size < 4e6


def write_photos():
    for kind in ("stripes", "blobs"):
        Path("photos", kind).mkdir(parents=True)
        pattern(kind, 99).save(f"{kind}.jpg")
        for seed in range(10):
            pattern(kind, seed).save(f"photos/{kind}/{seed}.jpg")


def test_from_a_folder_to_a_prediction(published, cli):
    write_photos()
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
    cli(*flags, f"--init_from={published}")
    assert cli(*flags, "--init_from=own.safetensors", status=3).refused("no record", "--test_images")
    assert cli(*flags, "--iterations=0", "--classify=0", "--save_data", status=1).refused(
        "no trained class layer"
    )
    assert "conv512x3same in res8" in cli("info", "--preset=photos").out


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda tensors: tensors.pop("layer3.0.bn1.bias"), "no tensor layer3.0.bn1.bias"),
        (lambda tensors: tensors.update({"conv1.weight": np.zeros((64, 1, 7, 7), "f4")}), "another shape"),
        (lambda tensors: tensors.update({"layer1.2.conv1.weight": np.zeros(1, "f4")}), "more layers"),
    ],
)
def test_another_network_is_refused(published, damage, words):
    tensors = safetensors.numpy.load_file(published)
    damage(tensors)
    safetensors.numpy.save_file(tensors, "other.safetensors")
    with pytest.raises(LenetError, match=words):
        load_pretrained(Path("other.safetensors"), SPEC)


def test_it_comes_from_the_hubs_mirror_and_is_announced_checked_and_fetched_once(tmp_path):
    asked = []

    class Hub(SimpleHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401 if "Authorization" in self.headers else 200)
            for header in (
                ("ETag", "a" * 64),
                ("X-Repo-Commit", RESNET.revision),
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
            "from lenet_cli.transfer.pretrained import PRETRAINED\nfile = PRETRAINED['resnet18'].file\n"
            f"print(file._replace(sha256='{hashlib.sha256(content).hexdigest()}').fetch().read_text())"
        )
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": "hub"} | settings
        settings |= {"HF_TOKEN": "stale"}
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
