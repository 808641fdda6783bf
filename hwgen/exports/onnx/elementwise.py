"""Writers for arithmetic and for functions of one value."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hwgen.exports.onnx.builder import REAL, Value, element_type
from hwgen.exports.onnx.call import WRITERS, Call, writer, writer_of
from hwgen.graph import Shape, Tensor
from hwgen.ops.functions import EVERYWHERE, FUNCTIONS

_DIRECT = {
    "add": "Add",
    "mul": "Mul",
    "sub": "Sub",
    "min": "Min",
    "max": "Max",
    "prelu": "PRelu",
}
# Added to a divisor, it changes only zero: 0 / 0 becomes 0, and other quotients saturate.
_TINY = 1e-30


def _order(call: Call) -> list[int]:
    return list(range(len(call.inputs)))[:: -1 if call.attributes.get("swapped") else 1]


def _direct(kind: str, call: Call) -> Value:
    return call.add(kind, *map(call.real, _order(call)))


for _operator, _kind in _DIRECT.items():
    writer(_operator)(partial(_direct, _kind))


@writer("requantize")
def _requantize(call: Call) -> Value:
    return call.real()


@writer("clip")
def _clip(call: Call) -> Value:
    low, high = call.attributes["low"], call.attributes["high"]
    if high is None:
        if low is None:
            return call.real()
        return call.add("Clip", call.real(), low) if low else call.add("Relu", call.real())
    return call.add("Clip", call.real(), low, high)


@writer("div")
def _divide(call: Call) -> Value:
    top, bottom = _order(call)
    divisor, known = call.real(bottom), call.data(bottom)
    if call.is_quantized and (known is None or not known.all()):
        divisor = call.builder.add("Add", divisor, _TINY)
    return call.add("Div", call.real(top), divisor)


@writer("floor_div")
def _floor_divide(call: Call) -> Value:
    return call.add("Floor", _divide(call))


def _may_be_negative(call: Call, index: int) -> bool:
    """Whether an input needs a guard against NaN, which has no code."""
    source = call.inputs[index]
    if isinstance(source, Tensor):
        return call.is_quantized and bool((source.real_data < 0).any())
    return call.is_quantized and not (source.grid and source.grid.low >= source.grid.zero_point)


def _not_negative(call: Call, index: int = 0) -> Value:
    value = call.real(index)
    return call.builder.add("Relu", value) if _may_be_negative(call, index) else value


@writer("pow")
def _power(call: Call) -> Value:
    first, second = _order(call)
    exponent, known = call.real(second), call.data(second)
    if not _may_be_negative(call, first) or (known is not None and not (known % 1).any()):
        base = call.real(first)
    elif known is not None and (known % 1).all():
        base = _not_negative(call, first)
    else:
        add = call.builder.add
        is_whole = add("Equal", add("Floor", exponent), exponent, dtype="bool")
        base = add("Where", is_whole, call.real(first), _not_negative(call, first), dtype=REAL)
    return call.add("Pow", base, exponent)


@writer("squared_difference")
def _squared_difference(call: Call) -> Value:
    return call.add("Pow", _direct("Sub", call), 2.0)


def _in_domain(operator: str, call: Call) -> Value:
    """The input, kept from where ONNX gives NaN, which has no code."""
    low, high = domain = FUNCTIONS[operator].domain
    if domain == (0, math.inf):
        return _not_negative(call)
    if domain == EVERYWHERE or not call.is_quantized:
        return call.real()
    return call.builder.add_node("Clip", [call.real(), low, high if high < math.inf else None])[0]


def _from_row(operator: str, call: Call) -> Value:
    row = FUNCTIONS[operator]
    settings = {key: float(call.attributes.get(key, x)) for key, x in row.settings.items()}
    return call.add(row.onnx, _in_domain(operator, call), **settings)


@writer("rsqrt")
def _rsqrt(call: Call) -> Value:
    return call.add("Reciprocal", _from_row("sqrt", call))


# ONNX has these two only in later opsets than the one that is written.
@writer("expm1")
def _expm1(call: Call) -> Value:
    return call.add("Sub", call.add("Exp", call.real()), 1.0)


@writer("log1p")
def _log1p(call: Call) -> Value:
    return call.add("Log", call.add("Add", _in_domain("log1p", call), 1.0))


@writer("gelu")
def _gelu(call: Call) -> Value:
    form = "tanh" if call.attributes.get("approximate") else "none"
    return call.add("Gelu", call.real(), approximate=form)


@writer("silu")
def _silu(call: Call) -> Value:
    return call.add("Mul", call.real(), call.add("Sigmoid", call.real()))


@writer("hard_shrink")
def _hard_shrink(call: Call) -> Value:
    return call.add("Shrink", call.real(), lambd=float(call.attributes.get("threshold", 0.5)))


@writer("round_to_step")
def _round_to_step(call: Call) -> Value:
    step = call.attributes["step"]
    steps = call.add("Div", call.real(), step)
    above = call.add("Floor", call.add("Add", call.add("Relu", steps), 0.5))
    below = call.add("Ceil", call.add("Add", call.add("Clip", steps, None, 0.0), -0.5))
    return call.add("Mul", call.add("Add", above, below), step)


# Below zero and from it on: what to add, and how to round then.
_SIDES = {
    "half_even": ((0.0, "Round"), (0.0, "Round")),
    "floor": ((0.0, "Floor"), (0.0, "Floor")),
    "ceil": ((0.0, "Ceil"), (0.0, "Ceil")),
    "to_zero": ((0.0, "Ceil"), (0.0, "Floor")),
    "away": ((0.0, "Floor"), (0.0, "Ceil")),
    "half_away": ((-0.5, "Ceil"), (0.5, "Floor")),
    "half_to_zero": ((0.5, "Floor"), (-0.5, "Ceil")),
}


@writer("fixed_point")
def _fixed_point(call: Call) -> Value:
    step, low, high = (call.real(index) for index in (1, 2, 3))
    steps = call.add("Div", call.real(), step)
    sides = call.add("Clip", steps, None, 0.0), call.add("Relu", steps)
    rules = zip(sides, _SIDES[call.attributes["rounding"]], strict=True)
    codes = call.add("Add", *(call.add(kind, call.add("Add", x, n)) for x, (n, kind) in rules))
    if call.attributes["wraps"]:
        size = call.add("Add", call.add("Sub", high, low), 1.0)
        turns = call.add("Floor", call.add("Div", call.add("Sub", codes, low), size))
        codes = call.add("Sub", codes, call.add("Mul", turns, size))
    else:
        codes = call.add("Min", call.add("Max", codes, low), high)
    return call.add("Mul", codes, step)


@writer("cast")
def _cast(call: Call) -> Value:
    """ONNX leaves values beyond the type open, and hwgen saturates them."""
    dtype, source = call.attributes["to"], call.input()
    if not np.can_cast(source.dtype, dtype):
        limits, source = np.iinfo(dtype), call.real()
        if source.grid is None or np.ptp(_reach(source, limits)) > limits.max - limits.min:
            ends = np.array([limits.min, limits.max], REAL)
            inside = np.where(ends.astype(object) > limits.max, np.nextafter(ends, 0), ends)
            source = call.builder.add("Clip", source, *map(float, inside))
    return call.add("Cast", source, to=element_type(dtype), dtype=dtype)


def _reach(value: Value, limits: np.iinfo) -> list[float]:
    """The ends of the value's grid, and of the type."""
    assert value.grid is not None
    ends = value.grid.dequantize(np.array([value.grid.low, value.grid.high]), 1)
    return [*ends, float(limits.min), float(limits.max)]


@writer("function")
def _function(call: Call) -> Value:
    results: list[Value] = [call.real()]
    for operator, attributes, operands in call.attributes["steps"]:
        # A table is the same at every position, so each constant is one number.
        inputs = [
            results[x]
            if isinstance(x, int)
            else Tensor(f"{call.builder.scope}/constant", (), x.dtype.name, np.array(x.flat[0]))
            for x in operands
        ]
        shapes: list[Shape] = [call.shapes[0] if isinstance(x, int) else () for x in operands]
        step = replace(call, inputs=inputs, shapes=shapes, attributes=attributes)
        results.append(writer_of(operator).write(step))
    return results[-1]


for _operator, _row in FUNCTIONS.items():
    if _row.onnx and _operator not in WRITERS:
        writer(_operator)(partial(_from_row, _operator))
