"""The heights of the bands with which a schedule fits a memory, and loses the least time.

Every band reads its layer's weights again. That costs nothing while computing takes longer than
loading, so a layer needs only so high a band, but one with few positions needs them all.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hwgen.gateware.engine.spec import Action, EngineSpec
from hwgen.mapping.engine.bands import Bands, Task
from hwgen.mapping.engine.placement import Placement
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.timing import band_cycles
from hwgen.mapping.goal import ImageMemory
from hwgen.mapping.layout import ceil_div

_EAGER_SHARES = 0, 1 / 8, 1 / 4, 1 / 2
"""Tensors that take up to such a share of the memory may be made in one go."""

_USUAL_FILL = 0.78
_BUDGETS, _MOST_RETRIES = 4, 24
_NEGLIGIBLE = 0.001


class _Growth(NamedTuple):
    """Twice the height for a task: the cycles that it saves, in all and for each further word."""

    worth: float
    saving: float
    task: Task
    height: int


_Growths = tuple[_Growth, ...]
_Eager = frozenset[Task]


class Fusion:
    def __init__(self, schedule: Schedule, spec: EngineSpec, memory: ImageMemory) -> None:
        # Short codes would hide the loading of more bands, each of which repeats them in the image.
        self._schedule, self._spec, self._memory = schedule, spec.without_decoder, memory
        self._tasks = list(schedule.tiles)
        self._cycles = sum(self._task_cycles(task, task.rows) for task in self._tasks)
        growths = [growth for task in self._tasks for growth in self._growths_of(task)]
        self._growths = tuple(sorted(growths, key=lambda growth: -growth.worth))
        self._peak = cache(lambda growths, eager: self._bands(growths, eager).peak_words)
        self._placed = cache(self._place)

    def within(self, words: int) -> Schedule | None:
        """None if even bands of single rows need more `words`."""
        sets = [eager for eager in self._eager_sets(words) if self._peak((), eager) <= words]
        if not sets:
            return None

        def merit(eager: _Eager) -> tuple[float, float]:
            taken = self._grown(eager, _USUAL_FILL * words)
            return _saving(taken), -self._peak(taken, eager)

        # Gaps between the pieces take room too, and only placing them tells how much.
        eager, best = max(sets, key=merit), None
        low, high = self._peak((), eager), float(words)
        budget = max(low, _USUAL_FILL * words)
        for _ in range(_BUDGETS):
            taken = self._grown(eager, budget)
            if (placement := self._placed(taken, eager, words)).words > words:
                high = min(budget, self._peak(taken, eager))
            elif _saving(self._growths) - _saving(taken) < _NEGLIGIBLE * self._cycles:
                return self._schedule.in_bands(placement)
            else:
                best, low = placement, budget
            budget = (low + high) / 2
        least = best or self._least(words, words)
        return self._schedule.in_bands(least) if least.words <= words else None

    @property
    def least_words(self) -> int:
        whole = self._schedule.placement.words
        return min(whole, self._least(whole).words)

    @property
    def least_peak(self) -> float:
        """`least_words`, without the gaps that only placing shows."""
        return min(self._peak((), e) for e in self._eager_sets(self._schedule.placement.words))

    def _least(self, words: int, enough: int = 0) -> Placement:
        eager = min(self._eager_sets(words), key=lambda eager: self._peak((), eager))
        return self._placed((), eager, enough)

    def _eager_sets(self, words: int) -> list[_Eager]:
        sets = (
            frozenset(task for task in self._tasks if 0 < task.words(task.rows) <= share * words)
            for share in _EAGER_SHARES
        )
        return list(dict.fromkeys(sets))

    def _grown(self, eager: _Eager, words: float) -> _Growths:
        """The worthiest growths that fit. Memory is short at some times only, so tasks that work
        at others can then grow further."""

        def too_many(count: int) -> bool:
            return self._peak(self._growths[: count + 1], eager) > words

        count = bisect_left(range(len(self._growths)), True, key=too_many)
        taken, stuck, tries = self._growths[:count], set(), 0
        for growth in self._growths[count:]:
            if growth.task in stuck or growth.saving < _NEGLIGIBLE * self._cycles:
                stuck.add(growth.task)
            elif (tries := tries + 1) > _MOST_RETRIES:
                break
            elif self._peak((*taken, growth), eager) <= words:
                taken = *taken, growth
            else:
                stuck.add(growth.task)
        return taken

    def _place(self, growths: _Growths, eager: _Eager, enough: int) -> Placement:
        return Placement(self._bands(growths, eager), seams=self._spec.seams, enough=enough)

    def _bands(self, growths: _Growths, eager: _Eager) -> Bands:
        heights = {task: task.granule for task in self._tasks}
        heights |= {growth.task: growth.height for growth in growths}
        return Bands(self._tasks, heights, eager)

    def _growths_of(self, task: Task) -> Iterator[_Growth]:
        row_words = task.row_words + sum(r.source.words(max(1, r.stride)) for r in task.reads)
        height, worth = task.granule, math.inf
        while height < task.rows:
            saving = max(0, self._task_cycles(task, height) - self._task_cycles(task, 2 * height))
            worth = min(worth, saving / (height * row_words))
            height *= 2
            yield _Growth(worth, saving, task, height)

    def _task_cycles(self, task: Task, height: int) -> float:
        tiles = self._schedule.tiles[task]
        tile = replace(tiles[0], has_tables=False)
        bands = ceil_div(task.rows, height)
        if bands > 1:  # the first band is often a short one
            bands += task.windowed and bool(tile.rows)
        cycles = len(tiles) * band_cycles(tile, 1 / bands, self._spec, self._memory)
        if tile.action is Action.LOOKUP:
            cycles += band_cycles(replace(tile, has_tables=True), 0, self._spec, self._memory)
        return bands * cycles


def _saving(growths: _Growths) -> float:
    return sum(growth.saving for growth in growths)
