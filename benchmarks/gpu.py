"""A LeNet step on the GPU: ours, PyTorch eager, and PyTorch under a CUDA graph, all in true float32.

Run it as `python -m benchmarks.gpu`. Each contender gathers its batches from uint8 images on the card.
It must run with only NumPy and the GPU libraries, so it cannot share steps.py, which needs the CPU back end.
"""

import statistics

import numpy as np

from benchmarks.timing import alternate, compared
from lenet_cli.backends.buffers import Chunk, StepConfig
from lenet_cli.backends.context import TrainingContext
from lenet_cli.backends.cuda.backend import CudaBackend
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.system.errors import LenetError

BATCH, STEPS, RATE = 64, 256, 0.01
OURS = "lenet-train"


def our_steps(backend, weights, images, labels, indices):
    step_config = StepConfig(BATCH)
    context = TrainingContext(backend, backend.place(weights), step_config, BATCH, images, labels)
    coefficients = step_config.optimizer.coefficients(np.arange(STEPS), np.full(STEPS, RATE))
    chunk = Chunk(indices, np.zeros(indices.shape, np.uint32), coefficients)
    return lambda: context.train(chunk)


def pytorch_step(torch, device, weights, images, labels, indices):
    """Like ours, it takes its batch from a cursor on the device, so that a graph can hold all of it."""
    from benchmarks.peer import twin

    net = twin(weights).to(device)
    optimizer = torch.optim.SGD(net.parameters(), RATE, fused=True)
    images, labels, indices = (torch.from_numpy(array).to(device) for array in (images, labels, indices))
    labels, cursor = labels.long(), torch.zeros(1, dtype=torch.long, device=device)

    def step():
        batch = indices.index_select(0, cursor)[0]
        scores = net(images.index_select(0, batch) / 255)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels.index_select(0, batch)).backward()
        optimizer.step()
        cursor.add_(1)

    return step, cursor


def pytorch_steps(torch, problem, captured):
    step, cursor = pytorch_step(torch, "cuda", *problem)
    replay = step
    if captured:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch asks for a warm-up off the default stream
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        replay = graph.replay

    def run(_tensors=step):  # a graph keeps no tensor alive
        cursor.zero_()
        for _ in range(STEPS):
            replay()
        torch.cuda.synchronize()

    return run


def pytorch_contenders(problem):
    try:
        import torch
    except ImportError:
        return {}
    if not torch.cuda.is_available():
        return {}
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True  # it may take its fastest algorithms, repeatable or not
    name = f"PyTorch {torch.__version__}"
    found = {}
    for how, captured in (("eager", False), ("CUDA graph", True)):
        try:
            (run := pytorch_steps(torch, problem, captured))()
            found[f"{name}, {how}"] = run
        except Exception as error:  # our own timing is still wanted
            print(f"{name}, {how}, failed: {error!r}")
    return found


def make_problem():
    random = np.random.default_rng(0)
    weights = initialise(Model.build("lenet", (1, 28, 28), 10), "original", 1)
    images = random.integers(0, 256, (STEPS * BATCH, 1, 28, 28), dtype=np.uint8)
    labels = random.integers(0, 10, len(images), dtype=np.int32)
    return weights, images, labels, np.arange(len(images), dtype=np.int32).reshape(STEPS, BATCH)


def main():
    try:
        backend = CudaBackend()
    except LenetError as error:
        print(f"No GPU benchmark: {error}")
        return
    problem = make_problem()
    seconds = alternate({OURS: our_steps(backend, *problem)} | pytorch_contenders(problem))
    print(backend.describe())
    print(f"A LeNet step at batch {BATCH}{'' if backend.graphs else ', without our graph'}:")
    for name, times in seconds.items():
        versus = "" if name == OURS else f"  over ours, in {STEPS} steps, {compared(times, seconds[OURS])}"
        print(f"  {name:<36}{1e3 * statistics.median(times) / STEPS:7.3f} ms{versus}")
    if len(seconds) == 1:
        print("There is no PyTorch with CUDA to compare with.")


if __name__ == "__main__":
    main()
