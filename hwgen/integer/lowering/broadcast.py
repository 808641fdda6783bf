"""The shapes in which the values of broadcast tensors meet."""

import math
from collections.abc import Sequence

from hwgen.graph import Shape


def broadcasting_shapes(shapes: Sequence[Shape]) -> list[Shape]:
    """The shapes with equal rank, as maps of three axes where that broadcasts alike."""
    rank = max(3, *map(len, shapes))
    full = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    if len({shape[:-2] for shape in full if math.prod(shape[:-2]) > 1}) > 1:
        return full
    return [(math.prod(shape[:-2]), *shape[-2:]) for shape in full]
