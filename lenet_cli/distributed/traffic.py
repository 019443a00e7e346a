"""What the ranks send each other: the layers that --split_dense splits, and advice for a slow link."""

import logging

import numpy as np

from lenet_cli.backends.split_dense import worth_splitting
from lenet_cli.config.flags import Config
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.model import Model, Node
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

JUDGED_SECONDS = 1.0  # the link is judged only after this long, so that a slow start does not count


def layers_to_split(config: Config, batch_size: int, model: Model, ranks: Ranks) -> list[Node]:
    """Return the dense layers that `--split_dense` splits across the ranks, and log which they are."""
    if not config.split_dense:
        return []
    if nodes := worth_splitting(model, batch_size, ranks.size):
        log.info("Splitting %s across the %d ranks", ", ".join(node.name for node in nodes), ranks.size)
    elif ranks.size == 1:
        log.warning(f"{flag('split_dense')} has no effect without several MPI ranks")
    else:
        log.warning(
            f"{flag('split_dense')} has no effect, because no dense layer is large enough to gain at a "
            "batch of %d",
            batch_size,
        )
    return nodes


class TrafficWatch:
    """Warns once if the all-reduce takes most of a run's time."""

    def __init__(self, config: Config, batch_size: int, model: Model, ranks: Ranks) -> None:
        self._config = config
        self._model = model
        self._ranks = ranks
        self._batch_size = batch_size
        self._watching = ranks.size > 1 and not config.split_dense
        self._seconds = self._reducing = 0.0

    def add(self, seconds: float, reducing: float) -> None:
        """Count a chunk of steps, which took `seconds`. This rank spent `reducing` of it in all-reduces."""
        self._seconds += seconds
        self._reducing += reducing
        if not self._watching or self._seconds < JUDGED_SECONDS:
            return
        # A rank's time there includes waiting for the slowest rank, so only the least time measures the link.
        by_rank = np.zeros(self._ranks.size)
        by_rank[self._ranks.rank] = self._reducing
        share = self._ranks.total(*by_rank).min() / self._seconds
        if share > 0.5:
            self._watching = False
            log.warning("the all-reduce takes %.0f%% of each step; try %s", 100 * share, self._advice())

    def _advice(self) -> str:
        sync_every = self._config.sync_every
        options = [flag("sync_every", 8 * sync_every), f"a larger {flag('batch_size')}"]
        if sync_every == 1 and worth_splitting(self._model, self._batch_size, self._ranks.size):
            options.insert(0, flag("split_dense", True))
        return f"{', '.join(options)}, or one process with more {flag('threads')}"
