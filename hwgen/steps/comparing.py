"""Measures the golden model against the float model that it came from."""

import dataclasses

import numpy as np

from hwgen import quant
from hwgen.backend.accuracy import top1_accuracy
from hwgen.graph import Graph
from hwgen.graph.pixels import with_pixels, without_pixels
from hwgen.quant import comparison
from hwgen.quant.comparison import Comparison
from hwgen.quant.pixels import scored_data
from hwgen.steps.options.reading import data_source
from hwgen.steps.quantizing import quantize_graph
from hwgen.steps.state import with_state_of
from hwgen.support.errors import InputError
from hwgen.support.options import Data, Options
from hwgen.support.progress import Progress

ASK_TO_QUANTIZE = ("calibrate", "default_range", "tighten")


def comparison_settings(settings: Options, data: Data, has_source: bool) -> Options:
    """`settings`, changed so that a float model is quantized on `data` unless they say how."""
    settings["data"] = data_source(data, settings)
    settings["accept_loss"] = True  # a ruined model is what a comparison explains
    if not has_source and not any(key in settings for key in ASK_TO_QUANTIZE):
        settings["calibrate"] = settings["data"]
    return settings


def compare_graphs(
    graph: Graph, source: Graph | None, settings: Options, progress: Progress
) -> Comparison:
    exact = graph if source is None else source
    if quant.is_quantized(exact):
        raise InputError(
            f"{exact.name} is quantized, so it has no float values to compare with. Give the "
            "float model that it came from with --source MODEL."
        )
    if source is not None and not quant.is_quantized(graph):
        raise InputError(
            f"{graph.name} is a float model, so it is its own source. Leave --source out, or "
            "give the quantized model first."
        )
    quantized, _ = quantize_graph(graph, settings, progress)
    plain, steps = without_pixels(exact if source is None else with_state_of(source, quantized))
    comparison.check_same_edges(plain, quantized)
    steps = steps or without_pixels(quantized)[1]
    dataset = scored_data(settings["data"], with_pixels(plain, steps), quantized)
    result, scores = comparison.compare(plain, without_pixels(quantized)[0], dataset, progress)
    if not scores:
        return result
    name = exact.outputs[0]
    before = top1_accuracy({name: scores[0]}, dataset.labels)
    return dataclasses.replace(
        result,
        agreement=float(np.mean(scores[0].argmax(axis=1) == scores[1].argmax(axis=1))),
        float_accuracy=before,
        accuracy=None if before is None else top1_accuracy({name: scores[1]}, dataset.labels),
    )
