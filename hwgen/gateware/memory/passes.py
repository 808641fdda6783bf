"""The head of an image, and reading one from end to end.

An image starts with two little-endian numbers of 32 bits: its length in units of 8 bytes, and its
digest, which is neither all zeros nor all ones. The core checks both with the rest.
"""

import hashlib

from amaranth import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.registers import named

HEAD_BITS, DIGEST_BITS = 64, 32


def image_head(length: int, contents: bytes) -> int:
    """`contents` is all that tells the image from another for the same hardware."""
    digest = int.from_bytes(hashlib.sha256(contents).digest()) % (2**DIGEST_BITS - 2) + 1
    return length | digest << HEAD_BITS - DIGEST_BITS


def digest_of(image: bytes) -> int:
    return int.from_bytes(image[: HEAD_BITS // 8], "little") >> HEAD_BITS - DIGEST_BITS


class ImagePasses(Component):
    """Pass on an image of up to `room` bytes, over and over. First of all, read its digest."""

    i: stream.Interface  # in: a memory's contents from the start
    rewind: Signal  # out: `i` must start again, and offer nothing stale in the next cycle
    restart: Signal  # in: `o` must start again
    o: stream.Interface  # out
    digest: Signal  # out
    known: Signal  # out: `digest` holds

    def __init__(self, *, width: int, room: int) -> None:
        self._room = room
        words = {"i": In(stream.Signature(width)), "o": Out(stream.Signature(width))}
        head = {"digest": Out(DIGEST_BITS), "known": Out(1)}
        super().__init__({**words, "rewind": Out(1), "restart": In(1), **head})

    def elaborate(self, platform: object) -> Module:
        m, word = Module(), self.i.payload
        m.d.comb += [
            self.o.payload.eq(word),
            self.o.valid.eq(self.i.valid & self.known & ~self.rewind),
            self.i.ready.eq(self.o.ready | ~self.known),
        ]
        place = Signal(range(HEAD_BITS // len(word)))
        left = Signal(range(self._room // 8), reset_less=True)
        past_head = Signal()
        is_last = Signal()
        moves = named(m, self.i.valid & self.i.ready, "moves")
        ends_unit = named(m, moves & place.all(), "ends_unit")
        with m.If(~past_head):
            for low in range(0, len(left), len(word)):
                with m.If(place == low // len(word)):
                    m.d.sync += left[low : low + len(word)].eq(word)
        with m.Elif(ends_unit):
            m.d.sync += [left.eq(left - 1), is_last.eq(left == 3)]
        with m.If(moves & ~self.known):
            m.d.sync += self.digest.eq(Cat(self.digest, word)[-DIGEST_BITS:])
        with m.If(moves):
            m.d.sync += place.eq(place + 1)
        with m.If(ends_unit):
            m.d.sync += [past_head.eq(1), self.known.eq(1)]
        over = ends_unit & (is_last | ~self.known)
        m.d.sync += self.rewind.eq(over | (self.restart & self.known))
        with m.If(self.rewind):
            m.d.sync += [place.eq(0), past_head.eq(0), is_last.eq(0)]
        return m


class Gatherer(Component):
    """Join words of `narrow` bits into one of `wide`, the first lowest."""

    i: stream.Interface  # in
    o: stream.Interface  # out

    def __init__(self, *, narrow: int, wide: int) -> None:
        super().__init__({"i": In(stream.Signature(narrow)), "o": Out(stream.Signature(wide))})

    def elaborate(self, platform: object) -> Module:
        m, narrow = Module(), len(self.i.payload)
        place = Signal(range(len(self.o.payload) // narrow))
        gathered = Signal(len(self.o.payload), reset_less=True)
        m.d.comb += [self.i.ready.eq(~self.o.valid | self.o.ready), self.o.payload.eq(gathered)]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & place.all())
            with m.If(self.i.valid):
                m.d.sync += place.eq(place + 1)
                m.d.sync += gathered.eq(Cat(gathered, self.i.payload)[narrow:])
        return m
