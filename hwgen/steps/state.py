"""The options about state: `feed_back`, `state` and `streaming`."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from hwgen.graph import Graph, Tensor
from hwgen.graph.loops import reachable
from hwgen.graph.state import (
    State,
    sources_of,
    states_of,
    user_inputs,
    user_outputs,
    with_states,
)
from hwgen.passes.streaming import is_streamed, one_step_per_frame
from hwgen.support.errors import InputError
from hwgen.support.options import Options
from hwgen.support.wording import counted

_log = logging.getLogger(__name__)


def with_state_options(graph: Graph, settings: Options, *, is_new: bool) -> Graph:
    """A model that `is_new` comes from another tool, so the choice made for it is announced."""
    own = states_of(graph)
    if settings.get("streaming") and settings.get("state") == "reset":
        raise InputError("--streaming needs its state to carry over. Leave --state reset out.")
    if choice := settings.get("state"):
        own = [replace(state, carries=choice == "carry") for state in own]
    elif own and is_new:
        _log.warning("%s Choose with --state carry or --state reset.", describe_state(graph))
    tied = _tied(graph, settings.get("feed_back") or (), own)
    states = [*own, *(replace(state, carries=choice != "reset") for state in tied)]
    if choice == "carry" and not states and not settings.get("streaming"):
        raise InputError(
            f"{graph.name} has no state to carry. If an output is to return to an input, tie them "
            "with --feed-back OUTPUT=INPUT."
        )
    return with_states(graph, states)


def with_state_of(source: Graph, model: Graph) -> Graph:
    """`source` under the options about state that `model`, which came from it, remembers."""
    if is_streamed(model) and not states_of(source):
        source = one_step_per_frame(source)
    states = {state.read: state for state in states_of(source)}
    for state in states_of(model):
        if state.read in user_inputs(source) and state.write in user_outputs(source):
            states[state.read] = State(state.read, state.write)
        if state.read in states:
            states[state.read] = replace(states[state.read], carries=state.carries)
    return with_states(source, states.values())


def describe_state(graph: Graph) -> str:
    """What happens to the state between samples, or nothing if there is none."""
    sentences = []
    for carries, fate in (
        (True, "carries over from each sample to the next, so the samples are one stream"),
        (False, "starts afresh for each sample"),
    ):
        states = [state for state in states_of(graph) if state.carries == carries]
        if size := sum(math.prod(graph.tensors[s.read].shape) // s.steps for s in states):
            sentences.append(f"A state of {counted(size, 'value')} {fate}.")
    return " ".join(sentences)


def likely_pairs(graph: Graph) -> list[str]:
    """`OUTPUT=INPUT` for the ports that look like a state and its next value."""
    inputs, outputs = list(user_inputs(graph)), list(user_outputs(graph))
    sources, pairs = sources_of(graph), []
    # The first port on either side is usually the signal.
    for name in inputs[1:]:
        fitting = [
            output
            for output in outputs[1:]
            if _alike(graph.tensors[name], graph.tensors[output])
            and name in reachable([output], sources)
        ]
        if fitting:
            best = max(fitting, key=lambda output: name in output)
            outputs.remove(best)
            pairs.append(f"{best}={name}")
    return pairs


def _alike(first: Tensor, second: Tensor) -> bool:
    sizes = [[size for size in tensor.shape if size > 1] for tensor in (first, second)]
    return sizes[0] == sizes[1] and first.dtype == second.dtype


def _tied(graph: Graph, pairs: Sequence[str], own: Sequence[State]) -> list[State]:
    inputs, outputs, states = list(user_inputs(graph)), list(user_outputs(graph)), []
    for text in pairs:
        known = {f"{output}={name}": (output, name) for output in outputs for name in inputs}
        pair = "=".join(part.strip() for part in text.split("="))
        if any(pair == f"{state.write}={state.read}" for state in own):
            continue  # a stored model remembers it
        if pair not in known:
            raise InputError(
                f"--feed-back takes OUTPUT=INPUT, not {text!r}. The outputs that are left are "
                f"{', '.join(map(repr, outputs))}, and the inputs {', '.join(map(repr, inputs))}."
            )
        write, read = (graph.tensors[name] for name in known[pair])
        if not _alike(write, read) or not (read.quantization or "float" in read.dtype):
            raise InputError(
                f"Cannot feed {write.name!r}, {write.dtype} of shape {write.shape}, back to "
                f"{read.name!r}, {read.dtype} of shape {read.shape}. Both must be float or "
                "quantized, with the same shape and type."
            )
        outputs.remove(write.name)
        inputs.remove(read.name)
        if not (inputs and outputs):
            raise InputError(
                f"With --feed-back {pair}, the model has no input or no output left. Export it "
                "with the state as an extra input and an extra output."
            )
        states.append(State(read.name, write.name))
    return states
