"""What a batch norm knew about its result, kept for quantizing without data."""

import numpy as np

from hwgen.ops.operator import Attributes

MOMENTS = "moments"
"""The attribute with the means and the standard deviations of a node's channels in training."""


def moments_attribute(mean: np.ndarray, deviation: np.ndarray) -> Attributes:
    rows = np.broadcast_arrays(mean.ravel(), np.abs(deviation).ravel())
    return {MOMENTS: tuple(tuple(row.tolist()) for row in rows)}


def with_moved_moments(
    attributes: Attributes, scale: np.ndarray | float = 1.0, shift: np.ndarray | float = 0.0
) -> Attributes:
    """The attributes of a weighted node whose result is scaled and shifted per channel."""
    if MOMENTS not in attributes:
        return attributes
    mean, deviation = np.array(attributes[MOMENTS])
    return {**attributes, **moments_attribute(mean * scale + shift, deviation * scale)}
