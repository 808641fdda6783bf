"""Operators with weights: `conv` and `dense`."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from hwgen.graph import Shape
from hwgen.ops.operator import OPERATORS, Arrays, Attributes, Operator, Shapes, Traits
from hwgen.ops.signature import MOMENTS, SLIDES, takes
from hwgen.ops.window import window_positions, window_taps, windows

_CACHED_VALUES, _LEAST_WINDOWS = 1 << 16, 256


def check_channels(shapes: Shapes, groups: int) -> None:
    source, weights, *bias = shapes
    if groups < 1 or weights[0] % groups:
        raise ValueError(f"its {weights[0]} output channels do not split into {groups} groups")
    if source[-1] != weights[-1] * groups:
        raise ValueError(
            f"its weights take {weights[-1] * groups} channels, and its input has {source[-1]}"
        )
    if bias and bias[0] != weights[:1]:
        raise ValueError(f"its bias has shape {bias[0]} for {weights[0]} output channels")


def _with_bias(sums: np.ndarray, inputs: Arrays) -> np.ndarray:
    return sums + inputs[2][0] if len(inputs) > 2 else sums


def _macs(shapes: Shapes, result: Shape) -> int:
    return math.prod(result) * math.prod(shapes[1][1:])


def _conv_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    source, weights = shapes[:2]
    positions = window_positions(source, weights[1:-1], attributes)
    check_channels(shapes, attributes["groups"])
    return (source[0], *positions, weights[0])


def _conv(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    values, weights, groups = inputs[0], inputs[1][0], attributes["groups"]
    shape = (len(values), *_conv_shape([values.shape[1:], weights.shape], attributes))
    if groups == 1:
        return _full_conv(inputs, attributes, shape)
    per_group = len(weights) // groups
    sums = np.zeros((math.prod(shape[:-1]), groups, per_group), np.result_type(values, weights))
    for tap, met in window_taps(values, weights.shape[1:-1], attributes, 0):
        rows = met.reshape(len(sums), groups, -1)
        matrices = weights[:, *tap].reshape(groups, per_group, -1)
        if rows.shape[-1] == 1:  # a matrix product over one channel is slow
            sums += rows * matrices[..., 0]
        else:
            sums += (rows.swapaxes(0, 1) @ matrices.swapaxes(1, 2)).swapaxes(0, 1)
    return _with_bias(sums.reshape(shape), inputs)


def _full_conv(inputs: Arrays, attributes: Attributes, shape: Shape) -> np.ndarray:
    """One matrix product for as many windows as stay in the processor's cache."""
    values, weights = inputs[0], inputs[1][0]
    sums = np.empty(shape, np.result_type(*inputs))
    matrix = weights.reshape(len(weights), -1).T.astype(sums.dtype, order="C")
    met = windows(values, weights.shape[1:-1], attributes, 0)
    met, maps = (x.reshape(-1, *x.shape[2:]) for x in (met, sums))
    wanted = max(_CACHED_VALUES // len(matrix), _LEAST_WINDOWS)
    rows = max(1, wanted // math.prod(shape[3:-1]))
    count = max(1, rows // shape[2])
    # NumPy is slow to repeat a short vector.
    biases = [np.tile(bias[0], (*shape[3:-1], 1)) for bias in inputs[2:]]
    for first, top in itertools.product(range(0, len(maps), count), range(0, shape[2], rows)):
        part = np.s_[first : first + count, top : top + rows]
        result = maps[part]
        np.matmul(met[part].reshape(-1, len(matrix)), matrix, out=result.reshape(-1, len(weights)))
        for bias in biases:
            result += bias
    return sums


def _conv_taps(values: np.ndarray, weights: Shape, attributes: Attributes) -> Iterator[np.ndarray]:
    return (met for _, met in window_taps(values, weights[1:-1], attributes, 0))


def _dense_shape(shapes: Shapes, attributes: Attributes) -> Shape:
    if not shapes[0] or len(shapes[1]) != 2:
        raise ValueError(f"it needs rows and a matrix, and has shapes {shapes[0]} and {shapes[1]}")
    check_channels(shapes, 1)
    return (*shapes[0][:-1], shapes[1][0])


def _dense(inputs: Arrays, attributes: Attributes) -> np.ndarray:
    return _with_bias(np.tensordot(inputs[0], inputs[1][0], (-1, -1)), inputs)


OPERATORS.add(
    "conv",
    Operator(
        _conv_shape,
        _conv,
        Traits(weighted=True, taps=_conv_taps, pads_with_zeros=lambda same: same),
        _macs,
        summary="Convolution with weights (outputs, kernel…, inputs per group) and an optional "
        "bias; `strides`, `dilations`, `pads_before`, `pads_after`, `groups`.",
        limits="1-D and 2-D; a 3-D one in ONNX becomes a 2-D one. Weights and bias are constants.",
        signature=takes([2, 3], {**SLIDES, "groups": int}, moments=MOMENTS),
    ),
)
OPERATORS.add(
    "dense",
    Operator(
        _dense_shape,
        _dense,
        Traits(weighted=True, taps=lambda values, *_: [values], mixes_last_axis=True),
        _macs,
        summary="The last axis times weights (outputs, inputs), plus an optional bias.",
        limits="The weights are a constant matrix. For two computed tensors see `matmul`.",
        signature=takes([2, 3], moments=MOMENTS),
    ),
)
