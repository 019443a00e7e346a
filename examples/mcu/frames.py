"""A camera's frames, and in NumPy what `classify_frame` makes of them."""

import numpy as np

BITS, SHIFTS = np.array([5, 6, 5]), np.array([11, 5, 0])


def to_rgb565(frames):
    return (frames >> 8 - BITS << SHIFTS).sum(axis=-1).astype("<u2")


def from_rgb565(words):
    values = words[..., None] >> SHIFTS & (1 << BITS) - 1
    return values << 8 - BITS | values >> 2 * BITS - 8


def fitted(frames, shape, fit):
    """From (count, height, width, 3) bytes to images of a network's shape."""
    (_, height, width, _), (channels, rows, columns) = frames.shape, shape
    down, across = _shares(height, rows, width, columns, fit), _shares(width, columns, height, rows, fit)
    area = down.sum(axis=1).max() * across.sum(axis=1).max()
    means = (down @ frames.transpose(0, 3, 1, 2) @ across.T + area // 2) // area
    if channels == 1:
        means = np.tensordot([19595, 38470, 7471], means, (0, 1))[:, None] + 32768 >> 16
    return means.astype(np.uint8)


def _shares(side, wanted, other_side, other_wanted, fit):
    """How much of each of the frame's pixels lies under each of the image's, along one side."""
    taken = np.clip(int(wanted * other_side / other_wanted + 0.5), 1, side) if fit == "crop" else side
    given = np.clip(int(side * other_wanted / other_side + 0.5), 1, wanted) if fit == "pad" else wanted
    shares, fine = np.zeros((wanted, side), int), np.arange(taken * given)
    np.add.at(shares, (fine // taken + (wanted - given) // 2, fine // given + (side - taken) // 2), 1)
    return shares
