"""Arithmetic on tensors that ONNX and QONNX models leave in float between two roundings.

Each is put on a grid that is exact where the scales have a simple ratio, as in many trained
low-precision models, and otherwise about as fine as float32.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwgen.graph import Node, Shape
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.broadcast import broadcasting_shapes
from hwgen.integer.lowering.chain import fold
from hwgen.integer.lowering.context import (
    Lowering,
    NotQuantizedError,
    Operand,
    refit,
    step_fields,
    sums_name,
)
from hwgen.integer.lowering.multipliers import unit_divisors
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.ops import traits

# The most that a result may be off by, as a part of the largest result.
_PRECISION = 2.0**-22
# Wider factors take several DSP blocks per product, and calibration serves the user better.
_WIDEST_FACTOR = 32
_WIDEST_SUMS_AS_FACTOR = 18
_FAR = 2.0**61
_LOADED_GAINS = Range(-1 << 24, (1 << 24) - 1)


@dataclass(frozen=True, eq=False)
class _Term:
    """`clip(gain * value + bias, low, high)` in real numbers. `zero` is the value's zero point."""

    value: Value
    gain: np.ndarray
    bias: np.ndarray
    low: np.ndarray
    high: np.ndarray
    zero: np.ndarray

    def __neg__(self) -> "_Term":
        return _Term(self.value, -self.gain, -self.bias, -self.high, -self.low, self.zero)

    def anchored(self, unit: float) -> "_Term":
        """Rounding the gain then leaves a real zero exact, which a ceiling or floor would show."""
        excess = np.rint(self.gain / unit) * unit - self.gain
        return replace(self, bias=self.bias - excess * self.zero) if self.zero.any() else self

    @property
    def is_clipped(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def inner(self) -> "_Term":
        """Without a constant that lies outside any clip."""
        return self if self.is_clipped else replace(self, bias=np.array(0.0))

    @property
    def largest(self) -> int:
        return max(self.value.range.magnitude, 1)

    def error(self, unit: float) -> float:
        def off(real: np.ndarray) -> float:
            real = real[np.isfinite(real)]
            return np.abs(real - np.rint(real / unit) * unit).max(initial=0)

        return off(self.gain) * self.largest + off(self.bias) + max(off(self.low), off(self.high))

    def in_units(
        self, value: formula.Expression, unit: float, limits: Range | None = None
    ) -> formula.Expression:
        """With `limits`, the gain is loaded."""
        gain, bias, low, high = (
            np.rint(real / unit).clip(-_FAR, _FAR).astype(np.int64)
            for real in (self.gain, self.bias, self.low, self.high)
        )
        line = value * formula.loaded(gain, limits) + bias
        return formula.clip(line, low, high) if self.is_clipped else line


def is_linear(operand: Operand) -> bool:
    return all(traits(node).affine or traits(node).clamps for node in operand.chain)


def _term(lowering: Lowering, node: Node, index: int, shape: Shape) -> _Term:
    operand = lowering.operands[node.inputs[index]]
    if not is_linear(operand):
        raise NotQuantizedError(node, node.inputs[index])
    line = fold(lowering.graph, operand)
    parts = line.gain / operand.divisor, line.bias - line.gain * operand.zero_point
    arrays = *parts, line.low, line.high, operand.zero_point * operand.divisor
    constants = [refit(x, operand.value.shape, shape) for x in arrays]
    fields = step_fields(node, f"{node.name}.input")
    return _Term(lowering.builder.reshape(operand.value, shape, **fields), *constants)


def _common_unit(terms: Sequence[_Term]) -> float:
    """The coarsest step of which every term is a multiple, to within the precision."""
    gain = max(float(np.abs(term.gain).max()) for term in terms) or 1.0
    span = sum(float((np.abs(t.gain) * t.largest + np.abs(t.bias)).max()) for t in terms) or 1.0
    units = (gain / divisor for divisor in unit_divisors())
    return next(unit for unit in units if sum(t.error(unit) for t in terms) <= _PRECISION * span)


def whole_codes(lowering: Lowering, node: Node, index: int, shape: Shape) -> Operand:
    """An input of `node` in `shape`, as integers with one scale and one whole zero point."""
    operand = lowering.operands[node.inputs[index]]
    if lowering.rounding is not Rounding.HALF_EVEN and not lowering.has_target:
        raise NotQuantizedError(node, node.inputs[index])
    term = _term(lowering, node, index, operand.value.shape)
    unit = _common_unit([term])
    fields = step_fields(node, f"{node.name}.input")
    gain, bias = (np.rint(real / unit).astype(np.int64) for real in (term.gain, term.bias))
    if not term.is_clipped and (gain == 1).all() and not bias.ndim:
        value, zero_point = term.value, -bias
    else:
        value = lowering.builder.elementwise(
            [term.value], lambda x: term.in_units(x, unit), **fields
        )
        zero_point = np.array(0)
    is_sums = operand.layer is not None and traits(operand.layer).weighted
    widest = _WIDEST_SUMS_AS_FACTOR if is_sums else _WIDEST_FACTOR
    if traits(node).weighted and value.range.including(int(zero_point)).bits > widest:
        raise NotQuantizedError(node, node.inputs[index])
    value = lowering.builder.reshape(value, shape, **fields)
    return Operand(value, np.array(unit), np.asarray(zero_point))


def join(lowering: Lowering, node: Node) -> Operand:
    """The unrounded sum, difference or product of two tensors."""
    shapes = broadcasting_shapes([lowering.graph.tensors[name].shape for name in node.inputs])
    fields = step_fields(node, sums_name(node))
    if traits(node).affine == "scale":
        left, right = (whole_codes(lowering, node, i, shape) for i, shape in enumerate(shapes))

        def centred(codes: formula.Expression, side: Operand) -> formula.Expression:
            return codes - formula.loaded(side.zero_point, lowering.if_loadable(codes.range))

        product = lowering.builder.elementwise(
            [left.value, right.value],
            lambda a, b: centred(a, left) * centred(b, right),
            **fields,
        )
        return Operand(product, np.asarray(left.scale * right.scale), np.array(0), layer=node)

    terms = [_term(lowering, node, index, shape) for index, shape in enumerate(shapes)]
    if node.operator == "sub":
        taken = 0 if node.attributes.get("swapped") else 1
        terms[taken] = -terms[taken]
    # A constant outside any clip costs nothing if it waits for the next rounding.
    unit = _common_unit([term.inner for term in terms])
    terms = [term.anchored(unit) for term in terms]
    bias = sum((term.bias for term in terms if not term.is_clipped), np.array(0.0))
    terms = [term.inner for term in terms]
    gains = None if any(term.is_clipped for term in terms) else lowering.if_loadable(_LOADED_GAINS)
    total = lowering.builder.elementwise(
        [term.value for term in terms],
        lambda a, b: terms[0].in_units(a, unit, gains) + terms[1].in_units(b, unit, gains),
        **fields,
    )
    # As a zero point, a constant on the same grid cancels exactly.
    whole = np.rint(bias / unit)
    rest = bias - whole * unit
    rest = np.where(np.abs(rest) <= _PRECISION * np.maximum(np.abs(bias), unit), 0, rest)
    return Operand(total, np.array(unit), np.asarray(-whole, np.int64), bias=rest, layer=node)
