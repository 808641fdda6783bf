"""Remove what no output depends on.

Before: any graph. After: every node leads to an output. Unused inputs stay.
"""

from hwgen.graph import Graph, GraphEditor
from hwgen.passes.pipeline import PASSES


@PASSES.register("remove_dead_nodes")
def remove_dead_nodes(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in reversed(graph.nodes):
        if not any(name in graph.outputs or editor.consumers(name) for name in node.outputs):
            editor.remove(node)
    return editor.finish()
