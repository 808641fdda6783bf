"""Writes minifloats and blocks: in ONNX's 8-bit floats where those hold them."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from hwgen.exports.onnx.builder import REAL, Builder, Value
from hwgen.graph import Quantization, Tensor
from hwgen.graph.formats import NumberFormat

_FLOAT8 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
_SHORTEST_BLOCK = 4


def _carrier(number_format: NumberFormat, *, rounds: bool) -> tuple[np.dtype, float] | None:
    """A type that holds every value, and its smallest step. If it `rounds`, it holds no more."""
    for kind in _FLOAT8 if number_format.exponent_bits else ():
        facts, mantissa = ml_dtypes.finfo(kind), number_format.mantissa_bits
        step = float(facts.smallest_subnormal)
        is_fine = mantissa == facts.nmant if rounds else mantissa <= facts.nmant
        if is_fine and number_format.largest * step <= float(facts.max):
            return np.dtype(kind), step
    return None


def rounded_to_format(builder: Builder, value: Value, grid: Quantization) -> Value:
    """An activation on `grid`. Where no Q/DQ pair rounds alike, arithmetic does."""
    number_format, scale = grid.format, float(grid.scale)
    assert number_format is not None
    if carrier := _carrier(number_format, rounds=True):
        dtype, step = carrier
        # Before a float8 pair, ONNX Runtime's optimizer drops a Relu and fails on a Clip.
        value = builder.add("Min", builder.add("Max", value, grid.low * scale), grid.high * scale)
        parameters = scale / step, np.zeros((), dtype)
        codes = builder.add("QuantizeLinear", value, *parameters, dtype=dtype.name)
        return builder.add("DequantizeLinear", codes, *parameters, dtype=REAL)
    steps = builder.add("Clip", builder.add("Div", value, scale), float(grid.low), float(grid.high))
    size, unit = builder.add("Abs", steps), builder.constant(np.ones((), REAL))
    for octave in range(1, grid.high.bit_length() - number_format.mantissa_bits):
        below = builder.add(
            "Less", size, 2.0 ** (number_format.mantissa_bits + octave), dtype="bool"
        )
        unit = builder.add("Where", below, unit, 2.0**octave, dtype=REAL)
    mantissa = builder.add("Round", builder.add("Div", steps, unit))
    return builder.add("Mul", builder.add("Mul", mantissa, unit), scale)


def short_constant(builder: Builder, tensor: Tensor) -> Value | None:
    """Weights as dequantized short codes, unless ONNX has no type or no blocks for them."""
    grid, elements = tensor.quantization, tensor.data
    assert grid is not None and grid.format is not None and elements is not None
    number_format, scale, layout = grid.format, grid.scale, {"axis": grid.axis}
    carrier = _carrier(number_format, rounds=False)
    if not number_format.exponent_bits and number_format.bits <= 8:
        carrier = np.dtype(ml_dtypes.int4 if number_format.bits <= 4 else np.int8), 1.0
    if carrier is None or (number_format.block and elements.ndim < 2):
        return None
    if number_format.block:
        axis = 0 if grid.axis else 1
        rows = np.moveaxis(elements, axis, -1)
        block = min(number_format.block, rows.shape[-1])
        parts = replace(number_format, block=block).split(rows.reshape(-1, rows.shape[-1]))
        if parts is None or block < _SHORTEST_BLOCK:
            return None
        elements, units = (np.moveaxis(part.reshape(rows.shape), -1, axis) for part in parts)
        scale = units * grid.parameters(elements.ndim)[0].astype(np.float64)
        scale = scale.take(np.arange(0, rows.shape[-1], block), axis)
        layout = {"axis": axis, "block_size": block}
    dtype, step = carrier
    codes = builder.constant((elements * step).astype(REAL).astype(dtype), tensor.name)
    scales = builder.constant(np.asarray(scale / step, REAL), f"{tensor.name}/scale")
    return builder.add("DequantizeLinear", codes, scales, dtype=REAL, **layout)
