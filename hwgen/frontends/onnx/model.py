"""Translate an ONNX model, node by node, and report everything in it that is in the way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
import onnx.inliner
import onnx_ir

from hwgen.frontends.onnx.call import (
    IMPORTERS,
    Batch,
    Call,
    NoBatchAxis,
    element_type,
    operator_name,
)
from hwgen.frontends.onnx.constants import can_evaluate, evaluate_node
from hwgen.frontends.onnx.cut import set_outputs
from hwgen.frontends.onnx.detection import reads, split_detector
from hwgen.frontends.onnx.grids import annotate_input, fold_coded, is_integer
from hwgen.frontends.onnx.inputs import find_batch, fix_sizes, read_inputs
from hwgen.frontends.onnx.labels import number_classes, without_map_types
from hwgen.frontends.onnx.names import layer_names
from hwgen.frontends.onnx.on_codes import translate_on_codes
from hwgen.frontends.onnx.quantized import DYNAMIC, DYNAMIC_ADVICE
from hwgen.frontends.onnx.slicing import bypass_sequences
from hwgen.frontends.onnx.validity import check_call, check_edges, check_node_count
from hwgen.frontends.refusal import import_refusal, refusing
from hwgen.frontends.sizes import NO_SIZES, Sizes
from hwgen.graph import Graph, GraphEditor, NameManager, Tensor
from hwgen.graph.collector import collector_paused
from hwgen.graph.data_record import with_data_record
from hwgen.graph.limits import FoldingAllowance
from hwgen.graph.state import states_of, with_states
from hwgen.ops.builder import add_node
from hwgen.support.errors import InputError

_OLDEST_OPSET = 7


@collector_paused()
def import_onnx(
    model: onnx.ModelProto, name: str, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES
) -> Graph:
    """One frame of `model`, whose weights must be loaded, up to `outputs` if any are named."""
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opsets[""] = opsets.pop("ai.onnx", opsets.get("", _OLDEST_OPSET))
    if not all(0 <= version < 2**31 for version in opsets.values()):
        raise InputError(f"{name} is damaged: it names the opsets {opsets}. Export it again.")
    if opsets[""] < _OLDEST_OPSET and not all(map(_never_changed, model.graph.node)):
        raise InputError(
            f"{name} uses ONNX opset {opsets['']}, and hwgen reads {_OLDEST_OPSET} and later. "
            "Export it again, or upgrade it with onnx.version_converter."
        )
    with refusing(name):
        check_node_count(model)
    try:
        source = _flat_sorted_graph(model)
        constants = _initializers(source)
        classes = number_classes(source, constants)
    except (ValueError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{name} is not a valid ONNX model: {error}. Export it again.") from error
    if outputs:
        set_outputs(source, outputs)
    with refusing(name):
        with_last_step = split_detector(source, opsets[""])
    inputs = [value for value in model.graph.input if value.name not in constants]
    inputs = fix_sizes(source, inputs, sizes)
    with np.errstate(all="ignore"):  # results that are not finite are refused by name
        try:
            graph = _Translation(name, source, opsets, find_batch(inputs)).run(inputs, constants)
        except NoBatchAxis:
            graph = _Translation(name, source, opsets, Batch()).run(inputs, constants)
    with refusing(name):
        graph = with_last_step(graph)
    return with_data_record(graph, {"classes": classes} if classes else {})


def _never_changed(node: onnx.NodeProto) -> bool:
    """Whether the operator means in every older opset what it does in the oldest that is read."""
    known = onnx.defs.has(node.op_type, _OLDEST_OPSET, node.domain)
    return known and onnx.defs.get_schema(node.op_type, _OLDEST_OPSET).since_version == 1


def _flat_sorted_graph(model: onnx.ModelProto) -> onnx.GraphProto:
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    check_edges(model.graph)
    graph = onnx_ir.serde.deserialize_graph(without_map_types(model.graph))
    graph.sort()
    flat = onnx_ir.to_proto(graph)
    bypass_sequences(flat)
    return flat


def _initializers(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    for tensor in graph.initializer:
        element_type(tensor.data_type, f"the constant {tensor.name!r}")
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}


def _needed_nodes(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that the outputs depend on, and the values that are read."""
    needed = {value.name for value in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(reads(node))
    return nodes[::-1], needed


class _Translation:
    """Goes on after a failure, without the values that are lost, to find the other failures."""

    def __init__(
        self, name: str, source: onnx.GraphProto, opsets: dict[str, int], batch: Batch
    ) -> None:
        self._source, self._opsets, self._batch = source, opsets, batch
        self._editor = GraphEditor(name=name)
        # The graph's edge keeps its names, so no other tensor may take them.
        self._output_names = [value.name for value in source.output]
        edge = [value.name for value in source.input] + self._output_names
        self._editor.tensor_names = NameManager(edge)
        self._values: dict[str, Tensor] = {}
        self._folding = FoldingAllowance()
        self._lost: set[str] = set()
        self._lost_constants: set[str] = set()
        self._unsupported: defaultdict[str, list[str]] = defaultdict(list)
        self._problems: list[str] = []

    def run(self, inputs: Sequence[onnx.ValueInfoProto], constants: dict[str, np.ndarray]) -> Graph:
        for tensor in read_inputs(inputs, self._batch):
            self._values[tensor.name] = self._editor.tensors[tensor.name] = tensor
            self._editor.inputs.append(tensor.name)
        self._translate_graph(self._source, constants)
        if self._unsupported or self._problems:
            supported = {name.rpartition(".")[2] for name in IMPORTERS}
            raise import_refusal(self._editor.name, self._unsupported, self._problems, supported)
        for name in dict.fromkeys(self._output_names):
            self._add_output(name)
        return with_states(self._editor.finish(), states_of(self._editor))

    def _bind_constant(self, name: str, data: np.ndarray) -> None:
        self._values[name] = self._editor.tensors[self._editor.add_constant(name, data)]

    def _translate_graph(self, graph: onnx.GraphProto, constants: dict[str, np.ndarray]) -> None:
        for name, data in constants.items():
            self._bind_constant(name, data)
        nodes, needed = _needed_nodes(graph)
        for node, name in zip(nodes, layer_names(nodes), strict=True):
            try:
                self._translate_node(node, name, needed)
            except ValueError as error:
                self._problems.append(f"{operator_name(node)} {name!r}: {error}.")
            self._lost.update(value for value in node.output if value not in self._values)

    def _current(self, name: str) -> Tensor | None:
        """A value's tensor, which a reader may have annotated since it was made."""
        return self._editor.tensors[self._values[name].name] if name in self._values else None

    def _is_constant(self, name: str) -> bool:
        known = self._values.get(name)
        return name in self._lost_constants or (known is not None and known.data is not None)

    def _translate_node(self, node: onnx.NodeProto, name: str, needed: set[str]) -> None:
        operator = operator_name(node)
        if operator in DYNAMIC:
            raise ValueError(DYNAMIC_ADVICE)
        importer = IMPORTERS.get(operator)
        chosen = importer.value_inputs if importer else None
        values = [value for i, value in enumerate(node.input) if chosen is None or i in chosen]
        is_constant = all(map(self._is_constant, filter(None, values)))
        is_branch = is_constant and operator == "If"
        folds = is_constant and chosen is None and can_evaluate(node)
        if not (importer or folds or is_branch):
            self._unsupported[operator].append(name)
            return
        for value in filter(None, node.input):
            if value in self._lost:
                if is_constant:
                    self._lost_constants.update(node.output)
                return
            if value not in self._values:
                raise ValueError(f"it reads {value!r}, which nothing in the model defines")
        inputs = [self._current(value) for value in node.input]
        check_call(node, inputs)
        call = Call(self._editor, node, name, inputs, self._opsets[""], self._batch)
        if is_branch:
            self._take_branch(call)
        elif folds and (coded := fold_coded(call, self._evaluate)):
            self._values[node.output[0]] = self._editor.tensors[coded]
        elif folds:
            for value, data in self._evaluate(call).items():
                self._bind_constant(value, data)
        elif importer:
            if not importer.every_output and (extra := needed.intersection(node.output[1:])):
                raise ValueError(
                    f"its further output {min(extra)!r} is used; hwgen gives the first"
                )
            for position, value in enumerate(node.output):
                if value in needed:
                    result = translate_on_codes(replace(call, output=position), importer)
                    self._bind_result(value, result, node)

    def _evaluate(self, call: Call) -> dict[str, np.ndarray]:
        return evaluate_node(call, self._opsets, self._folding)

    def _bind_result(self, name: str, result: str, node: onnx.NodeProto) -> None:
        """Give a new activation the name that it has in the model."""
        is_alias = any(self._values[value].name == result for value in node.input if value)
        if not is_alias and self._editor.producer(result):
            wanted = name if name in self._output_names else self._editor.tensor_names.claim(name)
            self._editor.rename(result, wanted)
            result = wanted
        self._values[name] = self._editor.tensors[result]

    def _take_branch(self, call: Call) -> None:
        branch = call.attribute("then_branch" if call.constant(0).item() else "else_branch")
        self._translate_graph(branch, _initializers(branch))
        for outer, inner in zip(call.node.output, branch.output, strict=True):
            if inner.name in self._values:
                self._values[outer] = self._values[inner.name]

    def _add_output(self, name: str) -> None:
        tensor = self._current(name)
        if tensor is None or tensor.data is not None:
            raise InputError(
                f"The output {name!r} of {self._editor.name} does not depend on the values of any "
                "input. Export the model without it."
            )
        if is_integer(tensor):  # codes that nothing gave a scale stand for themselves
            with refusing(f"the output {name!r} of {self._editor.name}"):
                annotate_input(self._editor, tensor.name, np.array(1.0), np.array(0))
            tensor = self._editor.tensors[tensor.name]
        if tensor.name != name:
            copy = add_node(self._editor, "reshape", [tensor.name], name=name, shape=tensor.shape)
            self._editor.rename(copy, name)
            self._editor.tensors[name] = replace(tensor, name=name)
        self._editor.outputs.append(name)
