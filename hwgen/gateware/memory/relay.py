"""Takes an image to a core that keeps it in its own memories."""

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.memory.flash import FlashSpec
from hwgen.gateware.memory.passes import DIGEST_BITS, HEAD_BITS
from hwgen.gateware.memory.store import HOST, Host, ImageFeed
from hwgen.gateware.registers import pulse_chain

_CHECKING_CYCLES = 3


class ImageRelay(Component):
    """Give the core the bytes of the image in the `flash` after a reset, and then of the host's.

    A reset of the core would abandon an image, so `restart` waits until that has arrived.
    """

    host: Host  # in
    room: Signal  # out: the host may send more bytes
    loading: Signal  # out: the host has begun an image, and has not ended it
    restart: Signal  # in: the host link resets the core
    resets: Signal  # out: the core's reset
    o: stream.Interface  # out
    digest: Signal  # out: of the latest image, or 0
    known: Signal  # out: `digest` holds
    flash: wiring.PureInterface  # out: the pins

    def __init__(self, *, flash: FlashSpec | None) -> None:
        self._flash = flash
        flags = dict.fromkeys(("room", "loading", "known"), Out(1))
        core = {"restart": In(1), "resets": Out(1, init=1), "o": Out(stream.Signature(8))}
        pins = {"flash": Out(flash.pins)} if flash else {}
        super().__init__({"host": In(HOST), **flags, **core, "digest": Out(DIGEST_BITS), **pins})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.feed = feed = ImageFeed(flash=self._flash)
        wiring.connect(m, wiring.flipped(self.host), feed.host)
        wiring.connect(m, feed.o, wiring.flipped(self.o))
        if self._flash:
            wiring.connect(m, feed.flash, wiring.flipped(self.flash))
        arriving = Cat(pulse_chain(m, feed.active, _CHECKING_CYCLES, "arriving")).any()
        m.d.comb += [self.room.eq(feed.room), self.loading.eq(feed.loading)]
        m.d.comb += self.known.eq(~arriving)
        m.d.sync += self.resets.eq(self.host.start | (self.restart & ~arriving))

        passed = Signal(range(HEAD_BITS // 8 + 1))
        with m.If(self.o.valid & self.o.ready & ~passed[-1]):
            m.d.sync += [
                passed.eq(passed + 1),
                self.digest.eq(Cat(self.digest[8:], self.o.payload)),
            ]
        with m.If(self.host.start):
            m.d.sync += [passed.eq(0), self.digest.eq(0)]
        return m
