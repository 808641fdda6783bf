"""The integer operations that have hardware. They are data: `golden` says what they compute.

Feature maps are (height, width, channels). A dense layer is a 1×1 convolution of a (rows, 1,
channels) map, and a 1-D layer has height 1.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Primitive:
    """`name` is the user's layer name, which the steps of one layer share."""

    name: str
    inputs: tuple[str, ...]
    output: str
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Windowed(Primitive):
    """Output (y, x) reads rows `y * stride - padding + k * dilation`, and columns likewise.

    `padding` is above and to the left. The output's shape says how far the window travels, and
    every position outside the input holds `fill`.
    """

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)
    fill: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Windowed):
    """`sum(input * weights) + bias`. Zero points are already in `bias` and `fill`.

    `weights` is (outputs, kernel height, kernel width, inputs per group); `bias` is (outputs,).
    """

    weights: np.ndarray
    bias: np.ndarray
    groups: int = 1

    def channel_bounds(self, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest result of each channel for inputs from `low` to `high`."""
        weights = self.weights.reshape(len(self.weights), -1).astype(np.int64)
        positive, negative = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
        return (
            positive * low + negative * high + self.bias,
            positive * high + negative * low + self.bias,
        )


class Reduction(StrEnum):
    SUM = "sum"
    MAX = "max"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Windowed):
    """The sum or the maximum of each channel over the window."""

    reduction: Reduction


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Primitive):
    """The sum or the maximum over the middle axis: (outer, n, inner) to (outer, 1, inner)."""

    reduction: Reduction


class Rounding(StrEnum):
    """How a product is divided by `2**shift`."""

    FLOOR = "floor"
    HALF_UP = "half_up"
    HALF_AWAY = "half_away"
    HALF_EVEN = "half_even"
    TWICE = "twice"
    """TFLite's rule: half up by at most 31 bits, then half away from zero by the rest."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Rescale(Primitive):
    """`clip(round((input + offset) * multiplier / 2**shift) + zero_point, low, high)`.

    The arrays broadcast against the input. `multiplier` has any sign, and `shift` is not negative.
    """

    offset: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    rounding: Rounding
    zero_point: int
    low: int
    high: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(Primitive):
    """The same values in the same order, in the output's shape."""
