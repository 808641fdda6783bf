"""A folding for every layer: the cheapest set that keeps to an interval and a multiplier budget."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence

from hwgen.integer.program import Program
from hwgen.mapping.conversion import conversions, port_layout
from hwgen.mapping.estimate import converter_area
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Choice, Plan, Unit
from hwgen.mapping.technology import Technology

_SHORTLIST = 24
"""Foldings that are priced per layer. A bigger one than these is not going to be cheaper."""

_TOO_SLOW = 1e9
_ROUNDS = 3


class Allocator:
    def __init__(
        self, program: Program, units: Sequence[Unit], carriers: Mapping[str, str]
    ) -> None:
        self.units = units
        self._choices = {
            unit: sorted(unit.choices(), key=lambda choice: (choice.lanes, choice.cycles))
            for unit in units
        }
        self._priced: dict[tuple[Unit, Choice, Technology], tuple[Plan, float]] = {}
        makers = {unit.output.name: unit for unit in units}
        self._sources = {
            unit: [makers.get(carriers[value.name]) for value in unit.inputs] for unit in units
        }
        self._readers: dict[Unit | None, list[tuple[Unit | None, int]]] = defaultdict(list)
        for unit in units:
            for index, source in enumerate(self._sources[unit]):
                self._readers[source].append((unit, index))
        for port in program.outputs:
            self._readers[makers.get(carriers[port.value])].append((None, 0))

    def fastest(self, unit: Unit) -> int:
        return min(choice.cycles for choice in self._choices[unit])

    def intervals(self) -> list[int]:
        """Every interval at which some layer's folding changes, from the least possible up."""
        least = max(map(self.fastest, self.units), default=1)
        found = {choice.cycles for choices in self._choices.values() for choice in choices}
        return sorted(cycles for cycles in found | {least} if cycles >= least)

    def least_multipliers(self, interval: int) -> int:
        return sum(self._smallest(unit, interval).multipliers for unit in self.units)

    def best_interval(self, multipliers: int) -> int | None:
        intervals = self.intervals()
        first = bisect.bisect_left(
            intervals, True, key=lambda interval: self.least_multipliers(interval) <= multipliers
        )
        return intervals[first] if first < len(intervals) else None

    def allocate(
        self, interval: int, technology: Technology, multipliers: int | None = None
    ) -> dict[Unit, Plan]:
        """Start from the fewest multipliers, then let each layer in turn take a cheaper folding.

        Its price includes the converters to its neighbours as they are folded at that moment.
        """
        chosen = {unit: self._smallest(unit, interval) for unit in self.units}
        plans = {unit: self._price(unit, chosen[unit], technology)[0] for unit in self.units}
        spare = float("inf") if multipliers is None else multipliers
        spare -= sum(choice.multipliers for choice in chosen.values())

        def price(unit: Unit, choice: Choice) -> float:
            plan, own = self._price(unit, choice, technology)
            return own + sum(
                _conversion_price(*link, interval, technology)
                for link in self._links(unit, plan, plans)
            )

        for _ in range(_ROUNDS):
            for unit in self.units:
                most = chosen[unit].multipliers + spare
                fitting = [
                    choice
                    for choice in self._choices[unit]
                    if choice.cycles <= interval and choice.multipliers <= most
                ]
                best = min(fitting[:_SHORTLIST], key=lambda choice: price(unit, choice))
                spare = most - best.multipliers
                chosen[unit], plans[unit] = best, self._price(unit, best, technology)[0]
        return plans

    def _smallest(self, unit: Unit, interval: int) -> Choice:
        return next(choice for choice in self._choices[unit] if choice.cycles <= interval)

    def _price(self, unit: Unit, choice: Choice, technology: Technology) -> tuple[Plan, float]:
        key = unit, choice, technology
        if key not in self._priced:
            plan = unit.plan(choice, technology)
            self._priced[key] = plan, technology.prices.of(plan.area(technology))
        return self._priced[key]

    def _links(
        self, unit: Unit, plan: Plan, plans: Mapping[Unit, Plan]
    ) -> list[tuple[Layout, Layout, int]]:
        """The layouts at both ends of each of a layer's streams, and the bits of a lane."""
        links = [
            (plans[source].output if source else port_layout(layout), layout, value.range.bits)
            for source, layout, value in zip(
                self._sources[unit], plan.inputs, unit.inputs, strict=True
            )
        ]
        for reader, index in self._readers[unit]:
            wanted = plans[reader].inputs[index] if reader else port_layout(plan.output)
            links.append((plan.output, wanted, plan.bits))
        return links


def _conversion_price(
    source: Layout, target: Layout, bits: int, interval: int, technology: Technology
) -> float:
    return sum(
        technology.prices.of(converter_area(bits, step.result.row, step.source, step.result.lanes))
        + _TOO_SLOW * max(0, step.cycles - interval)
        for step in conversions(source, target)
    )
