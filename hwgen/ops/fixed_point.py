"""Rounding to a number format that differs from element to element."""

from typing import Literal

import numpy as np

from hwgen.graph import Quantization, Shape
from hwgen.graph.quantization import ROUNDINGS
from hwgen.ops.elementwise import aligned
from hwgen.ops.operator import OPERATORS, Arrays, Attributes, Operator, Shapes, Traits
from hwgen.ops.signature import takes

_MOST_BITS = 32
_Rounding = Literal["half_even", "floor", "ceil", "to_zero", "away", "half_away", "half_to_zero"]


def shared_grid(step: np.ndarray, low: np.ndarray, high: np.ndarray) -> Quantization | None:
    """The grid that holds every element's values, if all steps are multiples of the finest."""
    step, low, high = np.broadcast_arrays(*(np.asarray(x, np.float64) for x in (step, low, high)))
    if (step <= 0).any() or (low > high).any() or (low % 1).any() or (high % 1).any():
        return None
    used = (low != 0) | (high != 0)
    unit = step[used].min() if used.any() else 1.0
    ratio = np.where(used, step / unit, 0)
    first, last = min((low * ratio).min(), 0), max((high * ratio).max(), 1)
    if (ratio % 1).any() or last - first >= 2.0**_MOST_BITS:
        return None
    return Quantization(np.array(unit), np.array(0), int(first), int(last))


def _shape(shapes: Shapes, attributes: Attributes) -> Shape:
    if np.broadcast_shapes(*shapes) != shapes[0]:
        raise ValueError(f"its formats of shape {shapes[1]} do not fit an input of {shapes[0]}")
    return shapes[0]


def _fixed_point(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    values, step, low, high = (x.astype(np.float64) for x in aligned(inputs))
    codes = ROUNDINGS[attributes["rounding"]](values / step)
    kept = (codes - low) % (high - low + 1) + low if attributes["wraps"] else codes.clip(low, high)
    return (kept * step).astype(np.result_type(inputs[0], np.float32))


OPERATORS.add(
    "fixed_point",
    Operator(
        _shape,
        _fixed_point,
        Traits(elementwise=True, curved=True),
        summary="A whole number of steps, by `rounding`. The step and the least and greatest "
        "number are constants for each element. A number beyond them saturates or `wraps`.",
        signature=takes(4, {"rounding": _Rounding, "wraps": bool}),
    ),
)
