"""Decoding on helper processes, from scripts that are themselves killed or run in a pool."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.data.samples import ANSWERS, DIGITS, write_folders
from tests.support.commands import ROOT, wait_for

PREAMBLE = """
import multiprocessing, pathlib, time
import lenet_cli
from lenet_cli.data import decoding
decoding.PICTURES_FOR_A_PROCESS, decoding.usable_cores = 50, lambda: 2
"""


def start(script):
    Path("script.py").write_text(PREAMBLE + script)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen([sys.executable, "script.py"], env=environment, stdout=-1, stderr=-1, text=True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_sweep_in_a_pool_gives_the_results_of_plain_calls(method):
    write_folders("set", DIGITS[:300], ANSWERS[:300])
    process = start(f"""
def errors(seed):
    flags = dict(model="dense16,relu", iterations=20, random_seed=seed, backend="cpu", threads=2)
    return lenet_cli.train(data_dir="set", **flags).test_errors

if __name__ == "__main__":
    plain = [errors(1), errors(2)]
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        print(pool.map(errors, [1, 2]) == plain)
""")
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert out == "True\n", err


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
def test_workers_end_when_their_parent_is_killed():
    process = start("""
from lenet_cli.system.workers import worker_processes
pool = worker_processes(2)
busy = [pool.submit(time.sleep, 300) for _ in range(2)]
while not all(future.running() for future in busy):
    time.sleep(0.01)
pathlib.Path("started").touch()
time.sleep(300)
""")
    wait_for("started", process)
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    children = [child for task in tasks for child in (task / "children").read_text().split()]
    assert len(children) >= 2
    process.kill()
    process.communicate(timeout=30)  # which ends only when no child holds its pipes any longer

    def is_running(child):
        try:
            return Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_running, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
