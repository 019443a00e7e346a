"""Finding the paper in a picture that also shows a desk or a scanner's lid along its sides."""

import numpy as np

from lenet_cli.images.handwriting.morphology import Pixels

# As shares of the paper's level: a strip is black or dim. Unlike a shadow, it has no writing.
_BLACK, _DIM = 0.35, 0.65
_INK = 0.7  # of the level of its row
_LEAST_CONTRAST = 24  # of 255, which the grain of a dark strip does not reach
_LEAST_PAPER = 0.25  # of the rows
_MOST_INK = 0.2  # of a row of paper


def find_paper(pixels: Pixels) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of what remains without dark strips along the sides."""
    left, right = _rows_of_paper(pixels.T)
    top, bottom = _rows_of_paper(pixels[:, left:right])
    height, width = pixels.shape
    if right - left == width and bottom - top < height:  # strips at the top or bottom may have hidden others
        left, right = _rows_of_paper(pixels[top:bottom].T)
    return left, top, right, bottom


def _rows_of_paper(pixels: Pixels) -> tuple[int, int]:
    """Return the first row of the paper, and the row after its last."""
    height, width = pixels.shape
    in_order = np.sort(pixels, axis=1, kind="stable")
    darkest, without_ink, medians = in_order[:, [0, int(_MOST_INK * width), width // 2]].T
    paper_level = np.sort(without_ink)[int((1 - _LEAST_PAPER) * height)]
    is_written = (darkest < _INK * medians) & (medians - darkest > _LEAST_CONTRAST)
    is_black = (medians < _BLACK * paper_level) & ~is_written
    is_dim = medians < _DIM * paper_level

    def depth_of_strip(order: slice) -> int:
        dim_rows = int(is_dim[order].argmin())
        return int(is_black[order].argmin()) if is_written[order][:dim_rows].any() else dim_rows

    return depth_of_strip(slice(None)), height - depth_of_strip(slice(None, None, -1))
