"""Constants that a core reads from a memory outside it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from amaranth import Const, Module, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.loops import nested_loops, wrapping_counter
from hwgen.gateware.streams import shape_for


class Rom(Protocol):
    """A port with the signature `RomPort`."""

    addr: Signal
    data: View | Signal


class RomPort(wiring.Signature):
    """`data` is the word at the `addr` of two cycles before: a flow's lead."""

    def __init__(self, *, words: int, shape: ShapeLike) -> None:
        super().__init__({"addr": Out(max(1, (words - 1).bit_length())), "data": In(shape)})


def roms_of(part: wiring.Component) -> list[str]:
    """The names of its `RomPort`s."""
    members = part.signature.members.items()
    return [name for name, m in members if m.is_signature and isinstance(m.signature, RomPort)]


def word_counter(m: Module, start: Value, words: int, repeats: int, name: str = "word") -> Value:
    """The word for each beat of a flow: the next one after every `repeats` beats, in a circle."""
    (last_repeat,) = nested_loops(m, [repeats], start, f"{name}_repeat")
    return wrapping_counter(m, words, start & last_repeat, name)


def read_in_order(m: Module, port: Rom, start: Value, words: int, repeats: int = 1) -> None:
    name = port.addr.name.replace("__addr", "_word")
    m.d.comb += port.addr.eq(word_counter(m, start, words, repeats, name))


@dataclass(frozen=True)
class Field:
    """A number from `low << zeros` to `high << zeros`. With one value, it takes no memory."""

    low: int
    high: int
    zeros: int = 0

    @classmethod
    def holding(cls, values: np.ndarray) -> "Field":
        low, high, used = int(values.min()), int(values.max()), 0
        for value in values.flat:
            used |= int(value)
        zeros = (used & -used).bit_length() - 1 if used else 0
        return cls(low >> zeros, high >> zeros, zeros)

    @property
    def shape(self) -> Shape:
        return shape_for(self.low, self.high)

    @property
    def width(self) -> int:
        return 0 if self.low == self.high else self.shape.width

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high) << self.zeros


def word_layout(fields: Mapping[str, Field], lanes: int) -> ArrayLayout:
    """That of the words that `pack_words` makes."""
    stored = {name: field.shape for name, field in fields.items() if field.width}
    return ArrayLayout(StructLayout(stored), lanes)


def unpack_word(word: View | None, fields: Mapping[str, Field], lanes: int) -> list[list[Value]]:
    """The numbers in each lane. There is no `word` if no field takes memory."""
    return [
        [
            (lane[name] if field.width else Const(field.low)).shift_left(field.zeros)
            for name, field in fields.items()
        ]
        for lane in word or [{}] * lanes
    ]


def pack_words(fields: Collection[Field], columns: Sequence[np.ndarray]) -> tuple[int, ...]:
    """One word per row of the (words, lanes) `columns`: lane after lane, the first field lowest."""
    planes = [
        ((column >> (field.zeros + bit)) & 1).astype(np.uint8)
        for field, column in zip(fields, columns, strict=True)
        for bit in range(field.width)
    ]
    bits = np.stack(planes, axis=-1).reshape(len(columns[0]), -1)
    return tuple(
        int.from_bytes(row.tobytes(), "little")
        for row in np.packbits(bits, axis=1, bitorder="little")
    )
