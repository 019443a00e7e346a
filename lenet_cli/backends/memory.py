"""How much memory a job needs and how much there is, so that a hopeless one is refused at once."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lenet_cli.backends.matching import Match

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_host_bytes() -> int:
    """The tightest of physical memory, the container's limit and `ulimit -v`."""
    limits = [sys.maxsize]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def bytes_per_image(matches: Sequence[Match]) -> int:
    """An estimate of the activations, their gradients and the ops' own buffers."""
    values = 0
    for nodes, pattern in matches:
        first = nodes[0]
        values += 2 * math.prod(first.input_shape) + 3 * math.prod(first.output_shape)
        values += 0 if pattern else first.layer.scratch(first.input_shape)
    return 4 * values
