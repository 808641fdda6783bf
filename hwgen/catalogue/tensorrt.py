"""Builds a TensorRT engine from hwgen's export, and runs it on an NVIDIA GPU."""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from hwgen import quant
from hwgen.backend.accuracy import top1_accuracy
from hwgen.catalogue.context import Context, PassResult, Samples
from hwgen.catalogue.entry import register
from hwgen.data import Dataset, sample_shape
from hwgen.graph import Graph
from hwgen.graph.pixels import without_pixels
from hwgen.support.errors import InputError
from hwgen.support.options import QuantizeOptions
from hwgen.support.outputs import save_outputs
from hwgen.support.own_files import NPZ, check_replaceable

TARGET = "tensorrt"


def missing_for_tensorrt() -> str:
    """Why TensorRT cannot run here, or nothing if it can."""
    if not (find_spec("tensorrt") and find_spec("torch")):
        return "TensorRT is not installed. Get it with hwgen's 'tensorrt' extra."
    import torch

    if not torch.cuda.is_available():
        return "TensorRT needs an NVIDIA GPU and a PyTorch with CUDA, and PyTorch finds no GPU."
    return ""


@register("interface", options=QuantizeOptions)
def run_tensorrt(
    graph: Graph, context: Context, *, data: Samples, save: Path | None = None
) -> PassResult:
    """Build a TensorRT engine from hwgen's export, and run it on an NVIDIA GPU.

    With `--target tensorrt` the engine is int8, and otherwise a float model stays in float. It
    needs hwgen's `tensorrt` extra. This pass has never been run with TensorRT itself.

    Args:
        data: The inputs, and labels if any.
        save: An .npz file for the outputs.
    """
    if missing := missing_for_tensorrt():
        raise InputError(missing)
    context.check_destination(save)
    force = context.settings.get("force")
    if save:
        check_replaceable(save, NPZ, force)
    if "target" in context.settings:
        graph = context.quantized(graph)
    dataset = context.dataset(data, graph)
    outputs, seconds = in_tensorrt(graph, dataset)
    save_outputs(outputs, save, force)
    facts = {
        "ran": engine_kind(graph),
        "samples": len(dataset),
        "accuracy": top1_accuracy(outputs, dataset.labels),
        "latency_ms": seconds / len(dataset) * 1e3,
    }
    return PassResult(outputs=outputs, facts=facts, files=(save,) if save else ())


def is_for_tensorrt(graph: Graph) -> bool:
    return graph.metadata.get("target") == TARGET


def engine_kind(graph: Graph) -> str:
    return f"{'int8' if quant.is_quantized(graph) else 'float'} engine of hwgen's export"


def in_tensorrt(graph: Graph, data: Dataset) -> tuple[dict[str, np.ndarray], float]:
    """The outputs, and the seconds spent on them with the copies to and from the GPU."""
    if quant.is_quantized(graph) and not is_for_tensorrt(graph):
        raise InputError(
            f"TensorRT reads only its own kind of codes, and {graph.name} has others. Give the "
            f"float model, with or without --target {TARGET}."
        )
    import tensorrt
    import torch

    plain, logger = without_pixels(graph)[0], tensorrt.Logger(tensorrt.Logger.ERROR)
    runtime = tensorrt.Runtime(logger)  # it must outlive its engine
    engine = runtime.deserialize_cuda_engine(_built(plain, tensorrt, logger))
    execution = None if engine is None else engine.create_execution_context()
    if execution is None:
        raise InputError(f"TensorRT cannot load the engine of {graph.name}. Free the GPU's memory.")
    buffers, stream = {}, torch.cuda.Stream()
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        kind = tensorrt.nptype(engine.get_tensor_dtype(name))
        buffers[name] = torch.from_numpy(
            np.zeros(tuple(engine.get_tensor_shape(name)), kind)
        ).cuda()
        execution.set_tensor_address(name, buffers[name].data_ptr())

    def run(sample: Dataset) -> list[np.ndarray]:
        for name in buffers.keys() & plain.inputs:
            buffers[name].copy_(torch.tensor(sample.inputs[name]).reshape(buffers[name].shape))
        torch.cuda.synchronize()
        if not execution.execute_async_v3(stream.cuda_stream):
            raise InputError(f"TensorRT cannot run {graph.name}. Its log above has the cause.")
        stream.synchronize()
        return [buffers[name].cpu().numpy().copy() for name in plain.outputs]

    run(data.head(1))  # the first run also loads the kernels
    start = time.perf_counter()
    results = [run(sample) for sample in data.batches(1)]
    seconds = time.perf_counter() - start
    return {
        name: np.stack(arrays).reshape(len(data), *sample_shape(plain.tensors[name].shape))
        for name, arrays in zip(plain.outputs, zip(*results, strict=True), strict=True)
    }, seconds


def _built(graph: Graph, tensorrt: Any, logger: Any) -> Any:
    """The serialized engine, in the types that the export states."""
    from hwgen.exports.onnx import onnx_model

    builder = tensorrt.Builder(logger)
    network = builder.create_network(
        1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    )
    parser = tensorrt.OnnxParser(network, logger)
    if not parser.parse(onnx_model(graph).SerializeToString()):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise InputError(
            f"TensorRT cannot read the export of {graph.name}: {causes}. End the model before "
            "that layer with --outputs NAME."
        )
    built = builder.build_serialized_network(network, builder.create_builder_config())
    if built is None:
        raise InputError(f"TensorRT cannot build {graph.name}. Its log above has the cause.")
    return built
