"""Each op's time on one thread, beside that thread's multiply-add peak; and the serial part of a step."""

import sys
import time
from dataclasses import replace

import numpy as np

from benchmarks import steps
from lenet_cli.backends.cpu.backend import CpuBackend
from lenet_cli.backends.cpu.ops import winograd, winograd_tiles
from lenet_cli.backends.cpu.ops.resources import ceil_divide
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, span_of
from lenet_cli.backends.cpu.runtime.program import Program
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.backends.cpu.runtime.team import Team
from lenet_cli.backends.matching import match_ops
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.layers import Conv, MaxPool
from lenet_cli.training.steps import StepRunner

ROUNDS, CHAINS, SPINS = 150, 12, 100_000


def multiply_add(piece, values):
    factor, total = values[0].copy(), values[:CHAINS].copy()
    for _ in range(piece.first, piece.last):
        total = total * factor + factor
    values[:CHAINS] = total


def timed(team, program):
    start = time.perf_counter()
    team.run(program)
    return time.perf_counter() - start


def flops_done(resources, nodes, backward, has_dx):
    """Of one image in one op, after what Winograd and a pool save. Blank patches are counted."""
    node, pooled = nodes[0], any(isinstance(each.layer, MaxPool) for each in nodes)
    layer, flops = node.layer, node.layer.flops(node.input_shape)
    if isinstance(layer, Conv) and winograd.pays(layer, node.input_shape):
        filters, *sides = node.output_shape
        sides = [side - side % 2 * pooled for side in sides]
        side = winograd_tiles.best_side(resources, layer, node.input_shape[0], sides, True)
        tiles = ceil_divide(sides[0], side) * ceil_divide(sides[1], side)
        products = tiles * span_of(Matrix("input", side, layer.size, layer.stride)) ** 2
        flops = 2 * products * filters * node.input_shape[0]
    elif isinstance(layer, Conv) and backward and pooled:
        return flops / 4 + flops * has_dx
    return flops * (2 if backward and has_dx else 1)


def profile(plan):
    trainer = steps.trainer(replace(plan, iterations=50), 1)
    backend = trainer.backend
    steps.to_the_end(trainer)
    team, lanes, context = Team(1, backend.target), backend.target.unit.lanes, trainer.context
    peak = Stage(multiply_add, SPINS, (backend.zeros((CHAINS, lanes)),))
    programs = {
        name: Program(stages, backend.target, 1) for name, stages in (context.sections | {"": [peak]}).items()
    }
    rounds = []
    for index in range(ROUNDS):
        context.feed.cursor[0] = index % 8
        rounds.append([timed(team, program) for program in programs.values()])
    seconds = dict(zip(programs, np.median(rounds, axis=0), strict=True))
    peak_rate = 2 * CHAINS * lanes * SPINS / seconds.pop("")
    print(f"{backend.describe()}; float32 peak {peak_rate / 1e9:.0f} GFLOP/s")
    print(f"{'op':18}{'ms':>7}{'of step':>9}{'of peak':>9}")
    ops = {nodes[0].name: nodes for nodes, _ in match_ops(plan.weights.model, backend.patterns)}
    lowest = next(node.position for node in plan.weights.model.nodes if node.parameters and not node.frozen)
    resources = backend.resources(context.feed)
    total, floor = sum(seconds.values()), 0
    for name, taken in seconds.items():
        nodes = ops.get(name.split()[0])
        flops = flops_done(resources, nodes, "backward" in name, nodes[0].position > lowest) if nodes else 0
        at_peak = plan.batch_size * flops / peak_rate
        floor += at_peak
        print(
            f"{name:18}{1e3 * taken:7.2f}{taken / total:9.0%}"
            + (f"{at_peak / taken:9.0%}" if at_peak else "")
        )
    print(f"{'all':18}{1e3 * total:7.2f}{1:9.0%}{floor / total:9.0%}")
    return total


def serial_seconds(plan):
    """What a step takes when no stage has any item: Python, barriers, sampling and the divergence check."""
    backend = CpuBackend(2)
    link = backend.link
    backend.link = lambda stages, *rest: link([replace(each, items=0, shares=0) for each in stages], *rest)
    trainer = StepRunner(replace(plan, iterations=2000), backend, Ranks())
    start = time.perf_counter()
    while trainer.step < 2000:
        trainer.take_steps(min(2000, trainer.step + 40))  # about the chunk that real steps get
    return (time.perf_counter() - start) / 2000


if __name__ == "__main__":
    plan = steps.named_plan(sys.argv[1] if sys.argv[1:] else "lenet")
    step, serial = profile(plan), serial_seconds(plan)
    print(f"Serial part: {1e3 * serial:.3f} ms, {serial / step:.1%} of the one-thread step")
