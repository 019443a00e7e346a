"""Training steps on the GPU, beside PyTorch: `python -m benchmarks.gpu [--compile] [all | NETWORK ...]`.

Each contender replays an SGD step as a CUDA graph, which gathers its batch from uint8 images on the card.
PyTorch may choose its fastest algorithms, repeatable or not, and the faster of its two memory layouts counts.
"""

import argparse
import itertools
import statistics
from typing import NamedTuple

import numpy as np

from benchmarks import textbook
from benchmarks.timing import alternate, compared, fastest
from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.backends.context import TrainingContext, chunk_capacity
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.config.presets import PRESETS
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError

RATE = 1e-3
ROUND_FLOPS = 40e9  # of forward passes; small networks take a whole chunk of steps
MNIST, CIFAR = (1, 28, 28), (3, 32, 32)
PRESET_SHAPES = {"sprint": MNIST, "best": MNIST, "camera": (3, 96, 96), "cifar": CIFAR, "cifar_best": CIFAR}
NETWORKS = {name: network for name, network in textbook.NETWORKS.items() if name != "lstm"} | {
    name: (PRESETS[name]["model"], shape, PRESETS[name].get("batch_size", 64))
    for name, shape in PRESET_SHAPES.items()
}


class Problem(NamedTuple):
    weights: Weights
    images: np.ndarray
    labels: np.ndarray
    indices: np.ndarray  # (steps, batch)


class Setting(NamedTuple):
    """One way to run PyTorch."""

    tf32: bool = False
    compiled: bool = False


SETTINGS = {
    "float32": Setting(),
    "TF32": Setting(tf32=True),
    "float32, compiled": Setting(compiled=True),
}


def make_problem(layers, shape, batch):
    random = np.random.default_rng(0)
    weights = initialise(Model.build(layers, shape, 10), "fan_in", 1)
    steps = min(chunk_capacity(batch), max(8, int(ROUND_FLOPS / weights.model.flops / batch)))
    images = random.integers(0, 256, (steps * batch, *shape), dtype=np.uint8)
    labels = random.integers(0, 10, len(images), dtype=np.int32)
    return Problem(weights, images, labels, np.arange(len(images), dtype=np.int32).reshape(steps, batch))


def our_steps(backend, problem):
    weights, images, labels, indices = problem
    steps, batch = indices.shape
    step_config = StepConfig(batch)
    context = TrainingContext(backend, backend.place(weights), step_config, batch, images, labels)
    coefficients = step_config.optimizer.coefficients(np.arange(steps), np.full(steps, RATE))
    chunk = Chunk(indices, np.zeros(indices.shape, np.uint32), coefficients)
    return lambda: context.train(chunk)


def pytorch_step(torch, device, problem, layout, compiled=False):
    """Like ours, it takes its batch from a cursor on the device, so that a graph can hold all of it."""
    from benchmarks.peer import twin

    net = twin(problem.weights).to(device, memory_format=layout)
    optimizer = torch.optim.SGD([each for each in net.parameters() if each.requires_grad], RATE, fused=True)
    images, labels, indices = (torch.from_numpy(array).to(device) for array in problem[1:])
    labels, cursor = labels.long(), torch.zeros(1, dtype=torch.long, device=device)

    def loss():
        batch = indices.index_select(0, cursor)[0]
        x = (images.index_select(0, batch) / 255).contiguous(memory_format=layout)
        return torch.nn.functional.cross_entropy(net(x), labels.index_select(0, batch))

    if compiled:
        torch.compiler.reset()
        loss = torch.compile(loss, dynamic=False)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        cursor.add_(1)

    return step, cursor


def captured(torch, step):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch asks for a warm-up off the default stream
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def pytorch_steps(torch, problem, setting, layout):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = setting.tf32
    step, cursor = pytorch_step(torch, "cuda", problem, layout, setting.compiled)
    replay = captured(torch, step)

    def run(_tensors=step):  # a graph keeps no tensor alive
        cursor.zero_()
        for _ in problem.indices:
            replay()
        torch.cuda.synchronize()

    return run


def pytorch_contenders(torch, problem, names):
    """Return a run for each named setting in each memory layout."""
    torch.backends.cudnn.benchmark = True
    layouts = torch.contiguous_format, torch.channels_last
    return {
        (name, layout): pytorch_steps(torch, problem, SETTINGS[name], layout)
        for name, layout in itertools.product(names, layouts)
    }


def report(backend, torch, name, settings):
    problem = make_problem(*NETWORKS[name])
    steps, batch = problem.indices.shape
    peers = pytorch_contenders(torch, problem, settings) if torch else {}
    seconds = alternate({"ours": our_steps(backend, problem)} | peers, rounds=7, pause=0)
    each = {contender: [time / steps for time in times] for contender, times in seconds.items()}
    print(f"{name}, batch {batch}: {1e3 * statistics.median(each['ours']):.3f} ms a step")
    for setting in settings:
        best = fastest(each, [contender for contender in peers if contender[0] == setting])
        print(f"  PyTorch over ours, {setting:20}{compared(each[best], each['ours'], decimals=3)}")


def pytorch_with_cuda():
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "networks", nargs="*", default=["lenet"], help=f"all, or some of: {', '.join(NETWORKS)}"
    )
    parser.add_argument(
        "--compile", action="store_true", help="also time torch.compile, which is slow to start"
    )
    arguments = parser.parse_args()
    try:
        backend = CudaBackend()
    except LenetError as error:
        print(f"No GPU benchmark: {error}")
        return
    print(backend.describe())
    torch = pytorch_with_cuda()
    print(f"PyTorch {torch.__version__}" if torch else "There is no PyTorch with CUDA to compare with.")
    settings = [name for name, each in SETTINGS.items() if torch and (arguments.compile or not each.compiled)]
    for name in NETWORKS if "all" in arguments.networks else arguments.networks:
        report(backend, torch, name, settings)


if __name__ == "__main__":
    main()
