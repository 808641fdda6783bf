"""A budget of multipliers, shared between a sequence's loop and the layers that run ahead of it.

A step of the loop takes its slowest layer's cycles and then the way round through the others. So
layers in the loop must be quicker than the interval, and the rest need not be.
"""

from collections.abc import Iterator
from functools import cache

from hwgen.graph.loops import loop_through
from hwgen.integer.primitives import Recall
from hwgen.integer.program import Program
from hwgen.mapping.allocation import Allocator, Chosen

_SLOWER_OUTSIDE = (1, 1.1, 1.2, 1.5)
_QUICKER_WITHOUT_PRODUCTS = (1, 4)


def loop_balances(
    program: Program, allocator: Allocator, interval: int, budget: int
) -> Iterator[Chosen]:
    """Other foldings within the `budget` that gives all layers `interval`, if there are loops."""
    recalls = [step for step in program.steps if isinstance(step, Recall) and step.steps > 1]
    if not recalls:
        return
    sources = {step.output: step.inputs for step in program.steps}
    sources |= {step.output: (step.feedback,) for step in recalls}
    looped = {name for step in recalls for name in loop_through(step.output, sources)}
    inside = [unit for unit in allocator.units if unit.output.name in looped]
    intervals = allocator.intervals()

    @cache
    def lean(cycles: int) -> Chosen:
        return allocator.balance(cycles, allocator.least_multipliers(cycles))

    def needed_inside(cycles: int) -> int:
        least = allocator.leanest(cycles)
        return sum(least[unit].multipliers for unit in inside)

    for slack in _SLOWER_OUTSIDE:
        slow = lean(int(interval * slack))
        left = budget - sum(slow[unit].multipliers for unit in slow.keys() - {*inside})
        shortest = next((cycles for cycles in intervals if needed_inside(cycles) <= left), interval)
        chosen = slow | {unit: lean(shortest)[unit] for unit in inside}
        for gain in _QUICKER_WITHOUT_PRODUCTS:
            quick = lean(max(interval // gain, intervals[0]))
            if sum(choice.multipliers for choice in chosen.values()) <= budget:
                yield chosen | {unit: quick[unit] for unit in inside if not quick[unit].multipliers}
