"""The commands as functions. docs/python-api.md describes them.

Each raises `InputError` for input that it cannot use exactly, and `CheckError` for a failed check.
"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hwgen import quant
from hwgen.api.pipelines import prepared_graph, unquantized_graph
from hwgen.backend.accuracy import top1_accuracy
from hwgen.backend.flow.errors import DesignChanged
from hwgen.backend.flow.results import design_digest
from hwgen.backend.results import BuildResult, Report, RunResult, Simulation
from hwgen.data import Dataset, sample_shape
from hwgen.frontends.zoo import zoo_model
from hwgen.graph import Graph
from hwgen.graph.file import save_graph
from hwgen.graph.loops import Carried
from hwgen.graph.pixels import Preprocessing
from hwgen.graph.quantization_record import record_of
from hwgen.graph.state import user_outputs
from hwgen.integer import host
from hwgen.integer.detecting import detected
from hwgen.integer.lowering import lower
from hwgen.ops.evaluate import evaluate
from hwgen.passes import ANALYSES
from hwgen.steps.building import emit_folder, simulate_folder, synthesize_folder
from hwgen.steps.fit import boards_for_an_engine, boards_that_fit
from hwgen.steps.options import idle as idle_options
from hwgen.steps.options.reading import data_source, given_or_stored, resolve, stored_path
from hwgen.steps.preparing import Model, check_model_destination, dataset_for, real_dataset
from hwgen.steps.preprocessing import check_pixel_units, with_camera
from hwgen.steps.quantizing import quantize_graph
from hwgen.steps.reloading import reload_folder
from hwgen.steps.stepping_back import largest_that_routes
from hwgen.steps.summary import ModelSummary, summarize
from hwgen.support.errors import InputError
from hwgen.support.options import (
    Data,
    EmitOptions,
    FilePath,
    FloatOptions,
    ModelOptions,
    Options,
    QuantizeOptions,
    SimOptions,
    SynthOptions,
)
from hwgen.support.outputs import check_save, save_outputs
from hwgen.support.progress import Progress, no_progress

_FLOAT_BATCH = 64


def inspect(
    model: Model, *, progress: Progress = no_progress, **options: Unpack[ModelOptions]
) -> ModelSummary:
    """The model's inputs, outputs and layers, and the boards that it fits."""
    settings = resolve(options, ModelOptions)
    graph = prepared_graph(model, settings, progress)
    summary = summarize(graph, quantized=quant.is_quantized(graph))
    boards = boards_that_fit(graph, progress)
    shared = boards_for_an_engine(graph, (name for name, fits in boards.items() if not fits))
    boards |= dict.fromkeys(shared, True)
    return dataclasses.replace(summary, boards=boards, engine_boards=shared)


def load(
    model: Model, *, progress: Progress = no_progress, **options: Unpack[QuantizeOptions]
) -> Graph:
    """The model's graph after the standard passes. The other functions take it as their model."""
    return unquantized_graph(model, resolve(options, QuantizeOptions), progress)


def analyze(model: Model, analysis: str, data: Data = None) -> dict[str, dict[str, Any]]:
    """The table that the registered `analysis` makes of the model."""
    run, graph = ANALYSES.require(analysis), load(model)
    return run(graph, None if data is None else real_dataset(data, graph))


def transform(model: Model, *passes: str) -> Graph:
    """The model after the registered `passes`. A graph that is given stays as it is."""
    return load(model, passes=passes)


def with_yuv_input(
    model: Model,
    size: tuple[int, int] | None = None,
    *,
    chroma: str = "444",
    standard: str = "bt601",
    full_range: bool = False,
    scale: float | Sequence[float] = 1.0,
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    accept_scale: bool = False,
    input_name: str | None = None,
    example_input: Any = None,
) -> Graph:
    """The model, fed from YUV bytes of `size` (H, W). It gets `(rgb * scale - mean) / std`."""
    graph = prepared_graph(model, resolve({"example_input": example_input}, Options), no_progress)
    name = input_name or (graph.inputs[0] if len(graph.inputs) == 1 else None)
    if name not in graph.inputs:
        raise InputError(f"Name the picture with input_name, one of {', '.join(graph.inputs)}.")
    step = Preprocessing(*(np.ravel(numbers).tolist() for numbers in (scale, mean, std)))
    if not all((*step.scale, *step.std)):
        raise InputError("scale and std cannot be 0. Their default is 1.")
    if not accept_scale:
        check_pixel_units(step, has_scale=step.scale != [1])
    return with_camera(graph, name, size, chroma, standard, full_range, step)


def quantize(
    model: Model,
    output: FilePath | None = None,
    *,
    progress: Progress = no_progress,
    **options: Unpack[QuantizeOptions],
) -> Graph:
    """The quantized model, which the other functions take. `output` names a .hwg file for it."""
    settings = resolve(options, QuantizeOptions)
    check_model_destination(output, settings)
    graph, _ = quantize_graph(prepared_graph(model, settings, progress), settings, progress)
    if output is not None:
        save_graph(graph, Path(output))
    return graph


def run(
    model: Model,
    data: Data,
    *,
    save: FilePath | None = None,
    progress: Progress = no_progress,
    **options: Unpack[QuantizeOptions],
) -> RunResult:
    """Run the integer golden model. A float model is quantized first."""
    settings = resolve(options, QuantizeOptions)
    settings["data"] = data = data_source(data, settings)
    check_save(save, [model, *settings.values()], settings.get("force"))
    graph = prepared_graph(model, settings, progress)
    settings["data"] = dataset = dataset_for(data, graph)
    graph, _ = quantize_graph(graph, settings, progress, for_one_run=True)
    program = lower(graph)
    outputs = detected(program.epilogue, host.run(program, dataset, progress))
    save_outputs(outputs, save, settings.get("force"))
    return dataclasses.replace(_scored(outputs, dataset), quantization=record_of(graph))


def run_float(
    model: Model, data: Data, *, progress: Progress = no_progress, **options: Unpack[FloatOptions]
) -> RunResult:
    """Run a float model as it is, to compare its quantized form with."""
    settings = resolve(options, FloatOptions)
    settings["data"] = data_source(data, settings)
    graph, data = prepared_graph(model, settings, progress), settings["data"]
    if quant.is_quantized(graph):
        raise InputError("This model is quantized. Use run, or give the float model it came from.")
    dataset = dataset_for(data, graph)
    batches, carried = [], Carried()
    for index, batch in enumerate(dataset.batches(_FLOAT_BATCH)):
        progress("Running the float model", index * _FLOAT_BATCH, len(dataset))
        batches.append(evaluate(graph, batch.inputs, carried=carried))
    results = {}
    for tensor in (graph.tensors[name] for name in user_outputs(graph)):
        values = np.concatenate([batch[tensor.name] for batch in batches]).astype(tensor.dtype)
        results[tensor.name] = values.reshape(len(dataset), *sample_shape(tensor.shape))
    return _scored(detected(graph, results), dataset)


def emit_rtl(
    model: Model,
    directory: FilePath,
    *,
    progress: Progress = no_progress,
    **options: Unpack[EmitOptions],
) -> dict[str, Any]:
    """Write the model's design to `directory`, and return the contents of its report.json."""
    settings = resolve(options, EmitOptions)
    graph = prepared_graph(model, settings, progress, idle_options.FOR_VECTORS)
    return Report(emit_folder(graph, Path(directory), settings, progress))


def reload(
    directory: FilePath,
    model: Model,
    *,
    progress: Progress = no_progress,
    **options: Unpack[QuantizeOptions],
) -> dict[str, Any]:
    """Put the model into the loadable design in `directory`, and return its report.json.

    A model that needs other hardware is `CheckError`, and the folder stays as it was.
    """
    settings = resolve(options, QuantizeOptions)
    graph = prepared_graph(model, settings, progress, idle_options.FOR_VECTORS)
    return Report(reload_folder(graph, Path(directory), settings, progress))


def simulate(
    directory: FilePath,
    *,
    save: FilePath | None = None,
    progress: Progress = no_progress,
    **options: Unpack[SimOptions],
) -> Simulation:
    """Simulate an emitted design. A mismatch with the golden model, or a hang, is `CheckError`."""
    settings = resolve(options, SimOptions)
    check_save(save, settings.values(), settings.get("force"))
    result = simulate_folder(Path(directory), settings, progress)
    save_outputs(result.outputs, save, settings.get("force"))
    return result


def synthesize(
    directory: FilePath, *, progress: Progress = no_progress, **options: Unpack[SynthOptions]
) -> dict[str, Any]:
    """Take an emitted design as far as a bitstream, and return report.json's `synth` section.

    A design that does not fit, misses its clock or exceeds `time_limit` is `CheckError`.
    """
    settings = resolve(options, SynthOptions)
    idle_options.refuse_contradictions(settings)
    return synthesize_folder(Path(directory), settings, progress)


def build(
    model: "Model | None" = None,
    directory: FilePath | None = None,
    *,
    save: FilePath | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> BuildResult:
    """`emit_rtl`, then `simulate`, and `synthesize` if a board is named."""
    settings, config = resolve(options, Options), options.get("config")
    model = given_or_stored(model, config, "model", "a model")
    if stored := zoo_model(model):
        directory = directory or stored_path(config, "output") or stored.default_folder
        if stored.suits(settings):
            settings.setdefault("data", stored.data_file)
    directory = Path(given_or_stored(directory, config, "output", "a directory"))
    save = save or stored_path(config, "save")
    check_save(save, [model, *settings.values()], settings.get("force"))
    if "board" not in settings:
        synthesizing = ("route", "route_seed", "draft", "time_limit")
        idle_options.refuse(settings, synthesizing, "without --board nothing is synthesized")
    graph = prepared_graph(model, settings, progress, idle_options.FOR_VECTORS)
    samples = None
    if "data" in settings:
        # Data that does not fit should stop the build before anything is written.
        settings["data"] = samples = dataset_for(settings["data"], graph)
    folder, emitted = directory, ""

    def emit(limited: Options) -> int:
        nonlocal emitted
        report = emit_folder(graph, folder, limited, progress, samples)
        emitted = design_digest(folder, report, "sim")
        return sum(stage["estimate"]["logic_cells"] for stage in report["design"]["stages"])

    def finish() -> BuildResult:
        result = simulate_folder(folder, settings, progress)
        report = _report_of(folder, emitted)
        save_outputs(result.outputs, save, settings.get("force"))
        if report.get("board"):
            synthesize_folder(folder, settings, progress)
            report = _report_of(folder, emitted)
        return BuildResult(report=Report(report), simulation=result)

    return largest_that_routes(settings, emit, finish)


def _report_of(directory: Path, digest: str) -> dict[str, Any]:
    """report.json, unless another run has put its own design there between two steps."""
    report = json.loads((directory / "report.json").read_bytes())
    if design_digest(directory, report, "sim") != digest:
        raise InputError(str(DesignChanged(directory)))
    return report


def _scored(outputs: dict[str, np.ndarray], dataset: Dataset) -> RunResult:
    accuracy = top1_accuracy(outputs, dataset.labels)
    return RunResult(outputs=outputs, samples=len(dataset), accuracy=accuracy)
