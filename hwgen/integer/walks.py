"""Where each element of a `Rearrange`'s output comes from."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hwgen.integer.primitives import Rearrange


def leaves_view(step: Rearrange) -> bool:
    """Whether any element of the output is `fill`."""
    for axis, (size, start) in enumerate(zip(step.view, step.start, strict=True)):
        moves = [(walk.count - 1) * walk.step for walk in step.walks if walk.axis == axis]
        lowest = start + sum(move for move in moves if move < 0)
        highest = start + sum(move for move in moves if move > 0)
        if lowest < 0 or highest >= size:
            return True
    return False


def gather(step: Rearrange, values: np.ndarray) -> np.ndarray:
    """The output for a batch of inputs, with one axis per walk after the samples."""
    counts = [walk.count for walk in step.walks]
    if not leaves_view(step) and all(walk.axis >= 0 for walk in step.walks):
        viewed = np.ascontiguousarray(values).reshape(len(values), *step.view)
        strides = [viewed.strides[walk.axis + 1] * walk.step for walk in step.walks]
        first = viewed[(slice(None), *(slice(start, None) for start in step.start))]
        return as_strided(first, (len(values), *counts), (viewed.strides[0], *strides)).copy()
    coordinates = [np.array(start) for start in step.start]
    for walk, moves in zip(step.walks, np.indices(counts, sparse=True), strict=True):
        coordinates[walk.axis] = coordinates[walk.axis] + moves * walk.step
    inside, index = np.array(True), np.array(0)
    for coordinate, size in zip(coordinates, step.view, strict=True):
        inside = inside & (coordinate >= 0) & (coordinate < size)
        index = index * size + coordinate.clip(0, size - 1)
    taken = values.reshape(len(values), -1).take(np.broadcast_to(index, counts), axis=1)
    return np.where(inside, taken, step.fill)
