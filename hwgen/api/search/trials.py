"""The measurements that a search makes. Each is a pure function of picklable arguments."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hwgen.api.search.drop import Scores, classifier_drop, relative_error
from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.mapping.goal import Goal
from hwgen.ops import traits
from hwgen.quant import Bits, Recipe, quantize
from hwgen.quant.comparison import Likeness, Pairing, class_count
from hwgen.quant.fidelity import Reference, golden_probe
from hwgen.quant.loss import POOR, RUINED
from hwgen.quant.probe import Probe
from hwgen.quant.repair import chosen_repairs
from hwgen.quant.summary import summarize_types
from hwgen.steps.architecture import map_design

Layers = Mapping[str, Mapping[str, Any]]
"""`weight_bits`, `weight_format` and `activation_bits` by layer name, as in a configuration."""

_SENSITIVITY_SAMPLES = 128


@dataclass(frozen=True)
class Fold:
    """A model is calibrated on some samples and scored on others."""

    calibration: Dataset
    scored: Dataset


@dataclass(frozen=True, kw_only=True)
class Problem:
    """`graph` is the float model, and `recipe` holds all that the search does not change."""

    graph: Graph
    recipe: Recipe
    goal: Goal
    folds: tuple[Fold, ...]

    def quantized(self, layers: Layers, fold: Fold) -> Graph:
        return quantize(self.graph, fold.calibration, self._recipe(layers))

    def options_to_keep(self, layers: Layers, fold: Fold) -> dict[str, Any]:
        """What stops a later command from repairing or refusing a loss that the search allowed."""
        quantized = self.quantized(layers, fold)
        outputs = Reference(self.graph, fold.calibration).figures(
            quantized, golden_probe(quantized)
        )
        if (loss := max(figures.loss for figures in outputs.values())) <= POOR:
            return {}
        repairs = [*chosen_repairs(self.graph, self._recipe(layers), fold.calibration)] or ["none"]
        return {"repairs": repairs} | ({"accept_loss": True} if loss > RUINED else {})

    def _recipe(self, layers: Layers) -> Recipe:
        widths = self.recipe.widths
        rules = dict(widths.layers)
        for name, bits in layers.items():
            rules[name] = Bits(**bits).over(rules.get(name, Bits()))
        return replace(self.recipe, widths=replace(widths, layers=rules))

    @property
    def watched(self) -> tuple[str, ...]:
        """The tensors whose errors count: a classifier's scores before any softmax, or all outputs.

        A softmax hides the error of every sample but the closest calls.
        """
        graph = self.graph
        if not class_count(graph):
            return graph.outputs
        name = graph.outputs[0]
        while (node := graph.producers.get(name)) and traits(node).rearranges:
            name = node.inputs[0]
        return (node.inputs[0] if node and traits(node).normalizes else graph.outputs[0],)


def score(problem: Problem, layers: Layers) -> dict[str, Any]:
    """What these widths lose in the golden model, and the size of their design."""
    models = [problem.quantized(layers, fold) for fold in problem.folds]
    design = map_design(lower(models[0]), problem.goal, models[0])
    summary = summarize_types(models[0])
    first, classes = problem.graph.outputs[0], class_count(problem.graph)
    likeness, batches = Likeness(), []
    for model, fold in zip(models, problem.folds, strict=True):
        probe = Probe(model)
        names = [name for name in problem.watched if name in probe.visible] or [first]
        for _, exact in Pairing(problem.graph, model, ()).float_values(fold.scored):
            rounded = probe.read(exact, {first, *names})
            for name in names:
                likeness.add(exact[name], rounded[name])
            if classes:
                sides = (side[name] for side in (exact, rounded) for name in (first, names[0]))
                batches.append([values.reshape(-1, classes) for values in sides])
    if classes:
        columns = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        known = [fold.scored.labels for fold in problem.folds if fold.scored.labels is not None]
        labels = np.concatenate(known) if known else None
        drop = classifier_drop(Scores(*columns[:2]), Scores(*columns[2:]), labels)
    else:
        drop = relative_error(likeness)
    multipliers: dict[str, int] = defaultdict(int)
    for stage in design.stages:
        for layer, count in stage.products.items():
            multipliers[layer] += count
    return {
        "drop": drop.measured,
        "expected_drop": drop.expected,
        "sqnr": likeness.sqnr,
        "area": problem.goal.technology.prices.of(design.area),
        "estimate": {key: math.ceil(amount) for key, amount in asdict(design.area).items()},
        "weight_memory": summary.weight_memory,
        "average_weight_bits": summary.average_weight_bits,
        "average_activation_bits": summary.average_activation_bits,
        "multipliers": dict(multipliers),
    }


def own_damage(problem: Problem, layers: Layers) -> dict[str, Any]:
    """By rounded tensor, the error energy in the watched tensors that its layer causes alone."""
    fold = problem.folds[0]
    model = problem.quantized(layers, fold)
    rounded = [name for name, tensor in model.tensors.items() if tensor.quantization]
    pairing, watched = Pairing(problem.graph, model, {*rounded, *model.outputs}), problem.watched
    damage = {layer.tensor: Likeness() for layer in pairing.layers}
    for _, exact in pairing.float_values(fold.scored.head(_SENSITIVITY_SAMPLES)):
        for layer in pairing.layers:
            alone = pairing.alone(layer, exact, watched)
            for name in watched:
                damage[layer.tensor].add(exact[name], alone[name])
    return {name: likeness.noise for name, likeness in damage.items()}
