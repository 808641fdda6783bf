"""Lowers pooling and reductions. An average is a sum that remembers its divisor."""

import itertools
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hwgen.graph import Node
from hwgen.integer.lowering.context import (
    LOWERINGS,
    Lowering,
    Operand,
    refit,
    step_fields,
    sums_name,
)
from hwgen.integer.lowering.window import pair, sliding_window, tall_shape
from hwgen.integer.primitives import Reduction
from hwgen.integer.range import Range
from hwgen.ops.pooling import window_counts


@LOWERINGS.register("max_pool")
def _max_pool(lowering: Lowering, node: Node) -> Operand:
    return _pool(lowering, node, Reduction.MAX)


@LOWERINGS.register("average_pool")
def _average_pool(lowering: Lowering, node: Node) -> Operand:
    sums = _pool(lowering, node, Reduction.SUM)
    counts = np.array(math.prod(node.attributes["kernel"]))
    if not node.attributes["count_padding"]:
        counts = window_counts(lowering.source_shape(node), node.attributes).astype(np.int64)
    divisor = refit(counts, lowering.graph.tensors[node.outputs[0]].shape, sums.value.shape)
    return replace(sums, divisor=divisor, layer=node)


@LOWERINGS.register("reduce_max")
def _reduce_max(lowering: Lowering, node: Node) -> Operand:
    return _reduce(lowering, node, Reduction.MAX, node.attributes["axes"])


@LOWERINGS.register("reduce_min")
def _reduce_min(lowering: Lowering, node: Node) -> Operand:
    """The largest of the values mirrored within their range, mirrored back."""
    source = lowering.codes(node)
    ends = source.value.range.low + source.value.range.high

    def mirrored(operand: Operand, name: str) -> Operand:
        fields = step_fields(node, name)
        value = lowering.builder.elementwise([operand.value], lambda x: ends - x, **fields)
        return replace(operand, value=value)

    source = mirrored(source, f"{node.name}.mirrored")
    axes, name = node.attributes["axes"], f"{node.name}.largest"
    return mirrored(_over_axes(lowering, node, source, Reduction.MAX, axes, name), node.outputs[0])


@LOWERINGS.register("sum")
def _sum(lowering: Lowering, node: Node) -> Operand:
    mean = _mean(lowering, node)
    return replace(mean, zero_point=mean.zero_point * mean.divisor, divisor=np.array(1))


@LOWERINGS.register("mean")
def _mean(lowering: Lowering, node: Node) -> Operand:
    sums = _reduce(lowering, node, Reduction.SUM, node.attributes["axes"])
    count = math.prod(lowering.source_shape(node)) // sums.value.size
    return replace(sums, divisor=np.array(count), layer=node)


def _result_name(node: Node, reduction: Reduction) -> str:
    return sums_name(node) if reduction is Reduction.SUM else node.outputs[0]


def _pool(lowering: Lowering, node: Node, reduction: Reduction) -> Operand:
    source_shape, attributes = lowering.source_shape(node), node.attributes
    padded = any((*attributes["pads_before"], *attributes["pads_after"]))
    if tuple(attributes["kernel"]) == source_shape[1:-1] and not padded:
        return _reduce(lowering, node, reduction, range(1, len(source_shape) - 1))
    source = lowering.codes(
        node, tall_shape(node, source_shape), bipolar=reduction is Reduction.MAX
    )
    if reduction is Reduction.MAX:
        fill = source.value.range.low
    else:
        fill = int(source.zero_point) if attributes["count_padding"] else 0
    limits, count = source.value.range, math.prod(attributes["kernel"])
    pads_zero_point = reduction is Reduction.SUM and padded and attributes["count_padding"]
    sums = Range(limits.low * count, limits.high * count)
    source, window = sliding_window(lowering, node, source, fill)
    pooled = lowering.builder.pool(
        source.value,
        reduction,
        kernel=pair(attributes["kernel"], 1),
        loaded=lowering.if_loadable(sums) if pads_zero_point else None,
        **window,
        **step_fields(node, _result_name(node, reduction)),
    )
    return replace(source, value=pooled)


def _reduce(lowering: Lowering, node: Node, reduction: Reduction, axes: Collection[int]) -> Operand:
    name = _result_name(node, reduction)
    return _over_axes(lowering, node, lowering.codes(node), reduction, axes, name)


def _over_axes(
    lowering: Lowering,
    node: Node,
    source: Operand,
    reduction: Reduction,
    axes: Collection[int],
    name: str,
) -> Operand:
    """One `Reduce` for each run of neighbouring axes."""
    sizes = [(axis in axes, n) for axis, n in enumerate(lowering.source_shape(node)) if n > 1]
    builder, value, outer = lowering.builder, source.value, 1
    for reduced, run in itertools.groupby(sizes, key=lambda entry: entry[0]):
        size = math.prod(n for _, n in run)
        if reduced:
            shape = (outer, size, value.size // (outer * size))
            value = builder.reshape(value, shape, **step_fields(node, f"{node.name}.input"))
            value = builder.reduce(value, reduction, **step_fields(node, name))
        else:
            outer *= size
    return replace(source, value=value)
