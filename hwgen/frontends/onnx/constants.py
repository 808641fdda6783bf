"""Evaluate the nodes that read only constants, such as shape arithmetic."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from hwgen.frontends.onnx.call import Call, operator_name


def can_evaluate(node: onnx.NodeProto) -> bool:
    """Whether the node is a standard operator whose result follows from its inputs alone."""
    if not onnx.defs.has(operator_name(node)):
        return False
    schema = onnx.defs.get_schema(node.op_type)
    has_branches = any(attribute.HasField("g") for attribute in node.attribute)
    return "seed" not in schema.attributes and not has_branches


def evaluate_node(call: Call, opsets: dict[str, int]) -> dict[str, np.ndarray]:
    """The node's results by name, from ONNX's reference implementation."""
    node = call.node
    feeds = {
        name: np.asarray(call.constant(index), call.tensor(index).dtype)
        if call.tensor(index).quantization
        else call.constant(index)
        for index, name in enumerate(node.input)
        if name
    }
    outputs = [name for name in node.output if name]
    # Given a bare node, the evaluator would take the newest form of its operator.
    graph = onnx.helper.make_graph(
        [node],
        call.name,
        [onnx.ValueInfoProto(name=name) for name in feeds],
        [onnx.ValueInfoProto(name=name) for name in outputs],
    )
    try:
        results = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
    except Exception as error:  # the reference passes on whatever NumPy raises
        raise ValueError(f"it cannot be computed from its constant inputs ({error})") from error
    return {name: np.asarray(data) for name, data in zip(outputs, results, strict=True)}
