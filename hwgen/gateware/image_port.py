"""The port through which a loadable design takes its weights."""

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.gateware.registers import named, register

_WORD_BYTES = WORD_BITS // 8


class ImagePort(Component):
    """Check an image of `words` words, and pass its contents down the chain of memories.

    Takes one byte per cycle. The first byte of an image lowers `ready`, which rises when the check
    word is right and the last memory is `full`. The check starts from `identity`, so an image for
    other hardware fails it. After that, `failed` is high and bytes are dropped until a reset.

    A reset abandons an image that is arriving, and keeps one that is complete.
    """

    image: stream.Interface  # in: the bytes of the image's file
    data: Signal  # out: a byte for the memories
    write: Signal  # out: `data` is valid
    restart: Signal  # out: the memories are to be filled from their beginnings
    full: Signal  # in: the last memory has all its words
    loading: Signal  # out: an image is arriving
    ready: Signal  # out: the memories hold a checked image
    failed: Signal  # out

    def __init__(self, *, words: int, identity: int) -> None:
        self._words, self._identity = words, identity
        flags = dict.fromkeys(("write", "restart", "loading", "ready", "failed"), Out(1))
        super().__init__({"image": In(stream.Signature(8)), "data": Out(8), "full": In(1), **flags})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        byte = register(m, self.image.payload, "arrived")
        present = Signal()
        m.d.sync += [self.image.ready.eq(1), present.eq(self.image.valid & self.image.ready)]
        takes = named(m, present & ~self.failed, "takes")

        place = Signal(range(_WORD_BYTES))
        left = Signal(range(self._words), init=self._words - 1)
        in_length = Signal(init=1)
        in_check = Signal()
        # The sum turns through a byte-wide adder: it is rotated left by a bit, plus each word.
        checksum = Signal(WORD_BITS, init=self._identity)
        rotated_in = Signal(init=self._identity >> (WORD_BITS - 1))
        carry = Signal()
        total = named(m, Cat(rotated_in, checksum[:7]) + byte + carry, "total")
        length = Const(self._words, WORD_BITS).word_select(place, 8)
        # The upper half of the first word is the digest, which only the sum checks.
        wrong = (in_length & ~place[-1] & (byte != length)) | (in_check & (byte != checksum[:8]))

        ends = Signal()
        m.d.sync += [self.data.eq(byte), self.write.eq(takes & ~in_length), ends.eq(0)]
        m.d.sync += self.restart.eq(takes & in_length)
        with m.If(takes):
            m.d.sync += [
                self.failed.eq(wrong),
                self.loading.eq(1),
                place.eq(place + 1),
                checksum.eq(Cat(checksum[8:], total[:8])),
                rotated_in.eq(checksum[7]),
                carry.eq(total[8]),
            ]
            with m.If(place == _WORD_BYTES - 1):
                m.d.sync += [rotated_in.eq(total[7]), carry.eq(0), left.eq(left - 1)]
                m.d.sync += [in_length.eq(in_check), in_check.eq(left == 1)]
                with m.If(in_check):
                    m.d.sync += [s.eq(s.init) for s in (left, checksum, rotated_in)]
                    m.d.sync += ends.eq(~wrong)

        # These two outlast a reset, as the memories do. They are low at power-up.
        checked = Signal(reset_less=True)
        ready = Signal(reset_less=True)
        with m.If(takes):
            m.d.sync += checked.eq(0)
        with m.Elif(ends):
            m.d.sync += checked.eq(1)
        m.d.sync += ready.eq(checked & self.full & ~takes)
        m.d.comb += self.ready.eq(ready)
        with m.If(ready & ~takes):
            m.d.sync += self.loading.eq(0)
        return m
