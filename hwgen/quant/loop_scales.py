"""Scales that keep a state's loop short: its sums and products are rescaled by shifts alone.

A step of a recurrent layer waits for every rescale on the way round. So the tensors that meet in a
sum or a product form a *family*, whose scales lie powers of two apart. Scales only ever grow.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, Node, Quantization
from hwgen.graph.loops import loop_through, reachable
from hwgen.graph.state import states_of
from hwgen.ops import node_macs, traits
from hwgen.quant.recipe import Bits, Widths
from hwgen.quant.solver import Group
from hwgen.quant.targets import Target

_FEW_PRODUCTS = 1 << 13
"""A loop over frames with more products than this spends its time on those."""

FAMILY_REASON = "In a state's loop, the scales that meet lie powers of two apart."
FACTOR_REASON = "In a state's loop, it is rounded up so that the rescale has a short factor."


def tight_loops(graph: Graph, target: Target, widths: Widths) -> set[str]:
    """The tensors of the loops whose pace the way round sets.

    A width for all activations leaves no bits to make up for coarser scales, so then none do.
    """
    is_set = widths.default.for_activations != Bits()
    if is_set or target.power_of_two or target.quantizes == "inputs":
        return set()
    sources, found = {node.outputs[0]: node.inputs for node in graph.nodes}, set[str]()
    states = states_of(graph)
    for state in states:
        peers = (other for other in states if other.steps == state.steps)
        loop = loop_through(state.read, sources | {other.read: (other.write,) for other in peers})
        macs = sum(node_macs(graph, node) for node in graph.nodes if node.outputs[0] in loop)
        if state.steps > 1 or 0 < macs <= _FEW_PRODUCTS:
            found |= loop
    return found


def has_related_scale(graph: Graph, name: str) -> bool:
    """Whether a quantized model's tensor got its scale here, which training should then keep."""
    return not {FAMILY_REASON, FACTOR_REASON}.isdisjoint(
        graph.metadata.get("reasons", {}).get(name, ())
    )


def related_grids(
    graph: Graph, loops: set[str], groups: Mapping[str, Group], grids: Mapping[Group, Quantization]
) -> dict[Group, Quantization]:
    """New grids for the groups of every family. One with None in it has powers of two."""
    links: dict[Group | None, list[Group | None]] = {}
    for node in (node for node in graph.nodes if node.outputs[0] in loops):
        members = list(_members(graph, node, groups, grids))
        for member in members:
            links.setdefault(member, []).extend(members)
    related: dict[Group, Quantization] = {}
    for first in links:
        reached = reachable([first], links)
        family = [group for group in grids if group in reached]
        # One tensor alone has one rescale, which is not worth a bit of its precision.
        if len(family) < 2 or family[0] in related:
            continue
        scales = np.array([float(grids[group].scale) for group in family])
        bases = [1.0] if None in reached else scales.tolist()
        raised = [base * np.exp2(np.ceil(np.log2(scales / base))) for base in bases]
        best = min(raised, key=lambda new: np.square(new).sum())
        related |= {
            group: _with_scale(grids[group], s) for group, s in zip(family, best, strict=True)
        }
    return related


def _members(
    graph: Graph, node: Node, groups: Mapping[str, Group], grids: Mapping[Group, Quantization]
) -> Iterator[Group | None]:
    """Those that the node relates, if its result is a sum, a product or a copy of tensors."""
    kind, result = traits(node).affine, node.outputs[0]
    while result not in groups and [traits(n).clamps for n in graph.consumers[result]] == [True]:
        result = graph.consumers[result][0].outputs[0]
    joins = node.operator == "requantize" or (
        kind and len(node.inputs) > 1 and node.operator != "div"
    )
    if not joins or any(name not in groups for name in (*node.inputs, result)):
        return
    *operands, made = (groups[name] for name in (*node.inputs, result))
    fixed = [group for group in (*operands, made) if not _is_free(group, grids[group])]
    if any(math.frexp(grids[group].scale)[0] != 0.5 for group in fixed):
        return
    yield from (group for group in (*operands, made) if group not in fixed)
    # A product with one gate has the other factor's kind of scale, whatever that is.
    if (len(fixed) != 1 or made in fixed) if kind == "scale" else fixed:
        yield None


def _is_free(group: Group, grid: Quantization) -> bool:
    return not (group.fixed_by or group.whole or grid.format or grid.rounding == "sign")


def _with_scale(grid: Quantization, scale: float) -> Quantization:
    """With a zero point of 0, which saves an adder, if the range still fits."""
    low, high = ((end - grid.zero_point) * grid.scale / scale for end in (grid.low, grid.high))
    zero_point = grid.zero_point * (not grid.low <= low <= high <= grid.high)
    return replace(grid, scale=np.array(scale, np.float32), zero_point=np.asarray(zero_point))
