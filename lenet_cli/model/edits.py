"""Augmentation by mirroring, shifting, cutout and jitter, as one row of numbers for each image.

The host draws the rows, and a back end applies them as it gathers a batch. The views of test-time
augmentation are such rows too.
"""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array

GREY = 0.5  # the value that fills a cutout, and that a change of contrast leaves as it is
_STREAM = np.full(1, 0xFFFE, np.uint32)  # keeps these random numbers apart from the distortion's


class Edit(NamedTuple):
    """How to change an image. Each field is a number, or an array with one for each image."""

    mirrored: Any = 0
    down: Any = 0  # pixels from an output to its source. Beyond its edge, an image is reflected.
    right: Any = 0
    hole_top: Any = 0  # the hole is the square that cutout fills with grey
    hole_left: Any = 0
    hole_side: Any = 0
    gain: Any = 1  # a value becomes value * gain + offset, held between 0 and 1
    offset: Any = 0

    def rows(self) -> Array:
        """Return the fields as a float32 array whose last axis has EDIT_LENGTH entries."""
        return np.stack(np.broadcast_arrays(*self), axis=-1).astype(np.float32)


EDIT_LENGTH = len(Edit._fields)


@dataclass(frozen=True)
class Augmentation:
    """The limits within which training edits its images at random. It is false if it changes nothing."""

    flip: bool = False
    shift: int = 0  # pixels, either way
    cutout: int = 0  # the side of the hole
    jitter: float = 0.0  # the share by which brightness and contrast may change

    def __bool__(self) -> bool:
        return any(astuple(self))

    def draw(self, keys: Array, turns: Array, height: int, width: int) -> Array:
        """Draw a row of `Edit` for each key. With `flip`, an image is mirrored if its `turns` is odd."""
        words = draw(draw(keys, _STREAM)[..., None], np.arange(6, dtype=np.uint32))
        down, right, row, column, light, spread = np.moveaxis(words / 2**32, -1, 0)
        brightness, contrast = (1 + self.jitter * (2 * unit - 1) for unit in (light, spread))
        return Edit(
            mirrored=turns % 2 if self.flip else np.zeros_like(turns),
            down=np.floor(down * (2 * self.shift + 1)) - self.shift,
            right=np.floor(right * (2 * self.shift + 1)) - self.shift,
            hole_top=np.floor(row * height) - self.cutout // 2,
            hole_left=np.floor(column * width) - self.cutout // 2,
            hole_side=self.cutout,
            gain=brightness * contrast,
            offset=GREY * (1 - contrast),
        ).rows()


def views(metadata: ModelMetadata) -> tuple[Edit, ...]:
    """Return the edits whose scores test-time augmentation averages, or none if it is off."""
    if not metadata.tta:
        return ()
    mirrorings = (0, 1) if metadata.mirrors else (0,)
    return tuple(Edit(mirrored, down=step, right=step) for mirrored in mirrorings for step in (0, -1, 1))


def edited(xp: Any, images: Array, rows: Array) -> Array:
    """Apply each row's edit to its image. The images are floating-point, from 0 to 1."""
    count, _, height, width = images.shape
    edit = Edit(*rows.T[:, :, None, None])
    down = xp.arange(height)[:, None]
    across = xp.arange(width)
    source_rows = _reflected(xp, down + edit.down, height)
    mirrored_columns = xp.where(edit.mirrored, width - 1 - across, across)
    source_columns = _reflected(xp, mirrored_columns + edit.right, width)
    moved = images[xp.arange(count)[:, None, None], :, source_rows, source_columns].transpose(0, 3, 1, 2)
    lit = (moved * edit.gain[:, None] + edit.offset[:, None]).clip(0, 1)
    in_rows = (down >= edit.hole_top) & (down < edit.hole_top + edit.hole_side)
    in_columns = (across >= edit.hole_left) & (across < edit.hole_left + edit.hole_side)
    return xp.where((in_rows & in_columns)[:, None], images.dtype.type(GREY), lit)


def _reflected(xp: Any, indices: Array, side: int) -> Array:
    """Reflect the indices that lie beyond either edge back into the image."""
    return xp.maximum(side - 1 - abs(side - 1 - abs(indices)), 0).astype(np.int32)
