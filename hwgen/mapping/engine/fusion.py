"""The heights of the bands with which a schedule fits a memory, and loses the least time.

Every band reads its layer's weights again. That costs nothing while computing takes longer than
loading, so a layer needs only so high a band, but one with few positions needs them all.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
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

_MOST_RETRIES = 24
_NEGLIGIBLE = 0.001


class _Growth(NamedTuple):
    """Twice the height for a task: the cycles that it saves, in all and for each further word."""

    worth: float
    saving: float
    task: Task
    height: int


class Fusion:
    def __init__(self, schedule: Schedule, spec: EngineSpec, memory: ImageMemory) -> None:
        self._schedule, self._spec, self._memory = schedule, spec, memory
        self._tasks = list(schedule.tiles)
        self._cycles = sum(self._task_cycles(task, task.rows) for task in self._tasks)
        growths = [growth for task in self._tasks for growth in self._growths_of(task)]
        self._growths = sorted(growths, key=lambda growth: -growth.worth)

    def within(self, words: int) -> Schedule | None:
        """None if even bands of single rows need more `words`."""
        options = []
        for eager in self._eager_sets(words):
            if (count := self._most_growths(eager, words)) is not None:
                options.append((self._grown(count, eager, words), eager))
        options.sort(key=lambda option: -sum(growth.saving for growth in option[0]))
        best, saved = None, -1.0
        for taken, eager in options:
            # Gaps between the pieces take room too, so ever more growths are given back.
            back = 0
            while sum(growth.saving for growth in taken) > saved:
                bands = self._bands(taken, eager)
                placement = Placement(bands, seams=self._spec.seams, enough=words)
                if placement.words <= words:
                    best, saved = placement, sum(growth.saving for growth in taken)
                elif not taken:
                    break
                taken, back = taken[: -1 - back], back + 1
        return best and self._schedule.in_bands(best)

    @property
    def least_words(self) -> int:
        """What bands of single rows need."""
        most = self._schedule.placement.words
        bands = min((self._bands([], eager) for eager in self._eager_sets(most)), key=_peak)
        words = Placement(bands, seams=self._spec.seams).words
        return min(words, most)

    def _eager_sets(self, words: int) -> list[frozenset[Task]]:
        sets = (
            frozenset(task for task in self._tasks if 0 < task.words(task.rows) <= share * words)
            for share in _EAGER_SHARES
        )
        return list(dict.fromkeys(sets))

    def _most_growths(self, eager: Collection[Task], words: int) -> int | None:
        low, high = 0, len(self._growths)
        while low < high:
            middle = (low + high + 1) // 2
            fits = self._bands(self._growths[:middle], eager).peak_words <= words
            low, high = (middle, high) if fits else (low, middle - 1)
        return low if low or self._bands([], eager).peak_words <= words else None

    def _grown(self, count: int, eager: Collection[Task], words: int) -> list[_Growth]:
        """Memory is short at some times only, so tasks that work at others can grow further."""
        taken, stuck, tries = self._growths[:count], set(), 0
        for growth in self._growths[count:]:
            if growth.task in stuck or growth.saving < _NEGLIGIBLE * self._cycles:
                stuck.add(growth.task)
            elif (tries := tries + 1) > _MOST_RETRIES:
                break
            elif self._bands([*taken, growth], eager).peak_words <= words:
                taken.append(growth)
            else:
                stuck.add(growth.task)
        return taken

    def _bands(self, growths: list[_Growth], eager: Collection[Task]) -> Bands:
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


def _peak(bands: Bands) -> float:
    return bands.peak_words
