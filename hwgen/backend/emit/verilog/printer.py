"""A module's Verilog: ports, signals, instances, and blocks of registers that change together."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from hwgen.backend.emit.verilog.elaboration import Elaborated
from hwgen.backend.emit.verilog.expressions import Expressions, literal
from hwgen.backend.emit.verilog.heading import port_notes
from hwgen.backend.emit.verilog.naming import Names, legal
from hwgen.backend.emit.verilog.netlist import SOURCES, Bits, Label, Memory, Node, runs
from hwgen.backend.emit.verilog.simplify import simplify

_COLUMNS = 100
_BLOCK_REGISTERS = 64
"""Yosys takes a time that grows with the square of a block's size."""
_LOOP_WORDS = 4096
"""Quartus refuses a loop of more than 5000 rounds."""

_MOST_CLEARED_BITS = 1 << 17
"""Yosys takes minutes to clear more, and block RAM starts with zeros in any case."""
_QUARTUS_STYLES = {"logic": "logic", "distributed": "MLAB", "block": "M10K"}

_ASSIGN, _HOLD = "assign", "hold"
_Shape = Any
"""A register's conditions: _ASSIGN, _HOLD, or (selector, labels of a case, shapes of the arms)."""


def module_text(elaborated: Elaborated, name: str, modules: Mapping[str, str]) -> str:
    """`modules` has the name of each part's module, and new names for modules from elsewhere."""
    sections = _Printer(elaborated).sections(name, modules)
    blocks = ("\n".join(map(_wrapped, lines)) for lines in map(list, sections) if lines)
    return "\n\n".join(blocks).replace(");\n\n", ");\n", 1) + "\nendmodule\n"


def _wrapped(line: str) -> str:
    if len(line) <= _COLUMNS or "//" in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(
        line, _COLUMNS, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _typed(label: Label) -> str:
    width = len(label.bits)
    return "signed " * label.signed + f"[{width - 1}:0] " * (width > 1) + label.name


def _for_all_tools(attributes: Mapping[str, str]) -> Mapping[str, str]:
    """Yosys and Vivado read `ram_style`, and both know "registers". Quartus reads `ramstyle`."""
    style = attributes.get("ram_style", "").strip('"')
    if style not in _QUARTUS_STYLES:
        return attributes
    unchecked = ", no_rw_check" * ("no_rw_check" in attributes and style != "logic")
    shared = "registers" if style == "logic" else style
    return {
        **attributes,
        "ram_style": f'"{shared}"',
        "ramstyle": f'"{_QUARTUS_STYLES[style]}{unchecked}"',
    }


def _marks(attributes: Mapping[str, str]) -> str:
    return "".join(f"(* {key} = {value} *) " for key, value in attributes.items())


class _Printer:
    def __init__(self, elaborated: Elaborated) -> None:
        self._elaborated, self._netlist = elaborated, elaborated.netlist
        simplify(self._netlist)
        self._names = Names(self._netlist)
        self._signals, self._text = self._names.signals, Expressions(self._names)
        fields = (field for parts in self._names.fields.values() for field in parts.values())
        self._declared = {label.name: label for label in (*self._signals.values(), *fields)}
        self._index = self._names.claim("n")
        self._ports = {legal(name): label for name, label in self._netlist.ports.items()}

    def sections(self, name: str, modules: Mapping[str, str]) -> Iterator[Iterator[str]]:
        yield self._port_list(name)
        yield self._declarations()
        yield self._wires()
        for instance in self._netlist.instances:
            pairs = zip(instance.ports, instance.connections, strict=True)
            rows = [f"      .{legal(port)}({self._text.of(bits)})" for port, bits in pairs]
            module = modules.get(instance.module, instance.module)
            head = f"  {module} {self._names.scope[instance.name]} ("
            yield iter([head, *(f"{row}," for row in rows[:-1]), *rows[-1:], "  );"])
        for key, memory in self._netlist.memories.items():
            yield self._memory(key, memory)
        yield from self._registers()
        yield self._outputs()

    def _declaration(self, node: Node, label: Label) -> str:
        if node.kind == "register":
            first = sum(1 << n for n, net in enumerate(node.output) if net in self._netlist.high)
            return f"reg {_typed(label)} = {literal(first, len(label.bits))}"
        # A first value would keep a memory's output register out of a block RAM.
        return f"{'reg' if node.kind == 'read' else 'wire'} {_typed(label)}"

    def _port_list(self, name: str) -> Iterator[str]:
        yield f"module {name} ("
        nodes = {label.name: node for node, label in self._signals.items()}
        ports, notes = self._elaborated.ports, port_notes(self._elaborated)
        for port in ports:
            own = self._ports[legal(port.name)]
            label = Label(legal(port.name), own.bits, own.signed)
            node = nodes.get(label.name)
            declared = (
                self._declaration(node, self._signals[node]) if node else f"wire {_typed(label)}"
            )
            marks = _marks(self._signals[node].attributes) if node else ""
            text = f"    {marks}{'input ' if port.is_input else 'output'} {declared}"
            text += "," * (port is not ports[-1])
            yield f"{text:<45}  // {notes[port.name]}" if port.name in notes else text
        yield ");"

    def _declarations(self) -> Iterator[str]:
        for key, memory in self._netlist.memories.items():
            words = f"[{memory.width - 1}:0] {self._names.scope[key]} [0:{memory.depth - 1}]"
            yield f"  {_marks(_for_all_tools(memory.attributes))}reg {words};"
        for node, label in self._signals.items():
            if node.kind in SOURCES and label.name not in self._ports:
                yield f"  {_marks(label.attributes)}{self._declaration(node, label)};"

    def _wires(self) -> Iterator[str]:
        """Each comes after those that it reads."""
        seen: set[Node] = set()

        def defined(node: Node) -> Iterator[str]:
            if node in seen:
                return
            seen.add(node)
            for bits in () if node.kind in SOURCES else node.inputs:
                for run, _ in runs(bits, self._names.drivers):
                    if run[0] > 1:
                        yield from defined(self._names.drivers[run[0]])
            if node.kind not in SOURCES and (label := self._signals.get(node)):
                yield from self._wire(node, label)
            for bits, field in self._names.fields[node].items():
                yield f"  wire {_typed(field)} = {self._text.part(bits)};"

        for node in self._netlist.nodes:
            yield from defined(node)

    def _wire(self, node: Node, label: Label) -> Iterator[str]:
        wire = f"{_marks(label.attributes)}wire {_typed(label)}"
        target = f"assign {label.name}" if label.name in self._ports else wire
        if node.kind != "case":
            yield f"  {target} = {self._text.definition(node)};"
            return
        # A chain of ?: would be slow hardware, and `always @*` need not run at time 0.
        function = self._names.claim(f"{label.name}_for")
        selector = self._text.of(node.inputs[0])
        otherwise, *arms = map(self._text.assigned, node.inputs[1:])
        words = re.findall(r"(?<![$'\w])\w+", " ".join([selector, otherwise, *arms]))
        arguments = [
            self._declared[word] for word in dict.fromkeys(words) if word in self._declared
        ]
        inputs = ", ".join(f"input {_typed(argument)}" for argument in arguments)
        yield f"  function {_typed(Label(function, label.bits))}({inputs});"
        yield f"    case ({selector})"
        for match, arm in zip(node.matches, arms, strict=True):
            yield f"      {literal(match, len(node.inputs[0]))}: {function} = {arm};"
        yield from (f"      default: {function} = {otherwise};", "    endcase", "  endfunction")
        yield f"  {target} = {function}({', '.join(argument.name for argument in arguments)});"

    def _outputs(self) -> Iterator[str]:
        own = {label.name for label in self._signals.values()}
        for name, port in self._ports.items():
            if name not in own:
                yield f"  assign {name} = {self._text.assigned(port.bits)};"

    def _memory(self, key: str, memory: Memory) -> Iterator[str]:
        name, text, width, n = self._names.scope[key], self._text, memory.width, self._index
        # No bitstream fills a single-port RAM, and the design uses no word of it before writing it.
        unfilled = "huge" in str(memory.attributes.get("ram_style"))
        is_large = memory.depth * width > _MOST_CLEARED_BITS
        unfilled |= is_large and bool(memory.writes) and not memory.contents
        yield from ["`ifndef SYNTHESIS"] * unfilled
        yield f"  initial begin : {self._names.claim(f'{name}_at_power_up')}"
        yield f"    integer {n};"
        for low in range(0, memory.depth, _LOOP_WORDS):
            high = min(low + _LOOP_WORDS, memory.depth)
            loop = f"for ({n} = {low}; {n} < {high}; {n} = {n} + 1)"
            yield f"    {loop} {name}[{n}] = {literal(0, width)};"
        for word, value in enumerate(memory.contents):
            if value:
                yield f"    {name}[{word}] = {literal(value, width)};"
        yield "  end"
        yield from ["`endif"] * unfilled

        for clock, address, data, enables in memory.writes:
            for enable, part, bits in self._lanes(data, enables):
                store = f"{name}[{text.of(address)}]{part} <= {text.assigned(bits)};"
                yield f"  always @(posedge {text.of(clock)}) {self._when(enable)}{store}"
        for node in self._netlist.nodes:
            if node.kind == "read" and node.of == key:
                yield from self._read(node, memory)

    def _read(self, node: Node, memory: Memory) -> Iterator[str]:
        (clock, address, enable), text = node.inputs, self._text
        target, name = self._signals[node].name, self._names.scope[node.of]
        head = f"  always @(posedge {text.of(clock)}) {self._when(enable)}"
        load = f"{target} <= {name}[{text.of(address)}];"
        if not any(node.matches):
            yield head + load
            return
        yield from (f"{head}begin", f"    {load}")
        for seen, (_, written, data, enables) in zip(node.matches, memory.writes, strict=True):
            for enable, part, bits in self._lanes(data, enables) if seen else ():
                collides = f"{self._when(enable)}if (({text.of(written)}) == ({text.of(address)}))"
                yield f"    {collides} {target}{part} <= {text.assigned(bits)};"
        yield "  end"

    def _lanes(self, data: Bits, enables: Bits) -> Iterator[tuple[Bits, str, Bits]]:
        """The parts of a written word that have an enable of their own."""
        for enable, group in groupby(range(len(data)), enables.__getitem__):
            places = list(group)
            part = f"[{places[-1]}:{places[0]}]" * (len(places) < len(data))
            yield (enable,), part, data[places[0] : places[-1] + 1]

    def _when(self, enable: Bits) -> str:
        return "" if enable == (1,) else f"if ({self._text.of(enable)}) "

    def _registers(self) -> Iterator[Iterator[str]]:
        groups: dict[tuple[str, _Shape], list[list[str]]] = defaultdict(list)
        for node in self._netlist.nodes:
            if node.kind == "register":
                # Synthesis looks for `keep` on the flip-flop, which it makes from the block.
                keep = "(* keep *) " * ("keep" in self._signals[node].attributes)
                head = f"  {keep}always @(posedge {self._text.of(node.inputs[0])})"
                for target, value in self._pieces(node):
                    assignments: list[str] = []
                    groups[head, self._shape(target, value, assignments)].append(assignments)
        for (head, shape), members in groups.items():
            for first in range(0, len(members) * (shape != _HOLD), _BLOCK_REGISTERS):
                leaves = zip(*members[first : first + _BLOCK_REGISTERS], strict=True)
                yield _statement(head, shape, leaves, "  ")

    def _pieces(self, register: Node) -> Iterator[tuple[Bits, Bits]]:
        """Parts of a register that are assigned under different conditions stand apart."""
        value = register.inputs[1]
        parts = [run * count for run, count in runs(value, self._names.drivers)]
        start = 0
        for part in parts if any(map(self._branch, parts)) else [value]:
            yield register.output[start : start + len(part)], part
            start += len(part)

    def _branch(self, value: Bits) -> Node | None:
        node = self._text.folded(value)
        return node if node and node.kind in ("if", "case") else None

    def _shape(self, target: Bits, value: Bits, assignments: list[str]) -> _Shape:
        if value == target:
            return _HOLD
        if not (node := self._branch(value)):
            assignments.append(f"{self._text.part(target)} <= {self._text.assigned(value)};")
            return _ASSIGN
        selector, otherwise, *arms = node.inputs
        labels = tuple(literal(match, len(selector)) for match in node.matches)
        shapes = tuple(self._shape(target, arm, assignments) for arm in (*arms, otherwise))
        return self._text.of(selector), labels, shapes


def _statement(
    head: str, shape: _Shape, leaves: Iterator[Sequence[str]], indent: str
) -> Iterator[str]:
    """`head`, and under it the statement. `leaves` gives the assignments for each _ASSIGN."""
    if shape in (_HOLD, _ASSIGN):
        lines = next(leaves) if shape == _ASSIGN else [";"]
        if len(lines) == 1:
            yield f"{head} {lines[0]}"
        else:
            yield from (f"{head} begin", *(f"{indent}  {line}" for line in lines), f"{indent}end")
        return
    inner = indent + "  "
    selector, labels, arms = shape
    yield f"{head} begin"
    if labels:
        yield f"{inner}case ({selector})"
        for label, arm in zip((*labels, "default"), arms, strict=True):
            yield from _statement(f"{inner}  {label}:", arm, leaves, inner + "  ")
        yield f"{inner}endcase"
    else:
        word = "if"
        while shape not in (_HOLD, _ASSIGN) and not shape[1]:
            selector, _, (arm, shape) = shape
            yield from _statement(f"{inner}{word} ({selector})", arm, leaves, inner)
            word = "else if"
        if shape != _HOLD:
            yield from _statement(f"{inner}else", shape, leaves, inner)
    yield f"{indent}end"
