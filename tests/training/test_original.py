"""What lenet.cu was recorded doing."""

import hashlib

import pytest

from lenet_cli.backends.choice import choose_backend
from tests.support.commands import TINY, files_in
from tests.support.recorded import RUNS, assert_matches_recording

FILES = [f"{layer}{part}.bin" for layer in ("conv1", "conv2", "ip1", "ip2") for part in ("", ".bias")]
HASHES = {
    0: "5250a831c53c2eb6a9fac687940f85be0d21d078bbb19d8d68a9a6965e60997d",
    1: "a835c7f261cd12ad8fa2e2c1a983bcb98e303891116a5acf76d5b615ef4ed7c6",
    2147483647: "21f21149b17cc608748dc4afaeddcfb9715f225ad99035a924938a481fb05b31",
}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("seed", HASHES)
def test_initial_weights_bit_for_bit(cli, seed, backend):
    cli(
        TINY, f"--random_seed={seed}", "--iterations=0", "--classify=0", "--save_data", f"--backend={backend}"
    )
    saved = files_in(".")
    assert set(saved) == {*FILES, "model.json"}
    assert hashlib.sha256(b"".join(saved[name] for name in FILES)).hexdigest() == HASHES[seed]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", RUNS)
def test_short_runs(name, backend):
    assert_matches_recording(choose_backend(backend), name, classify=True)


def test_the_default_run(cli):
    outcome = cli("--random_seed=1", "--backend=cpu", "--json")
    assert outcome.json["test_error"] == pytest.approx(0.0872, abs=0.0015)
    assert "bundled MNIST" in outcome.err and outcome.err.count("--preset=fast") == 1
