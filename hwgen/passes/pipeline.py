"""The rewrites by name, and the order in which they run."""

import logging
from collections.abc import Callable, Iterable

from hwgen.graph import Graph
from hwgen.graph.collector import collector_paused
from hwgen.passes.registry import Part
from hwgen.support.one_thread import one_thread

_logger = logging.getLogger(__name__)

Pass = Callable[[Graph], Graph]
"""Keeps the meaning of the graph, the names, shapes and types at its edge, and every rounding."""

PASSES: Part[Pass] = Part("pass", "rewrite")

STANDARD_PIPELINE = (
    "remove_dead_nodes",
    "fold_constants",
    "fuse_dilations",
    "hoist_grids",
    "fuse_masks",
    "fuse_attention",
    "fuse_masked_means",
    "fuse_norms",
    "fuse_local_norms",
    "avoid_squares",
    "fuse_functions",
    "channels_last",
    "fuse_pads",
    "fuse_affine",
    "split_gates",
    "advance_clips",
    "merge_clips",
)


@one_thread()
def run_passes(graph: Graph, names: Iterable[str]) -> Graph:
    for name in names:
        before = len(graph.nodes)
        graph = PASSES.require(name)(graph)
        _logger.debug("%s: from %d nodes to %d", name, before, len(graph.nodes))
    return graph


@collector_paused()
def prepare(graph: Graph) -> Graph:
    """Bring a graph into the form that quantization and lowering expect."""
    return run_passes(graph, STANDARD_PIPELINE)
