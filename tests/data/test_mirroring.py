"""Which sets may be mirrored."""

import numpy as np
import pytest

from lenet_cli.data.mirroring import may_mirror

RANDOM = np.random.default_rng(0)
SIDED = RANDOM.integers(40, 200, (12, 3, 13, 15))  # patterns that look different in a mirror
EVEN = (SIDED + SIDED[..., ::-1]) // 2
LEFT, RIGHT = SIDED[0], SIDED[0, ..., ::-1]
NEARLY_RIGHT = (4 * RIGHT + SIDED[1]) // 5

CASES = {  # each class's pattern, its images, and the answer
    "all alike in a mirror": (EVEN[:5], 100, True),
    "two arrows": ([LEFT, RIGHT], 100, False),
    "two arrows among many even classes": ([*EVEN[1:], LEFT, RIGHT], 100, False),
    "one arrow among them": ([*EVEN[1:], LEFT], 100, True),
    "nearly each other's mirror images": ([*EVEN[1:], LEFT, NEARLY_RIGHT], 100, False),
    "writing": (SIDED[:5], 100, False),
    "two classes whose means are equal": ([*EVEN[:3], EVEN[0]], 100, False),
    "too few images to tell": (EVEN[:5], 5, False),
    "one class": (EVEN[:1], 100, False),
}


@pytest.mark.parametrize("name", CASES)
def test_a_mirror_is_allowed_only_where_it_is_shown_to_be_safe(name):
    patterns, each, expected = CASES[name]
    labels = np.arange(len(patterns) * each, dtype=np.int32) % len(patterns)
    noise = np.random.default_rng(1).normal(0, 30, (len(labels), 3, 13, 15))
    images = (np.array(patterns)[labels] + noise).clip(0, 255).astype(np.uint8)
    assert may_mirror(images, labels) is expected


def test_blank_images_are_not_mirrored():
    assert not may_mirror(np.zeros((40, 1, 1, 1), np.uint8), np.arange(40, dtype=np.int32) % 2)
