"""The search for the engine that meets a goal within its limits."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hwgen.gateware.engine.spec import EngineSpec
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.area import SMALL_PART, engine_area, variants
from hwgen.mapping.engine.fusion import Fusion
from hwgen.mapping.engine.image import record_words
from hwgen.mapping.engine.partition import Partition
from hwgen.mapping.engine.schedule import Schedule, rounded_up
from hwgen.mapping.engine.timing import Timing, timing_of
from hwgen.mapping.fitting import limits_of, overload
from hwgen.mapping.goal import Goal

_POWERS = (1, 2, 4, 8, 16, 32, 64)
_BEATS = (4, 2)
_NEARLY = 1.03
"""An engine that is this much slower than the fastest is taken if it is smaller."""

_MOST_FUSIONS = 12
"""Once an engine fits, no more than so many others are tried in bands."""


@dataclass(frozen=True)
class Candidate:
    schedule: Schedule
    spec: EngineSpec
    timing: Timing
    area: Area
    image_words: int


class Sizing:
    """Engines of up to `budget` multipliers. Bands take time to plan and only ever cost cycles, so
    each engine is first timed with whole tensors, and most are ruled out by that."""

    def __init__(self, parts: Partition, goal: Goal, budget: float) -> None:
        self._parts, self._goal = parts, goal
        sizes = [(a, b) for a in _POWERS for b in _POWERS if b <= a and a * b <= budget]
        self._sizes = sorted(sizes, key=math.prod, reverse=True)
        self._cells = limits_of(goal).logic_cells
        self._wholes: dict[tuple[int, int], list[Candidate]] = {}

    def cycles(self, candidate: Candidate) -> int:
        return candidate.timing.latency if self._goal.latency else candidate.timing.interval

    def fastest(self, limits: Area) -> Candidate | None:
        found: list[Candidate] = []
        waiting: list[Candidate] = []
        sizes, bar, fusions = self._sizes[::-1], math.inf, 0
        while sizes or waiting:
            waiting.sort(key=self.cycles, reverse=True)
            if sizes and (not waiting or self._bound(sizes[-1]) < self.cycles(waiting[-1])):
                if self._bound(size := sizes.pop()) <= bar:
                    waiting += self._hopeful(size, limits)
                continue
            if self.cycles(whole := waiting.pop()) > bar:
                continue
            fusions += bool(found and overload(whole.area, limits))
            if overload(whole.area, limits) and fusions > _MOST_FUSIONS:
                continue
            if one := self._fitted(whole, limits):
                found.append(one)
                bar = min(bar, self.cycles(one) * _NEARLY)
        return min((one for one in found if self.cycles(one) <= bar), key=self._price, default=None)

    def smallest(self, limits: Area, cycles: float) -> Candidate | None:
        """Of those that take at most `cycles`."""
        sizes = (size for size in self._sizes if self._bound(size) <= cycles)
        wholes = (one for size in sizes for one in self._hopeful(size, limits))
        for whole in sorted((w for w in wholes if self.cycles(w) <= cycles), key=self._price):
            if (one := self._fitted(whole, limits)) and self.cycles(one) <= cycles:
                return one
        return None

    def nearest(self, limits: Area) -> Candidate:
        """The smallest array, with the least activations that it can have."""
        whole = min(self._whole(self._sizes[-1]), key=lambda one: overload(one.area, limits))
        spec = replace(whole.spec, seams=True)
        words = Fusion(whole.schedule, spec, self._goal.memory).least_words
        spec = replace(spec, activation_words=words)
        least = replace(whole, spec=spec, area=self._area(spec, whole.image_words))
        return min(whole, least, key=lambda one: overload(one.area, limits))

    def _bound(self, size: tuple[int, int]) -> float:
        return self._parts.macs / math.prod(size)

    def _price(self, candidate: Candidate) -> float:
        return self._goal.technology.prices.of(candidate.area)

    def _hopeful(self, size: tuple[int, int], limits: Area) -> Iterator[Candidate]:
        """Those that fit but for their activations."""
        for one in self._whole(size):
            if not overload(one.area, limits) or self._room(one, one.spec, limits):
                yield one

    def _whole(self, size: tuple[int, int]) -> list[Candidate]:
        if size not in self._wholes:
            schedule = Schedule(self._parts, *size)
            dsp_bits, beats = self._goal.technology.dsp_bits, self._beats(schedule, size)
            least = rounded_up(schedule.least_spec(1, dsp_bits, beats))
            self._wholes[size] = [
                self._candidate(schedule, replace(spec, weight_rows=rows))
                for spec in variants(least, self._goal.technology, self._cells)
                for rows in (least.weight_rows, 2 * least.weight_rows)
            ]
        return self._wholes[size]

    def _beats(self, schedule: Schedule, size: tuple[int, int]) -> int:
        """The vector unit is as narrow as it can be without slowing the frame."""
        spare = math.inf if self._cells < SMALL_PART else (_NEARLY - 1) * self._bound(size)
        quick = (b for b in _BEATS if sum(load.cycles(b) for load in schedule.loads) <= spare)
        return next(quick, 1)

    def _fitted(self, whole: Candidate, limits: Area) -> Candidate | None:
        if not overload(whole.area, limits):
            return self._if_stored(whole)
        for seams in True, False:  # they take some logic
            spec = replace(whole.spec, seams=seams)
            if words := self._room(whole, spec, limits):
                schedule = Fusion(whole.schedule, spec, self._goal.memory).within(words)
                if not schedule:
                    return None
                spec = replace(spec, activation_words=schedule.placement.words)
                spec = replace(spec, activation_words=min(words, rounded_up(spec).activation_words))
                one = self._candidate(schedule, spec)
                return None if overload(one.area, limits) else self._if_stored(one)
        return None

    def _if_stored(self, one: Candidate) -> Candidate | None:
        memory = self._goal.image_memory
        return None if memory and 8 * one.image_words > memory.capacity_bytes else one

    def _room(self, whole: Candidate, spec: EngineSpec, limits: Area) -> int:
        """The most words of activations with which `spec` fits."""

        def too_many(words: int) -> bool:
            area = self._area(replace(spec, activation_words=words), whole.image_words)
            return overload(area, limits) > 0

        if too_many(1):
            return 0
        return bisect_left(range(1, spec.activation_words), True, key=too_many)

    def _candidate(self, schedule: Schedule, spec: EngineSpec) -> Candidate:
        words = 1 + sum(record_words(schedule, spec))
        timing = timing_of(schedule, spec, self._goal.memory)
        return Candidate(schedule, spec, timing, self._area(spec, words), words)

    def _area(self, spec: EngineSpec, image_words: int) -> Area:
        rom_words = 0 if self._goal.external_image else image_words
        return engine_area(spec, self._goal.technology, rom_words, self._goal.memory.area)
