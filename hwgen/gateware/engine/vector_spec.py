"""The sizes of an engine's vector unit, and the form of its programs."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from amaranth.lib.data import StructLayout

from hwgen.gateware.formula_accumulator import Addend, Base, Guard

VECTOR_BITS = 64
VECTOR_STRIDE = 8
MOST_SLOTS = 128
_BIT_BITS, _SLOT_BITS = (VECTOR_BITS - 1).bit_length(), (MOST_SLOTS - 1).bit_length()
MOST_STEPS = 1 << (_SLOT_BITS + _BIT_BITS)


class Effect(IntEnum):
    """What a step does besides its addition. The unit has one address in the activations."""

    NONE = 0
    POINT = 1
    """The result becomes the address."""
    WRITE = 2
    """The result's low bits go to the address, which moves on."""
    JUMP = 3
    """Unless the latch is negative, go on at `operand` and `bit` after one more step."""
    STOP = 4
    FRESH = 5
    """The operand is 1 in the first frame of a stream, and else 0."""
    TAKE = 6
    """The operand is the value at the address, which moves on."""
    TAKE_SIGNED = 7


class Space(IntEnum):
    """Where the data of a vector instruction goes. A program then runs."""

    ACTIVATIONS = 0
    SLOTS = 1
    PROGRAM = 2


VECTOR_STEP = StructLayout(
    {
        "base": range(len(Base)),
        "addend": range(len(Addend)),
        "guard": range(len(Guard)),
        "operand": _SLOT_BITS,
        "bit": _BIT_BITS,
        "latch": 1,
        "slot": _SLOT_BITS,
        "effect": range(len(Effect)),
    }
)
"""The operand is a slot, and every result goes to a slot. Slot 0 takes those that nothing reads."""


class Pace(NamedTuple):
    """The cycles of a step, and those from an address to its word of the activations."""

    beats: int = 1
    word_delay: int = 3


@dataclass(frozen=True, kw_only=True)
class VectorSpec:
    """A step takes `beats` cycles, on an adder that is as many times narrower than a number.

    There is room for a program of `steps` and for `slots` numbers. The latch keeps `latch_bits`.
    """

    beats: int
    steps: int
    slots: int
    latch_bits: int

    @property
    def digit_bits(self) -> int:
        return VECTOR_BITS // self.beats
