"""The widths that a search may change, and a smooth guess at the area that they take.

The mapper's estimate moves in whole blocks, so a step that saves nothing may lead to one that
saves much. This guess prices every bit, and serves only to put the steps in order.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from hwgen.api.search.trials import Layers
from hwgen.graph import Graph, Node
from hwgen.mapping.devices.technology import Technology
from hwgen.ops import node_weights, traits
from hwgen.quant import Bits, Recipe, load_target
from hwgen.quant.comparison import naming_node
from hwgen.quant.format_grids import keeps_own_format
from hwgen.quant.solver import Group, solve

_WIDTHS = (12, 10, 8, 7, 6, 5, 4, 3, 2)
"""One bit needs training."""

_FORMAT_LAYERS = 2
"""Other formats are tried for so many layers, those with the most weights."""

_CELLS_PER_ACTIVATION_BIT = 12
"""In a layer's rescaler, queue and registers."""


@dataclass(frozen=True)
class Knob:
    """A key of a `[layers."NAME"]` table.

    `widths` descend from the one that the search starts with. An error that the knob causes
    first shows in one of `tensors`.
    """

    layer: str
    key: Literal["weight_bits", "activation_bits"]
    widths: tuple[int, ...]
    tensors: tuple[str, ...]


Setting = Mapping[Knob, int]


def as_layers(setting: Setting) -> Layers:
    """The configuration's tables for the knobs that were turned."""
    layers: dict[str, dict[str, int]] = {}
    for knob, bits in setting.items():
        if bits != knob.widths[0]:
            layers.setdefault(knob.layer, {})[knob.key] = bits
    return layers


class Knobs:
    """Widths that the user set for a layer or an operator stay, as do the model's ports."""

    def __init__(self, graph: Graph, recipe: Recipe) -> None:
        target, widths = load_target(recipe.target), recipe.widths
        solution = solve(graph, target, widths)
        self._graph, self._groups = graph, solution.groups
        self._activation_bits = widths.default.activation_bits or target.activations.bits
        self._weight_bits = {
            node: widths.of(node).weight_bits or target.weights.bits
            for node in graph.nodes
            if traits(node).weighted
        }
        self._of_weights = {
            node: Knob(
                node.name,
                "weight_bits",
                _below(bits, target.weights.least_bits),
                (self._rounded_result(node),),
            )
            for node, bits in self._weight_bits.items()
            if not widths.particular(node).weight_bits
            and widths.of(node).weight_fraction_bits is None
            and not widths.of(node).weights
            and not keeps_own_format(graph.tensors[node.inputs[1]], target, widths.of(node))
        }
        self._of_groups = {
            group: Knob(
                self._maker(group).name,
                "activation_bits",
                _below(self._activation_bits, target.activations.least_bits),
                tuple(group.members),
            )
            for group in solution.groups.values()
            if {*graph.inputs, *graph.outputs}.isdisjoint(group.members)
            and not group.fixed_by
            and group.wish == Bits()
            and widths.default.activation_fraction_bits is None
            and not widths.default.activations
        }
        may_change = [n for n in self._of_weights if not widths.of(n).weight_format]
        may_change.sort(key=lambda node: -node_weights(graph, node))
        self._for_formats = may_change[: _FORMAT_LAYERS * target.weights.formats]
        places = {node.name: index for index, node in enumerate(graph.nodes)}
        knobs = (*self._of_weights.values(), *self._of_groups.values())
        self.all = sorted(knobs, key=lambda knob: places[knob.layer])

    def formats(self, setting: Setting) -> Iterator[tuple[str, str]]:
        """Layers, and formats that may take less area than their integers in `setting` do.

        Blocks can make up for a bit less, and powers of two need no multiplier.
        """
        for node in self._for_formats:
            bits = setting[self._of_weights[node]]
            if bits > 2:
                yield node.name, f"mxint{bits - 1}"
                yield node.name, "log" if bits > 3 else "log3"

    def area(
        self, setting: Setting, multipliers: Mapping[str, int], technology: Technology
    ) -> float:
        """In logic cells, for layers with these many `multipliers`."""

        def width(name: str) -> int:
            group = self._groups.get(name)
            if group in self._of_groups:
                return setting[self._of_groups[group]]
            return (group and group.wish.activation_bits) or self._activation_bits

        price = technology.prices.of
        total = 0.0
        for node, start in self._weight_bits.items():
            bits = setting[self._of_weights[node]] if node in self._of_weights else start
            lanes = max(1, multipliers.get(node.name, 1))
            words = math.ceil(node_weights(self._graph, node) / lanes)
            total += price(technology.rom(words, lanes * start)[1]) * bits / start
            cells = bits * width(node.inputs[0])
            total += lanes * cells * min(1, technology.prices.dsp / (start * self._activation_bits))
        for knob in self._of_groups.values():
            total += _CELLS_PER_ACTIVATION_BIT * setting[knob]
        return total

    def _rounded_result(self, node: Node) -> str:
        name = node.outputs[0]
        while name not in self._groups:
            name = self._graph.consumers[name][0].outputs[0]
        return name

    def _maker(self, group: Group) -> Node:
        """The node that names a layer whose result is rounded to the group's grid."""
        producers = self._graph.producers
        chain = [next(producers[name] for name in group.members if name in producers)]
        while chain[0].inputs[0] in producers and chain[0].inputs[0] not in self._groups:
            chain.insert(0, producers[chain[0].inputs[0]])
        return naming_node(chain)


def _below(start: int, least: int) -> tuple[int, ...]:
    return (start, *(bits for bits in _WIDTHS if least <= bits < start))
