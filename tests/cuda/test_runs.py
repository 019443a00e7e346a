"""Whole runs in this process: the card's memory, and the layers and flags that no other case has."""

import numpy as np
import pytest

pytest.importorskip("safetensors")
pytest.importorskip("threadpoolctl")
pytest.importorskip("tqdm")
pytest.importorskip("PIL")

from PIL import Image

import lenet_cli
from lenet_cli.backends.cuda import probe
from lenet_cli.backends.cuda.branches import SCRATCH_FLOATS
from tests.support.commands import tiny

IMAGES, LABELS = (each[:96] for each in tiny())
SHORT = {"preset": "original", "iterations": 4, "batch_size": 8, "init": "he", "random_seed": 1}
OPENING = (32 << 20) + 5 * 4 * SCRATCH_FLOATS  # bytes: cuBLAS's workspace, and each stream's scratch
FROZEN = {"freeze": "all", "init": None, "model": None}
RUNS = {
    "lenet5": {"model": "lenet5"},
    "convnext": {"model": "normalise,conv4x4s4,ln,convnext,dw3s2same,gelu_exact,gap,ln"},
    "mixed precision": {"model": "dense32,relu,dense32", "precision": "mixed"},
    "early stopping": {"validation": 16, "validate_every": 2, "patience": 1, "balance": True},
    "ridge, cross-validated": FROZEN | {"ridge": True, "iterations": None, "batch_size": None},
    "steps on frozen layers": FROZEN | {"tta": True},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_agrees_with_the_reference(machine, name):
    flags = SHORT | {"model": "conv3x5s3,bn,relu,dense9"}
    if "freeze" in RUNS[name]:
        flags["network"] = lenet_cli.train(
            (~IMAGES, np.array([*"ab"])[LABELS % 2]), **flags, classify=0, backend="reference"
        ).network
    np.savez("digits.npz", x=IMAGES, y=LABELS)
    found, expected = (
        lenet_cli.train(data_dir="digits.npz", **flags | RUNS[name], backend=each)
        for each in ("cuda", "reference")
    )
    assert (found.backend, found.test_errors) == ("cuda", expected.test_errors)
    assert found.cross_validated == ("cross" in name)
    for tensor, values in expected.network.weights.items():
        np.testing.assert_allclose(
            found.network.weights[tensor], values, rtol=1e-2, atol=1e-3, err_msg=tensor
        )


def test_a_callback_gets_the_cards_network_and_that_reads_a_number(machine):
    picture, found = Image.fromarray(~np.pad(np.hstack(IMAGES[:2]), 20)), {}
    for backend in ("cuda", "reference"):
        flags = SHORT | {"model": "dense9,bn", "classify": 0, "backend": backend}
        keep = lambda now: found.setdefault((backend, now.step), now.network)  # noqa: B023, E731
        lenet_cli.train((IMAGES, LABELS), **flags, callback=keep, callback_every=2)
    ours, theirs = found["cuda", 2], found["reference", 2]
    np.testing.assert_allclose(ours.weights["bn1.variance"], theirs.weights["bn1.variance"], rtol=1e-3)
    assert ours.predict(picture, backend="cuda") == theirs.predict(picture, backend="reference")
    assert len(ours.predict(picture)) == 2


@pytest.mark.without_gpu
@pytest.mark.parametrize(
    "more",
    [
        {"validation": 8},
        {"batch_size": 64, "augment": True, "shift": 2},
        {"batch_size": 400},
        FROZEN | {"tta": True},
        FROZEN | {"ridge": True, "iterations": None, "batch_size": None},
    ],
    ids=["images", "augmented", "a large batch", "frozen", "ridge"],
)
def test_auto_takes_the_cpu_or_fits_the_card_and_never_fails(machine, monkeypatch, caplog, more):
    monkeypatch.setattr(probe, "_query", lambda _: "580.65.06, 7.5")
    random = np.random.default_rng(0)
    pair = random.integers(0, 256, (4000, 32, 32), np.uint8), random.integers(0, 2, 4000)
    flags = SHORT | {"model": "dense32", "batch_size": 2}
    if "freeze" in more:
        flags["network"] = lenet_cli.train(pair, **flags, classify=0, backend="reference").network

    def train(spare, backend="auto"):
        machine.allocations.clear()
        machine.total_bytes = OPENING + spare
        return lenet_cli.train(pair, (~pair[0][:9], pair[1][:9]), **flags | more, backend=backend).backend

    too_little, enough = 0, 32 << 20
    while enough - too_little > 1 << 16:  # to the very limit
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if train(middle) == "cuda" else (middle, enough)
    assert enough < 32 << 20 and (too_little > pair[0].nbytes) == ("ridge" not in more)
    assert "using the CPU, because the GPU cannot be used: the job needs about" in caplog.text
    with pytest.raises(
        lenet_cli.LenetError, match="the job needs" if "ridge" in more else "4,000 training images take 4 MB"
    ) as refusal:
        train(too_little, "cuda")
    assert refusal.value.exit_code == 4
