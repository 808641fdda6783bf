"""Functions of 16-bit values as straight lines between knots, and the knots that TFLite uses."""

from collections.abc import Callable

import numpy as np

from hwgen.integer.formula import Expression, lookup
from hwgen.integer.lowering.curves.fixed_point import round_away

SOFTMAX_SEGMENT_BITS = 7
_SOFTMAX_SEGMENTS = 512


def interpolate(knots: np.ndarray, position: Expression, bits: int) -> Expression:
    """The line through `knots`, which are not negative and `2**bits` apart, rounded half up."""
    index, along = position >> bits, position & ((1 << bits) - 1)
    rise = lookup(np.diff(knots), index) * along + (1 << bits >> 1)
    width = int(knots.max()).bit_length()
    return (lookup(knots, index) + (rise >> bits)) & ((1 << width) - 1)


def in_float32(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function` correctly rounded to float32. NumPy's own float32 versions vary with the CPU."""
    with np.errstate(over="ignore"):
        return function(values.astype(np.float64)).astype(np.float32)


def softmax_exp_knots() -> np.ndarray:
    """`exp(x)` from -10 to 0, with 15 fraction bits."""
    return _softmax_knots(lambda x: in_float32(np.exp, x), span=10, first=-65535)


def softmax_reciprocal_knots() -> np.ndarray:
    """`1 / (1 + x)` from 0 to 1, with 15 fraction bits."""
    return _softmax_knots(lambda x: 1 / (1 + x), span=1, first=0)


def _softmax_knots(
    function: Callable[[np.ndarray], np.ndarray], *, span: int, first: int
) -> np.ndarray:
    """Each knot moves by half of the error in the middle of its segment. All is float32."""
    unit, result_unit = np.float32(span) / np.float32(65535), np.float32(2) / np.float32(65535)
    gain = np.float32(65536) / (result_unit * 32767 + result_unit * 32768)
    start, stop = unit * first, unit * (first + 65535)
    step = (stop - start) / _SOFTMAX_SEGMENTS
    places = start + np.arange(_SOFTMAX_SEGMENTS + 1, dtype=np.float32) * step
    exact, middles = function(places) * gain, function(places[:-1] + step / 2) * gain
    knots = round_away(exact)
    errors = round_away((knots[:-1] + exact[1:]) / 2) - round_away(middles)
    knots[:-1] -= round_away(errors / 2)
    return np.minimum(knots, 32767).astype(np.int64)


def sigmoid_knots() -> np.ndarray:
    """`sigmoid(i / 24)` with 16 fraction bits, moved by half of the error in mid-segment."""
    halves = 65536 / (1 + np.exp(-np.arange(511) / 48))
    exact, middles = halves[::2], halves[1::2]
    errors = (exact[:-1] + exact[1:]) / 2 - middles
    return np.append(np.rint(exact[:-1] - errors / 2), 65535).astype(np.int64)
