"""Translate a Keras model, layer by layer, and report everything in it that is in the way."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from hwgen.frontends.keras import moves
from hwgen.frontends.keras.call import LAYERS, Call, Draft, Value, kind_of
from hwgen.frontends.onnx import import_onnx
from hwgen.frontends.refusal import import_refusal
from hwgen.frontends.sizes import NO_SIZES, Sizes
from hwgen.graph import Graph
from hwgen.graph.cut import find_outputs
from hwgen.graph.state import states_of, with_states
from hwgen.support.errors import InputError

_OPSET = 23


def import_keras(
    model: Any,
    outputs: Sequence[str] = (),
    sizes: Sizes = NO_SIZES,
    *,
    name: str = "",
    from_keras_2: bool = False,
) -> Graph:
    """One frame of a Sequential or Functional model as it predicts, up to `outputs` if named."""
    import keras

    name = name or model.name
    if (function := _function_of(model)) is None:
        raise InputError(
            f"{name} has no graph of layers that hwgen can read. Start a Sequential model with "
            "keras.Input, and write a subclass of keras.Model as keras.Model(inputs, outputs)."
        )
    translation = _Translation(Draft(from_keras_2))
    tensors = keras.tree.flatten(function.inputs)
    keys = _keys(function.input) or [tensor._keras_history.operation.name for tensor in tensors]
    sources = [translation.input(*pair) for pair in zip(keys, tensors, strict=True)]
    results = translation.run(function, sources, "")
    ends = {value.name: value for value in results}
    if outputs:
        ends = find_outputs(outputs, translation.values)
    elif keys := _keys(function.output):
        ends = translation.named(dict(zip(keys, results, strict=True)))
    translation.check(name, [*ends.values()])
    draft = translation.draft
    graph = onnx.helper.make_graph(
        draft.nodes,
        name,
        [_declared(value, tensor.dtype) for value, tensor in zip(sources, tensors, strict=True)],
        [onnx.ValueInfoProto(name=value.name) for value in ends.values()],
        draft.constants,
    )
    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    imported = import_onnx(onnx.helper.make_model(graph, opset_imports=opsets), name, (), sizes)
    states = [
        replace(state, carries=state.read.rpartition(".")[0] in draft.carried)
        for state in states_of(imported)
    ]
    return with_states(imported, states)


def _function_of(model: Any) -> Any:
    """The Functional model behind `model`, unless a subclass computes something else."""
    import keras

    if isinstance(model, keras.Sequential) and type(model).call is keras.Sequential.call:
        model = model._functional
    is_graph = isinstance(model, keras.Function) and isinstance(model, keras.Model)
    return model if is_graph and type(model).call.__module__.startswith("keras.") else None


def _keys(ports: Any) -> list[str]:
    """The way to each tensor in a dictionary, in Keras's order. Other ports have no keys."""
    import keras

    paths = keras.tree.flatten_with_path(ports) if isinstance(ports, dict) else ()
    return [".".join(map(str, path)) for path, _ in paths]


def _bound(inner: Any, given: Any) -> list[Value]:
    """The inputs of a nested model, which a dictionary gives by key or else by name."""
    import keras

    if isinstance(given, dict):
        keys = _keys(inner.input) or [tensor.name for tensor in inner.inputs]
        given = [given[key] for key in keys] if given.keys() >= {*keys} else given
    return keras.tree.flatten(given)


def _declared(value: Value, dtype: str) -> onnx.ValueInfoProto:
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype("float32" if "float" in dtype else dtype))
    return onnx.helper.make_tensor_value_info(value.name, kind, ["batch", *value.shape[1:]])


class _Translation:
    """Goes on after a failure, to find the others. Only those that an output waits for count."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.values: dict[str, Value] = {}
        self._floats: dict[str, Value] = {}
        self._unsupported: dict[str, str] = {}
        self._problems: dict[str, str] = {}

    def input(self, name: str, tensor: Any) -> Value:
        if tensor.dtype == "string":
            raise InputError(
                f"The input {name!r} holds text, and hardware reads numbers. Turn the text into "
                "tokens on the host, and start the model with those."
            )
        name = self.draft.names.claim(name)
        value = Value(name, tensor.shape, is_whole="float" not in tensor.dtype)
        self.values[value.name] = value
        return value

    def run(self, function: Any, sources: Sequence[Value], scope: str) -> list[Value]:
        import keras

        known = dict(zip(map(id, keras.tree.flatten(function.inputs)), sources, strict=True))
        for _, nodes in sorted(function._nodes_by_depth.items(), reverse=True):
            for node in (node for node in nodes if not node.is_input):
                given = {id(tensor): known[id(tensor)] for tensor in node.input_tensors}
                if _computes_in_float(node):
                    given = {key: self._as_float(value) for key, value in given.items()}
                arguments, keywords = node.arguments.fill_in(given)
                reads = [given[id(tensor)] for tensor in node.input_tensors]
                name = scope + node.operation.name
                call = _with_constants(Call(self.draft, node.operation, name, arguments, keywords))
                if (inner := _function_of(node.operation)) is not None and not _reads_mask(call):
                    results = self.run(inner, _bound(inner, _named(call)["inputs"]), f"{name}.")
                    self.values.setdefault(name, results[0])
                else:
                    call = replace(call, name=self.draft.names.claim(name))
                    results = self._apply(call, reads, node.outputs)
                known.update(zip(map(id, node.outputs), results, strict=True))
        return [known[id(tensor)] for tensor in keras.tree.flatten(function.outputs)]

    def _as_float(self, value: Value) -> Value:
        if value.is_whole and not value.failures and value.name not in self._floats:
            call = Call(self.draft, None, value.name, [], {})
            name = call.add("Cast", [value], "float", to=onnx.TensorProto.FLOAT)
            self._floats[value.name] = replace(value, name=name, is_whole=False)
        return self._floats.get(value.name, value)

    def _apply(self, call: Call, reads: Sequence[Value], results: Sequence[Any]) -> list[Value]:
        kind, first, made = kind_of(call.layer), len(self.draft.nodes), []
        failures = frozenset().union(*(value.failures for value in reads))
        try:
            if _reads_mask(call):
                raise ValueError(
                    "it reads a mask; pad the sequences, and train it with no mask but "
                    "use_causal_mask"
                )
            if kind in LAYERS:
                found = LAYERS[kind](_checked(call))
                made = [found] if isinstance(found, str) else found
            else:
                self._unsupported[call.name] = kind
        except ValueError as error:
            self._problems[call.name] = f"{kind} {call.name!r}: {error}."
        except OverflowError:
            self._problems[call.name] = (
                f"{kind} {call.name!r}: one of its settings passes 64 bits. Make it smaller."
            )
        if not made:
            failures |= {call.name}
        names = [call.name, *(self.draft.names.claim(call.name) for _ in results[1:])]
        if failures:
            del self.draft.nodes[first:]
        renamed = dict(zip(made, names, strict=False))
        for node in self.draft.nodes[first:]:
            for side in (node.input, node.output):
                side[:] = [renamed.get(name, name) for name in side]
        moved = _only_moves(kind) and all(value.is_whole for value in reads)
        values = [
            Value(name, tuple(tensor.shape), failures, moved or "float" not in tensor.dtype)
            for name, tensor in zip(names, results, strict=True)
        ]
        self.values |= {value.name: value for value in values}
        return values

    def named(self, results: dict[str, Value]) -> dict[str, Value]:
        """The outputs of a model that returns a dictionary, under its keys where they are free."""
        for key, value in results.items():
            if key not in self.values and not value.failures:
                results[key] = replace(value, name=self.draft.names.claim(key))
                copy = onnx.helper.make_node("Identity", [value.name], [results[key].name])
                self.draft.nodes.append(copy)
        return results

    def check(self, model: str, ends: Sequence[Value]) -> None:
        if failures := frozenset().union(*(value.failures for value in ends)):
            unsupported = defaultdict(list)
            for name, kind in self._unsupported.items():
                if name in failures:
                    unsupported[kind].append(name)
            problems = [text for name, text in self._problems.items() if name in failures]
            raise import_refusal(model, unsupported, problems, LAYERS)


def _only_moves(kind: str) -> bool:
    return kind in LAYERS and getattr(LAYERS[kind], "__module__", "") == moves.__name__


def _computes_in_float(node: Any) -> bool:
    """Keras's layers turn integers into floats as they read them, as `Rescaling` does a picture."""
    kind, tensors = kind_of(node.operation), node.input_tensors
    if _only_moves(kind):
        return len({tensor.dtype for tensor in tensors}) > 1
    reads_indices = kind == "Embedding" or _function_of(node.operation) is not None
    return not reads_indices and any("float" in tensor.dtype for tensor in node.outputs)


def _with_constants(call: Call) -> Call:
    """An array among the arguments becomes a `Value` too."""

    def value(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [*map(value, item)]
        if isinstance(item, dict):
            return {key: value(part) for key, part in item.items()}
        return Value(call.constant(item), tuple(item.shape)) if getattr(item, "ndim", 0) else item

    return replace(call, arguments=value(call.arguments), keywords=value(call.keywords))


def _named(call: Call) -> dict[str, Any]:
    roles = inspect.signature(call.layer.call).parameters
    return {**dict(zip(roles, call.arguments, strict=False)), **call.keywords}


def _reads_mask(call: Call) -> bool:
    import keras

    masks = [v for k, v in _named(call).items() if k.endswith("mask") and k != "use_causal_mask"]
    return any(mask is not None for mask in keras.tree.flatten(masks))


def _checked(call: Call) -> Call:
    """`call` with its input first, if it does what the layer does in any prediction."""
    roles, given = inspect.signature(call.layer.call).parameters, _named(call)
    # Keras records the default of its augmentations, which is True, and overrides it to predict.
    trains_by_default = "training" in roles and roles["training"].default is True
    if given.get("training") is True and not trains_by_default:
        raise ValueError("it is called with training=True; call it without")
    # Attention and wrappers hold layers of their own. A function of `keras.ops` holds none.
    for layer in getattr(call.layer, "_flatten_layers", list)():
        if mode := layer.quantization_mode:
            raise ValueError(f"Keras quantized it to {mode}; give hwgen the float model")
    if not call.arguments:
        return replace(call, arguments=[given.get(next(iter(roles)), next(iter(given.values())))])
    return call
