"""What a lowering rule works with: integer values that know which real numbers they stand for."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hwgen.graph import Graph, Node, Quantization, Shape, Tensor
from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.support.errors import InputError
from hwgen.support.registry import Registry

MANTISSA = "mantissa_bits"
"""The attribute of a node that rounds to a minifloat."""


@dataclass(frozen=True, eq=False)
class Operand:
    """A graph tensor: `scale * (value / divisor - zero_point) + bias`, passed through `chain`.

    `value` has the tensor's elements in row-major order, in a shape of its own, against which the
    arrays broadcast. `chain` holds the elementwise nodes that wait for the next annotated tensor.
    `layer` is the node that made sums which are not rounded to such a tensor yet.
    """

    value: Value
    scale: np.ndarray
    zero_point: np.ndarray
    divisor: np.ndarray = field(default_factory=lambda: np.array(1))
    bias: np.ndarray = field(default_factory=lambda: np.array(0.0))
    chain: tuple[Node, ...] = ()
    layer: Node | None = None

    def __post_init__(self) -> None:
        # Bipolar codes lie around one half, but their sums can lie around a whole number.
        zero = np.asarray(self.zero_point)
        if zero.dtype.kind == "f" and not (zero % 1).any() and (abs(zero) < 2**62).all():
            object.__setattr__(self, "zero_point", zero.astype(np.int64))

    @classmethod
    def of_codes(cls, value: Value, grid: Quantization, shape: Shape) -> "Operand":
        """A tensor of `shape` whose codes on `grid` are `value`."""
        scale, zero_point = (refit(x, shape, value.shape) for x in grid.parameters(len(shape)))
        wide = float if zero_point.dtype.kind == "f" else np.int64
        return cls(value, scale.astype(np.float64), zero_point.astype(wide))

    @property
    def pending(self) -> tuple[Node, ...]:
        """The nodes whose results are not rounded yet."""
        return (self.layer, *self.chain) if self.layer else self.chain


class NotQuantizedError(InputError):
    """A layer needs integers for `tensor`, which the model leaves in float.

    `later` has the errors of the layers after it that do not wait for its result.
    """

    def __init__(self, node: Node | None, tensor: str) -> None:
        reader = f", as layer {node.name!r} ({node.operator}) needs it" if node else ""
        super().__init__(
            f"The tensor {tensor!r} is not quantized with a single scale{reader}. Quantize it in "
            "the source model, or let hwgen do that with --calibrate DATA.npz."
        )
        self._node, self.tensor = node, tensor
        self.later: list[NotQuantizedError] = []

    def as_in(self, graph: Graph) -> "NotQuantizedError":
        """About a tensor of `graph`. Lowering's rewrites name theirs after one, with a suffix."""
        name = self.tensor
        while name not in graph.tensors and "." in name:
            name = name.rpartition(".")[0]
        error = NotQuantizedError(self._node, name)
        error.later = [each.as_in(graph) for each in self.later]
        return error


class Lowering:
    """The program so far, and the operand for each tensor that it computes.

    `to_codes` makes codes of a node's input that is not on a single grid as it stands.
    A program is `loadable` if it has `declared` ranges for the quantized tensors.
    """

    def __init__(
        self,
        graph: Graph,
        to_codes: Callable[["Lowering", Node, int, Shape], Operand],
        declared: Mapping[str, Range] | None = None,
    ) -> None:
        self._to_codes = to_codes
        self.graph = graph
        self.builder = ProgramBuilder(graph.name, declared)
        self.loadable = bool(declared)
        self.rounding = Rounding(graph.metadata.get("rounding", Rounding.HALF_EVEN))
        # Where hwgen chose the grids, there is no other runtime whose arithmetic to follow.
        self.has_target = "target" in graph.metadata
        self.shifts_only = graph.metadata.get("target_rules", {}).get("power_of_two", False)
        self.mantissas = {
            node.inputs[0]: node.attributes[MANTISSA]
            for node in graph.nodes
            if MANTISSA in node.attributes
        }
        """For each tensor that is rounded to a minifloat next, the bits of its mantissa."""
        self.has_formats = bool(self.mantissas) or any(t.format for t in graph.tensors.values())
        self.operands: dict[str, Operand] = {}
        self.shared: dict[Hashable, Any] = {}
        """Work that one rule has done for several nodes, under a key of that rule's choice."""

    def if_loadable(self, limits: Range) -> Range | None:
        return limits if self.loadable else None

    def inputs(self, node: Node) -> list[Tensor]:
        return [self.graph.tensors[name] for name in node.inputs]

    def source_shape(self, node: Node) -> Shape:
        return self.graph.tensors[node.inputs[0]].shape

    def codes(
        self, node: Node, shape: Shape | None = None, index: int = 0, *, bipolar: bool = False
    ) -> Operand:
        """An input of the node in `shape`, as codes with a single scale and zero point.

        Without a `shape`, its value keeps the one that it has. The zero point is whole, unless the
        caller can work with `bipolar` codes.
        """
        operand = self.operands[node.inputs[index]]
        shape = operand.value.shape if shape is None else shape
        varies = operand.scale.ndim or operand.zero_point.ndim
        if operand.pending or varies or (operand.zero_point % 1 and not bipolar):
            return self._to_codes(self, node, index, shape)
        value = self.builder.reshape(
            operand.value, shape, **step_fields(node, f"{node.name}.input")
        )
        return replace(operand, value=value)


LOWERINGS: Registry[Callable[[Lowering, Node], Operand]] = Registry("lowering")
"""Per operator, the function that adds a node's steps and returns its unrounded result."""

RUNTIME_KERNELS: Registry[Callable[[Lowering, Node], Operand | None]] = Registry("runtime kernel")
"""Per operator, the rounded result as TFLite computes it, or None if `LOWERINGS` is to decide."""


def code_type(tensor: Tensor) -> str:
    """The type by which TFLite picks a kernel. A tensor that is also dequantized says `float32`."""
    if "float" not in tensor.dtype or (grid := tensor.quantization) is None:
        return tensor.dtype
    return np.min_scalar_type(grid.low or grid.high).name


def extend_chain(lowering: Lowering, node: Node) -> Operand:
    """The rule for a link of an elementwise chain, which waits for the next rounding."""
    source = lowering.operands[node.inputs[0]]
    return replace(source, chain=(*source.chain, node))


def step_fields(node: Node, output: str) -> dict[str, Any]:
    """The names of a step that belongs to `node`."""
    return {"name": node.name, "output": output, "sources": node.sources}


def as_map(shape: Shape) -> Shape:
    """`shape` with three axes, of which the last two stay."""
    *rows, columns, channels = (1, 1, *shape)
    return (math.prod(rows), columns, channels)


def sums_name(node: Node) -> str:
    """The name of an accumulator. The tensor's own name goes to the rounded result."""
    return f"{node.outputs[0]}.sums"


def refusal(node: Node, cause: str, advice: str) -> InputError:
    return InputError(f"Layer {node.name!r} ({node.operator}) has no hardware: {cause}. {advice}")


def refit(constant: np.ndarray, shape: Shape, target: Shape) -> np.ndarray:
    """A constant that broadcasts to `shape`, as the smallest one that does so to `target`."""
    fitted = np.broadcast_to(constant, shape).reshape(target)
    for axis in range(fitted.ndim):
        first = fitted.take([0], axis)
        if (fitted == first).all():
            fitted = first
    while fitted.shape[:1] == (1,):
        fitted = fitted.reshape(fitted.shape[1:])
    return fitted
