"""Logical tori folded onto a torus, a mesh or Tofu, so that logical neighbours are one link apart.

The physical axes are shared out among the logical ones, and each logical axis is a cycle through a box in its share.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from fabric.inputs.errors import InputError
from fabric.scenario.topologies import TOFU_UNIT
from fabric.topology.fabric import Fabric
from fabric.topology.routes import Method
from fabric.topology.torus import SHORTEST_RING

MAX_FOLDED_AXES = 8  # every way to share them out is tried
_BOXES_PER_SHARING, _MOST_BOXES_TRIED = 64, 200


class _Axis(NamedTuple):
    size: int
    wraps: bool


Box = tuple[int, ...]  # how far it extends along each axis


def fold(shape: Sequence[int], fabric: Fabric, is_free: np.ndarray) -> np.ndarray:
    """The host of each rank, with the last logical axis fastest, in the smallest free box that can take the shape."""
    if not len(fabric.routes.axes):
        raise InputError("is for a torus, a mesh or Tofu; give ranks in its place")
    axes = [_Axis(int(axis["size"]), bool(axis["wraps"])) for axis in fabric.routes.axes]
    sizes = [axis.size for axis in axes]
    if sum(size > 1 for size in sizes) > MAX_FOLDED_AXES:
        raise InputError(f"is for a torus of at most {MAX_FOLDED_AXES} axes; give ranks or hosts in its place")
    plans = _plans(shape, axes, fabric.routes.method is Method.TOFU)
    for box, shares in islice(plans.items(), _MOST_BOXES_TRIED):
        if (corner := free_corner(is_free.reshape(sizes), box)) is not None:
            places = np.zeros((*shape, len(axes)), np.int64) + corner
            for logical, (length, share) in enumerate(zip(shape, shares, strict=True)):
                cycle = _cycle(length, [box[axis] for axis in share], [axes[axis] for axis in share])
                np.moveaxis(places, logical, -2)[..., share] += cycle
            return np.ravel_multi_index(tuple(places.reshape(-1, len(axes)).T), sizes)
    logical_torus, physical = "x".join(map(str, shape)), "x".join(map(str, sizes))
    if plans:
        raise InputError(f"other jobs leave no box free for a {logical_torus} torus; enlarge the topology")
    raise InputError(
        f"no {logical_torus} torus folds onto these {physical} hosts, as each of its axes needs a ring or two physical "
        "axes to itself, and an odd one a ring of odd length; change it or topology.shape, or give ranks in its place"
    )


def _plans(shape: Sequence[int], axes: list[_Axis], is_tofu: bool) -> dict[Box, list[list[int]]]:
    """Boxes that can take the shape, best first, each with the physical axes of every logical axis."""
    usable = [index for index, axis in enumerate(axes) if axis.size > 1 or is_tofu]
    choices = round(_BOXES_PER_SHARING ** (1 / len(shape)))
    found = []
    for owners in product(range(len(shape)), repeat=len(usable)):
        shares = [
            [axis for axis, owner in zip(usable, owners, strict=True) if owner == each] for each in range(len(shape))
        ]
        # Tofu's own way is to pair each long axis with a short one.
        unpaired = is_tofu * sum(abs(sum(1 if axis < len(TOFU_UNIT) else -1 for axis in share)) for share in shares)
        options = [
            _boxes(length, tuple(axes[axis] for axis in share))[:choices]
            for length, share in zip(shape, shares, strict=True)
        ]
        for parts in product(*options):
            extents = dict(
                zip((axis for share in shares for axis in share), (n for part in parts for n in part), strict=True)
            )
            box = tuple(extents.get(axis, 1) for axis in range(len(axes)))
            found.append(((math.prod(box), unpaired, _diameter(box, axes), box), shares))
    plans: dict[Box, list[list[int]]] = {}
    for (*_, box), shares in sorted(found):
        plans.setdefault(box, shares)
    return plans


@cache
def _boxes(length: int, axes: tuple[_Axis, ...]) -> list[Box]:
    """The best boxes on these axes that hold a cycle of that length: the smallest, and then the most compact."""
    if not axes:
        return [()] if length == 1 else []
    found = []
    longest = max(range(len(axes)), key=lambda axis: axes[axis].size)
    ranges = [range(1, min(axis.size, length) + 1) for axis in axes]
    for others in product(*ranges[:longest], *ranges[longest + 1 :]):
        least = -(-length // math.prod(others))
        for extent in {least, axes[longest].size} if least <= axes[longest].size else ():
            box = (*others[:longest], extent, *others[longest:])
            if length < SHORTEST_RING or _spine(length, box, axes) is not None:
                found.append((math.prod(box), _diameter(box, axes), box))
    return [box for *_, box in sorted(found)[:_BOXES_PER_SHARING]]


def _diameter(box: Sequence[int], axes: Sequence[_Axis]) -> int:
    return sum(extent // 2 if _is_ring(extent, axis) else extent - 1 for extent, axis in zip(box, axes, strict=True))


def _is_ring(extent: int, axis: _Axis) -> bool:
    return axis.wraps and extent == axis.size


def _spine(length: int, box: Sequence[int], axes: Sequence[_Axis]) -> tuple[int, bool] | None:
    """The axis along which the cycle's teeth stand, and whether it closes by wrapping, or by a row of its own."""
    for index, (extent, axis) in enumerate(zip(box, axes, strict=True)):
        if _is_ring(extent, axis) and extent <= length and (length - extent) % 2 == 0:
            return index, True
    for index, extent in enumerate(box):
        if length % 2 == 0 and 1 < extent <= length // 2:
            return index, False
    return None


def _cycle(length: int, box: Sequence[int], axes: Sequence[_Axis]) -> np.ndarray:
    """Places in the box, each next to the one before, and the last next to the first."""
    if length < SHORTEST_RING or not (found := _spine(length, box, axes)):
        return _snake(box)[:length]
    spine, wraps = found
    width, rows = box[spine], _snake([*box[:spine], *box[spine + 1 :]])
    if wraps:
        cells = list(_comb(width, len(rows), length))
    else:
        cells = [(column, row + 1) for column, row in _comb(width, len(rows) - 1, length - width)]
        cells += [(column, 0) for column in reversed(range(width))]
    column, row = np.array(cells).T
    return np.insert(rows[row], spine, column, axis=1)


def _comb(width: int, depth: int, length: int) -> Iterator[tuple[int, int]]:
    """A path of `length` cells from one end of row 0 to the other. Each pair of columns makes a tooth."""
    pairs = (length - width) // 2  # of cells off row 0, still to be taken in
    for column in range(0, width - 1, 2):
        reach = min(pairs, depth - 1)
        pairs -= reach
        yield from ((column, row) for row in range(reach + 1))
        for row in range(reach, -1, -1):
            yield column + 1, row
            if pairs and column + 3 == width and row > 1 and (reach - row) % 2 == 0:  # a last column with no partner
                pairs -= 1
                yield from ((column + 2, row), (column + 2, row - 1))
    if width % 2:
        yield width - 1, 0


def _snake(box: Sequence[int]) -> np.ndarray:
    """Every place in the box, each next to the one before."""
    places = np.zeros((1, 0), np.int64)
    for extent in box:
        along = np.tile(np.arange(extent), (len(places), 1))
        along[1::2] = along[1::2, ::-1]
        places = np.column_stack([places.repeat(extent, axis=0), along.ravel()])
    return places


def free_corner(is_free: np.ndarray, box: Box) -> np.ndarray | None:
    """The first place in the grid from which the box is all free."""
    for axis, extent in enumerate(box):
        taken = np.insert(np.cumsum(~np.moveaxis(is_free, axis, 0), axis=0), 0, 0, axis=0)
        is_free = np.moveaxis(taken[extent:] == taken[:-extent], 0, axis)
    return np.array(np.unravel_index(is_free.argmax(), is_free.shape)) if is_free.any() else None
