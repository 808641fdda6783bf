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

import numpy as np

from hwgen.gateware.window import READ_TO_ROOM

_ALONE = 1 << 44
"""An interval so long that frames cannot meet."""

_NEVER = 1 << 60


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
    alone, repeating = Schedule(stages), Schedule(stages, interval)
    finished = alone.finish
    for schedule in alone, repeating:
        schedule.send_just_in_time()
    depths = (
        Depths(
            tuple(
                max(alone.ring_depth(stage, intake), repeating.ring_depth(stage, intake))
                for intake in stage.intakes
                if intake.kept is not None
            ),
            max(alone.queue_depth(stage), repeating.queue_depth(stage)),
        )
        for stage in stages
    )
    return Timing(interval, finished, tuple(depths))


class Schedule:
    """The earliest times within one of endless frames, `period` cycles apart.

    The inputs in `starts` begin so many cycles late.
    """

    def __init__(
        self,
        stages: Sequence[Behaviour],
        period: int = _ALONE,
        starts: Mapping[Behaviour, int] | None = None,
    ) -> None:
        self._stages, self._period = stages, period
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
        return self._fired(stage, stage.cause)

    def send_just_in_time(self) -> None:
        """Hold each input beat back for as long as that delays no output."""
        due: dict[str, np.ndarray] = {}
        for stage in reversed(self._stages):
            if stage.outputs:
                deadline = np.min([due[stream] for stream in stage.outputs], axis=0) - stage.delay
            else:
                deadline = self._fired(stage, stage.cause)
            slack = np.append(deadline - stage.cause * stage.pace, _NEVER)
            slack[-1] = min(_NEVER, slack.min() + self._period - stage.cycles)
            slack = np.minimum.accumulate(slack[::-1])[::-1]
            for intake in stage.intakes:
                uses = intake.first_use
                latest = uses * stage.pace + slack[np.searchsorted(stage.cause, uses)]
                due[intake.stream] = latest - intake.wait
            if not stage.intakes and slack[0] < _NEVER // 2:
                self._sent[stage] = stage.cause + slack[:-1]
        self._run()

    def ring_depth(self, stage: Behaviour, intake: Intake) -> int:
        assert intake.kept is not None
        blocks, beats = len(intake.kept), len(intake.first_use)
        block_ends = intake.block_ends
        if block_ends is None:
            block_ends = np.arange(1, blocks + 1) * (stage.firings // blocks) - 1
        freed = self._fired(stage, block_ends) + READ_TO_ROOM
        frames, block = np.divmod(self.count(freed, self._offered[intake.stream]), blocks)
        return int((np.arange(1, beats + 1) - intake.kept[block] - frames * beats).max())

    def queue_depth(self, stage: Behaviour) -> int:
        if not stage.burst:
            return 0
        reader, intake = self._readers[stage.outputs[0]]
        taken = self._offered[intake.stream]
        if intake.taken_by is not None:
            taken = self._fired(reader, intake.taken_by)
        firings, claimed = np.unique(stage.cause, return_index=True)
        left = self.count(taken, self._fired(stage, firings) - 1)
        return int((claimed - left).max()) + stage.burst

    def _run(self) -> None:
        for stage in self._stages:
            if stage.outputs:
                offered = self._fired(stage, stage.cause) + stage.delay
                self._offered.update(dict.fromkeys(stage.outputs, offered))

    def _fired(self, stage: Behaviour, firings: np.ndarray) -> np.ndarray:
        """The cycles of some firings: each is its place in the frame plus the longest wait yet."""
        if not stage.intakes:
            return self._sent[stage][firings]
        waited = np.full(len(firings), -_NEVER)
        for intake in stage.intakes:
            uses = intake.first_use[: np.searchsorted(intake.first_use, stage.firings)]
            waits = self._offered[intake.stream][: len(uses)] + intake.wait - uses * stage.pace
            last_frame = waits.max() + stage.cycles - self._period
            waits = np.maximum.accumulate(np.append(last_frame, waits))
            waited = np.maximum(waited, waits[np.searchsorted(uses, firings, "right")])
        return firings * stage.pace + waited

    def count(self, events: np.ndarray, cycles: np.ndarray) -> np.ndarray:
        """How many of the repeating `events` are over by each cycle, from this frame's first on."""
        frames = (cycles - events[0]) // self._period
        return frames * len(events) + np.searchsorted(
            events, cycles - frames * self._period, "right"
        )
