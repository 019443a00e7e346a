"""MPI across the link, and the ordinary MPI tests under Open MPI."""

import os
import subprocess
import sys

import pytest

import lenet_cli
from tests.cluster.hosts import LAUNCHERS, OPEN_MPI, bytes_per_step, train
from tests.support.commands import ROOT, TINY, as_flags
from tests.support.recorded import RUNS, assert_weights_match

GRADIENT_BYTES = 4 * 431_080
under_each = pytest.mark.parametrize("mpi", LAUNCHERS)


def test_the_hosts_reach_nothing_else():
    for host in ("node1", "node2"):
        (route,) = subprocess.check_output(["ip", "-n", host, "route"], text=True).splitlines()
        assert route.startswith("10.77.0.0/24 dev eth0")


@under_each
def test_each_rank_has_a_host_of_its_own(mpi):
    code = (
        "from mpi4py import MPI\nworld = MPI.COMM_WORLD\n"
        "found = world.gather((MPI.Get_processor_name(), world.Split_type(MPI.COMM_TYPE_SHARED).size))\n"
        "found and print(MPI.get_vendor()[0], found)"
    )
    printed = subprocess.check_output([*LAUNCHERS[mpi], sys.executable, "-c", code], input="", text=True)
    assert printed.strip() == f"{mpi} [('node1', 1), ('node2', 1)]"


@under_each
def test_splitting_sends_at_most_a_quarter_of_the_bytes(mpi):
    whole, split = (bytes_per_step(mpi, TINY, *flags) for flags in ([], ["--split_dense"]))
    assert 2 * GRADIENT_BYTES < whole < 2.2 * GRADIENT_BYTES  # so none went through shared memory
    assert whole / 5 < split <= whole / 4


@under_each
def test_a_recorded_run_holds_across_the_link(mpi):
    train(mpi, *as_flags(RUNS["seed7"]), "--split_dense", "--save_data")
    assert_weights_match(lenet_cli.Network.load(".").weights, "seed7")


def test_a_slow_link_is_reported_once():
    """The link makes each all-reduce take 14 ms, and the rest of such a step takes a fraction of one."""
    flags = TINY, "--model=dense512", "--batch_size=2", "--iterations=200"
    remarks = train("MPICH", *flags)[1]
    assert remarks.count("the all-reduce takes") == 1 and "try --split_dense" in remarks
    assert "all-reduce" not in train("MPICH", *flags, "--split_dense")[1]


def test_the_mpi_tests_pass_under_open_mpi():
    files = (f"tests/training/test_{name}.py" for name in ("mpi", "split_dense"))
    command = [sys.executable, "-m", "pytest", "-q", *files]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | OPEN_MPI, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
