"""Importers for QONNX, as Brevitas and the QKeras converter write it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwgen.frontends.onnx.call import QONNX, Call, importer
from hwgen.frontends.onnx.formats import from_minifloat, to_minifloat
from hwgen.frontends.onnx.grids import coded_constant, finite, mapped, plain_grid, rounded
from hwgen.frontends.onnx.widths import in_own_widths
from hwgen.graph import Quantization
from hwgen.graph.formats import NumberFormat
from hwgen.graph.quantization import ROUNDINGS
from hwgen.ops.fixed_point import shared_grid

_MODES = {
    "ROUND": "half_even",
    "HALF_EVEN": "half_even",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "UP": "away",
    "DOWN": "to_zero",
    "ROUND_TO_ZERO": "to_zero",
    "HALF_UP": "half_away",
    "HALF_DOWN": "half_to_zero",
}
_MOST_BITS = 32
# Where the format has no limit: float32 holds no more than this exactly.
_UNLIMITED = -(1 << 24), 1 << 24


def _qonnx(*operators: str) -> Callable[[Callable[[Call], str]], Callable[[Call], str]]:
    return importer(*(f"{QONNX}.{operator}" for operator in operators))


def _parameter(call: Call, index: int, role: str) -> np.ndarray:
    """A constant that broadcasts to the input, without dimensions if it is the same everywhere."""
    values, shape = finite(call.constant(index).astype(np.float32), role), call.tensor(0).shape
    if np.broadcast_shapes(values.shape, shape) != shape:
        raise ValueError(f"its {role} of shape {values.shape} does not fit an input of {shape}")
    return np.array(values.flat[0]) if (values == values.flat[0]).all() else values


def _scale(call: Call, index: int) -> np.ndarray:
    scale = _parameter(call, index, "scale")
    if not scale.all():
        raise ValueError("it divides by a scale of zero; export the model with a least scale")
    return scale


def _bits(call: Call, index: int) -> int:
    widths = np.unique(call.real(index))
    if len(widths) != 1 or widths[0] not in range(1, _MOST_BITS + 1):
        raise ValueError(
            f"its bit width is {', '.join(f'{width:g}' for width in widths)}; "
            f"use one whole number from 1 to {_MOST_BITS}"
        )
    return int(widths[0])


def _limits(bits: int, signed: int, narrow: int) -> tuple[int, int]:
    if signed:
        return -(1 << bits - 1) + bool(narrow), (1 << bits - 1) - 1
    return 0, (1 << bits) - 1 - bool(narrow)


def _rounding(call: Call, default: str) -> str:
    mode = call.attribute("rounding_mode", default)
    if mode.upper() not in _MODES:
        raise ValueError(f"its rounding mode {mode!r} is none of {', '.join(_MODES)}")
    return _MODES[mode.upper()]


def _steps(call: Call, scale: np.ndarray, zero_point: np.ndarray) -> np.ndarray:
    return finite(call.constant(0).astype(np.float32), "values") / scale + zero_point


def _to_steps(call: Call, scale: np.ndarray, zero_point: np.ndarray) -> str:
    reciprocal = 1 / scale.astype(np.float64)
    return mapped(call, call.activation(0), ("mul", reciprocal), ("add", zero_point))


def _is_plain(scale: np.ndarray, zero_point: np.ndarray) -> bool:
    """Whether one annotation can say it. Anything else is arithmetic around plain integers."""
    return not (scale.ndim or zero_point.ndim) and bool(scale > 0 and zero_point % 1 == 0)


def _from_steps(call: Call, steps: str, scale: np.ndarray, zero_point: np.ndarray) -> str:
    return mapped(call, steps, ("add", -zero_point), ("mul", scale))


def _bipolar_grid(scale: np.ndarray) -> Quantization:
    return Quantization(np.array(2 * scale, np.float32), np.array(0.5), 0, 1, rounding="sign")


@_qonnx("BipolarQuant")
def _bipolar(call: Call) -> str:
    scale, zero = _parameter(call, 1, "scale"), np.array(0)
    if call.is_constant(0):
        return coded_constant(call, np.where(finite(call.real(0), "values") >= 0, 1, -1), scale, 0)
    if _is_plain(scale, zero):
        return rounded(call, call.activation(0), _bipolar_grid(scale))
    signs = rounded(call, call.activation(0), _bipolar_grid(np.array(1)))
    return _from_steps(call, signs, scale, zero)


@_qonnx("Quant", "IntQuant")
def _quant(call: Call) -> str:
    scale, zero_point = _scale(call, 1), _parameter(call, 2, "zero point")
    if (widths := _parameter(call, 3, "bit width")).ndim:
        return _quant_per_element(call, scale, zero_point, widths.astype(np.float64))
    bits, signed = _bits(call, 3), call.attribute("signed", 1)
    grid = plain_grid(*_limits(bits, signed, call.attribute("narrow", 1)), _rounding(call, "ROUND"))
    is_bipolar = bits == 1 and signed
    if is_bipolar:
        grid = _bipolar_grid(np.array(1))
    if call.is_constant(0):
        codes = grid.dequantize(grid.quantize(_steps(call, scale, zero_point), 0), 0)
        return coded_constant(call, codes, scale, zero_point)
    if not _is_plain(scale, zero_point) or (is_bipolar and zero_point):
        steps = rounded(call, _to_steps(call, scale, zero_point), grid)
        return _from_steps(call, steps, scale, zero_point)
    if is_bipolar:
        return rounded(call, call.activation(0), _bipolar_grid(scale))
    # Ties depend on whether the zero point is added before rounding only if it is odd.
    rounding = "nearest" if grid.rounding == "half_even" and zero_point % 2 == 0 else grid.rounding
    grid = replace(grid, scale=scale, zero_point=zero_point.astype(np.int64), rounding=rounding)
    return rounded(call, call.activation(0), grid)


def _minifloat(call: Call) -> tuple[NumberFormat, float]:
    """FloatQuant's format, and its smallest step."""
    settings = [np.unique(call.real(index)) for index in range(2, 6)]
    if any(len(values) != 1 for values in settings) or (np.ravel(settings[:3]) % 1).any():
        raise ValueError("its widths and its exponent bias must each be one whole number")
    exponent_bits, mantissa_bits, bias, most = (float(each[0]) for each in settings)
    if not (0 < exponent_bits <= _MOST_BITS > mantissa_bits >= 0 and abs(bias) < _MOST_BITS * 2):
        raise ValueError("its widths or its exponent bias describe no minifloat")
    whole = NumberFormat.of(int(exponent_bits), int(mantissa_bits))
    step = 2.0 ** (1 - bias - mantissa_bits)
    largest = min(whole.largest, most / step)
    if not largest > 0 or whole.nearest_element(np.array(largest)) != largest:
        raise ValueError(f"its max_val {most:g} is no value of {whole.name}; choose one that is")
    return replace(whole, largest=int(largest)), step


@_qonnx("FloatQuant")
def _float_quant(call: Call) -> str:
    scale, (number_format, step), rounding = (
        _scale(call, 1),
        _minifloat(call),
        _rounding(call, "ROUND"),
    )
    saturates = call.attribute("saturation", 1)
    advice = "which hardware has no code for; set its attribute saturation to 1"
    if call.is_constant(0):
        steps = _steps(call, scale, np.zeros((), np.float32)).astype(np.float64) / step
        if not saturates and np.abs(steps).max(initial=0) > number_format.largest:
            raise ValueError(f"it can turn a weight into NaN or infinity, {advice}")
        codes = number_format.nearest_element(steps, ROUNDINGS[rounding])
        return coded_constant(call, codes, scale * step, 0, number_format)
    if not saturates:
        raise ValueError(f"it turns large values into NaN or infinity, {advice}")
    if rounding != "half_even":
        raise ValueError("hwgen rounds an activation to the nearest minifloat; use the mode ROUND")
    rounded = to_minifloat(call, call.activation(0), scale, number_format, step)
    return from_minifloat(call, rounded, scale)


def _quant_per_element(
    call: Call, scale: np.ndarray, zero_point: np.ndarray, bits: np.ndarray
) -> str:
    """A value of no bits is 0. One signed bit is bipolar, as it is for a whole tensor."""
    signed, narrow = bool(call.attribute("signed", 1)), bool(call.attribute("narrow", 1))
    if (wrong := bits[(bits % 1 != 0) | (bits < 0) | (bits > _MOST_BITS)]).size:
        raise ValueError(f"a bit width is {wrong[0]:g}; use whole numbers from 0 to {_MOST_BITS}")
    size, rounding = 2 ** (bits - signed), _rounding(call, "ROUND")
    ends = (narrow - size, size - 1) if signed else (0 * size, size - 1 - narrow)
    low, high = (np.where(bits > 0, end, 0) for end in ends)
    is_bipolar = (bits == 1) & signed
    if call.is_constant(0):
        steps = _steps(call, scale, zero_point)
        codes = np.where(steps >= 0, 1, -1) * is_bipolar
        codes = codes + ROUNDINGS[rounding](steps).clip(low, high) * ~is_bipolar - zero_point
        if shared_grid(scale, codes, codes) is None:
            return coded_constant(call, codes, scale, 0)
        return in_own_widths(
            call, codes * scale.astype(np.float64), scale, codes, codes, "half_even"
        )
    if is_bipolar.any():
        raise ValueError("some of its values have one signed bit; give those two bits, or none")
    if not zero_point.any() and shared_grid(scale, low, high):
        return in_own_widths(call, call.activation(0), scale, low, high, rounding)
    source = _to_steps(call, scale, zero_point)
    return _from_steps(
        call, in_own_widths(call, source, np.array(1), low, high, rounding), scale, zero_point
    )


@_qonnx("Trunc")
def _trunc(call: Call) -> str:
    scale, zero_point = _scale(call, 1), _parameter(call, 2, "zero point")
    # Files do not always state the operator's version, but the second has one more input.
    if call.has(5):
        new_scale = _scale(call, 4)
        divisor = finite(2 ** np.round(np.log2(new_scale / scale)), "ratio of scales")
        limits = _limits(_bits(call, 5), call.attribute("signed", 1), call.attribute("narrow", 0))
        new_zero_point = zero_point / divisor
    else:
        divisor = np.array(2.0 ** (_bits(call, 3) - _bits(call, 4)))
        new_scale, new_zero_point, limits = scale, zero_point, _UNLIMITED
    rounding = _rounding(call, "FLOOR")
    if call.is_constant(0):
        codes = ROUNDINGS[rounding](np.rint(_steps(call, scale, zero_point)) / divisor)
        return coded_constant(call, codes.clip(*limits), new_scale, new_zero_point)
    steps = rounded(call, _to_steps(call, scale, zero_point), plain_grid(*_UNLIMITED), "steps")
    kept = rounded(call, mapped(call, steps, ("mul", 1 / divisor)), plain_grid(*limits, rounding))
    return _from_steps(call, kept, np.asarray(new_scale), np.asarray(new_zero_point))
