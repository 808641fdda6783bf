"""One sweep over a graph that holds every rearrangement back for as long as the rules allow.

Each tensor of the old graph is known as a view of a stored one. Nodes that a rule fits work on
the stored tensor, dense layers reorder their weights, and only what is left is made into nodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwgen.graph import Graph, GraphEditor, NameManager, Node, Tensor
from hwgen.graph.state import loop_steps
from hwgen.ops import traits
from hwgen.ops.builder import add_node
from hwgen.passes.transposes.cost import Cost, cost
from hwgen.passes.transposes.names import View
from hwgen.passes.transposes.orders import (
    follows_axes,
    ignores_order,
    movable_step,
    per_axis,
    wanted_orders,
)
from hwgen.passes.transposes.rearrangement import Rearrangement, Step
from hwgen.passes.transposes.rules import Site, pass_through


@dataclass(frozen=True)
class Rewrite:
    """A graph on its way through the pass.

    Attributes:
        origins: For each computed tensor, the view of the pass's input graph that it holds.
        names: Every tensor name that has been in use.
        options: By node name, the other orders in which the sweep could have let a node work.
    """

    graph: Graph
    cost: Cost
    origins: Mapping[str, View]
    names: frozenset[str]
    options: Mapping[str, list[Rearrangement]]

    @cached_property
    def wanted(self) -> Mapping[str, Rearrangement]:
        return wanted_orders(self.graph)

    @classmethod
    def of(cls, graph: Graph) -> "Rewrite":
        computed = [tensor for tensor in graph.tensors.values() if tensor.data is None]
        origins = {
            tensor.name: View(tensor.name, Rearrangement(tensor.shape)) for tensor in computed
        }
        return cls(graph, cost(graph), origins, frozenset(graph.tensors), {})


def sweep(start: Rewrite, choices: Mapping[str, Rearrangement]) -> Rewrite:
    """`choices` sets the order of some nodes. Every other follows its inputs."""
    return _Sweep(start, choices).run()


class _Sweep:
    def __init__(self, start: Rewrite, choices: Mapping[str, Rearrangement]) -> None:
        self._start, self._choices = start, choices
        self._graph = graph = start.graph
        self._wanted = start.wanted
        self._editor = GraphEditor(replace(graph, nodes=()))
        # Moves are made anew. They may take the node names of the old ones, never a tensor's.
        self._editor.node_names = NameManager(
            node.name for node in graph.nodes if not movable_step(graph, node)
        )
        self._editor.tensor_names = NameManager(start.names)
        self._origins = dict(start.origins)
        self._options: dict[str, list[Rearrangement]] = {}
        self._views: dict[str, View] = {}
        self._made: dict[tuple[str, Step], str] = {}

    def run(self) -> Rewrite:
        looped = loop_steps(self._graph)  # their steps must stay in order
        for name in self._graph.inputs:
            wanted = None if name in looped else self._wanted.get(name)
            if wanted and wanted.steps and not per_axis(self._graph.tensors[name]):
                self._views[name] = View(self._make(View(name, wanted)), wanted.inverse())
        for node in self._graph.nodes:
            if step := movable_step(self._graph, node):
                stored, change = self._view(node.inputs[0])
                self._views[node.outputs[0]] = View(stored, change.then(step))
            elif node.outputs[0] in looped or not (self._by_rule(node) or self._dense(node)):
                self._put(node, [self._make(self._view(name)) for name in node.inputs])
        self._name_outputs()
        self._editor.remove_dead_nodes()
        graph = self._editor.finish()
        names = self._start.names.union(self._editor.tensors)
        return Rewrite(graph, cost(graph), self._origins, names, self._options)

    def _view(self, name: str) -> View:
        return self._views.get(name) or View(name, Rearrangement(self._graph.tensors[name].shape))

    def _make(self, view: View) -> str:
        """A tensor that holds `view`. Readers of the same view share its nodes."""
        name = view.stored
        for step in view.change.shortest().steps:
            if (name, step) not in self._made:
                self._made[name, step] = self._add_step(name, step)
            name = self._made[name, step]
        return name

    def _add_step(self, source: str, step: Step) -> str:
        producer, held = self._editor.producer(source), self._editor.tensors[source]
        origin = self._origins[source]
        layer = producer.sources[0] if producer and producer.sources else origin.stored
        name = f"{layer}_{step.operator}"
        result = add_node(
            self._editor, step.operator, [source], name=name, sources=(), **step.attributes
        )
        self._editor.update_tensor(result, quantization=held.quantization)
        self._origins[result] = View(origin.stored, origin.change.then(step))
        return result

    def _put(self, node: Node, inputs: list[str], change: Rearrangement | None = None) -> None:
        """Add `node`, whose result becomes the old one through `change`."""
        old = self._graph.tensors[node.outputs[0]]
        if change and change.steps:
            name = self._add_tensor(replace(old, shape=change.source))
            self._views[old.name] = View(name, change)
            self._origins[name] = self._origins[old.name].then(change.inverse())
            node = replace(node, outputs=(name,))
        self._editor.put(replace(node, inputs=tuple(inputs)))

    def _add_tensor(self, tensor: Tensor) -> str:
        name = self._editor.tensor_names.claim(tensor.name)
        self._editor.tensors[name] = replace(tensor, name=name)
        return name

    def _by_rule(self, node: Node) -> bool:
        if not (ignores_order(self._graph, node) or follows_axes(self._graph, node)):
            return False
        change, *self._options[node.name] = self._orders(node)
        change = self._choices.get(node.name, change)
        passage = pass_through(Site(self._graph, node, change)) if change.steps else None
        if passage is None:
            return False
        inputs = [
            self._add_tensor(operand)
            if isinstance(operand, Tensor)
            else self._make(self._view(name).then(operand))
            for name, operand in zip(node.inputs, passage.operands, strict=True)
        ]
        self._put(replace(node, attributes=passage.attributes), inputs, change)
        return True

    def _orders(self, node: Node) -> list[Rearrangement]:
        """The changes that could be held back over the node, the likeliest first."""
        shape = self._graph.tensors[node.outputs[0]].shape
        computed = self._graph.computed_inputs(node)
        changes = [self._view(name).change for name in computed]
        ignores = ignores_order(self._graph, node)
        full = [change for change in changes if change.result == shape] if ignores else []
        wanted = self._wanted.get(node.outputs[0], Rearrangement(shape))
        given = [change for change in full or changes if change.steps]
        orders = []
        for change in [*given, Rearrangement(shape), *changes, wanted.inverse()]:
            if len(full) == len(changes):
                orders.append(change)
            elif len(change.result) == len(shape) and (perm := change.last_perm()):
                orders.append(Rearrangement.ending_in(shape, perm))
        return list(dict.fromkeys(orders)) or [Rearrangement(shape)]

    def _dense(self, node: Node) -> bool:
        """Take the input as it is stored, and give the result as it is wanted."""
        if not (traits(node).mixes_last_axis and traits(node).weighted):
            return False
        constants = [self._graph.tensors[name] for name in node.inputs[1:]]
        if any(tensor.data is None for tensor in constants):
            return False
        view = self._view(node.inputs[0])
        shape, weights = view.change.result, constants[0]
        columns = view.change.order_within_rows(shape[-1])
        if columns is not None and not view.change.keeps_order():
            constants[0] = weights.take(np.argsort(columns), axis=1)
            view = View(view.stored, Rearrangement(view.change.source, (Step("reshape", shape),)))

        result = self._graph.tensors[node.outputs[0]]
        wanted, change = self._wanted.get(result.name), None
        if wanted and not wanted.keeps_order() and not per_axis(result):
            rows = wanted.order_within_rows(result.shape[-1])
            if rows is not None:
                constants = [tensor.take(rows) for tensor in constants]
                as_wanted = Rearrangement(result.shape).then(Step("reshape", wanted.result))
                change = as_wanted.then(*wanted.inverse().steps)
        names = [
            new.name if new is self._graph.tensors[old] else self._add_tensor(new)
            for old, new in zip(node.inputs[1:], constants, strict=True)
        ]
        self._put(node, [self._make(view), *names], change)
        return True

    def _name_outputs(self) -> None:
        pending = [name for name in self._graph.outputs if name in self._views]
        made = {name: self._make(self._views[name]) for name in pending}
        renamed: dict[str, str] = {}
        for name, result in made.items():
            if name in self._graph.inputs:
                continue
            result = renamed.get(result, result)
            held, output = self._editor.tensors[result], self._graph.tensors[name]
            if result in self._graph.inputs + self._graph.outputs:
                result = self._add_step(result, Step("reshape", held.shape))
            renamed[result] = name
            self._editor.rename(result, name)
            self._editor.tensors[name] = replace(output, quantization=held.quantization)
