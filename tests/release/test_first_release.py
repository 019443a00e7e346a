"""Whatever a script could rely on in release 0.1.0 still holds. Fields and flags may only be added."""

import inspect
import json

import pytest

import lenet_cli
from tests.release import scenarios

RECORDED = json.loads(scenarios.RECORDING.read_text())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
        scenarios.write_inputs()
    return folder


def assert_includes(now, then):
    if isinstance(then, dict):
        for name, value in then.items():
            assert_includes(now[name], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_includes(*pair)
    else:
        assert now == (pytest.approx(then, abs=1e-5) if isinstance(then, float) else then)


@pytest.mark.parametrize("flags", scenarios.DATA)
def test_data_flags_mean_the_same_images_classes_and_result(flags, inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    assert_includes(scenarios.train(flags), RECORDED[flags])


@pytest.mark.parametrize("command", scenarios.USES)
def test_its_networks_and_its_refusals(command, inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    assert_includes(scenarios.use(command), RECORDED[command])


@pytest.mark.parametrize("command", ["train", "evaluate", "predict", "export", "info", "check"])
def test_no_flag_is_lost(command):
    assert_includes(scenarios.flags_of(command), RECORDED[command])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("train", "training test flags"),
        ("LenetError", "message exit_code"),
        (
            "Result",
            "network backend seed iterations iteration_ms test_errors test_images test_error "
            "validation_error",
        ),
        ("Network.load", "path"),
        ("Network.save", "self folder"),
        ("Network.probabilities", "self images backend"),
        ("Network.gradients", "self images labels backend"),
    ],
)
def test_the_api_keeps_its_parameters(name, parameters):
    target = lenet_cli
    for part in name.split("."):
        target = getattr(target, part)
    now = [each for each in inspect.signature(target).parameters if each in parameters.split()]
    assert now == parameters.split()
