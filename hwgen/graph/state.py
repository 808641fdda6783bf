"""Values that last from one frame to the next, or from one step of a sequence to the next.

A graph stays acyclic: each state is an extra input and an extra output, after the user's own.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

import numpy as np

from hwgen.graph.editor import GraphEditor
from hwgen.graph.forms import fits, fits_fields
from hwgen.graph.graph import Graph, Tensor
from hwgen.graph.loops import loop_through, reachable, step_shape
from hwgen.graph.quantization import same_grid
from hwgen.support.errors import InputError

KEY = "state"


@dataclass(frozen=True)
class State:
    """The input `read` holds what the output `write` held one step before.

    Both are `steps` equal parts in row-major order. The first part read is `start`, which has one
    real number or one for each element. If the state `carries`, that is so only in a stream's first
    frame, and each later one goes on where the frame before it ended.
    """

    read: str
    write: str
    start: tuple[float, ...] = (0.0,)
    steps: int = 1
    carries: bool = True

    def first_values(self, read: Tensor) -> np.ndarray:
        """`start` for each element of a step."""
        return np.broadcast_to(
            np.array(self.start, np.float32), math.prod(read.shape) // self.steps
        )


def start_of(values: np.ndarray) -> tuple[float, ...]:
    flat = np.ravel(values).astype(np.float64)
    return tuple((flat[:1] if (flat == flat[0]).all() else flat).tolist())


def states_of(graph: Graph | GraphEditor) -> list[State]:
    return [State(**record) for record in graph.metadata.get(KEY, ())]


def carries_state(graph: Graph) -> bool:
    """Whether a frame's results depend on the frames before it."""
    return any(state.carries for state in states_of(graph))


def user_inputs(graph: Graph) -> tuple[str, ...]:
    hidden = {state.read for state in states_of(graph)}
    return tuple(name for name in graph.inputs if name not in hidden)


def user_outputs(graph: Graph) -> tuple[str, ...]:
    hidden = {state.write for state in states_of(graph)}
    return tuple(name for name in graph.outputs if name not in hidden)


def add_read(editor: GraphEditor, like: Tensor) -> str:
    """A new input for a state to be read from, with a name close to that of `like`."""
    name = editor.tensor_names.claim(like.name)
    editor.tensors[name] = replace(like, name=name, data=None)
    editor.inputs.append(name)
    return name


def add_state(editor: GraphEditor, state: State) -> None:
    """Nothing else may use `state.write` as an output, or rename it."""
    editor.outputs.append(state.write)
    editor.metadata[KEY] = (*editor.metadata.get(KEY, ()), asdict(state))


def with_states(graph: Graph, states: Iterable[State]) -> Graph:
    """`graph` with those of `states` that its outputs depend on, after the user's ports."""
    states = list(states)
    if not states:
        return graph
    editor = GraphEditor(replace(graph, metadata={**graph.metadata, KEY: (*map(asdict, states),)}))
    reads, writes = {state.read for state in states}, {state.write for state in states}
    editor.inputs = [name for name in graph.inputs if name not in reads]
    editor.outputs = [name for name in graph.outputs if name not in writes]
    needed = reachable(editor.outputs, sources_of(graph) | {s.read: (s.write,) for s in states})
    del editor.metadata[KEY]
    for state in states:
        if state.read in needed:
            editor.inputs.append(state.read)
            add_state(editor, state)
    editor.remove_dead_nodes()
    return editor.finish()


def sources_of(graph: Graph) -> dict[str, tuple[str, ...]]:
    """What each computed tensor is made from, in running order."""
    return {node.outputs[0]: node.inputs for node in graph.nodes}


def looped_tensors(graph: Graph) -> set[str]:
    """Those on a way from a state's read back to it."""
    states = states_of(graph)
    sources = sources_of(graph) | {state.read: (state.write,) for state in states}
    return {name for state in states for name in loop_through(state.read, sources)}


def check_states(graph: Graph) -> None:
    """Raises `ValueError` for a record of state that does not fit the graph."""
    records = graph.metadata.get(KEY, ())
    if not (fits(records, tuple[dict, ...]) and all(fits_fields(r, State) for r in records)):
        raise ValueError("its record of state is incomplete")
    for state in states_of(graph):
        if state.read not in graph.inputs or state.write not in graph.outputs:
            raise ValueError(f"the state {state.read!r} is not among its inputs and outputs")
        read, write = graph.tensors[state.read], graph.tensors[state.write]
        size = math.prod(read.shape)
        even = state.steps > 0 and size % state.steps == 0 and size == math.prod(write.shape)
        if not even or len(state.start) not in (1, size // state.steps):
            raise ValueError(f"the state {state.read!r} is read and written in different sizes")
        if not np.isfinite(state.start).all():
            raise ValueError(f"the state {state.read!r} starts at NaN or infinity")
    loop_steps(graph)


def loop_steps(graph: Graph) -> dict[str, int]:
    """The steps of each tensor that goes round a loop within a frame. A loop's must agree."""
    stepped = {state.read: state for state in states_of(graph) if state.steps > 1}
    sources = sources_of(graph) | {read: (state.write,) for read, state in stepped.items()}
    seen: dict[str, int] = {}
    for read, state in stepped.items():
        if read in seen:
            continue
        seen |= dict.fromkeys(loop := loop_through(read, sources), state.steps)
        for name in sorted(loop):
            shape, steps = graph.tensors[name].shape, stepped.get(name, state).steps
            if state.steps * math.prod(step_shape(shape, steps)) != math.prod(shape):
                raise ValueError(f"{name!r} does not have the {state.steps} steps of {read!r}")
    return seen


def check_shared_grids(graph: Graph) -> None:
    for state in states_of(graph):
        read, write = (graph.tensors[name].quantization for name in (state.read, state.write))
        if read is None or write is None or read.axis is not None or not same_grid(read, write):
            raise InputError(
                f"The state {state.read!r} and its next value {state.write!r} are not quantized "
                "with one scale and zero point. Give both the same, or start from the float model."
            )


def refuse_state(graph: Graph, what: str, advice: str) -> None:
    if states := states_of(graph):
        raise InputError(
            f"{what} does not support state, which {graph.name} has in {states[0].read!r}. {advice}"
        )
