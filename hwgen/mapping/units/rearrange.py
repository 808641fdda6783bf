"""Reshuffles, as a window without arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hwgen.gateware.scan import Bound, Coordinate, Scan
from hwgen.integer.primitives import Rearrange, Walk
from hwgen.integer.program import Program
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, Unit, divisors, shape_of, useful_factors
from hwgen.mapping.technology import Technology
from hwgen.mapping.units.sliding import can_fail, scanning_head
from hwgen.wording import counted

_LIKELY_DEPTH = 64


class RearrangeUnit(Unit):
    """A beat holds several values where they are neighbours in both orders, and else one."""

    kind = "rearrange"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self._step: Rearrange = steps[0]
        view, start = self._step.view, self._step.start
        self._walks = [walk for walk in self._step.walks if walk.count > 1] or [Walk(1, 0, 0)]
        moved = [walk.axis for walk in self._walks if walk.step]
        last = self._walks[-1]
        inner = range(last.axis + 1, len(view))
        self._in_rows = (
            last.step == 1
            and moved.count(last.axis) == 1
            and all(view[axis] == 1 and not start[axis] and axis not in moved for axis in inner)
        )

    def choices(self) -> list[Choice]:
        last = self._walks[-1]
        row, start = self._step.view[last.axis], self._step.start[last.axis]
        if not self._in_rows:
            factors = [1]
        elif start == 0 and last.count <= row:
            factors = useful_factors(row)
        else:
            factors = divisors(math.gcd(row, start))
        return [
            Choice(max(layout.beats for layout in self._layouts(lanes)), lanes, 0, None)
            for lanes in factors
        ]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        source, result = self._layouts(choice.lanes)
        scan = self._scan(choice.lanes, source.beats)
        head = scanning_head(
            scan,
            shape_of(self.inputs[0].range),
            shape_of(self.output.range),
            choice.lanes,
            self._step.fill,
            min(source.beats, _LIKELY_DEPTH),
        )
        return Plan(
            summary=f"{self.shapes()}, {counted(choice.lanes, 'value')} per cycle",
            inputs=(source,),
            output=result,
            bits=self.output.range.bits,
            head=head,
            cores=(),
            firings=scan.reads,
        )

    def _layouts(self, lanes: int) -> tuple[Layout, Layout]:
        last = self._walks[-1]
        return (
            Layout(self.inputs[0].size, self._step.view[last.axis], lanes),
            Layout(self.output.size, last.count, lanes),
        )

    def _scan(self, lanes: int, beats: int) -> Scan:
        """The same walks, with the last one's axis counted in beats."""
        view, start, (*walks, last) = list(self._step.view), list(self._step.start), self._walks
        view[last.axis] = ceil_div(view[last.axis], lanes)
        start[last.axis] //= lanes
        walks.append(replace(last, count=ceil_div(last.count, lanes)))

        counts = tuple(walk.count for walk in walks)
        pitch = [math.prod(view[axis + 1 :]) for axis in range(len(view))]
        address = Coordinate(
            tuple(walk.step * pitch[walk.axis] for walk in walks),
            (sum(first * size for first, size in zip(start, pitch, strict=True)),),
        )
        bounds = (
            Bound(tuple(walk.step * (walk.axis == axis) for walk in walks), (start[axis],), size)
            for axis, size in enumerate(view)
        )
        return Scan(beats, counts, address, tuple(b for b in bounds if can_fail(b, counts)))
