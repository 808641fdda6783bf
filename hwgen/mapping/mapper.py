"""From a program and a goal to a design."""

import difflib
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache

from hwgen.graph.collector import collector_paused
from hwgen.integer.primitives import Conv, Gather
from hwgen.integer.program import Program
from hwgen.mapping import pacing
from hwgen.mapping.allocation import Allocator
from hwgen.mapping.contenders import contenders
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.fitting import Fit, fit, limits_of, overload
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.latency import Aim
from hwgen.mapping.loop_balance import loop_balances
from hwgen.mapping.plan import Unit
from hwgen.mapping.units import form_units
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.matmul import MatMulUnit
from hwgen.mapping.units.shared import with_shared_arrays
from hwgen.mapping.unrolling import spreads_frames
from hwgen.support.errors import CheckError, InputError
from hwgen.support.one_thread import one_thread
from hwgen.support.wording import counted

_MODEST_MULTIPLIERS = 32
_MODEST_PER_LAYER = 4
_MODEST_INTERVAL = 64
"""Without a goal, a tiny model is not made faster than this."""

_HALF = 0.47
"""Half a board's logic, less the estimate's error."""

_MOST = 0.85
"""The share for a model whose smallest design leaves routing less room than it likes."""

_ROUTABLE = 0.75
_ROUTABLE_OF_USABLE = 0.9
"""On a fuller chip, detours cost more clock than the multipliers save cycles."""

_FLIP_FLOPS = 0.46
"""They need fewer wires than logic cells: 67% go with half of the logic, and 80% with 75% of it."""

_WORTH_MORE_LOGIC = 0.98
_ROOMY = 1.6
_LOGIC_WITHOUT_LIMIT = 40_000
_LEAST_SHARED = 0.1
"""Sharing arrays takes a second search, so it must be for this share of the products."""

_FASTEST = Aim(ratio=20)
_THRIFTY = Aim(ratio=5, most_worth=10)
"""Without a goal, a small model does not fill the board to save a few cycles."""

_AMPLE = 1.2
"""With this many times the default's logic, a design is surely the faster one."""


@collector_paused()
@one_thread()
def map_program(program: Program, goal: Goal) -> Design:
    mapper = _Mapper(program, goal)
    result = mapper.solve()
    if not result.fits and goal.unroll is None and result.netlist.unrolled:
        # DSP blocks and memories may have the room that logic lacks.
        with suppress(InputError):
            folded = _Mapper(program, replace(goal, unroll=False)).solve()
            result = folded if folded.fits else result
    if not result.fits:
        raise CheckError(f"The design does not fit.\n{result.shortfall()}\n{mapper.advice()}")
    return result.netlist.design(goal.technology, goal.clock_mhz)


def fits(program: Program, technology: Technology, capacity: Area) -> bool:
    """Whether the program's smallest design is within `capacity`."""
    return _Mapper(program, Goal(technology=technology, capacity=capacity)).smallest.fits


# Narrowing the rescalers is slow, and one program is often tried on several boards.
_unrestricted_units = lru_cache(maxsize=1)(form_units)


class _Mapper:
    def __init__(self, program: Program, goal: Goal) -> None:
        form = form_units if goal.foldings else _unrestricted_units
        units, carriers = form(program, unrolled=bool(goal.unroll))
        _apply_foldings(units, goal.foldings)
        self._program, self._goal, self._limits = program, goal, limits_of(goal)
        self._carriers = carriers
        self._allocator = Allocator(program, units, carriers, goal)
        self._intervals = self._allocator.intervals()
        self._fewest = self._allocator.least_multipliers(self._intervals[-1])
        self._routable = min(_ROUTABLE, _ROUTABLE_OF_USABLE * goal.technology.usable_share)
        self._hertz = goal.clock_mhz * 1e6
        self._limited = min(self._limits.logic_cells, self._limits.dsp) < math.inf

    def solve(self) -> Fit:
        goal = self._goal
        if goal.multipliers:
            return self._for_multipliers(goal.multipliers)
        if goal.interval:
            return self._for_interval(goal.interval)
        if goal.fps:
            return self._for_interval(math.floor(self._hertz / goal.fps))
        if goal.latency:
            return self._for_latency(math.floor(round(goal.latency * self._hertz, 6)))
        if goal.fastest:
            return self._fastest
        if self._limited:
            return self._by_default()
        budget = max(_MODEST_MULTIPLIERS, _MODEST_PER_LAYER * self._fewest)
        interval = max(self._allocator.best_interval(budget) or 0, _MODEST_INTERVAL)
        modest = self._balanced(interval, budget)
        if goal.max_bram is None and modest.area.bram > pacing.MOST_BLOCKS:
            return pacing.paced(self._allocator, self._allocator.balance(interval, budget), modest)
        return modest if modest.fits else self.smallest

    @cached_property
    def smallest(self) -> Fit:
        return self._balanced(self._intervals[-1])

    def advice(self) -> str:
        if self.smallest.fits:
            return (
                "A slower design does: ask for fewer multipliers or more time, or give no speed "
                "or --fastest, and hwgen picks one that fits."
            )
        advice = (
            "Even the slowest design is too large. Choose a larger board or higher limits, or end "
            "the model earlier with --outputs. Narrower weights help too, but can only be chosen "
            "when the float model is quantized."
        )
        if tables := [step for step in self._program.steps if isinstance(step, Gather)]:
            largest = max(tables, key=lambda step: step.rows.size)
            advice += f" With --inputs, the table of {largest.name!r} can stay on the host."
        return advice

    def _balanced(self, interval: int, multipliers: int | None = None) -> Fit:
        """If these foldings do not fit, others may that spare what is short.

        Where they only fit with products moved into logic, others may be cheaper.
        """
        allocator, prices = self._allocator, self._goal.technology.prices
        chosen = allocator.balance(interval, multipliers)
        best = fit(allocator, chosen, self._limits)
        blocks = sum(plan.rough_area.dsp for plan in allocator.plans(chosen).values())
        if blocks > self._limits.dsp or not best.fits:
            scarce = replace(
                prices,
                dsp=prices.dsp * (10 if max(blocks, best.area.dsp) >= self._limits.dsp else 0.5),
                bram=prices.bram * (10 if best.area.bram >= self._limits.bram else 0.5),
            )
            chosen = allocator.balance(
                interval, multipliers, replace(self._goal.technology, prices=scarce)
            )
            other = fit(allocator, chosen, self._limits)
            best = min(best, other, key=lambda r: (overload(r.area, r.limits), prices.of(r.area)))
        return best

    def _for_multipliers(self, budget: int) -> Fit:
        interval = self._allocator.best_interval(budget)
        if interval is None:
            raise InputError(
                f"A budget of {counted(budget, 'multiplier')} is too small: all layers work at "
                f"once, and together they need {self._fewest}. "
                f"Give --multipliers {self._fewest} or more."
            )
        best = self._balanced(interval, budget)
        for chosen in loop_balances(self._allocator, interval, budget):
            other = fit(self._allocator, chosen, self._limits)
            if other.fits and other.netlist.interval < _WORTH_MORE_LOGIC * best.netlist.interval:
                best = other
        return best

    def _near_interval(self, wanted: int) -> Fit:
        # A converter between two layers can be slower than both, and faster layers then avoid it.
        least = self._intervals[0]
        aim = max(wanted, least)
        result = self._balanced(aim)
        while result.netlist.interval > wanted and aim > least:
            aim = max(least, aim * 3 // 4)
            result = self._balanced(aim)
        return result

    def _interval_that_fits(self, too_short: int) -> int:
        interval = max(too_short + 1, self._allocator.rough_interval(self._limits))
        while interval < self.smallest.netlist.interval:
            result = self._near_interval(interval)
            if result.fits and result.netlist.interval <= interval:
                return interval
            interval += interval // 8 + 1
        return max(self._intervals[-1], self.smallest.netlist.interval)

    def _for_interval(self, wanted: int) -> Fit:
        result = self._near_interval(wanted)
        if (reached := result.netlist.interval) > wanted:
            if spreads_frames(self._goal):
                # The advice must hold for a slower goal, under which they are not spread.
                slower = replace(self._goal, interval=2, fps=None)
                return _Mapper(self._program, slower)._for_interval(wanted)
            if not result.fits and not self.smallest.fits:
                return self.smallest
            advised = reached if result.fits else self._interval_that_fits(reached)
            rate = self._hertz // advised or 1000 * self._hertz // advised / 1000
            raise InputError(
                f"An interval of {counted(wanted, 'cycle')} is out of reach: "
                f"{result.netlist.bottleneck!r} needs {reached} at its fastest"
                f"{'' if result.fits else ', and such a design does not fit'}. Give --interval "
                f"{advised} or more ({rate:.9g} frames/s)"
                f"{self._port_advice(wanted)}."
            )
        return result

    def _port_advice(self, interval: int) -> str:
        narrow = self._goal.ports.least_interval(self._program) > interval
        return ", or a larger --input-width or --output-width" if narrow else ""

    def _for_latency(self, wanted: int) -> Fit:
        if wanted >= self._intervals[0]:
            result = self._search(self._limits, Aim(wanted))
            if result.netlist.latency <= wanted or not result.fits:
                return result
        # The advice holds, because this is the design that following it can fall back on.
        if (reached := self._fastest.netlist.latency) <= wanted or not self._fastest.fits:
            return self._fastest
        raise InputError(
            f"A latency of {counted(wanted, 'cycle')} at {self._goal.clock_mhz:g} MHz is out of "
            f"reach: the fastest design found{' that fits' * self._limited} takes {reached:,} "
            f"cycles. Give --latency {math.ceil(reached / self._hertz * 1e9) / 1e3:.12g}us or "
            f"more, {'--fastest, ' * self._limited}or a faster --clock."
        )

    @cached_property
    def _fastest(self) -> Fit:
        share = max(self._routable, self._goal.technology.fullest_share)
        found, board = [self._within_share(share, _FASTEST)], self._goal.capacity
        if board and found[0].area.logic_cells < _AMPLE * _HALF * board.logic_cells:
            # The search is inexact, and with more room it can miss the default's design.
            found.append(self._within_share(_HALF, _THRIFTY))
        return min(found, key=lambda result: (not result.fits, result.netlist.latency))

    def _by_default(self) -> Fit:
        if self._goal.max_logic:
            return self._search(self._limits, _FASTEST)
        return self._within_share(_HALF, _THRIFTY)

    def _within_share(self, share: float, aim: Aim) -> Fit:
        """The fastest design in a share of the board's logic."""
        limits, board = self._limits, self._goal.capacity
        if board is None:
            if self._limited and not self._goal.max_logic:
                logic = max(_LOGIC_WITHOUT_LIMIT, 2 * self.smallest.area.logic_cells)
                limits = replace(limits, logic_cells=logic)
            return self._search(limits, aim)

        def room(share: float) -> Area:
            return replace(
                limits,
                logic_cells=min(limits.logic_cells, share * board.logic_cells),
                flip_flops=min(limits.flip_flops, (1 + share) * _FLIP_FLOPS * board.flip_flops),
            )

        if not self._roomy(room(share)):
            larger = share, self._routable
            fitting = (n for n in larger if not overload(self.smallest.area, room(n)))
            share = next(fitting, max(share, _MOST))
        return self._search(room(share), aim)

    def _search(self, limits: Area, aim: Aim) -> Fit:
        """The best design that fits, or else the smallest."""
        if not self._roomy(limits) and not self.smallest.fits:
            return self.smallest
        prices = self._goal.technology.prices
        found = contenders(self._allocators, limits, aim)
        if not found or aim.cycles >= self._intervals[-1]:
            found.append(self.smallest)

        def cost(result: Fit) -> tuple[float, float]:
            return aim.cost(result.netlist.latency, prices.of(result.area))

        return min(found, key=cost)

    @cached_property
    def _allocators(self) -> list[Allocator]:
        """With a stage for each layer, and if that can pay, with layers that share one."""
        program, goal, apart = self._program, self._goal, self._allocator.units
        units = with_shared_arrays(program, apart, self._carriers, goal.foldings)
        steps = [step for unit in units if unit not in apart for step in unit.steps]
        shared = sum(
            step.weights[0].size * program.values[step.output].size
            for step in steps
            if isinstance(step, Conv)
        )
        if goal.unroll or shared <= _LEAST_SHARED * program.macs:
            return [self._allocator]
        return [self._allocator, Allocator(program, units, self._carriers, goal, self._allocator)]

    def _roomy(self, limits: Area) -> bool:
        """Whether some design surely fits, so that the smallest need not be looked for."""
        area = replace(self._allocator.rough_area(self._intervals[-1]), dsp=0)
        return not overload(area * _ROOMY, limits)


def _apply_foldings(units: Sequence[Unit], foldings: Mapping[str, Folding]) -> None:
    """A layer answers to its own name and to those of the layers merged into it."""
    foldable = [unit for unit in units if isinstance(unit, ConvUnit | MatMulUnit)]
    named = {name: unit for unit in foldable for name in unit.sources}
    named |= {unit.layer: unit for unit in foldable}
    for name, folding in foldings.items():
        if name not in named:
            nearest = difflib.get_close_matches(name, named, n=3, cutoff=0)
            raise InputError(
                f"There is no convolution, dense layer or matmul named {name!r} to fold. "
                f"The nearest names are: {', '.join(map(repr, nearest)) or 'none'}."
            )
        named[name].restrict(folding)
