"""`make test-ports`: short jobs on Windows Python under Wine and on ARM Linux under QEMU."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors.numpy import load_file

import lenet_cli
from lenet_cli.storage.checkpoint import load_checkpoint
from tests.support.c_programs import compiled, run_on
from tests.support.commands import EVERYTHING, ROOT, SMALL, TINY, Outcome, as_flags, tiny

WINDOWS, ARM = (pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("windows", "aarch64"))
on_both, on_windows = (
    pytest.mark.parametrize("port", each, indirect=True) for each in ([WINDOWS, ARM], [WINDOWS])
)
JOB = EVERYTHING | {"model": "conv4x5,pool2,bn,relu,res8s2,dense16,relu,dropout0.2", "iterations": 6}
JOB |= {"batch_size": 16, "optimizer": "sgd", "momentum": 0.9, "learning_rate": 0.02, "classify": 32}


@pytest.fixture(scope="session")
def port(request):
    """Runs the command there, after any Python `code`."""
    work = ROOT / ".ports_cache" / request.param
    setting_up = ["bash", Path(__file__).with_name(f"{request.param}.sh"), work, ROOT, "onnx"]
    done = subprocess.run(setting_up, capture_output=True, text=True)
    if done.returncode:
        pytest.fail(f"{request.param}.sh failed:\n{done.stderr}", False)

    def run(*arguments, code="", status=0):
        command = [work / "python", "-c", f"{code}\nfrom lenet_cli.cli.main import main\nmain()", *arguments]
        encoding = "cp1252" if request.param == "windows" else "utf-8"  # of a pipe
        done = subprocess.run(command, input="", capture_output=True, encoding=encoding, timeout=400)
        return Outcome(done.returncode, done.stdout, done.stderr).expecting(status)

    return run


@pytest.fixture
def network(cli):
    flags = "--model=conv4x5,pool2,bn,relu,dense16,relu", "--iterations=60", "--momentum=0.9", "--save_data"
    cli(*SMALL, *flags)
    for number, image in enumerate(tiny("t10k")[0][:3]):
        Image.fromarray(image).save(f"é {number}.png")
    return lenet_cli.Network.load(".")


@on_both
def test_a_run_agrees_with_the_reference_and_resumes_exactly(port):
    expected = lenet_cli.train(**JOB, backend="reference")
    flags = *as_flags(JOB), "--backend=cpu", "--threads=2"
    assert port(*flags, "--checkpoint=whole", "--json").json["test_errors"] == expected.test_errors
    whole = load_checkpoint(Path("whole"))
    for name, tensor in expected.network.weights.items():
        np.testing.assert_allclose(whole.weights.tensors()[name], tensor, atol=1e-4, err_msg=name)

    dying = (
        "import os\nfrom lenet_cli.storage.checkpoint import CheckpointFile as File\nsave = File.save\n"
        "File.save = lambda *given, **named: (save(*given, **named), os._exit(9))"
    )
    port(*flags, "--checkpoint=broken", "--checkpoint_every=3", code=dying, status=9)
    assert load_checkpoint(Path("broken")).step == 3
    port("--resume=broken", "--backend=cpu", "--threads=2", "--classify=0")
    resumed = load_checkpoint(Path("broken"))
    np.testing.assert_array_equal(resumed.weights.parameters, whole.weights.parameters)
    np.testing.assert_array_equal(resumed.moments, whole.moments)


@on_both
def test_predict(port, cli, network):
    names = sorted(path.name for path in Path().glob("*.png"))
    found, expected = (run("predict", *names, "--backend=cpu") for run in (port, cli))
    assert found.out == expected.out and len(found.out.splitlines()) == 3


@on_both
def test_a_number(port, cli, network):
    Image.fromarray(~np.pad(np.hstack(tiny()[0][:3]), 20)).save("number.jpg")
    (found,), (expected,) = (run("predict", "number.jpg", "--json").json for run in (port, cli))
    assert found["label"] == expected["label"] and len(found["digits"]) == 3


@on_both
def test_exports(port, cli, network):
    images, labels = tiny("t10k")
    for name in ("net.safetensors", "net.h", "net.onnx"):
        port("export", name)
        cli("export", f"here/{name}")
    # The header has each layer's output for one image, which another processor rounds differently.
    found, expected = (re.split(rb"(-?\d\.\d+e.\d+)", Path(to, "net.h").read_bytes()) for to in (".", "here"))
    assert found[::2] == expected[::2]
    np.testing.assert_allclose(*(list(map(float, each[1::2])) for each in (found, expected)), atol=1e-4)
    np.testing.assert_equal(load_file("net.safetensors"), load_file("here/net.safetensors"))
    sessions = [onnxruntime.InferenceSession(path) for path in ("net.onnx", "here/net.onnx")]
    given = {sessions[0].get_inputs()[0].name: images[:, None] / np.float32(255)}
    np.testing.assert_array_equal(*(session.run(None, given)[0] for session in sessions))
    port("export", "digits.html", TINY)
    assert " → " in Path("digits.html").read_text("utf-8")
    port("export", "digits.c", TINY)
    assert np.mean(run_on(compiled("digits"), images)[0] == labels) > 0.7


@on_windows
def test_wildcards(port, network):
    Path("é 0.png").rename("七.png")  # which the pipe's code page lacks
    names = [line.partition(":")[0] for line in port("predict", "*.png").out.splitlines()]
    assert names == ["é 1.png", "é 2.png", r"\u4e03.png"]


@on_windows
def test_the_home_folder(port):
    code = "import os\nos.environ['USERPROFILE'] = os.path.abspath('home')"
    port(*SMALL, "--save_data", r"--weights_dir=~\w", code=code)
    assert Path("home/w/ip1.bin").exists() and not Path("~").exists()


@on_windows
def test_an_unwritable_folder_is_refused(port):
    Path("locked").mkdir(0o555)
    assert port(*SMALL, "--save_data", "--weights_dir=locked", status=2).refused("cannot write", "locked")


@on_windows
@pytest.mark.parametrize(("seconds", "place"), [(0.5, "run"), (999, "run-2")])
def test_a_checkpoint_that_is_held_open(port, seconds, place):
    holding = (
        "import threading\nfrom lenet_cli.storage.checkpoint import CheckpointFile as File\n"
        "save, held = File.save, []\n"
        "def save_and_hold(file, checkpoint, is_last):\n"
        "    save(file, checkpoint, is_last=is_last)\n"
        "    if not held:\n"
        "        held.append(open(file.path))\n"
        f"        timer = threading.Timer({seconds}, held[0].close); timer.daemon = True; timer.start()\n"
        "File.save = save_and_hold"
    )
    outcome = port(*SMALL, "--checkpoint=run", "--checkpoint_every=2", code=holding)
    assert ("Training goes on" in outcome.err) == (place != "run")
    assert load_checkpoint(Path(place)).step == 6


@on_windows
def test_a_suggested_flag_works_in_cmd(port):
    port(*SMALL, r"--checkpoint=Bob's runs\a")
    advice = port(r"--resume=Bob's runs\a", "--iterations=9", status=1).err
    suggested = re.search(r'--init_from=".*?"', advice)[0]
    line = f" -m lenet_cli {suggested} --iterations=3 --backend=reference --json"
    through_cmd = f"import subprocess, sys\nsys.exit(subprocess.call(sys.executable + {line!r}, shell=True))"
    assert port(code=through_cmd).json["iterations"] == 3
