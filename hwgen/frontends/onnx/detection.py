"""Ends a detector before its NonMaxSuppression, and runs the nodes after that on the host."""

import base64
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from hwgen.frontends.refusal import first_line
from hwgen.graph import Graph
from hwgen.graph.detection import Detection, Suppression, with_detection
from hwgen.graph.loops import reachable
from hwgen.support.errors import InputError

_NMS = "NonMaxSuppression"
# Before that node, exporters drop weak boxes, or move the boxes of each class apart.
_SELECTING = {"ArgMax", "Compress", "NonZero", "TopK"}
_MOVES = {
    *("Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze"),
}
# What exporters write to choose, look up and arrange boxes.
_ON_HOST = {
    *(_NMS, *_SELECTING, *_MOVES),
    *("Abs", "Add", "And", "Ceil", "Clip", "Concat", "Constant", "ConstantOfShape", "CumSum"),
    *("DequantizeLinear", "Div", "Equal", "Exp", "Expand", "EyeLike", "Floor"),
    *("GatherElements", "GatherND", "Greater", "GreaterOrEqual", "If", "Less", "LessOrEqual"),
    *("Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pad", "QuantizeLinear", "Range"),
    *("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Round", "ScatterElements"),
    *("ScatterND", "Shape", "Sigmoid", "Size", "Sqrt", "Sub", "Tile", "Where"),
}
_LOWEST = np.finfo(np.float32).min


def split_detector(graph: onnx.GraphProto, opset: int) -> Callable[[Graph], Graph]:
    """Ends the sorted `graph` before the nodes that pick boxes, if an output needs any.

    The function that is returned records those in the imported graph.
    """
    outputs = tuple(value.name for value in graph.output)
    if not any(node.op_type == _NMS for node in _nested(graph.node)):
        return lambda imported: imported
    _fix_shapes(graph, opset)
    sources = {name: [*reads(node)] for node in graph.node for name in node.output}
    needed = reachable(outputs, sources)
    nodes = [node for node in graph.node if needed.intersection(node.output)]
    steps = [node for node in nodes if any(each.op_type == _NMS for each in _nested([node]))]
    if not steps:
        return lambda imported: imported
    before = reachable([name for step in steps for name in reads(step)], sources)
    selecting = [n for n in nodes if n.op_type in _SELECTING and before.intersection(n.output)]
    selecting = [n for n in selecting if _only_host_nodes_follow(n, nodes)]
    computed = {value.name for value in graph.input} - {t.name for t in graph.initializer}
    later = {name for node in (*steps, *selecting) for name in node.output}
    for node in nodes:
        if later.intersection((*reads(node), *node.output)):
            later.update(node.output)
        elif computed.intersection(reads(node)):
            computed.update(node.output)
    step = steps[0]
    is_plain = len(steps) == 1 and step.op_type == _NMS and not later.intersection(step.input)
    is_plain &= computed >= {*step.input[:2]} and not computed.intersection(step.input[2:])
    if not is_plain:
        later |= _spare_ports(nodes, computed, later)
    given = (computed - later) | ({*step.output} if is_plain else set())
    stops = {name: names for name, names in sources.items() if name not in given}
    on_host = [name for name in outputs if name in later and name not in given]
    used = reachable(on_host, stops)
    rest = _part(graph, opset, used, given, on_host).SerializeToString() if on_host else b""
    record = Detection(outputs=outputs, rest=base64.b64encode(rest).decode())
    if is_plain:
        record = _with_step(record, graph, opset, step, stops)
    kept = [name for name in outputs if name not in later]
    ends = [*filter(None, (record.boxes, record.scores)), *sorted(used & given - later), *kept]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(ends))

    def recorded(imported: Graph) -> Graph:
        if not is_plain:
            return with_detection(imported, record)
        *_, classes, count = (1, 1, *imported.tensors[record.scores].shape)
        each = min(record.per_class, count)
        sized = replace(record, classes=classes, per_class=each, most=each * classes)
        return with_detection(imported, sized)

    return recorded


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The values that a node reads, within its branches too."""
    for each in _nested([node]):
        yield from filter(None, each.input)


def _nested(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _nested(attribute.g.node)


def _fix_shapes(graph: onnx.GraphProto, opset: int) -> None:
    """A shape that one picture fixes becomes a constant, so that the host needs no port for it."""
    if not any(node.op_type == "Shape" for node in graph.node):
        return
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    for first in (dim for x in model.graph.input for dim in x.type.tensor_type.shape.dim[:1]):
        first.dim_value = first.dim_value or 1
    # An exporter may note the sizes that its example happened to give.
    del model.graph.value_info[:]
    try:
        known = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except onnx.shape_inference.InferenceError:
        return
    types = {value.name: value.type.tensor_type for value in (*known.input, *known.value_info)}
    for node in graph.node:
        found = types.get(node.input[0]) if node.op_type == "Shape" and node.input else None
        if found and found.HasField("shape") and all(dim.dim_value for dim in found.shape.dim):
            part = {each.name: each.i for each in node.attribute}
            sizes = [dim.dim_value for dim in found.shape.dim][part.get("start") : part.get("end")]
            value = onnx.numpy_helper.from_array(np.array(sizes, np.int64))
            node.CopyFrom(
                onnx.helper.make_node("Constant", [], node.output, node.name, value=value)
            )


def _only_host_nodes_follow(first: onnx.NodeProto, nodes: Sequence[onnx.NodeProto]) -> bool:
    """A choice inside the network, as among a transformer's queries, stays in hardware."""
    later = {*first.output}
    for node in nodes:
        if later.intersection(reads(node)):
            if node.op_type not in _ON_HOST:
                return False
            later.update(node.output)
    return True


def _spare_ports(
    nodes: Sequence[onnx.NodeProto], computed: Collection[str], later: Collection[str]
) -> set[str]:
    """What the host can compute from values that it receives anyway, as the best score of all."""
    on_host = (node for node in nodes if any(name in later for name in node.output))
    held = {name for node in on_host for name in reads(node)}
    readers = Counter(name for node in nodes for name in reads(node))
    moved = {
        name: node.input[:1] for node in nodes if node.op_type in _MOVES for name in node.output
    }
    # A value that is read in several shapes or parts leaves the hardware once.
    held |= {name for name in reachable(held, moved) if readers[name] > 1}
    spare: set[str] = set()
    for node in nodes:
        own = {name for name in reads(node) if name in computed}
        if own and own <= held | spare and node.op_type in _ON_HOST:
            spare.update(node.output)
    # What the hardware reads itself has to stay there.
    for node in reversed(nodes):
        if not any(name in later or name in spare for name in node.output):
            spare.difference_update(reads(node))
    return spare


def _with_step(
    record: Detection,
    graph: onnx.GraphProto,
    opset: int,
    step: onnx.NodeProto,
    sources: Mapping[str, Sequence[str]],
) -> Detection:
    if len(step.input) < 2 or len(step.output) != 1:
        raise ValueError(f"its {_NMS} has no boxes and scores; export it again")
    wanted = [name for name in step.input[2:] if name]
    found = (
        _evaluated(_part(graph, opset, reachable(wanted, sources), (), wanted), {})
        if wanted
        else {}
    )
    limits = [found[name] if name else None for name in step.input[2:]]
    centred = any(each.name == "center_point_box" and each.i for each in step.attribute)
    return replace(
        record,
        boxes=step.input[0],
        scores=step.input[1],
        results=(step.output[0],),
        **_settings(*limits, centred=centred),
    )


def _settings(*limits: np.ndarray | None, centred: bool) -> dict[str, Any]:
    """The fields of a `Detection` for the limits of ONNX's node."""
    most, overlap, least = (
        x.ravel()[0] if x is not None and x.size else None for x in [*limits, None, None, None][:3]
    )
    if most is not None and not np.isfinite(most):
        raise ValueError(f"its suppression keeps up to {most} boxes of each class")
    return {
        "overlap": float(overlap or 0),
        # ONNX keeps what is above its threshold.
        "least_score": float(_LOWEST if least is None else np.nextafter(np.float32(least), np.inf)),
        "per_class": max(int(most or 0), 0),
        "centred": centred,
    }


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
    for node in _nested(nodes):
        if node.op_type not in _ON_HOST or node.domain not in ("", "ai.onnx"):
            raise ValueError(
                f"{node.op_type} {node.name!r} belongs to the step after {_NMS}, where the host "
                f"only looks up boxes. End the model at the {_NMS} with --outputs NAME"
            )


def _evaluated(
    model: onnx.ModelProto, feeds: Mapping[str, np.ndarray], *own: type[OpRun]
) -> dict[str, np.ndarray]:
    try:
        results = ReferenceEvaluator(model, new_ops=[*own]).run(None, dict(feeds))
    except Exception as error:  # the evaluator has no one type for its errors
        raise InputError(
            f"The nodes around the model's {_NMS} cannot run ({first_line(error)}). Export it with "
            "a batch of one, or end it at that node with --outputs NAME."
        ) from error
    pairs = zip(model.graph.output, results, strict=True)
    return {value.name: np.asarray(result) for value, result in pairs}


def run_rest(
    rest: str, feeds: Mapping[str, np.ndarray], suppress: Suppression
) -> dict[str, np.ndarray]:
    """One sample's results of `Detection.rest`, which may come from a stored file."""
    try:
        model = onnx.ModelProto.FromString(base64.b64decode(rest))
        _check_nodes(model.graph.node)
        settings = [each for node in _nested(model.graph.node) for each in node.attribute]
        stored = [tensor for each in settings for tensor in (each.t, *each.g.initializer)]
        if model.functions or any(t.external_data for t in (*stored, *model.graph.initializer)):
            raise ValueError("it refers to other files or functions")
    except Exception as error:
        raise InputError(f"The model's last step is damaged ({first_line(error)}).") from error

    class NonMaxSuppression(OpRun):
        """The evaluator's own is slow, and does not take equal scores in the runtimes' order."""

        def _run(self, boxes: Any, scores: Any, *limits: Any, center_point_box: int = 0) -> Any:
            step = Detection(outputs=(), **_settings(*limits, centred=bool(center_point_box)))
            # Within one sample, an exporter may give each class or tile a place in the batch.
            found: list[np.ndarray] = [np.empty((0, 3), np.int64)]
            for place, pair in enumerate(zip(boxes, scores, strict=True)):
                found.append(suppress(step, *pair)[0] + (place, 0, 0))
            return (np.concatenate(found),)

    return _evaluated(model, feeds, NonMaxSuppression)
