"""Move transposes and reshapes until they cancel, vanish into weights or reach the graph's edge.

Frontends wrap each channels-last operator in two transposes. This pass holds every rearrangement
back: a tensor is known as a view of a stored one. Nodes that do not mind the order work on the
stored tensor, dense layers reorder their weights, and only what is left is made into nodes.

Before: no dead nodes, and constants are folded. After: values change their order only next to a
graph input or output, or where the model itself reorders them between two layers that mind.
A rearrangement that rounds to a new grid stays where it is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwgen.graph import Graph, GraphEditor, NameManager, Node, Tensor
from hwgen.ops import OPERATORS, traits
from hwgen.ops.builder import add_node
from hwgen.passes.orders import ignores_order, movable_step, per_axis, wanted_orders
from hwgen.passes.pipeline import PASSES
from hwgen.passes.rearrangement import Rearrangement, Step, step_of


@PASSES.register("channels_last")
def channels_last(graph: Graph) -> Graph:
    # Where no order suits every reader, a rewrite only trades one transpose for another.
    while _cost(rewritten := _Rewriter(graph).run()) < _cost(graph):
        graph = rewritten
    return graph


def _cost(graph: Graph) -> tuple[int, int, int]:
    """Inner transposes; all rearrangements; those that part an elementwise node from a layer."""
    moves = [node for node in graph.nodes if step_of(node)]
    at_input: set[str] = set(graph.inputs)
    for node in moves:
        if node.inputs[0] in at_input:
            at_input.add(node.outputs[0])
    at_output: set[Node] = set()
    for node in reversed(moves):
        if at_output.issuperset(graph.consumers[node.outputs[0]]):
            at_output.add(node)
    inner = [node for node in moves if node not in at_output and node.outputs[0] not in at_input]
    readers = [reader for node in inner for reader in graph.consumers[node.outputs[0]]]
    return (
        sum(node.operator == "transpose" for node in inner),
        len(moves),
        sum(traits(reader).elementwise for reader in readers),
    )


class _View(NamedTuple):
    """A tensor of the old graph: `change` applied to `stored`, a tensor of the new one."""

    stored: str
    change: Rearrangement


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._wanted = wanted_orders(graph)
        self._editor = GraphEditor(replace(graph, nodes=()))
        # Rearrangements are made anew, and may take the names of the old ones.
        moved = {node for node in graph.nodes if movable_step(graph, node)}
        freed = {node.outputs[0] for node in moved}.difference(graph.outputs)
        self._editor.node_names = NameManager(node.name for node in set(graph.nodes) - moved)
        self._editor.tensor_names = NameManager(graph.tensors.keys() - freed)
        self._views: dict[str, _View] = {}
        self._made: dict[tuple[str, Step], str] = {}

    def run(self) -> Graph:
        for name in self._graph.inputs:
            wanted = self._wanted.get(name)
            if wanted and wanted.steps and not per_axis(self._graph.tensors[name]):
                self._views[name] = _View(self._make(_View(name, wanted)), wanted.inverse())
        for node in self._graph.nodes:
            if step := movable_step(self._graph, node):
                stored, change = self._view(node.inputs[0])
                self._views[node.outputs[0]] = _View(stored, change.then(step))
            elif not (self._elementwise(node) or self._along_axes(node) or self._dense(node)):
                self._put(node, [self._make(self._view(name)) for name in node.inputs])
        self._name_outputs()
        return self._editor.finish()

    def _view(self, name: str) -> _View:
        return self._views.get(name) or _View(name, Rearrangement(self._graph.tensors[name].shape))

    def _make(self, view: _View) -> str:
        """A tensor that holds `view`. Readers of the same view share its nodes."""
        name = view.stored
        for step in view.change.shortest().steps:
            if (name, step) not in self._made:
                self._made[name, step] = self._add_step(name, step)
            name = self._made[name, step]
        return name

    def _add_step(self, source: str, step: Step) -> str:
        producer = self._editor.producer(source)
        layer = producer.sources[0] if producer and producer.sources else source
        name = f"{layer}_{step.operator}"
        result = add_node(
            self._editor, step.operator, [source], name=name, sources=(), **step.attributes
        )
        self._editor.update_tensor(result, quantization=self._editor.tensors[source].quantization)
        return result

    def _put(self, node: Node, inputs: list[str], change: Rearrangement | None = None) -> None:
        """Add `node`, whose result becomes the old one through `change`."""
        old = self._graph.tensors[node.outputs[0]]
        if change and change.steps:
            name = old.name
            if name in self._graph.outputs:
                name = self._editor.tensor_names.claim(node.name)
            self._editor.tensors[name] = replace(old, name=name, shape=change.source)
            self._views[old.name] = _View(name, change)
            node = replace(node, outputs=(name,))
        self._editor.put(replace(node, inputs=tuple(inputs)))

    def _elementwise(self, node: Node) -> bool:
        if not ignores_order(self._graph, node):
            return False
        shape = self._graph.tensors[node.outputs[0]].shape
        tensors = [self._graph.tensors[name] for name in node.inputs]
        changes = [self._view(tensor.name).change for tensor in tensors if tensor.data is None]
        full = [change for change in changes if change.result == shape]
        if not full:
            return False
        change = next((change for change in full if change.steps), full[0])
        if not change.steps:
            return False
        # A smaller activation broadcasts along whole axes, which only a transpose keeps apart.
        if len(full) < len(changes) and (
            change.perm is None or any(len(other.result) != len(shape) for other in changes)
        ):
            return False
        inputs = []
        for tensor in tensors:
            if tensor.data is None:
                stored, own = self._view(tensor.name)
                inputs.append(self._make(_View(stored, own.then(*change.inverse().steps))))
            else:
                inputs.append(self._like(tensor, change.undo_on_operand(tensor.data)))
        self._put(node, inputs, change)
        return True

    def _along_axes(self, node: Node) -> bool:
        facts = traits(node)
        if not (facts.axis_attributes or facts.per_axis_attributes):
            return False
        tensors = [self._graph.tensors[name] for name in node.inputs]
        if len(tensors) > 1 and (not facts.copies or any(map(per_axis, tensors))):
            return False
        views = [self._view(name) for name in node.inputs]
        change = next((v.change for v in views if v.change.steps and v.change.perm), None)
        if change is None or per_axis(self._graph.tensors[node.outputs[0]]):
            return False
        perm, back = change.steps[0].argument, change.inverse().steps
        attributes = dict(node.attributes)
        for key in facts.axis_attributes:
            axes = attributes[key]
            is_one = isinstance(axes, int)
            attributes[key] = perm[axes] if is_one else tuple(sorted(perm[axis] for axis in axes))
        for key in facts.per_axis_attributes:
            attributes[key] = tuple(attributes[key][axis] for axis in np.argsort(perm))
        inputs = [self._make(_View(stored, own.then(*back))) for stored, own in views]
        shapes = [self._editor.tensors[name].shape for name in inputs]
        shape = OPERATORS[node.operator].shape(shapes, attributes)
        self._put(replace(node, attributes=attributes), inputs, replace(change, source=shape))
        return True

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
            constants[0] = _take(weights, np.argsort(columns), axis=1)
            view = _View(view.stored, Rearrangement(view.change.source, (Step("reshape", shape),)))

        result = self._graph.tensors[node.outputs[0]]
        wanted, change = self._wanted.get(result.name), None
        if wanted and not wanted.keeps_order() and not per_axis(result):
            rows = wanted.order_within_rows(result.shape[-1])
            if rows is not None:
                constants = [_take(tensor, rows, axis=0) for tensor in constants]
                as_wanted = Rearrangement(result.shape).then(Step("reshape", wanted.result))
                change = as_wanted.then(*wanted.inverse().steps)
        names = [
            new.name if new is self._graph.tensors[old] else self._like(new, new.data)
            for old, new in zip(node.inputs[1:], constants, strict=True)
        ]
        self._put(node, [self._make(view), *names], change)
        return True

    def _like(self, constant: Tensor, data: np.ndarray | None) -> str:
        assert data is not None
        name = self._editor.tensor_names.claim(constant.name)
        self._editor.tensors[name] = replace(constant, name=name, shape=data.shape, data=data)
        return name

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


def _take(constant: Tensor, order: np.ndarray, axis: int) -> Tensor:
    """`constant` reordered along `axis`, together with the scales that run along it."""
    assert constant.data is not None
    grid = constant.quantization
    if grid is not None and grid.axis == axis:
        grid = replace(grid, scale=grid.scale[order], zero_point=grid.zero_point[order])
    return replace(constant, data=constant.data.take(order, axis), quantization=grid)
