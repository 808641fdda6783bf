"""Sigmoid, tanh and hard-swish as TFLite's integer kernels compute them.

Each kernel has its own idea of the result's grid, and like the runtimes it checks only part of
the annotation. Where the runtimes have no kernel, the function is lowered like any other chain.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hwgen.graph import Node, Quantization
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.context import RUNTIME_KERNELS, Lowering, Operand, refusal, step_fields
from hwgen.integer.lowering.curves import fixed_point
from hwgen.integer.lowering.curves.fixed_point import halve, product, round_away
from hwgen.integer.lowering.curves.interpolation import in_float32, sigmoid_knots
from hwgen.integer.lowering.curves.kernels import FUNCTIONS, tflite_function
from hwgen.integer.lowering.multipliers import fixed_point as multiplier_and_shift
from hwgen.integer.program import Value
from hwgen.integer.rounding import shift_right
from hwgen.ops import OPERATORS

INT8, UINT8, INT16 = (-128, 127), (0, 255), (-32768, 32767)
_INPUT_FRACTION_BITS = 27

Entries = Callable[[np.ndarray, float, Quantization], np.ndarray | None]
"""The results for codes less their zero point, given their scale and the result's grid."""


def _activation(lowering: Lowering, node: Node) -> Operand | None:
    """The node's result, or None if the model is not TFLite's or there is no such kernel."""
    result = lowering.graph.tensors[node.outputs[0]]
    source, grid = lowering.graph.tensors[node.inputs[0]].quantization, result.quantization
    if lowering.rounding is not Rounding.TWICE or source is None or grid is None:
        return None
    codes = grid.low, grid.high
    if (source.low, source.high) != codes or source.axis is not None or grid.axis is not None:
        return None
    value, scale = lowering.operands[node.inputs[0]].value, float(source.scale)
    if kernel := _TABLES.get((node.operator, codes)):
        centred = np.arange(value.range.low, value.range.high + 1) - int(source.zero_point)
        if (entries := kernel(centred, scale, grid)) is None:
            return None
        entries = entries.clip(*codes)
        if lowering.has_target and _steps_off(node, centred * scale, entries, grid) > 1:
            return None  # on a coarse input these kernels saturate early, even at zero
        value = lowering.builder.table(value, entries, **step_fields(node, result.name))
    elif node.operator in _INTERPOLATED and codes == INT16:
        if lowering.has_target:  # these kernels are off by up to two steps
            return None
        if source.zero_point or grid.zero_point or _power_of_two(float(grid.scale)) != -15:
            return None
        value = _INTERPOLATED[node.operator](lowering, node, value, scale)
    else:
        return tflite_function(lowering, node)
    return Operand.of_codes(value, grid, result.shape)


def _steps_off(node: Node, inputs: np.ndarray, entries: np.ndarray, grid: Quantization) -> float:
    exact = OPERATORS[node.operator].compute([inputs], node.attributes) / grid.scale
    return float(np.abs((exact + grid.zero_point).clip(grid.low, grid.high) - entries).max())


def _fixed_point_curve(
    function: Callable[[np.ndarray, int], np.ndarray], centred: np.ndarray, scale: float, bits: int
) -> np.ndarray:
    """`function` with `bits` fraction bits. From a radius of at most 15 on, it is -1 or 1."""
    multiplier, shift = multiplier_and_shift(np.array(scale * 2**_INPUT_FRACTION_BITS))
    radius = (15 << _INPUT_FRACTION_BITS << int(shift)) >> 31
    inside = abs(centred) < radius
    real = shift_right(centred * inside * multiplier, shift, Rounding.TWICE)
    results = halve(function(real, _INPUT_FRACTION_BITS), 31 - bits)
    return np.where(inside, results, np.where(centred > 0, 1, -1) << bits)


def _sigmoid_int8(centred: np.ndarray, scale: float, grid: Quantization) -> np.ndarray | None:
    if grid.zero_point != grid.low:
        return None
    return _fixed_point_curve(fixed_point.logistic, centred, scale, 8) + grid.low


def _tanh_int8(centred: np.ndarray, scale: float, grid: Quantization) -> np.ndarray:
    return _fixed_point_curve(fixed_point.tanh, centred, scale, 7)


def _float_table(
    function: Callable[[np.ndarray], np.ndarray],
    centred: np.ndarray,
    scale: float,
    grid: Quantization,
) -> np.ndarray:
    real = function(centred.astype(np.float32) * np.float32(scale))
    return round_away(real * (1 / np.float32(grid.scale))).astype(np.int64) + grid.zero_point


def _short_multiplier(factor: np.floating) -> tuple[int, int]:
    """A multiplier with 15 fraction bits, and the power of two that goes with it."""
    multiplier, shift = multiplier_and_shift(np.array(factor, np.float64))
    return min((int(multiplier) + (1 << 15)) >> 16, INT16[1]), 31 - int(shift)


def _hard_swish(centred: np.ndarray, scale: float, grid: Quantization) -> np.ndarray | None:
    """The input times a gate from 0 to 1, both in 16 bits."""
    fine, fine_scale = centred << 7, np.float32(scale) / 128
    multiplier, exponent = _short_multiplier(fine_scale / np.float32(grid.scale))
    if exponent > 0:
        return None
    gate_multiplier, gate_exponent = _short_multiplier(fine_scale / np.float32(3 / 32768))
    gate = product((fine << max(gate_exponent - 1, 0)).clip(*INT16), gate_multiplier, 15)
    gate = (gate << 1).clip(*INT16) if gate_exponent > 0 else halve(gate, -gate_exponent)
    gated = ((gate + (1 << 15)) >> 1) * product(fine, multiplier, 15)
    return halve(np.sign(gated) * (abs(gated) >> 15), -exponent) + grid.zero_point


def _power_of_two(scale: float) -> int | None:
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _interpolated(
    lowering: Lowering, node: Node, value: Value, scale: float, *, bits: int, centre: int
) -> Value:
    """Sigmoid, with 9 `bits` between knots, or tanh, which is the same curve with 8.

    `centre` is the result for zero, about which the curve is symmetric.
    """
    exponent, shift = _power_of_two(scale), 0
    if exponent is not None and 0 <= exponent + 12 <= 9 - bits:
        multiplier = 3 << (exponent + 12)
    else:
        while scale * 3 * 4096 * 2**shift <= 32767 / 2 and shift <= 30:
            shift += 1
        multiplier = int(scale * 3 * 4096 * 2**shift)
    if multiplier >= 1 << 31:
        raise refusal(node, f"its input has the scale {scale:g}", "Convert the model again.")
    knots = sigmoid_knots()
    slopes, end = np.diff(knots, append=knots[-1]), (len(knots) - 1) << bits
    drop = 10 if centre else 8
    # Measured from the centre, with the half for the last rounding. The last knot saturates.
    starts = np.minimum((knots - knots[0]) << bits, (INT16[1] - centre) << drop) + (1 << drop >> 1)

    def curve(position: formula.Expression) -> formula.Expression:
        negative = formula.less(position, 0)
        distance = formula.select(negative, -position, position) & ((1 << end.bit_length()) - 1)
        index, along = distance >> bits, distance & ((1 << bits) - 1)
        rise = (formula.lookup(starts, index) + formula.lookup(slopes, index) * along) >> drop
        rise &= INT16[1] - centre
        return formula.select(negative, -rise, rise) + centre

    positions = lowering.builder.rescale(
        value,
        multiplier=multiplier,
        shift=shift,
        rounding=Rounding.HALF_UP,
        low=-end,
        high=end,
        **step_fields(node, f"{node.outputs[0]}.position"),
    )
    return lowering.builder.elementwise([positions], curve, **step_fields(node, node.outputs[0]))


_TABLES: dict[tuple[str, tuple[int, int]], Entries] = {
    ("sigmoid", INT8): _sigmoid_int8,
    ("sigmoid", UINT8): partial(_float_table, lambda x: 1 / (1 + in_float32(np.exp, -x))),
    ("tanh", INT8): _tanh_int8,
    ("tanh", UINT8): partial(_float_table, partial(in_float32, np.tanh)),
    ("hard_swish", INT8): _hard_swish,
    ("hard_swish", UINT8): _hard_swish,
}
_INTERPOLATED = {
    "sigmoid": partial(_interpolated, bits=9, centre=1 << 14),
    "tanh": partial(_interpolated, bits=8, centre=0),
}
RUNTIME_KERNELS.register(*{*FUNCTIONS, *_INTERPOLATED, *(key[0] for key in _TABLES)})(_activation)
