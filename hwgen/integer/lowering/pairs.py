"""The two inputs of an elementwise node, as the numbers of one formula."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hwgen.graph import Node, Quantization
from hwgen.integer import formula
from hwgen.integer.lowering.broadcast import broadcasting_shapes
from hwgen.integer.lowering.context import Lowering, Operand, refit, step_fields, sums_name
from hwgen.integer.lowering.multipliers import unit_divisors
from hwgen.ops import traits

FLOAT_PRECISION = 22
"""Bits of a result that count where the model's own runtime computes in float32."""

_CONSTANT_BITS = 30


@dataclass(frozen=True, eq=False)
class Scaled:
    """The real number `scale * (codes - zero_point)`. A constant also has its `real` values."""

    codes: formula.Expression
    scale: float
    zero_point: int = 0
    real: np.ndarray | None = None

    @classmethod
    def of_constant(cls, real: np.ndarray, bits: int = _CONSTANT_BITS) -> "Scaled":
        exponent = math.frexp(np.abs(real).max())[1] - bits
        codes = np.rint(np.ldexp(real, -exponent)).astype(np.int64)
        used = int(np.bitwise_or.reduce(codes, axis=None)) or 1
        zeros = (used & -used).bit_length() - 1
        return cls(formula.constant(codes >> zeros), math.ldexp(1, exponent + zeros), 0, real)

    @property
    def centred(self) -> formula.Expression:
        return self.codes - self.zero_point

    @property
    def largest(self) -> int:
        """The greatest distance of a code from the zero point, and at least 1."""
        return max(self.centred.range.magnitude, 1)

    @property
    def reach(self) -> float:
        return self.scale * self.largest

    def error(self, unit: float) -> float:
        """The most that `in_units` is off by."""
        real, times = (self.scale, self.largest) if self.real is None else (self.real, 1)
        return float(np.abs(real - np.rint(real / unit) * unit).max()) * times

    def coarsened(self, step: float) -> "Scaled":
        """Without the bits that are finer than `step`, rounded down."""
        if step < 2 * self.scale:
            return self
        dropped = math.floor(math.log2(step / self.scale))
        return Scaled(self.centred >> dropped, math.ldexp(self.scale, dropped))

    def in_units(self, unit: float) -> "Scaled":
        if self.real is not None:
            return Scaled(formula.constant(np.rint(self.real / unit).astype(np.int64)), unit)
        gain = round(self.scale / unit)
        return Scaled(self.codes * gain, unit, self.zero_point * gain)


def aligned_pair(
    first: Scaled, second: Scaled, tolerance: float, most_bits: int = 56
) -> tuple[Scaled, Scaled]:
    """Both on the coarsest grid that is within `tolerance`, with one zero point."""
    step = max(each.scale for each in (first, second) if each.real is None)
    finest = math.ldexp(max(first.reach, second.reach), -most_bits)
    coarse = max(2 ** math.ceil(math.log2(finest / step)), 1) * step
    unit = next(
        unit
        for unit in (coarse / divisor for divisor in unit_divisors())
        if first.error(unit) + second.error(unit) <= tolerance or unit < 2 * finest
    )
    first, second = first.in_units(unit), second.in_units(unit)
    zero_point = first.zero_point if first.codes.number is None else second.zero_point
    return (
        Scaled(first.codes + (zero_point - first.zero_point), unit, zero_point),
        Scaled(second.codes + (zero_point - second.zero_point), unit, zero_point),
    )


def result_grid(lowering: Lowering, node: Node) -> Quantization | None:
    """The grid on which the node's result ends up, if at most a clip or a rounding is between."""
    grid = lowering.graph.tensors[_rounded_result(lowering, node)].quantization
    return grid if grid and grid.axis is None else None


def result_mantissa(lowering: Lowering, node: Node) -> int | None:
    """The mantissa's bits, if hwgen itself chose a minifloat for the result."""
    return lowering.mantissas.get(_rounded_result(lowering, node)) if lowering.has_target else None


def _rounded_result(lowering: Lowering, node: Node) -> str:
    graph, name = lowering.graph, node.outputs[0]
    while graph.tensors[name].quantization is None and len(graph.consumers[name]) == 1:
        (reader,) = graph.consumers[name]
        if not (traits(reader).clamps or reader.operator == "round_to_step"):
            break
        name = reader.outputs[0]
    return name


def paired(lowering: Lowering, node: Node, function: Callable[[Scaled, Scaled], Scaled]) -> Operand:
    """`function` of the node's inputs, in the order that `swapped` gives, as one step."""
    tensors = lowering.inputs(node)
    views = broadcasting_shapes([tensor.shape for tensor in tensors])
    computed = {
        index: lowering.codes(node, views[index], index)
        for index, tensor in enumerate(tensors)
        if tensor.data is None
    }
    grid = result_grid(lowering, node)
    # A rescale takes a factor below 2**-32 for zero.
    finest = math.ldexp(float(grid.scale), -FLOAT_PRECISION) if grid else 0
    results: list[Scaled] = []

    def traced(*expressions: formula.Expression) -> formula.Expression:
        sides = [
            Scaled(codes, float(operand.scale), int(operand.zero_point))
            for codes, operand in zip(expressions, computed.values(), strict=True)
        ]
        if len(sides) == 1:
            real = tensors[1].real_data.astype(np.float64).reshape(views[1])
            sides.append(Scaled.of_constant(refit(real, views[1], views[1])))
        result = function(*(sides[::-1] if node.attributes.get("swapped") else sides))
        results.append(result.coarsened(finest))
        return results[0].codes

    values = [operand.value for operand in computed.values()]
    value = lowering.builder.elementwise(values, traced, **step_fields(node, sums_name(node)))
    result = Operand(value, np.array(results[0].scale), np.array(results[0].zero_point), layer=node)
    return broadcast_to(lowering, node, result, np.broadcast_shapes(*views))


def broadcast_to(
    lowering: Lowering, node: Node, operand: Operand, shape: tuple[int, ...]
) -> Operand:
    """`operand` repeated to `shape`, which a constant that is larger than it asks for."""
    fields = step_fields(node, f"{node.name}.repeated")
    return replace(operand, value=lowering.builder.broadcast(operand.value, shape, **fields))
