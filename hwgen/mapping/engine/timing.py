"""When each instruction runs, if the image arrives at its memory's pace and no port pauses."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from statistics import fmean

from hwgen.gateware.engine.engine import overhead, writing_delay
from hwgen.gateware.engine.loader import handover_cycles, loading_cycles, rests
from hwgen.gateware.engine.mover import cycles_per_sent_value
from hwgen.gateware.engine.spec import WORD_BITS, Action, EngineSpec
from hwgen.mapping.engine.image import record_parts
from hwgen.mapping.engine.schedule import Instruction, Schedule
from hwgen.mapping.goal import ImageMemory

_FOLLOWED_WINDOWS = 128
_REWINDING = 20
_OUTSIDE_LATENCY = 4
"""From taking the first instruction to the first value, and from the last value to the end."""


@dataclass(frozen=True)
class Timing:
    """For each instruction, the cycles that it `waits` for its record, and then is `busy`."""

    waits: tuple[int, ...]
    busy: tuple[int, ...]
    interval: int
    latency: int


def timing_of(schedule: Schedule, spec: EngineSpec, memory: ImageMemory) -> Timing:
    """The latency is that of the first frame after a reset, and the rest is of the second."""
    steps, loader, handover = schedule.instructions, _Loader(spec, memory), handover_cycles(spec)
    overheads = {action: overhead(spec, action) for action in Action}
    busy = [_step_cycles(step, spec) + overheads[step.action] for step in steps]
    runs, gaps, taken, idle, before = list(_runs(schedule)), list[int](), 0, 0, steps[-1]
    for index, times, replayed in 2 * runs:
        if not index:
            loader.rewind()
        loader.replays = replayed
        taken = max(idle, loader.ready(steps[index], before, taken, idle)) + handover
        gaps.append((taken - idle) * times)
        idle, before = taken + busy[index], steps[index]
    busy = [cycles * step.turns for cycles, step in zip(busy, steps, strict=True)]
    first, waits = [0] * len(steps), [0] * len(steps)
    for place, (index, _, _) in enumerate(runs):
        first[index] += gaps[place]
        waits[index] += gaps[len(runs) + place]
    end = 1 + max(index for index, step in enumerate(steps) if step.action is Action.SEND)
    latency = sum(first[1:end]) + sum(busy[:end]) - _OUTSIDE_LATENCY
    return Timing(tuple(waits), tuple(busy), sum(waits) + sum(busy), latency)


def _runs(schedule: Schedule) -> Iterator[tuple[int, int, bool]]:
    """Instructions in running order: how many runs each stands for, and whether it is replayed.

    A loop's later turns are all alike, so one of them stands for the rest.
    """
    bodies = {body[-1]: body for body in schedule.bodies}
    for index, step in enumerate(schedule.instructions):
        yield index, 1, False
        for times in filter(None, (1, step.turns - 2) if index in bodies else ()):
            yield from ((again, times, True) for again in bodies[index])


def least_cycles(schedule: Schedule, spec: EngineSpec, memory: ImageMemory) -> float:
    """A quick bound. All of a layer's tiles but the first load while one like them computes."""
    cycles, pace, overheads = 0.0, _pace(spec, memory), cache(partial(overhead, spec))
    for tiles in schedule.tiles.values():
        if not (tile := tiles[-1]).job or tile.job is not tiles[0].job or tile.turns > 1:
            cycles += tile.turns * sum(_step_cycles(one, spec) for one in tiles)
            continue
        busy = _step_cycles(tile, spec) + overheads(tile.action)
        waiting = (len(tiles) - 1) * (record_parts(tile, spec).words * pace - busy)
        cycles += len(tiles) * busy + max(0, waiting - memory.ahead_words * pace)
    return cycles


def band_cycles(step: Instruction, share: float, spec: EngineSpec, memory: ImageMemory) -> float:
    """Roughly, what a `share` of an instruction's positions takes among others like it."""
    computing = share * _step_cycles(step, spec) + overhead(spec, step.action)
    return max(computing, record_parts(step, spec).words * _pace(spec, memory)) + handover_cycles(
        spec
    )


def _pace(spec: EngineSpec, memory: ImageMemory) -> float:
    return max(memory.first_cycles or memory.word_cycles, loading_cycles(spec))


def _step_cycles(step: Instruction, spec: EngineSpec) -> int:
    if step.load and spec.vector:
        return step.load.cycles(spec.vector_pace)
    pause = step.pause(spec)
    cycles = step.windows * step.window_steps + (step.windows - 1) * pause
    if step.action is Action.SEND:
        return cycles * cycles_per_sent_value(spec)
    if spec.single_port and step.job:
        cycles += _stalls(step.windows, step.window_steps, pause, writing_delay(spec))
    return cycles


@lru_cache(maxsize=4096)
def _stalls(windows: int, steps: int, pause: int, delay: int) -> int:
    """A window's result takes a single port `delay` cycles after its last step."""
    followed, time = min(windows, _FOLLOWED_WINDOWS), 0
    writes, lost = deque[int](), list[int]()
    for _ in range(followed):
        lost.append(0)
        while writes and writes[0] < time + steps + lost[-1]:
            lost[-1] += writes.popleft() >= time
        time += steps + lost[-1] + pause
        writes.append(time - pause - 1 + delay)
    return sum(lost) + round((windows - followed) * fmean(lost[followed // 2 :]))


class _Loader:
    """It takes words at its own pace, and the memory reads ahead while it rests or `replays`."""

    def __init__(self, spec: EngineSpec, memory: ImageMemory) -> None:
        self._spec, self._memory = spec, memory
        self._supplied = self._ended = self._place = 0.0
        self.replays = False

    def rewind(self) -> None:
        """A board's memory starts again only when the loader has taken the image's last word."""
        self._place = 0
        if self._memory.store:
            self._supplied = self._ended + _REWINDING

    def ready(self, step: Instruction, before: Instruction, began: float, idle: float) -> int:
        """When `step` is on offer, if the one `before` it runs from `began` until `idle`."""
        record = record_parts(step, self._spec)
        late = max(0, step.rows + before.rows - self._spec.weight_rows) * record.row
        if waits := step.has_tables or step.load is not None:
            late = record.words - record.head
        time = self._read(began, record.words - late)
        if late:
            time = self._read(begins := max(time, idle + waits), late)
            if step.load:  # the vector unit takes a value per cycle
                check = loading_cycles(self._spec)
                each = WORD_BITS // self._spec.value_bits + check // 2 * rests(self._spec)
                time = max(time, begins + (late - 1) * each + check)
        return round(time) + 1

    def _read(self, start: float, words: float) -> float:
        if self.replays:
            self._ended = start + words * loading_cycles(self._spec)
            return self._ended
        memory, self._place = self._memory, self._place + words
        pace = memory.first_cycles if self._place <= memory.first_words else memory.word_cycles
        self._supplied = max(self._supplied, start - memory.ahead_words * pace) + words * pace
        self._ended = max(start + words * loading_cycles(self._spec), self._supplied)
        return self._ended
