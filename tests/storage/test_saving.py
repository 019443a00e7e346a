"""Nothing that took work is lost: not to a kill, a second saver, a closed pipe or a careless name."""

import os
import shutil
import signal
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli import LenetError, Network
from lenet_cli.storage.checkpoint import load_checkpoint
from tests.data.samples import csv_text, table, write, write_folders
from tests.support.commands import (
    COMMAND,
    PLAIN,
    SMALL,
    TINY,
    files_in,
    finish,
    run_program,
    spawn,
    tiny,
    wait_for,
)

FEW = tuple(each[:40] for each in tiny())


def network(model, seed):
    return lenet_cli.train(FEW, model=model, random_seed=seed, iterations=1, backend="reference").network


def same(first, second):
    return first.weights.keys() == second.weights.keys() and all(
        np.array_equal(first.weights[name], tensor) for name, tensor in second.weights.items()
    )


@pytest.mark.parametrize("model", ["dense4,bn", "conv2x3"])
def test_a_kill_at_any_moment_leaves_one_whole_network(model, monkeypatch):
    old, new, states = network("dense4,bn", 1), network(model, 2), []
    old.save("net")

    def before(real):
        def step(*arguments, **keywords):
            states.append(shutil.copytree("net", f"killed/{len(states)}"))  # what a kill would leave
            return real(*arguments, **keywords)

        return step

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, before(getattr(os, name)))
        new.save("net")
    found = [Network.load(state) for state in states]
    are_new = [same(each, new) for each in found]
    assert all(is_new or same(each, old) for each, is_new in zip(found, are_new, strict=True))
    assert are_new == sorted(are_new) and 3 < sum(are_new) < len(states) - 3
    for state in states:
        new.save(state)
        assert files_in(state) == files_in("net")


def test_savers_and_a_reader_at_once():
    networks = [network("dense4,bn", seed) for seed in (1, 2)]
    networks[0].save("net")
    savers = [threading.Thread(target=lambda n=n: [n.save("net") for _ in range(15)]) for n in networks]
    for saver in savers:
        saver.start()
    loaded = [Network.load("net") for _ in range(30)]
    for saver in savers:
        saver.join()
    assert all(any(same(each, one) for one in networks) for each in [*loaded, Network.load("net")])


def test_stale_files_go_and_modes_and_other_files_stay(cli):
    cli(*PLAIN, "--iterations=1", "--classify=0", "--save_data", "--log=log.csv")
    Path("model.json").unlink()  # as lenet.cu leaves them
    write("firmware.bin", "mine")
    for name in ("ip1.bin", "log.csv"):
        Path(name).chmod(0o600)
    cli(*SMALL, "--model=dense4,bn", "--save_data")
    cli(*SMALL, "--save_data", "--log=log.csv")
    assert sorted(path.name for path in Path().glob("*.bin")) == [
        "firmware.bin",
        "ip1.bias.bin",
        "ip1.bin",
        "ip2.bias.bin",
        "ip2.bin",
    ]
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("ip1.bin", "log.csv")] == [0o600] * 2


def test_saving_over_links_leaves_the_network_that_they_lead_to(cli):
    cli(*SMALL, "--save_data", "--weights_dir=good", "--checkpoint=good/run")
    before = files_in("good")
    Path("links").mkdir()
    for name in before:
        Path("links", name).symlink_to(f"../good/{name}")
    again = "--random_seed=2", "--save_data", "--weights_dir=links", "--checkpoint=links/run"
    cli(*SMALL, *again)
    assert files_in("good") == before and not same(Network.load("links"), Network.load("good"))
    assert same(Network.load("links/.replaced/network-1"), Network.load("good"))


def test_a_file_that_was_replaced_by_hand_loads():
    network("dense4", 1).save(".")
    np.arange(10, dtype="<f4").tofile("ip2.bias.bin")
    assert Network.load(".").weights["ip2.bias"].tolist() == list(range(10))


def test_files_under_other_names_are_listed_beside_the_names_they_need(cli):
    for name in ("conv1", "conv2", "dense1", "dense2"):
        write(f"net/{name}.bin", "")
    assert cli("evaluate", "--weights_dir=net", TINY, status=1).refused(
        "dense1.bin, dense2.bin", "ip1.bin, ip1.bias.bin"
    )


def test_nan_is_never_saved():
    trained = network("dense4", 1)
    trained.save(".")
    before = files_in(".")
    trained.weights["ip2"][3, 1] = np.nan
    with pytest.raises(LenetError, match="ip2 holds NaN"):
        trained.save(".")
    assert files_in(".") == before


def test_what_is_replaced_is_kept(cli):
    outputs = "--save_data", "--checkpoint=run", "--log=log.csv"
    cli(*SMALL, *outputs)
    first = files_in(".")
    assert "kept" not in cli(*SMALL, "--save_data").err and not Path(".replaced").exists()
    remarks = cli(*SMALL, *outputs, "--model=dense3,bn", "--checkpoint_every=2").err
    assert remarks.count("is kept in .replaced/") == 3
    kept = (files_in(f".replaced/{name}-1") for name in ("network", "run", "log.csv"))
    assert next(kept) | next(kept) | next(kept) == first


def test_twenty_runs_in_one_folder_leave_twenty_networks_and_one_copy_of_the_frozen_layer(
    monkeypatch, caplog
):
    flags = {"iterations": 1, "backend": "reference", "save_data": True}
    networks = [lenet_cli.train(FEW, model="dense8,relu", **flags).network]
    for seed in range(19):
        more = {"network": Network.load("."), "freeze": "ip1", "preset": "finetune", "random_seed": seed}
        networks.append(lenet_cli.train(FEW, **more, **flags).network)
    folders = [*(f".replaced/network-{number}" for number in range(1, 20)), "."]
    assert all(same(Network.load(folder), each) for folder, each in zip(folders, networks, strict=True))
    assert len({path.stat().st_ino for path in Path(".replaced").glob("*/ip1.bin")}) == 1
    assert "now takes" not in caplog.text

    # Saving into one copy changes no other, though they share files.
    monkeypatch.setattr("lenet_cli.storage.replaced.MUCH_BYTES", 10_000)
    network("dense8,relu", 5).save(folders[3])
    assert same(Network.load(folders[4]), networks[4]) and "now takes" in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "export out.onnx",
        "export out.safetensors",
        "evaluate --mistakes=out.csv",
        "evaluate --plot=out.png",
        "predict digit.npy --output=out.csv",
        "plot log.csv --output=out.png",
    ],
)
def test_every_command_keeps_what_it_replaces(cli, command):
    cli(*SMALL, "--save_data", "--log=log.csv")
    np.save("digit.npy", tiny()[0][0])
    name = "out" + Path(command).suffix
    write(name, "mine")
    cli(*command.split())
    assert files_in(f".replaced/{name}-1") == {name: b"mine"} and Path(name).read_bytes() != b"mine"


def test_only_an_export_of_ours_is_replaced_by_another(cli):
    cli(*SMALL, "--save_data")
    write("board.h", "/* for lenet-train's network */")
    assert cli("export", "board.h", status=1).refused("board.h was not written by")
    with pytest.raises(LenetError, match="not written by"):
        Network.load(".").export("board.h")
    cli("export", "net.h")
    cli("export", "net.h", "--int8")


def test_two_runs_at_once_lose_neither_network():
    flags = {"model": "dense4", "iterations": 4, "backend": "reference", "save_data": True}
    flags |= {"checkpoint": "run", "checkpoint_every": 1}
    others = []
    last = lenet_cli.train(
        tiny(),
        **flags,
        callback=lambda now: now.step == 3 and others.append(lenet_cli.train(tiny(), **flags)),
    )
    assert same(Network.load("."), last.network) and same(Network.load("run"), last.network)
    for place in (".replaced/network-1", ".replaced/run-2/run"):
        assert same(Network.load(place), others[0].network)


@pytest.mark.parametrize(
    "command",
    [
        "--log=ip1.bin",
        "--log=net/model.json",
        "--checkpoint=net/model.seen",
        "--log=alias.csv",
        "--data_dir=set --plot=set/5/0.png",
        "--data_dir=set.zip --log=set.zip",
        "--data_dir=set --classify=0 --test_images=bad.csv --log=bad.csv",
        "--flagfile=flags --log=flags",
        "--class_names=names --log=names",
        "evaluate --test_images=set --plot=set/5/0.png",
        "predict bad.csv set/5/0.png --output=bad.csv",
        "predict set --output=set/5/0.png",
        "predict set --output=model.seen",
        "export names.h --data_dir=set --class_names=names.h",
    ],
)
def test_no_output_replaces_an_input_or_a_network(cli, command):
    cli(*SMALL, "--save_data")
    write_folders("set")
    shutil.make_archive("set", "zip", "set")
    write("set/test.csv", csv_text(row[1:] for row in table()))
    Path("alias.csv").symlink_to("ip1.bin")
    for name, text in (
        ("bad.csv", "?"),
        ("flags", "--shuffle"),
        *((n, "\n".join("abcdefghij")) for n in ("names", "names.h")),
    ):
        write(name, text)
    before = files_in("."), files_in("set/5")
    run = (*SMALL, "--batch_size=4") if command.startswith("--") else ()
    assert cli(*run, *command.split(), status=1).refused("choose another name")
    assert (files_in("."), files_in("set/5")) == before


@pytest.mark.parametrize(("output", "status"), [("pipe", 0), ("/dev/full", 1)])
def test_a_run_outlives_its_standard_output(output, status):
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("wb") as full:
        stdout = writer if output == "pipe" else full
        outcome = run_program(*COMMAND, *SMALL, "--save_data", stdout=stdout, status=status)
    os.close(writer)
    assert "Traceback" not in outcome.err and Network.load(".")


@pytest.mark.parametrize(("prefix", "status"), [([], 129), (["nohup"], 0)])
def test_a_hangup_stops_a_run_as_sigterm_does(prefix, status):
    command = [*prefix, *COMMAND, *SMALL, "--iterations=800", "--checkpoint=run", "--checkpoint_every=20"]
    command += ["--threads=1"]
    listens = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # noqa: E731
    process = spawn(*command, preexec_fn=listens)
    wait_for("run", process)
    process.send_signal(signal.SIGHUP)
    errors, step = finish(process, status).err, load_checkpoint(Path("run")).step
    assert f"stopped after step {step}; continue with --resume=run" in errors if status else step == 800


def test_a_history_beside_a_new_checkpoint_is_kept_with_the_old_one(cli):
    for name in ("run", "run.history"):
        Path(name).write_text(name)
    cli(*SMALL, "--checkpoint=run")
    kept = {path.name: path.read_text() for path in Path(".replaced").glob("*/*")}
    assert kept == {"run": "run", "run.history": "run.history"}


def test_answers_never_replace_the_labels_beside_the_pictures(cli):
    cli(*SMALL, "--save_data")
    write_folders("set")
    Path("set/labels.csv").write_text("file,label")
    assert cli("predict", "set", "--output=set/labels.csv", status=1).refused("also a file to read")
    for _ in range(2):
        cli("predict", "set/0", "--output=set/0/answers.txt")


def test_the_file_that_takes_standard_output_is_no_output():
    with Path("all.txt").open("w") as file:
        outcome = run_program(*COMMAND, *SMALL, "--log=all.txt", stdout=file, status=1)
    assert outcome.refused("where this command prints")
