"""The order in which layers work on bands of rows, so that no large tensor is ever whole.

A band is made when a reader first needs it, and its rows die with their last reader.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
        self.tasks, self._eager = tasks, eager
        self.order = list(self._in_order(self._cut(heights)))
        self.born = {task: np.zeros(task.rows, np.int64) for task in tasks}
        self.dies = {task: np.zeros(task.rows, np.int64) for task in tasks}
        for time, (task, rows) in enumerate(self.order):
            self.born[task][rows.start : rows.stop] = time
            self.dies[task][rows.start : rows.stop] = time
            for read in task.reads:
                used = read.rows(rows)
                self.dies[read.source][used.start : used.stop] = time
        for task in tasks:
            if task.kept:
                self.born[task][:], self.dies[task][:] = 0, len(self.order) - 1

    @property
    def peak_words(self) -> float:
        """The most that live at one time. Gaps between them take more."""
        sizes = np.repeat([t.row_words for t in self.tasks], [t.rows for t in self.tasks])
        gained, lost = (
            np.bincount(np.concatenate(list(times.values())), sizes, len(self.order))
            for times in (self.born, self.dies)
        )
        return float((np.cumsum(gained - lost) + lost).max())

    def _cut(self, heights: Mapping[Task, int]) -> dict[Task, list[range]]:
        """Last band first. A first band is short, so that the others end where readers' do."""
        leads: dict[Task, int] = {}
        bands = {}
        for task in reversed(self.tasks):
            height = heights.get(task, task.rows)
            lead = height if task in self._eager else leads.get(task, height)
            lead = ceil_div(lead, task.granule) * task.granule
            ends = [*range(lead % height or height, task.rows, height)] * (height < task.rows)
            bands[task] = list(map(range, [0, *ends], [*ends, task.rows]))[::-1]
            for read in task.reads if ends else ():
                leads[read.source] = max(leads.get(read.source, 0), read.reach(lead))
        return bands

    def _in_order(self, left: dict[Task, list[range]]) -> Iterator[Band]:
        depth: dict[Task, int] = {}
        for task in self.tasks:
            depth[task] = 1 + max((depth[read.source] for read in task.reads), default=0)
        # The longest branch first: a short one's result would only wait for it.
        reads = {t: sorted(t.reads, key=lambda read: -depth[read.source]) for t in self.tasks}
        needed = {read.source for task in self.tasks for read in task.reads}

        def lacks(task: Task, end: int) -> bool:
            return bool(left[task]) and left[task][-1].start < end

        wanted = [(task, task.rows) for task in reversed(self.tasks) if task not in needed]
        while wanted:
            task, end = wanted[-1]
            if not lacks(task, task.rows if task in self._eager else end):
                wanted.pop()
                continue
            rows = left[task][-1]
            needs = [(earlier, earlier.rows) for earlier in task.after]
            for read in reads[task]:  # rows that nothing reads are made too
                is_last = rows.stop == task.rows
                needs.append((read.source, read.source.rows if is_last else read.reach(rows.stop)))
            if need := next((need for need in needs if lacks(*need)), None):
                wanted.append(need)
            else:
                yield Band(task, left[task].pop())
