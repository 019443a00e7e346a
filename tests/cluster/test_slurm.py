"""The commands of docs/mpi.md under a real Slurm with one node."""

import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lenet_cli
from lenet_cli.storage.checkpoint import load_checkpoint
from tests.support.commands import ROOT, SMALL, tiny, write_idx

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=pmi2
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
NodeName=node1 CPUs=8
PartitionName=all Nodes=node1 Default=YES
"""
ONE_NODE = "--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1"  # these override the script's


def ask(*command):
    return subprocess.check_output(command, input="", text=True, timeout=120).strip()


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, [path.read_text() for path in Path().glob("*.out")]
        time.sleep(0.2)


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # which stays unused; v2 asks for systemd
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        daemons = [subprocess.Popen([name, "-D"], cwd=folder) for name in ("slurmctld", "slurmd")]
        wait_until(lambda: subprocess.getoutput("sinfo --noheader --format=%T") == "idle")
        yield
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    ask("scancel", "--me")


def documented(word):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/mpi.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if word in block)
    return block


class Job:
    def __init__(self):
        Path("job.sh").write_text(documented("#SBATCH"))
        self.number = ask("sbatch", "--parsable", *ONE_NODE, "job.sh")

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S+)", ask("scontrol", "show", "job", self.number))[1]

    def set(self, *settings):
        ask("scontrol", "update", f"JobId={self.number}", *settings)

    @property
    def output(self):
        path = Path(f"slurm-{self.number}.out")
        return path.read_text() if path.exists() else ""

    def wait_for_steps(self, starts):
        wait_until(lambda: self.output.count("Back end: ") == starts)
        time.sleep(5)


def test_the_script_checkpoints_at_its_limit_and_goes_on_until_cancelled():
    job = Job()
    job.wait_for_steps(1)
    job.set("TimeLimit=1")  # so the warning is due, and Slurm looks twice a minute
    wait_until(lambda: job["JobState"] == "PENDING")
    first = load_checkpoint(Path("run.safetensors")).step
    assert f"stopped after step {first};" in job.output and "on each of 2 ranks" in job.output

    job.set("TimeLimit=30", "StartTime=now+2")  # a requeued job would wait for two minutes
    job.wait_for_steps(2)
    assert f"Resuming run.safetensors after step {first}\n" in job.output
    ask("scancel", job.number)
    wait_until(lambda: job["JobState"] not in ("RUNNING", "COMPLETING"))
    assert (job["JobState"], job["Restarts"]) == ("CANCELLED", "1")
    assert load_checkpoint(Path("run.safetensors")).step > first


def test_the_script_saves_and_ends_when_the_run_is_over():
    images, labels = tiny()
    write_idx(".", "train", np.concatenate([images, images[:12]]), np.concatenate([labels, labels[:12]]))
    write_idx(".", "t10k", *tiny("t10k"))
    job = Job()
    wait_until(lambda: job["JobState"] not in ("PENDING", "RUNNING", "COMPLETING"))
    assert (job["JobState"], job["Restarts"]) == ("COMPLETED", "0"), job.output
    images, labels = tiny("t10k")
    assert np.mean(lenet_cli.Network.load(".").predict(images) == labels) > 0.8


def test_the_sweep_trains_a_network_in_each_task():
    write_idx(".", "train", *tiny())
    write_idx(".", "t10k", *tiny("t10k"))
    ask("bash", "-c", documented("LENET_MPI=0"))
    assert len({path.read_text() for path in Path().glob("seed*.csv")}) == 4


def test_a_command_in_an_interactive_shell_runs_alone():
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["srun", "-n", "4", "--pty", "bash", "--norc"], stdin=terminal, stdout=terminal
    ) as shell:
        os.read(keyboard, 1)  # the prompt
        os.write(keyboard, f"lenet-train {' '.join(SMALL)} 2> remarks; echo $? > status; exit\n".encode())
        try:
            shell.wait(60)
        finally:
            shell.kill()
    assert Path("status").read_text() == "0\n" and "interactive shell" in Path("remarks").read_text()
