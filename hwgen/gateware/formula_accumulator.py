"""The one adder on which a stage's sequencer and an engine's vector unit work out formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.data import View

from hwgen.gateware.registers import named, own_register, register

# Before a long adder, the signal that picks the operand has no time to reach many bits.
_LONG_ADDER, _BITS_PER_SELECT = 32, 8


class Base(IntEnum):
    """What an instruction makes of the accumulator before it adds."""

    KEEP = 0
    ZERO = 1
    QUADRUPLE = 2
    HALVE = 3
    STRIDE = 4
    """Shifted right by the sequencer's `stride`."""
    MASK = 5
    """ANDed with the addend."""
    SIGN = 6
    """1 if it is negative, else 0."""


class Addend(IntEnum):
    NONE = 0
    PLUS = 1
    MINUS = 2
    DIGIT = 3
    """The operand times the latch's radix-4 Booth digit at `bit`."""


class Guard(IntEnum):
    """The bit is the latch's `bit`, and the sign is the accumulator's before the instruction."""

    NONE = 0
    ONLY_IF_BIT = 1
    CLEAR_IF_BIT = 2
    CLEAR_IF_NEGATIVE = 3
    CLEAR_UNLESS_NEGATIVE = 4


@dataclass(frozen=True)
class Beats:
    """An instruction takes a cycle for each digit of `bits`, the lowest first.

    The flags say which digit the addend is being formed of, and which one is being added.
    """

    bits: int
    forms_first: Value
    adds_first: Value
    adds_last: Value


def accumulate(
    m: Module,
    total: Signal,
    forming: View,
    operand: Value,
    window: Value,
    bit: Value,
    bases: Sequence[Base],
    stride: int,
    beats: Beats | None = None,
) -> None:
    """Form the addend of the instruction `forming`, and add it to `total` in the next cycle.

    `window` is the latch's Booth digit and `bit` its guard. With `beats`, `total` turns by one
    digit in each cycle, and is back in place after the last.
    """
    bits = beats.bits if beats else len(total)
    addend, carry = _addend(m, forming.addend, operand, window, bits, beats)
    digit, negative = total[:bits], total[-1]
    below, above, sign = Const(0, 2), digit[-1].replicate(stride), negative
    if beats:
        below = register(m, Mux(beats.adds_last, 0, digit[-2:]), "below")
        above = named(m, Mux(beats.adds_last, above, total[bits:][:stride]), "above")
        sign = negative & beats.adds_first
        was_negative = register(m, negative, "was_negative", enable=beats.adds_first)
        negative = Mux(beats.adds_first, negative, was_negative)
    parts = {
        Base.KEEP: digit,
        Base.QUADRUPLE: Cat(below, digit),
        Base.HALVE: Cat(digit, above)[1:],
        Base.STRIDE: Cat(digit, above)[stride:],
        Base.MASK: digit & addend,
        Base.SIGN: sign,
    }
    skips = (forming.guard == Guard.ONLY_IF_BIT) & ~bit
    # A total that turns cannot stand still. Only shifts are ever skipped, and they add nothing.
    wanted = named(m, Mux(skips, Base.KEEP, forming.base), "base") if beats else forming.base
    base: Value = Const(0)
    reach = _BITS_PER_SELECT if bits > _LONG_ADDER else bits
    for kind in bases:
        if kind is not Base.ZERO:
            name = kind.name.lower()
            selects = (own_register(m, wanted == kind, f"{name}{n}") for n in range(0, bits, reach))
            base |= parts[kind][:bits] & Cat(select.replicate(reach) for select in selects)[:bits]

    def guard(kind: Guard, condition: Value = 1) -> Signal:
        return register(m, (forming.guard == kind) & condition, kind.name.lower())

    by_sign = Mux(negative, guard(Guard.CLEAR_IF_NEGATIVE), guard(Guard.CLEAR_UNLESS_NEGATIVE))
    clears = by_sign | guard(Guard.CLEAR_IF_BIT, bit)
    augend = named(m, base, "augend", bits)
    if beats:
        carried = Signal(reset_less=True)
        carry = named(m, Mux(beats.adds_first, carry, carried), "carry")
    # The carry enters below both numbers, so that this is one adder.
    result = (Cat(carry, augend) + Cat(carry, addend))[1:]
    if beats:
        result = named(m, result, "result")
        m.d.sync += [total.eq(Cat(total[bits:], Mux(clears, 0, result))), carried.eq(result[-1])]
        return
    skipped = register(m, skips, "only_if_bit")
    with m.If(clears):
        m.d.sync += total.eq(0)
    with m.Elif(~skipped):
        m.d.sync += total.eq(result)


def _addend(
    m: Module, kind: Value, operand: Value, window: Value, bits: int, beats: Beats | None
) -> tuple[Value, Value]:
    """The addend, inverted where it is to be subtracted, and the carry that completes that."""
    digit = kind == Addend.DIGIT
    nothing = (kind == Addend.NONE) | (digit & (window.all() | ~window.any()))
    double = named(m, digit & (window[0] == window[1]), "double")
    negate = named(m, (kind == Addend.MINUS) | (digit & window[2]), "negate")
    doubled = operand.shift_left(1)
    if beats:
        doubled = Cat(register(m, operand[bits - 1], "spilled") & ~beats.forms_first, operand)
    scaled = Mux(double, doubled, operand)[:bits] ^ negate.replicate(bits)
    both = register(m, Mux(nothing, 0, Cat(negate, scaled)), "addend")
    return both[1:], both[0]
