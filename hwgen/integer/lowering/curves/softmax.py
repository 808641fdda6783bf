"""Lowers softmax: bit for bit as TFLite does it, or close to the real function on any grid."""

import math
from collections.abc import Callable

import numpy as np

from hwgen.graph import Node, Quantization, Shape
from hwgen.integer import formula
from hwgen.integer.formula import Expression
from hwgen.integer.lowering.context import LOWERINGS, Lowering, Operand, refusal, step_fields
from hwgen.integer.lowering.curves.activations import INT8, INT16, UINT8
from hwgen.integer.lowering.curves.fixed_point import ONE, exp_negative, product, reciprocal
from hwgen.integer.lowering.curves.interpolation import (
    SOFTMAX_SEGMENT_BITS,
    interpolate,
    softmax_exp_knots,
    softmax_reciprocal_knots,
)
from hwgen.integer.lowering.curves.rows import Rows
from hwgen.integer.lowering.multipliers import fixed_point
from hwgen.integer.primitives import Rounding, Walk
from hwgen.integer.program import Value
from hwgen.integer.rounding import shift_right

_GAP_FRACTION_BITS = 26
_SUM_FRACTION_BITS = 19
_TABLE_BITS = 10
_WIDEST_INPUT = 2 * _TABLE_BITS
_WIDEST_POWER = 30


@LOWERINGS.register("softmax")
def _softmax(lowering: Lowering, node: Node) -> Operand:
    result = lowering.graph.tensors[node.outputs[0]]
    grid = result.quantization
    if grid is None or grid.axis is not None:
        raise refusal(
            node,
            "its result is not quantized with a single scale",
            "Quantize that tensor in the source model, or end the graph there with --outputs.",
        )
    shape, order = result.shape, _gathering_order(result.shape, node.attributes["axes"])
    source = lowering.codes(node, lowering.operands[node.inputs[0]].value.shape)
    places = [place for place, axis in enumerate(order) if axis in node.attributes["axes"]]
    moved = tuple(shape[axis] for axis in order)
    length = math.prod(moved[place] for place in places)
    outer = math.prod(moved[: next((p for p in places if moved[p] > 1), len(moved))])
    rows_shape = (outer, length, source.value.size // (outer * length))

    codes = _transpose(lowering, node, source.value, shape, order, rows_shape)
    rows = Rows(lowering.builder, node, codes, float(source.scale) * node.attributes["beta"])
    value = _method(lowering, node, grid)(rows, grid)
    back = tuple(np.argsort(order).tolist())
    value = _transpose(lowering, node, value, moved, back, rows_shape)
    return Operand.of_codes(value, grid, shape)


def _gathering_order(shape: Shape, axes: tuple[int, ...]) -> tuple[int, ...]:
    """An order of all axes in which no other long axis lies between two long ones of `axes`."""
    inside = [axis in axes for axis, size in enumerate(shape) if size > 1]
    together = np.count_nonzero(np.diff([False, *inside, False])) <= 2
    return tuple(sorted(range(len(shape)), key=lambda axis: not together and axis in axes))


def _transpose(
    lowering: Lowering, node: Node, value: Value, view: Shape, order: tuple[int, ...], shape: Shape
) -> Value:
    fields = step_fields(node, f"{node.name}.rows")
    if list(order) == sorted(order):
        return lowering.builder.reshape(value, shape, **fields)
    walks = [Walk(view[axis], axis) for axis in order]
    return lowering.builder.rearrange(value, walks, view=view, shape=shape, **fields)


def _method(
    lowering: Lowering, node: Node, grid: Quantization
) -> Callable[[Rows, Quantization], Value]:
    """TFLite's kernel wherever its runtimes would take these grids."""
    source = lowering.graph.tensors[node.inputs[0]].quantization
    if lowering.rounding is not Rounding.TWICE or source is None:
        return _nearest

    def result_is(scale: float, zero_point: int) -> bool:
        return abs(float(grid.scale) / scale - 1) <= 1e-3 and grid.zero_point == zero_point

    types = (source.low, source.high), (grid.low, grid.high)
    if types == (INT16, INT16) and result_is(2**-15, 0):
        return _tflite_16_bit
    fills_codes = result_is(1 / (grid.high - grid.low + 1), grid.low)
    if types[0] == UINT8 and types[1] in (UINT8, INT16):
        return _tflite_8_bit
    return (
        _tflite_8_bit
        if types[0] == INT8 and types[1] in (INT8, INT16) and fills_codes
        else _nearest
    )


def _tflite_8_bit(rows: Rows, grid: Quantization) -> Value:
    multiplier, shift = fixed_point(np.array(rows.scale * 2**_GAP_FRACTION_BITS))
    gaps = np.arange(rows.span + 1)
    counts = gaps <= (31 << _GAP_FRACTION_BITS << int(shift)) >> 31
    exponents = shift_right(-gaps * counts * multiplier, shift, Rounding.TWICE)
    entries, dropped = exp_negative(exponents, _GAP_FRACTION_BITS), 31 - _SUM_FRACTION_BITS
    # A power that adds nothing to the sum is also less than half a step of any result.
    powers = rows.powers_from_table(entries * counts * (entries >= 1 << (dropped - 1)))
    terms = rows.builder.rescale(
        powers,
        shift=dropped,
        rounding=Rounding.HALF_UP,
        low=0,
        high=1 << _SUM_FRACTION_BITS,
        **rows.fields("terms"),
    )

    def invert(filled: Expression, width: int) -> Expression:
        inverse = reciprocal(filled >> max(width - 31, 0), min(width, 31), formula.wrap)
        return formula.minimum(inverse << 1, ONE) & ONE

    return rows.divide(
        powers,
        terms,
        invert,
        least_bits=_SUM_FRACTION_BITS + 1,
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


def _nearest(rows: Rows, grid: Quantization) -> Value:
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
    needed = math.ceil(math.log2(max(gain, steps * rows.codes.shape[1])))
    if needed >= _WIDEST_POWER - 1 or rows.span.bit_length() > _WIDEST_INPUT:
        raise refusal(
            rows.node,
            f"it would need more than {_WIDEST_POWER} bits to stay within one step",
            "Quantize its input and its result to fewer bits, or cut it off with --outputs.",
        )
    bits, precision = min(needed + 5, _WIDEST_POWER), math.ceil(math.log2(steps)) + 8
    powers = _real_powers(rows, bits)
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


def _real_powers(rows: Rows, bits: int) -> Value:
    """`exp(-gap)` with `bits` fraction bits. A wide gap is split, and the powers multiplied."""

    def entries(count: int, stride: int) -> np.ndarray:
        return np.rint(np.exp(-rows.scale * stride * np.arange(count)) * 2**bits).astype(np.int64)

    gap_bits = rows.span.bit_length()
    if gap_bits <= _TABLE_BITS:
        return rows.powers_from_table(entries(rows.span + 1, 1))
    split = gap_bits // 2

    def power(gap: Expression) -> Expression:
        coarse = formula.lookup(entries(1 << (gap_bits - split), 1 << split), gap >> split)
        fine = formula.lookup(entries(1 << split, 1), gap & ((1 << split) - 1))
        return product(coarse, fine, bits)

    return rows.of_gaps(power, "powers")
