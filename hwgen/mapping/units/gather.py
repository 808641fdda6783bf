"""An embedding table."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from hwgen.gateware.gather import GatherSpec
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.rom import Field, pack_words
from hwgen.integer.primitives import Gather
from hwgen.integer.program import Program
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, RomPlan, Unit, useful_factors
from hwgen.support.wording import counted


class GatherUnit(Unit):
    """The table is stored once, in words of as many values as leave per cycle."""

    kind = "gather"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        step: Gather = steps[0]
        self._rows = step.rows[: self.inputs[0].range.high + 1]

    def choices(self) -> list[Choice]:
        width = self._rows.shape[1]
        return [
            Choice(self.inputs[0].size * ceil_div(width, lanes), lanes, 0, None)
            for lanes in useful_factors(width)
        ]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        (rows, width), indices, bits = self._rows.shape, self.inputs[0], self.output.range.bits
        layout = Layout(self.output.size, width, choice.lanes)
        core = GatherSpec(
            index_bits=indices.range.bits,
            rows=rows,
            beats=layout.beats_per_row,
            width=choice.lanes * bits,
        )
        values = counted(choice.lanes, "value")
        per_row = counted(core.beats, "word")
        contents = f"{values} of a table's row from the lowest bits up, in {per_row} a row"
        words = partial(self._words, choice.lanes)
        loaded = bool(self.steps[0].loaded)
        return Plan(
            summary=f"{self.shapes()}, {counted(rows, 'row')}, {values} per cycle",
            inputs=(Layout(indices.size, indices.size, 1),),
            output=layout,
            bits=bits,
            head=JoinSpec(widths=(core.index_bits,), repeats=(core.beats,)),
            cores=(core,),
            roms=(RomPlan("rows", rows * core.beats, core.width, contents, words, loaded),),
            firings=layout.beats,
        )

    def _words(self, lanes: int) -> tuple[int, ...]:
        mask = (1 << self.output.range.bits) - 1
        rows = np.pad(self._rows, ((0, 0), (0, -self._rows.shape[1] % lanes)))
        return pack_words([Field(0, mask)], [rows.reshape(-1, lanes).astype(np.int64) & mask])
