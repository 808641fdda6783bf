"""Importers of LSTM, GRU and RNN."""

import numpy as np

from hwgen.frontends import cells
from hwgen.frontends.cells import Activation, Cell, Gate, plain_activation
from hwgen.frontends.onnx.call import Call, importer
from hwgen.graph import Shape

_X, _W, _R, _B, _LENGTHS, _FIRST_H, _FIRST_C, _PEEPHOLES = range(8)
_USUAL = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
# Where the gates that `cells` wants stand among ONNX's.
_GATES = {"RNN": (0,), "GRU": (0, 1, 2), "LSTM": (0, 2, 3, 1)}
_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_ACTIVATIONS = {
    "sigmoid": plain_activation("sigmoid"),
    "tanh": plain_activation("tanh"),
    "relu": plain_activation("clip", low=0.0, high=None),
}


@importer("RNN", "GRU", "LSTM", every_output=True)
def _recurrent(call: Call) -> str:
    direction, batch_first = call.attribute("direction", "forward"), call.attribute("layout", 0)
    if direction not in _BACKWARDS:
        raise ValueError(f"it has the unknown direction {direction!r}")
    if not call.shared:
        source = _sequence(call, batch_first)
        for index, backwards in enumerate(_BACKWARDS[direction]):
            _add_direction(call, _reversed(call, source) if backwards else source, index)
    parts = []
    for index, backwards in enumerate(_BACKWARDS[direction]):
        rows = call.shared[f"{'hhc'[call.output]}{index}"]
        _, steps, units = call.shape(rows)
        if call.output == 0:
            parts.append(_reversed(call, rows) if backwards else rows)
        else:
            parts.append(_rows(call, rows, steps - 1, steps, 1))
    both = call.add("concat", parts, "directions", axis=2) if len(parts) > 1 else parts[0]
    shape: Shape = (1, len(parts), units) if batch_first else (len(parts), 1, units)
    if call.output == 0:
        shape = (1, steps, *shape[1:]) if batch_first else (steps, *shape)
    return call.add("reshape", [both], shape=shape)


def _sequence(call: Call, batch_first: int) -> str:
    source, shape = call.activation(_X), call.tensor(_X).shape
    if len(shape) != 3 or call.is_constant(_X):
        raise ValueError("its input is no computed tensor with three axes")
    if not batch_first:
        call.mixes_first_axis()
    batch, steps = shape[:2] if batch_first else shape[1::-1]
    if batch != 1:
        raise ValueError(f"it runs {batch} sequences at once; export it with a batch of one")
    if call.has(_LENGTHS) and (call.constant(_LENGTHS) != steps).any():
        raise ValueError("its sequence_lens end the sequence early; export it without them")
    if call.has(_PEEPHOLES) and call.constant(_PEEPHOLES).any():
        raise ValueError("it has peepholes; train it without them")
    if call.attribute("input_forget", 0):
        raise ValueError("it couples its input and forget gates; export it with separate ones")
    return call.add("reshape", [source], "sequence", shape=(1, steps, shape[2]))


def _add_direction(call: Call, source: str, index: int) -> None:
    kind, directions = call.node.op_type, len(_BACKWARDS[call.attribute("direction", "forward")])
    weights, recurrent, count = call.real(_W), call.real(_R), len(_GATES[kind])
    units = recurrent.shape[-1] if recurrent.ndim else 0
    biases = call.real(_B) if call.has(_B) else np.zeros((directions, 2 * count * units))
    wanted = [(count * units, call.shape(source)[2]), (count * units, units), (2 * count * units,)]
    if [weights.shape, recurrent.shape, biases.shape] != [(directions, *n) for n in wanted]:
        raise ValueError("the shapes of its input, weights and biases do not fit each other")
    arrays = (weights[index], recurrent[index], *np.split(biases[index], 2))
    gates = [Gate(*(np.split(array, count)[n] for array in arrays)) for n in _GATES[kind]]
    cell = Cell(call.editor, call.name + ".backwards" * index, source, units)
    activations = _activations(call, index, directions)
    start = _start(call, _FIRST_H, index, (directions, units))
    if kind == "LSTM":
        starts = start, _start(call, _FIRST_C, index, (directions, units))
        hidden, call.shared[f"c{index}"] = cells.lstm(cell, gates, starts, activations)
    elif kind == "GRU":
        late = bool(call.attribute("linear_before_reset", 0))
        hidden = cells.gru(cell, gates, start, activations, resets_product=late)
    else:
        hidden = cells.rnn(cell, gates[0], start, activations[0])
    call.shared[f"h{index}"] = hidden


def _activations(call: Call, index: int, directions: int) -> list[Activation]:
    usual = _USUAL[call.node.op_type]
    names = [name.decode() for name in call.attribute("activations", ())] or [*usual] * directions
    if len(names) < len(usual) * directions:
        raise ValueError(f"it names {len(names)} activations, and needs {len(usual) * directions}")
    if unknown := [name for name in names if name.lower() not in (*_ACTIVATIONS, "hardsigmoid")]:
        raise ValueError(
            f"its activation {unknown[0]} is unsupported; use Sigmoid, Tanh, Relu or HardSigmoid"
        )
    if call.attribute("clip", None) is not None:
        raise ValueError("it clips its gates' inputs; export it without `clip`")
    # Each function that has such settings takes the next of them.
    slopes, centres = (iter(call.attribute(f"activation_{key}", ())) for key in ("alpha", "beta"))
    found = [
        _ACTIVATIONS.get(name.lower()) or _hard_sigmoid(next(slopes, 0.2), next(centres, 0.5))
        for name in names
    ]
    return found[index * len(usual) :]


def _hard_sigmoid(slope: float, centre: float) -> Activation:
    def add(cell: Cell, source: str, role: str) -> str:
        for operator, value in ("mul", slope), ("add", centre):
            constant = cell.constant(f"{role}_{operator}", np.array([value]))
            source = cell.add(operator, [source, constant], f"{role}_{operator}")
        return cell.add("clip", [source], role, low=0.0, high=1.0)

    return add


def _start(call: Call, position: int, index: int, shape: tuple[int, int]) -> np.ndarray | str:
    """One direction's first state, out of those of `shape`."""
    if not call.has(position):
        return np.zeros(1)
    if np.prod(call.tensor(position).shape) != np.prod(shape):
        raise ValueError(
            f"its first state has the shape {call.tensor(position).shape}, and its weights are for "
            f"{shape[1]} units; if it has PyTorch's proj_size, train it without"
        )
    if call.is_constant(position):
        return call.real(position).reshape(shape)[index]
    rows = call.add("reshape", [call.activation(position)], "first", shape=(1, *shape))
    return _rows(call, rows, index, index + 1, 1)


def _reversed(call: Call, rows: str) -> str:
    return _rows(call, rows, call.shape(rows)[1] - 1, -1, -1)


def _rows(call: Call, rows: str, start: int, stop: int, step: int) -> str:
    _, count, units = call.shape(rows)
    if count == 1:
        return rows
    limits = {"starts": (0, start, 0), "stops": (1, stop, units), "steps": (1, step, 1)}
    return call.add("slice", [rows], "steps", **limits)
