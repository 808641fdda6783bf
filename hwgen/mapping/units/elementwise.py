"""A formula of several inputs, as a pipeline or on a small sequencer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hwgen.gateware.formula_pipeline import FormulaPipelineSpec, Node
from hwgen.gateware.formula_sequencer import FormulaSequencerSpec
from hwgen.gateware.formula_sources import Constants, Input, Lookup, Number
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.streams import Core
from hwgen.integer.program import Program
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.constants import ConstantTable
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.formula_operators import choose_operator, low_zeros, number_of, serial_pace
from hwgen.mapping.layout import Layout
from hwgen.mapping.microcode import assemble
from hwgen.mapping.places import with_rank
from hwgen.mapping.plan import Choice, Plan, RomPlan, Unit, shape_of, useful_factors
from hwgen.support.wording import counted

_SEQUENCED = "sequenced"
_PIPELINED = "pipelined"
_PACED = "paced"


class ElementwiseUnit(Unit):
    """Folded over the last axis that is longer than 1, or slowed to many cycles per value."""

    kind = "elementwise"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self._terms: tuple[Term, ...] = steps[0].terms
        self._zeros = low_zeros(self._terms)
        self._microcode = assemble(self._terms)
        self._shape = self.output.shape or (1,)
        while len(self._shape) > 1 and self._shape[-1] == 1:
            self._shape = self._shape[:-1]

    def choices(self) -> list[Choice]:
        pipelined = [
            Choice(self._layout(lanes).beats, lanes, 0, _PIPELINED)
            for lanes in useful_factors(self._shape[-1])
        ]
        if pace := serial_pace(self._terms):
            pipelined.append(Choice(self.output.size * pace, 1, 0, _PACED))
        return [*pipelined, Choice(self.output.size * self._microcode.steps, 1, 0, _SEQUENCED)]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        layout = self._layout(choice.lanes)
        inputs = tuple(
            layout if value.size == layout.size else Layout(value.size, value.size, 1)
            for value in self.inputs
        )
        head = JoinSpec(
            widths=tuple(
                each.lanes * value.range.bits
                for each, value in zip(inputs, self.inputs, strict=True)
            ),
            repeats=tuple(layout.beats // each.beats for each in inputs),
        )
        roms: list[RomPlan] = []
        pace = choice.cycles // layout.beats
        if choice.folding == _SEQUENCED:
            core = self._sequencer(head, choice.lanes, roms, technology)
        else:
            core = self._pipeline(head, choice.lanes, pace, roms, technology)
        rate = f"{counted(choice.lanes, 'value')} in {counted(pace, 'cycle')}"
        return Plan(
            summary=f"{self.shapes()}, {rate}",
            inputs=inputs,
            output=layout,
            bits=self.output.range.bits,
            head=head,
            cores=(core,),
            roms=tuple(roms),
            firings=layout.beats,
            pace=pace,
        )

    def _layout(self, lanes: int) -> Layout:
        return Layout(self.output.size, self._shape[-1], lanes)

    def _pipeline(
        self, head: JoinSpec, lanes: int, pace: int, roms: list[RomPlan], technology: Technology
    ) -> Core:
        nodes: list[Node] = []
        for position, term in enumerate(self._terms):
            action: Any
            operands = term.operands
            own_lanes = max((nodes[operand].lanes for operand in operands), default=1)
            if term.operation is Operation.LOOKUP:
                action = self._lookup(position, own_lanes, roms)
            elif operands:
                action, operands = choose_operator(term, self._terms, self._zeros, pace, technology)
            else:
                action = self._given(position, head, lanes, roms)
                own_lanes = 1 if isinstance(action, Number) else action.lanes
            nodes.append(Node(action, operands, shape_of(term.range), own_lanes))
        return FormulaPipelineSpec(
            nodes=tuple(nodes), width=sum(head.widths), lanes=lanes, pace=pace
        )

    def _sequencer(
        self, head: JoinSpec, lanes: int, roms: list[RomPlan], technology: Technology
    ) -> Core:
        code = self._microcode
        sources: list[Number | Input | Constants | Lookup] = []
        for source in code.sources:
            if isinstance(source, Number):
                sources.append(source)
            elif self._terms[source].operation is Operation.LOOKUP:
                sources.append(self._lookup(source, lanes, roms))
            else:
                sources.append(self._given(source, head, lanes, roms))
        slots = len(set(code.slots.values()))
        spec = FormulaSequencerSpec(
            width=sum(head.widths),
            result=shape_of(self.output.range),
            bits=code.bits,
            latch_bits=code.latch_bits,
            slots=slots,
            stride=code.stride,
            bases=code.bases,
            sources=tuple(sources),
            steps=code.steps,
            style=technology.ram(max(slots, 2), code.bits)[0],
        )
        layout = spec.instruction

        def words() -> tuple[int, ...]:
            return tuple(layout.const(fields).as_bits() for fields in code.fields())

        roms.append(RomPlan("program", code.steps, layout.size, "one cycle's instruction", words))
        return spec

    def _given(
        self, position: int, head: JoinSpec, lanes: int, roms: list[RomPlan]
    ) -> Number | Input | Constants:
        """A term without operands. It has one lane if it stays the same along a row."""
        term = self._terms[position]
        shape = shape_of(term.range)
        if (number := number_of(term)) is not None:
            return Number(number)
        if term.operation is Operation.INPUT:
            index = term.parameter
            return Input(shape, head.widths[index] // shape.width, sum(head.widths[:index]))

        sizes = with_rank(term.array.shape, len(self.output.shape))
        array = term.array.reshape(sizes[: len(self._shape)])
        table = ConstantTable(self._shape, array)
        words, repeats = table.order(lanes)
        own_lanes = lanes if array.shape[-1] > 1 else 1
        port, column = f"constants{position}", table.column(array)
        rom = table.rom(port, _fields(term), [column], own_lanes, "a constant")
        roms.append(replace(rom, loaded=term.loaded))
        return Constants(shape, own_lanes, port, words, repeats)

    def _lookup(self, position: int, lanes: int, roms: list[RomPlan]) -> Lookup:
        term = self._terms[position]
        ports = tuple(f"table{position}_{lane}" for lane in range(lanes))
        words, fill = len(term.array), partial(pack_words, _fields(term), [term.array[:, None]])
        roms += [
            RomPlan(port, words, term.range.bits, "a table's entry", fill, term.loaded)
            for port in ports
        ]
        return Lookup(shape_of(term.range), ports, words)


def _fields(term: Term) -> list[Field]:
    return [Field(term.range.low, term.range.high)]
