"""Checks of an ONNX model that let the importers rely on the types of what they read.

`onnx.checker` would refuse much that runtimes accept. Each check raises `ValueError`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter

import onnx
from google.protobuf.message import Message

from hwgen.frontends.onnx.call import IMPORTERS, operator_name
from hwgen.graph import Tensor
from hwgen.graph.limits import NODES, check_axes

_TYPE = onnx.AttributeProto
# What importers read of operators outside the standard, whose schemas onnx does not have.
_OTHER_ATTRIBUTES = {
    _TYPE.INT: (
        *("K", "N", "axis", "bits", "block_size", "channels_last", "do_rotary", "narrow"),
        *("num_heads", "opset", "output_dtype", "precision", "saturate", "saturation", "signed"),
        *("unidirectional", "weight_prepacked", "wraps"),
    ),
    _TYPE.INTS: ("qkv_hidden_sizes",),
    _TYPE.FLOAT: ("epsilon", "mask_filter_value", "scale"),
    _TYPE.STRING: ("rounding", "rounding_mode"),
}


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """`nodes` and those in their branches."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from all_nodes(graph.node)


def check_text(message: Message) -> None:
    """Protobuf gives bytes for a name that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type == field.TYPE_STRING and field.name != "doc_string":
            value = getattr(message, field.name)
            for text in [value] if isinstance(value, str | bytes) else value:
                if isinstance(text, bytes):
                    raise ValueError(f"the {field.name} {text!r:.60} is not UTF-8 text")
        elif field.type == field.TYPE_MESSAGE:
            value = getattr(message, field.name)
            if not isinstance(value, Message):
                for part in value:
                    check_text(part)
            elif message.HasField(field.name):
                check_text(value)


def check_node_count(model: onnx.ModelProto) -> None:
    """Count with the local functions inlined, since calls within calls multiply."""
    bodies = {(each.domain, each.name, each.overload): each.node for each in model.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def calls(nodes: Iterable[onnx.NodeProto]) -> list[tuple[str, str, str]]:
        return [(node.domain, node.op_type, node.overload) for node in all_nodes(nodes)]

    called = {key: calls(nodes) for key, nodes in bodies.items()}
    try:
        for key in TopologicalSorter(called).static_order():
            sizes[key] = sum(sizes[inner] for inner in called[key]) if key in called else 1
    except CycleError as error:
        raise ValueError(f"its function {error.args[1][0][1]!r} calls itself") from error
    NODES.check(sum(sizes.get(key, 1) for key in calls(model.graph.node)), "it has")


def check_edges(graph: onnx.GraphProto) -> None:
    """Each value has one source, and none depends on itself."""
    given = {value.name for value in (*graph.input, *graph.initializer)}
    sources: dict[str, Sequence[str]] = {}
    for node in graph.node:
        if not any(node.output):
            raise ValueError(f"its {node.op_type} {node.name!r} has no result")
        for name in filter(None, node.output):
            if name in sources or name in given:
                raise ValueError(f"the value {name!r} has two sources")
            sources[name] = node.input
    try:
        TopologicalSorter(sources).prepare()
    except CycleError as error:
        cycle = " → ".join(map(repr, error.args[1][:6]))
        raise ValueError(f"it has a cycle ({cycle}), and hwgen builds no feedback") from error


@cache
def _attribute_types() -> dict[tuple[str, str], set[int]]:
    """By operator and attribute, in any opset. The operator "" stands for any without a schema."""
    types = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        for name, attribute in schema.attributes.items():
            for operator in (schema.name, ""):
                types[operator, name].add(int(attribute.type))  # type: ignore[call-overload]
    others = {("", name): {kind} for kind, names in _OTHER_ATTRIBUTES.items() for name in names}
    return types | others


def check_attributes(node: onnx.NodeProto) -> None:
    """No importer may find an attribute whose type nothing has declared."""
    # A quantized operator takes the attributes of the float one.
    plain = node.op_type.removeprefix("QLinear").replace("QGemm", "Gemm").removesuffix("NHWC")
    plain = plain.replace("SequenceAt", "SplitToSequence")  # `bypass_sequences` joins these
    types, is_standard = _attribute_types(), _schema(node) is not None
    importer = IMPORTERS.get(operator_name(node))  # a plug-in's may have any attributes
    is_own = importer and getattr(importer.translate, "__module__", "").startswith("hwgen.")
    for attribute in node.attribute:
        wanted = types.get((plain, attribute.name)) or types.get((node.op_type, attribute.name))
        if not wanted and is_standard and ("", attribute.name) in types:
            raise ValueError(f"it has the attribute {attribute.name!r} of another operator")
        wanted = wanted or (is_own and types.get(("", attribute.name))) or {attribute.type}
        if attribute.type not in wanted or not attribute.type or attribute.ref_attr_name:
            kinds = " or ".join(_TYPE.AttributeType.Name(kind) for kind in sorted(wanted))
            raise ValueError(f"its attribute {attribute.name!r} has no value of the type {kinds}")


def _schema(node: onnx.NodeProto) -> onnx.defs.OpSchema | None:
    domain = "" if node.domain == "ai.onnx" else node.domain
    is_known = onnx.defs.has(node.op_type, domain)
    return onnx.defs.get_schema(node.op_type, domain) if is_known else None


def check_call(node: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> None:
    """The types of the attributes, and the number and kinds of the inputs."""
    check_attributes(node)
    for given in filter(None, inputs):
        if given.dtype.startswith(("complex", "object", "str", "bytes")):
            raise ValueError(f"its input {given.name!r} holds {given.dtype}; use numbers")
        check_axes(given.shape)
    if (schema := _schema(node)) is None:
        return
    formals = schema.inputs
    # `bypass_sequences` gives SequenceAt a further input.
    if len(inputs) > schema.max_input + (node.op_type == "SequenceAt"):
        raise ValueError(f"it has {len(inputs)} inputs, and takes at most {schema.max_input}")
    if formals and not (inputs and inputs[0]):
        raise ValueError("it lacks input 0")
    for formal, tensor in zip(formals, inputs, strict=False):
        takes_fractions = any("float" in kind or "double" in kind for kind in formal.types)
        takes_whole = any("int" in kind for kind in formal.types)
        is_setting = tensor is not None and tensor.data is not None
        if (
            tensor
            and is_setting
            and takes_whole
            and not takes_fractions
            and "int" not in tensor.dtype
        ):
            raise ValueError(f"its {formal.name} has the type {tensor.dtype}, and must be integers")
