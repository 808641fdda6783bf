"""Gives 16 bits to the activations whose rounding disturbs the outputs most."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph, Tensor
from hwgen.ops import node_macs, traits
from hwgen.ops.evaluate import evaluate
from hwgen.ops.plain import plain_tensors
from hwgen.quant.assignment import Ranges, assign
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.repair.disturbance import Disturbances
from hwgen.quant.solver import solve
from hwgen.quant.sweep import samples_that_fit, spread
from hwgen.quant.targets import load_target
from hwgen.support.progress import Progress
from hwgen.support.wording import counted

WIDE_BITS = 16
_TOLERATED_DB = 30
"""How far below the outputs' power the noise of all the narrow activations must stay."""

_SAMPLES = (4, 32)
_MACS_PER_TRIAL = 2e9
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sensitivity:
    """Rounding only `tensor`, the result of `layer`, adds this share of `noise` to the outputs."""

    layer: str
    tensor: str
    noise: float

    def __str__(self) -> str:
        return (
            f"The repair 'widen' chose {WIDE_BITS} bits: at the target's width, its rounding "
            f"alone leaves the outputs an SQNR of {-10 * math.log10(self.noise):.1f} dB."
        )


def too_sensitive(
    graph: Graph, ranges: Ranges, data: Dataset, recipe: Recipe, progress: Progress
) -> list[Sensitivity]:
    """The fewest roundings of the float `graph` without which the rest are tolerable."""
    rule = load_target(recipe.target).activations
    width = recipe.widths.default.activation_bits or rule.bits
    if recipe.widths.default.activations or not width < WIDE_BITS <= rule.most_bits:
        return []
    found = sorted(_sensitivities(graph, ranges, data, recipe, progress), key=lambda s: s.noise)
    total = np.cumsum([each.noise for each in found])
    worst = found[np.searchsorted(total, 10 ** (-_TOLERATED_DB / 10), "right") :]
    if worst:
        _log.info("Widening %s of %d to 16 bits", counted(len(worst), "activation"), len(found))
    return worst


def with_wide_layers(recipe: Recipe, chosen: list[Sensitivity]) -> Recipe:
    layers = dict(recipe.widths.layers)
    for each in chosen:
        layers[each.layer] = Bits(activation_bits=WIDE_BITS).over(layers.get(each.layer, Bits()))
    return replace(recipe, widths=replace(recipe.widths, layers=layers))


def with_reasons(quantized: Graph, chosen: list[Sensitivity]) -> Graph:
    reasons = dict(quantized.metadata["reasons"])
    reasons |= {each.tensor: (*reasons.get(each.tensor, ()), str(each)) for each in chosen}
    return replace(quantized, metadata={**quantized.metadata, "reasons": reasons})


def _sensitivities(
    graph: Graph, ranges: Ranges, data: Dataset, recipe: Recipe, progress: Progress
) -> list[Sensitivity]:
    """One for each grid whose width is not the user's choice."""
    narrow = assign(graph, ranges, recipe).tensors
    groups = dict.fromkeys(solve(graph, load_target(recipe.target), recipe.widths).groups.values())
    macs = sum(node_macs(graph, node) for node in graph.nodes)
    count = min(int(np.clip(_MACS_PER_TRIAL / max(macs, 1), *_SAMPLES)), samples_that_fit(graph))
    computed = [name for name, tensor in graph.tensors.items() if tensor.data is None]
    found = []
    with np.errstate(all="ignore"):
        exact = evaluate(graph, spread(data, count), computed)
        disturbances = Disturbances(graph, exact, _scores(graph))
        for done, group in enumerate(reversed(groups)):
            progress("Measuring sensitivity", done, len(groups))
            rounded = {name: narrow[name] for name in group.members if name in graph.tensors}
            is_set = group.wish.activation_bits or group.wish.activations
            if not rounded or is_set or isinstance(group.fixed_by, Tensor):
                continue
            first = next(iter(rounded))
            layer = graph.producers[first].name if first in graph.producers else first
            found.append(Sensitivity(layer, first, disturbances.noise(rounded)))
    return found[::-1]


def _scores(graph: Graph) -> set[str]:
    """The outputs, with an index or a boolean standing for the numbers that decide it.

    A few scores of a confident classifier hide the noise that would turn a close call, so the
    last norm counts too.
    """
    norms = [n for n in graph.nodes if traits(n).normalizes and not traits(n).curved]
    widest = max((graph.tensors[node.outputs[0]].shape for node in norms), key=math.prod, default=0)
    last = [node.outputs[0] for node in norms if graph.tensors[node.outputs[0]].shape == widest]
    plain, names = plain_tensors(graph), set(last[-1:])
    for name in graph.outputs:
        while name in plain and name in graph.producers:
            name = graph.producers[name].inputs[0]
        names.add(name)
    return names
