"""Compute the magnitude of two parts, as after a Fourier transform, without their squares.

Before: constants are folded. After: `sqrt(a² + b²)` is `larger * sqrt(1 + (smaller / larger)²)`,
if none of its tensors is quantized. A square needs twice the bits, or quiet values round to zero.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from hwgen.graph import Graph, GraphEditor, Node
from hwgen.graph.graph import merged_sources
from hwgen.ops.builder import add_node
from hwgen.passes.pipeline import PASSES


@PASSES.register("avoid_squares")
def avoid_squares(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for root in graph.nodes:
        total = editor.fusable_producer(root.inputs[0]) if root.operator == "sqrt" else None
        if not total or total.operator != "add" or len(set(total.inputs)) < 2:
            continue
        found = (editor.fusable_producer(name) for name in total.inputs)
        squares = [node for node in found if node and _is_square(graph, node)]
        ends = [graph.tensors[name] for name in (*(n.inputs[0] for n in squares), root.outputs[0])]
        if len(squares) == 2 and not any(tensor.quantization for tensor in ends):
            _rewrite(editor, squares, total, root)
    return editor.finish()


def _is_square(graph: Graph, node: Node) -> bool:
    if node.operator == "mul":
        return len(set(node.inputs)) == 1
    if node.operator != "pow" or node.attributes.get("swapped"):
        return False
    base, exponent = (graph.tensors[name] for name in node.inputs)
    is_two = exponent.data is not None and bool((exponent.real_data == 2).all())
    return is_two and base.shape == graph.tensors[node.outputs[0]].shape


def _rewrite(editor: GraphEditor, squares: list[Node], total: Node, root: Node) -> None:
    sources = merged_sources(*squares, total, root)
    add = partial(add_node, editor, sources=sources)
    result = editor.tensors[root.outputs[0]]

    def number(value: float) -> str:
        data = np.full((1,) * len(result.shape), value, np.float32)
        return editor.add_constant(f"{root.name}.constant", data)

    for node in (*squares, total):
        editor.remove(node)
    sizes = [add("abs", node.inputs[:1], name=f"{root.name}.size") for node in squares]
    smaller, larger = (add(pick, sizes, name=f"{root.name}.{pick}") for pick in ("min", "max"))
    tiny = float(np.finfo(np.float32).tiny)
    divisor = add("clip", [larger], name=f"{root.name}.divisor", low=tiny, high=None)
    ratio = add("div", [smaller, divisor], name=f"{root.name}.ratio")
    square = add("pow", [ratio, number(2)], name=f"{root.name}.square")
    raised = add("add", [square, number(1)], name=f"{root.name}.sum")
    factor = add("sqrt", [raised], name=f"{root.name}.factor")
    editor.put(replace(root, operator="mul", inputs=(larger, factor), sources=sources))
