"""Wins back accuracy without training. docs/quantization.md describes the repairs."""

from collections.abc import Collection

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.graph.state import carries_state
from hwgen.ops import traits
from hwgen.quant.assignment import Ranges
from hwgen.quant.recipe import Recipe
from hwgen.quant.repair.channels import scale_channels
from hwgen.quant.repair.equalization import equalize
from hwgen.quant.repair.layers import repair_layers, with_biases
from hwgen.quant.repair.smoothing import smooth
from hwgen.quant.repair.widening import Sensitivity, too_sensitive
from hwgen.quant.targets import load_target
from hwgen.support.errors import InputError
from hwgen.support.progress import Progress, no_progress
from hwgen.support.toml_file import unknown_key

__all__ = ["REPAIRS", "chosen_repairs", "equalize", "repair_float", "repair_quantized", "to_widen"]

REPAIRS = ("equalize", "channels", "smooth", "widen", "rounding", "bias")
_OF_LAYERS = {"rounding", "bias"}
_NEED_DATA = {"channels", "smooth", "widen", *_OF_LAYERS}


def repair_float(graph: Graph, calibration: Dataset | None, recipe: Recipe) -> Graph:
    """A float graph with the same outputs, which the later stages take in place of `graph`."""
    repairs = chosen_repairs(graph, recipe, calibration)
    graph = equalize(graph) if "equalize" in repairs else graph
    if calibration is not None and "channels" in repairs:
        graph = scale_channels(graph, calibration, recipe)
    if calibration is not None and "smooth" in repairs:
        graph = smooth(graph, calibration)
    return with_biases(graph) if "bias" in repairs else graph


def to_widen(
    graph: Graph, ranges: Ranges, calibration: Dataset | None, recipe: Recipe, progress: Progress
) -> list[Sensitivity]:
    """The activations of the float `graph` that get 16 bits."""
    if calibration is None or "widen" not in chosen_repairs(graph, recipe, calibration):
        return []
    return too_sensitive(graph, ranges, calibration, recipe, progress)


def repair_quantized(
    original: Graph,
    quantized: Graph,
    calibration: Dataset | None,
    recipe: Recipe,
    progress: Progress = no_progress,
) -> Graph:
    """`quantized`, which `assign` made of `original`, with better weights and biases."""
    repairs = chosen_repairs(original, recipe, calibration)
    if calibration is None or _OF_LAYERS.isdisjoint(repairs):
        return quantized
    switches = {name: name in repairs for name in _OF_LAYERS}
    return repair_layers(original, quantized, calibration, recipe, progress, **switches)


def chosen_repairs(graph: Graph, recipe: Recipe, calibration: Dataset | None) -> Collection[str]:
    """The repairs that the recipe names, or else the usual ones for this model."""
    if recipe.repairs is None:
        # With a scale per channel, weights have nothing to gain from equal ranges.
        one_scale = load_target(recipe.target).weights.granularity == "tensor"
        attends = any(traits(node).contracts for node in graph.nodes)
        usual = {
            "equalize": one_scale,
            "smooth": attends,
            "widen": (attends or carries_state(graph))
            and recipe.widths.default.activation_bits is None
            and not recipe.widths.default.activations,
        }
        possible = (name for name in REPAIRS if calibration is not None or name not in _NEED_DATA)
        return [name for name in possible if usual.get(name, True)]
    for name in recipe.repairs:
        if name not in REPAIRS:
            raise InputError(unknown_key(name, [*REPAIRS, "none"], "repair"))
        if calibration is None and name in _NEED_DATA:
            raise InputError(f"The repair {name!r} needs data. Give it with --calibrate DATA.npz.")
    return recipe.repairs
