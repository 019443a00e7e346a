"""The memory and the instructions that a plan takes as a program in C."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lenet_cli.exports.integer.plan import IntegerPlan, Step, Window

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
    def of(cls, plan: IntegerPlan) -> Self:
        weights = products = 0
        for step in plan.steps:
            weights += _flash_bytes(step)
            if _has_weights(step):
                products += step.taps * math.prod(step.output_shape) * Window.of(step.pool).area
        ram_bytes = plan.arena_bytes + 4 * plan.waiting_sums
        return cls(weights, ram_bytes, products, _instructions(plan, "m0"), _instructions(plan, "m4"))

    def __str__(self) -> str:
        return (
            f"{self.weight_bytes:,} bytes of flash for the weights, {self.ram_bytes:,} bytes of RAM, "
            f"{self.multiply_adds:,} multiply-adds; "
            f"about {self.m0_instructions:,} instructions on a Cortex-M0, "
            f"and {self.m4_instructions:,} on an M4"
        )


def _has_weights(step: Step) -> bool:
    return bool(step.sum and step.sum.parameters)


def _flash_bytes(step: Step) -> int:
    channels = step.output_shape[0]
    size = channels * RESCALE_BYTES
    if step.mixes_channels:
        size += _pairs(channels) * step.patch_bytes
    elif _has_weights(step):
        size += channels * step.taps
    if step.table:
        size += TABLE_BYTES
    return size


def _instructions(plan: IntegerPlan, processor: str) -> int:
    """Estimate the instructions for one image, to two significant digits."""
    estimate = work(plan) @ COSTS[processor]
    return int(float(f"{estimate:.2g}"))


class _Work(NamedTuple):
    """How often a program does each of the things that COSTS has a price for."""

    weight_bytes_loaded: int = 0
    bytes_copied: int = 0
    window_rows: int = 0
    single_taps: int = 0  # those of channels.c, which takes one at a time
    outputs: int = 0


def work(plan: IntegerPlan) -> NDArray[np.int64]:
    """Return the totals of `_Work` for one image."""
    reading_image = _Work(bytes_copied=math.prod(plan.steps[0].input_shape))
    return np.asarray(np.sum([reading_image, *map(_step_work, plan.steps)], axis=0))


def _step_work(step: Step) -> _Work:
    channels, height, width = step.output_shape
    kernel, pool = Window.of(step.sum), Window.of(step.pool)
    pixels = height * width
    outputs = channels * pixels
    if not step.mixes_channels:
        return _Work(
            window_rows=outputs * kernel.height * pool.height,
            single_taps=outputs * kernel.area * pool.area,
            outputs=outputs,
        )
    loops = _pairs(pixels) * pool.area * _pairs(channels)
    patches = pixels * pool.area
    return _Work(
        weight_bytes_loaded=loops * step.patch_bytes,
        bytes_copied=patches * step.taps,
        window_rows=patches * kernel.height,
        outputs=outputs,
    )


def _pairs(count: int) -> int:
    return (count + 1) // 2
