"""A vector program as a list of steps, and as the bytes that a unit of some size takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwgen.gateware.engine.spec import word_delay
from hwgen.gateware.engine.vector import Distances, vector_cycles
from hwgen.gateware.engine.vector_spec import MOST_SLOTS, VECTOR_STEP, Effect, Pace
from hwgen.gateware.formula_accumulator import Addend, Base, Guard
from hwgen.gateware.formula_sources import Number
from hwgen.mapping.engine.vector.indices import Cell

MOST_WAITING = Pace(1, word_delay(banked=True))
"""The pace at which a program is longest."""

_TAKING = (Effect.TAKE, Effect.TAKE_SIGNED)
_FIELDS = {str(name): field.offset for name, field in VECTOR_STEP}
_AFTER_A_JUMP = 2
"""A jump's target comes so many steps after it."""


@dataclass(frozen=True)
class Place:
    """The address of the entry `offset` of a tensor, which is known once all have their places."""

    tensor: str
    offset: int


@dataclass(frozen=True)
class Pointer:
    """A number that starts at 0, and that loops move on."""

    number: int


Source = Cell | Pointer | Number | Place


@dataclass(frozen=True, eq=False)
class Step:
    """`bit` is None unless the step examines the latch. A jump goes to `target`."""

    base: Base = Base.KEEP
    addend: Addend = Addend.NONE
    operand: Source | None = None
    slot: Cell | Pointer | None = None
    effect: Effect = Effect.NONE
    guard: Guard = Guard.NONE
    bit: int | None = None
    latch: bool = False
    target: "Step | None" = None


class Listing:
    """Steps of which each sees what the earlier ones did, and how often each of them runs."""

    def __init__(self, steps: Sequence[tuple[Step, float]]) -> None:
        self._steps = [(Step(), 1), *steps, (Step(effect=Effect.STOP), 1)]
        self._spaced: dict[Pace, tuple[list[Step], int]] = {}

    @cached_property
    def slots(self) -> dict[Source | None, int]:
        """Those that need a first value come first. Slot 0 takes the results that nothing reads."""
        read = dict.fromkeys([None, *(step.operand for step, _ in self._steps)])
        ordered = sorted(read, key=lambda source: isinstance(source, Cell))
        return {source: slot for slot, source in enumerate(ordered)}

    @cached_property
    def presets(self) -> list[Source | None]:
        return [source for source in self.slots if not isinstance(source, Cell)]

    @cached_property
    def latch_bits(self) -> int:
        return max((step.bit or 0) // 2 * 2 + 2 for step, _ in self._steps)

    def length(self, pace: Pace) -> int:
        return len(self._with_waits(pace)[0])

    def cycles(self, pace: Pace) -> int:
        return vector_cycles(self._with_waits(pace)[1], pace.beats)

    def preset_data(self, address_of: Callable[[str], int]) -> bytes:
        def number(source: Source | None) -> int:
            if isinstance(source, Place):
                return address_of(source.tensor) + source.offset
            return source.value if isinstance(source, Number) else 0

        return np.array([number(source) % 2**64 for source in self.presets], "<u8").tobytes()

    def program_data(self, pace: Pace) -> bytes:
        steps = self._with_waits(pace)[0]
        places = {step: place for place, step in enumerate(steps)}
        words = np.zeros(self.length(pace), "<u4")
        for place, step in enumerate(steps):
            fields = vars(step) | {
                "operand": self.slots[step.operand],
                "slot": self.slots.get(step.slot, 0),
                "bit": step.bit or 0,
            }
            if step.target:
                fields["bit"], fields["operand"] = divmod(places[step.target], MOST_SLOTS)
            words[place] = sum(int(fields[name]) << offset for name, offset in _FIELDS.items())
        return words.tobytes()

    def _with_waits(self, pace: Pace) -> tuple[list[Step], int]:
        """The steps with idle ones where the pipeline needs them, and how many run in all.

        Idle steps before a loop's first one run once.
        """
        if pace in self._spaced:
            return self._spaced[pace]
        distances, steps, total = Distances.of(pace), list[Step](), 0.0
        stored: dict[Source | None, int] = {}
        latched, fetched, before = 0, 0, 0.0
        for step, runs in self._steps:
            earliest = stored.get(step.operand, 0)
            if step.bit is not None or step.target:
                earliest = max(earliest, latched)
            if step.target:
                earliest = max(earliest, max(stored.values(), default=0) - _AFTER_A_JUMP)
            if step.effect in _TAKING:
                earliest = max(earliest, fetched)
            waits = max(0, earliest - len(steps))
            steps += [*(Step() for _ in range(waits)), step]
            total, before = total + runs + waits * min(before, runs), runs
            now = len(steps) - 1
            if step.slot:
                stored[step.slot] = now + distances.slot
            if step.latch:
                latched = now + distances.latch
            if step.effect in (Effect.POINT, *_TAKING):
                fetched = now + (distances.take if step.effect in _TAKING else distances.point)
        # The step after the last is fetched too. One left from an earlier program could move the
        # address of the last write.
        self._spaced[pace] = [*steps, Step()], round(total)
        return self._spaced[pace]
