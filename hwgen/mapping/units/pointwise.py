"""A function of one value at a time that follows no accumulator."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hwgen.gateware.join import JoinSpec
from hwgen.integer.primitives import Rescale
from hwgen.integer.program import Program
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Choice, Plan, Unit, shape_of, useful_factors
from hwgen.mapping.units.accumulating import FINISHERS, NOTHING_MISSING
from hwgen.mapping.units.sliding import pixel_lanes
from hwgen.support.wording import counted


class PointwiseUnit(Unit):
    """Folded over channels, or slowed to several cycles per value."""

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self.kind, self._step = type(steps[0]).__name__.lower(), steps[0]
        source = self._source = self.inputs[0].range
        self._finisher = FINISHERS[type(steps[0])](steps[0], self.output, source.low, source.high)

    def choices(self) -> list[Choice]:
        foldings = [(1, pace) for pace in useful_factors(self._finisher.slowest)[1:]]
        foldings += [(lanes, 1) for lanes in useful_factors(self.output.shape[-1])]
        if self._by_channel():
            foldings += [(lanes, 1) for lanes in pixel_lanes(self.output)]
        return [
            Choice(Layout.of_tensor(self.output.shape, lanes).beats * pace, lanes, 0, (lanes, pace))
            for lanes, pace in foldings
        ]

    def _by_channel(self) -> bool:
        """Whether all pixels have the same constants."""
        if isinstance(step := self._step, Rescale):
            constants = [step.offset, step.multiplier, step.shift]
        else:
            constants = [step.thresholds[..., 0], step.sign]
        return all(math.prod(np.shape(array)[:-1]) == 1 for array in constants)

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        (lanes, pace), source = choice.folding, shape_of(self._source)
        finish = self._finisher.build(source, lanes, pace, NOTHING_MISSING, technology)
        layout = Layout.of_tensor(self.output.shape, lanes)
        return Plan(
            summary=f"{self.shapes()}, {counted(lanes, 'value')} "
            f"in {counted(finish.pace, 'cycle')}",
            inputs=(layout,),
            output=layout,
            bits=self.output.range.bits,
            head=JoinSpec(widths=(lanes * source.width,), repeats=(1,)),
            cores=(finish.core,),
            roms=finish.roms,
            firings=layout.beats,
            pace=finish.pace,
        )
