"""Ours beside itself: threads, a busy core, augmentation, more data, mixed precision and MPI ranks."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli.data.formats.stored import Stored

ALL_REDUCE = """
import time, numpy
from mpi4py import MPI
vector, times = numpy.zeros(431080, "float32"), []
for _ in range(200):
    start = time.perf_counter()
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, vector)
    times.append(time.perf_counter() - start)
if MPI.COMM_WORLD.rank == 0:
    print(f"{1e3 * numpy.median(times):.2f} ms")
"""


def report(title, seconds, above, below):
    print(f"{title:58}{compared(seconds[above], seconds[below])}")


def beside_a_busy_core(run):
    def disturbed():
        with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as hog:
            try:
                time.sleep(0.05)
                return run()
            finally:
                hog.kill()

    return disturbed


def side_by_side(runs):
    """Unconnected one-thread runs at once: what the cores give with no barrier and nothing shared."""

    def run():
        with ThreadPoolExecutor(len(runs)) as pool:
            return 1 / sum(1 / seconds for seconds in pool.map(lambda each: each(), runs))

    return run


def threads():
    plan, training = steps.plan_for(), steps.mnist()["train"]
    tenfold = {"train": Stored(np.tile(training.images, (10, 1, 1, 1)), np.tile(training.labels, 10))}
    one, two = steps.ours(plan, 60, 1), steps.ours(plan, 100, 2)
    contenders = {
        "one": one,
        "apart": side_by_side([one, steps.ours(plan, 60, 1)]),
        "two": two,
        "augmented": steps.ours(steps.plan_for(augment=True), 100, 2),
        "tenfold": steps.ours(steps.plan_for(tenfold, shuffle=True), 100, 2),
        "disturbed": beside_a_busy_core(two),
    }
    seconds = alternate(contenders, 31)
    report("Speed of two threads over one", seconds, "one", "two")
    report("Speed of two unconnected runs over one", seconds, "one", "apart")
    report("Speed of two threads over that of two unconnected runs", seconds, "apart", "two")
    report("Time of two threads beside a busy core, over one's alone", seconds, "disturbed", "one")
    report("Time with --augment over without", seconds, "augmented", "two")
    report("Time with ten times the data, shuffled", seconds, "tenfold", "two")


def mixed_precision():
    for name, count in steps.IN_A_ROUND.items():
        runs = {
            each: steps.ours(steps.named_plan(name, precision=each), count, 2) for each in steps.precisions()
        }
        if "mixed" in runs:
            report(f"Speed of mixed precision over float32, {name}", alternate(runs, 31), "float32", "mixed")


def ranks():
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not mpiexec:
        print("There is no mpiexec, so ranks are not timed.")
        return
    flags = "--backend=cpu", "--threads=1", "--batch_size=256", "--iterations=100", "--classify=0"
    launchers = {count: (mpiexec, "-n", str(count)) for count in (1, 2)}
    contenders = {
        count: lambda launcher=launcher: steps.command(*flags, launcher=launcher)["iteration_ms"] / 1e3
        for count, launcher in launchers.items()
    }
    seconds = alternate(contenders, 11)
    report("Speed of two ranks over one, a thread each, batch 256", seconds, 1, 2)
    reduced = subprocess.check_output([*launchers[2], sys.executable, "-c", ALL_REDUCE], text=True).strip()
    each = 1e3 * statistics.median(seconds[1]) / 256
    print(f"One thread takes {each:.3f} ms an image; an all-reduce between two ranks takes {reduced}")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # the questions are about two cores
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    threads()
    mixed_precision()
    ranks()
