"""Telling whether large pictures show symbols, such as letters: thin strokes in the middle of plain paper."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.order import evenly_spaced
from lenet_cli.images.handwriting.morphology import erode

_SAMPLE = 40  # images
_LEAST_SHARE = 0.75  # of the sample must be symbols
_SIDE = 96  # about so many rows and columns of an image are looked at
_LEAST_CONTRAST = 48  # of 255
_PAPER, _INK = 0.2, 0.5  # distances from the paper's level, as shares of the contrast
_LEAST_PAPER = 0.6  # of the image
_LEAST_INK = 0.55  # of what is not paper. The rest is the soft edges of the strokes.
_WIDEST_STROKE = 1 / 7  # of a side
_MOST_BLOTS = 0.03  # of the ink lies in the middle of something wider
_LEAST_SPREAD, _MOST_OFF_CENTRE = 0.1, 0.15  # the ink's standard deviation and mean, as shares of a side


def are_symbols(training: Dataset, *, is_padded: bool) -> bool:
    """Tell whether most of the images show a symbol. Their labels have no part in it."""
    indices = evenly_spaced(np.arange(len(training)), _SAMPLE)
    symbols = 0
    for image in training.images[indices]:
        # Padding looks like ink beside light paper. But it cannot be told from black paper, so try both.
        symbols += _is_symbol(image) or (is_padded and _is_symbol(_without_black_margins(image)))
    return symbols >= _LEAST_SHARE * len(indices)


def _without_black_margins(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    rows, columns = np.nonzero(image.any(axis=0))
    if not len(rows):
        return image
    return image[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _is_symbol(image: NDArray[np.uint8]) -> bool:
    stride = max(1, min(image.shape[1:]) // _SIDE)
    grey = image[:, ::stride, ::stride].mean(axis=0)
    from_paper = np.abs(grey - np.median(grey))
    contrast = from_paper.max()
    is_paper = from_paper < _PAPER * contrast
    ink = from_paper > _INK * contrast
    has_two_tones = is_paper.mean() > _LEAST_PAPER and ink.sum() > _LEAST_INK * (~is_paper).sum()
    if contrast < _LEAST_CONTRAST or not has_two_tones:
        return False

    blots = erode(ink, round(_WIDEST_STROKE * min(ink.shape) / 2))
    is_thin = blots.sum() < _MOST_BLOTS * ink.sum()
    positions = (np.argwhere(ink) + 0.5) / ink.shape
    is_large = positions.std(axis=0).max() > _LEAST_SPREAD
    is_centred = np.abs(positions.mean(axis=0) - 0.5).max() < _MOST_OFF_CENTRE
    return bool(is_thin and is_large and is_centred)
