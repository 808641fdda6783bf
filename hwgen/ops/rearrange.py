"""Operators that move values and compute nothing."""

import math

import numpy as np

from hwgen.graph import Shape
from hwgen.ops.operator import OPERATORS, Arrays, Attributes, Operator, Shapes, Traits


def _reshape_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    if math.prod(shapes[0]) != math.prod(attributes["shape"]):
        raise ValueError(f"shape {shapes[0]} cannot become {attributes['shape']}")
    return tuple(attributes["shape"])


def _reshape(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return inputs[0].reshape(len(inputs[0]), *attributes["shape"])


def _transpose_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    if sorted(attributes["perm"]) != list(range(len(shapes[0]))):
        raise ValueError(f"{attributes['perm']} is no order of {len(shapes[0])} axes")
    return tuple(shapes[0][axis] for axis in attributes["perm"])


def _transpose(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return inputs[0].transpose(0, *(axis + 1 for axis in attributes["perm"]))


def _pad_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    sizes = zip(attributes["pads_before"], shapes[0], attributes["pads_after"], strict=True)
    return tuple(map(sum, sizes))


def _pad(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    pads = zip(attributes["pads_before"], attributes["pads_after"], strict=True)
    return np.pad(inputs[0], [(0, 0), *pads])


_REARRANGES = Traits(keeps_scale=True, rearranges=True)
_PADS = Traits(keeps_scale=True, per_axis_attributes=("pads_before", "pads_after"))

OPERATORS.add("reshape", Operator(_reshape_shape, _reshape, _REARRANGES))
OPERATORS.add("transpose", Operator(_transpose_shape, _transpose, _REARRANGES))
OPERATORS.add("pad", Operator(_pad_shape, _pad, _PADS))
