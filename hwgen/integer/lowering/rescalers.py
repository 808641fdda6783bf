"""The form that a rescale takes under a target of hwgen's. All forms give the same codes."""

from dataclasses import replace
from typing import Any

import numpy as np

from hwgen.integer import formula
from hwgen.integer.lowering.bisection import first_where
from hwgen.integer.lowering.context import Lowering, refit
from hwgen.integer.primitives import Rescale
from hwgen.integer.program import Value
from hwgen.integer.rounding import magnitude, rescale

# Up to here, comparisons take less area than a multiplier.
_FEW_STEPS = 7
_WIDEST_SUM = 61
_CONSTANTS = ("offset", "multiplier", "shift")


def add_rescale(lowering: Lowering, source: Value, **fields: Any) -> Value:
    """Add a `Rescale`, or what computes the same more cheaply or as the target demands."""
    arrays = {key: np.asarray(fields.get(key, 0), np.int64) for key in _CONSTANTS}
    step = Rescale(inputs=(source.name,), **{"zero_point": 0, **fields, **arrays})
    is_shift = all(np.ptp(x) == 0 for x in (step.multiplier, step.shift)) and _is_power(
        step.multiplier
    )
    if lowering.has_target and not (is_shift or lowering.loadable):
        if 0 < step.high - step.low <= _FEW_STEPS:
            return _as_thresholds(lowering, step, source)
        if lowering.shifts_only and _bits_at_one_shift(step, source) <= _WIDEST_SUM:
            return _as_shifts_and_adds(lowering, step, source)
    return lowering.builder.add(step, source.shape)


def _is_power(multiplier: np.ndarray) -> bool:
    return bool(((multiplier > 0) & (multiplier & (multiplier - 1) == 0)).all())


def _as_thresholds(lowering: Lowering, step: Rescale, source: Value) -> Value:
    """Bisect for the least `sign * input` that reaches each code."""
    limits, sign = source.range, np.where(step.multiplier < 0, -1, 1)
    shape = np.broadcast_shapes(step.offset.shape, step.multiplier.shape, step.shift.shape)
    wanted = np.arange(step.low + 1, step.high + 1).reshape(-1, *[1] * len(shape))
    low = np.broadcast_to(np.where(sign > 0, limits.low, -limits.high), (len(wanted), *shape))
    count = limits.high - limits.low + 1
    thresholds = first_where(lambda x: rescale(step, sign * x) >= wanted, low, count)
    return lowering.builder.threshold(
        source,
        np.moveaxis(thresholds, 0, -1),
        sign=refit(sign, source.shape, source.shape),
        base=step.low,
        name=step.name,
        sources=step.sources,
        output=step.output,
    )


def _bits_at_one_shift(step: Rescale, source: Value) -> int:
    """The width of the products. Channels whose factors lie far apart make them very wide."""
    operand = source.range.magnitude + magnitude(step.offset)
    factors = np.frexp(step.multiplier)[1] + (step.shift.max() - step.shift) * (
        step.multiplier != 0
    )
    return operand.bit_length() + int(factors.max())


def _as_shifts_and_adds(lowering: Lowering, step: Rescale, source: Value) -> Value:
    """A constant factor, such as an average's, as one adder for each of its signed digits."""
    shift = int(step.shift.max())
    multiplier = step.multiplier << (shift - step.shift)

    def product(value: formula.Expression) -> formula.Operand:
        value = value + step.offset
        if _is_power(multiplier):
            return value << np.log2(multiplier).astype(np.int64)
        terms, rest, place, negated = [], multiplier, 0, -value
        while rest.any():
            digit = (rest & 1) * (2 - (rest & 3))
            if digit.any():
                term = formula.select((digit < 0).astype(np.int64), negated, value)
                terms.append(formula.select(np.abs(digit), term, 0) << place)
            rest, place = (rest - digit) >> 1, place + 1
        return _sum_as_tree(terms)

    if multiplier.any():
        source = lowering.builder.elementwise(
            [source], product, name=step.name, sources=step.sources, output=f"{step.output}.scaled"
        )
        step = replace(step, inputs=(source.name,), offset=np.array(0), shift=np.array(shift))
        step = replace(step, multiplier=np.array(1))
    return lowering.builder.add(step, source.shape)


def _sum_as_tree(terms: list[formula.Expression]) -> formula.Expression:
    half = len(terms) // 2
    return _sum_as_tree(terms[:half]) + _sum_as_tree(terms[half:]) if half else terms[0]
