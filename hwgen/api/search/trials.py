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
from hwgen.graph.state import user_outputs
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
        """The tensors whose errors count: the outputs, but a classifier's before any softmax.

        A softmax hides the error of every sample but the closest calls.
        """
        graph, (first, *others) = self.graph, user_outputs(self.graph)
        name = first
        while (node := graph.producers.get(name)) and traits(node).rearranges:
            name = node.inputs[0]
        is_softmax = class_count(graph) and node and traits(node).normalizes
        return (node.inputs[0] if node and is_softmax else first, *others)


def score(problem: Problem, layers: Layers) -> dict[str, Any]:
    """What these widths lose in the golden model, and the size of their design."""
    models = [problem.quantized(layers, fold) for fold in problem.folds]
    design = map_design(lower(models[0]), problem.goal, models[0])
    summary = summarize_types(models[0])
    outputs, classes = user_outputs(problem.graph), class_count(problem.graph)
    first, likenesses, batches = outputs[0], defaultdict[str, Likeness](Likeness), []
    for model, fold in zip(models, problem.folds, strict=True):
        probe = Probe(model)
        pairs = zip(problem.watched, outputs, strict=True)
        names = [name if name in probe.visible else output for name, output in pairs]
        for _, exact in Pairing(problem.graph, model, ()).float_values(fold.scored):
            rounded = probe.read(exact, {first, *names})
            for name in names:
                likenesses[name].add(exact[name], rounded[name])
            if classes:
                sides = (side[name] for side in (exact, rounded) for name in (first, names[0]))
                batches.append([values.reshape(-1, classes) for values in sides])
    likeness = min(likenesses.values(), key=lambda each: each.sqnr)
    if classes:
        columns = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        known = [fold.scored.labels for fold in problem.folds if fold.scored.labels is not None]
        labels = np.concatenate(known) if known else None
        drop = classifier_drop(Scores(*columns[:2]), Scores(*columns[2:]), labels)
    else:
        drop = relative_error(likeness)
    unseen = max(
        _unseen_loss(problem.graph, *pair) for pair in zip(models, problem.folds, strict=True)
    )
    multipliers: dict[str, int] = defaultdict(int)
    for stage in design.stages:
        for layer, count in stage.products.items():
            multipliers[layer] += count
    return {
        "drop": max(drop.measured, unseen),
        "expected_drop": max(drop.expected, unseen),
        "sqnr": likeness.sqnr,
        "area": problem.goal.technology.prices.of(design.area),
        "estimate": {key: math.ceil(amount) for key, amount in asdict(design.area).items()},
        "weight_memory": summary.weight_memory,
        "average_weight_bits": summary.average_weight_bits,
        "average_activation_bits": summary.average_activation_bits,
        "multipliers": dict(multipliers),
    }


def _unseen_loss(source: Graph, model: Graph, fold: Fold) -> float:
    """The check against float's worst loss in the outputs that are not known to be class scores.

    A regressor's largest value can stay the largest, and a small channel adds little to an RMS.
    """
    first, *others = user_outputs(source)
    is_scored = class_count(source) and fold.scored.labels is not None
    if is_scored and not others:
        return -math.inf
    outputs = Reference(source, fold.scored).figures(model, golden_probe(model))
    if is_scored or (class_count(source) and outputs[first].agreement is not None):
        del outputs[first]
    return max((figures.loss for figures in outputs.values()), default=-math.inf)


def own_damage(problem: Problem, layers: Layers) -> dict[str, Any]:
    """By rounded tensor, the sum of the watched tensors' shares of noise from its layer alone."""
    fold = problem.folds[0]
    model = problem.quantized(layers, fold)
    rounded = [name for name, tensor in model.tensors.items() if tensor.quantization]
    pairing, watched = Pairing(problem.graph, model, {*rounded, *model.outputs}), problem.watched
    damage = {layer.tensor: {name: Likeness() for name in watched} for layer in pairing.layers}
    for _, exact in pairing.float_values(fold.scored.head(_SENSITIVITY_SAMPLES)):
        for layer in pairing.layers:
            alone = pairing.alone(layer, exact, watched)
            for name in watched:
                damage[layer.tensor][name].add(exact[name], alone[name])
    return {
        tensor: sum(each.noise / (each.signal or 1) for each in found.values())
        for tensor, found in damage.items()
    }
