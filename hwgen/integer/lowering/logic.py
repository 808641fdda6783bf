"""Lowers comparisons, operators on booleans and `select`, each to one formula."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from hwgen.graph import Node, Shape
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.broadcasting import repeating_walks
from hwgen.integer.lowering.bisection import first_where
from hwgen.integer.lowering.broadcast import broadcasting_shapes
from hwgen.integer.lowering.context import (
    LOWERINGS,
    Lowering,
    NotQuantizedError,
    Operand,
    extend_chain,
    refit,
    step_fields,
)
from hwgen.integer.lowering.multipliers import fixed_point
from hwgen.integer.lowering.unrounded import is_linear
from hwgen.integer.program import Value
from hwgen.integer.rounding import shift_right
from hwgen.ops.links import is_link
from hwgen.ops.logic import MIRRORED, comparable

_Side = Operand | np.ndarray
"""An input: codes with one scale, or a constant's real values."""
_Order = Callable[..., tuple[formula.Expression, formula.Expression]]
"""From the computed inputs, whether the first side is below the second, and whether above."""

_VERDICTS: dict[str, Callable[..., formula.Operand]] = {
    "less": lambda below, above: below,
    "greater": lambda below, above: above,
    "less_equal": lambda below, above: 1 - above,
    "greater_equal": lambda below, above: 1 - below,
    "not_equal": lambda below, above: formula.maximum(below, above),
    "equal": lambda below, above: 1 - formula.maximum(below, above),
}
_CONNECTIVES: dict[str, Callable[..., formula.Operand]] = {
    "logical_and": lambda a, b: a & b,
    "logical_or": formula.maximum,
    "logical_not": lambda a: 1 - a,
}
_TFLITE_FRACTION_BITS = 8
# In steps of the result: the most that scaling a chosen value may be off by, on hwgen's own grids
# and where another runtime's rounding is followed.
_TOLERANCE, _FINE_TOLERANCE = 2.0**-4, 2.0**-14
# Where `select` has no grid for its result: the bits that it keeps of the largest value.
_UNROUNDED_BITS = 22


@LOWERINGS.register(*_CONNECTIVES)
def _connective(lowering: Lowering, node: Node) -> Operand:
    sides = _sides(lowering, node)
    return _plain(_formula(lowering, node, sides, _connect(node, sides)))


def _plain(value: Value) -> Operand:
    return Operand(value, np.array(1.0), np.array(0))


def _shapes(lowering: Lowering, node: Node) -> list[Shape]:
    return broadcasting_shapes([tensor.shape for tensor in lowering.inputs(node)])


def _sides(lowering: Lowering, node: Node) -> list[_Side]:
    inputs = zip(lowering.inputs(node), _shapes(lowering, node), strict=True)
    return [
        lowering.codes(node, shape, index)
        if tensor.data is None
        else refit(tensor.real_data, tensor.shape, shape)
        for index, (tensor, shape) in enumerate(inputs)
    ]


def _formula(
    lowering: Lowering, node: Node, sides: Sequence[_Side], function: Callable[..., formula.Operand]
) -> Value:
    """`function` of the computed sides, in the whole shape even where a constant dropped out."""
    builder, fields = lowering.builder, step_fields(node, node.outputs[0])
    values = [side.value for side in sides if isinstance(side, Operand)]
    value = builder.elementwise(values, function, **fields)
    shape = np.broadcast_shapes(*_shapes(lowering, node))
    if value.size == math.prod(shape):
        return value
    return builder.rearrange(value, repeating_walks(value.shape, shape), **fields)


def _filled(sides: Sequence[_Side], computed: Sequence[formula.Expression]) -> list:
    """The sides, with its expression in the place of each computed one."""
    rest = iter(computed)
    return [next(rest) if isinstance(side, Operand) else side for side in sides]


def _connect(node: Node, sides: Sequence[_Side]) -> Callable[..., formula.Operand]:
    whole = [side if isinstance(side, Operand) else side.astype(np.int64) for side in sides]
    return lambda *computed: _CONNECTIVES[node.operator](*_filled(whole, computed))


@LOWERINGS.register(*_VERDICTS)
def _compare(lowering: Lowering, node: Node) -> Operand:
    if is_link(lowering.graph, node) and not is_linear(lowering.operands[node.inputs[0]]):
        return extend_chain(lowering, node)  # the curve's table decides as well
    sides, tensors, kind = _sides(lowering, node), lowering.inputs(node), node.operator
    if not isinstance(sides[0], Operand):
        sides, tensors, kind = sides[::-1], tensors[::-1], MIRRORED[kind]
    first, second = sides
    assert isinstance(first, Operand)
    coarse = node.attributes.get("coarse", False)
    if isinstance(second, Operand):
        order = (_coarse_order if coarse else _exact_order)(first, second)
    elif coarse:
        assert tensors[1].quantization is not None
        scale = tensors[1].quantization.scale
        limit = _coarse(np.rint(second / scale).astype(np.int64), scale)
        order = _order_to_constant(first, lambda steps: _coarse(steps, first.scale), limit)
    else:
        order = _order_to_constant(first, lambda steps: steps * first.scale, second)
    return _plain(_formula(lowering, node, sides, lambda *codes: _VERDICTS[kind](*order(*codes))))


def _order_to_constant(
    source: Operand, real: Callable[[np.ndarray], np.ndarray], constant: np.ndarray
) -> _Order:
    """A constant turns into two codes: the first that reaches it, and the first that passes it."""

    def first_code(test: np.ufunc) -> np.ndarray:
        def holds(codes: np.ndarray) -> np.ndarray:
            return test(*comparable(np.asarray(real(codes - source.zero_point)), constant))

        limits = source.value.range
        return first_where(holds, np.full(constant.shape, limits.low), limits.high - limits.low + 1)

    reaches, passes = first_code(np.greater_equal), first_code(np.greater)
    return lambda x: (formula.less(x, reaches), formula.less(passes - 1, x))


def _exact_order(first: Operand, second: Operand) -> _Order:
    ratio = equivalent_ratio(float(first.scale), float(second.scale), _most_steps(first))
    p, q = ratio.numerator, ratio.denominator
    offset = int(first.zero_point) * p - int(second.zero_point) * q

    def order(a: formula.Expression, b: formula.Expression) -> tuple:
        left, right = a * p, b * q + offset
        return formula.less(left, right), formula.less(right, left)

    return order


def equivalent_ratio(first: float, second: float, most: int) -> Fraction:
    """A short fraction that orders `a * fraction` and `b` as `a * first` and `b * second` are.

    That holds for all whole `b` and `|a| <= most`, if no `b / a` parts it from the true ratio.
    """
    ratio = Fraction(first) / Fraction(second)
    near = ratio.limit_denominator(most)
    if math.isclose(near, ratio, rel_tol=1e-15):
        return near
    # The neighbour of `near` on the ratio's side, among the fractions with such denominators.
    side = 1 if ratio > near else -1
    least = -side * pow(near.numerator, -1, near.denominator) % near.denominator
    denominator = most - (most - least) % near.denominator
    numerator = (side + near.numerator * denominator) // near.denominator
    return Fraction(near.numerator + numerator, near.denominator + denominator)


def _most_steps(source: Operand) -> int:
    return max(source.value.range.minus(int(source.zero_point)).magnitude, 1)


def _coarse(steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """What TFLite's kernels compare: real values in units of 1/256."""
    multiplier, shift = fixed_point(scale.astype(np.float64))
    return shift_right((steps << _TFLITE_FRACTION_BITS) * multiplier, shift, Rounding.TWICE)


def _coarse_order(first: Operand, second: Operand) -> _Order:
    if first.scale == second.scale >= 2.0 ** (1 - _TFLITE_FRACTION_BITS):
        return _exact_order(first, second)  # the rounding keeps all codes apart

    def key(codes: formula.Expression, source: Operand) -> formula.Expression:
        multiplier, shift = fixed_point(source.scale)
        steps = (codes - source.zero_point) << _TFLITE_FRACTION_BITS
        return formula.shift_right(steps * multiplier, shift, Rounding.TWICE)

    def order(a: formula.Expression, b: formula.Expression) -> tuple:
        left, right = key(a, first), key(b, second)
        return formula.less(left, right), formula.less(right, left)

    return order


@LOWERINGS.register("select")
def _select(lowering: Lowering, node: Node) -> Operand:
    """Both choices in one unit, which is the result's step or a power of two below it."""
    sides = _sides(lowering, node)
    computed = [side for side in sides[1:] if isinstance(side, Operand)]
    grid = lowering.graph.tensors[node.outputs[0]].quantization
    if grid is None or grid.axis is not None or grid.rounding != "nearest":
        unit, zero_point = _fine_unit(node, sides[1:]), 0
    else:
        tolerance = _TOLERANCE if lowering.has_target else _FINE_TOLERANCE
        steps = (float(grid.scale) / 2**bits for bits in itertools.count())
        unit = next(u for u in steps if _error(computed, u) <= tolerance * grid.scale)
        zero_point = round(int(grid.zero_point) * float(grid.scale) / unit)
        sides[1:] = [
            side if isinstance(side, Operand) else grid.dequantize(grid.quantize(side, 0), 0)
            for side in sides[1:]
        ]

    def in_units(side: _Side, codes: formula.Operand) -> formula.Operand:
        if not isinstance(side, Operand):
            return np.rint(side.astype(np.float64) / unit).astype(np.int64) + zero_point
        gain = round(float(side.scale) / unit)
        return codes * gain + (zero_point - gain * int(side.zero_point))

    def choose(*inputs: formula.Expression) -> formula.Expression:
        condition, *choices = _filled(sides, inputs)
        if isinstance(condition, np.ndarray):
            condition = (condition != 0).astype(np.int64)
        return formula.select(condition, *map(in_units, sides[1:], choices))

    value = _formula(lowering, node, sides, choose)
    return Operand(value, np.array(unit), np.array(zero_point), layer=node)


def _error(sources: Sequence[Operand], unit: float) -> float:
    """How far off a value can be, if its scale is taken as a whole number of units."""
    errors = (abs(math.remainder(float(x.scale), unit)) * _most_steps(x) for x in sources)
    return max(errors, default=0.0)


def _fine_unit(node: Node, choices: Sequence[_Side]) -> float:
    """The coarsest unit that holds both choices about as well as float32."""
    computed = [side for side in choices if isinstance(side, Operand)]
    constants = np.concatenate([[0.0], *(x.ravel() for x in choices if not isinstance(x, Operand))])
    largest = float(np.abs(constants).max())
    span = max((float(x.scale) * _most_steps(x) for x in computed), default=largest or 1.0)
    if not largest < span * 2**_UNROUNDED_BITS:
        raise NotQuantizedError(node, node.outputs[0])
    coarsest = max((float(x.scale) for x in computed), default=span)
    units = (coarsest / 2**bits for bits in itertools.count())
    return next(
        unit
        for unit in units
        if max(_error(computed, unit), np.abs(constants - np.rint(constants / unit) * unit).max())
        <= span / 2**_UNROUNDED_BITS
    )
