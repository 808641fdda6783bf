"""Reads an Amaranth fragment, with all fragments inside it, into one flat netlist."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby
from typing import Any

from amaranth import hdl
from amaranth.hdl._ast import Assign, Concat, Operator, Part, Slice, Switch, SwitchValue
from amaranth.hdl._ir import RequirePosedge

from hwgen.backend.emit.verilog.choices import Assignment, Conditions, Selection
from hwgen.backend.emit.verilog.netlist import (
    Bits,
    Instance,
    Label,
    Memory,
    Netlist,
    Node,
    Port,
    constant,
    replaced,
    resized,
    without_chains,
)
from hwgen.backend.emit.verilog.values import Values

_Drivers = dict[Any, list[Assignment]]
"""A signal's assignments by their clock domain, which is None for those without a clock."""


def read(fragment: Any, ports: Sequence[Port]) -> tuple[Netlist, dict[int, Any]]:
    """Also gives each signal that is used, by its `duid`."""
    reader = _Reader()
    return reader.read(fragment, ports), {key: s for key, (s, *_) in reader.values.signals.items()}


class _Reader:
    def __init__(self) -> None:
        self._netlist = Netlist()
        self.values = Values(self._netlist)
        self._sources: dict[int, int] = {}
        self._drivers: dict[int, _Drivers] = defaultdict(lambda: defaultdict(list))
        self._scopes: list[tuple[str, dict[int, Any]]] = []

    def read(self, fragment: Any, ports: Sequence[Port]) -> Netlist:
        netlist, values = self._netlist, self.values
        for port in ports:
            netlist.ports[port.name] = Label(port.name, *values.number(port.signal))
        self._fragment(fragment, "")
        values.used = {}
        for key, drivers in self._drivers.items():
            self._drive(*values.signals[key][:2], drivers)
        for port in ports:
            if port.is_input:
                node = values.node("input", [], len(port.signal))
                node.of = port.name
                self._connect(port.signal, node.output)
        for signal, bits, _ in values.signals.values():
            if not all(map(self._sources.__contains__, bits)):
                for net, first in zip(bits, constant(signal.init, len(bits)), strict=True):
                    self._sources.setdefault(net, first)

        sources, chosen = without_chains(self._sources), dict[int, int]()
        self._label(ports, sources)
        for step in values.steps:
            if isinstance(step, Node):
                step.inputs = [replaced(bits, sources) for bits in step.inputs]
                values.narrow(step)
                netlist.nodes.append(step)
            else:
                chosen.update(zip(step.output, step.add_to(netlist, sources), strict=True))
        for connected in netlist.connections():
            connected[:] = [replaced(bits, sources) for bits in connected]
        netlist.replace(chosen)
        return netlist

    def _fragment(self, fragment: Any, prefix: str) -> None:
        """`prefix` goes before its names."""
        values = self.values
        self._scopes.append((prefix, used := values.used))
        values.domains = domains = {**values.domains, **fragment.domains}
        for domain, statements in fragment.statements.items():
            self._statements(statements, self._domain(domain), ())
        for index, (inner, name, _) in enumerate(fragment.subfragments):
            name = prefix + (name or f"U${index}")
            if isinstance(inner, hdl.Instance):
                self._instance(inner, name)
            elif isinstance(inner, hdl.MemoryInstance):
                self._memory(inner, name)
            elif type(inner) is hdl.Fragment:
                values.used = {}
                self._fragment(inner, f"{name}_")
                values.used, values.domains = used, domains
            elif not isinstance(inner, RequirePosedge):
                raise NotImplementedError(f"hwgen writes no Verilog for {type(inner).__name__}.")

    def _domain(self, name: str) -> Any:
        domain = None if name == "comb" else self.values.domains[name]
        if domain and (domain.clk_edge != "pos" or domain.async_reset):
            raise NotImplementedError(
                "hwgen writes no Verilog for falling clock edges or asynchronous resets."
            )
        return domain

    def _statements(self, statements: Sequence[Any], domain: Any, conditions: Conditions) -> None:
        values = self.values
        for statement in statements:
            if type(statement) is Assign:
                width = len(values.bits(statement.lhs))
                bits, signed = values.number(statement.rhs)
                whole = Assignment(conditions, 0, resized(bits, width, signed))
                self._assign(statement.lhs, whole, domain)
            elif type(statement) is Switch:
                cases = statement.cases
                selection = Selection(values.bits(statement.test), [case[0] for case in cases])
                for n, (_, inner, _) in enumerate(cases):
                    self._statements(inner, domain, (*conditions, (selection, n)))
            else:
                raise NotImplementedError(f"hwgen writes no Verilog for {statement!r}.")

    def _assign(self, target: Any, assignment: Assignment, domain: Any) -> None:
        if type(target) is hdl.Signal:
            self._drivers[target.duid][domain].append(assignment)
            return
        for inner, conditions, start in self._places(target):
            # The part of the assignment that falls within `inner`.
            low = assignment.start + start
            bits = assignment.bits[max(-low, 0) : max(len(inner) - low, 0)]
            if bits:
                part = Assignment(assignment.conditions + conditions, max(low, 0), bits)
                self._assign(inner, part, domain)

    def _places(self, target: Any) -> Iterator[tuple[Any, Conditions, int]]:
        """What `target` is made of, when, and where in that its first bit lies."""
        kind = type(target)
        if kind is Slice:
            yield target.value, (), target.start
        elif kind is Operator:
            yield target.operands[0], (), 0
        elif kind is Concat:
            start = 0
            for part in target.parts:
                yield part, (), start
                start -= len(part)
        elif kind is Part:
            offset = self.values.bits(target.offset)
            starts = range(0, len(target.value), target.stride)[: 1 << len(offset)]
            digits = (constant(n, len(offset))[::-1] for n in range(len(starts)))
            selection = Selection(offset, [["".join(map(str, each))] for each in digits])
            for n, start in enumerate(starts):
                yield target.value, ((selection, n),), start
        else:
            assert kind is SwitchValue, f"{target!r} cannot be assigned"
            selection = Selection(self.values.bits(target.test), [p for p, _ in target.cases])
            for n, (_, arm) in enumerate(target.cases):
                yield arm, ((selection, n),), 0

    def _connect(self, target: Any, source: Bits, start: int = 0) -> None:
        nets = self.values.bits(target)[start : start + len(source)]
        if not self._sources.keys().isdisjoint(nets):
            raise hdl.DriverConflict(f"{target!r} has several drivers.")
        self._sources.update(zip(nets, source, strict=True))

    def _drive(self, signal: Any, nets: Bits, drivers: _Drivers) -> None:
        if len(drivers) == 1 and self._sources.keys().isdisjoint(nets):
            ((domain, assignments),) = drivers.items()
            self._drive_part(signal, nets, 0, domain, assignments)
            return
        for domain, assignments in drivers.items():
            places = {n for _, low, bits in assignments for n in range(low, low + len(bits))}
            for _, run in groupby(enumerate(sorted(places)), lambda pair: pair[1] - pair[0]):
                part = [place for _, place in run]
                low, high = part[0], part[-1] + 1
                inside = [a._replace(start=a.start - low) for a in assignments]
                inside = [a for a in inside if a.bits and 0 <= a.start < high - low]
                self._drive_part(signal, nets[low:high], low, domain, inside)

    def _drive_part(
        self, signal: Any, nets: Bits, start: int, domain: Any, assignments: list[Assignment]
    ) -> None:
        values, first = self.values, constant(signal.init >> start, len(nets))
        value = nets if domain else first
        if domain and domain.rst is not None and not signal.reset_less:
            reset = Selection(values.bits(domain.rst), [["1"]])
            assignments = [*assignments, Assignment(((reset, 0),), 0, first)]
        for n, (conditions, _, bits) in enumerate(assignments):
            if conditions or len(bits) < len(nets):
                value = values.process(value, assignments[n:])
                break
            value = bits
        if domain and nets:
            value = values.node("register", [values.bits(domain.clk), value], len(nets)).output
            self._netlist.high.update(compress(value, first))
        self._connect(signal, value, start)

    def _instance(self, instance: Any, name: str) -> None:
        if instance.parameters:
            raise NotImplementedError(f"hwgen cannot pass parameters to {instance.type}.")
        values = self.values
        ports = {port: values.bits(value) for port, (value, _) in instance.ports.items()}
        ports = {port: bits for port, bits in ports.items() if bits}
        for port, bits in ports.items():
            value, way = instance.ports[port]
            if way == "o":
                node = values.node("result", [], len(bits))
                node.of = f"{name}__{port}"
                self._connect(value, node.output)
        self._netlist.instances.append(Instance(name, instance.type, [*ports], [*ports.values()]))

    def _memory(self, fragment: Any, name: str) -> None:
        values, data = self.values, fragment._data
        width = hdl.Shape.cast(data.shape).width
        words = data.init._raw if any(data.init._raw) else ()
        contents = tuple(word & ((1 << width) - 1) for word in words)
        memory = Memory(width, data.depth, _attributes(fragment._attrs), contents)
        self._netlist.memories[name] = memory
        for port in fragment._write_ports:
            word, address, enables = map(values.bits, (port._data, port._addr, port._en))
            enables = tuple(enables[n // port._granularity] for n in range(width))
            clock = values.bits(self._domain(port._domain).clk)
            memory.writes.append([clock, address or (0,), word, enables])
        for port in fragment._read_ports:
            address = values.bits(port._addr) or (0,)
            if domain := self._domain(port._domain):
                inputs = [values.bits(domain.clk), address, values.bits(port._en)]
                node = values.node("read", inputs, width)
                seen = port._transparent_for
                node.matches = tuple(int(n in seen) for n in range(len(memory.writes)))
            else:
                node = values.node("word", [address], width)
            node.of = name
            self._connect(port._data, node.output)

    def _label(self, ports: Sequence[Port], sources: Mapping[int, int]) -> None:
        """Of equally good names the first is taken: signals, then ports, then their fields."""
        netlist, values = self._netlist, self.values
        public = {port.signal.duid for port in ports}
        for prefix, used in self._scopes:
            named = [signal for signal in used.values() if signal.name[:1] not in "$"]
            own = [signal for signal in named if prefix or signal.duid not in public]
            netlist.labels += [Label(prefix + s.name, *values.number(s)) for s in own]
            for port in () if prefix else sorted(ports, key=lambda port: not port.is_input):
                netlist.labels.append(netlist.ports[port.name])
            for signal in named:
                fields = values.fields(signal._format, prefix + signal.name)
                netlist.labels += [Label(name, *number) for name, number in fields]
        netlist.labels = [label for label in netlist.labels if label.bits]
        # All names of the same nets share their attributes, as any of them may be the one printed.
        marks: dict[Bits, dict[str, str]] = defaultdict(dict)
        for signal, bits, _ in values.signals.values():
            if signal.attrs:
                marks[replaced(bits, sources)] |= _attributes(signal.attrs)
        for label in netlist.labels:
            label.bits = replaced(label.bits, sources)
            label.attributes = marks.get(label.bits, label.attributes)


def _attributes(given: Mapping[str, str | int]) -> dict[str, str]:
    return {key: f'"{v}"' if isinstance(v, str) else f"{v:d}" for key, v in given.items()}
