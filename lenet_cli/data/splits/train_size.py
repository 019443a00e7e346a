"""Leaving training images out, so that a run learns from about `--train_size` of them."""

import logging

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.holdout import nested_subset
from lenet_cli.model.manifest import SplitRole, SplitRoles
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_TOLERANCE = 0.2  # the share of the size by which whole groups may miss it without a warning


def images_to_leave_out(training: Dataset, roles: SplitRoles, size: int) -> NDArray[np.bool_]:
    """Choose the images that a run of this size does not use. Test and validation images always stay."""
    candidates = np.flatnonzero(roles == SplitRole.TRAIN)
    labels, groups = training.labels[candidates], training.groups[candidates]
    class_count = len(np.unique(labels))
    if size < class_count:
        raise LenetError(
            f"{flag('train_size')}: {size:,} is too few for an image of each of the {class_count:,} classes; "
            f"give at least {class_count}"
        )
    is_chosen = nested_subset(labels, groups, size)

    count = int(is_chosen.sum())
    asked = flag("train_size", size)
    if size > len(candidates):
        log.warning(f"{asked} is more than there are to train on, so the run uses all {count:,} images")
    elif abs(count - size) > _TOLERANCE * size:
        log.warning(f"{asked} gives {count:,} images, since groups stay whole and every class needs one")
    else:
        log.info(f"Training on {count:,} of the {len(candidates):,} training images, in whole groups")

    is_left_out = np.zeros(len(training), bool)
    is_left_out[candidates] = ~is_chosen
    return is_left_out
