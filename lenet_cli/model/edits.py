"""Mirroring, shifting, cutting a square out and changing the light, as one row of numbers for each image.

The host draws the rows, and a back end's gather only follows them. Test-time views are such rows too.
"""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array

GREY = 0.5  # fills a hole, and is what contrast leaves alone
_STREAM = np.full(1, 0xFFFE, np.uint32)  # beside the distortion's


class Edit(NamedTuple):
    """Each is a number, or an array with one for each image."""

    mirrored: Any = 0
    down: Any = 0  # pixels from an output to its source. Beyond its edge, an image is reflected.
    right: Any = 0
    hole_top: Any = 0
    hole_left: Any = 0
    hole_side: Any = 0
    gain: Any = 1  # a value becomes value * gain + offset, held between 0 and 1
    offset: Any = 0

    def rows(self) -> Array:
        return np.stack(np.broadcast_arrays(*self), axis=-1).astype(np.float32)


EDIT_LENGTH = len(Edit._fields)


@dataclass(frozen=True)
class Edits:
    """How far training may go. It is false if it changes nothing."""

    flip: bool = False
    shift: int = 0  # pixels, either way
    cutout: int = 0  # the side of the hole
    jitter: float = 0.0  # the share by which brightness and contrast may change

    def __bool__(self) -> bool:
        return any(astuple(self))

    def draw(self, keys: Array, turns: Array, height: int, width: int) -> Array:
        """A row for each key. An image is mirrored where its number in `turns` is odd."""
        words = draw(draw(keys, _STREAM)[..., None], np.arange(6, dtype=np.uint32))
        down, right, row, column, light, spread = np.moveaxis(words / 2**32, -1, 0)
        brightness, contrast = (1 + self.jitter * (2 * unit - 1) for unit in (light, spread))
        return Edit(
            turns % 2 * self.flip,
            np.floor(down * (2 * self.shift + 1)) - self.shift,
            np.floor(right * (2 * self.shift + 1)) - self.shift,
            np.floor(row * height) - self.cutout // 2,
            np.floor(column * width) - self.cutout // 2,
            self.cutout,
            brightness * contrast,
            GREY * (1 - contrast),
        ).rows()


def views(metadata: ModelMetadata) -> tuple[Edit, ...]:
    """Those whose scores are averaged. With none, an image is scored as it is."""
    steps = (0, -1, 1) if metadata.tta else ()
    return tuple(Edit(mirrored, step, step) for mirrored in range(1 + metadata.mirrors) for step in steps)


def edited(xp: Any, images: Array, rows: Array) -> Array:
    """Floating-point images, each after its row."""
    count, _, height, width = images.shape
    edit = Edit(*rows.T[:, :, None, None])
    down, across = xp.arange(height)[:, None], xp.arange(width)
    source_rows = _reflected(xp, down + edit.down, height)
    source_columns = _reflected(xp, xp.where(edit.mirrored, width - 1 - across, across) + edit.right, width)
    moved = images[xp.arange(count)[:, None, None], :, source_rows, source_columns].transpose(0, 3, 1, 2)
    lit = (moved * edit.gain[:, None] + edit.offset[:, None]).clip(0, 1)
    in_rows = (down >= edit.hole_top) & (down < edit.hole_top + edit.hole_side)
    in_columns = (across >= edit.hole_left) & (across < edit.hole_left + edit.hole_side)
    return xp.where((in_rows & in_columns)[:, None], images.dtype.type(GREY), lit)


def _reflected(xp: Any, places: Array, side: int) -> Array:
    return xp.maximum(side - 1 - abs(side - 1 - abs(places)), 0).astype(np.int32)
