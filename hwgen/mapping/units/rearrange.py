"""Reshuffles, as a window without arithmetic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwgen.gateware.pick import PickSpec
from hwgen.gateware.scan import Bound, Coordinate, Scan
from hwgen.gateware.streams import Core
from hwgen.graph import Shape
from hwgen.integer.primitives import Rearrange, Walk
from hwgen.integer.program import Program
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, Unit, divisors, shape_of, useful_factors
from hwgen.mapping.units.sliding import can_fail, scanning_head
from hwgen.support.wording import counted

_LIKELY_DEPTH = 64
_MOST_WIRED = 256
"""The longest row that is reshuffled within one beat."""


@dataclass(frozen=True)
class _Tour:
    """Walks through a view, as in a `Rearrange`."""

    view: Shape
    start: Shape
    walks: tuple[Walk, ...]

    def scan(self) -> Scan:
        """Each position of the view is one beat."""
        view, walks = self.view, self.walks
        counts = tuple(walk.count for walk in walks)
        pitch = [math.prod(view[axis + 1 :]) for axis in range(len(view))]
        address = Coordinate(
            tuple(walk.step * pitch[walk.axis] for walk in walks),
            (sum(first * size for first, size in zip(self.start, pitch, strict=True)),),
        )
        bounds = (
            Bound(tuple(walk.step * (walk.axis == axis) for walk in walks), (first,), size)
            for axis, (first, size) in enumerate(zip(self.start, view, strict=True))
        )
        failing = tuple(bound for bound in bounds if can_fail(bound, counts))
        return Scan(math.prod(view), counts, address, failing)

    def split(self) -> "tuple[_Tour, _Tour] | None":
        """The tour from row to row and the one within each, for the shortest rows that allow it."""
        for cut in reversed(range(1, len(self.view))):
            outer = [walk for walk in self.walks if walk.axis < cut] or [Walk(1, 0, 0)]
            inner = [walk for walk in self.walks if walk.axis >= cut]
            nested = list(self.walks[len(self.walks) - len(inner) :]) == inner
            if nested and max(math.prod(self.view[cut:]), _reads(inner)) > 1:
                within = tuple(replace(walk, axis=walk.axis - cut) for walk in inner)
                return (
                    _Tour(self.view[:cut], self.start[:cut], tuple(outer)),
                    _Tour(self.view[cut:], self.start[cut:], within or (Walk(1, 0, 0),)),
                )
        return None


def _reads(walks: Sequence[Walk]) -> int:
    return math.prod(walk.count for walk in walks)


def _origins(scan: Scan) -> tuple[int, ...]:
    """What each read finds, with -1 for padding."""
    found = np.broadcast_to(scan.address.travel(scan.counts) + scan.address.starts[0], scan.counts)
    for bound in scan.bounds:
        position = bound.travel(scan.counts) + bound.starts[0]
        found = np.where((position >= 0) & (position < bound.limit), found, -1)
    return tuple(found.ravel().tolist())


class RearrangeUnit(Unit):
    """A beat holds several values where they are neighbours in both orders, and else one.

    A beat can also hold a whole row, if values stay within rows: their order is then wiring.
    """

    kind = "rearrange"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        super().__init__(program, steps)
        self._step: Rearrange = steps[0]
        view, start = self._step.view, self._step.start
        walks = [walk for walk in self._step.walks if walk.count > 1] or [Walk(1, 0, 0)]
        self._tour = _Tour(view, start, tuple(walks))
        moved = [walk.axis for walk in walks if walk.step]
        last = walks[-1]
        inner = range(last.axis + 1, len(view))
        self._in_rows = (
            last.step == 1
            and moved.count(last.axis) == 1
            and all(view[axis] == 1 and not start[axis] and axis not in moved for axis in inner)
        )

    def choices(self) -> list[Choice]:
        last = self._tour.walks[-1]
        row, start = self._step.view[last.axis], self._step.start[last.axis]
        if not self._in_rows:
            factors = [1]
        elif start == 0 and last.count <= row:
            factors = useful_factors(row)
        else:
            factors = divisors(math.gcd(row, start))
        choices = [
            Choice(max(layout.beats for layout in self._layouts(lanes)), lanes, 0, None)
            for lanes in factors
        ]
        if not self._step.loaded and (tours := self._tour.split()):
            layouts = self._whole_rows(tours[1])
            cycles, lanes = max(each.beats for each in layouts), max(each.row for each in layouts)
            if lanes <= _MOST_WIRED and cycles < min(choice.cycles for choice in choices):
                choices.append(Choice(cycles, lanes, 0, tours))
        return choices

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        given, made = shape_of(self.inputs[0].range), shape_of(self.output.range)
        fill, cores = self._step.fill, tuple[Core, ...]()
        if choice.folding:
            outer, inner = choice.folding
            (source, result), scan = self._whole_rows(inner), outer.scan()
            stored, origins = made if scan.bounds else given, _origins(inner.scan())
            cores = (
                PickSpec(
                    source=stored, result=made, lanes=source.lanes, origins=origins, fill=fill
                ),
            )
        else:
            (source, result), stored = self._layouts(choice.lanes), made
            scan = self._in_beats(choice.lanes).scan()
        depth = min(source.beats, _LIKELY_DEPTH)
        plan = Plan(
            summary=f"{self.shapes()}, {counted(choice.lanes, 'value')} per cycle",
            inputs=(source,),
            output=result,
            bits=self.output.range.bits,
            head=scanning_head(scan, given, stored, source.lanes, fill, depth),
            cores=cores,
            firings=scan.reads,
        )
        return plan.with_loaded_fill() if self._step.loaded else plan

    def _layouts(self, lanes: int) -> tuple[Layout, Layout]:
        last = self._tour.walks[-1]
        return (
            Layout(self.inputs[0].size, self._step.view[last.axis], lanes),
            Layout(self.output.size, last.count, lanes),
        )

    def _whole_rows(self, inner: _Tour) -> tuple[Layout, Layout]:
        given, made = math.prod(inner.view), _reads(inner.walks)
        return Layout(self.inputs[0].size, given, given), Layout(self.output.size, made, made)

    def _in_beats(self, lanes: int) -> _Tour:
        """The same walks, with the last one's axis counted in beats."""
        view, start, (*walks, last) = (
            list(self._step.view),
            list(self._step.start),
            self._tour.walks,
        )
        view[last.axis] = ceil_div(view[last.axis], lanes)
        start[last.axis] //= lanes
        walks.append(replace(last, count=ceil_div(last.count, lanes)))
        return _Tour(tuple(view), tuple(start), tuple(walks))
