"""Lowers `fixed_point` to one formula with constants per element.

In an unrolled layer each element's constants fold, which leaves it just the bits that it keeps.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hwgen.graph import Node
from hwgen.graph.quantization import ROUNDINGS
from hwgen.integer import formula
from hwgen.integer.lowering.chain import fold, rounding_fields
from hwgen.integer.lowering.context import RUNTIME_KERNELS, Lowering, Operand, refit, step_fields
from hwgen.integer.lowering.staircase import drop_bits, rounded
from hwgen.integer.lowering.unrounded import is_linear
from hwgen.ops import OPERATORS, traits
from hwgen.ops.fixed_point import shared_grid

# A factor that is no binary fraction is followed as closely as float32 would.
_GUARD_BITS, _LEAST_TIE_BITS = 24, 16
_WIDEST = 60


@RUNTIME_KERNELS.register("fixed_point")
def _fixed_point(lowering: Lowering, node: Node) -> Operand | None:
    """None leaves the node to the tables that end a chain of functions."""
    operand, result = lowering.operands[node.inputs[0]], lowering.graph.tensors[node.outputs[0]]
    constants = lowering.inputs(node)[1:]
    if any(t.data is None for t in constants) or not is_linear(operand) or lowering.loadable:
        return None
    step, low, high = (
        refit(t.real_data.astype(np.float64), result.shape, operand.value.shape) for t in constants
    )
    grid, wraps = shared_grid(step, low, high), node.attributes["wraps"]
    if grid is None or (wraps and (np.log2(high - low + 1) % 1).any()):
        return None
    line, rounding = fold(lowering.graph, operand), node.attributes["rounding"]
    gain = line.gain / operand.divisor / step
    bias = (line.bias - line.gain * operand.zero_point) / step
    reach = int((abs(gain) * operand.value.range.magnitude + abs(bias)).max()) + 1
    most = min(operand.value.range.bits + _GUARD_BITS, _WIDEST - reach.bit_length())
    if most < 1:
        return None
    exact = (n for n in range(most) if not ((gain * 2**n % 1).any() or (bias * 2**n % 1).any()))
    bits = next(exact, most)
    # A binary factor just misses the ties of a mean of three. Rounding its error off restores them.
    noise = operand.value.range.bits + 1
    noise *= bits == most and bits - noise >= _LEAST_TIE_BITS

    def whole(real: np.ndarray) -> np.ndarray:
        return refit(np.rint(real).astype(np.int64), operand.value.shape, operand.value.shape)

    def codes(value: formula.Expression) -> formula.Expression:
        fine = value * whole(gain * 2**bits) + (whole(bias * 2**bits) + (1 << noise >> 1))
        fine = fine >> noise if noise else fine
        steps = drop_bits(fine, bits - noise, rounding) if bits else fine
        # Rounding keeps the order of values, so a clip such as ReLU can come after it.
        first, last = (ROUNDINGS[rounding](end / step) for end in (line.low, line.high))
        if wraps:
            for end, limited in ((first, formula.maximum), (last, formula.minimum)):
                if np.isfinite(end).any():
                    steps = limited(steps, whole(np.clip(end, -(2.0**_WIDEST), 2.0**_WIDEST)))
            steps = ((steps - whole(low)) & whole(high - low)) + whole(low)
        else:
            steps = formula.clip(steps, *(whole(np.clip(end, low, high)) for end in (first, last)))
        return formula.clip(steps * whole(step / grid.scale), grid.low, grid.high)

    fields = rounding_fields(replace(operand, chain=(*operand.chain, node)), node)
    value = lowering.builder.elementwise([operand.value], codes, **fields)
    made = Operand.of_codes(value, grid, result.shape)
    is_final = result.quantization is None or grid.matches(result.quantization)
    return made if is_final else rounded(lowering, node, made)


def with_own_widths(lowering: Lowering, operand: Operand, on_host: Sequence[Node]) -> Operand:
    """An input port's codes, less the bits that the host's rounding never sets.

    All of a port's values have one width. Taking each one's own bits from it is only wiring.
    """
    places = [place for place, node in enumerate(on_host) if not traits(node).rearranges]
    if not places or (node := on_host[places[-1]]).operator != "fixed_point" or lowering.loadable:
        return operand
    source, *constants = lowering.inputs(node)
    arrays = [np.broadcast_to(t.real_data, source.shape)[None] for t in constants]
    for move in on_host[places[-1] + 1 :]:
        arrays = [OPERATORS[move.operator].compute([x], move.attributes) for x in arrays]
    shape = operand.value.shape
    step, low, high = (refit(x.reshape(shape).astype(np.float64), shape, shape) for x in arrays)
    grid, given = shared_grid(step, low, high), lowering.graph.tensors[node.outputs[0]].quantization
    if grid is None or given is None or not grid.matches(given):
        return operand
    shifts = np.log2(np.maximum(step / grid.scale, 1))
    if (shifts % 1).any():
        return operand
    # Limits such as ±7 become those of their width.
    bits = (np.ceil(np.log2(np.maximum(high + 1, -low))) + (low < 0)).astype(np.int64)
    shifts, widest = shifts.astype(np.int64), max(int(bits.max()), 1)

    def narrowed(x: formula.Expression) -> formula.Expression:
        steps, spare = x >> shifts, widest - bits
        signed = formula.wrap(steps << spare, widest) >> spare
        own = formula.select((low < 0).astype(np.int64), signed, steps & ((1 << bits) - 1))
        half = x.range.signed << x.range.bits - 1
        return formula.clip(own << shifts, -half, (1 << x.range.bits) - 1 - half)

    fields = step_fields(node, f"{node.outputs[0]}.narrow")
    return replace(operand, value=lowering.builder.elementwise([operand.value], narrowed, **fields))
