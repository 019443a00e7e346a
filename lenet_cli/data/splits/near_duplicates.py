"""Which images look alike, and which are copies. Time and memory grow in proportion to the set.

No fixed threshold works, since two frames of one video may be less alike than two people's digits. So every
likeness is judged beside the others in its class.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import Array

SIDE = 16  # of a thumbnail
_FINE, _COARSE = 0.4, 1.5  # blurs, in a thumbnail's pixels. Their difference drops both noise and lighting.
# A group's mean squared distance to the nearest cluster, over that between its own two parts; and the same
# for one that is no larger than the others, beside the upper quartile of their sizes.
_ISOLATION, _LESSER_ISOLATION, _USUAL_SIZE = 2.2, 1.1, 1.5
_BLOCK = 640  # images that are all compared with each other
_CHANCE = 0.05  # the share of unrelated neighbours that are taken for frames of one video
_VALUES = 1 << 20  # converted at a time
_RANK = 6  # of the neighbour that shows how near strangers get
_COPY_RESIDUE, _COPY_RATIO = 0.11, 0.45  # the most that a copy differs; and beside that neighbour
_EDIT_DISTANCE, _EDIT_RATIO = 0.35, 0.33  # the same for an edited one
_MANY_EDITS = 0.05  # of a set. Chance gives about a tenth as many.


def thumbnails(images: Array, places: Array) -> NDArray[np.float32]:
    """Grey, as rows of length 1."""
    rows: NDArray[np.float32] = _blurred(images, places, _FINE)[:, 0]
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1)[:, None]  # a blank image stays near 0
    return rows


def _blurred(images: Array, places: Array, *blurs: float) -> Array:
    """(places, blurs, pixels), each less the coarse one."""
    _, channels, height, width = images.shape
    rows = np.empty((len(places), len(blurs), SIDE * SIDE), np.float32)
    step = max(1, _VALUES // images[0].size)
    for start in range(0, len(places), step):
        grey = images[places[start : start + step]].sum(axis=1, dtype=np.float32) / channels
        coarse, *fine = (
            _blur(height, blur) @ (grey.reshape(-1, width) @ _blur(width, blur).T).reshape(-1, height, SIDE)
            for blur in (_COARSE, *blurs)
        )
        rows[start : start + step] = (np.stack(fine, axis=1) - coarse[:, None]).reshape(
            len(grey), len(blurs), -1
        )
    return rows


def look_alikes(images: Array, labels: Array, order: Array, folders: Array) -> NDArray[np.intp]:
    """A group for each image. `order` is that of their names or rows, and `folders` numbers theirs."""
    groups = np.arange(len(images))
    for places in (each for each in _by_class(labels, order) if len(each) > 2):
        rows = thumbnails(images, places)
        starts = _runs(rows, folders[places])
        sizes = np.diff(starts, append=len(rows))
        centres = np.add.reduceat(rows, starts) / sizes[:, None].astype(np.float32)
        leaders = np.empty(len(starts), np.intp)
        for block in _blocks(centres, np.arange(len(starts)), _BLOCK):
            leaders[block] = block[_isolated(centres[block], sizes[block])]
        groups[places] = places[starts[leaders]].repeat(sizes)
    return groups


def are_copies(images: Array, labels: Array, originals: Array, their_labels: Array) -> NDArray[np.bool_]:
    """Whether each image is one of the originals of its class, resized or saved again.

    Slightly edited ones count only if there are many, since a few strangers are as alike as that.
    """
    (found, edited), count = np.zeros((2, len(images)), bool), len(images)
    both = np.concatenate([labels, their_labels])
    for places in _by_class(both, np.arange(len(both))):
        own, theirs = places[places < count], places[places >= count] - count
        if not (len(own) and len(theirs)):
            continue
        rows = np.concatenate([thumbnails(images, own), thumbnails(originals, theirs)])
        for block in _blocks(rows, np.arange(len(rows)), 10 * _BLOCK):
            asked, known = block[block < len(own)], block[block >= len(own)]
            if len(asked) and len(known):
                distances = np.sqrt(np.maximum(2 - 2 * rows[asked] @ rows[known].T, 0))
                rank, each = min(_RANK, len(known) - 1), np.arange(len(asked))
                first, later = np.argpartition(distances, (0, rank), axis=1)[:, [0, rank]].T
                near, far = distances[each, first], distances[each, later] if rank else 1
                edited[own[asked]] = near < np.minimum(_EDIT_RATIO * far, _EDIT_DISTANCE)
                likely = near < 2 * _EDIT_DISTANCE
                mine = own[asked[likely]]
                pair = (theirs[known[at[likely]] - len(own)] for at in (first, later))
                near, far = (_residue(images, mine, originals, at) for at in pair)
                found[mine] = near < np.minimum(_COPY_RATIO * (far if rank else 1), _COPY_RESIDUE)
    are_many = (edited & ~found).sum() > max(2, _MANY_EDITS * count)
    return np.asarray(found | edited & are_many)


def _residue(images: Array, places: Array, originals: Array, theirs: Array) -> Array:
    """The share of each image that no blurring or sharpening of its original explains."""
    target = _blurred(images, places, 0.5)
    bases = _blurred(originals, theirs, 0.3, 0.5, 0.7).astype(np.float64)
    weights = np.linalg.solve(
        bases @ bases.transpose(0, 2, 1) + 1e-3 * np.eye(3), bases @ target.transpose(0, 2, 1)
    )
    return np.sqrt(
        (np.square(target[:, 0] - (weights * bases).sum(axis=1)).sum(axis=1) + 1)
        / (np.square(target).sum(axis=(1, 2)) + 1)
    )


def _by_class(labels: Array, order: Array) -> list[Array]:
    places = np.lexsort((order, labels))
    return np.split(places, np.flatnonzero(np.diff(labels[places])) + 1)


@cache
def _blur(side: int, blur: float) -> Array:
    """(SIDE, side): it shrinks an axis too."""
    offsets = (np.arange(side) + 0.5) * (SIDE / side) - (np.arange(SIDE)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / (blur * max(1, SIDE / side))) ** 2)
    weights[weights < 1e-9] = 0  # tiny floats are slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _runs(rows: Array, folders: Array) -> Array:
    """Where each run starts, of neighbours that share a small folder or are more alike than by chance."""
    first, second = np.random.RandomState(0).randint(len(rows), size=(2, min(2000, 20 * len(rows))))
    by_chance = np.einsum("ij,ij->i", rows[first], rows[second])[first != second]
    likeness = np.einsum("ij,ij->i", rows[1:], rows[:-1])
    joined = likeness > np.quantile(by_chance, 1 - _CHANCE) if len(by_chance) else likeness > 1
    joined &= joined.mean() > 3 * _CHANCE  # or else the order means nothing
    joined |= (folders[1:] == folders[:-1]) & (3 * np.bincount(folders)[folders[1:]] <= len(rows))
    # Even a class that is one video must have a part to spare.
    starts = np.flatnonzero(np.append(True, ~joined))
    since = np.arange(len(rows)) - starts.repeat(np.diff(starts, append=len(rows)))
    return np.flatnonzero(since % -(-len(rows) // 3) == 0)


def _blocks(rows: Array, places: Array, most: int) -> Iterator[Array]:
    """Halve them again and again, across the line between two means, which seldom cuts a tight group."""
    if len(places) <= most:
        yield places
        return
    sample = rows[places[:: len(places) // 256]]
    sample = sample - sample.mean(axis=0)
    direction = sample[np.abs(sample).sum(axis=1).argmax()]
    for _ in range(5):
        direction = np.sign(sample @ direction) @ sample
    along = np.concatenate([rows[each] @ direction for each in np.array_split(places, len(places) // _BLOCK)])
    order = np.argsort(along, kind="stable")
    third = len(order) // 3
    cut = third + np.diff(along[order[third : 2 * third]]).argmax() + 1  # at the widest gap near the middle
    yield from _blocks(rows, places[order[:cut]], most)
    yield from _blocks(rows, places[order[cut:]], most)


def _isolated(centres: Array, sizes: Array) -> Array:
    """For each centre, a member of its largest cluster that stands apart, as styles of writing do not."""
    rounds, most = [*_ward(centres, sizes)], np.clip(10, sizes.sum() / 3, sizes.sum() / 2)

    def groups(usual: float) -> Array:
        found = np.arange(len(centres))
        for clusters, size, isolation in rounds:
            is_group = isolation > np.where(size <= usual, _LESSER_ISOLATION, _ISOLATION)
            found = np.where(is_group & (size <= most), clusters, found)
        return found

    return groups(_USUAL_SIZE * np.quantile(np.bincount(sure := groups(0), sizes)[sure], 0.75))


def _ward(centres: Array, sizes: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Ward's clustering, in rounds that merge all pairs that are each other's nearest.

    Each gives every centre's cluster, named by a member; its size; and its isolation, if it merges next.
    """
    clusters = names = np.arange(len(centres))
    centres, sizes = centres.copy(), sizes.astype(np.float32)
    scatter = (sizes > 1) * sizes * (1 - np.square(centres).sum(axis=1)).clip(0)  # squares about the centre
    within = 2 * scatter / np.maximum(sizes - 1, 1)
    centres[:, 0] += np.random.RandomState(0).uniform(0, 0.02, len(centres))  # ties would take a round each
    while len(names) > 1:
        costs = centres @ centres.T  # in place, it becomes Ward's
        halves, lightness = costs.diagonal() / 2, 0.5 / sizes
        costs -= halves
        np.subtract(halves[:, None], costs, out=costs)
        costs /= lightness[:, None] + lightness
        np.fill_diagonal(costs, np.inf)
        nearest, own = costs.argmin(axis=1), np.arange(len(names))
        kept = np.flatnonzero((nearest[nearest] == own) & (own < nearest))
        kept = kept if len(kept) else own[:1]  # rounding may leave no such pair
        pairs = np.array([kept, gone := nearest[kept]])
        between = ((costs[kept, gone] + scatter[pairs]) / sizes[pairs]).sum(axis=0)
        isolation, own = np.zeros(len(names)), np.searchsorted(names, clusters)
        isolation[pairs] = between / (within[pairs] + 1e-6)
        yield names[own], sizes[own], isolation[own]

        renamed = np.arange(len(clusters))
        renamed[names[gone]] = names[kept]
        clusters = renamed[clusters]
        within[kept] = between
        scatter[kept] += scatter[gone] + costs[kept, gone]
        sizes[kept] += sizes[gone]
        centres[kept] += (centres[gone] - centres[kept]) * (sizes[gone] / sizes[kept])[:, None]
        centres, sizes, scatter, within, names = (
            np.delete(each, gone, axis=0) for each in (centres, sizes, scatter, within, names)
        )
