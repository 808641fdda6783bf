"""When each instruction runs, if the image arrives at a word per cycle and no port pauses."""

from collections.abc import Sequence
from dataclasses import dataclass

from hwgen.gateware.engine.engine import overhead
from hwgen.gateware.engine.spec import Action, EngineSpec
from hwgen.gateware.fifo import FIFO_LATENCY
from hwgen.mapping.engine.image import record_words
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.sides import Side

_TO_FIRST_VALUE = 7
"""From taking an instruction that sends, to its first value."""


@dataclass(frozen=True)
class Timing:
    """For each instruction, the cycles that it `waits` for its record, and then is `busy`."""

    waits: tuple[int, ...]
    busy: tuple[int, ...]
    interval: int
    latency: int


def timing_of(schedule: Schedule, spec: EngineSpec, sides: Sequence[Side]) -> Timing:
    """While frames follow each other, the first stages have their first result ready in time."""
    records = record_words(schedule, spec)
    _, _, latency = _frame(schedule, spec, sides, records, 0)
    ahead = sides[0].spans[sides[0].received[0]][0] + FIFO_LATENCY
    waits, busy, _ = _frame(schedule, spec, sides, records, ahead)
    waits[0] = max(0, records[0] + 2 - busy[-1])
    interval = max(sum(waits + busy), *(side.design.interval for side in sides))
    return Timing(tuple(waits), tuple(busy), interval, latency)


def _frame(
    schedule: Schedule, spec: EngineSpec, sides: Sequence[Side], records: list[int], ahead: int
) -> tuple[list[int], list[int], int]:
    """Cycle 0 takes the first instruction, `ahead` cycles after the frame's first input beat."""
    waits, busy, overheads = [], [], {action: overhead(spec, action) for action in Action}
    steps, table_wait = schedule.instructions, spec.instruction_words
    received = [port for side in sides for port in side.received]
    taken, idle, began = 0, 0, {0: -ahead}
    for step, words in zip(steps, records, strict=True):
        loading_from = idle - table_wait if step.has_tables else taken
        taken = max(idle, loading_from + words + 1) if step is not steps[0] else 0
        cycles = step.windows * step.window_steps + (step.windows - 1) * step.pause(spec)
        cycles += overheads[step.action]
        if step.action is Action.RECEIVE:
            last = began[step.turn - 1] + sides[step.turn - 1].spans[received[step.port]][1]
            cycles = max(cycles, last + FIFO_LATENCY + 2 - taken)
        elif step.action is Action.SEND:
            side = sides[step.turn]
            began.setdefault(step.turn, taken + _TO_FIRST_VALUE)
            if side.unbuffered and side.unbuffered.value == step.value.name:
                cycles = max(cycles, side.design.interval)
        waits.append(taken - idle)
        busy.append(cycles)
        idle = taken + cycles
    latency = max(
        began[number] + sides[number].spans[port][1]
        for number, turn in enumerate(schedule.parts.turns)
        for port in turn.outputs
    )
    return waits, busy, latency
