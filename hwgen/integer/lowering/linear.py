"""Lowers `conv` and `dense`."""

import math
from typing import Any

import numpy as np

from hwgen.graph import Node, Shape
from hwgen.integer.loadable import sums_range, weight_range
from hwgen.integer.lowering.context import (
    LOWERINGS,
    Lowering,
    NotQuantizedError,
    Operand,
    refusal,
    step_fields,
    sums_name,
)
from hwgen.integer.lowering.window import pair, sliding_window, tall_shape

# Files store a bias's scale as the float32 nearest to input scale × weight scale.
_SAME_SCALE = 1e-6


@LOWERINGS.register("conv")
def _conv(lowering: Lowering, node: Node) -> Operand:
    # Bipolar codes have none for zero, so a padded layer takes them as -1 and 1.
    padded = any((*node.attributes["pads_before"], *node.attributes["pads_after"]))
    source = lowering.codes(node, tall_shape(node, lowering.source_shape(node)), bipolar=not padded)
    kernel = pair(lowering.graph.tensors[node.inputs[1]].shape[1:-1], 1)
    source, window = sliding_window(lowering, node, source, int(source.zero_point))
    groups = node.attributes["groups"]
    return _weighted_sums(lowering, node, source, kernel, groups=groups, **window)


@LOWERINGS.register("dense")
def _dense(lowering: Lowering, node: Node) -> Operand:
    *rows, depth = lowering.source_shape(node)
    source = lowering.codes(node, (math.prod(rows), 1, depth), bipolar=True)
    return _weighted_sums(lowering, node, source, (1, 1), fill=int(source.zero_point))


def _weighted_sums(
    lowering: Lowering, node: Node, source: Operand, kernel: Shape, **window: Any
) -> Operand:
    weights, weight_scale = _weights(lowering, node)
    scale = source.scale * weight_scale
    bias_codes, real_bias = _bias(lowering, node, scale)
    whole, totals = int(source.zero_point), weights.sum(axis=1)
    grid = lowering.inputs(node)[1].quantization
    assert grid is not None
    if lowering.loadable:
        window["weight_range"] = weight_range(grid)
        window["loaded"] = sums_range(source.value.range, weight_range(grid), weights.shape[1])
    sums = lowering.builder.conv(
        source.value,
        weights.reshape(len(weights), *kernel, -1),
        bias_codes - whole * totals,
        format=grid.format,
        **window,
        **step_fields(node, sums_name(node)),
    )
    fraction = source.zero_point - whole
    return Operand(
        sums, scale, fraction * totals if fraction else np.array(0), bias=real_bias, layer=node
    )


def _weights(lowering: Lowering, node: Node) -> tuple[np.ndarray, np.ndarray]:
    """A row of codes per output channel, less their zero point, and the channels' scales."""
    tensor = lowering.graph.tensors[node.inputs[1]]
    grid = tensor.quantization
    if tensor.data is None:
        raise refusal(node, f"its weights {tensor.name!r} are computed", "Make them constants.")
    if grid is None or grid.axis not in (None, 0):
        raise NotQuantizedError(node, tensor.name)
    codes = tensor.data.astype(np.int64) - grid.parameters(len(tensor.shape))[1]
    halves = 2 if grid.rounding == "sign" else 1  # bipolar codes become -1 and 1
    codes = (halves * codes).astype(np.int64)
    return codes.reshape(len(codes), -1), grid.scale.astype(np.float64) / halves


def _bias(lowering: Lowering, node: Node, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of the bias that is on the accumulator's grid, and the real rest."""
    if len(node.inputs) < 3:
        return np.array(0), np.array(0.0)
    tensor = lowering.graph.tensors[node.inputs[2]]
    if tensor.data is None:
        raise refusal(node, "its bias is computed", "Make the bias a constant.")
    grid = tensor.quantization
    # With bipolar weights, sums count half steps of the bias.
    for halves in (1, 2) if lowering.has_target else (1,):
        if grid is not None and np.allclose(grid.scale, halves * scale, rtol=_SAME_SCALE, atol=0):
            return halves * (tensor.data.astype(np.int64) - grid.zero_point), np.array(0.0)
    return np.array(0), tensor.real_data.astype(np.float64)
