"""Which of the images at hand a network has trained on already, as they are or as copies."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.names import folded
from lenet_cli.data.splits.groups import Mask, copies_in
from lenet_cli.model.seen import Seen, among, union

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Past:
    """By default, that of a new network. A fingerprint tells no edited copy, so that takes the originals."""

    seen: Seen = field(default_factory=Seen)
    classes: tuple[str, ...] = ()
    at_hand: Data = field(default_factory=Data)
    recall: Callable[[], Dataset | None] | None = None  # reads its training images, if it knows their place
    trusts_held_out: bool = True  # whether those were checked with today's groups

    def has_trained_on(self, dataset: Dataset) -> Mask:
        found = among(dataset.fingerprints, self.seen.trained)
        is_clear = among(dataset.fingerprints, self.seen.held_out) & self.trusts_held_out
        if len(self.seen.trained) and len(places := np.flatnonzero(~found & ~is_clear)):
            asked = dataset.subset(places)
            for each in self._originals:
                found[places] |= copies_in(asked, each, among(each.fingerprints, self.seen.trained))
        return found

    def may_have_trained_on(self, dataset: Dataset) -> bool:
        """Whether training images of its classes are lost, so that any new image may be an edited one."""
        if not {*map(folded, self.classes)} & {
            folded(dataset.class_name(each)) for each in dataset.class_counts()
        }:
            return False
        lost = self._lost(self._originals)
        return lost > 0 and (self.recall is not None or lost + self.seen.absent < len(self.seen.trained))

    @cached_property
    def _originals(self) -> list[Dataset]:
        found = [each for each in self.at_hand if each]
        if self.recall and self._lost(found):
            log.info("Reading the network's earlier training images, to look for copies of them")
            found += filter(None, [self.recall()])
        if lost := self._lost(found):
            log.info(
                f"{lost:,} of the network's training images are gone, so only exact copies of them are told"
            )
        return found

    def _lost(self, sets: list[Dataset]) -> int:
        """Since its latest run."""
        lacking = ~among(self.seen.trained, union(*(each.fingerprints for each in sets)))
        return max(0, int(lacking.sum()) - self.seen.absent)
