"""The integer operations that have hardware. They are data: `golden` says what they compute.

Feature maps are (height, width, channels). A dense layer is a 1×1 convolution of a (rows, 1,
channels) map, and a 1-D layer has height 1.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from hwgen.graph.formats import NumberFormat
from hwgen.graph.rounding import Rounding
from hwgen.integer.range import Range
from hwgen.integer.terms import Term

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Primitive:
    """`name` is the user's layer name, which the steps of one layer share.

    If it has `loaded`, its constants are written at run time. Its results then lie in that range
    whatever they are, and their values must not shape its hardware.
    """

    name: str
    inputs: tuple[str, ...]
    output: str
    sources: tuple[str, ...] = ()
    loaded: Range | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Windowed(Primitive):
    """Output (y, x) reads rows `y * stride - padding + k * dilation`, and columns likewise.

    `padding` is above and to the left, and skips positions if negative. The output's shape says how
    far the window travels, and every position outside the input holds `fill`.

    With a `run` above 1, each `y` stands for that many outputs, whose windows are `run_stride`
    apart. The output holds whole runs.
    """

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)
    fill: int = 0
    run: Pair = (1, 1)
    run_stride: Pair = (1, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Windowed):
    """`sum(input * weights) + bias`. Zero points are already in `bias` and `fill`.

    `weights` is (outputs, kernel height, kernel width, inputs per group); `bias` is (outputs,).
    Loaded weights can be anything in `weight_range`. A `format` changes no result: it says how
    memories can hold the weights in fewer bits.
    """

    weights: np.ndarray
    bias: np.ndarray
    groups: int = 1
    weight_range: Range | None = None
    format: NumberFormat | None = None

    def channel_bounds(self, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest result of each channel for inputs from `low` to `high`."""
        if declared := self.loaded:
            return np.full(self.bias.shape, declared.low), np.full(self.bias.shape, declared.high)
        weights = self.weights.reshape(len(self.weights), -1).astype(np.int64)
        positive, negative = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
        return (
            positive * low + negative * high + self.bias,
            positive * high + negative * low + self.bias,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Primitive):
    """`sum((left - zero_points[0]) * (right - zero_points[1]))`, for each batch and head.

    It takes (batch, rows, heads * depth) and (batch, depth, heads * columns) to (batch, rows,
    heads * columns). If `transposed`, the right input is (batch, columns, heads * depth).
    """

    heads: int
    transposed: bool
    zero_points: Pair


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


@dataclass(frozen=True, eq=False, kw_only=True)
class TopK(Primitive):
    """The `count` largest values over the middle axis, the largest first.

    It takes (outer, n, inner) to (outer, 1, inner * count), with each list's values together.
    """

    count: int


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


@dataclass(frozen=True)
class Walk:
    """One axis of a `Rearrange`'s output: `count` moves of `step` along `axis` of its view."""

    count: int
    axis: int
    step: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearrange(Primitive):
    """Every reshuffle: pad, crop, transpose, repeat, depth to space.

    The input is seen in the shape `view`. The output, in row-major order, is the nested `walks`
    through it from the coordinates `start`. Several walks can share an axis, and a step of 0
    repeats. Every position outside the view holds `fill`.
    """

    view: tuple[int, ...]
    start: tuple[int, ...]
    walks: tuple[Walk, ...]
    fill: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(Primitive):
    """The inputs one after another along `axis`."""

    axis: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Spread(Primitive):
    """Channel n of the input becomes channel `places[n]`, and the others hold their `constants`.

    `constants` has an entry for each channel of the output.
    """

    places: np.ndarray
    constants: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Primitive):
    """`entries[input - first]`. The entries cover the input's whole range."""

    first: int
    entries: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Primitive):
    """`rows[input]`, from (1, n, 1) to (1, n, width). An index past the end gives the last row."""

    rows: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Threshold(Primitive):
    """`base` plus the number of `thresholds` that `sign * input` reaches or passes.

    The last axis of `thresholds` ascends, and the axes before it broadcast against the input, as
    does `sign`, which holds 1 or -1. A threshold may repeat or lie outside the input's range.
    """

    thresholds: np.ndarray
    sign: np.ndarray
    base: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Primitive):
    """The last of `terms`, a straight-line formula of the inputs, at every position.

    At least one input is as large as the output. The others may broadcast over trailing axes.
    """

    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Encode(Elementwise):
    """A formula that gives the code of the nearest minifloat, and has hardware of its own.

    The input has `guard_bits` below the format's smallest step. `codes` says what a code is.
    """

    mantissa_bits: int
    guard_bits: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Decode(Elementwise):
    """A formula that gives the whole number for a minifloat's code, likewise."""

    mantissa_bits: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Cue(Primitive):
    """One bit per frame, ready when the input begins to arrive.

    It is 0, unless it `marks_fresh` and the frame is the first of a stream.
    """

    marks_fresh: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class History(Primitive):
    """The `kept` values of input 0 before this frame's, and then this frame's, in row-major order.

    With a `spacing` above 1, it gives only every so many frames. Input 1 marks a stream's first
    frame, before which all values are `start`.
    """

    kept: int
    start: int
    spacing: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Recall(Primitive):
    """What the later value `feedback` was one step before, as a graph's `State` describes it.

    Input 0 is the cue to begin a frame. If it `carries`, input 1 marks a stream's first frame.
    """

    feedback: str
    start: np.ndarray
    steps: int
    carries: bool
