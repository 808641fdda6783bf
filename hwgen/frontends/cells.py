"""The cells of recurrent layers, as plain operators around a state.

Every tensor has one row per step of time, so each layer of the cell is built once for all steps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwgen.graph import GraphEditor, Tensor
from hwgen.graph.limits import STEPS, check_size
from hwgen.graph.state import State, add_read, add_state, start_of
from hwgen.ops.builder import add_node

Activation = Callable[["Cell", str, str], str]
"""Given a cell, a tensor and a role, the name of the activated tensor."""


@dataclass(frozen=True)
class Gate:
    """Weights are (units, inputs). `own_bias` is added to the state's share."""

    weights: np.ndarray
    recurrent: np.ndarray
    bias: np.ndarray
    own_bias: np.ndarray


class Cell:
    """Adds the nodes of the layer `name`, which reads `source` of shape (1, steps, inputs)."""

    def __init__(
        self, editor: GraphEditor, name: str, source: str, units: int, *, carries: bool = False
    ) -> None:
        self.editor, self.name, self.source, self._carries = editor, name, source, carries
        self.steps, self.units = editor.tensors[source].shape[1], units
        STEPS.check(self.steps, "its sequence has")
        self._reads: dict[str, State] = {}

    def add(self, operator: str, inputs: Sequence[str], role: str, **attributes: Any) -> str:
        name = f"{self.name}.{role}"
        result = add_node(
            self.editor, operator, inputs, name=name, sources=(self.name,), **attributes
        )
        check_size(self.editor.tensors[result].shape)
        return result

    def constant(self, role: str, values: np.ndarray) -> str:
        return self.editor.add_constant(
            f"{self.name}.{role}", np.array(values, np.float32, order="C")
        )

    def dense(
        self, source: str, role: str, weights: np.ndarray, bias: np.ndarray | None = None
    ) -> str:
        inputs = [source, self.constant(f"{role}.weights", weights)]
        inputs += [] if bias is None else [self.constant(f"{role}.bias", bias)]
        return self.add("dense", inputs, role)

    def recall(self, role: str, start: np.ndarray | str, like: Tensor | None = None) -> str:
        """A state before each step. `start` is a constant, or a tensor of shape (1, 1, units)."""
        if isinstance(start, str) and self.steps == 1:
            self._reads[role] = State("", "")
            return start
        shape, name = (1, self.steps, self.units), f"{self.name}.{role}"
        read = add_read(self.editor, replace(like or Tensor(name, shape), name=name, shape=shape))
        first = start_of(np.zeros(1) if isinstance(start, str) else start)
        self._reads[role] = State(read, "", first, self.steps, self._carries)
        if not isinstance(start, str):
            return read
        pads = {"pads_before": (0, 0, 0), "pads_after": (0, self.steps - 1, 0)}
        return self.add(
            "add", [read, self.add("pad", [start], f"{role}_start", **pads)], f"{role}_in"
        )

    def keep(self, role: str, value: str) -> str:
        """Makes `value` the state after each step."""
        if (state := self._reads[role]).read:
            add_state(self.editor, replace(state, write=value))
        return value

    def sums(self, gate: Gate, hidden: str, role: str) -> str:
        """The input's share does not wait for the state, so it is a layer of its own."""
        ahead = self.dense(self.source, f"{role}_input", gate.weights, gate.bias + gate.own_bias)
        behind = self.dense(hidden, f"{role}_state", gate.recurrent)
        return self.add("add", [ahead, behind], f"{role}_sum")


def rnn(cell: Cell, gate: Gate, start: np.ndarray | str, activate: Activation) -> str:
    hidden = cell.recall("h", start)
    return cell.keep("h", activate(cell, cell.sums(gate, hidden, "new"), "h_next"))


def gru(
    cell: Cell,
    gates: Sequence[Gate],
    start: np.ndarray | str,
    activations: Sequence[Activation],
    *,
    resets_product: bool,
) -> str:
    """The gates are update, reset and new. PyTorch and Keras reset the product, not the state."""
    hidden, new = cell.recall("h", start), gates[2]
    update, reset = (
        activations[0](cell, cell.sums(gate, hidden, role), role)
        for gate, role in zip(gates, ("update", "reset"), strict=False)
    )
    if resets_product:
        ahead = cell.dense(cell.source, "new_input", new.weights, new.bias)
        product = cell.dense(hidden, "new_state", new.recurrent, new.own_bias)
        sums = cell.add("add", [ahead, cell.add("mul", [reset, product], "new_reset")], "new_sum")
    else:
        sums = cell.sums(new, cell.add("mul", [reset, hidden], "new_reset"), "new")
    fresh = activations[1](cell, sums, "new")
    kept = cell.add("mul", [update, cell.add("sub", [hidden, fresh], "difference")], "kept")
    return cell.keep("h", cell.add("add", [fresh, kept], "h_next"))


def lstm(
    cell: Cell,
    gates: Sequence[Gate],
    starts: Sequence[np.ndarray | str],
    activations: Sequence[Activation],
    limit: float = 0.0,
) -> tuple[str, str]:
    """The hidden and the cell state. The gates are input, forget, new and output.

    The activations are those of the gates, of the new values and of the cell. A `limit` clips it.
    """
    hidden, memory = cell.recall("h", starts[0]), cell.recall("c", starts[1])
    enter, forget, new, leave = (
        activations[role == "new"](cell, cell.sums(gate, hidden, role), role)
        for gate, role in zip(gates, ("input", "forget", "new", "output"), strict=True)
    )
    parts = [cell.add("mul", [forget, memory], "kept"), cell.add("mul", [enter, new], "added")]
    memory = cell.add("add", parts, "c_sum" if limit else "c_next")
    if limit:
        memory = cell.add("clip", [memory], "c_next", low=-limit, high=limit)
    hidden = cell.add("mul", [leave, activations[2](cell, memory, "c_activated")], "h_next")
    return cell.keep("h", hidden), cell.keep("c", memory)


def plain_activation(operator: str, **attributes: Any) -> Activation:
    return lambda cell, source, role: cell.add(operator, [source], role, **attributes)
