"""How many cores this process may keep busy, and the other limits of its control groups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")  # lists the control groups of this process
CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Count the cores that taskset, a batch scheduler, systemd or a container lets this process use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        *cgroup_limits("cpu", "cpu.max"),  # version 2
        *cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),  # version 1
    ]
    limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([cores, *limits])


def cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each control group that limits this process."""
    with suppress(OSError):
        for folder in _cgroup_folders(controller):
            with suppress(OSError, ValueError):  # it is hidden from a container, or says "max"
                text = " ".join((folder / name).read_text() for name in files)
                yield [int(word) for word in text.split()]


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the folder of our control group and of each above it, since Slurm and systemd limit a parent."""
    for line in MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2 has one tree for all controllers
            tree = CGROUPS
        elif controller in controllers.split(","):
            tree = CGROUPS / controller
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            yield tree / group
