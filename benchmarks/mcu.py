"""Exports on emulated Cortex-M cores: instructions, which are not cycles on a board, and sizes.

`fit` gives the costs by which `export` and `info` estimate those.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from examples.mcu.emulator import CORES, emulate
from lenet_cli import LenetError
from lenet_cli.config.presets import PRESETS
from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.integer.sizes import COSTS, Sizes, work
from lenet_cli.exports.integer.source import to_c
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.model import Model
from lenet_cli.system.atomic import write_files

METER = "conv16x3same,pool2,bn,relu,conv32x3same,pool2,bn,relu,conv32x3same,pool2,bn,relu,dense64,relu"
NETWORKS = {  # layers, input and classes
    "meter": (METER, (3, 32, 20), 11),
    "tiny": (PRESETS["tiny"]["model"], (1, 28, 28), 10),
    "camera": (PRESETS["camera"]["model"], (3, 96, 96), 5),
    "lenet": ("lenet", (1, 28, 28), 10),
    "cifar": (PRESETS["cifar"]["model"], (3, 32, 32), 10),
}
OTHERS = {
    "mlp": ("mlp", (1, 28, 28), 10),
    "residual": ("normalise,conv8x3same,bn,relu,res8,res16s2,gap", (3, 24, 24), 5),
    "separable": (
        "conv8x3s2same,relu,dw3same,relu,conv16x1,relu,dw3s2same,relu,conv32x1,relu,gap",
        (3, 48, 48),
        5,
    ),
    "depthwise": ("dw5same,tanh,dw7,relu,gap", (8, 20, 20), 5),
    "pools": ("conv6x5,tanh,avgpool2,conv16x5,tanh,pool3s2same,dense30,tanh", (1, 32, 32), 10),
    "narrow": ("conv2x3,pool4,relu", (1, 64, 64), 2),
    "plain": ("bn,relu,pool2,bn,sigmoid,gap", (3, 32, 32), 2),
}


def exported(folder, layers, shape, classes):
    """With random weights, which take as many instructions as any."""
    weights = initialise(Model.build(layers, shape, classes), "he", 0)
    images = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    program = quantise(weights, images)
    write_files(to_c(program, weights, Path(folder, "network.c"), images[0]))
    return program, images


def report(folder, name):
    program, images = exported(folder, *NETWORKS[name])
    sizes = Sizes.of(program.plan)
    print(f"{name}: {sizes}")
    for core, optimise in [*((core, "-O2") for core in CORES), ("m0", "-Os")]:
        run = emulate(folder, images, core, optimise)
        assert np.array_equal(run.scores, program.scores(images))
        print(
            f"  {core:12}{optimise}{run.instructions:13,} instructions, "
            f"{run.instructions / sizes.multiply_adds:.2f} a multiply-add; "
            f"flash {run.flash:,}, RAM {run.ram:,}"
        )


def fit(folder):
    for core in COSTS:
        rows = []
        for network in (NETWORKS | OTHERS).values():
            program, images = exported(folder, *network)
            rows.append(work(program.plan) / emulate(folder, images, core).instructions)
        costs = np.linalg.lstsq(rows, np.ones(len(rows)))[0].round(1)
        print(f"{core}: {costs.tolist()}; estimates over counts: {(rows @ costs).round(2).tolist()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for name in sys.argv[1:] or NETWORKS:
                fit(Path(scratch)) if name == "fit" else report(Path(scratch), name)
        except LenetError as error:
            print(f"Skipped: {error}")
