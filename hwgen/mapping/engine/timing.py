"""When each instruction runs, if the image arrives at its memory's pace and no port pauses."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean

from hwgen.gateware.engine.engine import overhead, writing_delay
from hwgen.gateware.engine.loader import handover_cycles
from hwgen.gateware.engine.spec import WORD_BITS, Action, EngineSpec
from hwgen.gateware.fifo import FIFO_LATENCY
from hwgen.mapping.engine.image import record_parts
from hwgen.mapping.engine.schedule import Instruction, Schedule
from hwgen.mapping.engine.sides import Side
from hwgen.mapping.goal import ImageMemory

_FOLLOWED_WINDOWS = 128
_TO_FIRST_VALUE = 7
"""From taking an instruction that sends, to its first value."""


@dataclass(frozen=True)
class Timing:
    """For each instruction, the cycles that it `waits` for its record, and then is `busy`."""

    waits: tuple[int, ...]
    busy: tuple[int, ...]
    interval: int
    latency: int


def timing_of(
    schedule: Schedule, spec: EngineSpec, sides: Sequence[Side], memory: ImageMemory
) -> Timing:
    """While frames follow each other, the first stages have their first result ready in time."""
    _, _, latency = _frame(schedule, spec, sides, memory, 0)
    ahead = sides[0].spans[sides[0].received[0]][0] + FIFO_LATENCY
    waits, busy, _ = _frame(schedule, spec, sides, memory, ahead)
    first = record_parts(schedule.instructions[0], spec).words
    waits[0] = max(0, round(first * _pace(spec, memory)) + 2 - busy[-1]) + handover_cycles(spec)
    interval = max(sum(waits + busy), *(side.design.interval for side in sides))
    return Timing(tuple(waits), tuple(busy), interval, latency)


def band_cycles(step: Instruction, share: float, spec: EngineSpec, memory: ImageMemory) -> float:
    """Roughly, what a `share` of an instruction's positions takes among others like it."""
    computing = share * _step_cycles(step, spec) + overhead(spec, step.action)
    return max(computing, record_parts(step, spec).words * _pace(spec, memory)) + handover_cycles(
        spec
    )


def _pace(spec: EngineSpec, memory: ImageMemory) -> float:
    return max(memory.word_cycles, WORD_BITS / spec.word_bits)


def _step_cycles(step: Instruction, spec: EngineSpec) -> int:
    pause = step.pause(spec)
    cycles = step.windows * step.window_steps + (step.windows - 1) * pause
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
    """It takes a word per cycle, and the memory reads ahead while it rests."""

    def __init__(self, spec: EngineSpec, memory: ImageMemory) -> None:
        self._spec, self._memory = spec, memory
        self._supplied = -memory.ahead_words * memory.word_cycles

    def ready(self, step: Instruction, before: Instruction, began: float, idle: float) -> int:
        """When `step` is on offer, if the one `before` it runs from `began` until `idle`."""
        record = record_parts(step, self._spec)
        late = max(0, step.rows + before.rows - self._spec.weight_rows) * record.row
        if step.has_tables:
            late = record.words - record.head
        time = self._read(began, record.words - late)
        if late:
            time = self._read(max(time, idle + step.has_tables), late)
        return round(time) + 1

    def _read(self, start: float, words: float) -> float:
        pace = self._memory.word_cycles
        self._supplied = max(self._supplied, start - self._memory.ahead_words * pace) + words * pace
        return max(start + words * WORD_BITS / self._spec.word_bits, self._supplied)


def _frame(
    schedule: Schedule, spec: EngineSpec, sides: Sequence[Side], memory: ImageMemory, ahead: int
) -> tuple[list[int], list[int], int]:
    """Cycle 0 takes the first instruction, `ahead` cycles after the frame's first input beat."""
    waits, busy, overheads = [], [], {action: overhead(spec, action) for action in Action}
    steps, loader, handover = schedule.instructions, _Loader(spec, memory), handover_cycles(spec)
    received = [port for side in sides for port in side.received]
    taken, idle, began, first_sent = 0, 0, {0: -ahead}, dict[int, int]()
    for index, step in enumerate(steps):
        taken = max(idle, loader.ready(step, steps[index - 1], taken, idle)) if index else 0
        taken += handover * bool(index)
        cycles = _step_cycles(step, spec) + overheads[step.action]
        rows = step.task.rows
        if step.action is Action.RECEIVE:
            side, port = sides[step.turn - 1], received[step.port]
            first, last = side.spans[port]
            due = began[step.turn - 1] + first + (last - first) * step.band.stop // rows
            cycles = max(cycles, due + FIFO_LATENCY + 2 - taken)
            if port is side.unbuffered and step.band.start:
                cycles = max(cycles, (last - first) * len(step.band) // rows)
        elif step.action is Action.SEND:
            side = sides[step.turn]
            direct = side.unbuffered and side.unbuffered.value == step.value.name
            pace = side.design.interval if direct else step.value.size
            if first_sent.setdefault(step.turn, step.port) == step.port:
                began[step.turn] = taken + _TO_FIRST_VALUE - pace * step.band.start // rows
            cycles = max(cycles, pace * len(step.band) // rows)
        waits.append(taken - idle)
        busy.append(cycles)
        idle = taken + cycles
    latency = max(
        began[number] + sides[number].spans[port][1]
        for number, turn in enumerate(schedule.parts.turns)
        for port in turn.outputs
    )
    return waits, busy, latency
