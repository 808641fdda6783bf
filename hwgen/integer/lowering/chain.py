"""Rounds an operand to an annotated tensor: all that was pending becomes one `Rescale`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwgen.graph import Graph, Node, Tensor
from hwgen.graph.rounding import Rounding
from hwgen.integer.lowering.context import Lowering, Operand, refit, refusal
from hwgen.integer.lowering.multipliers import (
    LARGEST_FACTOR,
    fixed_point,
    reciprocal,
    short_fixed_point,
)
from hwgen.integer.lowering.rescalers import add_rescale
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.ops import traits
from hwgen.ops.elementwise import nearest_steps
from hwgen.support.errors import InputError

# In steps of the result: the most that an added constant may be off by.
_TOLERANCE = 1 / 32
_MOST_FRACTION_BITS = 24
_FLOAT32_ERROR = 2.0**-24
_GUARD_BITS, _MANTISSA_GUARD_BITS = 4, 11
_WIDEST_OPERAND = 62
_PRODUCT_BITS, _LEAST_PRECISION = 60, 18


@dataclass(frozen=True, eq=False)
class _Line:
    """`clip(gain * (value / divisor - zero_point) + bias, low, high)` in real numbers."""

    gain: np.ndarray
    bias: np.ndarray
    low: np.ndarray
    high: np.ndarray


def settle(lowering: Lowering, operand: Operand, node: Node) -> Operand:
    """`operand`, the result of `node`, as codes of the annotation on that result."""
    tensor = lowering.graph.tensors[node.outputs[0]]
    assert tensor.quantization is not None
    target = Operand.of_codes(operand.value, tensor.quantization, tensor.shape)
    line = fold(lowering.graph, operand)
    low, high = (_limit(bound, target, tensor, node) for bound in (line.low, line.high))
    if target.zero_point.ndim:
        raise refusal(node, "its result has a zero point per channel", "Use a single zero point.")
    fields = rounding_fields(operand, node) | {"low": low, "high": high}
    same_grid = (
        (line.gain == target.scale).all()
        and (operand.zero_point == target.zero_point).all()
        and not line.bias.any()
    )
    if same_grid:
        value = _divide(lowering, operand, fields)
    else:
        fields["zero_point"] = int(target.zero_point)
        factor = line.gain / target.scale / operand.divisor
        value = scale_steps(lowering, operand, factor, line.bias / target.scale, fields)
    return Operand(value, target.scale, target.zero_point)


def rounding_fields(operand: Operand, node: Node) -> dict[str, Any]:
    """The names of the step that rounds `operand`, the result of `node`."""
    nodes = operand.pending or (node,)
    sources = tuple(dict.fromkeys(source for each in nodes for source in each.sources))
    return {"name": nodes[0].name, "sources": sources, "output": node.outputs[0]}


def fold(graph: Graph, operand: Operand) -> _Line:
    gain, bias, low, high = operand.scale, operand.bias, np.array(-np.inf), np.array(np.inf)
    for node in operand.chain:
        facts = traits(node)
        if facts.clamps:
            limits = node.attributes["low"], node.attributes["high"]
            low, high = np.clip(low, *limits), np.clip(high, *limits)
            continue
        if not facts.affine:
            raise refusal(node, "it is no scaling, shift or clip", "Use ReLU, ReLU6 or a clip.")
        real = graph.tensors[node.inputs[1]].real_data.astype(np.float64)
        constant = refit(real, graph.tensors[node.outputs[0]].shape, operand.value.shape)
        if facts.affine == "shift":
            bias, low, high = bias + constant, low + constant, high + constant
        else:
            gain, bias = gain * constant, bias * constant
            # What is multiplied by zero needs no limits.
            ends = [
                np.where(constant == 0, open_end, end * np.where(constant == 0, 1, constant))
                for end, open_end in ((low, -np.inf), (high, np.inf))
            ]
            low, high = np.minimum(*ends), np.maximum(*ends)
    return _Line(gain, bias, low, high)


def _limit(bound: np.ndarray, target: Operand, tensor: Tensor, node: Node) -> int:
    """The code of a clip's limit, found in float32 and rounded away from zero as TFLite does."""
    assert tensor.quantization is not None
    codes = nearest_steps(bound, target.scale) + target.zero_point
    codes = np.clip(codes, tensor.quantization.low, tensor.quantization.high)
    if codes.min() != codes.max():
        raise refusal(
            node,
            "the limits of the clip before it differ between channels",
            "Quantize the result of the clip, or start from the float model.",
        )
    return int(codes.min())


def _divide(lowering: Lowering, operand: Operand, fields: dict[str, Any]) -> Value:
    """Stay on the same grid: divide a sum of codes exactly, and clamp."""
    limits = operand.value.range
    inside = fields["low"] <= limits.low and limits.high <= fields["high"]
    if inside and (operand.divisor == 1).all() and not (lowering.loadable and operand.pending):
        return operand.value
    multiplier, shift = reciprocal(operand.divisor, limits.magnitude)
    constants = {"multiplier": multiplier, "shift": shift, "rounding": Rounding.HALF_AWAY}
    return add_rescale(lowering, operand.value, **constants, **fields)


def scale_steps(
    lowering: Lowering,
    operand: Operand,
    factor: np.ndarray,
    bias: np.ndarray,
    fields: dict[str, Any],
    tolerance: float = _TOLERANCE,
) -> Value:
    """`factor * (value - divisor * zero_point) + bias`, in steps of the result."""
    value, zero = operand.value, operand.divisor * operand.zero_point
    size = lowering.builder.proven(value).magnitude
    largest = max(size, 1) + np.abs(zero).max()
    # The bias enters before the factor, so a factor of about zero would need an endless offset.
    # Such a result is constant, and a factor just too small to change it gives the same.
    constant = (np.abs(factor) * largest < tolerance) & (bias != 0)
    factor = np.where(constant, 1 / (4 * largest), factor)
    bias = np.where(constant, np.rint(bias), bias)
    # A bias that saturates the result for every input need be no larger than that takes.
    decisive = np.abs(factor) * largest + 1 + abs(fields["zero_point"])
    decisive = decisive + max(abs(fields["low"]), abs(fields["high"]))
    offset = np.clip(bias, -decisive, decisive) / np.where(factor == 0, 1, factor) - zero

    bits, reach = _fraction_bits(offset, factor, tolerance), math.ceil(size + np.abs(offset).max())
    if lowering.has_formats and (room := _WIDEST_OPERAND - reach.bit_length()) in range(bits):
        # A format's fine grid has more digits than the float32 of the runtime that it follows.
        span = fields["high"] - fields["low"]
        bits = min(bits, max(room, _fraction_bits(offset, factor, span * _FLOAT32_ERROR)))
    # A rescale has no larger factor, and only a result as wide as a format's fine grid needs one.
    steepest = min(np.abs(factor).max(), fields["high"] - fields["low"])
    bits = max(bits, math.ceil(math.log2(max(steepest / LARGEST_FACTOR, 1))))
    reach <<= bits
    if reach.bit_length() > _WIDEST_OPERAND:
        raise InputError(
            f"Layer {fields['name']!r} needs {reach.bit_length()} bits to add its constants, and "
            f"hwgen computes with at most {_WIDEST_OPERAND}. Give it or its input fewer bits."
        )
    if bits or (lowering.loadable and _adds_real_constant(operand)):
        most = max(bits, min(_MOST_FRACTION_BITS, _WIDEST_OPERAND - 2 - value.range.bits))
        value = lowering.builder.rescale(
            value,
            multiplier=1 << bits,
            rounding=Rounding.FLOOR,
            low=value.range.low << bits,
            high=value.range.high << bits,
            loaded=lowering.if_loadable(Range(value.range.low << most, value.range.high << most)),
            name=fields["name"],
            sources=fields["sources"],
            output=f"{fields['output']}.widened",
        )
    if lowering.shifts_only:
        precision = (fields["high"] - fields["low"]).bit_length() + _GUARD_BITS
        multiplier, shift = short_fixed_point(factor / 2**bits, precision, reach)
    elif lowering.has_target and fields["output"] in lowering.mantissas:
        precision = lowering.mantissas[fields["output"]] + _MANTISSA_GUARD_BITS
        multiplier, shift = short_fixed_point(factor / 2**bits, precision, reach)
    elif lowering.has_target and lowering.has_formats and reach >> _PRODUCT_BITS - 31:
        # A format's sums are wide for the sake of range, and its results have few digits.
        precision = max(_PRODUCT_BITS - reach.bit_length(), _LEAST_PRECISION)
        multiplier, shift = short_fixed_point(factor / 2**bits, precision, reach)
    else:
        multiplier, shift = fixed_point(factor / 2**bits, reach)
    constants = {"offset": np.rint(offset * 2**bits), "multiplier": multiplier, "shift": shift}
    fields = fields | {key: refit(x, value.shape, value.shape) for key, x in constants.items()}
    return add_rescale(lowering, value, rounding=lowering.rounding, **fields)


def _adds_real_constant(operand: Operand) -> bool:
    """Whether other weights and scales could leave an offset that is not whole."""
    is_weighted = operand.layer is not None and traits(operand.layer).weighted
    in_chain = any(traits(node).affine == "shift" for node in operand.chain)
    return in_chain or bool(is_weighted and operand.bias.any())


def _fraction_bits(offset: np.ndarray, factor: np.ndarray, tolerance: float) -> int:
    """How far to shift the input left for a whole offset to be near enough to `offset`.

    Accumulators are fine enough as they are. Narrow codes with a constant added often are not.
    """
    for bits in range(_MOST_FRACTION_BITS):
        error = np.rint(offset * 2**bits) / 2**bits - offset
        if np.abs(error * factor).max() <= tolerance:
            return bits
    return _MOST_FRACTION_BITS
