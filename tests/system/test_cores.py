import os

import pytest

from lenet_cli.backends.memory import available_host_bytes
from lenet_cli.system import cores

STEP = "slurm/job_7/step_0/task_0"
LAYOUTS = {
    "version 2": (
        f"0::/{STEP}",
        {
            f"{STEP}/cpu.max": "max 100000",
            f"{STEP}/memory.max": "max",
            "slurm/job_7/cpu.max": "250000 100000",
            "slurm/job_7/memory.max": "5000000",
            "slurm/memory.max": "9000000",
            "slurm/job_8/memory.max": "1",
        },
    ),
    "version 1": (
        f"5:cpuset:/other\n4:memory:/{STEP}\n2:cpu,cpuacct:/{STEP}",
        {
            f"cpu/{STEP}/cpu.cfs_quota_us": "-1",
            f"cpu/{STEP}/cpu.cfs_period_us": "100000",
            "cpu/slurm/cpu.cfs_quota_us": "300000",
            "cpu/slurm/cpu.cfs_period_us": "100000",
            "memory/slurm/job_7/memory.limit_in_bytes": "5000000",
        },
    ),
    "a container that sees only its own group": (
        "0::/docker/a:b",
        {"cpu.max": "3 1", "memory.max": "5000000"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_above_the_process_counts(layout, tmp_path, monkeypatch):
    membership, files = LAYOUTS[layout]
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (cores.usable_cores(), available_host_bytes()) == (3, 5_000_000)
