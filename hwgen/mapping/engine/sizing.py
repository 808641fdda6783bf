"""The search for the engine that meets a goal within its limits."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, cached_property

from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.engine.vector_spec import Pace
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import SPRAM_SHAPE
from hwgen.mapping.engine.area import SMALL_PART, engine_area, variants
from hwgen.mapping.engine.fusion import Fusion
from hwgen.mapping.engine.image import record_words, with_room_for_loops
from hwgen.mapping.engine.partition import Partition
from hwgen.mapping.engine.room import with_every_unit
from hwgen.mapping.engine.schedule import Schedule, rounded_up
from hwgen.mapping.engine.timing import Timing, least_cycles, timing_of
from hwgen.mapping.fitting import limits_of, overload
from hwgen.mapping.goal import Goal

_POWERS = (1, 2, 4, 8, 16, 32, 64)
_BEATS = (4, 2)
_WORTH_A_WIDER_UNIT = 0.7
"""The share of a frame that the vector unit must take for that."""

_BANKED_BITS = 1 << 19
_LEAST_SPLIT_ROWS = 256
_MOST_PER_BLOCK, _LEAST_CELLS = 2, 40
"""The products in a DSP block, and the logic cells of one without."""

_NEARLY = 1.03
"""An engine that is this much slower than the fastest is taken if it is smaller."""

_WORTH_A_TRY = 0.99
"""Of the best time so far."""


@dataclass(frozen=True)
class Candidate:
    schedule: Schedule
    spec: EngineSpec
    timing: Timing
    area: Area
    image_words: int


@dataclass(frozen=True, eq=False)
class _Option:
    """An engine with whole tensors. It takes `cycles` or more, also in bands."""

    schedule: Schedule
    spec: EngineSpec
    cycles: float


class Sizing:
    """Engines of up to `budget` multipliers. Timing one takes a while, and planning its bands
    longer, so most are ruled out by a bound on their cycles."""

    def __init__(self, parts: Partition, goal: Goal, budget: float) -> None:
        self._parts, self._goal = parts, goal
        sizes = [(a, b) for a in _POWERS for b in _POWERS if b <= a and a * b <= budget]
        self._sizes = sorted(sizes, key=math.prod, reverse=True)
        self._cells = limits_of(goal).logic_cells
        self._most_bits = limits_of(goal).bram * goal.technology.bram_bits
        self._options, self._fitted = cache(self._options_of), cache(self._fit)
        self._in_bands: dict[tuple[object, ...], Schedule | None] = {}

    def cycles(self, candidate: Candidate) -> int:
        return candidate.timing.latency if self._goal.latency else candidate.timing.interval

    def fastest(self, limits: Area) -> Candidate | None:
        waiting: list[_Option] = []
        sizes, best, bar = self._sizes[::-1], None, math.inf
        while sizes or waiting:
            if sizes and (not waiting or self._bound(sizes[-1]) < waiting[-1].cycles):
                if self._bound(size := sizes.pop()) <= bar and self._may_fit(size, limits):
                    waiting += self._options(size)
                    waiting.sort(key=lambda option: -option.cycles)
            elif (option := waiting.pop()).cycles <= bar:
                one = self._fitted(option, limits)
                if one and (not best or self.cycles(one) < self.cycles(best)):
                    best, bar = one, _WORTH_A_TRY * self.cycles(one)
                if not best and self._lacks_memory(option, limits):
                    return None
        return best and self.smallest(limits, _NEARLY * self.cycles(best))

    def smallest(self, limits: Area, cycles: float) -> Candidate | None:
        """Of those that take at most `cycles`."""

        def price(option: _Option) -> float:
            area = self._area(option.schedule, option.spec)
            return self._goal.technology.prices.of(replace(area, bram=min(area.bram, limits.bram)))

        sizes = (s for s in self._sizes if self._bound(s) <= cycles and self._may_fit(s, limits))
        options = (one for size in sizes for one in self._options(size) if one.cycles <= cycles)
        found = (self._fitted(option, limits) for option in sorted(options, key=price))
        return next((one for one in found if one and self.cycles(one) <= cycles), None)

    def nearest(self, limits: Area) -> Candidate:
        """Of the engines with the least activations that they can have, one with a small array."""
        options = self._options(self._sizes[-1])
        schedule, seamed = options[-1].schedule, replace(options[-1].spec, seams=True)
        words = Fusion(schedule, seamed, self._goal.memory).least_words
        specs = [option.spec for option in options if option.schedule is schedule]
        specs += [replace(spec, seams=True, activation_words=words) for spec in specs]
        spec = min(specs, key=lambda spec: overload(self._area(schedule, spec), limits))
        return self._candidate(schedule, spec)

    def _may_fit(self, size: tuple[int, int], limits: Area) -> bool:
        """Spares the schedules of arrays that are plainly too large."""
        return math.prod(size) <= _MOST_PER_BLOCK * limits.dsp + limits.logic_cells / _LEAST_CELLS

    def _lacks_memory(self, failed: _Option, limits: Area) -> bool:
        """Whether all of the chip's memory is too little for the activations of any engine."""
        technology, schedule = self._goal.technology, failed.schedule
        room = limits.bram * technology.bram_bits + technology.spram_blocks * math.prod(SPRAM_SHAPE)
        if technology.lut_ram:
            room += limits.logic_cells * math.prod(technology.lut_ram) / technology.lut_ram_cells
        room /= self._parts.bits
        return schedule.placement.words * schedule.lanes > room and self._least_values > room

    @cached_property
    def _least_values(self) -> float:
        narrowest = self._options(self._sizes[-1])[-1]
        return Fusion(narrowest.schedule, narrowest.spec, self._goal.memory).least_peak

    def _bound(self, size: tuple[int, int]) -> float:
        return self._parts.macs / math.prod(size)

    def _options_of(self, size: tuple[int, int]) -> list[_Option]:
        schedule = Schedule(self._parts, *size)
        options, steps = self._variants(schedule), schedule.instructions
        rows = max([_LEAST_SPLIT_ROWS, *(step.rows for step in steps if not step.can_split)])
        rows = 1 << (rows - 1).bit_length()
        if any(step.rows > rows for step in steps):
            options += self._variants(schedule.within_rows(rows))
        return options

    def _variants(self, schedule: Schedule) -> list[_Option]:
        size = schedule.lanes, schedule.fan_in
        bits = schedule.placement.words * schedule.lanes * self._parts.bits
        banked = self._cells >= SMALL_PART and min(bits, self._most_bits) > _BANKED_BITS
        options = self._with_beats(schedule, beats := self._beats(schedule, size), banked)
        # On a small part, a wider vector unit costs some clock, so it must save many cycles.
        worth = _WORTH_A_WIDER_UNIT * min((one.cycles for one in options), default=math.inf)
        if self._cells < SMALL_PART and schedule.vector_cycles(Pace(beats)) > worth:
            options += (one for b in (2, 1) for one in self._with_beats(schedule, b, banked))
        return options

    def _with_beats(self, schedule: Schedule, beats: int, banked: bool) -> list[_Option]:
        dsp_bits = self._goal.technology.dsp_bits
        least = rounded_up(schedule.least_spec(1, dsp_bits, beats, banked=banked))
        store = self._goal.memory.store
        least = replace(least, quick_loading=bool(least.turn_bits or (store and store.whole)))
        least = with_every_unit(least, beats) if self._goal.keep_units else least
        return [
            _Option(
                schedule, with_room_for_loops(replace(spec, weight_rows=rows), schedule), cycles
            )
            for spec in variants(least, self._goal.technology, self._cells)
            if not self._lacks_logic(spec)
            for cycles in [least_cycles(schedule, spec, self._goal.memory)]
            for rows in (least.weight_rows, 2 * least.weight_rows)
        ]

    def _lacks_logic(self, spec: EngineSpec) -> bool:
        """On a small part, that rules out most engines. The smallest stay, for `nearest`."""
        if self._cells >= SMALL_PART or spec.lanes == 1:
            return False
        bare = replace(spec, activation_words=1)
        return engine_area(bare, self._goal.technology, 0, Area()).logic_cells > self._cells

    def _beats(self, schedule: Schedule, size: tuple[int, int]) -> int:
        """The vector unit is as narrow as it can be without slowing the frame."""
        spare = math.inf if self._cells < SMALL_PART else (_NEARLY - 1) * self._bound(size)
        quick = (b for b in _BEATS if schedule.vector_cycles(Pace(b)) <= spare)
        return next(quick, 1)

    def _fit(self, option: _Option, limits: Area) -> Candidate | None:
        schedule, spec = option.schedule, option.spec
        if overload(self._area(schedule, spec), limits):
            # Seams take some logic, which a full chip may lack.
            forms = (replace(spec, seams=seams) for seams in (True, False))
            rooms = ((form, self._room(schedule, form, limits)) for form in forms)
            spec, words = next((room for room in rooms if room[1]), (spec, 0))
            if not words or not (banded := self._banded(schedule, spec, words)):
                return None
            schedule, spec = banded, replace(spec, activation_words=banded.placement.words)
            spec = replace(spec, activation_words=min(words, rounded_up(spec).activation_words))
        one, memory = self._candidate(schedule, spec), self._goal.memory
        fits = not overload(one.area, limits) and 8 * one.image_words <= memory.capacity_bytes
        return one if fits else None

    def _banded(self, schedule: Schedule, spec: EngineSpec, words: int) -> Schedule | None:
        """Engines that differ little share their bands."""
        key = schedule, words, spec.seams, spec.word_bits
        if key not in self._in_bands:
            self._in_bands[key] = Fusion(schedule, spec, self._goal.memory).within(words)
        return self._in_bands[key]

    def _room(self, schedule: Schedule, spec: EngineSpec, limits: Area) -> int:
        """The most words of activations with which `spec` fits."""

        def too_many(words: int) -> bool:
            area = self._area(schedule, replace(spec, activation_words=words))
            return overload(area, limits) > 0

        if too_many(1):
            return 0
        return bisect_left(range(1, spec.activation_words), True, key=too_many)

    def _candidate(self, schedule: Schedule, spec: EngineSpec) -> Candidate:
        timing = timing_of(schedule, spec, self._goal.memory)
        words = 1 + sum(record_words(schedule, spec))
        return Candidate(schedule, spec, timing, self._area(schedule, spec), words)

    def _area(self, schedule: Schedule, spec: EngineSpec) -> Area:
        rom_words = 0 if self._goal.external_image else 1 + sum(record_words(schedule, spec))
        return engine_area(spec, self._goal.technology, rom_words, self._goal.memory.area)
