"""When every beat moves, and so the interval, the latency and the depth of every buffer.

A stage fires at most once per `pace` cycles, when the beats that the firing needs have arrived.
With unbounded buffers that is a max-plus recurrence, which running maxima solve exactly. It is
solved for one frame alone and for frames that repeat at the slowest stage's interval, each time
with the inputs sent just in time, and every buffer gets the most that it holds in either schedule.

In hardware, no event is ever delayed by another one being early. So the design runs no later than
either schedule, and cannot beat the unbounded one: both figures are exact. For the same reason an
order of events that works without stalls still works with them, which rules out a deadlock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal

import numpy as np

from hwgen.gateware.window import READ_TO_ROOM

_ALONE = 1 << 44
"""An interval so long that frames cannot meet."""

_NEVER = 1 << 60
_FEW_BEATS, _SAMPLING = 1024, 61

_Side = Literal["left", "right"]


@dataclass(frozen=True, eq=False)
class Intake:
    """Beat b is first needed by firing `first_use[b]`, which is `wait` cycles after it arrives.

    It is taken from the stream by firing `taken_by[b]`; without that, at once, into a ring. The
    ring keeps beats from `kept[q]` on during the q-th of as many equal blocks of firings. If they
    are not equal, `block_ends` has the last firing of each.
    """

    stream: str
    first_use: np.ndarray
    wait: int = 0
    taken_by: np.ndarray | None = None
    kept: np.ndarray | None = None
    block_ends: np.ndarray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Behaviour:
    """Beat k of every one of `outputs` is offered `delay[k]` cycles after firing `cause[k]`.

    With a `burst`, beats wait in a queue, and a firing that yields any needs that much room in it.
    A stage without intakes is an input of the design, and one without `outputs` ends a stream.
    That counts for the latency if the stream `leaves` the design there.
    """

    firings: int
    pace: int = 1
    intakes: tuple[Intake, ...] = ()
    outputs: tuple[str, ...] = ()
    cause: np.ndarray
    delay: np.ndarray | int = 0
    burst: int = 0
    leaves: bool = True

    @property
    def cycles(self) -> int:
        return self.firings * self.pace


@dataclass(frozen=True)
class Depths:
    """In beats: a ring for each input that has one, and the queue, which is 0 if there is none."""

    rings: tuple[int, ...]
    queue: int


@dataclass(frozen=True)
class Timing:
    interval: int
    latency: int
    depths: tuple[Depths, ...]


def analyse(stages: Sequence[Behaviour]) -> Timing:
    """`stages` are in running order."""
    interval = max(stage.cycles for stage in stages)
    ranks = _Ranks()
    latency, alone = _finish_and_depths(stages, _ALONE, ranks)
    _, repeating = _finish_and_depths(stages, interval, ranks)
    depths = (
        Depths(tuple(map(max, one.rings, other.rings)), max(one.queue, other.queue))
        for one, other in zip(alone, repeating, strict=True)
    )
    return Timing(interval, latency, tuple(depths))


def _finish_and_depths(
    stages: Sequence[Behaviour], period: int, ranks: "_Ranks"
) -> tuple[int, list[Depths]]:
    schedule = Schedule(stages, period, ranks=ranks)
    finished = schedule.finish
    schedule.send_just_in_time()
    return finished, [schedule.depths(stage) for stage in stages]


@lru_cache(maxsize=64)
def counting(count: int, step: int, first: int) -> np.ndarray:
    """Stages share equal arrays, and with them all that is worked out from those."""
    numbers = np.arange(first, first + count * step, step)
    numbers.flags.writeable = False
    return numbers


class _Ranks:
    """Where sorted numbers fall among others. No schedule changes that, so it is found once."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int, str], tuple[np.ndarray | slice, object]] = {}

    def of(self, keys: np.ndarray, among: np.ndarray, side: _Side) -> np.ndarray | slice:
        name = id(keys), id(among), side
        if name not in self._known:
            first = int(side == "right")
            ranks: np.ndarray | slice = slice(first, first + len(keys))
            if keys is not among or not np.diff(keys).all():
                ranks = among.searchsorted(keys, side)
            self._known[name] = ranks, (keys, among)  # an id lasts only as long as its array
        return self._known[name][0]


class Schedule:
    """The earliest times within one of endless frames, `period` cycles apart.

    The inputs in `starts` begin so many cycles late. A large map has millions of beats, so arrays
    are changed in place where they can be.
    """

    def __init__(
        self,
        stages: Sequence[Behaviour],
        period: int = _ALONE,
        starts: Mapping[Behaviour, int] | None = None,
        ranks: _Ranks | None = None,
    ) -> None:
        self._stages, self._period, self._ranks = stages, period, ranks or _Ranks()
        self._readers = {
            intake.stream: (stage, intake) for stage in stages for intake in stage.intakes
        }
        self._sent = {stage: np.arange(stage.firings) for stage in stages if not stage.intakes}
        self._sent |= {stage: self._sent[stage] + late for stage, late in (starts or {}).items()}
        self._offered: dict[str, np.ndarray] = {}
        self._run()

    @property
    def finish(self) -> int:
        ends = (stage for stage in self._stages if not stage.outputs and len(stage.cause))
        return max(int(self._fired(stage, stage.cause[-1:])[0]) for stage in ends if stage.leaves)

    def span(self, stage: Behaviour) -> tuple[int, int]:
        """The cycles of a stage's first and last firing."""
        first, last = self._fired(stage, np.array([0, stage.firings - 1])).tolist()
        return first, last

    @property
    def period(self) -> int:
        return self._period

    def offered(self, stream: str) -> np.ndarray:
        """The cycle of each of the stream's beats."""
        return self._offered[stream]

    def yields_at(self, stage: Behaviour) -> np.ndarray:
        """The cycle of the firing that causes each of the stage's beats."""
        if stage.outputs:
            return self._offered[stage.outputs[0]] - stage.delay
        return self._fired(stage, stage.cause)

    def send_just_in_time(self) -> None:
        """Hold each input beat back for as long as that delays no output."""
        due: dict[str, np.ndarray] = {}
        for stage in reversed(self._stages):
            slack = np.full(len(stage.cause) + 1, _NEVER)
            if stage.outputs:
                np.subtract(
                    reduce(np.minimum, map(due.pop, stage.outputs)), stage.delay, slack[:-1]
                )
            else:
                slack[:-1] = self._fired(stage, stage.cause)
            slack[:-1] -= _paced(stage, stage.cause)
            slack[-1] = min(_NEVER, slack.min() + self._period - stage.cycles)
            np.minimum.accumulate(slack[::-1], out=slack[::-1])
            for intake in stage.intakes:
                uses = intake.first_use
                due[intake.stream] = latest = _paced(stage, uses) - intake.wait
                latest += slack[self._ranks.of(uses, stage.cause, "left")]
            if not stage.intakes and slack[0] < _NEVER // 2:
                self._sent[stage] = stage.cause + slack[:-1]
        self._run()

    def depths(self, stage: Behaviour) -> Depths:
        rings = (self.ring_depth(stage, each) for each in stage.intakes if each.kept is not None)
        return Depths(tuple(rings), self.queue_depth(stage))

    def ring_depth(self, stage: Behaviour, intake: Intake) -> int:
        """A ring is fullest just before a block frees some of it."""
        assert intake.kept is not None
        length = stage.firings // len(intake.kept)
        block_ends = intake.block_ends
        if block_ends is None:
            block_ends = counting(len(intake.kept), length, length - 1)
        freed = self._fired(stage, block_ends) + READ_TO_ROOM
        return self._most_apart(self._offered[intake.stream], freed - 1, intake.kept, 1)

    def queue_depth(self, stage: Behaviour) -> int:
        if not stage.burst:
            return 0
        reader, intake = self._readers[stage.outputs[0]]
        taken = self._offered[intake.stream]
        if intake.taken_by is reader.cause:
            taken = self.yields_at(reader)
        elif intake.taken_by is not None:
            taken = self._fired(reader, intake.taken_by)
        claimed = counting(len(stage.cause), 1, 0)[self._ranks.of(stage.cause, stage.cause, "left")]
        return self._most_apart(taken, self.yields_at(stage) - 1, claimed, -1) + stage.burst

    def _most_apart(
        self, events: np.ndarray, cycles: np.ndarray, levels: np.ndarray, sign: int
    ) -> int:
        """The most by which the `count` of events at each cycle is above its level, or below it."""

        def most(places: np.ndarray | slice) -> int:
            return int((sign * (self.count(events, cycles[places]) - levels[places])).max())

        if len(cycles) <= _FEW_BEATS:
            return most(slice(None))
        # Counting takes a search. Whether a count beats a good guess takes one comparison.
        guess = most(slice(None, None, _SAMPLING))
        deciding = levels + (guess if sign > 0 else -guess - 1)
        is_over = events.take(deciding, mode="clip") <= cycles
        beats = is_over | (deciding < 0) if sign > 0 else ~is_over | (deciding >= len(events))
        return max(guess, most(beats)) if beats.any() else guess

    def _run(self) -> None:
        for stage in self._stages:
            if stage.outputs:
                offered = self._fired(stage, stage.cause)
                offered += stage.delay
                self._offered.update(dict.fromkeys(stage.outputs, offered))

    def _fired(self, stage: Behaviour, firings: np.ndarray) -> np.ndarray:
        """The cycles of some firings: each is its place in the frame plus the longest wait yet."""
        if not stage.intakes:
            return self._sent[stage][firings]
        waited = []
        for intake in stage.intakes:
            uses = intake.first_use[: intake.first_use.searchsorted(stage.firings)]
            waits = np.empty(len(uses) + 1, np.int64)
            np.subtract(self._offered[intake.stream][: len(uses)], _paced(stage, uses), waits[1:])
            waits[0] = waits[1:].max() + stage.cycles - self._period
            np.maximum.accumulate(waits, out=waits)
            waited.append(waits[self._ranks.of(firings, intake.first_use, "right")])
            if intake.wait:
                waited[-1] += intake.wait
        fired = reduce(np.maximum, waited)
        fired += _paced(stage, firings)
        return fired

    def count(self, events: np.ndarray, cycles: np.ndarray) -> np.ndarray:
        """How many of the repeating `events` are over by each cycle, from this frame's first on."""
        frames = (cycles - events[0]) // self._period
        return frames * len(events) + events.searchsorted(cycles - frames * self._period, "right")


def _paced(stage: Behaviour, firings: np.ndarray) -> np.ndarray:
    return firings if stage.pace == 1 else firings * stage.pace
