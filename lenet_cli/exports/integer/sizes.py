"""What a plan takes as a program in C."""

import math
from typing import NamedTuple, Self

import numpy as np

from lenet_cli.exports.integer.plan import Plan, Step, Window
from lenet_cli.system.arrays import Array

RESCALE_BYTES, TABLE_BYTES = 8, 256
# Instructions for each kind of `work`, fitted to gcc's code at -O2 by `python -m benchmarks.mcu fit`.
COSTS = {"m0": (8.8, 9.8, 85, 4.2, 143), "m4": (2.7, 6.6, 56, 4.2, 56)}


class Sizes(NamedTuple):
    weight_bytes: int  # in flash, with the rescaling and the tables
    ram_bytes: int  # without the stack
    multiply_adds: int
    m0_instructions: int
    m4_instructions: int  # with its DSP instructions

    @classmethod
    def of(cls, plan: Plan) -> Self:
        weights = products = 0
        for step in plan.steps:
            channels, taps = step.output_shape[0], step.taps * bool(step.sum and step.sum.parameters)
            weights += -(-channels // 2) * step.patch_bytes or channels * taps
            weights += channels * RESCALE_BYTES + TABLE_BYTES * bool(step.table)
            products += taps * math.prod(step.output_shape) * Window.of(step.pool).area
        counts = (int(float(f"{work(plan) @ costs:.2g}")) for costs in COSTS.values())
        return cls(weights, plan.arena_bytes + 4 * plan.waiting_sums, products, *counts)

    def __str__(self) -> str:
        return (
            f"{self.weight_bytes:,} bytes of flash for the weights, {self.ram_bytes:,} bytes of RAM, "
            f"{self.multiply_adds:,} multiply-adds; "
            f"about {self.m0_instructions:,} instructions on a Cortex-M0, "
            f"and {self.m4_instructions:,} on an M4"
        )


def work(plan: Plan) -> Array:
    """Bytes of weights loaded, bytes copied, rows of windows, lone taps, outputs."""
    return np.sum([(0, math.prod(plan.steps[0].input_shape), 0, 0, 0), *map(_work, plan.steps)], axis=0)


def _work(step: Step) -> tuple[int, ...]:
    (channels, height, width), kernel, pool = step.output_shape, Window.of(step.sum), Window.of(step.pool)
    places, outputs = height * width, math.prod(step.output_shape)
    if not step.mixes_channels:
        return 0, 0, outputs * kernel.height * pool.height, outputs * kernel.area * pool.area, outputs
    loops, patches = -(-places // 2) * pool.area * -(-channels // 2), places * pool.area
    return loops * step.patch_bytes, patches * step.taps, patches * kernel.height, 0, outputs
