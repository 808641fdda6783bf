"""The first steps of every command: from options to a graph, its data and its quantized form."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hwgen import quant
from hwgen.config import (
    Data,
    FilePath,
    Options,
    preprocessing,
    quantization_recipe,
)
from hwgen.data import Dataset, load_dataset
from hwgen.data.loading import first_sample
from hwgen.errors import InputError
from hwgen.frontends import load_model
from hwgen.graph import Graph
from hwgen.graph.cut import cut_graph
from hwgen.graph.pixels import with_pixels, without_pixels
from hwgen.passes import prepare
from hwgen.passes.pipeline import run_passes
from hwgen.progress import Progress
from hwgen.quant.pixels import calibration_data
from hwgen.report.outputs import check_destination

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "FilePath | torch.nn.Module | Graph"

_log = logging.getLogger(__name__)


def check_model_destination(output: FilePath | None, settings: Options) -> None:
    if output is not None and Path(output).suffix.lower() != ".hwg":
        raise InputError(
            f"Name the quantized model FILE.hwg, not {output}: hwgen opens it by that."
        )
    check_destination(output, [settings.get("calibrate"), settings.get("data")])


def prepared_graph(model: Model, settings: Options, progress: Progress) -> Graph:
    graph = run_passes(_read(model, settings, progress), settings.get("passes") or ())
    steps = preprocessing(settings, graph)
    return with_pixels(without_pixels(graph)[0], steps) if steps else graph


def _read(model: Model, settings: Options, progress: Progress) -> Graph:
    outputs = settings.get("outputs") or ()
    if isinstance(model, Graph):
        return cut_graph(model, outputs)
    progress("Reading the model", 0, 0)
    if isinstance(model, str | os.PathLike):
        return prepare(load_model(Path(model), outputs=outputs))
    return prepare(load_model(model, _example_input(settings), outputs))


def _example_input(settings: Options) -> Any:
    """A PyTorch module has no input shape of its own, but any sample at hand shows it."""
    if settings.get("example_input") is not None:
        return settings["example_input"]
    for source in (settings.get("calibrate"), settings.get("data")):
        if source is not None and (first := first_sample(source)) is not None:
            return first.astype(np.float32)
    return None


def dataset_for(source: Data, graph: Graph) -> Dataset:
    return load_dataset(source, [graph.tensors[name] for name in graph.inputs])


def quantize_graph(
    graph: Graph, settings: Options, progress: Progress
) -> tuple[Graph, Dataset | None]:
    """The quantized graph, and the calibration data if there is any that it takes as input."""
    calibration = samples = None
    if "calibrate" in settings:
        calibration, samples = calibration_data(settings["calibrate"], graph)
    graph, steps = without_pixels(graph)
    recipe = quantization_recipe(settings)
    quantized = quant.quantize(graph, calibration, recipe, progress)
    unused: list[str] = [
        key for key in ("calibrate", "target", "calibrator", "repairs") if key in settings
    ]
    unused += ["the widths given"] if recipe.widths != quant.Widths() else []
    if unused and quantized is graph:
        _log.warning(
            "The model is already quantized, so its scales do not follow %s.", " or ".join(unused)
        )
    return with_pixels(quantized, steps), samples
