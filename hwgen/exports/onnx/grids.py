"""States the grids of activations and constants as QuantizeLinear and DequantizeLinear."""

from dataclasses import replace

import numpy as np

from hwgen.exports.onnx.builder import REAL, Builder, Value
from hwgen.exports.onnx.formats import rounded_to_format, short_constant
from hwgen.graph import Quantization, Shape, Tensor

CODE_TYPES = ("int8", "uint8", "int16", "uint16")
_SAFE_WEIGHT = 64
"""Two products of this and 255 fit 16 bits."""

# The roundings that differ from QuantizeLinear's at more than ties: below zero, and from it on.
_DIRECTED = {
    "floor": ("Floor", "Floor"),
    "ceil": ("Ceil", "Ceil"),
    "to_zero": ("Ceil", "Floor"),
    "away": ("Floor", "Ceil"),
}


def code_type(grid: Quantization, choices: tuple[str, ...] = CODE_TYPES) -> str | None:
    """The first of `choices` that holds the grid's codes and its zero point."""
    low, high = min(grid.low, grid.zero_point.min()), max(grid.high, grid.zero_point.max())
    return next((t for t in choices if np.iinfo(t).min <= low and high <= np.iinfo(t).max), None)


def is_plain(grid: Quantization) -> bool:
    return bool((grid.scale == 1).all() and not grid.zero_point.any())


def stated(grid: Quantization) -> Quantization:
    """The same values on a grid that Q/DQ has. Bipolar ones become the codes -1 and 1."""
    if not (grid.zero_point % 1).any():
        return replace(grid, rounding="nearest")
    zeros = np.zeros(grid.scale.shape, np.int64)
    return Quantization(np.asarray(grid.scale / 2), zeros, -1, 1, grid.axis)


def _parameters(builder: Builder, grid: Quantization, dtype: str) -> tuple[Value, Value]:
    shape = () if grid.axis is None else (-1,)
    scale, zero_point = np.broadcast_arrays(grid.scale, grid.zero_point)
    return (
        builder.constant(scale.astype(REAL).reshape(shape), f"{builder.scope}/scale"),
        builder.constant(zero_point.astype(dtype).reshape(shape), f"{builder.scope}/zero_point"),
    )


def dequantized(builder: Builder, codes: Value, grid: Quantization) -> Value:
    parameters = _parameters(builder, grid, codes.dtype)
    real = builder.add("DequantizeLinear", codes, *parameters, dtype=REAL, axis=grid.axis)
    return replace(real, grid=grid, codes=codes)


def paired(builder: Builder, value: Value, grid: Quantization, wanted: str = "") -> Value:
    """`value` through Q and DQ alone, with codes of the type `wanted` if that can hold them."""
    if grid.format:
        return rounded_to_format(builder, value, grid)
    dtype = code_type(grid, (wanted, *CODE_TYPES) if wanted in CODE_TYPES else CODE_TYPES)
    if dtype is None:
        raise ValueError(
            f"its codes go from {grid.low} to {grid.high}, and QuantizeLinear gives at most 16 "
            "bits. Quantize it to 16 bits or fewer"
        )
    parameters = _parameters(builder, grid, dtype)
    codes = builder.add("QuantizeLinear", value, *parameters, dtype=dtype, axis=grid.axis)
    real = builder.add("DequantizeLinear", codes, *parameters, dtype=REAL, axis=grid.axis)
    return replace(real, grid=grid, codes=codes)


def paired_again(builder: Builder, value: Value) -> Value:
    """Runtimes use integers only where a DQ comes directly before a layer, so moves get a pair."""
    if value.grid is None or value.codes is not None:
        return value
    return paired(builder, value, value.grid)


def rounded(builder: Builder, value: Value, grid: Quantization, wanted: str = "") -> Value:
    """`value` on a grid with one scale. Other operators do what QuantizeLinear cannot."""
    value, scale = builder.cast(value, REAL), float(grid.scale)
    if grid.format:
        return paired(builder, value, grid)
    if grid.rounding == "sign":
        negative = builder.add("Clip", builder.add("Floor", value), -1.0, 0.0)
        value = builder.add("Add", builder.add("Mul", negative, scale), scale / 2)
        return paired(builder, value, stated(grid))
    if grid.rounding in _DIRECTED:
        below, above = _DIRECTED[grid.rounding]
        steps = builder.add("Div", value, scale)
        whole = builder.add(above, steps)
        if below != above:
            is_below = builder.add("Less", steps, -float(grid.zero_point), dtype="bool")
            whole = builder.add("Where", is_below, builder.add(below, steps), whole, dtype=REAL)
        value = builder.add("Mul", whole, scale)
    dtype = code_type(grid, (wanted, *CODE_TYPES) if wanted in CODE_TYPES else CODE_TYPES)
    if dtype and (grid.low, grid.high) != (np.iinfo(dtype).min, np.iinfo(dtype).max):
        value = builder.add("Clip", value, *grid.dequantize(np.array([grid.low, grid.high]), 1))
    return paired(builder, value, stated(grid), wanted)


def transposed(tensor: Tensor, order: Shape) -> Tensor:
    """A constant with as many axes as `order` has, in that order."""
    assert tensor.data is not None
    data, grid = np.array(tensor.data, ndmin=len(order)).transpose(order), tensor.quantization
    if grid is not None and grid.axis is not None:
        grid = replace(grid, axis=order.index(grid.axis + len(order) - len(tensor.shape)))
    return replace(tensor, shape=data.shape, data=data, quantization=grid)


def unsigned_grid(grid: Quantization) -> Quantization | None:
    """The same values as codes from 0, if signed ones could make ONNX Runtime saturate.

    Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits. Its uint8 × uint8 is exact.
    """
    if grid.format or code_type(grid) != "int8" or max(-grid.low, grid.high) <= _SAFE_WEIGHT:
        return None
    zero_point = np.asarray(grid.zero_point.astype(np.int64) + 128)
    return replace(grid, zero_point=zero_point, low=grid.low + 128, high=grid.high + 128)


def unsigned(weights: Tensor) -> Tensor:
    grid = weights.quantization and unsigned_grid(weights.quantization)
    if grid is None or weights.data is None:
        return weights
    return replace(weights, data=weights.data.astype(np.int64) + 128, quantization=grid)


def constant(builder: Builder, tensor: Tensor, *, from_float: bool = False) -> Value:
    """A constant's real values: dequantized codes, where ONNX has a type for them.

    With `from_float`, 8-bit codes are stored as floats before a Q/DQ pair, and others as floats.
    """
    builder.scope, real = tensor.name, np.asarray(tensor.real_data, REAL)
    if tensor.quantization is None:
        return builder.constant(real, tensor.name)
    if tensor.format and (short := short_constant(builder, tensor)):
        return short
    grid = replace(stated(tensor.quantization), format=None)
    dtype = code_type(grid, ("int8",) if from_float else (*CODE_TYPES, "int32"))
    if dtype is None or (dtype == "int32" and grid.zero_point.any()):
        return builder.constant(real, tensor.name)
    if from_float:
        return paired(builder, builder.constant(real, tensor.name), grid)
    codes = np.asarray(grid.quantize(tensor.real_data, len(tensor.shape)), dtype)
    return dequantized(builder, builder.constant(codes, tensor.name), grid)
