"""Passes that hand a model to tools for ONNX: ONNX Runtime, and Netron."""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hwgen.backend.accuracy import top1_accuracy
from hwgen.catalogue import fields, goals
from hwgen.catalogue.context import Context, PassResult, Samples
from hwgen.catalogue.entry import register
from hwgen.data import Dataset, sample_shape
from hwgen.graph import Graph, Node
from hwgen.graph.detection import detection_of
from hwgen.graph.pixels import without_pixels
from hwgen.ops import traits
from hwgen.support.errors import InputError
from hwgen.support.options import EmitOptions
from hwgen.support.outputs import save_outputs
from hwgen.support.own_files import NPZ, ONNX, ONNX_KEY, check_replaceable, write_own

if TYPE_CHECKING:
    import onnx

_PREFIX = "hwgen."
_FATAL_ONLY = 4


class OnnxRuntimeMissing(InputError):
    def __init__(self) -> None:
        super().__init__("ONNX Runtime is not installed. Get it with `pip install onnxruntime`.")


@register("interface")
def run_onnxruntime(
    graph: Graph,
    context: Context,
    *,
    data: Samples,
    save: Path | None = None,
    exported: bool = False,
) -> PassResult:
    """Run the model in ONNX Runtime, which `pip install onnxruntime` provides.

    An .onnx file is run as it is. Any other model, and one that options or passes have changed,
    is run as hwgen exports it: in float, or with Q/DQ if it is quantized.

    Args:
        data: The inputs, and labels if any.
        save: An .npz file for the outputs.
        exported: Run hwgen's export of an .onnx file too.
    """
    context.check_destination(save)
    force = context.settings.get("force")
    if save:
        check_replaceable(save, NPZ, force)
    dataset, file = context.dataset(data, graph), None if exported else source_file(context)
    outputs, seconds = in_onnxruntime(graph, file, dataset)
    save_outputs(outputs, save, force)
    facts = {
        "ran": str(file or "hwgen's export"),
        "samples": len(dataset),
        "accuracy": top1_accuracy(outputs, dataset.labels),
        "latency_ms": seconds / len(dataset) * 1e3,
    }
    return PassResult(outputs=outputs, facts=facts, files=(save,) if save else ())


def source_file(context: Context) -> Path | None:
    """The .onnx file that computes what the graph does, if there is one."""
    source = context.source
    return source if source and context.as_read and source.suffix.lower() == ".onnx" else None


def in_onnxruntime(
    graph: Graph, file: Path | None, data: Dataset
) -> tuple[dict[str, np.ndarray], float]:
    """The outputs of `file`, or else of the graph's export, and the seconds spent on them."""
    try:
        import onnxruntime
    except ImportError as error:
        raise OnnxRuntimeMissing from error
    plain = without_pixels(graph)[0]
    if file and detection_of(graph):
        raise InputError(
            f"{file} ends in NonMaxSuppression, whose results vary in size. Add --exported to "
            "run hwgen's export of it, which ends before that step."
        )
    model = str(file) if file else _exported(plain).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
    results, seconds = [], 0.0
    for index, sample in enumerate(data.batches(1)):
        feeds = {
            name: sample.inputs[name].reshape(plain.tensors[name].shape).astype(tensor.dtype)
            for name, tensor in plain.tensors.items()
            if name in plain.inputs
        }
        try:
            if not index:
                session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
                session.run(None, feeds)  # the first run also allocates
            start = time.perf_counter()
            results.append(session.run(list(plain.outputs), feeds))
            seconds += time.perf_counter() - start
        except Exception as error:  # its errors share no base class
            advice = " Add --exported to run hwgen's export of it." if file else ""
            raise InputError(
                f"ONNX Runtime cannot run {file or graph.name}.{advice} It says: {error}"
            ) from error
    return {
        name: np.stack(arrays).reshape(len(data), *sample_shape(plain.tensors[name].shape))
        for name, arrays in zip(plain.outputs, zip(*results, strict=True), strict=True)
    }, seconds


@register("transform", options=EmitOptions)
def annotate_onnx(graph: Graph, context: Context, *, file: Path) -> PassResult:
    """Write an ONNX file whose nodes carry hwgen's types and folding, to view in Netron.

    It is a copy of an .onnx model, or the export of any other, and computes the same. Each node
    has the values in its description, and as metadata whose keys start with `hwgen.`.

    Args:
        file: The .onnx file to write.
    """
    import onnx

    if file.suffix.lower() != ".onnx":
        raise InputError(f"Name the annotated model FILE.onnx, not {file}.")
    context.check_destination(file)
    check_replaceable(file, ONNX, force := context.settings.get("force"))
    mapped = goals.with_current_hardware(graph, context)
    source = source_file(context)
    model = onnx.load(source) if source else _exported(without_pixels(mapped)[0])
    common, annotated = fields.common_fields(mapped), 0
    for proto, node in _counterparts(model, mapped, exported=source is None):
        own = {"node": node.name, **common[node.name]}
        own |= fields.stored(mapped)[node.name]["hardware"]
        _annotate(proto, {k: v for k, v in own.items() if "shape" not in k and k != "sources"})
        annotated += 1
    for entry in [entry for entry in model.metadata_props if entry.key == ONNX_KEY]:
        model.metadata_props.remove(entry)  # the source's own checksum
    write_own(file, model.SerializeToString(), ONNX, force)
    return PassResult(files=(file,), facts={"annotated_nodes": annotated})


def _counterparts(
    model: "onnx.ModelProto", graph: Graph, *, exported: bool
) -> list[tuple["onnx.NodeProto", Node]]:
    """Each ONNX node with the node of `graph` that it became or came from, where that is known."""
    from hwgen.frontends.onnx.names import layer_names

    protos = list(model.graph.node)
    if exported:
        nodes = {node.name: node for node in graph.nodes}
        return [(proto, nodes[proto.name]) for proto in protos if proto.name in nodes]
    ours, theirs = defaultdict(list), defaultdict(list)
    for node in graph.nodes:
        for name in dict.fromkeys(node.sources):
            ours[name].append(node)
    for proto, name in zip(protos, layer_names(protos), strict=True):
        if proto.op_type not in ("Constant", "QuantizeLinear", "DequantizeLinear"):
            theirs[name].append(proto)
    pairs: list[tuple[onnx.NodeProto, Node]] = []
    for name, alike in theirs.items():
        # The moves around a layer have its name too. Layers that share a name come in order.
        found = [node for node in ours[name] if not traits(node).rearranges] or ours[name]
        if len(found) == len(alike):
            pairs += zip(alike, found, strict=True)
        elif len(found) == 1 or (found and len(alike) == 1):
            pairs += [(proto, found[0]) for proto in alike]
    return pairs


def _annotate(proto: "onnx.NodeProto", values: dict[str, Any]) -> None:
    """Takes the place of an earlier annotation."""
    texts = {_PREFIX + k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}
    kept = {e.key: e.value for e in proto.metadata_props if not e.key.startswith(_PREFIX)}
    del proto.metadata_props[:]
    for key, text in (kept | texts).items():
        proto.metadata_props.add(key=key, value=text)
    lines = [line for line in proto.doc_string.splitlines() if not line.startswith(_PREFIX)]
    proto.doc_string = "\n".join([*lines, *(f"{key}: {text}" for key, text in texts.items())])


def _exported(graph: Graph) -> "onnx.ModelProto":
    from hwgen.exports.onnx import onnx_model

    return onnx_model(graph)
