"""A straight-line formula with hardware of its own for every operation."""

from dataclasses import dataclass
from functools import cached_property

from amaranth import Cat, Const, Module, Shape, Value
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.formula_sources import Constants, Input, Lookup, Number, memory_ports
from hwgen.gateware.operators import Operator, SerialMultiplier
from hwgen.gateware.registers import pulse_chain, register
from hwgen.gateware.rom import read_in_order
from hwgen.gateware.streams import LEAD


@dataclass(frozen=True)
class Node:
    """`operands` are earlier nodes. A node with one lane serves all lanes of its readers."""

    action: Number | Input | Constants | Lookup | Operator | SerialMultiplier
    operands: tuple[int, ...]
    shape: Shape
    lanes: int

    @property
    def latency(self) -> int:
        if isinstance(self.action, Number | Input | Constants):
            return 0
        return LEAD if isinstance(self.action, Lookup) else self.action.latency


@dataclass(frozen=True, kw_only=True)
class FormulaPipelineSpec:
    """From a payload of `width` bits to `lanes` results of the last node.

    Beats come at least `pace` cycles apart.
    """

    nodes: tuple[Node, ...]
    width: int
    lanes: int
    pace: int = 1

    @cached_property
    def begins(self) -> list[int]:
        """The cycle in which each node takes its operands: at once, but constants just in time."""
        begins: list[int] = []
        for node in self.nodes:
            ready = (begins[index] + self.nodes[index].latency for index in node.operands)
            begins.append(max(ready, default=0))
        for index, node in enumerate(self.nodes):
            if isinstance(node.action, Constants):
                begins[index] = min((begins[user] for user in self._readers(index)), default=0)
        return begins

    def wait(self, index: int) -> int:
        """For how many cycles a node's result must be kept for its last reader."""
        if isinstance(self.nodes[index].action, Number):
            return 0
        ready = self.begins[index] + self.nodes[index].latency
        return max((self.begins[user] - ready for user in self._readers(index)), default=0)

    def keepers(self, index: int) -> range:
        """After how many cycles each register takes over a node's result, to keep it for a pace."""
        return range(0, self.wait(index), self.pace)

    @property
    def latency(self) -> int:
        return self.begins[-1] + self.nodes[-1].latency

    def build(self) -> "FormulaPipeline":
        return FormulaPipeline(self)

    def _readers(self, index: int) -> list[int]:
        return [user for user, node in enumerate(self.nodes) if index in node.operands]


class FormulaPipeline(FlowCore):
    """Compute a formula on each lane, with an operator for each of its `nodes`.

    Takes and gives one beat every `pace` cycles. Latency: that of the formula's longest path.
    """

    def __init__(self, spec: FormulaPipelineSpec) -> None:
        self._spec = spec
        roms = memory_ports(node.action for node in spec.nodes)
        super().__init__(spec.width, ArrayLayout(spec.nodes[-1].shape, spec.lanes), **roms)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        start = pulse_chain(m, self.i.start, spec.latency + LEAD * (spec.pace > 1), "start")
        # The lanes of each node's result, by the cycle in which they can be read.
        results: list[dict[int, list[Value]]] = []
        for index, (node, begin) in enumerate(zip(spec.nodes, spec.begins, strict=True)):
            operands = [
                [
                    results[source][begin][lane % spec.nodes[source].lanes]
                    for source in node.operands
                ]
                for lane in range(node.lanes)
            ]
            lanes = self._compute(m, node, operands, start[begin:], f"term{index}")
            ready = begin + node.latency
            timeline = dict.fromkeys(range(ready, spec.latency + 1), lanes)
            for cycle in (ready + later for later in spec.keepers(index)):
                due = start[cycle + LEAD] if spec.pace > 1 else 1
                kept = [
                    register(m, value, f"term{index}_lane{lane}_at{cycle + 1}", enable=due)
                    for lane, value in enumerate(timeline[cycle])
                ]
                timeline |= dict.fromkeys(range(cycle + 1, cycle + spec.pace + 1), kept)
            results.append(timeline)
        last = results[-1][spec.latency]
        m.d.comb += [
            self.o.start.eq(start[spec.latency]),
            self.o.payload.eq(Cat(last * (spec.lanes // len(last)))),
        ]
        return m

    def _compute(
        self, m: Module, node: Node, operands: list[list[Value]], start: list[Value], name: str
    ) -> list[Value]:
        match node.action:
            case Number(value):
                return [Const(value, node.shape)]
            case Input() as source:
                return source.values(self.i.payload)
            case Constants(port=port, words=words, repeats=repeats):
                read_in_order(m, getattr(self, port), start[0], words, repeats)
                return list(getattr(self, port).data)
            case Lookup(ports=ports):
                tables = [getattr(self, port) for port in ports]
                for table, (index,) in zip(tables, operands, strict=True):
                    m.d.comb += table.addr.eq(index)
                return [table.data[0] for table in tables]
            case SerialMultiplier() as multiplier:
                return [
                    multiplier.build(m, values, node.shape, f"{name}_lane{lane}", start[LEAD:])
                    for lane, values in enumerate(operands)
                ]
            case operator:
                return [
                    operator.build(m, values, node.shape, f"{name}_lane{lane}")
                    for lane, values in enumerate(operands)
                ]
