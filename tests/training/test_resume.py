import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lenet_cli
from lenet_cli.storage import checkpoint as format_
from lenet_cli.storage.checkpoint import load_checkpoint
from lenet_cli.training import steps
from lenet_cli.training.events import Progress
from lenet_cli.training.run import run
from tests.support.commands import (
    COMMAND,
    EVERYTHING,
    ROOT,
    SMALL,
    as_flags,
    files_in,
    finish,
    spawn,
    tiny,
    untimed_log,
    wait_for,
    write_idx,
)


class Cut(Exception):
    pass


def assert_same_bits(first, second):
    first, second = load_checkpoint(Path(first)), load_checkpoint(Path(second))
    assert first.step == second.step and np.array_equal(first.moments, second.moments)
    for name, tensor in first.weights.tensors().items():
        assert np.array_equal(tensor, second.weights.tensors()[name]), name


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_resuming_and_chunking_change_no_bit(backend, monkeypatch):
    flags = EVERYTHING | {"backend": backend, "iterations": 25, "validation": 50, "validate_every": 5}
    run(flags | {"checkpoint": "whole", "log": "whole.csv"})

    def cut(event):
        if isinstance(event, Progress) and event.step == 13:
            raise Cut

    monkeypatch.setattr(steps, "CHUNK_SECONDS", 0)
    with pytest.raises(Cut):
        run(flags | {"checkpoint": "broken", "checkpoint_every": 9, "log": "broken.csv"}, cut)
    assert load_checkpoint(Path("broken")).step == 13
    lenet_cli.train(resume="broken", backend=backend, log="broken.csv")
    assert_same_bits("whole", "broken")
    assert untimed_log("whole.csv") == untimed_log("broken.csv")


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_a_run_survives_a_signal(number, status):
    endless = EVERYTHING | {"backend": "cpu", "threads": 2, "iterations": 1_000_000, "warmup": 0}
    process = spawn(*COMMAND, *as_flags(endless), "--checkpoint=broken", "--checkpoint_every=50")
    wait_for("broken", process)
    process.send_signal(number)
    errors = finish(process, status).err
    step = load_checkpoint(Path("broken")).step
    assert "Traceback" not in errors and step > 0
    assert number == signal.SIGKILL or f"stopped after step {step}; continue with --resume=broken" in errors
    stop_later = {"callback": lambda _: True, "callback_every": step + 60}
    lenet_cli.train(resume="broken", backend="cpu", threads=2, **stop_later)
    assert lenet_cli.train(**endless, checkpoint="whole", **stop_later).iterations == step + 60
    assert_same_bits("whole", "broken")


@pytest.mark.parametrize(
    "flag", ["--learning_rate=0.5", "--preset=fast", "--epochs=3", "--model=mlp", "--random_seed=2"]
)
def test_a_contradiction_is_refused(cli, flag):
    cli(*SMALL, "--checkpoint=run")
    assert cli("--resume=run", flag, status=1).refused("contradict")


def test_the_same_flags_are_no_contradiction(cli):
    first = cli(*SMALL, "--checkpoint=run", "--json").json
    assert cli(*SMALL, "--resume=run", "--json").json["test_errors"] == first["test_errors"]


def test_data_is_found_from_another_folder_and_may_move_but_not_change(cli, monkeypatch):
    shutil.copytree(ROOT / "data" / "tiny", "first")
    monkeypatch.chdir("first")
    cli(*SMALL[1:], "--checkpoint=../run")
    monkeypatch.chdir("..")
    assert cli("--resume=run", "--backend=reference", "--json").json["test_images"] == 200
    Path("first").rename("second")
    cli("--resume=run", "--backend=reference", "--data_dir=second")
    images, labels = tiny()
    images[7, 3, 3] += 1
    write_idx("second", "train", images, labels)
    assert cli("--resume=run", status=1).refused("different data")


def test_damaged_and_foreign_files_are_refused(cli, monkeypatch):
    cli(*SMALL, "--checkpoint=run")
    whole = Path("run").read_bytes()
    versions = {
        whole[: len(whole) // 2]: "cut short",
        whole[:-1] + bytes([whole[-1] ^ 1]): "checksum",
        whole.replace(rb"\"step\": 6", rb"\"step\": 5"): "checksum",
        b"": "no safetensors file",
        b"\x80\x04 a pickle": "no safetensors file",
        safetensors.numpy.save({"weight": np.zeros(3)}): "not a lenet-train checkpoint",
    }
    for content, words in versions.items():
        Path("bad").write_bytes(content)
        assert cli("--resume=bad", status=1).refused("bad", words)
        assert Path("bad").read_bytes() == content
    assert cli("--resume=absent", status=1).refused("absent", "No such file")
    with monkeypatch.context() as future:
        future.setattr(format_, "VERSION", 4)
        cli(*SMALL, "--checkpoint=newer")
    assert cli("--resume=newer", status=1).refused("version 4", "upgrade")


def test_a_checkpoint_of_version_1_resumes(cli):
    shutil.copy(ROOT / "tests" / "fixtures" / "checkpoint_v1.safetensors", "run")
    assert load_checkpoint(Path("run")).step == 20
    expected = json.loads((ROOT / "tests" / "fixtures" / "checkpoint_v1.json").read_text())
    result = lenet_cli.train(resume="run", data_dir=EVERYTHING["data_dir"], backend="reference")
    assert (result.iterations, result.seed) == (40, 5)
    np.testing.assert_allclose(result.network.weights["ip2.bias"], expected["final ip2.bias"], atol=1e-5)


def test_outputs_replace_no_data_and_no_checkpoint_by_accident(cli):
    np.savez("set.npz", x=tiny()[0], y=tiny()[1])
    flags = *SMALL[1:], "--train_images=set.npz"
    cli(*flags, "--checkpoint=run")
    before = files_in(".")
    for outputs in (
        ["--log=set.npz"],
        ["--log=a.png", "--plot=a.png"],
        ["--save_data", "--log=ip1.bin"],
    ):
        assert cli(*flags, *outputs, status=1).refused("choose another name")
    assert cli("--resume=run", "--log=run", "--checkpoint=other", status=1).refused("choose another name")
    assert files_in(".") == before


def test_a_held_out_part_stays_held_out_on_resuming(cli):
    np.savez("set.npz", x=tiny()[0], y=tiny()[1])
    first = cli(*SMALL[1:], "--train_images=set.npz", "--checkpoint=run", "--json").json
    cli("--resume=run", "--backend=reference", "--classify=0")
    assert (
        cli("--resume=run", "--backend=reference", "--classify=-1", "--json").json["test_errors"]
        == first["test_errors"]
    )


def test_a_run_that_a_signal_cut_short_is_no_result():
    def interrupt(event):
        if isinstance(event, Progress):
            signal.raise_signal(signal.SIGTERM)

    flags = {"backend": "reference", "iterations": 5000, "checkpoint": "run"}
    previous = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with pytest.raises(lenet_cli.LenetError, match="stopped the run after step"):
            run(EVERYTHING | flags, interrupt)
    finally:
        signal.signal(signal.SIGTERM, previous)


def test_ctrl_c_during_the_last_steps_does_not_lose_a_network_that_was_to_be_saved():
    def interrupt(status):
        if status.step == 6:
            signal.raise_signal(signal.SIGINT)

    flags = EVERYTHING | {"backend": "reference", "iterations": 6, "save_data": True}
    with pytest.raises(KeyboardInterrupt):
        lenet_cli.train(**flags, callback=interrupt)
    assert load_checkpoint(Path("interrupted.safetensors")).step == 6


def test_a_part_that_was_trained_on_is_not_passed_off_as_held_out(cli):
    np.savez("set.npz", x=tiny()[0], y=tiny()[1])
    for classify in (0, -1):
        cli(
            *SMALL[1:],
            "--train_images=set.npz",
            f"--classify={classify}",
            "--save_data",
            f"--checkpoint=c{classify}",
        )
        outcome = cli("evaluate", "--train_images=set.npz", status=0 if classify else 3)
        assert ("has trained on its images" in outcome.err) == (classify == 0)
    assert cli("--resume=c0", "--classify=-1", status=3).refused("--test_images")
    write_idx("new", "t10k", *tiny("t10k"))
    flags = "--backend=reference", "--test_images=new/t10k-images-idx3-ubyte", "--json"
    assert cli("--resume=c-1", *flags).json["test_images"] == 200


def test_a_pretrained_run_stores_its_true_model(cli):
    cli(*SMALL, "--save_data")
    assert cli(*SMALL, "--pretrained", "--model=lenet", status=1).refused("contradicts")
    cli(*SMALL[:3], "--pretrained", "--preset=fast", "--iterations=2", "--checkpoint=run")
    cli("--resume=run", "--model=dense16,relu", "--preset=fast", "--backend=reference")
