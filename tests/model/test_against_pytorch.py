"""Layers, losses and optimizers beside PyTorch's. It runs once `make .venv/with-torch` has installed that."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lenet_cli.backends.backend import Backend
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.model.layers import ExactGELU
from lenet_cli.storage.torch_file import to_safetensors
from tests.support.commands import ROOT
from tests.support.conformance import CASES, WITH_PEERS, answers, inputs


@pytest.fixture
def torch():
    """Its import takes seconds, which only the worker that runs these tests should spend."""
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    "name", [name for name, case in WITH_PEERS.items() if not (case.augment or case.edits)]
)
def test_three_steps(torch, name):
    from benchmarks.peer import twin

    case = CASES[name]
    case = replace(case, layers=",".join(word for word in case.layers.split(",") if "dropout" not in word))
    weights, images, labels, chunk = inputs(case)
    net, rule, x = twin(weights).double(), case.optimizer, torch.from_numpy(images).double() / 255
    trained = {key: value for key, value in net.named_parameters() if value.requires_grad}
    kinds = {
        key: "bias" if "bias" in key else "scale" if key.startswith("bn") else "weight" for key in trained
    }
    multipliers = {"weight": 1, "bias": rule.bias_rate, "scale": 1}
    groups = [
        {"params": [tensor], "weight_decay": rule.weight_decay * (rule.decay_all or kinds[key] == "weight")}
        for key, tensor in trained.items()
    ]
    if rule.kind == "sgd":
        optimizer = torch.optim.SGD(
            groups, 1, rule.momentum, weight_decay=rule.weight_decay, nesterov=rule.nesterov
        )
    else:
        kind = torch.optim.Adam if rule.kind == "adam" else torch.optim.AdamW
        optimizer = kind(groups, 1, (rule.beta1, rule.beta2), weight_decay=rule.weight_decay)
    for indices, rate in zip(chunk.indices, chunk.coefficients[:, 0].tolist(), strict=True):
        for group, key in zip(groups, trained, strict=True):
            group["lr"] = rate * multipliers[kinds[key]]
        scores, y, smoothing = net(x[indices]), torch.from_numpy(labels[indices]).long(), case.loss.smoothing
        target = (
            torch.nn.functional.one_hot(y, case.classes).double() * (1 - smoothing) + smoothing / case.classes
        )
        loss = torch.nn.functional.cross_entropy(scores, y, label_smoothing=smoothing)
        if case.loss.kind == "mse":
            loss = torch.nn.functional.mse_loss(scores.softmax(1), target) * case.classes
        optimizer.zero_grad()
        loss.backward()
        if rule.clip_norm:
            torch.nn.utils.clip_grad_norm_(trained.values(), rule.clip_norm)
        optimizer.step()
    ours = answers(Backend(np.float64), case)["scores after training"]
    is_fitted = any(node.layer == ExactGELU() for node in case.model.nodes)
    np.testing.assert_allclose(
        ours, net.eval()(x).detach().numpy(), atol=3e-5 if is_fitted else 1e-6, rtol=1e-6
    )


def test_the_module_in_the_docs_loads_the_export(torch):
    weights, images, _, _ = inputs(CASES["lenet"])
    Path("lenet.safetensors").write_bytes(to_safetensors(weights))
    names = {}
    exec(
        re.search(r"```python\n(import torch.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1],
        names,
    )
    found = names["net"](torch.from_numpy(images) / 255).softmax(1).detach().numpy()
    np.testing.assert_allclose(found, Scorer(weights).probabilities(images), atol=1e-5)
