"""Recurrent layers, and the wrappers for sequences."""

from dataclasses import replace
from typing import Any

import numpy as np

from hwgen.frontends.keras.arithmetic import activation_name, hard_sigmoid_slope
from hwgen.frontends.keras.call import LAYERS, Call, Value, array, kind_of
from hwgen.frontends.keras.moves import sliced

# ONNX's operator, and where its gates stand among Keras's.
_CELLS = {
    "SimpleRNNCell": ("RNN", [0]),
    "GRUCell": ("GRU", [0, 1, 2]),
    "LSTMCell": ("LSTM", [0, 3, 1, 2]),
}
_MERGES = {"concat": "Concat", "sum": "Add", "ave": "Mean", "mul": "Mul"}
_PER_ROW = ("Dense", "Activation", "ReLU", "LeakyReLU", "ELU", "Dropout", "BatchNormalization")


def _first_states(call: Call) -> list[Value]:
    given = call.arguments[1] if len(call.arguments) > 1 else call.keywords.get("initial_state")
    return [given] if isinstance(given, Value) else list(given or ())


def _parameters(cell: Any, order: list[int]) -> list[np.ndarray]:
    """ONNX's W, R and B."""

    def gates(values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.split(values, len(order))[gate] for gate in order])

    biases = np.zeros((2, len(order) * cell.units), np.float32)
    if cell.bias is not None:
        stored = np.atleast_2d(array(cell.bias))
        biases[: len(stored)] = stored
    weights = [gates(array(kernel).T) for kernel in (cell.kernel, cell.recurrent_kernel)]
    return [values[None] for values in (*weights, np.concatenate([*map(gates, biases)]))]


def _run(call: Call, first: list[Value], *, in_input_order: bool = False) -> list[str]:
    """The result and the last states. Backwards, Keras gives a sequence's last step first."""
    layer, cell = call.layer, call.layer.cell
    if kind_of(cell) not in _CELLS:
        raise ValueError(f"its cell is a {kind_of(cell)}; use SimpleRNN, GRU or LSTM layers")
    operator, order = _CELLS[kind_of(cell)]
    functions = [cell.activation] * (2 if operator == "LSTM" else 1)
    functions = functions if operator == "RNN" else [cell.recurrent_activation, *functions]
    names = [activation_name(function).title().replace("_", "") for function in functions]
    settings: dict[str, Any] = {"activations": names}
    if "HardSigmoid" in names:
        settings["activation_alpha"] = [hard_sigmoid_slope(call)] * names.count("HardSigmoid")
        settings["activation_beta"] = [0.5] * names.count("HardSigmoid")
    if operator == "GRU":
        settings["linear_before_reset"] = int(cell.reset_after)
    source: Value | str = call.source
    if layer.go_backwards and in_input_order:
        settings["direction"] = "reverse"
    elif layer.go_backwards:
        source = sliced(call, source, {1: slice(None, None, -1)}, "backwards")
    if layer.stateful and first:
        raise ValueError("it is stateful and has an initial_state; use one of them")
    if layer.stateful:
        if any(layer is other for other in call.draft.carried.values()):
            raise ValueError("it is stateful and is called twice; use a layer for each call")
        call.draft.carried[call.name] = layer
    inputs = [source, *_parameters(cell, order), *([""] if first else []), *first]
    count = 3 if operator == "LSTM" else 2
    steps, *last = call.add_several(operator, inputs, count, layout=1, **settings)
    states = [call.reshape(state, [-1], "state") for state in last] if layer.return_state else []
    if layer.return_sequences:
        return [call.reshape(steps, [-1, cell.units], "sequence"), *states]
    return [call.reshape(last[0], [-1], "last"), *states]


@LAYERS.register("RNN", "SimpleRNN", "GRU", "LSTM")
def _recurrent(call: Call) -> list[str]:
    return _run(call, _first_states(call))


@LAYERS.register("Bidirectional")
def _bidirectional(call: Call) -> list[str]:
    layer, first = call.layer, _first_states(call)
    if layer.forward_layer.go_backwards:
        raise ValueError("its forward layer goes backwards; exchange its two layers")
    half = len(first) // 2
    ahead = _run(call.part(layer.forward_layer, "forward"), first[:half])
    behind = _run(call.part(layer.backward_layer, "backward"), first[half:], in_input_order=True)
    results = [ahead[0], behind[0]]
    if layer.merge_mode is not None:
        axis: dict[str, Any] = {"axis": -1} if layer.merge_mode == "concat" else {}
        results = [call.add(_MERGES[layer.merge_mode], results, **axis)]
    return [*results, *ahead[1:], *behind[1:]]


@LAYERS.register("TimeDistributed")
def _time_distributed(call: Call) -> str | list[str]:
    if (kind := kind_of(call.layer.layer)) not in _PER_ROW:
        raise ValueError(f"it holds a {kind}, and can hold only {', '.join(_PER_ROW)}")
    # The inner layer counts its axes without that of time.
    axis = getattr(call.layer.layer, "axis", -1)
    return LAYERS[kind](replace(call, layer=call.layer.layer, keywords={"axis": axis + (axis > 0)}))
