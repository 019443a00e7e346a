"""`python -m benchmarks.interpreters PYTHON`: steps under that interpreter's llvmlite, and under ours."""

import subprocess
import sys
from contextlib import ExitStack

from benchmarks import steps
from benchmarks.timing import alternate, compared

# It times some steps for each line that it reads.
STEPPER = """
import sys, llvmlite
from benchmarks import steps
from lenet_cli.system.cores import usable_cores
run = steps.ours(steps.named_plan(sys.argv[1]), steps.IN_A_ROUND[sys.argv[1]], usable_cores())
print(llvmlite.__version__, flush=True)
for _ in sys.stdin:
    print(run(), flush=True)
"""


def stepper(stack, python, name):
    words = [python, "-c", STEPPER, name]
    child = subprocess.Popen(words, cwd=steps.ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    stack.enter_context(child)

    def step():
        print(file=child.stdin, flush=True)
        return float(child.stdout.readline())

    return f"{child.stdout.readline().strip()} ({python})", step


if __name__ == "__main__":
    for name in steps.IN_A_ROUND:
        with ExitStack() as stack:
            seconds = alternate(
                dict(stepper(stack, each, name) for each in (sys.argv[1], sys.executable)), 31
            )
        print(f"A step of {name} with llvmlite {' over '.join(seconds)}: {compared(*seconds.values())}")
