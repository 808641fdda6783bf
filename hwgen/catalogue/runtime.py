"""One model on the same data in each way that it can run."""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hwgen import quant
from hwgen.backend.accuracy import top1_accuracy
from hwgen.catalogue.context import Context, OtherModel, PassResult, Samples
from hwgen.catalogue.entry import register
from hwgen.catalogue.goals import design_options
from hwgen.catalogue.onnx_tools import OnnxRuntimeMissing, in_onnxruntime, source_file
from hwgen.catalogue.tensorrt import engine_kind, in_tensorrt, is_for_tensorrt, missing_for_tensorrt
from hwgen.data import Dataset, sample_shape
from hwgen.graph import Graph
from hwgen.graph.detection import without_detection
from hwgen.graph.loops import Carried
from hwgen.graph.pixels import without_pixels
from hwgen.graph.state import user_outputs
from hwgen.integer import host
from hwgen.integer.lowering import lower
from hwgen.ops.evaluate import evaluate
from hwgen.quant.comparison import check_same_edges
from hwgen.quant.pixels import as_stored, real_inputs
from hwgen.steps.building import emit_folder, simulate_folder
from hwgen.steps.options.reading import resolve
from hwgen.steps.preparing import base_graph, dataset_for
from hwgen.support.errors import InputError
from hwgen.support.option_types import Count
from hwgen.support.options import EmitOptions

_log = logging.getLogger(__name__)
_BATCH = 64
_LONE_SAMPLES = 5

Outputs = dict[str, np.ndarray]


@register("analysis", options=EmitOptions)
def runtime_analysis(
    graph: Graph,
    context: Context,
    *,
    data: Samples,
    samples: Count = 100,
    source: OtherModel = None,
    rtl: bool = True,
) -> PassResult:
    """Accuracy, latency and throughput of float, ONNX Runtime, TensorRT, golden model and RTL.

    All but the RTL are timed on this machine: latency on one sample at a time, throughput on all
    of them (one by one in TensorRT, and in ONNX Runtime, on one thread). The RTL's figures are its
    simulated cycles at the design's clock. `largest_difference` is that of the outputs from the
    golden model's. The RTL must equal it, or the pass fails. The row of a runtime that is missing
    says what it needs. TensorRT's is that of `run_tensorrt`.

    Args:
        data: The inputs, and labels for accuracy.
        samples: Use only so many of them, the same for every row.
        source: For a quantized model, the float model that it came from. Without it, the float
            row is the quantized graph in float arithmetic.
        rtl: Build and simulate the design.
    """
    exact = graph if source is None else base_graph(source, {}, context.progress)
    quantized = without_detection(context.quantized(graph))
    if source is not None:
        if quant.is_quantized(exact):
            raise InputError(f"{exact.name} is quantized. Give a float model as --source.")
        check_same_edges(without_pixels(exact)[0], without_pixels(quantized)[0])
    given = dataset_for(context.data(data), quantized).head(samples)
    plain = context.dataset(data, quantized).head(samples)
    program = lower(quantized)
    arithmetic = "quantized graph in NumPy" if quant.is_quantized(exact) else "float model in NumPy"
    runs = {
        "float": _timed(arithmetic, lambda part: _in_float(exact, part), plain),
        "onnxruntime": _onnxruntime(graph, context, plain),
        "tensorrt": _tensorrt(quantized if is_for_tensorrt(quantized) else exact, plain),
        "golden": _timed("integers in NumPy", lambda part: host.run(program, part), given),
    }
    if rtl:
        runs["rtl"] = _simulated(quantized, context, given)
    table = {}
    for name, (outputs, row) in runs.items():
        table[name] = row
        if outputs:
            row["accuracy"] = top1_accuracy(outputs, given.labels)
            row["largest_difference"] = _distance(outputs, runs["golden"][0])
    return PassResult(table=table, facts={"samples": len(given)})


def _row(runs: str, latency: float, interval: float) -> dict[str, Any]:
    return {"runs": runs, "latency_ms": latency * 1e3, "frames_per_second": 1 / interval}


def _timed(
    runs: str, run: Callable[[Dataset], Outputs], data: Dataset
) -> tuple[Outputs, dict[str, Any]]:
    def measured(part: Dataset) -> tuple[Outputs, float]:
        start = time.perf_counter()
        return run(part), time.perf_counter() - start

    lone = [measured(sample)[1] for sample in data.head(_LONE_SAMPLES).batches(1)]
    outputs, seconds = measured(data)
    return outputs, _row(runs, float(np.median(lone)), seconds / len(data))


def _in_float(graph: Graph, data: Dataset) -> Outputs:
    """The outputs in the types that the golden model gives them in."""
    plain = without_pixels(graph)[0]
    feeds, carried = (real_inputs(plain, b.inputs) for b in data.batches(_BATCH)), Carried()
    parts = [evaluate(plain, batch, carried=carried) for batch in feeds]
    outputs = {}
    for tensor in (plain.tensors[name] for name in user_outputs(plain)):
        values = as_stored(np.concatenate([part[tensor.name] for part in parts]), tensor)
        outputs[tensor.name] = values.astype(tensor.dtype).reshape(-1, *sample_shape(tensor.shape))
    return outputs


def _onnxruntime(graph: Graph, context: Context, data: Dataset) -> tuple[Outputs, dict[str, Any]]:
    """A QONNX file has operators that ONNX Runtime lacks, but its export does not."""
    for file in dict.fromkeys([source_file(context), None]):
        try:
            outputs, seconds = in_onnxruntime(graph, file, data)
        except OnnxRuntimeMissing as error:
            return {}, {"runs": str(error)}
        except InputError as error:
            _log.warning("%s", error)
        else:
            each = seconds / len(data)
            return outputs, _row(file.name if file else "hwgen's export", each, each)
    return {}, {"runs": "not run: see the warning"}


def _tensorrt(graph: Graph, data: Dataset) -> tuple[Outputs, dict[str, Any]]:
    if missing := missing_for_tensorrt():
        return {}, {"runs": missing}
    try:
        outputs, seconds = in_tensorrt(graph, data)
    except InputError as error:
        _log.warning("%s", error)
        return {}, {"runs": "not run: see the warning"}
    return outputs, _row(engine_kind(graph), seconds / len(data), seconds / len(data))


def _simulated(graph: Graph, context: Context, data: Dataset) -> tuple[Outputs, dict[str, Any]]:
    settings = resolve(design_options(context.settings), EmitOptions)
    with tempfile.TemporaryDirectory(prefix="hwgen-") as folder:
        report = emit_folder(graph, Path(folder), settings, context.progress)
        result = simulate_folder(Path(folder), {"data": data}, context.progress)
    mhz = report["design"]["clock_mhz"]
    # Too few samples never reach a steady pace, which the timing model knows exactly.
    interval = result.interval_cycles if result.steady else report["design"]["interval_cycles"]
    cycle = 1e-6 / mhz
    row = _row(f"Verilator, at {mhz:g} MHz", result.latency_cycles * cycle, interval * cycle)
    return result.outputs, row


def _distance(outputs: Outputs, golden: Outputs) -> float:
    pairs = zip(outputs.values(), golden.values(), strict=True)
    return max(float(np.abs(one.astype(np.float64) - other).max()) for one, other in pairs)
