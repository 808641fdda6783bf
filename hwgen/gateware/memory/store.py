"""Keeps an image in a board's memory, between the host link and the core."""

from dataclasses import dataclass
from typing import Protocol

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.fifo import Queue
from hwgen.gateware.memory.cache import CachedFlash, CopiedFlash
from hwgen.gateware.memory.extents import ExtentReader
from hwgen.gateware.memory.flash import FlashReader, FlashSpec
from hwgen.gateware.memory.passes import DIGEST_BITS, Gatherer, ImagePasses
from hwgen.gateware.memory.sdram import READ_LATENCY, SdramController, SdramSpec
from hwgen.gateware.registers import named, pulse_chain, register

READ_AHEAD_WORDS = 513
_FEED_BYTES, _FEED_SLACK = 33, 16
HOST = wiring.Signature({"start": Out(1), "data": Out(8), "valid": Out(1), "end": Out(1)})


@dataclass(frozen=True)
class StoreSpec:
    """The core gets words of `width` bits. Its clock must lie between the two frequencies.

    So many `cached_words` of a flash lie in the chip too. If that is the `whole` image, the flash
    is read only once. A store that `relays` keeps nothing, because the core does.
    """

    sdram: SdramSpec | None
    flash: FlashSpec | None
    width: int
    least_mhz: float
    most_mhz: float
    cached_words: int = 0
    whole: bool = False
    relays: bool = False

    @property
    def takes_host(self) -> bool:
        """Whether the host link can load it."""
        return bool(self.sdram or self.relays)

    @property
    def longest_start(self) -> int:
        """The cycles in which it may copy the flash."""
        copied = self.flash.room if self.flash and self.takes_host else 3 * self.cached_words
        copied = self.sdram.size if self.sdram else copied  # a packed image can pass the flash
        return copied * 8 // self.flash.lanes * self.flash.pace if self.flash else 0

    @property
    def pins(self) -> list[tuple[str, int, bool]]:
        """Each port's name in Verilog, its width, and whether the store drives it."""
        return [
            (f"{name}__{pin}", member.shape, member.flow == Out)
            for name, chip in (("sdram", self.sdram), ("flash", self.flash))
            if chip
            for pin, member in chip.pins.members.items()
        ]


class Host(Protocol):
    """Pulses from the host link: a new image begins, has another byte, and has come whole."""

    start: Signal
    data: Signal
    valid: Signal
    end: Signal


class ImageFeed(Component):
    """Give the bytes of the image in the `flash`, if it has one, and later those of the host's."""

    host: Host  # in: `start` also drops the bytes that wait in here
    room: Signal  # out: the host may go on
    loading: Signal  # out: the host has begun an image, and has not ended it
    active: Signal  # out: more bytes are to come
    o: stream.Interface  # out
    flash: wiring.PureInterface  # out: the pins

    def __init__(self, *, flash: FlashSpec | None, unpacks: int = 0) -> None:
        """If it `unpacks` images of up to so many bytes, they may be stored without repeats."""
        self._flash, self._unpacks = flash, unpacks
        states = {"room": Out(1), "loading": Out(1), "active": Out(1, init=1)}
        pins = {"flash": Out(flash.pins)} if flash else {}
        super().__init__({"host": In(HOST), **states, "o": Out(stream.Signature(8)), **pins})

    def elaborate(self, platform: object) -> Module:
        m, host = Module(), self.host
        queue = Queue(width=8, depth=_FEED_BYTES, burst=_FEED_SLACK)
        m.submodules.queue = ResetInserter(host.start)(queue)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += [queue.push.eq(host.valid & self.loading), queue.payload.eq(host.data)]
        m.d.comb += [queue.claim.eq(queue.push), self.room.eq(queue.room)]
        m.d.sync += self.loading.eq(host.start | (self.loading & ~host.end))
        copying = self._copy(m, self._flash, queue) if self._flash else 0
        lately = pulse_chain(m, self.loading | self.o.valid | copying, queue.latency, "lately")
        m.d.sync += self.active.eq(host.start | Cat(lately).any())
        return m

    def _copy(self, m: Module, spec: FlashSpec, queue: Queue) -> Signal:
        reader = ExtentReader(spec=spec) if self._unpacks else FlashReader(spec=spec, width=8)
        m.submodules.reader = reader
        m.submodules.passes = passes = ImagePasses(width=8, room=self._unpacks or spec.room)
        wiring.connect(m, reader.pins, wiring.flipped(self.flash))
        wiring.connect(m, reader.o, passes.i)
        copying = Signal(init=1)
        begun = Signal()
        done = Signal()
        is_blank = register(m, passes.digest.all() | ~passes.digest.any(), "is_blank")
        m.d.comb += [reader.rewind.eq(passes.rewind | done), passes.o.ready.eq(queue.room)]
        with m.If(copying):
            m.d.comb += [queue.push.eq(passes.o.valid & queue.room)]
            m.d.comb += queue.payload.eq(passes.o.payload)
        with m.If(passes.known & ~passes.rewind):
            m.d.sync += begun.eq(1)
        with m.If(self.host.start | (begun & (is_blank | passes.rewind))):
            m.d.sync += copying.eq(0)
        m.d.sync += done.eq(passes.known & ~copying)
        return copying


class _Store(Component):
    restart: Signal  # in: the core is in reset
    o: stream.Interface  # out: the image, over and over
    digest: Signal  # out: of the image that is there
    known: Signal  # out: `digest` holds

    def __init__(self, width: int, **members: wiring.Member) -> None:
        head = {"digest": Out(DIGEST_BITS), "known": Out(1)}
        super().__init__({"restart": In(1), "o": Out(stream.Signature(width)), **head, **members})

    def _serve(self, m: Module, passes: ImagePasses, source: stream.Interface) -> None:
        wiring.connect(m, source, passes.i)
        wiring.connect(m, passes.o, wiring.flipped(self.o))
        m.d.comb += [passes.restart.eq(self.restart), self.digest.eq(passes.digest)]


class FlashStore(_Store):
    """Give the core the image straight from the flash, in words of `width` bits."""

    flash: wiring.PureInterface  # out: the pins

    def __init__(
        self, *, flash: FlashSpec, width: int, cached_words: int = 0, whole: bool = False
    ) -> None:
        self._flash, self._cached_words, self._whole = flash, cached_words, whole
        super().__init__(width, flash=Out(flash.pins))

    def elaborate(self, platform: object) -> Module:
        m, width = Module(), len(self.o.payload)
        m.submodules.reader = reader = (
            (CopiedFlash if self._whole else CachedFlash)(
                spec=self._flash, words=self._cached_words
            )
            if self._cached_words
            else FlashReader(spec=self._flash, width=width)
        )
        m.submodules.passes = passes = ImagePasses(width=width, room=self._flash.room)
        wiring.connect(m, reader.pins, wiring.flipped(self.flash))
        self._serve(m, passes, reader.o)
        m.d.comb += [reader.rewind.eq(passes.rewind), self.known.eq(passes.known)]
        return m


class SdramStore(_Store):
    """Give the core the image from SDRAM, in words of `width` bits, and read ahead of it.

    The image gets there from the `flash` after a reset, and from the host at any time.
    """

    host: Host  # in
    room: Signal  # out: the host may send more bytes
    loading: Signal  # out: the host has begun an image, and has not ended it
    sdram: wiring.PureInterface  # out: the pins
    flash: wiring.PureInterface  # out: the pins

    def __init__(self, *, sdram: SdramSpec, flash: FlashSpec | None, width: int) -> None:
        self._sdram, self._flash = sdram, flash
        pins = {"sdram": Out(sdram.pins), **({"flash": Out(flash.pins)} if flash else {})}
        super().__init__(width, host=In(HOST), room=Out(1), loading=Out(1), **pins)

    def elaborate(self, platform: object) -> Module:
        m, spec, width = Module(), self._sdram, len(self.o.payload)
        m.submodules.feed = feed = ImageFeed(flash=self._flash, unpacks=spec.size)
        m.submodules.controller = controller = SdramController(spec)
        wiring.connect(m, wiring.flipped(self.host), feed.host)
        wiring.connect(m, controller.pins, wiring.flipped(self.sdram))
        if self._flash:
            wiring.connect(m, feed.flash, wiring.flipped(self.flash))
        packer = Gatherer(narrow=8, wide=spec.data_bits)
        m.submodules.packer = ResetInserter(self.host.start)(packer)
        wiring.connect(m, feed.o, packer.i)
        wiring.connect(m, packer.o, controller.i)
        writing = Signal(init=1)
        m.d.sync += writing.eq(self.host.start | feed.active | packer.o.valid)

        passes = ImagePasses(width=width, room=spec.size)
        gatherer = Gatherer(narrow=spec.data_bits, wide=width)
        queue = Queue(width=width, depth=READ_AHEAD_WORDS, burst=READ_LATENCY + 4)
        wrote = register(m, writing, "wrote")
        stale = named(m, passes.rewind | wrote, "stale")
        m.submodules.passes = ResetInserter(wrote)(passes)
        m.submodules.gatherer = ResetInserter(stale)(gatherer)
        m.submodules.queue = ResetInserter(stale)(queue)
        self._serve(m, passes, queue.o)
        m.d.sync += controller.wants.eq(queue.room & ~stale & ~writing & ~self.host.start)
        m.d.comb += [
            controller.rewind.eq(self.host.start | (stale & ~writing)),
            gatherer.i.valid.eq(controller.arrives),
            gatherer.i.payload.eq(controller.pins.read),
            gatherer.o.ready.eq(1),
            queue.push.eq(gatherer.o.valid),
            queue.claim.eq(gatherer.o.valid),
            queue.payload.eq(gatherer.o.payload),
            self.loading.eq(feed.loading),
            self.room.eq(feed.room | ~feed.loading),
            self.known.eq(passes.known & ~writing & ~wrote),
        ]
        return m
