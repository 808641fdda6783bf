"""The order in which a `Window` reads a frame, and what that order needs of its buffer."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_UNREAD = 1 << 60


@dataclass(frozen=True)
class Coordinate:
    """For each tap, its start plus the sum of every loop's index times that loop's stride."""

    strides: tuple[int, ...]
    starts: tuple[int, ...]

    def travel(self, counts: tuple[int, ...], rounds: np.ndarray | None = None) -> np.ndarray:
        """The sum for every index of the outer loops that `counts` gives, one axis for each.

        With `rounds`, the outermost loop takes only those indices.
        """
        total = np.zeros((1,) * len(counts), np.int64)
        for level, count in enumerate(counts):
            if self.strides[level]:
                axis = (-1,) + (1,) * (len(counts) - 1 - level)
                indices = np.arange(count) if level or rounds is None else rounds
                total = total + (indices * self.strides[level]).reshape(axis)
        return total

    def extent(self, counts: tuple[int, ...]) -> tuple[int, int]:
        """The least and the greatest sum."""
        spans = [stride * (count - 1) for stride, count in zip(self.strides, counts, strict=True)]
        return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)

    def steps(self, counts: tuple[int, ...]) -> tuple[list[int], int]:
        """The change when each loop advances and those inside it restart, and when all restart."""
        changes: list[int] = []
        rewind = 0
        for level in reversed(range(len(counts))):
            changes.insert(0, self.strides[level] - rewind)
            rewind += self.strides[level] * (counts[level] - 1)
        return changes, -rewind


@dataclass(frozen=True)
class Bound(Coordinate):
    """A tap reads padding wherever this coordinate is outside 0 to `limit - 1`."""

    limit: int


@dataclass(frozen=True)
class Scan:
    """Loops of `counts` over a frame of `beats`, in which each tap reads the beat at `address`.

    At the frame's end, so many rounds of the second loop are `skipped`. They hold only padding.
    """

    beats: int
    counts: tuple[int, ...]
    address: Coordinate
    bounds: tuple[Bound, ...] = ()
    skipped: int = 0

    @property
    def taps(self) -> int:
        return len(self.address.starts)

    @property
    def reads(self) -> int:
        return math.prod(self.counts) - self.skipped * math.prod(self.counts[2:])


@dataclass(frozen=True, eq=False)
class Demand:
    """When a scan needs each beat, and when it is done with it.

    `first_use[b]` is the first read that waits for beat b, or the number of reads if none does.
    The outer `release_loops` loops cut the reads into blocks. From block q on, nothing before beat
    `kept[q]` is read again. `leap` is the most that the newest needed beat moves in one read.

    A scan that `trails` never goes back, and each read releases all that lies before its own beat.
    """

    first_use: np.ndarray
    release_loops: int
    kept: np.ndarray
    leap: int
    trails: bool = False


@lru_cache(maxsize=256)
def demand(scan: Scan) -> Demand:
    newest, oldest = _addresses(scan)
    frontier = np.maximum.accumulate(newest.ravel())
    first_use = first_uses(scan, np.arange(scan.beats))
    leap = max(int(np.diff(frontier).max(initial=1)), int(frontier[0] + scan.beats - frontier[-1]))

    # A loop that only repeats reads has one index here; nothing can be released inside it.
    repeating = [n for n, count in enumerate(scan.counts) if newest.shape[n] != count]
    candidates = [
        (loops, kept)
        for loops in range(min(repeating, default=len(scan.counts)) + 1)
        if (kept := _kept(scan, oldest, loops)) is not None
    ]
    loops, kept = max(candidates, key=lambda candidate: candidate[1].mean())
    # Padding takes the loops' address back and forth, although the beats are read in order.
    if scan.taps == 1 and scan.bounds and not repeating and loops < len(scan.counts):
        read = newest.ravel()
        if (read == frontier)[read >= 0].all():
            return Demand(first_use, len(scan.counts), frontier[: scan.reads], leap, trails=True)
    return Demand(first_use, loops, kept[: -(-scan.reads // math.prod(scan.counts[loops:]))], leap)


def first_uses(scan: Scan, beats: np.ndarray) -> np.ndarray:
    """`Demand.first_use` of some beats. Of the outermost loop's rounds, only a few are followed."""
    (count, *inner), stride = scan.counts, scan.address.strides[0]
    rounds = np.arange(count)
    # Rounds in which the loop moves no tap into padding differ only by its address.
    plain = rounds > 0
    for bound in (bound for bound in scan.bounds if bound.strides[0]):
        low, high = bound.extent((1, *inner))
        moved = rounds * bound.strides[0]
        plain &= moved + low + min(bound.starts) >= 0
        plain &= moved + high + max(bound.starts) < bound.limit
    like = np.where(plain, plain.argmax(), rounds)
    followed = np.flatnonzero(like == rounds)
    row, shift = followed.searchsorted(like), (rounds - like) * stride
    newest = _addresses(scan, followed)[0]
    newest = np.broadcast_to(newest, (len(followed), *newest.shape[1:]))
    frontier = np.maximum.accumulate(newest.reshape(len(followed), -1), axis=1)
    reach = np.where(frontier[row, -1] < 0, -1, frontier[row, -1] + shift)
    found = np.maximum.accumulate(reach).searchsorted(beats)
    own = np.minimum(found, count - 1)
    # With the rounds set far apart, one search serves them all.
    apart = np.arange(len(followed)) * (int(frontier.max()) + 2)
    wanted = np.maximum(beats - shift[own], 0) + apart[row[own]]
    places = (frontier + apart[:, None]).ravel().searchsorted(wanted) % frontier.shape[1]
    indices = np.unravel_index(places, (1, *newest.shape[1:]))[1:]
    return np.where(found < count, np.ravel_multi_index((own, *indices), scan.counts), scan.reads)


def _addresses(scan: Scan, rounds: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The newest and the oldest beat of each read, over its taps that are not padding."""
    address = scan.address.travel(scan.counts, rounds)
    travels = [bound.travel(scan.counts, rounds) for bound in scan.bounds]
    shape = np.broadcast_shapes(address.shape, *(travel.shape for travel in travels))
    newest, oldest = np.full(shape, -1), np.full(shape, _UNREAD)
    for tap, start in enumerate(scan.address.starts):
        inside = np.True_
        for bound, travel in zip(scan.bounds, travels, strict=True):
            position = travel + bound.starts[tap]
            inside = inside & (position >= 0) & (position < bound.limit)
        np.maximum(newest, address + start, out=newest, where=inside)
        np.minimum(oldest, address + start, out=oldest, where=inside)
    # Even padding waits for a frame's first beat, or it would be sent for a frame that never comes.
    if newest.flat[0] < 0:
        newest.flat[0] = oldest.flat[0] = 0
    return newest, oldest


def _kept(scan: Scan, oldest: np.ndarray, loops: int) -> np.ndarray | None:
    """The outer loops' address, lowered until no later read is below it, if it never falls."""
    outer = scan.counts[:loops]
    origin = np.broadcast_to(scan.address.travel(outer), outer).ravel()
    if (np.diff(origin, append=origin[0] + scan.beats) < 0).any():
        return None
    by_block = oldest.reshape(len(origin), -1).min(axis=1)
    with_next_frame = np.append(by_block, by_block.min() + scan.beats)
    still_needed = np.minimum.accumulate(with_next_frame[::-1])[:0:-1]
    return origin + (still_needed - origin).min()
