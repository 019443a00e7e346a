"""Running on the hosts that two_hosts.sh makes."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.commands import COMMAND

PACKAGES = "apt-get install --no-install-recommends iproute2 openmpi-bin slurmctld slurmd slurm-client"
REMOTE = str(Path(__file__).with_name("remote.sh"))
OPEN_MPI = {
    "LENET_TEST_MPIEXEC": "mpiexec.openmpi",
    "MPI4PY_LIBMPI": "libmpi.so.40",  # and not the MPICH wheel's
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",  # both hosts would take the same core
}
LAUNCHERS = {
    "MPICH": [
        str(Path(sys.executable).with_name("mpiexec")),
        *("-launcher", "ssh", "-launcher-exec", REMOTE, "-hosts", "node1,node2"),
    ],
    "Open MPI": [
        *("env", *(f"{name}={value}" for name, value in OPEN_MPI.items())),
        *("mpiexec.openmpi", "--mca", "plm_rsh_agent", REMOTE, "--host", "node1,node2"),
    ],
}


def require_hosts():
    if not os.environ.get("INSIDE_TWO_HOSTS"):
        raise SystemExit("this needs the hosts of tests/cluster/two_hosts.sh; use the Makefile's target")


def train(mpi, *flags):
    """The JSON result and the remarks of a run with one thread on each host; or, with no `mpi`, on one."""
    command = [*LAUNCHERS.get(mpi, ()), *COMMAND, "--backend=cpu", "--threads=1", "--classify=0", "--json"]
    done = subprocess.run([*command, *flags], input="", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def link_bytes():
    """In both directions, with all headers."""
    (link,) = json.loads(subprocess.check_output(["ip", "-json", "-stats", "link", "show", "eth0"]))
    return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]


def bytes_per_step(mpi, *flags):
    """The difference between two lengths of run leaves out starting and ending."""
    counts = [link_bytes()]
    for steps in (16, 96):
        train(mpi, *flags, f"--iterations={steps}")
        counts.append(link_bytes())
    return (counts[2] - 2 * counts[1] + counts[0]) / 80
