"""Gives channels their own scales where one would lose: at inputs, outputs and concatenations.

Each channel is scaled and shifted to fill one common range, and that is undone where it is read:
in a layer's weights, or on the host. So every activation still has one grid, as targets demand.
"""

import logging
from collections.abc import Sequence

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.graph.state import looped_tensors
from hwgen.ops import node_macs
from hwgen.quant.assignment import activation_bits
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.repair.channels.pairs import pairs_at_ports, with_even_pairs
from hwgen.quant.repair.channels.regions import Region, find_regions
from hwgen.quant.repair.channels.rewrite import rewritten
from hwgen.quant.repair.channels.sizes import channel_ranges, observe
from hwgen.quant.sweep import spread
from hwgen.quant.targets import load_target

_LEAST_SAMPLES = 16
_MACS_FOR_A_FIRST_LOOK = 3e7
_log = logging.getLogger(__name__)


def scale_channels(graph: Graph, data: Dataset, recipe: Recipe) -> Graph:
    """`graph` with the same outputs. Where one scale does well, it is returned as it is."""
    widths, target = recipe.widths, load_target(recipe.target)
    macs = sum(node_macs(graph, node) for node in graph.nodes)
    count = max(_LEAST_SAMPLES, int(_MACS_FOR_A_FIRST_LOOK / max(macs, 1)))
    # Most models need nothing, and a few samples of a large one show that.
    looks = [Dataset(spread(data, count)), data] if count < len(data) else [data]
    pairs = [n for n in pairs_at_ports(graph) if not _has_format(graph, n.outputs, recipe)]
    # A state has one scale for all its channels and steps, so its loop has nothing to gain.
    looped = looped_tensors(graph)
    pairs = [node for node in pairs if node.outputs[0] not in looped]
    graph = with_even_pairs(graph, pairs, looks, target.power_of_two)
    regions = [r for r in find_regions(graph, widths) if not _has_format(graph, r.names, recipe)]
    for samples in looks:
        seen = observe(graph, (name for region in regions for name in region.sources), samples)
        with np.errstate(all="ignore"):
            found = {region: channel_ranges(region, seen) for region in regions}
        regions = [region for region in regions if found[region]]
        if not regions:
            return graph
    for region in regions:
        ranges, current = found[region], Region(graph, region.names, region.results, widths)
        assert ranges is not None
        # The width follows from what reads the new tensors, so a first rewrite must show it.
        trial, name = rewritten(graph, current, ranges, target, target.activations.bits)
        if (bits := activation_bits(trial, recipe)[name]) > 1:
            ports = [n for n in region.names if n in (*graph.inputs, *graph.outputs)]
            _log.info("Giving the channels of %r their own scales", (ports or region.names)[-1])
            graph = rewritten(graph, current, ranges, target, bits)[0]
    return graph


def _has_format(graph: Graph, names: Sequence[str], recipe: Recipe) -> bool:
    """Fraction bits are the user's own choice of a scale."""
    widths = recipe.widths
    rules = [
        widths.of(graph.producers[name])
        if name in graph.producers
        else widths.layers.get(name, Bits()).over(widths.default)
        for name in names
    ]
    return any(bits.activation_fraction_bits is not None for bits in rules)
