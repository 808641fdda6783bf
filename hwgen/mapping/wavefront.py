"""The order in which two workers make the pixels of a chain of layers.

What a lone frame waits for is the work that is left when an input pixel has arrived. So the order
is made from the end, and the pixels that depend on the newest input get the latest places.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwgen.gateware.jobs import SHORTEST_JOB

_UNREAD = -1


@dataclass(frozen=True)
class Pace:
    """A pixel takes `folds` of `steps`. Each gives `beats` of results, and the last `last_beats`.

    A reader can begin `lag` ticks after the last step, if that gives one beat.
    """

    folds: int
    steps: int
    beats: int
    last_beats: int
    lag: int

    @property
    def gap(self) -> int:
        """The rest between folds, while the results of the first leave."""
        return max(0, self.beats - self.steps)

    @property
    def ticks(self) -> int:
        return self.folds * (self.steps + self.gap) - self.gap

    def rest_before(self, following: "Pace") -> int:
        return max(0, self.last_beats - following.steps, SHORTEST_JOB - following.ticks)

    def steps_of(self, starts: np.ndarray) -> np.ndarray:
        """The ticks of the jobs with these `starts`, as (jobs, folds, steps)."""
        folds = np.arange(self.folds) * (self.steps + self.gap)
        return starts[:, None, None] + folds[:, None] + np.arange(self.steps)


@dataclass(frozen=True, eq=False)
class Order:
    """The tick at which each pixel of each layer `starts`, of `ticks` in a frame."""

    starts: list[np.ndarray]
    ticks: int


class Wavefront:
    """Layers go to the two workers in turn, and each makes its pixels one after the other.

    For each layer, `reads` is (pixels, taps): the earlier layer's pixel that a tap reads, or -1.
    """

    def __init__(self, reads: Sequence[np.ndarray]) -> None:
        self._reads = reads
        self._newest_input = [list(range(len(reads[0])))]
        for taps in reads[1:]:
            newest = np.append(self._newest_input[-1], 0)[taps].max(axis=1)
            self._newest_input.append(np.maximum.accumulate(newest).tolist())
        self._first_readers = [self._readers(n, np.minimum).tolist() for n in range(len(reads) - 1)]
        self._first_readers.append([_UNREAD] * len(reads[-1]))
        self._last_readers = [self._readers(n, np.maximum) for n in range(len(reads) - 1)]

    def order(self, paces: Sequence[Pace]) -> Order:
        layers = range(len(paces))
        ticks = [pace.ticks for pace in paces]
        rests = [[pace.rest_before(other) for other in paces] for pace in paces]
        starts = [[0] * len(reads) for reads in self._reads]
        left = [len(reads) for reads in self._reads]
        # Until when each worker is free, and the layer that it goes on with.
        free, following = [0, 0], [0, 1]

        def deadline(layer: int) -> float:
            """For the layer's last pixel without a place, once its first reader has one."""
            if not left[layer]:
                return -math.inf
            reader = self._first_readers[layer][left[layer] - 1]
            if reader == _UNREAD:
                return 0
            if reader < left[layer + 1]:
                return -math.inf
            return starts[layer + 1][reader] - paces[layer].lag - paces[layer].last_beats + 2

        due = {layer: deadline(layer) for layer in layers}
        for _ in range(sum(left)):
            # Among equals the earlier layer comes later, so that its results wait less long.
            end, _, _, layer = max(
                (min(time, free[n % 2]), self._newest_input[n][left[n] - 1], -n, n)
                for n, time in due.items()
                if time > -math.inf
            )
            worker = layer % 2
            end = min(end, free[worker] - rests[layer][following[worker]])
            left[layer] -= 1
            free[worker] = starts[layer][left[layer]] = int(end) - ticks[layer]
            following[worker] = layer
            due[layer] = deadline(layer)
            if layer:
                due[layer - 1] = deadline(layer - 1)
        return Order([np.array(own) - min(free) for own in starts], -min(free))

    def slots(self, order: Order, paces: Sequence[Pace], layer: int, pixels: np.ndarray) -> int:
        """How many a ring must hold, which these `pixels` of a layer go through."""
        readers, starts = self._last_readers[layer][pixels], order.starts[layer][pixels]
        done = order.starts[layer + 1][readers] + paces[layer + 1].ticks
        begun = np.searchsorted(starts, np.where(readers == _UNREAD, starts + 1, done))
        return int((begun - np.arange(len(begun))).max(initial=0))

    def _readers(self, layer: int, pick: np.ufunc) -> np.ndarray:
        """For each of a layer's pixels, the first or last one of the next layer that reads it."""
        taps = self._reads[layer + 1]
        reader, _ = inside = np.nonzero(taps >= 0)
        found = np.full(len(self._reads[layer]), _UNREAD)
        found[taps[inside]] = reader
        pick.at(found, taps[inside], reader)
        return found
