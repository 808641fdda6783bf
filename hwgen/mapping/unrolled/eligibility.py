"""Which steps a circuit can hold, for whole tensors or for one pixel."""

import math

import numpy as np

from hwgen.integer.primitives import (
    Concat,
    Cue,
    Elementwise,
    Gather,
    History,
    MatMul,
    Primitive,
    Rearrange,
    Recall,
    Reduce,
    Rescale,
    Reshape,
    Table,
    Threshold,
    TopK,
    Windowed,
)
from hwgen.integer.program import Program
from hwgen.integer.terms import Operation
from hwgen.mapping.places import OUTSIDE, reads_own_pixel, source_places, with_rank

_MOST_ENTRIES = 1 << 12
"""A larger table belongs in a memory."""


def can_unroll(
    program: Program, step: Primitive, *, per_pixel: bool = False, first: bool = False
) -> bool:
    """Per pixel, a step must do the same to every pixel, and only the `first` may have a window."""
    if isinstance(step, Gather | MatMul | Cue | History | Recall) or _entries(step) > _MOST_ENTRIES:
        return False
    if not per_pixel:
        return True
    shape = program.values[step.output].shape
    sources = [program.values[name].shape for name in step.inputs]
    match step:
        case Windowed():
            return first or reads_own_pixel(step, sources[0], shape)
        case Reshape():
            return sources[0][-1:] == shape[-1:]
        case Concat():
            return step.axis == len(shape) - 1
        case Rearrange():
            places = source_places(step).reshape(-1, shape[-1])
            pixels, channels = np.divmod(places, sources[0][-1])
            own = (pixels == np.arange(len(places))[:, None]) & (channels == channels[0])
            alike = np.where(places[0] == OUTSIDE, places == OUTSIDE, own).all()
            return len(places) == math.prod(sources[0][:-1]) and bool(alike)
        case Reduce() | TopK():
            return sources[0][1] == 1
    return all(with_rank(source, len(shape))[:-1] == shape[:-1] for source in sources) and all(
        (array == array[(slice(1),) * max(array.ndim - kept, 0)]).all()
        for array, kept in broadcast_constants(step)
    )


def _entries(step: Primitive) -> int:
    match step:
        case Table():
            return len(step.entries)
        case Threshold():
            return step.thresholds.shape[-1]
        case Elementwise():
            return max(t.array.size if t.operation is Operation.LOOKUP else 0 for t in step.terms)
    return 0


def broadcast_constants(step: Primitive) -> list[tuple[np.ndarray, int]]:
    """The arrays that broadcast against a step's output, each with the axes that a pixel has."""
    match step:
        case Rescale():
            return [(step.offset, 1), (step.multiplier, 1), (step.shift, 1)]
        case Threshold():
            return [(step.sign, 1), (step.thresholds, 2)]
        case Elementwise():
            return [(t.array, 1) for t in step.terms if t.operation is Operation.CONSTANT]
    return []
