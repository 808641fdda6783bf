"""Leaky ReLU, PReLU, abs, ELU and rsqrt as the integer kernels for TFLite files compute them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hwgen.graph import Node, Quantization, Tensor
from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.lowering.context import Lowering, Operand, code_type, refit, step_fields
from hwgen.integer.lowering.curves.bends import Factor, two_lines
from hwgen.integer.lowering.curves.fixed_point import inverse_root, round_away
from hwgen.integer.lowering.curves.interpolation import in_float32
from hwgen.integer.lowering.multipliers import fixed_point
from hwgen.integer.program import Value
from hwgen.integer.rounding import shift_right
from hwgen.support.registry import Registry

_LARGEST_TABLE = 256
_ROOT_BITS = 20


@dataclass(frozen=True, eq=False)
class _Kernel:
    """A node between two grids of the same type."""

    lowering: Lowering
    node: Node
    source: Operand
    result: Tensor
    grid: Quantization

    @property
    def scales(self) -> tuple[np.float32, np.float32]:
        return np.float32(self.source.scale.item()), np.float32(self.grid.scale.item())

    @property
    def centred(self) -> np.ndarray:
        limits = self.source.value.range
        return np.arange(limits.low, limits.high + 1) - self.source.zero_point

    def table(self, steps: np.ndarray) -> Value:
        entries = (steps + self.grid.zero_point).clip(self.grid.low, self.grid.high)
        fields = step_fields(self.node, self.result.name)
        return self.lowering.builder.table(self.source.value, entries, **fields)

    def bent(self, below: Factor, above: Factor, *, mirrored: bool = False) -> Value:
        """If `mirrored`, a value below zero is scaled by the factor's size, and then negated."""
        centred, sign = self.centred, -1 if mirrored else 1
        if len(centred) <= _LARGEST_TABLE and not below[0].ndim:
            lower = sign * _scaled(sign * centred, below)
            return self.table(np.where(centred < 0, lower, _scaled(centred, above)))
        fields, factors = step_fields(self.node, self.result.name), (below, above)
        return two_lines(
            self.lowering,
            self.source,
            factors,
            Rounding.TWICE,
            self.grid,
            fields,
            mirrored=mirrored,
        )


FUNCTIONS: Registry[Callable[[_Kernel], Value | None]] = Registry("TFLite function kernel")


def tflite_function(lowering: Lowering, node: Node) -> Operand | None:
    """The node's result, or None if the model is no TFLite file or there is no such kernel."""
    graph = lowering.graph
    if graph.metadata.get("runtime") != "tflite" or node.operator not in FUNCTIONS:
        return None
    source, result = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
    grid = result.quantization
    if source.quantization is None or grid is None or code_type(source) != code_type(result):
        return None
    kernel = _Kernel(lowering, node, lowering.operands[source.name], result, grid)
    value = FUNCTIONS[node.operator](kernel) if grid.high - grid.low < 1 << 16 else None
    return None if value is None else Operand.of_codes(value, grid, result.shape)


def _factor(real: np.floating | float) -> Factor:
    return fixed_point(np.array(real, np.float64))


def _scaled(values: np.ndarray, factor: Factor) -> np.ndarray:
    return shift_right(values * factor[0], factor[1], Rounding.TWICE)


@FUNCTIONS.register("leaky_relu")
def _leaky_relu(kernel: _Kernel) -> Value:
    source, result = (
        kernel.scales if code_type(kernel.result) == "uint8" else map(float, kernel.scales)
    )
    alpha = kernel.node.attributes["alpha"]  # LiteRT multiplies in float32
    factors = _factor(source * alpha / result), _factor(source / result)
    return kernel.bent(*factors, mirrored=alpha < 0)


@FUNCTIONS.register("abs")
def _abs(kernel: _Kernel) -> Value:
    source, result = map(float, kernel.scales)
    multiplier, shift = _factor(source / result)
    return kernel.bent((-multiplier, shift), (multiplier, shift))


@FUNCTIONS.register("prelu")
def _prelu(kernel: _Kernel) -> Value | None:
    slopes = kernel.lowering.graph.tensors[kernel.node.inputs[1]]
    grid, (source, result) = slopes.quantization, map(float, kernel.scales)
    if grid is None or grid.axis is not None or slopes.data is None:
        return None
    steps = slopes.data.astype(np.int64) - int(grid.zero_point)
    steps = refit(steps, kernel.result.shape, kernel.source.value.shape)
    multiplier, shift = _factor(source * float(grid.scale) / result)
    return kernel.bent((steps * multiplier, shift), _factor(source / result))


@FUNCTIONS.register("elu")
def _elu(kernel: _Kernel) -> Value | None:
    if code_type(kernel.result) != "int8":
        return None
    source, result = kernel.scales
    real = kernel.centred.astype(np.float32) * source
    real = np.where(real < 0, in_float32(np.exp, real) - 1, real)
    return kernel.table(round_away(real * (1 / result)).astype(np.float64))


@FUNCTIONS.register("rsqrt")
def _rsqrt(kernel: _Kernel) -> Value | None:
    """The runtimes stop at a negative value. Here it saturates, as zero does."""
    if code_type(kernel.result) != "int8":
        return None
    (source, result), centred = map(float, kernel.scales), kernel.centred
    multiplier, shift = _factor(1 / (np.sqrt(source) * result))
    steps = _scaled(_inverse_roots(centred.clip(1)), (multiplier, shift + _ROOT_BITS))
    return kernel.table(np.where(centred > 0, steps, _LARGEST_TABLE))


def _inverse_roots(values: np.ndarray) -> np.ndarray:
    """`2**20 / sqrt(values)`, with the kernel's own roundings."""
    multiplier, shift = (x.term.array for x in inverse_root(formula.constant(values)))
    return _scaled(np.ones_like(values), (multiplier, shift + 31 - _ROOT_BITS))
