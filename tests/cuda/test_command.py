"""The whole command in child processes, alone and under MPI: on the stand-in, or with --real-gpu the card."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# --real-gpu may have an interpreter with only the GPU libraries.
pytest.importorskip("click")
pytest.importorskip("safetensors")
pytest.importorskip("threadpoolctl")
pytest.importorskip("tqdm")

from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.backends.matching import match_ops
from lenet_cli.config.presets import PRESETS
from lenet_cli.model.model import Model
from lenet_cli.storage.checkpoint import load_checkpoint
from tests.support.recorded import RUNS, assert_weights_match

ROOT = Path(__file__).parents[2]
TINY = f"--data_dir={ROOT / 'data' / 'tiny'}", "--random_seed=3"
SMALL = *TINY, "--model=conv4x5,pool2,dropout0.2,dense16,relu", "--batch_size=16", "--classify=50"
BARE, STAND_IN = ("-m", "lenet_cli"), ("-m", "tests.cuda.standin")


def after(code, program=STAND_IN):
    return "-c", f"{code}\nimport runpy\nrunpy.run_module({program[1]!r}, run_name='__main__')"


def with_fault(right, wrong):
    return after(
        f"import pytest, tests.cuda.standin as s\ns.plant(pytest.MonkeyPatch(), {right!r}, {wrong!r})"
    )


# The outputs are right, and only the gradients before a pool are wrong.
FAULTY = with_fault("place == winner ? gradient : 0", "0")


def run(program, *arguments, ranks=1, status=0, **variables):
    launcher = []
    if ranks > 1:
        pytest.importorskip("mpi4py")
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
        launcher = [mpiexec or pytest.skip("there is no mpiexec"), "-n", str(ranks)]
    command = [*launcher, sys.executable, *program, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture(scope="module")
def program(request):
    return BARE if request.config.getoption("--real-gpu", False) else STAND_IN


@pytest.fixture(scope="module")
def train(program, tmp_path_factory):
    """Gives a run's JSON result and its last checkpoint."""

    def train(*flags, backend="cuda", ranks=1):
        path = tmp_path_factory.mktemp("run") / "run.safetensors"
        result = run(program, *flags, f"--backend={backend}", f"--checkpoint={path}", "--json", ranks=ranks)
        assert ("Splitting ip1" in result.stderr) == bool({"--split_dense", "--split_dense=True"} & {*flags})
        return json.loads(result.stdout), load_checkpoint(path)

    return train


def assert_tensors_close(model, found, expected, tolerance):
    for slot in model.parameters:
        error = np.linalg.norm(slot.view(found - expected)) / np.linalg.norm(slot.view(expected))
        assert error < tolerance, f"{slot.name} is off by {error:.2g} of its size"


def test_training_agrees_with_the_reference(train):
    flags = *SMALL, "--iterations=20", "--learning_rate=0.05", "--momentum=0.9", "--init=he"
    (result, found), (reference, expected) = train(*flags), train(*flags, backend="reference")
    assert result["backend"] == "cuda"
    assert result["test_errors"] == reference["test_errors"] < 35  # of 50, where guessing gets 45 wrong
    assert_tensors_close(found.weights.model, found.weights.parameters, expected.weights.parameters, 1e-3)


def test_training_on_the_features_of_frozen_layers(train, tmp_path):
    model = "--model=normalise,conv4x5s2,bn,relu,res4s2,gap,dense9,relu"
    run(
        BARE,
        *SMALL,
        model,
        "--init=he",
        "--iterations=2",
        "--backend=reference",
        f"--checkpoint={tmp_path}/base",
    )
    flags = *SMALL, model, f"--init_from={tmp_path}/base", "--freeze=gap1", "--epochs=1", "--ema=0.5", "--tta"
    (result, found), (reference, expected) = train(*flags), train(*flags, backend="reference")
    assert result["test_errors"] == reference["test_errors"]
    np.testing.assert_allclose(found.weights.parameters, expected.weights.parameters, atol=1e-5)


def test_the_self_test_passes(program):
    report = json.loads(run(program, "check", "--backend=cuda", "--json").stdout)
    (verdict,) = report["backends"]
    assert (report["passed"], verdict["backend"], verdict["status"]) == (True, "cuda", "passed")
    for network in ("differences", "residual_differences"):
        assert verdict[network].keys() == {"outputs", "gradients", "update", "run", "graph"}


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(program, train, tmp_path):
    flags = (
        *(*TINY, "--model=conv4x5,pool2,bn,relu,dropout0.2,dense16,bn,relu", "--batch_size=16"),
        *("--optimizer=adam", "--shuffle", "--augment", "--iterations=7", "--classify=0"),
        "--validation=436",  # leaves four steps in an epoch, so the order changes after the break
    )
    dying = after(
        "import os\n"
        "from lenet_cli.storage.checkpoint import CheckpointFile as File\n"
        "save = File.save\n"
        "File.save = lambda *given, **named: (save(*given, **named), os._exit(9))",
        program,
    )
    path = tmp_path / "run.safetensors"
    run(dying, *flags, "--backend=cuda", f"--checkpoint={path}", "--checkpoint_every=3", status=9)
    assert load_checkpoint(path).step == 3
    run(program, TINY[0], "--backend=cuda", f"--resume={path}", "--classify=0")
    found, (_, expected) = load_checkpoint(path), train(*flags)
    assert found.step == expected.step == 7
    np.testing.assert_array_equal(found.weights.parameters, expected.weights.parameters)
    np.testing.assert_array_equal(found.weights.statistics, expected.weights.statistics)
    np.testing.assert_array_equal(found.moments, expected.moments)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_layer_of_a_preset_has_a_tuned_op(preset):
    model = Model.build(PRESETS[preset].get("model", "lenet"), (1, 96, 96), 10)
    assert [match.nodes for match in match_ops(model, CudaBackend.patterns) if not match.pattern] == []


@pytest.mark.without_gpu
class TestRefusals:
    def test_an_invalid_gpu(self):
        message = run(STAND_IN, *SMALL, "--gpu=7", status=4).stderr
        assert "Invalid GPU ID 7 (There are 4 GPUs on this machine)" in message

    def test_nothing_follows_the_message_of_a_failed_gpu(self):
        """CuPy cannot free its kernels on a card that has faulted, and says so at exit."""
        noisy = after("import atexit\natexit.register(lambda: 1 / 0)")
        (message,) = run(noisy, *SMALL, "--gpu=7", "--quiet", status=4).stderr.splitlines()
        assert "Invalid GPU ID" in message

    def test_no_card(self):
        result = run(BARE, *SMALL, "--backend=cuda", "--quiet", status=4, CUDA_VISIBLE_DEVICES="")
        (message,) = result.stderr.splitlines()
        assert "no NVIDIA driver was found; install one" in message or "no CUDA-capable device" in message

    def test_a_fault_stops_the_run_before_training(self, tmp_path):
        result = run(FAULTY, *SMALL, "--backend=cuda", "--save_data", f"--weights_dir={tmp_path}", status=4)
        assert "off from the reference by 100.00% in its gradients" in result.stderr
        assert "Training" not in result.stdout
        assert not list(tmp_path.iterdir())

    def test_a_fault_fails_the_self_test(self):
        report = json.loads(run(FAULTY, "check", "--backend=cuda", "--json", status=6).stdout)
        (verdict,) = report["backends"]
        assert (report["passed"], verdict["status"]) == (False, "failed")
        assert verdict["differences"]["outputs"] < 1e-4 < 0.5 < verdict["differences"]["gradients"]

    def test_a_fault_that_lenet_does_not_meet_fails_the_self_test(self):
        faulty = with_fault("shift = bias_sum / count, tilt = scale_sum / count", "shift = 0, tilt = 0")
        (verdict,) = json.loads(run(faulty, "check", "--backend=cuda", "--json", status=6).stdout)["backends"]
        assert (
            verdict["differences"]["gradients"] < 1e-3 < 0.05 < verdict["residual_differences"]["gradients"]
        )

    @pytest.mark.parametrize(
        ("program", "backend"), [(STAND_IN, "cuda"), (FAULTY, "cpu")], ids=["well", "faulty"]
    )
    def test_auto_takes_the_gpu_only_if_it_is_well(self, tmp_path, program, backend):
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '580.65.06, 9.0'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        result = run(program, *SMALL, "--iterations=1", "--classify=0", "--quiet", "--json", PATH=path)
        assert json.loads(result.stdout)["backend"] == backend
        if backend == "cuda":
            assert not result.stderr
        else:
            (line,) = result.stderr.splitlines()
            assert "using the CPU" in line and "off from the reference" in line


class TestMpi:
    # After one step, the momentum is the gradient. Three ranks get unequal shares of the batch.
    ONE_STEP = *SMALL, "--augment", "--shuffle", "--iterations=1", "--momentum=0.9"

    @pytest.mark.parametrize("ranks", [2, 3])
    def test_gradients_match_one_process(self, train, ranks):
        (result, found), (single, expected) = train(*self.ONE_STEP, ranks=ranks), train(*self.ONE_STEP)
        assert_tensors_close(found.weights.model, found.moments[0], expected.moments[0], 1e-5)
        assert result["test_errors"] == single["test_errors"]

    @pytest.mark.parametrize("ranks", [2, 3])
    def test_split_layers_match_one_process(self, train, ranks):
        flags = *self.ONE_STEP, "--model=conv4x5,pool2,dense131,relu,dropout0.2,dense97", "--init=he"
        flags += "--clip_norm=0.1", "--bias_lr_mult=2", "--ema=0.5"
        (_, found), (_, expected) = train(*flags, "--split_dense", ranks=ranks), train(*flags)
        for vectors in zip(
            *([*each.moments, each.weights.parameters] for each in (found, expected)), strict=True
        ):
            assert_tensors_close(found.weights.model, *vectors, 1e-5)

    @pytest.mark.parametrize("split", [False, True])
    @pytest.mark.parametrize(("ranks", "name"), [(2, "seed1"), (3, "seed7")])
    def test_the_recorded_runs_hold(self, train, name, ranks, split):
        flags = (f"--{flag}={value}" for flag, value in (RUNS[name] | {"split_dense": split}).items())
        _, checkpoint = train(*flags, "--dataset=mnist", "--classify=0", ranks=ranks)
        assert_weights_match(checkpoint.weights.tensors(), name)

    @pytest.mark.without_gpu
    @pytest.mark.parametrize(("gpus", "expected"), [(4, "012"), (2, "010")])
    def test_each_rank_takes_the_gpu_of_its_local_rank(self, tmp_path, gpus, expected):
        telling = after(
            "import functools, pathlib\n"
            "from mpi4py import MPI\n"
            "from tests.cuda.standin import fake_cupy, machine\n"
            f"machine.State = functools.partial(machine.State, gpus={gpus})\n"
            f"file = open(pathlib.Path({str(tmp_path)!r}, str(MPI.COMM_WORLD.rank)), 'w', buffering=1)\n"
            "use = fake_cupy.Device.use\n"
            "fake_cupy.Device.use = lambda self: (use(self), print(machine.state.device, file=file))"
        )
        run(telling, *SMALL, "--backend=cuda", "--iterations=1", ranks=3)
        used = [set((tmp_path / str(rank)).read_text().split()) for rank in range(3)]
        assert used == [{gpu} for gpu in expected]
