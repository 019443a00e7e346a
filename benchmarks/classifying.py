"""Classifying with LeNet and the published networks, in each precision, beside the fastest of three runtimes.

Our time includes folding and preparing the weights, and the peers' leaves their set-up out.
"""

import functools
import importlib.util
import itertools

import numpy as np
import onnxruntime
import torch

from benchmarks import steps
from benchmarks.peer import HAS_BFLOAT16, twin
from benchmarks.timing import alternate, compared, fastest
from lenet_cli.backends.choice import Hardware
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.model.folding import fold_batch_norms
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.cores import usable_cores
from lenet_cli.transfer.pretrained import PRETRAINED, load_pretrained

# With its telemetry package at hand, importing it reports to Intel.
USES_OPENVINO = importlib.util.find_spec("openvino") and not importlib.util.find_spec("openvino_telemetry")


def in_pytorch(weights, batches, autocast):
    net = twin(fold_batch_norms(weights)).to(memory_format=torch.channels_last).eval()
    tensors = [torch.from_numpy(batch).contiguous(memory_format=torch.channels_last) for batch in batches]

    def run():
        with torch.inference_mode(), torch.autocast("cpu", enabled=autocast):
            return [net(batch).softmax(1) for batch in tensors]

    return run


def in_onnx_runtime(graph, batches):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = usable_cores()
    runtime = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
    return lambda: [runtime.run(None, {"images": batch}) for batch in batches]


def in_openvino(graph, batches, hint):
    """It takes bfloat16 where the processor has it. LATENCY is its default."""
    import openvino

    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape(list(batches[0].shape))
    queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", {"PERFORMANCE_HINT": hint}))

    def run():
        for batch in batches:
            queue.start_async(batch, share_inputs=True)
        queue.wait_all()

    return run


def report(title, weights, images, sizes):
    graph, floats, peers = to_onnx(weights), images.astype(np.float32) / 255, {}
    for size in sizes:
        batches = np.split(floats, len(floats) // size)
        peers[f"ONNX Runtime by {size}"] = in_onnx_runtime(graph, batches)
        for autocast in (False, True)[: 1 + HAS_BFLOAT16]:
            peers[f"PyTorch{' autocast' * autocast} by {size}"] = in_pytorch(weights, batches, autocast)
        for hint in ("LATENCY", "THROUGHPUT") if USES_OPENVINO else ():
            peers[f"OpenVINO for {hint.lower()} by {size}"] = in_openvino(graph, batches, hint)

    def classify(network):
        return Scorer(network, Hardware("cpu")).probabilities(images)

    ours = {
        each: functools.partial(classify, steps.in_precision(weights, each)) for each in steps.precisions()
    }
    seconds = alternate(ours | peers, 7)
    peer = fastest(seconds, peers)
    for above, below in [(peer, each) for each in ours] + list(itertools.pairwise(ours)):
        print(f"{title:26}{f'{above} over {below}':46}{compared(seconds[above], seconds[below])}")


if __name__ == "__main__":
    torch.set_num_threads(usable_cores())
    if not USES_OPENVINO:
        print("OpenVINO is left out. Install it without its telemetry: pip install --no-deps openvino")
    if not HAS_BFLOAT16:
        print("This processor has no bfloat16, so the peers' 16-bit modes are not measured.")
    digits = steps.mnist()["train"].images[:10_000]
    report("LeNet, 10,000 images", steps.plan_for(init="fan_in").weights, digits, (50, 250))
    for name, row in PRETRAINED.items():
        photos = np.random.default_rng(0).integers(0, 256, (96, 3, row.side, row.side), np.uint8)
        report(
            f"{name}, 96 images",
            load_pretrained(row.file.fetch(), ModelMetadata(photos.shape[1:])),
            photos,
            (1, 8),
        )
