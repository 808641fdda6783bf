"""The importer of the fused LSTM. In integers, it takes the steps of tflite-micro's kernel."""

import math

import numpy as np

from hwgen.frontends import cells
from hwgen.frontends.cells import Cell, Gate, plain_activation
from hwgen.frontends.tflite.call import IMPORTERS, Call, check_single_scale
from hwgen.graph import Quantization, Tensor
from hwgen.graph.quantization import same_grid

FUSED_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
OWN_STATE = (18, 19)
"""The inputs that are variables: the hidden state, and the cell."""

_WEIGHTS, _RECURRENT, _BIASES = 1, 5, 12
_EXTRAS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norms": (20, 21, 22, 23)}
_ROLES = ("input", "forget", "new", "output")
_TANH = 4


@IMPORTERS.register(FUSED_LSTM)
def _lstm(call: Call) -> str:
    source, (hidden, memory) = call.operand(), map(call.input, OWN_STATE)
    for feature, positions in _EXTRAS.items():
        if any(map(call.has, positions)):
            raise ValueError(f"it has {feature}, which tflite-micro lacks too; train it without")
    if not call.has(_WEIGHTS) or call.option("FusedActivationFunction") != _TANH:
        raise ValueError("it has no input gate, or another activation than tanh; use a plain LSTM")
    if len(source.shape) != 3 or source.shape[bool(call.option("TimeMajor"))] != 1:
        raise ValueError(f"its input of shape {source.shape} is not one sequence; use a batch of 1")
    steps, units = math.prod(source.shape[:2]), math.prod(hidden.shape)
    for first, shape in (
        (_WEIGHTS, (units, source.shape[2])),
        (_RECURRENT, (units, units)),
        (_BIASES, (units,)),
    ):
        if any(call.constant(first + gate, "weights").shape != shape for gate in range(4)):
            raise ValueError("the shapes of its input, weights and state do not fit each other")
    rows = call.reshaped(source.name, (1, steps, source.shape[2]))
    # The runtime carries the state on, but those who give it a whole sequence reset it each time.
    cell = Cell(call.editor, call.name, rows, units, carries=steps == 1)
    limit = max(float(call.option("CellClip")), 0.0)
    if source.quantization is None:
        result = _in_float(call, cell, limit)
    else:
        result = _in_integers(call, cell, hidden, memory, limit)
    return call.rounded(cell.add("reshape", [result], "result", shape=(*source.shape[:2], units)))


def _in_float(call: Call, cell: Cell, limit: float) -> str:
    if any(call.input(first).quantization for first in (_WEIGHTS, _RECURRENT)):
        raise ValueError("it has integer weights and float inputs; convert it to one or the other")
    arrays = (
        [call.input(n + gate).real_data for gate in range(4)]
        for n in (_WEIGHTS, _RECURRENT, _BIASES)
    )
    gates = list(map(Gate, *arrays, np.zeros((4, 1))))
    activations = [plain_activation(name) for name in ("sigmoid", "tanh", "tanh")]
    return cells.lstm(cell, gates, [np.zeros(1)] * 2, activations, limit)[0]


def _in_integers(call: Call, cell: Cell, hidden: Tensor, memory: Tensor, limit: float) -> str:
    """Sums have 12 bits after the point, and gates 15."""
    grid = memory.quantization
    if grid is None or memory.dtype != "int16" or math.frexp(grid.scale.max())[0] != 0.5:
        raise ValueError("its cell is not int16 with a power of two as its scale; convert it again")
    if not same_grid(hidden.quantization, call.result.quantization):
        raise ValueError("its state and its result have different scales; convert it again")
    check_single_scale(memory)
    sums, gates = (_fixed_point(bits) for bits in (12, 15))

    def add(operator: str, inputs: list[str], role: str, like: Tensor) -> str:
        return call.rounded(cell.add(operator, inputs, role), like)

    def dense(source: str, role: str, weights: Tensor, bias: Tensor | None) -> str:
        given, own = call.editor.tensors[source].quantization, weights.quantization
        if given is None or own is None or own.axis is not None or own.zero_point:
            raise ValueError("its weights are not symmetric with one scale; convert it again")
        inputs = [source, weights.name]
        if bias is not None:
            limits = np.iinfo(bias.dtype)
            scale = Quantization(
                np.array(given.scale * own.scale), np.array(0), limits.min, limits.max
            )
            inputs.append(call.add_constant(bias.data, scale))
        return add("dense", inputs, role, sums)

    before = cell.recall("h", np.zeros(1), hidden), cell.recall("c", np.zeros(1), memory)
    opened = []
    for gate, role in enumerate(_ROLES):
        shares = [
            dense(
                cell.source,
                f"{role}_input",
                call.input(_WEIGHTS + gate),
                call.input(_BIASES + gate),
            ),
            dense(before[0], f"{role}_state", call.input(_RECURRENT + gate), None),
        ]
        total = add("add", shares, f"{role}_sum", sums)
        opened.append(add("tanh" if role == "new" else "sigmoid", [total], role, gates))
    enter, forget, new, leave = opened
    parts = [
        add("mul", [forget, before[1]], "kept", memory),
        add("mul", [enter, new], "added", memory),
    ]
    kept = cell.add("add", parts, "c_sum" if limit else "c_next")
    if limit:
        bound = math.floor(min(limit / grid.scale, grid.high)) * float(grid.scale)
        kept = cell.add("clip", [kept], "c_next", low=-bound, high=bound)
    cell.keep("c", call.rounded(kept, memory))
    squashed = add("tanh", [kept], "c_activated", gates)
    return cell.keep("h", add("mul", [squashed, leave], "h_next", hidden))


def _fixed_point(fraction_bits: int) -> Tensor:
    grid = Quantization(np.array(2.0**-fraction_bits), np.array(0), -(2**15), 2**15 - 1)
    return Tensor("", (), "int16", quantization=grid)
