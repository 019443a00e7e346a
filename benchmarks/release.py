"""This code beside an earlier release from git's history: steps, commands and the first compile."""

import itertools
import json
import os
import subprocess
import sys
import tempfile

from benchmarks import steps
from benchmarks.timing import alternate, compared
from lenet_cli.system.cores import usable_cores

RELEASE = "662b3a1"
STEPS = {"lenet": 80, "cifar": 8, "cifar_best": 3}  # in a round
# It runs in the release, names its model, and times some steps for each line that it reads.
STEPPER = """
import json, sys
from benchmarks import steps
name, count, threads = sys.argv[1:]
plan = steps.plan_for() if name == "lenet" else steps.cifar_sized_plan(name)
print(json.dumps([plan.weights.model.layer_list, plan.options.batch_size]), flush=True)
run = steps.ours(plan, int(count), int(threads))
for _ in sys.stdin:
    print(run(), flush=True)
"""


def compare_steps(tree, name, count):
    """The release's model and batch, even if the preset has changed since."""
    words = [sys.executable, "-c", STEPPER, name, str(count), str(usable_cores())]
    with subprocess.Popen(
        words, cwd=tree, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as earlier:

        def step():
            print(file=earlier.stdin, flush=True)
            return float(earlier.stdout.readline())

        model, batch = json.loads(earlier.stdout.readline())
        plans = {
            each: steps.named_plan(name, model=model, batch_size=batch, precision=each)
            for each in steps.precisions()
        }
        ours = {each: steps.ours(plan, count, usable_cores()) for each, plan in plans.items()}
        seconds = alternate({RELEASE: step} | ours, 31)
    for above, below in [(RELEASE, each) for each in ours] + list(itertools.pairwise(ours)):
        title, pair = f"A step of {name}", f"{above} over {below}"
        print(f"{title:24}{pair:24}{compared(seconds[above], seconds[below])}")


def compare_commands(tree, title, flag, rounds, compiles=False):
    def run(root):
        with tempfile.TemporaryDirectory() as empty:
            settings = {"PYTHONPATH": str(root)} | ({"LENET_KERNEL_CACHE": empty} if compiles else {})
            words = [sys.executable, "-m", "lenet_cli", "--backend=cpu", flag]
            subprocess.run(words, cwd=empty, env=os.environ | settings, check=True, capture_output=True)

    seconds = alternate({RELEASE: lambda: run(tree), "ours": lambda: run(steps.ROOT)}, rounds)
    print(f"{title:24}{f'{RELEASE} over ours':24}{compared(seconds[RELEASE], seconds['ours'], unit=1)}")


if __name__ == "__main__":
    archive = subprocess.run(["git", "archive", RELEASE], cwd=steps.ROOT, capture_output=True)
    if archive.returncode:
        print(f"Skipped: it needs a clone whose history has {RELEASE}.")
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        for name, count in STEPS.items():
            compare_steps(folder, name, count)
        compare_commands(folder, "The sprint command", "--preset=sprint", 21)
        compare_commands(folder, "The first compile", "--iterations=1", 5, compiles=True)
