"""The stages that take a float graph to an annotated one."""

import numpy as np

from hwgen.data import Dataset
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.progress import Progress, no_progress
from hwgen.quant.assignment import Ranges, activation_bits, assign
from hwgen.quant.calibration import min_max
from hwgen.quant.completion import complete
from hwgen.quant.recipe import Recipe
from hwgen.quant.targets import load_target


def is_quantized(graph: Graph) -> bool:
    """Whether activations are annotated. Quantized weights alone make no integer model."""
    return any(t.data is None and t.quantization is not None for t in graph.tensors.values())


def quantize(
    graph: Graph,
    calibration: Dataset | None,
    recipe: Recipe = Recipe(),
    progress: Progress = no_progress,
) -> Graph:
    """A prepared graph with annotations by `recipe`. One that has some keeps those."""
    target = load_target(recipe.target)
    if is_quantized(graph):
        return complete(graph, calibration, target, progress)
    _check_constants(graph)
    return assign(graph, ranges(graph, calibration, recipe, progress), recipe)


def ranges(
    graph: Graph,
    calibration: Dataset | None,
    recipe: Recipe = Recipe(),
    progress: Progress = no_progress,
) -> Ranges:
    """The range of each tensor that is rounded. They serve `assign` at any widths."""
    widths = activation_bits(graph, recipe)
    if calibration is None:
        raise InputError(
            f"{graph.name} is a float model, and its scales come from sample inputs. "
            "Give about a hundred typical ones with --calibrate DATA.npz."
        )
    return min_max(graph, widths, calibration, progress)


def _check_constants(graph: Graph) -> None:
    for node in graph.nodes:
        for tensor in (graph.tensors[name] for name in node.inputs):
            if tensor.data is not None and not np.isfinite(tensor.data).all():
                raise InputError(
                    f"The constant {tensor.name!r} of layer {node.name!r} holds NaN or infinity. "
                    "Export the model from a checkpoint without them."
                )
