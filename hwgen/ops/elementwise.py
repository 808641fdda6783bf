"""Operators that work on each position alone."""

import numpy as np

from hwgen.graph import Shape
from hwgen.ops.operator import OPERATORS, Arrays, Attributes, Operator, Shapes, Traits


def _broadcast_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    return np.broadcast_shapes(*shapes)


def _binary(function: np.ufunc, traits: Traits) -> Operator:
    def compute(inputs: Arrays, attributes: Attributes) -> np.ndarray:
        # Broadcasting adds axes at the front, where the samples are.
        rank = max(values.ndim for values in inputs)
        result = function(*(np.expand_dims(x, tuple(range(1, 1 + rank - x.ndim))) for x in inputs))
        # A constant in double precision does not widen a float32 model's arithmetic.
        return result.astype(np.float32, copy=False) if inputs[0].dtype == np.float32 else result

    return Operator(_broadcast_shape, compute, traits)


def _clip(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return np.clip(inputs[0], attributes["low"], attributes["high"])


def _subtract(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    """With `swapped`, the first input is taken from the second, which may be a constant."""
    first, second = inputs[::-1] if attributes["swapped"] else inputs
    return OPERATORS["add"].compute([first, -second], attributes)


def nearest_steps(values: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """`values / step` as TFLite rounds it: in float32, with ties away from zero."""
    with np.errstate(over="ignore"):
        steps = (values.astype(np.float32) / np.float32(step)).astype(np.float64)
    return np.trunc(steps + np.copysign(0.5, steps))


def _round_to_step(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return nearest_steps(inputs[0], attributes["step"]) * attributes["step"]


# The same real values, on the grid of the result.
OPERATORS.add("requantize", Operator(_broadcast_shape, lambda inputs, attributes: inputs[0]))
OPERATORS.add("sub", Operator(_broadcast_shape, _subtract, Traits(elementwise=True)))
OPERATORS.add("round_to_step", Operator(_broadcast_shape, _round_to_step, Traits(elementwise=True)))
OPERATORS.add("add", _binary(np.add, Traits(elementwise=True, affine="shift")))
OPERATORS.add("mul", _binary(np.multiply, Traits(elementwise=True, affine="scale")))
OPERATORS.add("clip", Operator(_broadcast_shape, _clip, Traits(elementwise=True, clamps=True)))
