"""A formula as a program for the `FormulaSequencer`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hwgen.gateware.formula_accumulator import Addend, Base, Guard
from hwgen.gateware.formula_sequencer import LOOKUP_DISTANCE, STORE_DISTANCE
from hwgen.gateware.formula_sources import Number
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term

Source = int | Number
"""The position of a term, or a number that no term needs to have."""

_STRIDES = (4, 5, 6, 8, 10, 15)
_GIVEN = (Operation.INPUT, Operation.CONSTANT)


@dataclass
class _Instruction:
    base: Base = Base.KEEP
    addend: Addend = Addend.NONE
    operand: Source | None = None
    guard: Guard = Guard.NONE
    bit: int = 0
    recall: bool = False
    latch: bool = False


def assemble(terms: Sequence[Term]) -> "Microcode":
    """The shortest program, over the strides that a shift to the right can take."""
    return min((Microcode(terms, stride) for stride in _STRIDES), key=lambda code: code.steps)


class Microcode:
    """Terms are computed in order, and a result is only stored if it is recalled later.

    Sums wrap around in the accumulator, so its `bits` need only hold results and compared values.
    Unless it `waits`, each instruction sees what all earlier ones did, and none is idle.
    An accumulator that has `room` bits in any case can take shortcuts through wider values.
    """

    def __init__(
        self, terms: Sequence[Term], stride: int, *, waits: bool = True, room: int = 0
    ) -> None:
        self._room = room
        self._terms, self.stride = terms, stride
        self._distance, self._lookup = (STORE_DISTANCE, LOOKUP_DISTANCE) if waits else (1, 1)
        self.bits = max(term.range.signed_bits for term in terms)
        self.latch_bits = 0
        self._code = [_Instruction()]
        self._made: dict[Source, int] = {}
        self._last_recall: dict[Source, int] = {}
        self._accumulated: Source | None = None
        self._latched: Source | None = None
        self._latched_at = self._examined_at = -1
        for position, term in enumerate(terms):
            if term.operation not in _GIVEN:
                self._compute(position, term)
                self._made[position], self._accumulated = self.steps - 1, position
        self._load(len(terms) - 1)

    @property
    def steps(self) -> int:
        return len(self._code)

    @property
    def bases(self) -> tuple[Base, ...]:
        return tuple(sorted({each.base for each in self._code}))

    @cached_property
    def sources(self) -> list[Source]:
        """The operands that do not come from a slot."""
        operands = (each.operand for each in self._code if not each.recall)
        return [source for source in dict.fromkeys(operands) if source is not None]

    @cached_property
    def slots(self) -> dict[Source, int]:
        slots: dict[Source, int] = {}
        busy_until: dict[int, int] = {}
        for source in sorted(self._last_recall, key=self._made.__getitem__):
            free = (slot for slot, step in busy_until.items() if step <= self._made[source])
            slots[source] = next(free, len(busy_until))
            busy_until[slots[source]] = self._last_recall[source]
        return slots

    def fields(self) -> list[dict[str, int]]:
        """Each instruction as the fields of `FormulaSequencerSpec.instruction`."""
        stores = {self._made[source]: slot for source, slot in self.slots.items()}
        numbers = {source: number for number, source in enumerate(self.sources)}
        return [
            {
                **vars(each),
                "operand": 0
                if each.operand is None
                else (self.slots if each.recall else numbers)[each.operand],
                "store": step in stores,
                "slot": stores.get(step, 0),
            }
            for step, each in enumerate(self._code)
        ]

    def _compute(self, position: int, term: Term) -> None:
        operands = term.operands
        # For operations whose operands can swap: first the one that is in the accumulator.
        either = sorted(operands, key=lambda operand: operand != self._accumulated)
        match term.operation:
            case Operation.ADD:
                self._load(either[0])
                self._add(either[1])
            case Operation.SUBTRACT:
                self._difference(*operands)
            case Operation.MULTIPLY:
                self._multiply(*sorted(operands, key=self._digits))
            case Operation.SHIFT_LEFT | Operation.SHIFT_RIGHT:
                self._shift(term)
            case Operation.AND:
                self._load(either[0])
                self._mask(either[1])
            case Operation.MINIMUM | Operation.MAXIMUM:
                self._compare(*either)
                largest = term.operation is Operation.MAXIMUM
                self._emit(
                    guard=Guard.CLEAR_IF_NEGATIVE if largest else Guard.CLEAR_UNLESS_NEGATIVE
                )
                self._add(either[1])
            case Operation.LESS:
                self._compare(*operands)
                self._emit(Base.SIGN)
            case Operation.SELECT:
                condition, if_one, if_zero = operands
                self._latch(condition)
                self._load(if_zero)
                self._emit(Base.KEEP, Addend.MINUS, if_one, Guard.CLEAR_IF_BIT, bit=0)
                self._add(if_one)
            case Operation.BIT_LENGTH:
                self._bit_length(operands[0])
            case Operation.LOOKUP:
                self._load(operands[0])
                self._wait_until(self.steps - 1 + self._lookup)
                self._emit(Base.ZERO, Addend.PLUS, position)
            case Operation.WRAP:
                half = 1 << (term.parameter - 1)
                self._load(operands[0])
                self._add(Number(half))
                self._mask(Number(2 * half - 1))
                self._emit(Base.KEEP, Addend.MINUS, Number(half))
            case operation:
                raise NotImplementedError(operation)

    def _digits(self, position: int) -> int:
        return (self._terms[position].range.signed_bits + 1) // 2

    def _multiply(self, factor: int, source: int) -> None:
        self._latch(factor)
        base = Base.ZERO
        for digit in reversed(range(self._digits(factor))):
            self._emit(base, Addend.DIGIT, source, bit=2 * digit)
            base = Base.QUADRUPLE

    def _shift(self, term: Term) -> None:
        source, amount = term.operands
        amounts = self._terms[amount].range
        parts: list[tuple[int, Guard, int | None]] = [(amounts.low, Guard.NONE, None)]
        if amounts.low < amounts.high:
            self._latch(amount)
            parts = [(1 << bit, Guard.ONLY_IF_BIT, bit) for bit in range(amounts.bits)]
        self._load(source)
        for distance, guard, bit in parts:
            if term.operation is Operation.SHIFT_LEFT:
                # An odd distance goes one too far and comes back.
                bases = [Base.QUADRUPLE] * ((distance + 1) // 2) + [Base.HALVE] * (distance % 2)
                self.bits = max(self.bits, term.range.signed_bits + distance % 2)
            else:
                bits = self._terms[source].range.signed_bits
                detours = (
                    n for n in range(self.stride // 2) if not n or bits + 2 * n <= self._room
                )
                bases = min((self._right(distance, bits, n) for n in detours), key=len)
            for base in bases:
                self._emit(base, guard=guard, bit=bit)

    def _right(self, distance: int, bits: int, detour: int) -> list[Base]:
        """A shift to the right, which may be shorter after `detour` steps to the left."""
        strides, rest = divmod(distance + 2 * detour, self.stride)
        strides = min(strides, -(-(bits + 2 * detour) // self.stride))
        return [Base.QUADRUPLE] * detour + [Base.STRIDE] * strides + [Base.HALVE] * rest

    def _bit_length(self, source: int) -> None:
        """Counts down for each 0, from the lowest bit up, and starts again at each 1."""
        self._latch(source)
        bits = self._terms[source].range.bits
        for bit in range(bits):
            base = Base.KEEP if bit else Base.ZERO
            self._emit(base, Addend.MINUS, Number(1), Guard.CLEAR_IF_BIT, bit)
        self._add(Number(bits))

    def _compare(self, a: int, b: int) -> None:
        first, second = self._terms[a].range, self._terms[b].range
        difference = Range(first.low - second.high, first.high - second.low)
        self.bits = max(self.bits, difference.signed_bits)
        self._difference(a, b)

    def _difference(self, a: int, b: int) -> None:
        self._load(a)
        self._emit(Base.KEEP, Addend.MINUS, b)

    def _mask(self, mask: Source) -> None:
        """The mask reaches the AND gates as the addend, so it must be taken off again."""
        self._emit(Base.MASK, Addend.PLUS, mask)
        self._emit(Base.KEEP, Addend.MINUS, mask)

    def _add(self, source: Source) -> None:
        self._emit(Base.KEEP, Addend.PLUS, source)

    def _load(self, position: int) -> None:
        if self._accumulated != position:
            self._emit(Base.ZERO, Addend.PLUS, position)
            self._accumulated = position

    def _latch(self, position: int) -> None:
        """Latch a result as it is made if the latch is free by then, and otherwise load it."""
        if self._latched == position:
            return
        step = self._made.get(position, -1)
        if step <= max(self._latched_at, self._examined_at - self._distance):
            self._load(position)
            step = self.steps - 1
        self._code[step].latch = True
        self._latched, self._latched_at = position, step

    def _emit(
        self,
        base: Base = Base.KEEP,
        addend: Addend = Addend.NONE,
        operand: Source | None = None,
        guard: Guard = Guard.NONE,
        bit: int | None = None,
    ) -> None:
        """Add an instruction, after as many idle ones as its operand and the latch need."""
        if isinstance(operand, int):
            values = self._terms[operand].range
            operand = Number(values.low) if values.low == values.high else operand
        if bit is not None:
            self._wait_until(self._latched_at + self._distance)
            self.latch_bits = max(self.latch_bits, bit + 1)
        if operand in self._made:
            self._wait_until(self._made[operand] + self._distance)
            self._last_recall[operand] = self.steps
        if bit is not None:
            self._examined_at = self.steps
        recall = operand in self._made
        self._code.append(_Instruction(base, addend, operand, guard, bit or 0, recall))
        self._accumulated = None

    def _wait_until(self, step: int) -> None:
        self._code += [_Instruction() for _ in range(step - self.steps)]
