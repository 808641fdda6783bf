"""Merge limits that follow each other, such as the maximum and minimum that spell ReLU6.

Before: any graph. After: a clip reads another only through a tensor that is quantized or needed
elsewhere.
"""

from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, GraphEditor
from hwgen.ops import traits
from hwgen.passes.pipeline import PASSES


@PASSES.register("merge_clips")
def merge_clips(graph: Graph) -> Graph:
    editor = GraphEditor(graph)
    for node in graph.nodes:
        first = editor.fusable_producer(node.inputs[0]) if traits(node).clamps else None
        if first and traits(first).clamps:
            limits = np.array([-np.inf, np.inf])
            for clip in (first, node):
                limits = np.clip(limits, clip.attributes["low"], clip.attributes["high"])
            low, high = (limit if np.isfinite(limit) else None for limit in limits.tolist())
            editor.fuse(first, node, replace(first, attributes={"low": low, "high": high}))
    return editor.finish()
