"""One image at a time through `Network.probabilities`, beside ONNX Runtime on our export of the network."""

import statistics
import time

import numpy as np
import onnxruntime

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli import Network
from lenet_cli.exports.onnx_graph import to_onnx
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.system.cores import usable_cores
from lenet_cli.transfer.pretrained import PRETRAINED, load_pretrained


def per_call(function, calls):
    """Return a callable that gives the median time of so many calls."""

    def run():
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            function()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)

    return run


def report(title, weights, image, calls):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = usable_cores()
    runtime = onnxruntime.InferenceSession(to_onnx(weights), settings, ["CPUExecutionProvider"])
    floats = {"images": image.astype(np.float32) / 255}
    contenders = {"ONNX Runtime": per_call(lambda: runtime.run(None, floats), calls)}
    for precision in steps.precisions():
        network = Network(steps.in_precision(weights, precision))
        contenders[precision] = per_call(lambda network=network: network.probabilities(image), calls)
    seconds = alternate(contenders, 9)
    for precision in steps.precisions():
        ratio = compared(seconds[precision], seconds["ONNX Runtime"], decimals=3)
        print(f"{title:16}{f'{precision} over ONNX Runtime':28}{ratio}")


if __name__ == "__main__":
    report("lenet", steps.plan_for(init="fan_in").weights, steps.mnist()["train"].images[:1], 1000)
    for name, row in PRETRAINED.items():
        photo = np.random.default_rng(0).integers(0, 256, (1, 3, row.side, row.side), np.uint8)
        report(name, load_pretrained(row.file.fetch(), ModelMetadata(photo.shape[1:])), photo, 15)
