import errno
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.backends import backend
from lenet_cli.backends.cuda import probe
from lenet_cli.cli.main import COMMANDS
from tests.support.commands import (
    COMMAND,
    PLAIN,
    ROOT,
    SMALL,
    TINY,
    files_in,
    finish,
    run_program,
    spawn,
    tiny,
    write_idx,
)

LENET = (*PLAIN, "--iterations=1", "--batch_size=4", "--classify=5")


def test_the_lines_of_the_original(cli):
    assert re.fullmatch(
        r"Reading input data\nDone. Training dataset size: 500, Test dataset size: 200\n"
        r"Batch size: 4, iterations: 1\nPreparing dataset\nTraining\.\.\.\nIteration time: \d+\.\d{6} ms\n"
        r"Saving data to file\nClassification result: \d+\.\d\d% error \(used 5 images\)\n",
        cli(*LENET, "--save_data").out,
    )


def test_json_is_all_that_is_printed_and_quiet_is_quiet(cli):
    outcome = cli(*SMALL, "--iterations=100", "--json", "--quiet")
    result = outcome.json
    assert (result["backend"], result["seed"], result["iterations"], outcome.err) == ("reference", 1, 100, "")
    assert (
        result["test_error"] == result["test_errors"] / result["test_images"] and result["iteration_ms"] > 0
    )


def test_a_random_seed_is_told_and_repeats_the_run(cli):
    seed = re.search(r"Seed: (\d+)", cli(*SMALL, "--random_seed=-1", "--save_data", "--weights_dir=a").err)[1]
    cli(*SMALL, f"--random_seed={seed}", "--save_data", "--weights_dir=b")
    assert files_in("a") == files_in("b")


def test_each_part_needs_only_its_own_files(cli):
    write_idx("train", "train", *tiny())
    write_idx("test", "t10k", *tiny("t10k"))
    assert cli(*SMALL, "--data_dir=train", status=3).refused("--classify=0")
    assert "Classification" not in cli(*SMALL, "--data_dir=train", "--classify=0", "--save_data").out
    outcome = cli(*PLAIN, "--data_dir=test", "--pretrained", "--iterations=0", "--classify=999")
    assert "Iteration time" not in outcome.out and "used 200 images" in outcome.out
    assert "using all 200" in outcome.err
    lines = cli(*PLAIN, "--iterations=0").out
    assert "Training dataset size: 500," in lines and "Iteration time: 0.000000 ms" in lines


def test_bare_files_load_as_lenet_with_their_own_class_count(cli):
    images, labels = tiny()
    write_idx("data", "train", images[:, :27, :26], labels + 3)
    write_idx("data", "t10k", images[:9, :27, :26], labels[:9])
    cli(*LENET, "--data_dir=data", "--save_data")
    assert Path("ip2.bias.bin").stat().st_size == 4 * 13
    Path("model.json").unlink()
    Path("model.seen").unlink()
    before = files_in(".")
    cli(*LENET, "--data_dir=data", "--pretrained", "--iterations=0", "--save_data")
    assert before.items() < files_in(".").items()
    assert cli(*LENET, "--pretrained", status=1).refused("28x28", "27x26")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), ["No such file"]),
        (lambda path: path.write_bytes(bytes(196)), ["196 bytes", "needs 200"]),
        (lambda path: path.write_bytes(bytes(204)), ["204 bytes", "needs 200"]),
        (lambda path: np.full(50, np.nan, "<f4").tofile(path), ["NaN"]),
    ],
)
def test_bad_weight_files_are_refused_and_left_alone(cli, damage, words):
    cli(*LENET, "--save_data")
    damage(Path("conv2.bias.bin"))
    before = files_in(".")
    assert cli(*LENET, "--pretrained", "--save_data", status=1).refused("conv2.bias.bin", *words)
    assert files_in(".") == before


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--batch_size=501"], 1, "--batch_size=500"),
        (["--validation=500"], 1, "--validation"),
        (["--epochs=1"], 1, "leave one out"),
        (["--train_images=absent"], 1, "absent"),
        (["--model=dense2000000,dense10"], 1, "too large for memory"),
        (["--optimizer=lion"], 1, "sgd, adam, adamw"),
        (["--gpu=0"], 1, "contradict"),
        (["--plot=curves.pdf"], 1, ".png"),
        (["--save_data", "--weights_dir=taken/weights"], 2, "taken"),
        (["--checkpoint=."], 2, "it is a folder"),
        (["--test_images=taken"], 3, "taken"),
        (["--backend=auto", "--gpu=99"], 4, ""),
    ],
)
def test_refusals_come_before_training(cli, flags, status, words, monkeypatch):
    monkeypatch.setattr(backend, "available_host_bytes", lambda: 8 << 30)
    Path("taken").touch()
    outcome = cli(*SMALL, *flags, status=status)
    assert outcome.refused(words) and "Training..." not in outcome.out


def test_a_batch_beyond_memory_is_refused(cli, monkeypatch):
    monkeypatch.setattr(backend, "available_host_bytes", lambda: 50 << 20)
    assert cli(*PLAIN, "--batch_size=500", status=1).refused("--batch_size", "does not fit in memory")


def test_auto_says_how_to_use_a_card_that_lacks_the_extra(cli, monkeypatch):
    monkeypatch.setattr(probe, "_query", lambda _: "575.57.08, 9.0")
    monkeypatch.setitem(sys.modules, "cupy", None)
    outcome = cli(TINY, "--iterations=0", "--classify=0", "--json")
    assert outcome.json["backend"] == "cpu" and re.search(r"using the CPU.*pip install", outcome.err)
    assert cli(*SMALL, "--backend=cuda", status=4).refused("pip install")


def test_auto_keeps_plain_code_on_the_cpu_and_says_why(cli, monkeypatch):
    monkeypatch.setattr(probe, "_query", lambda _: "580.65.06, 9.0")
    monkeypatch.setitem(sys.modules, "cupy", None)
    outcome = cli(TINY, "--model=lstm4", "--iterations=0", "--classify=0", "--json")
    assert outcome.json["backend"] == "cpu" and "lstm1 has no GPU op" in outcome.err
    assert "CuPy" not in outcome.err


@pytest.mark.parametrize("name", ["reference", "cpu"])
@pytest.mark.parametrize("rate", ["1e6", "1e300"])
def test_a_diverged_run_keeps_the_old_files(cli, name, rate):
    cli(*LENET, "--save_data", "--checkpoint=run")
    before = files_in(".")
    flags = (
        "--iterations=99",
        f"--learning_rate={rate}",
        f"--backend={name}",
        "--save_data",
        "--checkpoint=run",
    )
    assert cli(*LENET, *flags, status=5).refused("diverged", "--learning_rate")
    assert files_in(".") == before


@pytest.mark.parametrize(("flag", "successes"), [("--save_data", 3), ("--checkpoint=run", 0)])
def test_a_full_disk_keeps_the_old_files(cli, monkeypatch, flag, successes):
    cli(*SMALL, flag)
    before, allowed = files_in("."), iter(range(successes))

    def fill_up(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    assert cli(*SMALL, flag, "--random_seed=2", status=2).refused("No space left")
    assert files_in(".") == before


@pytest.mark.parametrize(
    ("flags", "may_leave"), [([], set()), (["--save_data"], {"interrupted.safetensors"})]
)
def test_ctrl_c_is_exit_130_without_a_traceback(flags, may_leave):
    command = [*COMMAND, TINY, "--backend=cpu", "--iterations=10000000", *flags]
    process = spawn(*command)
    assert "Training...\n" in iter(process.stdout.readline, "")
    process.send_signal(signal.SIGINT)
    assert finish(process, status=130).err.splitlines()[-1] == "error: interrupted"
    assert files_in(".").keys() <= may_leave  # the signal may come before the first step


def test_help_imports_nothing_heavy():
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "-h"]
    outcome = run_program(*command)
    assert "Examples:" in outcome.out and "numpy" not in outcome.err


def test_version(cli):
    assert cli("--version").out == f"lenet-train {lenet_cli.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag_is_documented(cli, command):
    manual = (ROOT / "docs" / "flags.md").read_text()
    flags = re.findall(r"^  (--\w+)", cli(command, "--help").out, re.MULTILINE)
    assert flags and f"`{command}" in manual
    assert [flag for flag in flags if not re.search(rf"`{flag}\b", manual)] == []


def test_help_starts_with_ten_flags_and_repeats_none(cli):
    text = cli("--help").out
    flags = re.findall(r"(?m)^  (--\w+)", text)
    assert (
        text.split("\n\n")[2].count("\n  --") == 10
        and flags[0] == "--data_dir"
        and len(flags) == len({*flags})
    )


def test_other_peoples_files_are_not_replaced(cli):
    Path("model.json").write_text('{"modelTopology": {}}')
    Path("train.py").write_text("keep me")
    before = files_in(".")
    assert cli(*SMALL, "--save_data", status=1).refused("model.json", "not written by")
    assert cli(*SMALL, "--checkpoint=train.py", status=1).refused("not written by")
    assert files_in(".") == before


def test_divergence_on_the_last_step_saves_nothing(cli):
    assert cli(*SMALL, "--iterations=1", "--learning_rate=1e25", "--save_data", status=5).refused("diverged")
    assert files_in(".") == {}


def test_weights_that_overflow_give_no_answers(cli):
    cli(*SMALL, "--save_data")
    for name in ("ip1.bin", "ip2.bin"):
        (np.fromfile(name, "<f4") * np.float32(1e30)).tofile(name)
    assert cli("evaluate", TINY, "--json", status=5).refused("overflow")


def test_a_closed_standard_error_does_not_spoil_the_json():
    assert run_program("sh", "-c", '"$@" 2>&-', "sh", *COMMAND, *SMALL, "--json").json["iterations"] == 6
