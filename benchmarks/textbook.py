"""Steps of networks from textbooks, in each precision, beside eager PyTorch. Arguments pick some by name."""

import functools
import sys

import numpy as np

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.data.formats.stored import Stored
from lenet_cli.system.cores import usable_cores

MOBILENET = (
    "conv16x3s2same,bn,relu,dw3same,bn,relu,conv32x1,bn,relu,dw3s2same,bn,relu,conv64x1,bn,relu,"
    "dw3same,bn,relu,conv64x1,bn,relu,dw3s2same,bn,relu,conv128x1,bn,relu,gap"
)
CONVNEXT = "conv96x4s4,convnext,conv192x2s2,convnext,conv384x2s2,convnext,convnext,gap"
ALEXNET = (
    "conv48x11s4,relu,pool3s2,conv128x5same,relu,pool3s2,conv192x3same,relu,conv128x3same,relu,pool3s2,"
    "dense1024,relu"
)
VGG = (
    "conv32x3same,bn,relu,conv32x3same,bn,relu,pool2,conv64x3same,bn,relu,conv64x3same,bn,relu,pool2,"
    "dense256,relu"
)
NETWORKS = {  # the layers, the images' shape and the batch
    "lstm": ("lstm", (1, 28, 28), 64),
    "mlp": ("mlp", (1, 28, 28), 64),
    "dense": ("dense1024,relu,dropout0.2,dense1024,relu", (1, 28, 28), 512),
    "mobilenet": (MOBILENET, (3, 96, 96), 32),
    "resnet18": ("resnet18", (3, 128, 128), 16),
    "convnext": (CONVNEXT, (3, 96, 96), 16),
    "alexnet": (ALEXNET, (3, 160, 160), 32),
    "vgg": (VGG, (3, 32, 32), 64),
    "lenet": ("lenet", (1, 28, 28), 64),
}
ROUND_SECONDS = 0.25


def plan_of(layers, shape, batch, precision="float32"):
    """Return a run with SGD: on MNIST if it has that shape, and otherwise on noise."""
    data = None
    if shape != (1, 28, 28):
        random = np.random.default_rng(0)
        images = random.integers(0, 256, (8 * batch, *shape), np.uint8)
        data = {"train": Stored(images, random.integers(0, 10, len(images)))}
    return steps.plan_for(data, model=layers, batch_size=batch, learning_rate=1e-3, precision=precision)


def report(name, network, rounds=9):
    import torch

    from benchmarks.peer import HAS_BFLOAT16

    cores = usable_cores()
    torch.set_num_threads(cores)
    plan = plan_of(*network)
    trial = steps.pytorch(plan, 2, compiled=False)
    count = max(1, round(ROUND_SECONDS / min(trial(), trial())))
    ours = {each: steps.ours(plan_of(*network, each), 2 * count, cores) for each in steps.precisions()}
    peer = functools.partial(steps.pytorch, plan, count, compiled=False)
    peers = {"PyTorch": peer()} | ({"autocast": peer(autocast=True)} if HAS_BFLOAT16 else {})
    seconds = alternate(ours | peers, rounds)
    for theirs in peers:
        for precision in ours:
            print(
                f"{name:12}{f'{theirs} over {precision}':26}{compared(seconds[theirs], seconds[precision])}"
            )


if __name__ == "__main__":
    print(f"Ours: {CpuBackend(usable_cores()).describe()}")
    for name in sys.argv[1:] or NETWORKS:
        report(name, NETWORKS[name])
