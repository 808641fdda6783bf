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
        return function(*(np.expand_dims(x, tuple(range(1, 1 + rank - x.ndim))) for x in inputs))

    return Operator(_broadcast_shape, compute, traits)


def _clip(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return np.clip(inputs[0], attributes["low"], attributes["high"])


OPERATORS.add("add", _binary(np.add, Traits(elementwise=True, affine="shift")))
OPERATORS.add("mul", _binary(np.multiply, Traits(elementwise=True, affine="scale")))
OPERATORS.add("clip", Operator(_broadcast_shape, _clip, Traits(elementwise=True, clamps=True)))
