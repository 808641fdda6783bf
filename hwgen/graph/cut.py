"""Ends a model at tensors that the user names."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from hwgen.graph.detection import KEY as DETECTION
from hwgen.graph.editor import GraphEditor
from hwgen.graph.graph import Graph, Node
from hwgen.graph.state import states_of, user_outputs, with_states
from hwgen.support.errors import InputError

T = TypeVar("T")

_NAMES_SUGGESTED = 5


def find_outputs(wanted: Sequence[str], known: Mapping[str, T], verb: str = "end") -> dict[str, T]:
    """The entries of `known`, a model's tensors and layers by name, that the user means."""
    found = {}
    for text in wanted:
        for name in [text] if text in known else map(str.strip, text.split(",")):
            alike = [other for other in known if other.casefold() == name.casefold()]
            if name not in known and len(alike) != 1:
                raise InputError(_unknown(name, list(known), verb))
            spelled = name if name in known else alike[0]
            found[spelled] = known[spelled]
    return found


def _unknown(name: str, known: list[str], verb: str) -> str:
    within = [other for other in known if name.casefold() in other.casefold()]
    nearest = dict.fromkeys(within + difflib.get_close_matches(name, known, _NAMES_SUGGESTED, 0))
    shown = ", ".join(map(repr, list(nearest)[:_NAMES_SUGGESTED]))
    return (
        f"The model has no computed tensor or layer named {name!r} to {verb} at. "
        f"The nearest names are {shown}."
    )


def cut_graph(graph: Graph, wanted: Sequence[str]) -> Graph:
    """What `graph` needs for the tensors or layers `wanted`, which become its outputs."""
    if not wanted or tuple(wanted) == user_outputs(graph):
        return graph
    computed = {name: name for name, tensor in graph.tensors.items() if tensor.data is None}
    outputs = find_outputs(wanted, {node.name: node.outputs[0] for node in graph.nodes} | computed)
    editor = GraphEditor(graph)
    editor.outputs = list(outputs)
    for name, source in outputs.items():
        if name != source:
            if name in graph.tensors:
                editor.rename(name, editor.tensor_names.claim(name))
            tensor = editor.tensors[name] = replace(graph.tensors[source], name=name)
            label = editor.node_names.claim(f"{name}_output")
            editor.put(Node(label, "reshape", (source,), (name,), {"shape": tensor.shape}))
    states = states_of(graph)
    if taken := {state.write for state in states}.intersection(outputs):
        raise InputError(f"{min(taken)!r} is the next value of a state. End at another tensor.")
    editor.outputs += [state.write for state in states]
    editor.remove_dead_nodes()
    for of_whole_model in ("macs", "weights", DETECTION):
        editor.metadata.pop(of_whole_model, None)
    return with_states(editor.finish(), states)
