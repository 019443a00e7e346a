"""Ours beside the fastest of each peer's settings, on the same cores and the same data."""

import subprocess
import sys

import onnxruntime
import torch

from benchmarks import steps
from benchmarks.peer import twin
from benchmarks.timing import alternate, compared, fastest
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.datasets.downloads import BUNDLED_MNIST
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.inference.scoring import class_probabilities
from lenet_cli.system.cores import usable_cores

CORES = usable_cores()
STEPS = {  # a plan, and the steps in one of PyTorch's rounds
    "LeNet step, SGD, batch 64": (steps.plan_for, 30),
    "The same, batch 8": (lambda: steps.plan_for(batch_size=8), 80),
    "The same, batch 512": (lambda: steps.plan_for(batch_size=512), 4),
    "The same, batch 64, AdamW": (lambda: steps.plan_for(**steps.ADAMW), 25),
    "A step of `best`": (lambda: steps.plan_for(model="best", **steps.ADAMW), 10),
    "A step of `cifar`": (lambda: steps.cifar_sized_plan("cifar"), 4),
    "A step of `cifar_best`": (lambda: steps.cifar_sized_plan("cifar_best"), 2),
    "A small ResNet's step": (lambda: steps.cifar_sized_plan("resnet"), 3),
}


def report(title, contenders, rounds):
    seconds = alternate(contenders, rounds)
    peer = fastest(seconds, [name for name in seconds if name != "ours"])
    print(f"{title:28}{peer + ' over ours':32}{compared(seconds[peer], seconds['ours'])}")


def classifiers():
    weights, images = steps.plan_for(init="fan_in").weights, steps.mnist()[1].images
    net = twin(weights).to(memory_format=torch.channels_last).eval()
    floats = images.astype("float32") / 255
    tensor = torch.from_numpy(floats).contiguous(memory_format=torch.channels_last)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = CORES
    runtime = onnxruntime.InferenceSession(to_onnx(weights), settings, ["CPUExecutionProvider"])

    @torch.inference_mode()
    def in_pytorch(size):
        return [net(batch).softmax(1) for batch in tensor.split(size)]

    def in_onnx(size):
        return [runtime.run(None, {"images": floats[at : at + size]}) for at in range(0, len(floats), size)]

    contenders = {"ours": lambda: class_probabilities(weights, images, "cpu")}
    for size in (50, 250):
        contenders[f"PyTorch by {size}"] = lambda size=size: in_pytorch(size)
        contenders[f"ONNX Runtime by {size}"] = lambda size=size: in_onnx(size)
    return contenders


def main():
    torch.set_num_threads(CORES)
    print(f"Ours: {CpuBackend(CORES).describe()}. PyTorch: {torch.backends.cpu.get_cpu_capability()}.")
    for title, (make_plan, count) in STEPS.items():
        plan = make_plan()
        contenders = {
            "ours": steps.ours(plan, 4 * count, CORES),
            "PyTorch eager": steps.pytorch(plan, count, compiled=False),
            "PyTorch compiled": steps.pytorch(plan, count, compiled=True),
        }
        report(title, contenders, 15)
    report("Classifying 10,000 images", classifiers(), 7)
    script = [sys.executable, steps.ROOT / "benchmarks" / "pytorch_job.py", BUNDLED_MNIST]
    commands = {
        "ours": lambda: steps.command("--backend=cpu"),
        "PyTorch": lambda: subprocess.run(script, check=True, stdout=subprocess.DEVNULL),
    }
    report("The whole default command", commands, 3)


if __name__ == "__main__":
    main()
