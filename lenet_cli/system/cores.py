"""How many cores this process may keep busy, and the other limits of its control groups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Honours taskset, batch schedulers, systemd and a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = *cgroup_limits("cpu", "cpu.max"), *cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for our group and each above it: Slurm and systemd limit a parent."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 has one tree for all
                tree, own = CGROUPS / (controllers and controller), PurePosixPath(path.lstrip("/"))
                for group in (own, *own.parents):
                    with suppress(OSError, ValueError):  # it is hidden from a container, or says "max"
                        yield [
                            int(word) for name in files for word in (tree / group / name).read_text().split()
                        ]
