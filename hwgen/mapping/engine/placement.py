"""Where the rows of each tensor lie in the activations.

A tensor lies in pieces, which meet at seams. Each piece takes the lowest address at which every one
of its rows is free while it lives, so a result can take the place of the rows that made it.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from hwgen.mapping.engine.bands import Bands, Task

_START, _END, _BORN, _DIES = range(4)
_NOWHERE = -(1 << 60)
_ROUNDS, _PROMOTION, _HOPELESS = 5, 2.5, 1.1
_MOST_BOXES = 1024
"""Those of two pieces are compared in pairs, so a long piece's neighbouring runs share a box."""


class Placement:
    """It takes `words`, and stops looking for a tighter one once that is `enough`."""

    def __init__(self, bands: Bands, *, seams: bool, enough: float = 0) -> None:
        self.bands, self.words = bands, 0
        self._firsts = _first_rows(bands, seams)
        pieces = {
            (task, first): _boxes(bands, task, range(first, end))
            for task, firsts in self._firsts.items()
            for first, end in zip(firsts, [*firsts[1:], task.rows], strict=True)
            if task.row_words
        }
        keys, boxes = list(pieces), list(pieces.values())
        aim = max(enough, math.ceil(bands.peak_words))
        for addresses, words in _attempts(boxes, aim):
            if not self.words or words < self.words:
                self.words, self._addresses = words, dict(zip(keys, addresses, strict=True))
            if self.words <= aim:
                break

    def seams(self, task: Task, rows: range) -> list[int]:
        """The rows among these, but for the first, that start a piece."""
        firsts = self._firsts[task]
        return firsts[bisect_right(firsts, rows.start) : bisect_left(firsts, rows.stop)]

    def piece(self, task: Task, row: int) -> tuple[int, int]:
        """The address and the first row of the piece that holds `row`."""
        first = self._firsts[task][bisect_right(self._firsts[task], row) - 1]
        return self._addresses[task, first], first


def _first_rows(bands: Bands, seams: bool) -> dict[Task, list[int]]:
    """A band starts a piece unless some instruction would then read more pieces than it can."""
    latest = {task: np.full(task.rows, task.rows) for task in bands.tasks}
    """For a seam at each row, the last row at which the one before it may lie."""
    starts = defaultdict(list)
    for task, rows in bands.order:
        starts[task].append(rows.start)
        for read in () if task.divisible else task.reads:
            used = read.rows(rows)
            inside = latest[read.source][used.start + 1 : used.stop]
            np.minimum(inside, used.start if seams and task.windowed else -1, out=inside)
    firsts = {task: [0] for task in bands.tasks}
    for task, found in firsts.items():
        for row in starts[task][1:]:
            if found[-1] <= latest[task][row]:
                found.append(row)
    return firsts


def _boxes(bands: Bands, task: Task, rows: range) -> np.ndarray:
    """The words and the times of each run of rows that live equally long."""
    born, dies = (times[task][rows.start : rows.stop] for times in (bands.born, bands.dies))
    firsts = np.flatnonzero(np.r_[True, (born[1:] != born[:-1]) | (dies[1:] != dies[:-1])])
    firsts = firsts[:: math.ceil(len(firsts) / _MOST_BOXES)]
    edges = [task.words(row) for row in (*firsts.tolist(), len(rows))]
    lives = np.minimum.reduceat(born, firsts), np.maximum.reduceat(dies, firsts)
    return np.stack([np.floor(edges[:-1]), np.ceil(edges[1:]), *lives], axis=1).astype(np.int64)


def _attempts(pieces: list[np.ndarray], aim: float) -> Iterator[tuple[list[int], int]]:
    """No order is always the best. Pieces that end above `aim` come earlier in the next round."""
    sizes = np.array([boxes[-1, _END] for boxes in pieces], float)
    areas = [(b[:, _END] - b[:, _START]) @ (b[:, _DIES] - b[:, _BORN] + 1) for b in pieces]
    rankings = (
        sizes.copy(),
        np.array(areas, float),
        np.array([b[:, _DIES].max() for b in pieces], float),
    )
    tops, conflicts = [], _conflicts(pieces)
    for _ in range(_ROUNDS):
        for ranks in rankings:
            addresses = _placed(conflicts, np.argsort(-ranks, kind="stable"))
            tops.append(int((addresses + sizes).max()))
            yield addresses.tolist(), tops[-1]
            ranks[addresses + sizes > aim] *= _PROMOTION
        if min(tops) > _HOPELESS * aim:
            return


def _conflicts(pieces: list[np.ndarray]) -> list[np.ndarray]:
    """For each piece, rows of another piece, a `below` and an `above`.

    Its address, less the other's, must not lie strictly between those two.
    """
    counts = list(map(len, pieces))
    boxes, owners = np.concatenate(pieces).T.copy(), np.arange(len(pieces)).repeat(counts)
    apart, found = 2 * int(boxes[_END].max()) + 1, []
    for index, (piece, earlier) in enumerate(zip(pieces, np.cumsum([0, *counts]), strict=False)):
        born, dies = boxes[_BORN:, :earlier]
        near = np.flatnonzero((born <= piece[:, _DIES].max()) & (dies >= piece[0, _BORN]))
        others, own = boxes[:, near], piece.T[:, :, None]
        meets = (others[_BORN] <= own[_DIES]) & (others[_DIES] >= own[_BORN])
        # Each other piece gets a stretch of one line, on which ranges that overlap are joined.
        places = others[:_BORN] + owners[near] * apart
        below, above = (places[_START] - own[_END])[meets], (places[_END] - own[_START])[meets]
        upward = below.argsort()
        below, above = below[upward], np.maximum.accumulate(above[upward])
        is_first = np.ones(len(below) + 1, bool)
        is_first[1:-1] = below[1:] >= above[:-1]
        below, above = below[is_first[:-1]], above[is_first[1:]]
        other = (below + apart // 2) // apart
        found.append(
            [np.full(len(other), index), other, below - other * apart, above - other * apart]
        )
    own, other, below, above = np.hstack(found)
    rows = np.hstack([(own, other, below, above), (other, own, -above, -below)])
    rows = rows[:, rows[0].argsort()]
    return np.split(rows[1:], rows[0].searchsorted(np.arange(1, len(pieces))), axis=1)


def _placed(conflicts: list[np.ndarray], order: np.ndarray) -> np.ndarray:
    addresses = np.full(len(conflicts), _NOWHERE)
    for index in order.tolist():
        others, below, above = conflicts[index]
        bases, address = addresses[others], 0
        lows, highs = below + bases, above + bases
        in_the_way = np.flatnonzero(highs > 0)
        for low, high in sorted(
            zip(lows[in_the_way].tolist(), highs[in_the_way].tolist(), strict=True)
        ):
            if low >= address:
                break
            address = max(address, high)
        addresses[index] = address
    return addresses
