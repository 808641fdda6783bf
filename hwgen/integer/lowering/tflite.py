"""The arithmetic of tflite-micro's reference kernels, where it is not that of a plain rescale.

tflite-micro has no uint8 kernels, and there the reference is LiteRT's. A rule gives None for a
node that the general lowering computes in the same way.
"""

import logging
import math
from collections.abc import Callable

import numpy as np

from hwgen.graph import Node, Quantization, Tensor
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.broadcast import broadcasting_shapes
from hwgen.integer.lowering.context import (
    LOWERINGS,
    RUNTIME_KERNELS,
    Lowering,
    Operand,
    code_type,
    refit,
    refusal,
    step_fields,
    sums_name,
)
from hwgen.integer.lowering.curves.fixed_point import ONE, product, reciprocal
from hwgen.integer.lowering.loadable import not_loadable
from hwgen.integer.lowering.multipliers import fixed_point
from hwgen.integer.lowering.pairs import broadcast_to, result_grid, result_mantissa
from hwgen.integer.lowering.quotients import magnitude, sign_times
from hwgen.integer.lowering.staircase import rounded
from hwgen.integer.range import Range
from hwgen.integer.rounding import shift_right
from hwgen.ops import traits
from hwgen.ops.elementwise import nearest_steps
from hwgen.support.registry import Registry

_DOUBLE_BITS = 53
_WORD_BITS = 32
_BYTE = 255
_WIDEST_LISTED = 16
_log = logging.getLogger(__name__)
_KERNELS: Registry[Callable[[Lowering, Node], Operand | None]] = Registry("TFLite kernel")


def _exact_result(lowering: Lowering, node: Node) -> Operand | None:
    """The node's result, or None if no such rule applies."""
    # A target with another rounding still needs its sums and products of two tensors.
    joins = lowering.has_target and traits(node).elementwise
    if not (lowering.rounding is Rounding.TWICE or joins):
        return None
    if joins and result_mantissa(lowering, node) is not None and not lowering.loadable:
        return None  # TFLite has no minifloats, and its factors are far too long for them
    grids = [lowering.graph.tensors[name].quantization for name in node.inputs]
    if any(grid is None for grid in grids):
        return None
    result = _KERNELS[node.operator](lowering, node)
    return result and rounded(lowering, node, result)


class _Result:
    """The annotated tensor that a kernel of a TFLite file writes, after its fused activation."""

    def __init__(self, lowering: Lowering, node: Node, last: Node, grid: Quantization) -> None:
        self._lowering, self._node, self._last, self._grid = lowering, node, last, grid
        self.tensor = lowering.graph.tensors[last.outputs[0]]
        self.scale = float(grid.scale)

    @classmethod
    def of(cls, lowering: Lowering, node: Node) -> "_Result | None":
        graph, last = lowering.graph, node
        if graph.tensors[node.outputs[0]].quantization is None:
            readers = graph.consumers[node.outputs[0]]
            if len(readers) == 1 and traits(readers[0]).clamps:
                last = readers[0]
        grid = graph.tensors[last.outputs[0]].quantization
        if grid is None or grid.zero_point % 1 or graph.metadata.get("runtime") != "tflite":
            return None
        return cls(lowering, node, last, grid)

    def scaled(
        self,
        source: Operand,
        multiplier: np.ndarray,
        shift: np.ndarray,
        rounding: Rounding = Rounding.TWICE,
    ) -> Operand:
        value, grid = source.value, self._grid
        value = self._lowering.builder.rescale(
            value,
            offset=-source.divisor * source.zero_point,
            multiplier=refit(multiplier, value.shape, value.shape),
            shift=refit(shift, value.shape, value.shape),
            rounding=rounding,
            zero_point=int(grid.zero_point),
            low=self._limit("low", grid.low),
            high=self._limit("high", grid.high),
            **step_fields(self._node, self.tensor.name),
        )
        return Operand.of_codes(value, grid, self.tensor.shape)

    def scaled_in_double(self, sums: Operand) -> Operand:
        """`round(sums * factor)` in float64, whose product can itself be rounded up to a tie."""
        low, high = self._limit("low", self._grid.low), self._limit("high", self._grid.high)
        factor, limits = float(sums.scale) / self.scale, sums.value.range
        steps = _every_code(self._node, low, high)[1:, np.newaxis] - self._grid.zero_point
        nearby = np.floor((steps - 0.5) / factor).clip(limits.low, limits.high) + np.arange(-1, 3)
        products, nearby = nearby * factor, nearby.astype(np.int64)
        reached = np.where(steps > 0, products >= steps - 0.5, products > steps - 0.5)
        # The shortest multiplier that takes every step where the float64 product does. A loadable
        # layer has the longest.
        for bits in range(_DOUBLE_BITS * self._lowering.loadable, _DOUBLE_BITS + 1):
            shift = np.array(max(bits - math.frexp(factor)[1], 0), object)
            multiplier = min(round(math.ldexp(factor, shift.item())), 2**_DOUBLE_BITS)
            got = shift_right(nearby.astype(object) * multiplier, shift, Rounding.HALF_AWAY)
            if ((got >= steps) == reached).all():
                return self.scaled(sums, np.array(multiplier), shift, Rounding.HALF_AWAY)
        thresholds = nearby[:, 0] + (~reached).sum(axis=1)
        fields = step_fields(self._node, self.tensor.name)
        value = self._lowering.builder.threshold(sums.value, thresholds, base=low, **fields)
        return Operand.of_codes(value, self._grid, self.tensor.shape)

    def _limit(self, side: str, default: int) -> int:
        bound, grid = self._last.attributes.get(side), self._grid
        if bound is None or not traits(self._last).clamps:
            return default
        code = nearest_steps(np.array(bound), self.scale) + grid.zero_point
        return int(np.clip(code, grid.low, grid.high))


def _every_code(node: Node, low: int, high: int) -> np.ndarray:
    if high - low >= 1 << _WIDEST_LISTED:
        raise refusal(
            node,
            f"TFLite's arithmetic for it is not defined on codes from {low} to {high}",
            "Quantize the model's activations to 8 or 16 bits.",
        )
    return np.arange(low, high + 1)


def _grid(tensor: Tensor) -> Quantization:
    assert tensor.quantization is not None
    return tensor.quantization


@_KERNELS.register("conv", "dense", "matmul", "attention_scores", "attention_mix")
def _weighted(lowering: Lowering, node: Node) -> Operand | None:
    if (result := _Result.of(lowering, node)) is None:
        return None
    source, _, *bias = lowering.inputs(node)
    if code_type(source) == "uint8" and traits(node).mixes_last_axis:
        return result.scaled_in_double(LOWERINGS[node.operator](lowering, node))
    if code_type(source) != "int16" or (bias and bias[0].dtype == "int32"):
        return None
    # Sums of 64 bits take a multiplier of 16, and are rounded once.
    sums = LOWERINGS[node.operator](lowering, node)
    multiplier, shift = fixed_point(sums.scale / result.scale)
    short, shift = np.minimum((multiplier + (1 << 15)) >> 16, 2**15 - 1), shift - 16
    return result.scaled(sums, short << (-shift).clip(0), shift.clip(0), Rounding.HALF_UP)


@_KERNELS.register("mean")
def _mean(lowering: Lowering, node: Node) -> Operand | None:
    """The count divides the finished multiplier, which loses its lowest bits."""
    if (result := _Result.of(lowering, node)) is None:
        return None
    sums = LOWERINGS[node.operator](lowering, node)
    multiplier, shift = fixed_point(sums.scale / result.scale)
    extra = min(int(sums.divisor).bit_length() - 1, 32, 62 - int(shift))
    return result.scaled(sums, (multiplier << extra) // sums.divisor, shift + extra)


@_KERNELS.register("reshape")
def _concat_input(lowering: Lowering, node: Node) -> Operand | None:
    """A concatenation brings each input to its own grid in float32."""
    if not node.attributes.get("for_concat"):
        return None
    source, result = lowering.operands[node.inputs[0]], lowering.graph.tensors[node.outputs[0]]
    grid, limits = _grid(result), source.value.range
    gain = np.float32(source.scale) * (1 / np.float32(grid.scale))
    codes = _every_code(node, limits.low, limits.high).astype(np.float32)
    steps = nearest_steps(codes * gain - np.float32(source.zero_point) * gain, 1)
    entries = (steps + grid.zero_point).clip(grid.low, grid.high)
    value = lowering.builder.table(source.value, entries, **step_fields(node, result.name))
    return Operand.of_codes(value, grid, result.shape)


@_KERNELS.register("add", "sub")
def _sum(lowering: Lowering, node: Node) -> Operand | None:
    """Both inputs are rounded to a fine grid, on which the coarser one is exact."""
    grids = [_grid(tensor) for tensor in lowering.inputs(node)]
    if any(grid.axis is not None for grid in grids):
        return None
    bits = 20 if all(grid.high - grid.low < 256 for grid in grids) else 15
    common = 2 * max(float(grid.scale) for grid in grids)
    finest, result = min(float(grid.scale) for grid in grids), result_grid(lowering, node)
    if result and lowering.has_target and lowering.graph.metadata.get("runtime") != "tflite":
        # TFLite's grid is too coarse where an input has far fewer bits than the result.
        finer = common / float(result.scale)
        if lowering.loadable:
            finer = 4 * (result.high - result.low) / min(max(g.high - g.low, 1) for g in grids)
        bits = min(max(bits, math.ceil(math.log2(max(finer, 1))) + 2), _WORD_BITS - 2)
    if lowering.shifts_only and not lowering.loadable:
        # The finer input's own grid holds both exactly.
        bits = min(round(math.log2(common / finest)), bits)
    elif result and not lowering.loadable and _powers_apart(common, finest, float(result.scale)):
        # With one more bit, the first of the two roundings to a coarser grid drops nothing.
        bits = min(round(math.log2(common / finest)) + (float(result.scale) > finest), bits)

    def combine(first: formula.Operand, second: formula.Operand) -> formula.Operand:
        first = _refined(lowering, first, float(grids[0].scale) / common, bits)
        second = _refined(lowering, second, float(grids[1].scale) / common, bits)
        if node.operator == "add":
            return first + second
        return second - first if node.attributes.get("swapped") else first - second

    return _combined(lowering, node, combine, common / 2**bits)


def _powers_apart(*scales: float) -> bool:
    return len({math.frexp(scale)[0] for scale in scales}) == 1


def _refined(
    lowering: Lowering, centred: formula.Operand, ratio: float, bits: int
) -> formula.Operand:
    """`centred * ratio` with `bits` fraction bits, for a ratio of at most one half."""
    multiplier, shift = map(int, fixed_point(np.array(ratio)))
    if lowering.loadable:
        scaled = formula.loaded(multiplier, Range(0, 2**31 - 1)) * centred
        high = formula.shift_right(scaled, 31 - bits, Rounding.HALF_UP)
        return formula.shift_right(
            high, formula.loaded(shift - 31, Range(0, 31)), Rounding.HALF_AWAY
        )
    if _powers_apart(ratio, 1) and ratio * 2**bits >= 1:
        return centred << round(math.log2(ratio) + bits)
    if lowering.shifts_only:
        return formula.shift_right(centred, round(-math.log2(ratio)) - bits, Rounding.HALF_UP)
    high = formula.shift_right(centred * multiplier, min(shift, 31) - bits, Rounding.HALF_UP)
    return formula.shift_right(high, max(shift - 31, 0), Rounding.HALF_AWAY)


@_KERNELS.register("squared_difference")
def _squared_difference(lowering: Lowering, node: Node) -> Operand | None:
    """The difference has 7 fraction bits, and at 16 bits none."""
    if _Result.of(lowering, node) is None:
        return None
    tensors = lowering.inputs(node)
    bits, scales = (
        0 if code_type(tensors[0]) == "int16" else 7,
        [float(_grid(t).scale) for t in tensors],
    )
    common = 2 * max(scales)

    def square(first: formula.Operand, second: formula.Operand) -> formula.Operand:
        first = formula.constant(_refined(lowering, first, scales[0] / common, bits))
        difference = first - _refined(lowering, second, scales[1] / common, bits)
        return difference * difference

    return _combined(lowering, node, square, (common / 2**bits) ** 2)


@_KERNELS.register("min", "max")
def _extreme(lowering: Lowering, node: Node) -> Operand | None:
    """A comparison of codes, also with a constant that is one number."""
    return LOWERINGS[node.operator](lowering, node) if _Result.of(lowering, node) else None


@_KERNELS.register("div")
def _quotient(lowering: Lowering, node: Node) -> Operand | None:
    """The dividend, shifted up to 32 bits, times a reciprocal from three steps of Newton's."""
    tensors, result = lowering.inputs(node), _Result.of(lowering, node)
    if result is None or code_type(tensors[0]) == "int16":
        return None
    if lowering.loadable:
        raise not_loadable(node)
    order = slice(None, None, -1 if node.attributes.get("swapped") else 1)
    dividend, divisor = tensors[order]
    over, under = _grid(dividend), _grid(divisor)
    factor = float(over.scale) / (float(under.scale) * result.scale)
    multiplier, shift = map(int, fixed_point(np.array(factor)))
    codes = np.array([under.low, under.high]) if divisor.data is None else divisor.data
    largest = int(np.abs(codes.astype(np.int64) - under.zero_point).max())
    if shift + largest.bit_length() > _WORD_BITS:
        _log.warning(
            "Layer %r can differ from TFLite where a quotient rounds to zero. hwgen gives zero; "
            "TFLite's kernel shifts by more than 31 bits, and its result depends on the processor.",
            node.name,
        )
    sizes = np.arange(_BYTE + 1).clip(1)
    halves = (sizes << (31 - np.frexp(sizes)[1].astype(np.int64))).clip(max=ONE)
    inverses = np.minimum(reciprocal(halves, 31) << 1, ONE)

    def divide(*inputs: formula.Operand) -> formula.Operand:
        top, bottom = map(formula.constant, inputs[order])
        size, top = magnitude(bottom), formula.select(formula.less(bottom, 0), -top, top)
        length = formula.bit_length(magnitude(top + formula.less(top, 0)))
        unscaled = formula.shift_right(
            top * formula.lookup(inverses, size), length, Rounding.HALF_UP
        )
        scaled = product(formula.wrap(unscaled, _WORD_BITS), multiplier)
        amount = formula.clip(formula.bit_length(size) - length + (shift - 1), 0, _WORD_BITS)
        steps = formula.clip(formula.shift_right(scaled, amount, Rounding.HALF_AWAY), -_BYTE, _BYTE)
        return formula.select(formula.less(0, size), steps, sign_times(top, _BYTE))

    return _combined(lowering, node, divide, result.scale)


@_KERNELS.register("mul")
def _product(lowering: Lowering, node: Node) -> Operand | None:
    first, second = map(_grid, lowering.inputs(node))
    if first.axis is not None or second.axis is not None:
        return None
    return _combined(lowering, node, lambda a, b: a * b, float(first.scale) * float(second.scale))


def _combined(
    lowering: Lowering, node: Node, function: Callable[..., formula.Operand], scale: float
) -> Operand:
    """`function` of the inputs less their zero points, whose result has steps of `scale`."""
    tensors, builder = lowering.inputs(node), lowering.builder
    held = {t.name: lowering.operands[t.name].value for t in tensors if t.data is None}
    views = dict(zip(node.inputs, broadcasting_shapes([t.shape for t in tensors]), strict=True))
    fields = step_fields(node, f"{node.name}.input")
    values = [builder.reshape(value, views[name], **fields) for name, value in held.items()]

    def centred(*expressions: formula.Expression) -> formula.Operand:
        codes: dict[str, formula.Operand] = dict(zip(held, expressions, strict=True))
        sides = []
        for tensor, grid in ((tensor, _grid(tensor)) for tensor in tensors):
            limits = lowering.if_loadable(Range(grid.low, grid.high))
            if tensor.data is not None:
                data = tensor.data.astype(np.int64).reshape(views[tensor.name])
                codes[tensor.name] = formula.loaded(data, limits)
            sides.append(codes[tensor.name] - formula.loaded(int(grid.zero_point), limits))
        return function(*sides)

    value = builder.elementwise(values, centred, **step_fields(node, sums_name(node)))
    result = Operand(value, np.array(scale), np.array(0), layer=node)
    return broadcast_to(lowering, node, result, np.broadcast_shapes(*views.values()))


RUNTIME_KERNELS.register(*_KERNELS)(_exact_result)
