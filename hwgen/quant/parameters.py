"""Scales and zero points for activations, weights and biases."""

from dataclasses import replace
from functools import partial

import numpy as np

from hwgen.graph import Node, Quantization, Tensor
from hwgen.ops import traits
from hwgen.quant.format_grids import bias_codes, format_grid, keeps_own_format, weight_scales
from hwgen.quant.recipe import Bits
from hwgen.quant.targets import CodeType, Target, TensorRule
from hwgen.support.errors import InputError

_LEAST_BIAS_LIMIT = 1 << 20
# Narrower weights gain more from finer steps than they lose by clipping the largest.
_UNCLIPPED_BITS = 8
_SHORT_BITS = 4
_CLIPPINGS = np.linspace(1, 0.2, 17)


def activation_grid(
    low: float, high: float, target: Target, bits: Bits = Bits(), *, bipolar: bool = False
) -> Quantization:
    """The finest grid that spans `low` to `high` and holds zero exactly, as padding needs.

    If the readers can take `bipolar` values, one bit is the sign of a tensor that has both.
    """
    rule, fraction = target.activations, bits.activation_fraction_bits
    low, high = min(low, 0.0), max(high, 0.0)
    if number_format := bits.activations:
        needed = np.array((max(-low, high) or 1) / number_format.largest)
        return format_grid(_legal(needed, rule, target), number_format)
    unsigned = rule.may_be_unsigned and low == 0 and fraction is None
    codes = rule.codes(bits.activation_bits, unsigned=unsigned)
    is_sign = bipolar and codes.bits == 1 and low < 0 < high
    if fraction is not None:
        scale = np.array(2.0**-fraction * (2 if is_sign else 1), np.float32)
    elif is_sign:
        scale = _legal(np.array((high - low) / 2), rule, target)
    else:
        needed = _spanning(np.array(low), np.array(high), codes, rule, target)
        scale = _legal(needed if needed else np.array(1 / (codes.high - codes.low)), rule, target)
    if is_sign:
        return Quantization(scale, np.array(0.5), 0, 1, rounding="sign")
    return Quantization(
        scale, _zero_point(np.array(low), scale, codes, rule), codes.low, codes.high
    )


def whole_grid(
    low: float, high: float, target: Target, bits: Bits = Bits(), *, fractions: bool = False
) -> Quantization:
    """The finest grid with a whole scale that spans the range, with spare codes at both ends.

    With `fractions`, the scale may be a half, a quarter and so on, which also hold whole numbers.
    """
    grid, rule = activation_grid(low, high, target, bits), target.activations
    codes, scale = CodeType(grid.low, grid.high), np.asarray(np.ceil(grid.scale))
    if fractions:
        scale = np.asarray(np.minimum(scale, np.exp2(np.floor(np.log2(grid.scale)) + 1)))
    low, high = min(low, 0.0), max(high, 0.0)
    start = np.array(low - (scale * (codes.high - codes.low) - (high - low)) / 2)
    return replace(grid, scale=scale, zero_point=_zero_point(start, scale, codes, rule))


def fixed_grid(node: Node, target: Target, bits: Bits = Bits()) -> Quantization:
    """The grid of a function with known limits. As in TFLite, its top is one step past the end."""
    rule, codes = target.rule(node), target.activations.codes()
    own_width = bits.activation_bits in (None, target.activations.bits)
    limits = traits(node).fixed_range
    if rule.scale is not None:
        if own_width and bits.activation_fraction_bits is None:
            scale = np.array(rule.scale, np.float32)
            return Quantization(scale, np.array(rule.zero_point), codes.low, codes.high)
        ends = (codes.low - rule.zero_point, codes.high + 1 - rule.zero_point)
        limits = limits or (ends[0] * rule.scale, ends[1] * rule.scale)
    assert limits is not None
    low, high = limits
    if not target.activations.symmetric:
        high -= (high - low) / 2 ** (bits.activation_bits or target.activations.bits)
    return activation_grid(low, high, target, bits)


def quantize_weights(
    weights: Tensor,
    bias: Tensor | None,
    source: Quantization,
    target: Target,
    bits: Bits = Bits(),
    *,
    per_channel: bool = True,
    part: float | None = None,
    unit: float | None = None,
) -> list[Tensor]:
    """A layer's weights and, if it has one, its bias, for inputs on the grid `source`.

    The codes span `part` of the weights' range. By default that is the part of least error.
    With a `unit`, each scale is that times a number of few significant bits.
    """
    rule, codes = target.weights, target.weights.codes(bits.weight_bits)
    rows = weights.real_data.reshape(weights.shape[0] if per_channel else 1, -1).astype(np.float64)
    least, number_format = np.zeros(len(rows)), bits.weights
    widest = format_grid(np.ones(()), number_format) if number_format else None
    if bias is not None:
        # A bias is in units of input scale × weight scale, so near-zero weights would make it
        # huge. Their scale grows until it fits its type and does not dwarf the largest sum,
        # beyond which it would only widen the accumulator.
        depth = weights.real_data[0].size
        largest_sum = depth * (widest or codes).high * (source.high - source.low)
        limit = bias_codes(target, *filter(None, (source, widest))).high // 2
        if bits.weight_fraction_bits is None:
            limit = min(max(4 * largest_sum, _LEAST_BIAS_LIMIT), limit)
        sizes = np.abs(bias.real_data).reshape(len(rows), -1).max(axis=1)
        least = sizes / np.float64(source.scale) / float(limit)
    if weights.quantization and keeps_own_format(weights, target, bits):
        return [weights, *_coded_bias(bias, source, weights.quantization, target)]
    if number_format:
        legal, real = partial(_legal, rule=rule, target=target), rows.reshape(weights.shape)
        grid = format_grid(weight_scales(real, least, number_format, legal, part), number_format)
    elif bits.weight_fraction_bits is None:
        grid = _weight_grid(rows, least, codes, target, part, unit)
    else:
        step = 2.0**-bits.weight_fraction_bits * (2 if codes.bits == 1 else 1)
        if step < least.max():
            raise InputError(
                f"With {bits.weight_fraction_bits} fraction bits for {weights.name!r}, its bias "
                f"does not fit {target.bias.bits} bits. Give fewer weight_fraction_bits."
            )
        grid = _row_grid(rows.min(axis=1), np.full(len(rows), step, np.float32), codes, rule)
    if not per_channel:
        scale, zero_point = grid.scale.reshape(()), grid.zero_point.reshape(())
        grid = replace(grid, scale=scale, zero_point=zero_point, axis=None)
    return [_coded(weights, grid), *_coded_bias(bias, source, grid, target)]


def _coded_bias(
    bias: Tensor | None, source: Quantization, weights: Quantization, target: Target
) -> list[Tensor]:
    if bias is None:
        return []
    scale = np.asarray(weights.scale.astype(np.float64) * source.scale)
    zero_point, wide = np.zeros(scale.shape, np.int64), bias_codes(target, source, weights)
    return [_coded(bias, Quantization(scale, zero_point, wide.low, wide.high, weights.axis))]


def _weight_grid(
    rows: np.ndarray,
    least: np.ndarray,
    codes: CodeType,
    target: Target,
    given: float | None,
    unit: float | None,
) -> Quantization:
    """A scale of at least `least` for each row."""
    rule = target.weights
    low, high = rows.min(axis=1).clip(max=0), rows.max(axis=1).clip(min=0)
    if codes.bits == 1:
        full = 2 * np.abs(rows).mean(axis=1)
        parts = np.array([1, 0.5] if target.power_of_two else [1])
    else:
        full = _spanning(low, high, codes, rule, target)
        parts = _CLIPPINGS if codes.bits < _UNCLIPPED_BITS else _CLIPPINGS[:1]
    parts = parts if given is None else np.array([given])

    def clipped(part: np.ndarray) -> Quantization:
        scale = np.maximum(full * part, least)
        # A channel of zeros can have any scale, and that of another keeps the rescaler narrow.
        # But one bit has no code for zero, so there it must be tiny.
        spare = (scale.max() or 1 / codes.high) * (2.0**-12 if codes.bits == 1 else 1)
        scale = np.where(scale > 0, scale, spare)
        if unit:
            fraction, exponent = np.frexp(scale / unit)
            scale = unit * np.ldexp(
                np.ceil(np.ldexp(fraction, _SHORT_BITS)), exponent - _SHORT_BITS
            )
        return _row_grid(low * part, _legal(scale, rule, target), codes, rule)

    def error(part: np.ndarray) -> np.ndarray:
        grid = clipped(part)
        return np.square(grid.dequantize(grid.quantize(rows, 2), 2) - rows).sum(axis=1)

    return clipped(parts[np.argmin([error(p) for p in parts], axis=0) if len(parts) > 1 else 0])


def _row_grid(
    low: np.ndarray, scale: np.ndarray, codes: CodeType, rule: TensorRule
) -> Quantization:
    if codes.bits == 1:
        return Quantization(scale, np.full(len(scale), 0.5), 0, 1, axis=0, rounding="sign")
    zero_point = _zero_point(low.clip(max=0), scale, codes, rule)
    return Quantization(scale, zero_point, codes.low, codes.high, axis=0)


def _spanning(
    low: np.ndarray, high: np.ndarray, codes: CodeType, rule: TensorRule, target: Target
) -> np.ndarray:
    """The least scale at which the codes reach from `low` to `high`."""
    if not rule.symmetric:
        return (high - low) / (codes.high - codes.low)
    # A range that ends on a power of two would otherwise lose a whole bit to its last value.
    top = codes.high + (target.power_of_two and codes.bits > 1)
    return np.maximum(high / top, low / (codes.low or -top))


def _legal(scale: np.ndarray, rule: TensorRule, target: Target) -> np.ndarray:
    """The least float32 scale from `scale` upwards that the target allows."""
    least = np.float32(rule.least_scale)
    if float(least) < rule.least_scale:
        least = np.nextafter(least, np.float32(np.inf))
    scale = np.maximum(scale, least).astype(np.float32)
    if target.power_of_two:
        scale = np.exp2(np.ceil(np.log2(scale.astype(np.float64))))
    return np.asarray(scale, np.float32)


def _zero_point(
    low: np.ndarray, scale: np.ndarray, codes: CodeType, rule: TensorRule
) -> np.ndarray:
    if rule.symmetric:
        return np.zeros(scale.shape, np.int64)
    code = np.rint(codes.low - low / scale.astype(np.float64))
    return np.asarray(np.clip(code, codes.low, codes.high), np.int64)


def _coded(tensor: Tensor, grid: Quantization) -> Tensor:
    data = grid.quantize(tensor.real_data.astype(np.float64), len(tensor.shape))
    dtype = np.min_scalar_type(grid.low or grid.high)
    return replace(tensor, data=data.astype(dtype), quantization=grid)
