"""A function of a narrow value, looked up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hwgen.gateware.join import JoinSpec
from hwgen.gateware.table import TableSpec
from hwgen.integer.primitives import Table
from hwgen.integer.program import Program
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Choice, Plan, RomPlan, Unit, shape_of, useful_factors
from hwgen.mapping.units.sliding import pixel_lanes
from hwgen.support.wording import counted


class TableUnit(Unit):
    """Each lane has its own copy of the table."""

    kind = "table"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self._table: Table = steps[0]
        source = self.inputs[0].range
        self._address_bits = max(1, (source.high - source.low).bit_length())

    def choices(self) -> list[Choice]:
        return [
            Choice(Layout.of_tensor(self.output.shape, lanes).beats, lanes, 0, None)
            for lanes in (*useful_factors(self.output.shape[-1]), *pixel_lanes(self.output))
        ]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        source, bits = shape_of(self.inputs[0].range), self.output.range.bits
        layout = Layout.of_tensor(self.output.shape, choice.lanes)
        contents = f"the result for the input whose low {self._address_bits} bits are the address"
        loaded = bool(self._table.loaded)
        return Plan(
            summary=f"{self.shapes()}, {counted(choice.lanes, 'look-up')} per cycle",
            inputs=(layout,),
            output=layout,
            bits=bits,
            head=JoinSpec(widths=(choice.lanes * source.width,), repeats=(1,)),
            cores=(
                TableSpec(
                    source=source, lanes=choice.lanes, address_bits=self._address_bits, bits=bits
                ),
            ),
            roms=tuple(
                RomPlan(
                    f"table{lane}", 1 << self._address_bits, bits, contents, self._words, loaded
                )
                for lane in range(choice.lanes)
            ),
            firings=layout.beats,
        )

    def _words(self) -> tuple[int, ...]:
        source, size = self.inputs[0].range, 1 << self._address_bits
        inputs = np.minimum((np.arange(size) - source.low) % size + source.low, source.high)
        mask = (1 << self.output.range.bits) - 1
        return tuple(int(entry) & mask for entry in self._table.entries[inputs - self._table.first])
