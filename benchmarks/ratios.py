"""Training, in each preset's precision, beside the fastest of PyTorch's settings."""

import itertools
import subprocess
import sys

import torch

from benchmarks import steps
from benchmarks.peer import HAS_BFLOAT16
from benchmarks.timing import alternate, compared, fastest
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.data.downloads import BUNDLED_MNIST
from lenet_cli.system.cores import usable_cores

CORES = usable_cores()
STEPS = {  # a plan, and the steps in one of PyTorch's rounds
    "LeNet step, SGD, batch 64": (steps.plan_for, 30),
    "The same, batch 8": (lambda: steps.plan_for(batch_size=8), 80),
    "The same, batch 512": (lambda: steps.plan_for(batch_size=512), 4),
    "The same, batch 64, AdamW": (lambda: steps.plan_for(**steps.ADAMW), 25),
    "A step of `best`": (lambda: steps.plan_for(model="best", **steps.ADAMW), 10),
    "A step of `cifar`": (lambda: steps.named_plan("cifar"), 4),
    "A step of `cifar_best`": (lambda: steps.named_plan("cifar_best"), 2),
    "A small ResNet's step": (lambda: steps.named_plan("resnet"), 3),
}


def report(title, contenders, rounds):
    seconds = alternate(contenders, rounds)
    peer = fastest(seconds, [name for name in seconds if name != "ours"])
    print(f"{title:28}{peer + ' over ours':38}{compared(seconds[peer], seconds['ours'])}")


def main():
    torch.set_num_threads(CORES)
    print(f"Ours: {CpuBackend(CORES).describe()}. PyTorch: {torch.backends.cpu.get_cpu_capability()}.")
    if not HAS_BFLOAT16:
        print("This processor has no bfloat16, so PyTorch's autocast is not measured.")
    for title, (make_plan, count) in STEPS.items():
        plan = make_plan()
        torch.compiler.reset()
        contenders = {"ours": steps.ours(plan, 4 * count, CORES)}
        for compiled, autocast in itertools.product((False, True), (False, True)[: 1 + HAS_BFLOAT16]):
            name = f"PyTorch {'compiled' if compiled else 'eager'}{' autocast' * autocast}"
            contenders[name] = steps.pytorch(plan, count, compiled, autocast)
        report(title, contenders, 15)
    script = [sys.executable, steps.ROOT / "benchmarks" / "pytorch_job.py", BUNDLED_MNIST]
    commands = {
        "ours": lambda: steps.command("--backend=cpu"),
        "PyTorch": lambda: subprocess.run(script, check=True, stdout=subprocess.DEVNULL),
    }
    report("The whole default command", commands, 3)


if __name__ == "__main__":
    main()
