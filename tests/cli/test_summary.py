"""What a run prints: lenet.cu's lines for its job, and otherwise nothing false or idle."""

import re

import numpy as np
import pytest

from tests.data.samples import encoded, write
from tests.support.commands import PLAIN, SMALL, tiny


def test_a_run_gives_its_data_model_recipe_and_length_and_then_its_interval_and_folder(cli):
    np.savez("set.npz", x=tiny()[0], y=tiny()[1])
    flags = "--data_dir=set.npz", "--model=dense4", "--epochs=2", "--backend=reference"
    outcome = cli(*flags, "--save_data", "--weights_dir=net")
    assert re.fullmatch(
        r"Iteration time: \S+ ms\nClassification result: \S+ error \(used 100 images\)\n", outcome.out
    )
    lines = [
        "Training data: 400 images of 28x28",
        "Model: dense4, with 3,190 parameters",
        "Recipe: --preset=small, since 500 images",
        "Training: 24 steps of 32 images, or 2 epochs, with adamw",
        "95% interval: ",
        "The network was saved in net\n",
    ]
    places = [outcome.err.index(line) for line in lines]
    assert places == sorted(places)


def test_a_run_that_takes_no_steps_prints_only_its_result(cli):
    cli(*SMALL, "--save_data", "--weights_dir=net")
    for flags in (
        ("--init_from=net", "--freeze=all"),
        ("--pretrained", "--weights_dir=net", "--iterations=0"),
    ):
        outcome = cli(*PLAIN, *flags)
        assert re.fullmatch(r"Classification result: \S+ error \(used 200 images\)\n", outcome.out)
        assert "0 steps" not in outcome.err


@pytest.mark.parametrize(
    ("flag", "is_original"),
    [("--lr_gamma=0.1", True), ("--model=lenet", True), ("--momentum=0", True), ("--momentum=0.5", False)],
)
def test_only_a_job_that_lenet_cu_could_do_prints_its_lines(cli, flag, is_original):
    outcome = cli(*PLAIN, "--iterations=1", "--batch_size=2", "--classify=2", flag)
    assert outcome.out.startswith("Reading input data\n") == is_original


def test_predict_and_evaluate_do_not_speak_of_a_missing_gpu(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("lenet_cli.evaluation.scoring.FEW_FLOPS", 0)
    assert "GPU" in cli(*SMALL, "--backend=auto", "--save_data").err
    write("digit.png", encoded(tiny()[0][0]))
    for outcome in (cli("predict", "digit.png"), cli("evaluate")):
        assert "GPU" not in outcome.err
