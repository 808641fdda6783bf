"""Draft synthesis: each layer by itself, kept under a digest of all that Yosys is given for it.

Yosys first elaborates the design, and groups each layer's stages and memories into a module. That
text, in Yosys's language RTLIL, is cut into one part for each layer and one for the rest.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .target import BUILD_FOLDER, Target

FOLDER = f"{BUILD_FOLDER}/draft"
_WHOLE, _PART, _SCRIPT = (f"{FOLDER}/{name}" for name in ("whole.il", "part.il", "part.ys"))
_RESULT = f"{FOLDER}/part.json"
_GROUP = "hwgen_layer_"
_INNER = "layer"
_WITHOUT_PADS = {
    "gowin": " -noiopads",
    "xilinx7": " -noiopad -noclkbuf",
    "cyclonev": " -noiopad -noclkbuf",
}
_MODULE = re.compile(r"^((?:attribute .*\n)*)module (\S+)\n((?:.+\n|\n)*?)end$", re.M)
_ORIGIN = re.compile(r"^ *attribute \\(src|hdlname|top|submod) .*\n", re.M)
_CELL = re.compile(r"^  cell (\S+) (\S+)", re.M)
_NUMBERED = re.compile(r"^  (?:wire|memory|cell|process) (?:.* )?(\S*\$\S*)$", re.M)
_PRIORITY = re.compile(r"(?<=parameter \\PRIORITY )\d+$", re.M)
_ITEM = re.compile(
    r"^(?:  attribute .*\n)*  (wire|cell) (?:.* )?(\S+)\n(?:    .*\n)*(?:  end\n)?", re.M
)
_CONNECTIONS = re.compile(r"(?:^ +connect .*\n)+", re.M)
_PORT = re.compile(r"^  wire (?:.* )?(?:input|output|inout) \d+ .*\n", re.M)

Script = Callable[[str, str, str], list[str]]
"""The lines that synthesize a top module into a file, with more arguments for Yosys's command."""


def grouping(target: Target) -> list[str]:
    """The end of a script that has elaborated the design."""
    first: dict[int, str] = {}
    core, lines = f"*{target.core}*", []
    for instance, layer in target.instances.items():
        group = _GROUP + first.setdefault(layer, instance)
        lines.append(f'setattr -set submod "{group}" {core}/c:{instance}')
    return [f"proc {core}", *lines, f"submod {core}", f"write_rtlil {_WHOLE}"]


def synthesize_parts(
    folder: Path, target: Target, script: Script, tool: Path, run: Callable[[str, str], None]
) -> dict[str, Any]:
    """The flat netlist of what `grouping` wrote. `run` takes a script and the part's title."""
    inner = script(_INNER, f"-selected {_RESULT}", _WITHOUT_PADS.get(target.family_name, ""))
    design = _Design((folder / _WHOLE).read_text("latin-1"), inner)
    (folder / _WHOLE).unlink()
    parts = {group: (design.part(group, _INNER), inner) for group in design.groups}
    parts[""] = (design.part(f"\\{target.top}", target.top), script(target.top, _RESULT, ""))
    kept = {
        group: folder / FOLDER / f"{_digest((tool, tool.stat().st_mtime, part))}.json"
        for group, part in parts.items()
    }
    missing = [group for group in parts if not kept[group].is_file()]
    for number, group in enumerate(missing, 1):
        text, lines = parts[group]
        (folder / _PART).write_text(text, "latin-1")
        (folder / _SCRIPT).write_text("\n".join([f"read_rtlil {_PART}", *lines, ""]), "utf-8")
        run(_SCRIPT, f"part {number} of {len(missing)}")
        (folder / _RESULT).replace(kept[group])
    # As many older parts stay, so that a change is quickly undone.
    older = set((folder / FOLDER).glob("*.json")) - set(kept.values())
    for path in sorted(older, key=lambda path: -path.stat().st_mtime)[len(kept) :]:
        path.unlink()

    netlist = json.loads(kept.pop("").read_bytes())
    flat = _Flattener(netlist["modules"][target.top])
    for group, path in kept.items():
        flat.insert(design.groups[group], json.loads(path.read_bytes())["modules"][_INNER])
        netlist["modules"].pop(design.groups[group], None)
    flat.finish()
    return netlist


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


class _Design:
    """Gives parts whose text does not depend on the other parts, or on where a line stood.

    Modules are named by their contents, and keep only the words that `script` selects them by.
    `groups` has each layer's module, and its name in the part that is the rest.
    """

    def __init__(self, text: str, script: Sequence[str]) -> None:
        found = _MODULE.findall(_ORIGIN.sub("", text))
        self._modules = {
            name: (attributes, _in_order(body) if _GROUP in name + body else body)
            for attributes, name, body in found
        }
        self._patterns = re.findall(r"(\*\w+\*)/", "\n".join(script))
        self.groups = {n: n[n.rindex(_GROUP) :] for n in self._modules if _GROUP in n}
        self._named: dict[str, tuple[str, dict[str, str]]] = {}

    def part(self, module: str, name: str) -> str:
        attributes, body, below = self._contents(module)
        return "".join(below.values()) + f"{attributes}module \\{name}\n{body}end\n"

    def _contents(self, module: str) -> tuple[str, str, dict[str, str]]:
        """Its attributes, its body, and the texts of all modules below it."""
        attributes, body = self._modules[module]
        below: dict[str, str] = {}

        def renamed(cell: re.Match[str]) -> str:
            kind, instance = cell.groups()
            if kind not in self._modules:
                return cell[0]
            name, texts = self._child(kind)
            below.update(texts)
            if kind in self.groups:
                instance = f"\\{name}"
            return f"  cell \\{name} {instance}"

        return attributes, _renumbered(_CELL.sub(renamed, body)), below

    def _child(self, module: str) -> tuple[str, dict[str, str]]:
        if module not in self._named:
            if name := self.groups.get(module, ""):
                ports = "".join(_PORT.findall(self._modules[module][1]))
                attributes, body, below = "attribute \\blackbox 1\n", ports, dict[str, str]()
            else:
                attributes, body, below = self._contents(module)
                words = [each.strip("*") for each in self._patterns if fnmatchcase(module, each)]
                name = "".join([f"m{_digest((attributes, body))}", *words])
            self._named[module] = name, {**below, name: f"{attributes}module \\{name}\n{body}end\n"}
        return self._named[module]


def _in_order(body: str) -> str:
    """Grouping leaves wires and cells in the order in which they lay in Yosys's memory."""

    def place(item: re.Match[str]) -> tuple[bool, list[int], str]:
        return item[1] != "wire", [*map(int, re.findall(r"\$(\d+)", item[2]))], item[2]

    items = sorted(_ITEM.finditer(body), key=place)
    return "".join(item[0] for item in items) + _ITEM.sub("", body)


def _renumbered(body: str) -> str:
    """Yosys's own names hold a file's name, a line and a count that runs through the design."""
    names = {name: f"$n{number}" for number, name in enumerate(_NUMBERED.findall(body))}
    ranks = {rank: n for n, rank in enumerate(sorted(set(map(int, _PRIORITY.findall(body)))))}
    body = _PRIORITY.sub(lambda rank: str(ranks[int(rank[0])]), body)
    body = re.sub(r"(?<!\S)[^\s$]*\$\S*", lambda word: names.get(word[0], word[0]), body)
    return _CONNECTIONS.sub(lambda lines: "".join(sorted(lines[0].splitlines(True))), body)


class _Flattener:
    """Puts the layers' cells in place of their instances, under the names of a whole synthesis."""

    def __init__(self, top: dict[str, Any]) -> None:
        self._top = top
        self._numbers = itertools.count(1 + max(n for n in _all_nets(top) if isinstance(n, int)))
        self._same: dict[Any, Any] = {}

    def insert(self, kind: str, layer: Mapping[str, Any]) -> None:
        cells, wires = self._top["cells"], self._top["netnames"]
        for instance in [name for name, cell in cells.items() if cell["type"] == kind]:
            self._insert(cells.pop(instance)["connections"], instance, layer, cells, wires)

    def _insert(
        self,
        connections: Mapping[str, list[Any]],
        instance: str,
        layer: Mapping[str, Any],
        cells: dict[str, Any],
        wires: dict[str, Any],
    ) -> None:
        nets: dict[Any, Any] = {constant: constant for constant in "01xz"}
        # An output can be a constant, an input or another output, so the inputs come first.
        for name, port in sorted(
            layer["ports"].items(), key=lambda p: p[1]["direction"] != "input"
        ):
            for inner, outer in zip(port["bits"], connections.get(name, ())):  # noqa: B905
                if nets.setdefault(inner, outer) != outer and port["direction"] != "input":
                    self._same[outer] = nets[inner]
        for net in _all_nets(layer):
            if net not in nets:
                nets[net] = next(self._numbers)
        path = instance[: instance.rindex(_GROUP)]

        def placed(name: str, taken: Mapping[str, Any]) -> str:
            if name.startswith("$"):
                return f"${instance}.{name}"
            return f"{instance}.{name}" if path + name in taken else path + name

        for name, cell in layer["cells"].items():
            ports = {port: [nets[n] for n in bits] for port, bits in cell["connections"].items()}
            cells[placed(name, cells)] = {**cell, "connections": ports}
        for name, wire in layer["netnames"].items():
            wires[placed(name, wires)] = {**wire, "bits": [nets[net] for net in wire["bits"]]}

    def finish(self) -> None:
        for bits in _all_bits(self._top):
            for place, net in enumerate(bits):
                while net in self._same:
                    bits[place] = net = self._same[net]


def _all_bits(module: Mapping[str, Any]) -> Iterator[list[Any]]:
    for group in ("ports", "netnames"):
        yield from (wire["bits"] for wire in module[group].values())
    for cell in module["cells"].values():
        yield from cell["connections"].values()


def _all_nets(module: Mapping[str, Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(_all_bits(module))
