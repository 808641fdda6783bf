"""From a program and a goal to a design."""

import difflib
import math
from collections.abc import Mapping, Sequence

from hwgen.errors import InputError
from hwgen.integer.program import Program
from hwgen.mapping.allocation import Allocator
from hwgen.mapping.design import Design
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.netlist import Netlist
from hwgen.mapping.plan import Unit
from hwgen.mapping.technology import ECP5
from hwgen.mapping.units import form_units
from hwgen.mapping.units.conv import ConvUnit
from hwgen.wording import counted

_MODEST_MULTIPLIERS = 32
_MODEST_PER_LAYER = 4


def map_program(program: Program, goal: Goal) -> Design:
    units, carriers = form_units(program)
    _apply_foldings(units, goal.foldings)
    allocator = Allocator(program, units, carriers)
    technology = ECP5

    def connect(interval: int, multipliers: int | None = None) -> Netlist:
        return Netlist(program, allocator.allocate(interval, technology, multipliers), carriers)

    wanted = _wanted_interval(goal)
    if wanted is None:
        fewest = allocator.least_multipliers(allocator.intervals()[-1])
        budget = goal.multipliers or max(_MODEST_MULTIPLIERS, _MODEST_PER_LAYER * fewest)
        interval = allocator.best_interval(budget)
        if interval is None:
            raise InputError(
                f"A budget of {counted(budget, 'multiplier')} is too small: all layers work at "
                f"once, and together they need {fewest}. Give --multipliers {fewest} or more."
            )
        return connect(interval, budget).design(technology, goal.clock_mhz)

    # A converter between two layers can be slower than both, and faster layers then avoid it.
    least = allocator.intervals()[0]
    aim = max(wanted, least)
    netlist = connect(aim)
    while netlist.interval > wanted and aim > least:
        aim = max(least, aim * 3 // 4)
        netlist = connect(aim)
    if netlist.interval > wanted:
        design = netlist.design(technology, goal.clock_mhz)
        slowest = max(design.stages, key=lambda stage: stage.cycles)
        raise InputError(
            f"An interval of {counted(wanted, 'cycle')} is out of reach: {slowest.layer!r} needs "
            f"{slowest.cycles} at its fastest, one pixel per cycle. Give --interval "
            f"{slowest.cycles} or more ({goal.clock_mhz * 1e6 // slowest.cycles:.0f} frames/s)."
        )
    return netlist.design(technology, goal.clock_mhz)


def _wanted_interval(goal: Goal) -> int | None:
    aims = {"multipliers": goal.multipliers, "interval": goal.interval, "fps": goal.fps}
    given = {name: value for name, value in aims.items() if value is not None}
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(f'--{name}' for name in given)}.")
    for name, value in {**given, "clock": goal.clock_mhz}.items():
        if not 0 < value < math.inf:
            raise InputError(f"--{name} must be more than 0, not {value}.")
    return goal.interval if goal.fps is None else math.floor(goal.clock_mhz * 1e6 / goal.fps)


def _apply_foldings(units: Sequence[Unit], foldings: Mapping[str, Folding]) -> None:
    """A layer answers to its own name and to those of the layers merged into it."""
    foldable = [unit for unit in units if isinstance(unit, ConvUnit)]
    named = {name: unit for unit in foldable for name in unit.sources}
    named |= {unit.layer: unit for unit in foldable}
    for name, folding in foldings.items():
        if name not in named:
            nearest = difflib.get_close_matches(name, named, n=3, cutoff=0)
            raise InputError(
                f"There is no convolution or dense layer named {name!r} to fold. "
                f"The nearest names are: {', '.join(map(repr, nearest)) or 'none'}."
            )
        named[name].restrict(folding)
