"""The stages that take a float graph to an annotated one."""

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.quant import verifier
from hwgen.quant.assignment import Ranges, activation_bits, assign
from hwgen.quant.calibration import observe
from hwgen.quant.calibrators import CALIBRATORS
from hwgen.quant.completion import complete
from hwgen.quant.default_statistics import DEFAULT_RANGE, default_statistics
from hwgen.quant.recipe import Recipe
from hwgen.quant.repair import repair_float, repair_quantized, to_widen
from hwgen.quant.repair.widening import with_reasons, with_wide_layers
from hwgen.quant.state import with_state_values, with_wide_state
from hwgen.quant.targets import load_target
from hwgen.support.errors import InputError
from hwgen.support.one_thread import one_thread
from hwgen.support.progress import Progress, no_progress


def is_quantized(graph: Graph) -> bool:
    """Whether activations are annotated. Quantized weights alone make no integer model."""
    return any(t.data is None and t.quantization is not None for t in graph.tensors.values())


@one_thread()
def quantize(
    graph: Graph,
    calibration: Dataset | None,
    recipe: Recipe = Recipe(),
    progress: Progress = no_progress,
) -> Graph:
    """A prepared graph with annotations by `recipe`. One that has some keeps those.

    Nothing here judges the result. Commands use `guard.quantize_checked`, which does.
    """
    target = load_target(recipe.target)
    calibration = with_state_values(graph, calibration)
    if is_quantized(graph):
        return complete(graph, calibration, recipe, progress)
    _check_constants(graph)
    graph, recipe = with_wide_state(graph, recipe)
    graph = repair_float(graph, calibration, recipe)
    seen = ranges(graph, calibration, recipe, progress)
    sensitive = to_widen(graph, seen, calibration, recipe, progress)
    recipe = with_wide_layers(recipe, sensitive)
    quantized = with_reasons(assign(graph, seen, recipe), sensitive)
    quantized = repair_quantized(graph, quantized, calibration, recipe, progress)
    verifier.verify(quantized, target, recipe.widths).require(
        "Choose another target, or other widths for these layers."
    )
    return verifier.with_widths(quantized, recipe.widths)


@one_thread()
def ranges(
    graph: Graph,
    calibration: Dataset | None,
    recipe: Recipe = Recipe(),
    progress: Progress = no_progress,
) -> Ranges:
    """The range of each tensor that is rounded. They serve `assign` at any widths."""
    widths = activation_bits(graph, recipe)
    if recipe.calibrator:
        CALIBRATORS.require(recipe.calibrator)
    if calibration is not None:
        return observe(graph, widths, calibration, progress)
    if recipe.calibrator:
        raise InputError("A calibrator needs data. Give it with --calibrate DATA.npz.")
    stamp = recipe.input_range or DEFAULT_RANGE
    return default_statistics(graph, widths, stamp, tighten=recipe.tighten)


def _check_constants(graph: Graph) -> None:
    for node in graph.nodes:
        for tensor in (graph.tensors[name] for name in node.inputs):
            if tensor.data is not None and not np.isfinite(tensor.data).all():
                raise InputError(
                    f"The constant {tensor.name!r} of layer {node.name!r} holds NaN or infinity. "
                    "Export the model from a checkpoint without them."
                )
