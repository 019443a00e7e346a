"""Steps on many cores: simulated, and measured on as many as there are.

Each job of a step is timed alone, and the times are then dealt out as a team would take them. That leaves out
barriers, traffic between cores and their shared memory; and one core's cache has to serve all the tasks.
"""

import heapq
import itertools
import sys
import time
from dataclasses import replace

import numpy as np

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli.backends.cpu.compiler.language import ENTRY_POINT
from lenet_cli.backends.cpu.runtime.program import Job, Program
from lenet_cli.system.cores import usable_cores

THREADS, ROUNDS = (1, 2, 4, 8, 16), 21
SLOW = 0.5  # the speed of every second core, in the uneven case


def span(seconds, speeds):
    """Of a phase, from each thread's queue of times. Each empties its own, and then the next ones."""
    queues, count = [list(queue) for queue in seconds], len(speeds)
    free = [(0.0, member) for member in range(count)]
    while any(queues):
        now, member = free[0]
        queue = next(queue for turn in range(count) if (queue := queues[(member + turn) % count]))
        heapq.heapreplace(free, (now + queue.pop(0) / speeds[member], member))
    return max(free)[0]


def timer(plan, threads):
    """The step's program, and a function that gives the seconds of each of its jobs."""
    trainer = steps.trainer(replace(plan, iterations=2), threads)
    steps.to_the_end(trainer)
    context = trainer.context
    program = Program(list(itertools.chain(*context.sections.values())), trainer.backend.target, threads)
    calls = [(ENTRY_POINT(entry), table, parts) for entry, table, parts in program.calls.tolist()]

    def timed(job, task):
        own, start = calls[job.first_stage : job.last_stage], time.perf_counter()
        for call, table, parts in own:
            call(table, job.first * parts, job.last * parts, task, job.share)
        return time.perf_counter() - start if own else 0

    def step():
        context.feed.cursor[0], seconds = 0, np.zeros(program.jobs.shape[:2])
        for first, last in itertools.pairwise(program.bounds):
            for task, row in itertools.product(range(threads), range(first, last)):
                seconds[row, task] = timed(Job(*program.jobs[row, task].tolist()), task)
        return seconds

    return program, step


def simulate(name, plan):
    timers = [timer(plan, threads) for threads in THREADS]
    # The counts of threads take turns, since a core's speed drifts.
    rounds = [[(step(), step())[1] for _, step in timers] for _ in range(ROUNDS)]
    for index, (threads, (program, _)) in enumerate(zip(THREADS, timers, strict=True)):
        jobs = np.median([each[index] / each[0].sum() for each in rounds], axis=0)
        phases = [jobs[first:last].T for first, last in itertools.pairwise(program.bounds)]
        mixed = [(1, SLOW)[member % 2] for member in range(threads)]
        even, uneven = (1 / sum(span(phase, speeds) for phase in phases) for speeds in ([1] * threads, mixed))
        if threads > 1:
            print(f"{name:12}{threads:8}{jobs.sum():8.2f}{even:10.1f}{uneven:8.1f} of {sum(mixed):g}")
    measure(name, plan, count=max(2, int(0.1 / rounds[0][0].sum())))


def measure(name, plan, count):
    """Time as many real threads as there are cores, beside PyTorch's."""
    import torch

    def peer(threads):
        run = steps.pytorch(plan, count, compiled=False)
        return lambda: (torch.set_num_threads(threads), run())[1]

    counts = [threads for threads in THREADS if threads <= usable_cores()]
    ours = {threads: steps.ours(plan, count * threads, threads) for threads in counts}
    seconds = alternate(ours | {("PyTorch", threads): peer(threads) for threads in counts}, 7)
    for threads in counts:
        print(f"{name:12}on {threads} real threads: speed-up {compared(seconds[1], seconds[threads])}")
        print(f"{'':12}PyTorch over ours {compared(seconds['PyTorch', threads], seconds[threads])}")


if __name__ == "__main__":
    print(f"{'Simulated':12}{'cores':>8}{'work':>8}{'speed-up':>10}  with half of them half as fast")
    for name in sys.argv[1:] or ("lenet", "cifar", "cifar_best"):
        simulate(name, steps.named_plan(name))
