"""Finding the straight, thin runs of ink in one direction, from which lines are made."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lenet_cli.images.handwriting.morphology import Indices, Ink, Mask, Pixels, runs_of

_SLOPES = np.linspace(-0.21, 0.21, 85)  # up to 12 degrees
_MOST_EDGE_PIXELS = 3000  # from which the slope is found
_SLENDER = 6  # a run is at least this many times as long as it is thick


@dataclass(frozen=True)
class StraightRuns:
    """Parallel runs, each one pixel thick. A line has several side by side, which cover it and its edges."""

    shape: tuple[int, ...]  # of the picture
    pixels: list[Indices]  # of each run in order, as indices into the flattened picture

    @classmethod
    def find(cls, marked: Mask, *, is_upright: bool) -> Self:
        """Find the nearly horizontal runs, or the nearly vertical ones."""
        indices = np.arange(marked.size).reshape(marked.shape)
        mask, indices = (marked.T, indices.T) if is_upright else (marked, indices)
        rises = _rises(mask)
        margin = int(np.abs(rises).max()) + 1
        sheared = _sheared(mask, rises, margin)
        pixels = []
        for row, start, stop in _slender_runs(sheared):
            columns = np.arange(start, stop)
            rows = (row - margin + rises[columns]).clip(0, len(mask) - 1)
            pixels.append(indices[rows, columns])
        return cls(marked.shape, pixels)

    @property
    def lengths(self) -> Indices:
        return np.array([len(run) for run in self.pixels], np.intp)

    def spans_between(self, holders: Mask) -> Indices:
        """Return each run's length from its first pixel in `holders` to its last, or 0 if it has none."""
        contacts = (np.flatnonzero(holders.take(run)) for run in self.pixels)
        return np.array([each[-1] - each[0] + 1 if len(each) else 0 for each in contacts], np.intp)

    def mask_of(self, chosen: Mask) -> Mask:
        """Return where the chosen runs are."""
        mask = np.zeros(self.shape, bool)
        for index in np.flatnonzero(chosen):
            mask.put(self.pixels[index], True)
        return mask

    def medians_of(self, chosen: Mask, values: Pixels) -> Pixels:
        """Return a picture in which each chosen run has the median of the values along it."""
        medians = np.zeros(self.shape, np.uint8)
        for index in np.flatnonzero(chosen):
            run = self.pixels[index]
            medians.put(run, np.sort(values.take(run))[len(run) // 2])
        return medians


def _rises(mask: Mask) -> Indices:
    """Return each column's offset in rows, at the slope that gathers the marks' upper edges best."""
    width = mask.shape[1]
    rows, columns = np.divmod(np.flatnonzero(mask[1:] & ~mask[:-1]), width)
    step = 1 + len(rows) // _MOST_EDGE_PIXELS
    starting_rows = np.rint(rows[::step] - _SLOPES[:, None] * columns[::step]).astype(np.intp) + width
    sharpness = [np.sum(np.bincount(each) ** 2) for each in starting_rows]
    slope = float(_SLOPES[np.argmax(sharpness)])
    return np.array(np.rint(slope * (np.arange(width) - width / 2)), np.intp)


def _sheared(mask: Mask, rises: Indices, margin: int) -> Mask:
    """Move each column up by its rise, within a margin above and below, so that lines become level."""
    sheared = np.zeros((len(mask) + 2 * margin, mask.shape[1]), bool)
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    sheared[rows + margin - rises[columns], columns] = True
    return sheared


def _slender_runs(mask: Mask) -> list[tuple[int, int, int]]:
    """Return the row, the start and the stop of each. A run may stray by a pixel, as no line is exact."""
    _, tops, bottoms = runs_of(mask.T)
    thinness: Ink = np.zeros(mask.shape, np.float32)  # one over the ink's thickness at each pixel
    thinness.T[mask.T] = np.repeat(1 / (bottoms - tops), bottoms - tops)
    widened = thinness.copy()
    np.maximum(widened[1:], thinness[:-1], out=widened[1:])
    np.maximum(widened[:-1], thinness[1:], out=widened[:-1])
    is_marked = widened > 0
    rows, starts, stops = runs_of(is_marked)
    totals = np.concatenate([[0], widened[is_marked].cumsum(dtype=np.float64)])
    ends = np.cumsum(stops - starts)
    is_slender = totals[ends] - totals[ends - (stops - starts)] >= _SLENDER
    return list(zip(rows[is_slender], starts[is_slender], stops[is_slender], strict=True))
