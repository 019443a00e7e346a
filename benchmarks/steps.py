"""Training steps, ours and PyTorch's, as callables that time one step."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.data.formats.stored import Stored
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.training.setup import set_up
from lenet_cli.training.steps import StepRunner

ROOT = Path(__file__).parent.parent
COMMAND = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "lenet_cli"]
ADAMW = {"optimizer": "adamw", "init": "fan_in", "learning_rate": 1e-3, "weight_decay": 0.05}
IN_A_ROUND = {"lenet": 80, "cifar": 8, "cifar_best": 3}  # steps
SMALL_RESNET = "conv16x3same,bn,relu,res16,res32s2,res64s2,gap"


@functools.cache
def mnist():
    plan = set_up({"dataset": "mnist"}, Ranks())
    return {"train": Stored(plan.training.images, plan.training.labels)}


def plan_for(data=None, **flags):
    return set_up({"random_seed": 1, "preset": "original", **flags}, Ranks(), data or mnist())


def named_plan(name, **flags):
    """Of a model on MNIST; or of a CIFAR preset or `resnet` on noise, where no op of theirs saves work."""
    if name not in ("cifar", "cifar_best", "resnet"):
        return plan_for(**{"model": name} | flags)
    random = np.random.default_rng(0)
    training = Stored(random.integers(0, 256, (5000, 3, 32, 32), np.uint8), random.integers(0, 10, 5000))
    own = {"model": SMALL_RESNET, "batch_size": 100, **ADAMW} if name == "resnet" else {"preset": name}
    return plan_for({"train": training}, **own | flags)


def precisions():
    """Those that this processor runs."""
    return dict.fromkeys(["float32", CpuBackend(1, precision="mixed").precision])


def in_precision(weights, precision):
    return replace(weights, metadata=replace(weights.metadata, precision=precision))


def trainer(plan, threads):
    return StepRunner(plan, CpuBackend(threads, precision=plan.config.precision), Ranks())


def to_the_end(trainer):
    while trainer.step < trainer.plan.iterations:
        trainer.take_steps(trainer.plan.iterations)


def ours(plan, steps, threads):
    """The whole trainer, with its sampling and its checks. The weights carry over from round to round."""
    made = trainer(replace(plan, iterations=steps), threads)

    def run():
        made.step, start = 0, time.perf_counter()
        to_the_end(made)
        return (time.perf_counter() - start) / steps

    return run


def pytorch(plan, steps, compiled, autocast=False):
    """Channels-last, a fused optimizer, and batches that are sliced and scaled beforehand."""
    import torch

    from benchmarks.peer import twin

    config, layout = plan.config, torch.channels_last
    net = twin(plan.weights).to(memory_format=layout)
    kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[config.optimizer]
    trainable = [tensor for tensor in net.parameters() if tensor.requires_grad]
    optimizer = kind(trainable, config.learning_rate, weight_decay=config.weight_decay, fused=True)
    batches = [
        (
            (torch.from_numpy(plan.training.images[indices]) / 255).contiguous(memory_format=layout),
            torch.from_numpy(plan.training.labels[indices].astype(np.int64)),
        )
        for indices in plan.sampler.indices(0, steps)
    ]

    def loss(x, y):
        with torch.autocast("cpu", enabled=autocast):
            return torch.nn.functional.cross_entropy(net(x), y, label_smoothing=config.label_smoothing)

    if compiled:
        loss = torch.compile(loss, dynamic=False)

    def run():
        start = time.perf_counter()
        for x, y in batches:
            optimizer.zero_grad()
            loss(x, y).backward()
            optimizer.step()
        return (time.perf_counter() - start) / steps

    return run


def command(*flags, launcher=()):
    """The JSON of the whole command, run in an empty folder, with its `seconds` and peak `megabytes`."""
    with tempfile.TemporaryDirectory() as folder:
        words, start = [*launcher, *COMMAND, *flags, "--json", "--quiet"], time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    if isinstance(result := json.loads(output), list):  # of predict
        return result
    return result | {
        "seconds": time.perf_counter() - start,
        "megabytes": usage.ru_maxrss * 1024 / 1e6,
    }
