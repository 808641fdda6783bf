"""Finds what a user changed in a saved copy of the node metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hwgen.catalogue.fields import SECTIONS, flattened
from hwgen.steps.options.goal import Tables
from hwgen.support.errors import InputError
from hwgen.support.toml_file import unknown_key

WIDTHS = ("common.weight_bits", "common.activation_bits")

_PINNED = "hardware.pinned"
_FOLDING = "hardware.folding."
_SHOWN_FAULTS = 10


@dataclass
class Edits:
    """`changes` has the old and the new value, by node and field. The rest are like `[layers]`."""

    changes: dict[tuple[str, str], tuple[Any, Any]] = field(default_factory=dict)
    widths: dict[str, dict[str, int]] = field(default_factory=dict)
    pins: dict[str, Mapping[str, int]] = field(default_factory=dict)


def find_edits(given: Mapping[str, Any], own: Mapping[str, Any], pins: Tables, file: str) -> Edits:
    """`given` against the model's `own` metadata. What `given` leaves out stays as it is."""
    edits, faults = Edits(pins=dict(pins)), []
    for node, sections in given.items():
        if node not in own:
            faults.append(_unknown_node(node, list(own)))
        elif not isinstance(sections, Mapping):
            faults.append(f'Node {node!r} must be a table: write [nodes."{node}".common].')
        else:
            faults += _read_node(node, flattened(sections), flattened(own[node]), edits)
    if faults:
        hidden = len(faults) - _SHOWN_FAULTS
        lines = [*faults[:_SHOWN_FAULTS], *[f"And {hidden} more."] * (hidden > 0)]
        raise InputError("\n".join(f"{file}: {line}" for line in lines))
    return edits


def _read_node(
    node: str, given: Mapping[str, Any], own: Mapping[str, Any], edits: Edits
) -> list[str]:
    given = {key: _unquoted(value, type(own.get(key))) for key, value in given.items()}
    changed = {
        key: value
        for key, value in given.items()
        if key not in own or value != own[key] or isinstance(value, bool) != (key == _PINNED)
    }
    if faults := [fault for key in changed if (fault := _fault(node, key, changed[key], own))]:
        return faults
    edits.changes |= {(node, key): (own[key], value) for key, value in changed.items()}
    if widths := {key.partition(".")[2]: changed[key] for key in WIDTHS if key in changed}:
        edits.widths[node] = widths
    refolded = any(key.startswith(_FOLDING) for key in changed)
    if changed.get(_PINNED) is False:
        if refolded:
            return [f"Node {node!r} has a new folding, and pinned = false. Undo one of the two."]
        del edits.pins[node]
    elif refolded or _PINNED in changed:
        edits.pins[node] = {
            key.removeprefix(_FOLDING): value
            for key, value in {**own, **changed}.items()
            if key.startswith(_FOLDING)
        }
    return []


def _unquoted(value: Any, kind: type) -> Any:
    """As in a configuration, 4 and "4" are the same number."""
    try:
        return kind(value) if isinstance(value, str) and kind in (int, float) else value
    except ValueError:
        return value


def _fault(node: str, key: str, value: Any, own: Mapping[str, Any]) -> str | None:
    if key not in own:
        return _unknown_field(node, key, own)
    place = f"Node {node!r}: {key}"
    if key == _PINNED:
        return None if isinstance(value, bool) else f"{place} must be true or false, not {value!r}."
    if key in WIDTHS or key.startswith(_FOLDING):
        valid = type(value) is int and value >= 1
        return None if valid else f"{place} must be a whole number from 1 up, not {value!r}."
    return (
        f"{place} is read-only: the model has {own[key]!r}, and the file {value!r}. Undo that "
        "edit, or give the model and the options that the file was saved from."
    )


def _unknown_node(name: str, nodes: list[str]) -> str:
    if dotted := [node for node in nodes if node.startswith(f"{name}.")]:
        return f'There is no node {name!r}. A name with dots needs quotes: [nodes."{dotted[0]}"].'
    return unknown_key(name, nodes, "node")


def _unknown_field(node: str, key: str, own: Mapping[str, Any]) -> str:
    if key == "common.activation_bits":
        return (
            f"Node {node!r} has no activation_bits, as its result is not rounded. Edit the next "
            "node that has that field."
        )
    if key.partition(".")[0] not in SECTIONS:
        key = next((known for known in own if known.endswith(f".{key}")), key)
        if key in own:
            return f"Node {node!r}: write {key.rpartition('.')[2]} in its table, as {key}."
    return unknown_key(key, list(own), "field", f" in node {node!r}")
