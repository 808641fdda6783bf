"""A folding for every layer: the cheapest set that keeps to an interval and a multiplier budget."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

from hwgen.integer.program import Port, Program
from hwgen.mapping.conversion import conversions
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import converter_area
from hwgen.mapping.fusion import Fuser
from hwgen.mapping.goal import Goal
from hwgen.mapping.layout import Layout
from hwgen.mapping.netlist import Netlist
from hwgen.mapping.overlap import Overlap
from hwgen.mapping.plan import Choice, Plan, Unit
from hwgen.mapping.unrolling import Unrolling, choices_of, sketch

_SHORTLIST = 24
"""Foldings that are priced per layer. A bigger one than these is not going to be cheaper."""

_PROMISING = 8
_NEARLY_AS_LEAN = 1.25
_FAR_DEARER = 1.25
_LOGIC_PER_MISSING_DSP = 70
_TOO_SLOW = 1e9
_ROUNDS = 3

Chosen = dict[Unit, Choice]


class Allocator:
    def __init__(
        self,
        program: Program,
        units: Sequence[Unit],
        carriers: Mapping[str, str],
        goal: Goal,
        other: "Allocator | None" = None,
    ) -> None:
        """What an `other` one for the same goal has planned is not planned again."""
        self.units, self.technology = units, goal.technology
        self._program, self._carriers, self._goal = program, carriers, goal
        self._choices: dict[Unit, list[Choice]] = {
            unit: sorted(
                choices, key=lambda choice: (choice.lanes, choice.beat_pixels, choice.cycles)
            )
            for unit, choices in choices_of(program, units, goal).items()
        }
        if other:
            for unit in self._choices.keys() & other._choices.keys():
                if len(self._choices[unit]) == len(other._choices[unit]):
                    self._choices[unit] = other._choices[unit]
        self._kinds = {unit: _by_kind(choices) for unit, choices in self._choices.items()}
        self._fuser: Fuser = other._fuser if other else Fuser(program, carriers, goal)
        self._plans: dict[tuple[Unit, Choice, Technology], Plan] = other._plans if other else {}
        makers = {unit.output.name: unit for unit in units}
        self._sources = {
            unit: [makers.get(carriers[value.name]) for value in unit.inputs] for unit in units
        }
        self._readers: dict[Unit | None, list[tuple[Unit | None, int]]] = defaultdict(list)
        for unit in units:
            for index, source in enumerate(self._sources[unit]):
                self._readers[source].append((unit, index))
        for index, port in enumerate(program.outputs):
            self._readers[makers.get(carriers[port.value])].append((None, index))
        self._entries = {port.value: port for port in program.inputs}

    @cached_property
    def looping(self) -> list[Unit]:
        """The layers in the loops of the model's states."""
        return [unit for unit in self.units if unit.output.name in self._program.looped]

    def choices(self, unit: Unit) -> Sequence[Choice]:
        return self._choices[unit]

    def fastest(self, unit: Unit) -> int:
        return min(choice.cycles for choice in self._choices[unit])

    def intervals(self) -> list[int]:
        """Every interval at which some layer's folding changes, from the least possible up."""
        least = max(map(self.fastest, self.units), default=1)
        least = max(least, self._goal.ports.least_interval(self._program))
        found = {choice.cycles for choices in self._choices.values() for choice in choices}
        return sorted(cycles for cycles in found | {least} if cycles >= least)

    def least_multipliers(self, interval: int) -> int:
        return sum(self.smallest(unit, interval).multipliers for unit in self.units)

    def best_interval(self, multipliers: int) -> int | None:
        intervals = self.intervals()
        first = bisect.bisect_left(
            intervals, True, key=lambda interval: self.least_multipliers(interval) <= multipliers
        )
        return intervals[first] if first < len(intervals) else None

    def balance(
        self, interval: int, multipliers: int | None = None, technology: Technology | None = None
    ) -> Chosen:
        """Start from the fewest multipliers, then let each layer in turn take a cheaper folding."""
        chosen = self.leanest(interval)
        spare = math.inf if multipliers is None else multipliers
        spare -= sum(choice.multipliers for choice in chosen.values())
        plans = self.plans(chosen)
        for _ in range(_ROUNDS):
            for unit in self.units:
                most = chosen[unit].multipliers + spare
                chosen[unit] = self._cheapest(unit, interval, plans, most, technology)
                plans[unit] = self.plan(unit, chosen[unit])
                spare = most - chosen[unit].multipliers
        return chosen

    def leanest(self, interval: int) -> Chosen:
        return {unit: self.smallest(unit, interval) for unit in self.units}

    def rough_area(self, interval: int) -> Area:
        return sum(
            (plan.rough_area for plan in self.plans(self.leanest(interval)).values()), Area()
        )

    def rough_interval(self, limits: Area) -> int:
        """About the shortest that is within `limits`."""

        def within(interval: int) -> bool:
            area = self.rough_area(interval)
            displaced = max(0, area.dsp - limits.dsp) * _LOGIC_PER_MISSING_DSP
            return area.logic_cells + displaced <= limits.logic_cells

        intervals = self.intervals()
        return intervals[min(bisect.bisect_left(intervals, True, key=within), len(intervals) - 1)]

    def promising(self, unit: Unit, limits: Sequence[float], market: Technology) -> list[Choice]:
        """For each limit on the cycles and each kind of folding, the cheapest one and the one that
        gives most speed for its price, unless a faster one of another kind is far cheaper."""

        @cache
        def price(choice: Choice) -> float:
            if isinstance(choice.folding, Unrolling):
                return market.prices.of(self.plan(unit, choice, market).rough_area)
            return unit.guess(choice, market)

        found = []
        for choices in self._kinds[unit]:
            fastest = min(choice.cycles for choice in choices)
            for cycles in sorted({max(fastest, int(limit)) for limit in limits}):
                fitting = (choice for choice in choices if choice.cycles <= cycles)
                lean = list(itertools.islice(fitting, _SHORTLIST))
                near = [c for c in lean if c.lanes <= lean[0].lanes * _NEARLY_AS_LEAN]
                found += [min(near, key=price), min(near, key=lambda c: price(c) * c.cycles)]
        # Prices may yet change, which serial and unrolled adders do not feel as multipliers do.
        folded = {c for c in found if not (c.digit_bits or isinstance(c.folding, Unrolling))}

        def is_outdone(choice: Choice) -> bool:
            quicker = (other for other in folded if other.cycles <= choice.cycles)
            return choice in folded and price(choice) > _FAR_DEARER * min(map(price, quicker))

        return [choice for choice in dict.fromkeys(found) if not is_outdone(choice)]

    def overlap(self) -> Overlap:
        return Overlap(self._program, self.units, self._carriers, self._goal.ports)

    def converters(self, unit: Unit, plan: Plan, others: Mapping[Unit, Plan]) -> Area:
        """Those between a layer and its neighbours."""
        links = self._links(unit, plan, others)
        return sum((area for link in links for area, _ in _converters(*link)), Area())

    def plan(self, unit: Unit, choice: Choice, technology: Technology | None = None) -> Plan:
        key = unit, choice, technology or self.technology
        if (plan := self._plans.get(key)) is None:
            unrolled = isinstance(choice.folding, Unrolling)
            plan = (partial(sketch, self._program, unit) if unrolled else unit.plan)(*key[1:])
            plan = self._plans[key] = replace(plan, technology=key[2])
        return plan

    def mixed_plans(self, unit: Unit, choice: Choice, technology: Technology) -> list[Plan]:
        if isinstance(choice.folding, Unrolling):
            return []
        return [replace(p, technology=technology) for p in unit.mixed_plans(choice, technology)]

    def plans(self, chosen: Chosen) -> dict[Unit, Plan]:
        return {unit: self.plan(unit, choice) for unit, choice in chosen.items()}

    def connect(self, plans: Mapping[Unit, Plan]) -> Netlist:
        return Netlist(self._program, self._fuser.fused(plans), self._carriers, self._goal.ports)

    def _cheapest(
        self,
        unit: Unit,
        interval: int,
        others: Mapping[Unit, Plan],
        multipliers: float,
        technology: Technology | None,
    ) -> Choice:
        prices = (technology or self.technology).prices

        def price(choice: Choice) -> tuple[bool, float]:
            plan = self.plan(unit, choice, technology)
            return choice.last_resort, prices.of(plan.rough_area) + sum(
                prices.of(area)
                + _TOO_SLOW * max(0, cycles - max(interval, source.beats, target.beats))
                for source, target, bits in self._links(unit, plan, others)
                for area, cycles in _converters(source, target, bits)
            )

        def fits(choice: Choice) -> bool:
            return choice.cycles <= interval and choice.multipliers <= multipliers

        found = list(itertools.islice(filter(fits, self._choices[unit]), _SHORTLIST))
        for kind in self._kinds[unit]:
            if kind[0].digit_bits or kind[0].tile:  # these can be the cheapest even with many lanes
                found += itertools.islice(filter(fits, kind), _PROMISING)
        return min(found, key=price)

    def smallest(self, unit: Unit, interval: int) -> Choice:
        return next(choice for choice in self._choices[unit] if choice.cycles <= interval)

    def _links(
        self, unit: Unit, plan: Plan, others: Mapping[Unit, Plan]
    ) -> list[tuple[Layout, Layout, int]]:
        """The layouts at both ends of each of a layer's streams, and the bits of a lane."""
        links = [
            (
                others[source].output
                if source
                else self._at_port(self._entries[self._carriers[value.name]], layout),
                layout,
                value.range.bits,
            )
            for source, layout, value in zip(
                self._sources[unit], plan.inputs, unit.inputs, strict=True
            )
        ]
        for reader, index in self._readers[unit]:
            wanted = (
                others[reader].inputs[index]
                if reader
                else self._at_port(self._program.outputs[index], plan.output)
            )
            links.append((plan.output, wanted, plan.bits))
        return links

    def _at_port(self, port: Port, inner: Layout) -> Layout:
        return self._goal.ports.layout(self._program, port, inner)


def _by_kind(choices: Sequence[Choice]) -> list[list[Choice]]:
    """Only within a kind does the number of lanes tell which folding is the smaller."""
    kinds = defaultdict(list)
    for choice in choices:
        form = choice.folding if isinstance(choice.folding, str) else type(choice.folding)
        kinds[choice.order, form, choice.beat_pixels > 1].append(choice)
    return list(kinds.values())


@lru_cache(maxsize=1 << 16)
def _converters(source: Layout, target: Layout, bits: int) -> list[tuple[Area, int]]:
    return [
        (converter_area(bits, step.result.row, step.source, step.result.lanes), step.cycles)
        for step in conversions(source, target)
    ]
