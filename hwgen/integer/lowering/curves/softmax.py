"""Lowers softmax and log-softmax: bit for bit as TFLite does, or close to the real function."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwgen.graph import Node, Quantization
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.formula import Expression
from hwgen.integer.golden import execute
from hwgen.integer.lowering.context import LOWERINGS, Lowering, Operand, refusal, step_fields
from hwgen.integer.lowering.curves.activations import INT8, INT16, UINT8
from hwgen.integer.lowering.curves.fixed_point import ONE, product, reciprocal
from hwgen.integer.lowering.curves.floating import logarithm
from hwgen.integer.lowering.curves.interpolation import (
    SOFTMAX_SEGMENT_BITS,
    interpolate,
    softmax_exp_knots,
    softmax_reciprocal_knots,
)
from hwgen.integer.lowering.curves.resolution import GUARD_BITS, Resolution
from hwgen.integer.lowering.curves.rows import Rows
from hwgen.integer.lowering.curves.tflite_rows import (
    SUM_FRACTION_BITS,
    tflite_log_softmax,
    tflite_powers,
)
from hwgen.integer.lowering.multipliers import fixed_point
from hwgen.integer.primitives import Reduction
from hwgen.integer.program import Value
from hwgen.integer.range import Range

_TABLE_BITS = 10
_WIDEST_INPUT = 2 * _TABLE_BITS
_WIDEST_POWER = 30


@LOWERINGS.register("softmax")
def _softmax(lowering: Lowering, node: Node) -> Operand:
    grid = lowering.graph.tensors[node.outputs[0]].quantization
    if grid is None or grid.axis is not None:
        raise refusal(
            node,
            "its result is not quantized with a single scale",
            "Quantize that tensor in the source model, or end the graph there with --outputs.",
        )
    rows = Rows.of(lowering, node, node.attributes["beta"])
    method = _method(lowering, node, grid)
    if rows.length == 2 and 0 < rows.span < 1 << (_TABLE_BITS - 1) and not rows.builder.declared:
        return rows.rounded(_of_pairs(rows, grid, method), grid)
    return rows.rounded(method(rows, grid), grid)


def _of_pairs(
    rows: Rows, grid: Quantization, method: Callable[[Rows, Quantization], Value]
) -> Value:
    """Each of two results depends only on its lead over the other, so `method` fills a table."""
    alone, leads = ProgramBuilder(), np.arange(-rows.span, rows.span + 1)
    pair = alone.input("pair", (1, 2, 1), rows.codes.range)
    shares = method(replace(rows, builder=alone, codes=pair), grid)
    pairs = rows.codes.range.low + np.maximum(np.stack([leads, -leads], axis=1), 0)
    (results,) = execute(alone.finish(shares), {pair.name: pairs.reshape(-1, *pair.shape)}).values()

    sums = rows.builder.reduce(rows.codes, Reduction.SUM, **rows.fields("sums"))
    mask = (1 << (2 * rows.span).bit_length()) - 1
    places = rows.builder.elementwise(
        [rows.codes, sums],
        lambda x, both: ((x << 1) - both + rows.span) & mask,
        **rows.fields("leads"),
    )
    entries = np.pad(results[:, 0, 0, 0], (0, mask + 1 - len(leads)), "edge")
    return rows.builder.table(
        places, entries, first=0, **step_fields(rows.node, rows.node.outputs[0])
    )


@LOWERINGS.register("log_softmax")
def _log_softmax(lowering: Lowering, node: Node) -> Operand:
    """Minus the gap, less the logarithm of the row's sum of powers, in a part of an input step."""
    rows = Rows.of(lowering, node)
    if exact := tflite_log_softmax(lowering, rows):
        return exact
    bound = rows.scale * max(rows.span, 1) + math.log(rows.length)
    step = min(float(Resolution.of(lowering.graph, node, bound).step.min()), 1)
    needed = math.ceil(math.log2(rows.length / step))
    bits = _power_bits(rows, needed)
    gaps = rows.of_gaps(lambda gap: gap, "gaps")
    power = _power_of_gap(rows, bits)
    powers = rows.builder.elementwise([gaps], power, **rows.fields("powers"))
    sums = rows.builder.reduce(powers, Reduction.SUM, **rows.fields("sums"))
    point = max(math.ceil(math.log2(rows.scale / step)) + GUARD_BITS, 0)
    unit = rows.scale / 2**point
    logs = rows.builder.elementwise(
        [sums], lambda total: logarithm(total, bits, unit, step), **rows.fields("logarithms")
    )
    value = rows.builder.elementwise(
        [gaps, logs], lambda gap, log: -log - (gap << point), **rows.fields("differences")
    )
    return rows.unrounded(value, np.array(unit))


def _method(
    lowering: Lowering, node: Node, grid: Quantization
) -> Callable[[Rows, Quantization], Value]:
    """TFLite's kernel wherever its runtimes would take these grids."""
    source = lowering.graph.tensors[node.inputs[0]].quantization
    if lowering.rounding is not Rounding.TWICE or source is None:
        return nearest_softmax

    def result_is(scale: float, zero_point: int) -> bool:
        return abs(float(grid.scale) / scale - 1) <= 1e-3 and grid.zero_point == zero_point

    types = (source.low, source.high), (grid.low, grid.high)
    if types == (INT16, INT16) and result_is(2**-15, 0):
        return _tflite_16_bit
    fills_codes = result_is(1 / (grid.high - grid.low + 1), grid.low)
    # LiteRT's uint8 kernel ignores the result's grid, which only a TFLite file may ask for.
    is_file = lowering.graph.metadata.get("runtime") == "tflite"
    if types[0] == UINT8 and types[1] in (UINT8, INT16) and (fills_codes or is_file):
        return _tflite_8_bit
    if types[0] == INT8 and types[1] in (INT8, INT16) and fills_codes:
        return _tflite_8_bit
    return nearest_softmax


def _tflite_8_bit(rows: Rows, grid: Quantization) -> Value:
    entries, dropped = tflite_powers(rows)[1], 31 - SUM_FRACTION_BITS
    # A power that adds nothing to the sum is also less than half a step of any result.
    powers = rows.powers_from_table(entries * (entries >= 1 << (dropped - 1)))
    terms = rows.builder.rescale(
        powers,
        shift=dropped,
        rounding=Rounding.HALF_UP,
        low=0,
        high=1 << SUM_FRACTION_BITS,
        **rows.fields("terms"),
    )

    def invert(filled: Expression, width: int) -> Expression:
        inverse = reciprocal(filled >> max(width - 31, 0), min(width, 31), formula.wrap)
        return formula.minimum(inverse << 1, ONE) & ONE

    return rows.divide(
        powers,
        terms,
        invert,
        least_bits=SUM_FRACTION_BITS + 1,
        shift=62 - (grid.high - grid.low).bit_length(),
        nudge=1 << 30,
        zero_point=grid.low,
        low=grid.low,
        high=grid.high,
    )


def _tflite_16_bit(rows: Rows, grid: Quantization) -> Value:
    """The table of powers spans the exponents from -10 to 0 in 65,535 steps."""
    multiplier, shift = fixed_point(np.array(rows.scale / (10 / 65535)))
    positions = rows.builder.rescale(
        rows.of_gaps(lambda gap: gap, "gaps"),
        multiplier=-multiplier,
        shift=shift,
        rounding=Rounding.TWICE,
        zero_point=65535,
        low=0,
        high=65535,
        loaded=Range(0, 65535) if rows.builder.declared else None,
        **rows.fields("positions"),
    )
    powers = rows.builder.elementwise(
        [positions],
        lambda position: interpolate(softmax_exp_knots(), position, SOFTMAX_SEGMENT_BITS),
        **rows.fields("powers"),
    )

    def invert(filled: Expression, width: int) -> Expression:
        fraction = filled & ((1 << (width - 1)) - 1)
        rounded = formula.shift_right(
            fraction << max(17 - width, 0), max(width - 17, 0), Rounding.HALF_UP
        )
        position = formula.minimum(rounded, 65535)
        return interpolate(softmax_reciprocal_knots(), position, SOFTMAX_SEGMENT_BITS)

    return rows.divide(
        powers, powers, invert, least_bits=15, shift=14, zero_point=0, low=0, high=grid.high
    )


def nearest_softmax(rows: Rows, grid: Quantization) -> Value:
    """The real softmax, with an error before the last rounding that is a fraction of a step."""
    if grid.zero_point % 1 or not (grid.rounding == "nearest" or grid.rounding.startswith("half")):
        raise refusal(
            rows.node,
            "its result is not rounded to the nearest step from a whole zero point",
            "Quantize it that way, or cut the softmax off with --outputs.",
        )
    gain, zero_point = 1 / float(grid.scale), int(grid.zero_point)
    steps = max(min(gain, grid.high - zero_point), 1)
    # The rounding of each power reaches a result directly, and those of a row through the sum.
    needed = math.ceil(math.log2(max(gain, steps * rows.length)))
    bits, precision = _power_bits(rows, needed), math.ceil(math.log2(steps)) + 8
    if rows.span.bit_length() <= _TABLE_BITS:
        powers = rows.powers_from_table(_powers(rows, bits, rows.span + 1))
    else:
        powers = rows.of_gaps(_power_of_gap(rows, bits), "powers")
    index_bits = min(precision // 2 - 1, _TABLE_BITS)
    along_bits, fraction_bits = precision - index_bits, precision - math.frexp(gain)[1]
    knots = np.rint(gain * 2.0**fraction_bits / np.linspace(1, 2, (1 << index_bits) + 1))

    def invert(filled: Expression, width: int) -> Expression:
        spare = width - 1 - precision
        position = (filled << max(-spare, 0) >> max(spare, 0)) & ((1 << precision) - 1)
        return interpolate(knots.astype(np.int64), position, along_bits)

    return rows.divide(
        powers,
        powers,
        invert,
        least_bits=bits + 1,
        shift=bits + fraction_bits,
        zero_point=zero_point,
        low=grid.low,
        high=grid.high,
    )


def _power_bits(rows: Rows, needed: int) -> int:
    """The fraction bits of powers that move the result by a step if they have only `needed`."""
    if needed >= _WIDEST_POWER - 1 or rows.span.bit_length() > _WIDEST_INPUT:
        raise refusal(
            rows.node,
            f"it would need more than {_WIDEST_POWER} bits to stay within one step",
            "Quantize its input and its result to fewer bits, or cut it off with --outputs.",
        )
    return min(needed + 5, _WIDEST_POWER)


def _powers(rows: Rows, bits: int, count: int, stride: int = 1) -> np.ndarray:
    return np.rint(np.exp(-rows.scale * stride * np.arange(count)) * 2**bits).astype(np.int64)


def _power_of_gap(rows: Rows, bits: int) -> Callable[[Expression], Expression]:
    """`exp(-gap)` with `bits` fraction bits. A wide gap is split, and the powers multiplied."""
    gap_bits = rows.span.bit_length()
    split = gap_bits // 2 if gap_bits > _TABLE_BITS else 0

    loaded = Range(0, 1 << bits) if rows.builder.declared else None

    def power(gap: Expression) -> Expression:
        coarse = _powers(rows, bits, 1 << (gap_bits - split), 1 << split)
        result = formula.lookup(coarse, gap >> split, loaded)
        if not split:
            return result
        fine = formula.lookup(_powers(rows, bits, 1 << split), gap & ((1 << split) - 1), loaded)
        return product(result, fine, bits)

    return power
