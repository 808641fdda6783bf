"""The refusals of lowering for a loadable design."""

from collections.abc import Sequence

from hwgen.graph import Graph, Node
from hwgen.graph.state import states_of
from hwgen.integer.primitives import (
    Decode,
    Elementwise,
    Encode,
    Gather,
    MatMul,
    Primitive,
    Rescale,
    Table,
    Threshold,
)
from hwgen.integer.range import Range
from hwgen.support.errors import InputError

_WITH_CONSTANTS = Elementwise | Gather | MatMul | Rescale | Table | Threshold
# Their formulas have constants that follow from widths and lengths alone.
_FIXED_FORMULAS = ("softmax", "reduce_min", "argmax", "argmin", "top_k", "top_k_indices")
_ADVICE = "end the model before it with --outputs, or leave --loadable out."


def declared_ranges(graph: Graph) -> dict[str, Range]:
    """The codes that each quantized tensor can have, whatever the weights."""
    if states := states_of(graph):
        raise InputError(
            f"The state {states[0].read!r} starts from a value that is built into the hardware, so "
            "the stages cannot be loadable. Try --architecture engine, or leave --loadable out."
        )
    grids = {name: tensor.quantization for name, tensor in graph.tensors.items()}
    return {name: Range(grid.low, grid.high) for name, grid in grids.items() if grid}


def not_loadable(node: Node) -> InputError:
    return InputError(
        f"Layer {node.name!r} ({node.operator}) has its scales built into its hardware, so a stage "
        f"per layer cannot load them. Try --architecture engine, {_ADVICE}"
    )


def check_loaded(node: Node, steps: Sequence[Primitive]) -> None:
    """`steps` are those that `node` added."""
    fixed = (step for step in steps if not (step.loaded or isinstance(step, Decode | Encode)))
    built_in = any(isinstance(step, _WITH_CONSTANTS) for step in fixed)
    if built_in and node.operator not in _FIXED_FORMULAS:
        raise not_loadable(node)
