"""Remove what no output depends on.

Before: any graph. After: every node leads to an output. Unused inputs stay.
"""

from hwgen.graph import Graph, GraphEditor
from hwgen.passes.pipeline import PASSES


@PASSES.register("remove_dead_nodes")
def remove_dead_nodes(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    editor.remove_dead_nodes()
    return editor.finish()
