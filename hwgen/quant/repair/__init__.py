"""Wins back accuracy without training. docs/accuracy.md describes the repairs."""

from collections.abc import Collection

from hwgen.data import Dataset
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.progress import Progress, no_progress
from hwgen.quant.recipe import Recipe
from hwgen.quant.repair.equalization import equalize
from hwgen.quant.repair.layers import repair_layers, with_biases
from hwgen.quant.targets import load_target
from hwgen.toml_file import unknown_key

__all__ = ["REPAIRS", "equalize", "repair_float", "repair_quantized"]

REPAIRS = ("equalize", "rounding", "bias")
_NEED_DATA = {"rounding", "bias"}


def repair_float(graph: Graph, calibration: Dataset | None, recipe: Recipe) -> Graph:
    """A float graph with the same outputs, which the later stages take in place of `graph`."""
    repairs = _chosen(recipe, calibration)
    graph = equalize(graph) if "equalize" in repairs else graph
    return with_biases(graph) if "bias" in repairs else graph


def repair_quantized(
    original: Graph,
    quantized: Graph,
    calibration: Dataset | None,
    recipe: Recipe,
    progress: Progress = no_progress,
) -> Graph:
    """`quantized`, which `assign` made of `original`, with better weights and biases."""
    repairs = _chosen(recipe, calibration)
    if calibration is None or _NEED_DATA.isdisjoint(repairs):
        return quantized
    switches = {name: name in repairs for name in _NEED_DATA}
    return repair_layers(original, quantized, calibration, recipe, progress, **switches)


def _chosen(recipe: Recipe, calibration: Dataset | None) -> Collection[str]:
    if recipe.repairs is None:
        # With a scale per channel, weights have nothing to gain from equal ranges.
        one_scale = load_target(recipe.target).weights.granularity == "tensor"
        return [*(["equalize"] if one_scale else []), *([] if calibration is None else _NEED_DATA)]
    for name in recipe.repairs:
        if name not in REPAIRS:
            raise InputError(unknown_key(name, [*REPAIRS, "none"], "repair"))
        if calibration is None and name in _NEED_DATA:
            raise InputError(f"The repair {name!r} needs data. Give it with --calibrate DATA.npz.")
    return recipe.repairs
