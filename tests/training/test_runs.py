"""--keep_best, --patience, the history of a run, and taking one further."""

import csv
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.api.network import weights_of
from lenet_cli.storage.log_file import read_log
from lenet_cli.training import events
from lenet_cli.training.progress_bar import Bar
from tests.support.commands import ROOT, SMALL, TINY, as_flags, files_in, tiny, untimed_log

# At this rate the validation error jumps about.
JUMPY = {
    "data_dir": str(ROOT / "data" / "tiny"),
    "backend": "reference",
    "random_seed": 1,
    "model": "dense16,bn,relu",
    "init": "he",
    "optimizer": "adam",
    "learning_rate": 0.5,
    "batch_size": 20,
    "iterations": 60,
    "validation": 0.2,
    "validate_every": 4,
}


def validations(result):
    history = result.history
    known = ~np.isnan(history["validation_error"])
    return history["step"][known], history["validation_error"][known]


def assert_same(first, second):
    for name, values in first.network.weights.items():
        assert np.array_equal(values, second.network.weights[name]), name
    for name, values in first.history.items():
        assert name == "seconds" or np.array_equal(values, second.history[name], equal_nan=True), name
    assert (first.iterations, first.validation_error) == (second.iterations, second.validation_error)


def test_a_kernel_far_larger_than_its_input_is_refused(cli):
    assert cli(*SMALL, "--model=conv8x301same", status=1).refused("conv1", "padding")


def test_keep_best_returns_saves_and_tests_the_weights_of_the_lowest_error(cli):
    last = lenet_cli.train(**JUMPY)
    best = lenet_cli.train(**JUMPY, keep_best=True, save_data=True, checkpoint="run")
    steps, errors = validations(best)
    assert best.validation_error == errors.min() < errors[-1] == last.validation_error
    then = lenet_cli.train(**JUMPY | {"iterations": int(steps[errors.argmin()])})
    for network in (best.network, lenet_cli.Network.load("."), lenet_cli.Network.load("run")):
        assert all(np.array_equal(network.weights[name], each) for name, each in then.network.weights.items())
    assert best.test_error == then.test_error


def test_keep_best_keeps_the_weights_that_a_run_starts_from_if_it_finds_none_better():
    start = lenet_cli.train(**JUMPY, keep_best=True)
    flags = JUMPY | {"network": start.network, "keep_best": True, "learning_rate": 30, "iterations": 8}
    whole = lenet_cli.train(**flags)
    assert whole.history["step"][0] == 0 and whole.validation_error == start.validation_error
    assert np.array_equal(whole.network.weights["ip1"], start.network.weights["ip1"])
    lenet_cli.train(**flags, checkpoint="run", callback=lambda now: now.step >= 4)
    assert_same(whole, lenet_cli.train(resume="run", backend="reference"))


def test_python_is_told_how_to_train_on_in_its_own_spelling():
    lenet_cli.train(tiny(), model="dense8", iterations=2, checkpoint="my run", backend="reference")
    with pytest.raises(lenet_cli.LenetError, match='with init_from="my run"') as caught:
        lenet_cli.train(tiny(), resume="my run", iterations=5)
    assert "mnist" not in str(caught.value) and "--" not in str(caught.value)


def test_a_stored_checkpoint_with_a_history_and_best_weights_opens():
    """It is at step 24, and its best is step 20."""
    shutil.copy(ROOT / "tests" / "fixtures" / "best_v1.safetensors", "run")
    images, labels = tiny()
    result = lenet_cli.train((images[:100, 8:20:2, 8:20:2], labels[:100]), resume="run", backend="reference")
    assert result.history["step"].tolist() == list(range(1, 29))
    assert result.history["loss"][[0, -1]] == pytest.approx([2.70517, 0.74045], rel=1e-3)
    assert result.validation_error == 0.45 < result.history["validation_error"][-1]


def test_patience_stops_that_many_validations_after_the_best():
    _, errors = validations(lenet_cli.train(**JUMPY))
    count = next(n for n in range(1, len(errors)) if errors[:n].argmin() == n - 3)
    result = lenet_cli.train(**JUMPY, patience=2)
    assert (result.iterations, result.validation_error) == (4 * count, errors[count - 3])


@pytest.mark.parametrize("more", [{}, {"ema": 0.5}, {"patience": 3}])
def test_the_best_the_patience_and_the_history_survive_resuming(more):
    flags = JUMPY | more | {"keep_best": True}
    whole = lenet_cli.train(**flags, log="whole.csv")
    for stop in (4, 22, 60):
        run = {"checkpoint": f"run{stop}", "checkpoint_every": stop}
        lenet_cli.train(**flags, **run, callback=lambda now, stop=stop: now.step >= stop)
        assert_same(whole, lenet_cli.train(resume=f"run{stop}", backend="reference", log="resumed.csv"))
        assert untimed_log("resumed.csv") == untimed_log("whole.csv")


@pytest.mark.parametrize(
    "flags",
    [
        JUMPY | {"preset": "original", "keep_best": True},
        JUMPY | {"preset": "original", "patience": 2},
        {"init_from": "base", "freeze": "all", "ridge": True, "backend": "reference", "random_seed": 1},
    ],
    ids=["the best weights", "the early stop", "the ridge solution"],
)
def test_the_test_set_never_chooses(flags):
    """Test sets that would favour different networks get the same one."""
    lenet_cli.train(**JUMPY | {"iterations": 1, "learning_rate": 0.01}).network.save("base")
    flags = {name: value for name, value in flags.items() if name not in ("data_dir", "validation")}
    images, labels = tiny("t10k")
    first, *others = (
        lenet_cli.train(tiny(), test, **flags)
        for test in [(images, labels), (images, (labels + 1) % 10), (images[:50, ::-1], labels[:50])]
    )
    for other in others:
        assert_same(first, other)
        assert other.test_error > first.test_error


@pytest.mark.parametrize("flag", ["--keep_best", "--patience=2"])
def test_a_flag_that_chooses_weights_holds_out_a_validation_set(cli, flag):
    said = cli(*SMALL, flag, "--validate_every=2").err
    assert "Validation data: 50 images" in said and "Keeping the weights of step" in said


def test_validation_takes_a_share(cli):
    assert "Validation data: 50 images" in cli(*as_flags(JUMPY), "--validation=0.1", "--iterations=1").err
    assert "Validation data: 1 images" in cli(*as_flags(JUMPY), "--validation=1", "--iterations=1").err
    assert cli(TINY, "--validation=1.5", status=1).refused("whole number")


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_the_history_holds_the_errors_and_losses_of_the_weights(backend):
    images, labels = tiny()
    flags = {"model": "dense16,relu", "init": "he", "backend": backend, "random_seed": 1, "classify": 0}
    flags |= {"preset": "original"}
    network = lenet_cli.train(tiny(), iterations=30, validation=100, **flags).network
    still = {"learning_rate": 0, "iterations": 4, "batch_size": 100, "log": "log.csv"}
    history = lenet_cli.train(tiny(), network=network, validation=100, **still, **flags).history
    rows = network.probabilities(images) ** weights_of(network).metadata.temperature
    rows /= rows.sum(axis=1, keepdims=True)
    # An epoch and the validation together cover every image once.
    errors = [*history["training_error"], history["validation_error"][-1]]
    assert np.mean(errors) == pytest.approx(np.mean(rows.argmax(axis=1) != labels))
    losses = [*history["loss"], history["validation_loss"][-1]]
    assert np.mean(losses) == pytest.approx(-np.log(rows[np.arange(500), labels]).mean(), rel=1e-5)
    header, *cells = csv.reader(Path("log.csv").read_text().splitlines())
    assert header == [*history]
    assert ",".join(header) == "step,loss,rate,validation_error,training_error,validation_loss,epoch,seconds"
    assert (cells[0][3], cells[0][5], float(cells[3][5])) == ("", "", pytest.approx(losses[-1], rel=1e-5))


@pytest.fixture
def ctrl_c():
    """A job in a shell's background starts with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_keeps_a_run_that_was_to_save_and_replaces_nothing(cli, caplog, ctrl_c):
    whole = lenet_cli.train(**JUMPY)
    Path("my weights").mkdir()
    Path("my weights/interrupted.safetensors").write_text("mine")

    def interrupt(now):
        if now.step >= 8:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lenet_cli.train(**JUMPY, save_data=True, weights_dir="my weights", callback=interrupt)
    left = files_in("my weights")
    assert left.pop("interrupted.safetensors") == b"mine" and list(left) == ["interrupted-2.safetensors"]
    rescued = "my weights/interrupted-2.safetensors"
    assert f'continue with train(resume="{rescued}", save_data=True, weights_dir="my weights")' in caplog.text
    cli(f"--resume={rescued}", "--save_data", "--weights_dir=my weights", "--backend=reference")
    assert np.array_equal(lenet_cli.Network.load("my weights").weights["ip1"], whole.network.weights["ip1"])
    with pytest.raises(KeyboardInterrupt):
        lenet_cli.train(**JUMPY, callback=interrupt)
    assert not files_in(".")


@pytest.mark.parametrize(("longer", "steps"), [("--epochs=3", 3 * 15), ("--iterations=12", 12)])
def test_a_resumed_run_that_is_asked_for_more_names_the_flag_that_trains_on(cli, longer, steps):
    cli(*SMALL[:-1], "--epochs=5", "--learning_rate=0.1", "--checkpoint=my run", "--log=first.csv")
    before = files_in(".")
    assert cli("--resume=my run", longer, status=1).refused("has --epochs=5", "--init_from='my run'")
    result = cli("--init_from=my run", longer, "--backend=reference", "--log=second.csv", "--json").json
    assert (result["iterations"], result["test_images"]) == (steps, 200)
    assert files_in(".").items() >= before.items()
    assert read_log(Path("second.csv"))[0, 1] < read_log(Path("first.csv"))[0, 1]


def test_json_has_the_model_the_flags_and_the_time(cli):
    result = cli(*as_flags(JUMPY), "--preset=fast", "--json").json
    assert (result["model"], result["flags"]["beta1"]) == (JUMPY["model"], 0.85)
    assert result["seconds"] > 60 * result["iteration_ms"] / 1000
    again = lenet_cli.train(**result["flags"])
    assert (again.test_error, again.validation_error) == (result["test_error"], result["validation_error"])


def test_plot_lays_runs_over_each_other(cli, monkeypatch):
    from matplotlib.figure import Figure

    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: figures.append(self) or save(self, *a, **k))
    history = lenet_cli.train(**JUMPY, log="_a$b$.csv").history
    Path("old.csv").write_text("step,loss,rate,validation_error\n1,2.5,0.1,\n2,2,0.1,0.5\n")
    cli("plot", "_a$b$.csv", "old.csv", "--output=runs.png")
    assert Path("runs.png").read_bytes().startswith(b"\x89PNG")
    loss, error, _ = figures[0].axes
    assert loss.lines[0].get_ydata() == pytest.approx(history["loss"], rel=1e-5)
    assert (loss.lines[2].get_ydata().tolist(), error.lines[3].get_ydata().tolist()) == ([2.5, 2], [50])
    assert [each.get_text() for each in figures[0].legends[0].texts][:2] == [r" _a\$b\$.csv", " old.csv"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffstep,loss,rate\r\n1,2.5,0.1\r\n2,2,0.1\r\n".encode(),
        "My run\n\nRate;Step;Loss\n0,1;2;2\n0,1;1;2,5\n;;\n".encode("utf-16"),
        b',"step","loss","rate"\n0,1.0,2.5,1e-1\n1,2.0,2.0,1e-1\n',
    ],
)
def test_a_log_is_read_as_spreadsheets_save_it(content):
    Path("log.csv").write_bytes(content)
    assert read_log(Path("log.csv"))[:, :3].tolist() == [[1, 2.5, 0.1], [2, 2, 0.1]]


def test_a_header_may_be_in_words():
    Path("log.csv").write_text("Step,Loss,Training Error\n1,2,0.5\n")
    assert read_log(Path("log.csv"))[0, 4] == 0.5


@pytest.mark.parametrize(
    ("content", "words"),
    [("a,b\n1,2\n", "no columns named"), ("step,loss\n1,x\n", "row 2 has 'x'"), ("step,loss\n", "no steps")],
)
def test_plot_refuses_what_is_no_log(cli, content, words):
    Path("log.csv").write_text(content)
    assert cli("plot", "log.csv", "--output=runs.png", status=1).refused("log.csv", words)
    assert cli("plot", "absent.csv", "--output=runs.png", status=1).refused("absent.csv")
    assert cli("plot", "log.csv", status=1).refused("--output")


def test_the_bar_is_still_a_bar_at_80_columns(capsys):
    bar = Bar(stays=True)
    bar.show(events.Training(0, 46_850, 937))
    bar._bar.ncols = 79
    losses = np.full(11_000, 0.5)
    bar.show(events.Progress(11_000, losses, losses, losses, 123_456, 0.1234, 0.6))
    bar.close()
    epoch, drawn, rest = capsys.readouterr().err.split("\r")[-1].split("|")
    assert epoch == "Epoch 12/50 " and len(drawn) >= 20 and rest.endswith("validation 12.34%\n")


@pytest.mark.parametrize(
    ("word", "meant"),
    [("--seed=1", "--random_seed?"), ("--lr=0.1", "--learning_rate?"), ("evalute", "evaluate?")],
)
def test_suggestions(cli, word, meant):
    assert cli(word, status=1).refused(f"did you mean {meant}")
