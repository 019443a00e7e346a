"""How much memory a job needs and how much there is, so that a hopeless one is refused at once."""

import math
import os
import sys
from collections.abc import Sequence

from lenet_cli.backends.matching import Match, plain_scratch
from lenet_cli.system.cores import cgroup_limits


def available_host_bytes() -> int:
    """The tightest of physical memory, the control groups' limits and `ulimit -v`."""
    limits = [sys.maxsize]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in cgroup_limits("memory", name)]
    return min(limit for limit in limits if limit > 0)


def bytes_per_image(matches: Sequence[Match]) -> int:
    """An estimate of the activations, their gradients and the ops' own buffers."""
    values = 0
    for nodes, pattern in matches:
        first = nodes[0]
        values += 2 * math.prod(first.input_shape) + 3 * math.prod(first.output_shape)
        values += pattern.scratch(first) if pattern else plain_scratch(first)
    return 4 * values
