"""Rounds an operand as ONNX and QONNX runtimes do: in float32, one operator after the other.

From the integer value to the result's code, that is a staircase. One with few steps becomes a
`Threshold`, a curved one on a narrow value a `Table`, and a long straight one a `Rescale`.
A curve on a wide value is interpolated, to within a step; the first two are within half a step.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hwgen.graph import Graph, Node, Quantization
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.bisection import first_where
from hwgen.integer.lowering.chain import fold, rounding_fields, scale_steps, settle
from hwgen.integer.lowering.context import Lowering, NotQuantizedError, Operand, refit, refusal
from hwgen.integer.lowering.curves import bends, wide
from hwgen.integer.lowering.loadable import not_loadable
from hwgen.integer.lowering.minifloats import bits_short_of_float32
from hwgen.integer.lowering.unrounded import is_linear
from hwgen.integer.program import Value
from hwgen.ops import OPERATORS, traits
from hwgen.support.errors import InputError

_FEW_STEPS = 64
# Where a `Rescale` cannot do the work, thresholds serve up to this many steps.
_MOST_STEPS = 256
_LARGEST_TABLE = 1 << 10
_MOST_ENUMERATED = 1 << 17
# In steps of the result: the most that a rescale's added constant may be off by.
_TOLERANCE, _FINE_TOLERANCE = 2.0**-16, 1 / 4
# Below a step of the result. Another runtime's rounding is followed more closely than need be.
_GUARD_BITS, _RUNTIME_GUARD_BITS = 5, 12
_FINE_BITS, _MOST_FRACTION_BITS = 28, 16


@dataclass(frozen=True, eq=False)
class _Staircase:
    graph: Graph
    operand: Operand
    grid: Quantization

    @cached_property
    def _constants(self) -> list[list[np.ndarray]]:
        tensors, shape = self.graph.tensors, self.operand.value.shape
        return [
            [
                refit(tensors[name].real_data, tensors[node.outputs[0]].shape, shape)
                for name in node.inputs[1:]
            ]
            for node in self.operand.chain
        ]

    def real(self, values: np.ndarray) -> np.ndarray:
        """`values` has the axes of the operand's value, and one more in front. NaN gives zero."""
        operand = self.operand
        with np.errstate(all="ignore"):
            sums = operand.scale * (values - operand.divisor * operand.zero_point)
            real = (sums / operand.divisor).astype(np.float32) + operand.bias.astype(np.float32)
            for node, constants in zip(operand.chain, self._constants, strict=True):
                inputs = [real, *(constant[np.newaxis] for constant in constants)]
                real = OPERATORS[node.operator].compute(inputs, node.attributes).astype(np.float32)
        return np.where(np.isnan(real), 0, real)

    def codes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.grid.quantize(self.real(values), 0)

    @property
    def every_value(self) -> np.ndarray:
        return self.along_first_axis(self.operand.value.range.low + np.arange(self.span))

    def unrounded_codes(self) -> np.ndarray:
        grid = self.grid
        steps = self.real(self.every_value).ravel().astype(np.float64) / grid.scale
        return (steps + grid.zero_point).clip(grid.low, grid.high)

    def negative_slopes(self, index: int) -> np.ndarray | None:
        """The slopes below zero of one link of the chain, if it is two straight lines."""
        node = self.operand.chain[index]
        slope = traits(node).negative_slope
        return slope(self._constants[index], node.attributes) if slope else None

    def along_first_axis(self, values: Any) -> np.ndarray:
        return np.reshape(values, (-1, *[1] * len(self.operand.value.shape)))

    @cached_property
    def ends(self) -> np.ndarray:
        """The codes for the least and the greatest value."""
        limits = self.operand.value.range
        return self.codes(self.along_first_axis([limits.low, limits.high]))

    @property
    def span(self) -> int:
        return self.operand.value.range.high - self.operand.value.range.low + 1

    def entries(self, most: int) -> np.ndarray | None:
        """The code for each value, if there are at most `most` and all positions agree."""
        if self.span > most or self.ends[0].size > 1:
            return None
        return self.codes(self.every_value).ravel()

    @property
    def is_monotonic(self) -> bool:
        for index, facts in enumerate(map(traits, self.operand.chain)):
            slopes = self.negative_slopes(index)
            rises = facts.rises or (slopes is not None and (slopes >= 0).all())
            if not (facts.affine or facts.clamps or rises):
                return False
        return True

    def thresholds(self, lowest: int, highest: int) -> tuple[np.ndarray, np.ndarray]:
        """For each code above the lowest, the least `sign * value` that reaches it; and `sign`."""
        limits = self.operand.value.range
        sign = np.where(self.ends[1] < self.ends[0], -1, 1)
        wanted = self.along_first_axis(np.arange(lowest, highest) + 1)
        # A code that no value reaches ends up one past the range.
        low = np.where(sign > 0, limits.low, -limits.high) + 0 * wanted
        thresholds = first_where(lambda x: self.codes(sign * x) >= wanted, low, self.span)
        return np.moveaxis(thresholds, 0, -1), sign


def rounded(lowering: Lowering, node: Node, result: Operand) -> Operand:
    """The node's `result` on the grid of its output, if that has one."""
    if (grid := lowering.graph.tensors[node.outputs[0]].quantization) is None:
        return result
    in_float = follows_float(lowering, result) or grid.rounding == "sign"
    return (round_as_float if in_float else settle)(lowering, result, node)


def follows_float(lowering: Lowering, operand: Operand) -> bool:
    """Whether `round_as_float` is the rule for `operand`."""
    return lowering.rounding is Rounding.HALF_EVEN or not is_linear(operand)


def round_as_float(lowering: Lowering, operand: Operand, node: Node) -> Operand:
    """`operand`, the result of `node`, as codes of the annotation on that result."""
    tensor = lowering.graph.tensors[node.outputs[0]]
    grid = tensor.quantization
    assert grid is not None
    if grid.axis is not None:
        raise refusal(node, "its result has a scale per channel", "Use a single scale.")
    fields = rounding_fields(operand, node)

    def codes_on(grid: Quantization) -> Operand:
        rule = _loaded_codes if lowering.loadable and not _stays(operand, grid) else _codes
        value = rule(lowering, _Staircase(lowering.graph, operand, grid), node, fields)
        return Operand.of_codes(value, grid, tensor.shape)

    if (most := bits_short_of_float32(lowering, tensor.name)) and is_linear(operand):
        with suppress(InputError):  # a bias that dwarfs its sums leaves no room for more bits
            return codes_on(_refined(lowering.graph, operand, grid, most))
    return codes_on(grid)


def _refined(graph: Graph, operand: Operand, grid: Quantization, most: int) -> Quantization:
    """`grid` with the further bits, up to `most`, that keep the operand's values unrounded."""
    line, scale = fold(graph, operand), float(grid.scale)
    factor = line.gain / scale / operand.divisor
    if any(_denominators(factor)):  # more bits would show how a binary multiplier misses its ties
        return grid
    steps = np.append(factor, (line.bias - line.gain * operand.zero_point) / scale)
    bits = next((n for n in range(most) if not (np.ldexp(steps, n) % 1).any()), most)
    return replace(grid, scale=np.ldexp(scale, -bits), low=grid.low << bits, high=grid.high << bits)


def _codes(lowering: Lowering, stairs: _Staircase, node: Node, fields: dict[str, Any]) -> Value:
    builder, operand, value = lowering.builder, stairs.operand, stairs.operand.value
    # In float32, a code times its scale over its scale can be just less, which a floor would show.
    grid = stairs.grid
    if _stays(operand, grid) and grid.low <= value.range.low and value.range.high <= grid.high:
        return value
    entries = stairs.entries(_MOST_ENUMERATED)
    if entries is not None and (entries == value.range.low + np.arange(len(entries))).all():
        return value
    lowest, highest = int(stairs.ends.min()), int(stairs.ends.max())
    steps = highest - lowest
    if not is_linear(operand):
        if entries is not None and (gated := _dead_zone(lowering, stairs, entries, fields)):
            return gated
        if entries is not None and len(entries) <= _LARGEST_TABLE:
            return builder.table(value, entries, **fields)
        if straight := _kept_whole(lowering, stairs, fields) or _bent(lowering, stairs, fields):
            return straight
    elif steps > _FEW_STEPS and (rescaled := _rescaled(lowering, stairs, fields)):
        return rescaled
    if stairs.is_monotonic and not steps:
        return builder.rescale(
            value, multiplier=0, zero_point=lowest, low=lowest, high=lowest, **fields
        )
    if stairs.is_monotonic and steps <= _MOST_STEPS:
        thresholds, sign = stairs.thresholds(lowest, highest)
        return builder.threshold(
            value,
            _trimmed(thresholds, 1),
            sign=_trimmed(sign, 0),
            base=lowest,
            **fields,
        )
    if entries is not None:
        is_fine = np.ptp(entries) > _MOST_STEPS and stairs.grid.rounding == "nearest"
        if is_fine and not any(traits(link).whole for link in operand.chain):
            return wide.interpolated(builder, value, stairs.unrounded_codes(), fields)
        return wide.exactly(builder, value, entries, fields)
    if stairs.span * stairs.ends[0].size <= _MOST_ENUMERATED:
        return wide.table_per_position(builder, value, stairs.codes(stairs.every_value), fields)
    # A curve needs a narrower input, and a clip the same limits in every channel.
    for link in operand.chain:
        if not (traits(link).affine or traits(link).clamps):
            is_rounded = link is operand.chain[0] and not operand.layer
            raise NotQuantizedError(node, link.outputs[0] if is_rounded else link.inputs[0])
    raise NotQuantizedError(node, next(n for n in operand.chain if traits(n).clamps).outputs[0])


def _stays(operand: Operand, grid: Quantization) -> bool:
    """Whether the operand holds the codes of `grid` already."""
    same = (operand.scale == grid.scale).all() and (operand.zero_point == grid.zero_point).all()
    return bool(same) and not operand.pending


def _loaded_codes(
    lowering: Lowering, stairs: _Staircase, node: Node, fields: dict[str, Any]
) -> Value:
    """As `_codes`, but the form depends on the widths alone."""
    builder, operand, grid = lowering.builder, stairs.operand, stairs.grid
    steps = grid.high - grid.low
    if not is_linear(operand):
        if (entries := stairs.entries(_LARGEST_TABLE)) is not None:
            return builder.table(operand.value, entries, **fields)
    elif steps > _FEW_STEPS and grid.rounding == "nearest":
        # An average can have ties that a binary multiplier misses.
        is_average = (operand.divisor > 1).any() and steps <= _MOST_STEPS
        if not is_average and (rescaled := _rescaled(lowering, stairs, fields)):
            return rescaled
    if not stairs.is_monotonic or steps > _MOST_STEPS:
        raise not_loadable(node)
    thresholds, sign = stairs.thresholds(grid.low, grid.high)
    return builder.threshold(
        operand.value, _trimmed(thresholds, 1), sign=_trimmed(sign, 0), base=grid.low, **fields
    )


def _is_plain(operand: Operand) -> bool:
    """Whether the real values are just a multiple of the codes less their zero point."""
    is_offset = operand.bias.any() or (operand.zero_point % 1).any()
    return bool((operand.divisor == 1).all() and (operand.scale > 0).all() and not is_offset)


def _kept_whole(lowering: Lowering, stairs: _Staircase, fields: dict[str, Any]) -> Value | None:
    """Rounding leaves integers of any width as they are, so they only saturate."""
    operand, grid = stairs.operand, stairs.grid
    rounds = all(traits(node).whole and len(node.inputs) == 1 for node in operand.chain)
    unscaled = all((x.scale == 1).all() and not x.zero_point.any() for x in (operand, grid))
    if not (rounds and unscaled and _is_plain(operand)):
        return None
    if (stairs.real(stairs.along_first_axis(2)) != 2).any():  # a sign is whole, but no rounding
        return None
    return lowering.builder.elementwise(
        [operand.value], lambda x: formula.clip(x, grid.low, grid.high), **fields
    )


def _dead_zone(
    lowering: Lowering, stairs: _Staircase, entries: np.ndarray, fields: dict[str, Any]
) -> Value | None:
    """Codes that stay as they are, but for a run around zero that becomes zero: comparisons."""
    value, zero = stairs.operand.value, int(stairs.grid.zero_point)
    codes = value.range.low + np.arange(len(entries))
    inside = codes[entries == zero]
    if not inside.size or not all(traits(node).keeps_scale for node in stairs.operand.chain):
        return None
    low, high = int(inside[0]), int(inside[-1])
    if (entries != np.where((low <= codes) & (codes <= high), zero, codes)).any():
        return None

    def gate(code: formula.Expression) -> formula.Expression:
        is_small = formula.less(code, high + 1)
        if low > value.range.low:
            is_small &= formula.less(low - 1, code)
        return formula.select(is_small, zero, code)

    return lowering.builder.elementwise([value], gate, **fields)


def _bent(lowering: Lowering, stairs: _Staircase, fields: dict[str, Any]) -> Value | None:
    """A single function of two straight lines, unless thresholds would be few."""
    operand, grid, slopes = stairs.operand, stairs.grid, stairs.negative_slopes(0)
    if slopes is None or len(operand.chain) > 1 or not _is_plain(operand):
        return None
    if grid.rounding != "nearest" or (stairs.is_monotonic and np.ptp(stairs.ends) <= _FEW_STEPS):
        return None
    guard_bits = _GUARD_BITS if lowering.has_target else _RUNTIME_GUARD_BITS
    factors = bends.near_factors(operand, slopes.astype(np.float64), grid, guard_bits)
    rounding = Rounding.HALF_UP if lowering.has_target else Rounding.HALF_EVEN
    return bends.two_lines(lowering, operand, factors, rounding, grid, fields)


def _trimmed(array: np.ndarray, kept_axes: int) -> np.ndarray:
    """Without the leading axes that broadcasting brings back."""
    while array.ndim > kept_axes and len(array) == 1:
        array = array[0]
    return array


def _rescaled(lowering: Lowering, stairs: _Staircase, fields: dict[str, Any]) -> Value | None:
    """A straight staircase by multiplication, unless its clip differs between channels."""
    operand, grid = stairs.operand, stairs.grid
    line = fold(lowering.graph, operand)
    if any(np.ptp(grid.quantize(np.asarray(end), 0)) for end in (line.low, line.high)):
        return None
    low, high = int(stairs.ends.min()), int(stairs.ends.max())
    scale, zero_point = float(grid.scale), int(grid.zero_point)
    factor, bias = line.gain / scale / operand.divisor, line.bias / scale
    if grid.rounding == "nearest" and all(each % 2 for each in _denominators(factor)):
        limits = {"zero_point": zero_point, "low": low, "high": high}
        # A step of a minifloat's fine grid is far below one of the format already.
        is_fine = bits_short_of_float32(lowering, fields["output"])
        tolerance = _FINE_TOLERANCE if is_fine else _TOLERANCE
        return scale_steps(lowering, operand, factor, bias, fields | limits, tolerance)

    if lowering.loadable:
        return None
    # A binary multiplier just misses the ties of a factor such as 1/6, and the whole numbers that
    # a floor must not miss. Rounding to a fine grid first brings them back.
    added_before = 0 if grid.rounding == "nearest" else zero_point
    low, high = low - zero_point + added_before, high - zero_point + added_before
    bits = max(1, min(_MOST_FRACTION_BITS, _FINE_BITS - max(-low, high).bit_length()))
    limits = {"zero_point": added_before << bits, "low": low << bits, "high": high << bits}
    inner = fields | limits | {"output": f"{fields['output']}.fine"}
    fine = scale_steps(lowering, operand, factor * 2**bits, bias * 2**bits, inner, _FINE_TOLERANCE)
    return lowering.builder.elementwise(
        [fine], lambda x: drop_bits(x, bits, grid.rounding) + (zero_point - added_before), **fields
    )


def _denominators(factors: np.ndarray) -> Iterator[int]:
    """Those of the simple ratios that no binary fraction equals."""
    for factor in np.unique(factors).tolist():
        ratio = Fraction(factor).limit_denominator(1 << 12)
        # Among longer ratios, one is this close to any factor.
        is_short = abs(ratio.numerator) * ratio.denominator < 1 << 32
        is_simple = is_short and math.isclose(ratio, factor, rel_tol=1e-12)
        if is_simple and ratio.denominator.bit_count() > 1:
            yield ratio.denominator


def drop_bits(value: formula.Expression, bits: int, rounding: str) -> formula.Expression:
    half, almost_one = 1 << bits - 1, (1 << bits) - 1
    negative = formula.less(value, 0)
    bump: dict[str, formula.Operand] = {
        "floor": 0,
        "ceil": almost_one,
        "to_zero": formula.select(negative, almost_one, 0),
        "away": formula.select(negative, 0, almost_one),
        "half_away": half - negative,
        "half_to_zero": half - 1 + negative,
        "odd": formula.select((value >> bits) & 1, 0, almost_one),
    }
    return (value + bump.get(rounding, half - 1 + ((value >> bits) & 1))) >> bits
