"""Foldings that favour a state's loop over the layers that run ahead of it.

A step of the loop takes its slowest layer's cycles and then the way round through the others. So
layers in the loop must be quicker than the interval, and the rest need not be.
"""

from collections.abc import Iterator
from functools import cache

from hwgen.mapping.allocation import Allocator, Chosen
from hwgen.mapping.devices.area import Area
from hwgen.mapping.plan import Choice, Unit
from hwgen.mapping.units.conv import INPUTS_FIRST

_SLOWER_OUTSIDE = (1, 1.1, 1.2, 1.5)
_QUICKER_WITHOUT_PRODUCTS = (1, 4)
_SLOWER_THAN_UNROLLED = (4, 16)
_ROUGHNESS = 1.5
"""Before its search for adders, an unrolled layer can seem so much larger than it is."""


def unrolled_loops(allocator: Allocator, limits: Area) -> Iterator[Chosen]:
    """The loops at their fastest, where their layers join into one short pipeline. A step still
    takes many cycles, so the layers outside can be folded."""
    if not (inside := allocator.looping):
        return
    least = max(map(allocator.fastest, inside))
    fastest = {unit: allocator.smallest(unit, least) for unit in inside}
    cells = sum(plan.rough_area.logic_cells for plan in allocator.plans(fastest).values())
    if cells <= _ROUGHNESS * limits.logic_cells:
        for slack in _SLOWER_THAN_UNROLLED:
            yield allocator.balance(max(slack * least, allocator.intervals()[0])) | fastest


def loop_balances(allocator: Allocator, interval: int, budget: int) -> Iterator[Chosen]:
    """Other foldings within the `budget` that gives all layers `interval`, if there are loops."""
    if not (inside := allocator.looping):
        return
    intervals = allocator.intervals()

    @cache
    def lean(cycles: int) -> Chosen:
        return allocator.balance(cycles, allocator.least_multipliers(cycles))

    def needed_inside(cycles: int) -> int:
        least = allocator.leanest(cycles)
        return sum(least[unit].multipliers for unit in inside)

    def without_products(chosen: Chosen) -> Chosen:
        return {unit: chosen[unit] for unit in inside if not chosen[unit].multipliers}

    for slack in _SLOWER_OUTSIDE:
        slow = lean(int(interval * slack))
        left = budget - sum(slow[unit].multipliers for unit in slow.keys() - {*inside})
        shortest = next((cycles for cycles in intervals if needed_inside(cycles) <= left), interval)
        chosen = slow | {unit: lean(shortest)[unit] for unit in inside}
        if sum(choice.multipliers for choice in chosen.values()) > budget:
            continue
        turned = {unit: _inputs_first(allocator, unit, chosen[unit]) for unit in inside}
        for gain in _QUICKER_WITHOUT_PRODUCTS:
            yield chosen | without_products(lean(max(interval // gain, intervals[0])))
        if any(choice.order == INPUTS_FIRST for choice in turned.values()):
            # The state must leave its store no faster than it comes back.
            steady = {
                unit: min(
                    allocator.choices(unit), key=lambda c: (c.cycles > unit.output.size, c.lanes)
                )
                for unit in inside
            }
            yield chosen | turned | without_products(steady)


def _inputs_first(allocator: Allocator, unit: Unit, like: Choice) -> Choice:
    """With no more multipliers, the folding whose results leave over the longest time.

    The first of them are then back while it still works on the last.
    """
    turned = [
        choice
        for choice in allocator.choices(unit)
        if choice.order == INPUTS_FIRST and choice.multipliers <= like.multipliers
    ]

    def until_first_results(choice: Choice) -> float:
        return float(choice.cycles - unit.output.size / choice.folding[0].outputs)

    return min(turned, key=until_first_results, default=like)
