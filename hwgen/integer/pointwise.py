"""The steps whose every result comes from the one input value at the same place."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwgen.integer.primitives import Primitive, Rescale, Table, Threshold

POINTWISE = (Rescale, Threshold, Table)


def with_constants_at(step: Primitive, places: Sequence[slice | np.ndarray]) -> Primitive:
    """The step for a part of its input, which `places` picks along each of the last axes."""

    def pick(constant: np.ndarray, trailing: int = 0) -> np.ndarray:
        for axis, place in zip(range(constant.ndim - trailing)[::-1], places[::-1], strict=False):
            if constant.shape[axis] > 1:
                constant = constant[(slice(None),) * axis + (place,)]
        return constant

    if isinstance(step, Rescale):
        return replace(
            step, offset=pick(step.offset), multiplier=pick(step.multiplier), shift=pick(step.shift)
        )
    if isinstance(step, Threshold):
        return replace(step, thresholds=pick(step.thresholds, trailing=1), sign=pick(step.sign))
    return step
