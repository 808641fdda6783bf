"""The comment at the head of a module, and the notes beside its ports."""

import inspect
import textwrap
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from amaranth.lib import data

from hwgen.backend.emit.verilog.elaboration import Elaborated
from hwgen.support.wording import counted

_COLUMNS = 97
_MOST_ITEMS = 12
_LONGEST_VALUE = 400
_STREAM = "stream: a beat moves when valid and ready are high"
_INTERFACES = {
    frozenset({"payload", "valid", "ready"}): _STREAM,
    frozenset({"tdata", "tvalid", "tready"}): "AXI4-Stream",
    frozenset({"start", "payload"}): "flow: payload holds a beat 2 cycles after each start",
    frozenset({"addr", "data"}): "constants: data holds the word 2 cycles after addr",
}


def heading(elaborated: Elaborated) -> list[str]:
    """Lines of plain text: what the component does, its parameters, latency and ports."""
    component = elaborated.component
    kind = type(component)
    lines = [*_paragraphs(kind.__doc__ or "")]
    lines.append(f"Written by hwgen from the Amaranth component {kind.__name__}.")
    parameters = getattr(component, "parameters", {})
    lines += _table("Parameters (built in)", {k: _shown(v) for k, v in parameters.items()})
    latency = getattr(component, "latency", None)
    lines.append(f"Latency: {'not fixed' if latency is None else counted(latency, 'cycle')}.")
    return lines + _table("Ports", _interfaces(elaborated))


def port_notes(elaborated: Elaborated) -> dict[str, str]:
    """Where the fields of a port with a layout lie."""
    notes = {"rst": "synchronous, active high"}
    for port in elaborated.ports:
        layout = port.shape
        if isinstance(layout, data.ArrayLayout):
            if layout.length > 1:
                lane = counted(layout.size // layout.length, "bit")
                notes[port.name] = f"{layout.length} x {lane}, the first lowest"
        elif isinstance(layout, data.Layout):
            places = (f"{k} [{f.offset + f.width - 1}:{f.offset}]" for k, f in layout if f.width)
            notes[port.name] = ", ".join(places)
    return notes


@cache
def _paragraphs(docstring: str) -> list[str]:
    paragraphs = inspect.cleandoc(docstring).split("\n\n")
    return [line for each in paragraphs for line in (*textwrap.wrap(each, _COLUMNS), "")]


def _table(title: str, rows: dict[str, str]) -> list[str]:
    lines, width = [f"{title}:" if rows else f"{title}: none."], max(map(len, rows), default=0)
    for key, text in rows.items():
        lead = f"  {key:<{width}}  "
        lines += textwrap.wrap(
            text, _COLUMNS, initial_indent=lead, subsequent_indent=" " * len(lead)
        )
    return lines


def _interfaces(elaborated: Elaborated) -> dict[str, str]:
    groups: dict[str, dict[str, Any]] = {}
    for port in elaborated.ports[2:]:
        group, _, member = port.name.rpartition("__")
        groups.setdefault(f"{group}__*" if group else member, {})[member] = port
    rows = {}
    for group, ports in groups.items():
        main = next((ports[key] for key in ("payload", "tdata", "data") if key in ports), None)
        main = main or next(iter(ports.values()))
        notes = [note for members, note in _INTERFACES.items() if members <= ports.keys()]
        way = "input" if main.is_input else "output"
        rows[group] = ", ".join([way, counted(len(main.signal), "bit"), *notes])
    return rows


def _shown(value: Any) -> str:
    return textwrap.shorten(_described(value), _LONGEST_VALUE, placeholder=" ...") or "none"


def _described(value: Any) -> str:
    if hasattr(value, "build"):  # a part, whose own module gives its parameters
        return type(value).__name__.removesuffix("Spec")
    if is_dataclass(value):
        pairs = (f"{f.name}={_described(getattr(value, f.name))}" for f in fields(value) if f.repr)
        return f"{type(value).__name__}({', '.join(pairs)})"
    if isinstance(value, tuple | list):
        more = [f"... {len(value)} in all"] * (len(value) > _MOST_ITEMS)
        return f"({', '.join([*map(_described, value[:_MOST_ITEMS]), *more])})"
    return str(value)
