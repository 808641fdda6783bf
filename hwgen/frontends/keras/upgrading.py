"""Rewrites the description of a model from Keras 2 into one that Keras 3 loads."""

from collections.abc import Callable, Iterator
from typing import Any

Entry = dict[str, Any]

_UNUSED_WEIGHTS = ("kernel_initializer", "kernel_regularizer", "kernel_constraint", "groups")
# Keras 2 wrote these settings, which had no effect and which Keras 3 refuses.
_DROPPED = {
    "DepthwiseConv": _UNUSED_WEIGHTS,
    "SeparableConv": _UNUSED_WEIGHTS,
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
}
_RECURRENT = ("Bidirectional", "GRU", "LSTM", "RNN", "SimpleRNN")
_MODELS = ("Functional", "Model", "Sequential")
# TensorFlow's functions, as the module and class in `keras.ops`, and their settings.
_OPERATIONS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    **{name: ("numpy", name.title(), ()) for name in ("add", "subtract", "multiply", "tanh")},
    **{name: ("numpy", name.title(), ()) for name in ("maximum", "minimum", "negative", "exp")},
    **{name: ("nn", name.title(), ()) for name in ("relu", "relu6", "sigmoid", "silu")},
    **{f"reduce_{n}": ("numpy", n.title(), ("axis", "keepdims")) for n in ("mean", "sum", "max")},
    "abs": ("numpy", "Absolute", ()),
    "truediv": ("numpy", "TrueDivide", ()),
    "cast": ("core", "Cast", ("dtype",)),
    "concat": ("numpy", "Concatenate", ("axis",)),
    "expand_dims": ("numpy", "ExpandDims", ("axis",)),
    "squeeze": ("numpy", "Squeeze", ("axis",)),
    "getitem": ("numpy", "GetItem", ()),
}


def objects(config: Any) -> Iterator[Entry]:
    """All that Keras would build from `config`."""
    if isinstance(config, dict):
        if "class_name" in config:
            yield config
        config = [*config.values()]
    if isinstance(config, list):
        for part in config:
            yield from objects(part)


def upgrade(config: Entry) -> None:
    for entry in list(objects(config)):
        if entry["class_name"] == "Sequential" and isinstance(entry["config"], list):
            entry["config"] = {"name": "sequential", "layers": entry["config"]}
        if isinstance(settings := entry.get("config"), dict):
            _upgrade_settings(entry, settings)
            if "output_layers" in settings:
                _upgrade_graph(settings)


def _upgrade_settings(entry: Entry, settings: Entry) -> None:
    kind = entry["class_name"]
    dropped = next((keys for start, keys in _DROPPED.items() if kind.startswith(start)), ())
    for key in (*dropped, *(["time_major"] if settings.get("time_major") is False else [])):
        settings.pop(key, None)
    if kind == "ThresholdedReLU":
        entry["class_name"], settings["threshold"] = "ReLU", settings.pop("theta")
    if "module" not in entry:  # in an .h5 file, Keras sees to the rest itself
        return
    if kind == "Functional":
        entry["module"] = "keras.src.models.functional"
    if (shape := settings.pop("batch_input_shape", None)) and kind == "InputLayer":
        settings["batch_shape"] = shape
    if "name" in settings and isinstance(axes := settings.get("axis"), list) and len(axes) == 1:
        settings["axis"] = axes[0]
    if "inbound_nodes" in entry:  # its calls build it, with all of their arguments
        entry.pop("build_config", None)


def _upgrade_graph(settings: Entry) -> None:
    layers, references = settings["layers"], list[list[Any]]()
    if any(isinstance(node, dict) for layer in layers for node in layer["inbound_nodes"]):
        return  # that is the form of Keras 3
    names = {layer["name"] for layer in layers}

    def is_reference(item: Any) -> bool:
        is_list = isinstance(item, list) and len(item) in (3, 4) and isinstance(item[0], str)
        return is_list and item[0] in names

    def tensor(item: list[Any]) -> Entry:
        references.append(history := item[:3])
        described = {"shape": [], "dtype": "float32", "keras_history": history}
        return {"class_name": "__keras_tensor__", "config": described}

    for layer in layers:
        calls = [_arguments(node, is_reference, tensor) for node in layer["inbound_nodes"]]
        if layer["class_name"] in ("TFOpLambda", "SlicingOpLambda"):
            _as_operation(layer, calls)
        for call in calls if layer["class_name"] in _RECURRENT else ():
            if isinstance(given := call["args"][0], list):
                call["args"], call["kwargs"]["initial_state"] = given[:1], given[1:]
        layer["inbound_nodes"] = calls
    ends = list(_found(settings["output_layers"], is_reference))
    # Keras 2 counts a nested model's own graph as its first call. Keras 3 does so for outputs only.
    for layer in (layer for layer in layers if layer["class_name"] in _MODELS):
        own = [item for item in (*references, *ends) if item[0] == layer["name"]]
        first = min((item[1] for item in own), default=0)
        for item in own:
            is_end = layer["class_name"] != "Sequential" and any(item is end for end in ends)
            item[1] += is_end - first


def _found(item: Any, wanted: Callable[[Any], bool]) -> Iterator[Any]:
    if wanted(item):
        yield item
    elif isinstance(item, list | dict):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _found(part, wanted)


def _arguments(
    node: Any, is_reference: Callable[[Any], bool], tensor: Callable[[list[Any]], Entry]
) -> Entry:
    """Keras 2 lists the tensors of the first argument, each with all the other arguments."""
    keywords: Entry = {}

    def revived(item: Any) -> Any:
        is_constant = isinstance(item, list) and item[:1] == ["_CONSTANT_VALUE"]
        if is_constant or is_reference(item):
            keywords.update(item[3] if len(item) > 3 else {})
            return item[2] if is_constant else tensor(item)
        if isinstance(item, dict) and item.get("class_name") == "__tuple__":
            return revived(item["items"] if "items" in item else item["config"]["value"])
        if isinstance(item, dict):
            return {key: revived(part) for key, part in item.items()}
        return [revived(part) for part in item] if isinstance(item, list) else item

    first = revived(node)
    first = first[0] if isinstance(first, list) and len(first) == 1 else first
    return {"args": [first], "kwargs": revived(dict(keywords))}


def _as_operation(layer: Entry, calls: list[Entry]) -> None:
    """What has no equal in `keras.ops` stays as it is, and is refused by its name."""
    function = layer["config"]["function"].rpartition(".")[2]
    if function not in _OPERATIONS or len(calls) != 1:
        return
    (module, kind, keys), (call,) = _OPERATIONS[function], calls
    given = {key: item for key, item in call["kwargs"].items() if key != "name"}
    if not given.keys() <= {*keys, "y", "slice_spec"}:
        return
    if "y" in given:
        call["args"].append(given["y"])
    if "slice_spec" in given:
        parts = given["slice_spec"]
        call["args"].append([*map(_index, parts if isinstance(parts, list) else [parts])])
    call["kwargs"] = {}
    settings = {"name": layer["name"]} | {key: given[key] for key in keys if key in given}
    layer.pop("build_config", None)
    layer |= {"class_name": kind, "registered_name": kind, "config": settings}
    layer["module"] = f"keras.src.ops.{module}"


def _index(part: Any) -> Any:
    if isinstance(part, dict) and "start" in part:
        return {"class_name": "__slice__", "config": part}
    return {"class_name": "__ellipsis__", "config": {}} if isinstance(part, dict) else part
