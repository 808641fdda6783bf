"""Grids in minifloat, log and block formats, and the activations that can take one."""

from collections.abc import Callable, Mapping

import numpy as np

from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.graph.formats import NumberFormat
from hwgen.ops import traits
from hwgen.quant.recipe import Bits
from hwgen.quant.solver import Group
from hwgen.quant.targets import CodeType, Target
from hwgen.support.errors import InputError

_WIDEST_SUM = 63
# A minifloat gains from a scale that clips little, and puts its values where the weights are.
_CLIPPINGS = np.linspace(1, 0.4, 13)


def format_grid(scale: np.ndarray, number_format: NumberFormat) -> Quantization:
    """With a scale per output channel, if there are several."""
    shift = number_format.most_shift
    low, high = number_format.least << shift, number_format.largest << shift
    zeros, axis = np.zeros(scale.shape, np.int64), 0 if scale.ndim else None
    return Quantization(scale, zeros, low, high, axis, format=number_format)


def weight_scales(
    weights: np.ndarray,
    least: np.ndarray,
    number_format: NumberFormat,
    legal: Callable[[np.ndarray], np.ndarray],
    part: float | None,
) -> np.ndarray:
    """One scale for each entry of `least`, and no smaller than that."""
    rows = weights.reshape(len(least), -1)
    if number_format.block:
        # Powers of two, so that a channel's scale times a block's is the OCP's shared scale.
        exponents = number_format.exponents(weights).reshape(rows.shape)
        lowest = np.where(np.isfinite(exponents), exponents, np.inf).min(axis=1)
        top = exponents.max(axis=1)
        scale = np.exp2(np.maximum(np.minimum(lowest, top), top - number_format.most_shift))
        scale = legal(np.maximum(np.where(scale > 0, scale, scale.max() or 1), least))
        return np.exp2(np.ceil(np.log2(scale.astype(np.float64)))).astype(np.float32)
    full = np.abs(rows).max(axis=1) / number_format.largest
    full = np.where(full > 0, full, full.max() or 1 / number_format.largest)
    parts = _CLIPPINGS if part is None else [part]
    scales = np.array([legal(np.maximum(full * each, least)) for each in parts])
    errors = [
        np.square(number_format.nearest_element(rows / scale) * scale - rows).sum(axis=1)
        for scale in scales[..., np.newaxis]
    ]
    return scales[np.argmin(errors, axis=0), np.arange(len(rows))]


def keeps_own_format(weights: Tensor, target: Target, bits: Bits) -> bool:
    """Weights that come in a format stay as they are, unless the user asks for another."""
    grid = weights.quantization
    asked = bits.weight_bits, bits.weight_format, bits.weight_fraction_bits
    if grid is None or grid.format is None or asked != (None, None, None):
        return False
    if grid.scale.min() < target.weights.least_scale:
        return False
    by_channel = grid.axis == 0 and target.weights.granularity == "channel"
    return target.weights.formats and not target.power_of_two and (by_channel or grid.axis is None)


def bias_codes(target: Target, *operands: Quantization) -> CodeType:
    """A format's smallest step is tiny, so the bias grows by the bits that its range adds."""
    extra = sum(grid.high.bit_length() for grid in operands if grid.format)
    if not extra:
        return target.bias.codes()
    bits = min(target.bias.bits + extra, _WIDEST_SUM - 1)
    return CodeType(-(1 << bits - 1), (1 << bits - 1) - 1)


def check_sums(node: Node, weights: Tensor, source: Quantization) -> None:
    grid = weights.quantization
    assert grid is not None and weights.data is not None
    if not (grid.format or source.format):
        return
    largest = int(np.abs(weights.data.astype(np.int64)).max()) * weights.data[0].size
    bits = (largest * max(-source.low, source.high)).bit_length() + 1
    if bits > _WIDEST_SUM:
        ours, theirs = (each.format.name if each.format else "integer" for each in (grid, source))
        raise InputError(
            f"Layer {node.name!r} has {ours} weights and {theirs} inputs, whose exact sums need "
            f"{bits} bits, and hwgen computes with at most {_WIDEST_SUM}. Give one of them a "
            "format with fewer exponent bits."
        )


def format_obstacle(graph: Graph, group: Group, groups: Mapping[str, Group]) -> str | None:
    """Why these activations must be integers."""
    scales = ChannelScales.of(graph)
    if not {*graph.inputs, *graph.outputs, *scales.ports.values()}.isdisjoint(group.members):
        return "it is an input, an output or a state of the model"
    if group.fixed_by or group.whole or not {*scales.limits}.isdisjoint(group.members):
        return "its grid is fixed"
    for name in group.members:
        maker = graph.producers.get(name)
        if maker and (traits(maker).normalizes or traits(maker).looks_up):
            return f"it comes from {maker.name!r} ({maker.operator})"
        for reader in graph.consumers[name]:
            facts = traits(reader)
            adds = facts.affine == "shift" and len(graph.computed_inputs(reader)) > 1
            passes = (facts.copies or facts.clamps) and reader.outputs[0] in groups
            if not (facts.weighted or facts.pools or adds or passes):
                return f"{reader.name!r} ({reader.operator}) reads it, and needs even steps"
    return None
