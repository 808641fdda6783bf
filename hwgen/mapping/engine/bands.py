"""The order in which layers work on bands of rows, so that no large tensor is ever whole.

A band is made when a reader first needs it, and its rows die with their last reader.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from hwgen.mapping.layout import ceil_div


class Read(NamedTuple):
    """Each row of the reader needs `extent` rows of what `source` makes."""

    source: "Task"
    stride: int = 1
    padding: int = 0
    extent: int = 1

    def reach(self, end: int) -> int:
        return (end - 1) * self.stride - self.padding + self.extent

    def rows(self, band: range) -> range:
        first = max(0, band.start * self.stride - self.padding)
        return range(first, max(first, min(self.reach(band.stop), self.source.rows)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """A job or a transfer, and the `rows` that it stores, of `row_words` each.

    Its bands are multiples of `granule` rows, which fill whole words. It starts only `after` some
    tasks have ended. One that is `divisible` can be cut at any row at no cost, and one that is
    `windowed` can read across a seam. The rows of one that is `kept` live on into the next frame.
    """

    rows: int
    row_words: float
    granule: int = 1
    reads: tuple[Read, ...] = ()
    after: tuple["Task", ...] = ()
    divisible: bool = False
    windowed: bool = False
    kept: bool = False

    def words(self, rows: int) -> float:
        return rows * self.row_words


class Band(NamedTuple):
    task: Task
    rows: range


class Bands:
    """`tasks` come after those that they need. Those without `heights` have one band. An `eager`
    one makes all its bands in a row, which frees what the tasks before it hold between bands.

    `born` and `dies` have, for each row of each task, indices into `order`.
    """

    def __init__(
        self, tasks: Sequence[Task], heights: Mapping[Task, int], eager: Collection[Task] = ()
    ) -> None:
        self.tasks = tasks
        self._number = {task: n for n, task in enumerate(tasks)}
        is_eager = [task in eager for task in tasks]
        self._order = self._in_order(self._cut(heights, eager), is_eager)
        self._firsts = np.cumsum([0, *(task.rows for task in tasks)])
        self._born, self._dies = self._lives()

    @cached_property
    def order(self) -> list[Band]:
        return [Band(self.tasks[n], range(first, end)) for n, first, end in self._order]

    @cached_property
    def born(self) -> dict[Task, np.ndarray]:
        return dict(zip(self.tasks, np.split(self._born, self._firsts[1:-1]), strict=True))

    @cached_property
    def dies(self) -> dict[Task, np.ndarray]:
        return dict(zip(self.tasks, np.split(self._dies, self._firsts[1:-1]), strict=True))

    @property
    def peak_words(self) -> float:
        """The most that live at one time. Gaps between them take more."""
        sizes = np.repeat([task.row_words for task in self.tasks], np.diff(self._firsts))
        gained, lost = (
            np.bincount(times, sizes, len(self._order)) for times in (self._born, self._dies)
        )
        return float((np.cumsum(gained - lost) + lost).max())

    def _lives(self) -> tuple[np.ndarray, np.ndarray]:
        """`born` and `dies` of the rows of all tasks, one task after the other."""
        flat = np.fromiter(chain.from_iterable(self._order), np.int64, 3 * len(self._order))
        numbers, firsts, ends = flat.reshape(-1, 3).T
        times = numbers.argsort(kind="stable")
        born = np.repeat(times, (ends - firsts)[times])
        dies, rows = born.copy(), np.diff(self._firsts)
        for place in range(max(len(task.reads) for task in self.tasks)):
            # A task with fewer reads gets one of no rows.
            reads = [(*task.reads[place:], Read(task, 0, 0, 0))[0] for task in self.tasks]
            table = np.array([(self._number[source], *rest) for source, *rest in reads])
            source, stride, padding, extent = table[numbers].T
            low = np.maximum(firsts * stride - padding, 0)
            counts = (np.minimum((ends - 1) * stride - padding + extent, rows[source]) - low).clip(
                0
            )
            starts = self._firsts[source] + low - (counts.cumsum() - counts)
            used = np.repeat(starts, counts) + np.arange(counts.sum())
            np.maximum.at(dies, used, np.repeat(np.arange(len(counts)), counts))
        kept = np.repeat([task.kept for task in self.tasks], rows)
        born[kept], dies[kept] = 0, len(self._order) - 1
        return born, dies

    def _cut(self, heights: Mapping[Task, int], eager: Collection[Task]) -> list[list[int]]:
        """Where each task's bands end, the last first. A first band is short, so that the others
        end where readers' do."""
        leads: dict[Task, int] = {}
        cuts = []
        for task in reversed(self.tasks):
            height = heights.get(task, task.rows)
            lead = height if task in eager else leads.get(task, height)
            lead = ceil_div(lead, task.granule) * task.granule
            ends = range(lead % height or height, task.rows * (height < task.rows), height)
            cuts.append([task.rows, *reversed(ends)])
            for read in task.reads if ends else ():
                leads[read.source] = max(leads.get(read.source, 0), read.reach(lead))
        return cuts[::-1]

    def _in_order(self, left: list[list[int]], eager: list[bool]) -> list[tuple[int, int, int]]:
        """Each band's task and rows. Sizing tries hundreds of orders, so tasks are numbers here."""
        number, rows = self._number, [task.rows for task in self.tasks]
        depth: dict[Task, int] = {}
        needs = []
        for task in self.tasks:
            depth[task] = 1 + max([depth[read.source] for read in task.reads], default=0)
            # The longest branch first: a short one's result would only wait for it.
            reads = sorted(task.reads, key=lambda read: -depth[read.source])
            whole = [(number[earlier], 0, earlier.rows) for earlier in task.after]
            needs.append(whole + [(number[r.source], r.stride, r.reach(0)) for r in reads])
        needed = {read.source for task in self.tasks for read in task.reads}
        wanted = [(number[task], task.rows) for task in reversed(self.tasks) if task not in needed]
        done, order = [0] * len(rows), []
        while wanted:
            task_number, end = wanted[-1]
            if done[task_number] >= end:
                wanted.pop()
                continue
            stop = left[task_number][-1]
            for source, stride, offset in needs[task_number]:
                reach = stop * stride + offset
                if reach > rows[source] or stop == rows[task_number]:
                    reach = rows[source]  # rows that nothing reads are made too
                if done[source] < reach:
                    wanted.append((source, rows[source] if eager[source] else reach))
                    break
            else:
                order.append((task_number, done[task_number], stop))
                done[task_number] = left[task_number].pop()
        return order
