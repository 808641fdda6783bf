"""Ends a detector before its NonMaxSuppression, and runs the nodes after that on the host."""

import base64
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from hwgen.frontends.onnx.validity import check_attributes
from hwgen.frontends.refusal import first_line
from hwgen.graph import Graph
from hwgen.graph.detection import Detection, with_detection
from hwgen.graph.loops import reachable
from hwgen.support.errors import InputError

_NMS = "NonMaxSuppression"
# What exporters write to look up the boxes that were picked.
_ON_HOST = {
    *("Add", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Div", "Expand", "Flatten"),
    *("Gather", "GatherElements", "GatherND", "Identity", "Max", "Min", "Mul", "Range"),
    *("ReduceMax", "ReduceMin", "Reshape", "Shape", "Size", "Slice", "Split", "Squeeze", "Sub"),
    *("Equal", "Greater", "Less", "Pad", "Tile", "TopK", "Transpose", "Unsqueeze", "Where"),
}
_LOWEST = np.finfo(np.float32).min


def split_detector(graph: onnx.GraphProto, opset: int) -> Callable[[Graph], Graph]:
    """Ends the sorted `graph` before that node, if an output needs one.

    The function that is returned records the step in the imported graph.
    """
    makers = {name: node for node in graph.node for name in node.output}
    sources = {name: [*filter(None, node.input)] for name, node in makers.items()}
    outputs = tuple(value.name for value in graph.output)
    needed = reachable(outputs, sources)
    steps = [node for node in graph.node if node.op_type == _NMS and needed & {*node.output}]
    if not steps:
        return lambda imported: imported
    step = steps[0]
    check_attributes(step)
    if len(steps) > 1 or len(step.input) < 2 or len(step.output) != 1:
        raise ValueError(
            f"it has {len(steps)} {_NMS} nodes, and the host runs one, of boxes and scores. Export "
            "it with one for all classes, or end it before them with --outputs NAME"
        )
    computed = {value.name for value in graph.input} - {t.name for t in graph.initializer}
    later = {*step.output}
    for node in graph.node:
        if later.intersection(node.input):
            later.update(node.output)
        elif computed.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            computed.update(node.output)
    given = (computed - later) | {*step.output}
    stops = {name: reads for name, reads in sources.items() if name not in given}
    on_host = [name for name in outputs if name in later and name not in step.output]
    reads = reachable(on_host, stops)
    rest = _part(graph, opset, reads, given, on_host).SerializeToString() if on_host else b""
    wanted = [name for name in step.input[2:] if name]
    behind = reachable(wanted, stops)
    if behind & given:
        raise ValueError(f"the limits of its {_NMS} are computed; export them as constants")
    found = _evaluated(_part(graph, opset, behind, given, wanted), {}) if wanted else {}
    most, overlap, least = (
        _limit(found[name]) if name else None for name in [*step.input, "", "", ""][2:5]
    )
    kept = [name for name in outputs if name not in later]
    ends = [*step.input[:2], *sorted(reads & given - {*step.output}), *kept]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(ends))
    record = Detection(
        boxes=step.input[0],
        scores=step.input[1],
        results=(step.output[0],),
        outputs=outputs,
        classes=0,
        overlap=float(overlap or 0),
        # ONNX keeps what is above its threshold.
        least_score=float(_LOWEST if least is None else np.nextafter(np.float32(least), np.inf)),
        per_class=int(np.clip(most or 0, 0, 2**31)),
        most=0,
        centred=any(each.name == "center_point_box" and each.i for each in step.attribute),
        rest=base64.b64encode(rest).decode(),
    )

    def recorded(imported: Graph) -> Graph:
        *_, classes, count = (1, 1, *imported.tensors[record.scores].shape)
        each = min(record.per_class, count)
        sized = replace(record, classes=classes, per_class=each, most=each * classes)
        return with_detection(imported, sized)

    return recorded


def _limit(values: np.ndarray) -> float:
    if values.size != 1 or values.dtype.kind not in "iuf" or np.isnan(values).any():
        raise ValueError(f"a limit of its {_NMS} is {values!s:.60}, and must be one number")
    return float(values.item())


def _part(
    graph: onnx.GraphProto,
    opset: int,
    values: Collection[str],
    given: Collection[str],
    results: Sequence[str],
) -> onnx.ModelProto:
    """The model that computes `results` through `values`, from those of them that are `given`."""
    nodes = [n for n in graph.node if any(v in values and v not in given for v in n.output)]
    _check_nodes(nodes)
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names]
        for names in (sorted(name for name in values if name in given), results)
    )
    constants = [tensor for tensor in graph.initializer if tensor.name in values]
    part = onnx.helper.make_graph(nodes, "host", inputs, outputs, constants)
    return onnx.helper.make_model(part, opset_imports=[onnx.helper.make_opsetid("", opset)])


def _check_nodes(nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        if node.op_type not in _ON_HOST or node.domain not in ("", "ai.onnx"):
            raise ValueError(
                f"{node.op_type} {node.name!r} belongs to the step after {_NMS}, where the host "
                f"only looks up boxes. End the model at the {_NMS} with --outputs NAME"
            )


def _evaluated(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    try:
        results = ReferenceEvaluator(model).run(None, dict(feeds))
    except Exception as error:  # the evaluator has no one type for its errors
        raise InputError(
            f"The nodes around the model's {_NMS} cannot run ({first_line(error)}). Export it with "
            "a batch of one, or end it at that node with --outputs NAME."
        ) from error
    pairs = zip(model.graph.output, results, strict=True)
    return {value.name: np.asarray(result) for value, result in pairs}


def run_rest(rest: str, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One sample's results of `Detection.rest`, which may come from a stored file."""
    try:
        model = onnx.ModelProto.FromString(base64.b64decode(rest))
        _check_nodes(model.graph.node)
        stored = [a.t for node in model.graph.node for a in node.attribute]
        if model.functions or any(t.external_data for t in (*stored, *model.graph.initializer)):
            raise ValueError("it refers to other files or functions")
    except Exception as error:
        raise InputError(f"The model's last step is damaged ({first_line(error)}).") from error
    return _evaluated(model, feeds)
