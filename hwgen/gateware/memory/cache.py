"""Keeps an image or part of it in a single-port RAM, so that the flash has less to give."""

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.fifo import Queue
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.memory.flash import SEEK_BYTES, FlashReader, FlashSpec
from hwgen.gateware.registers import named, pulse_chain, register

CACHE_BITS = 16
BLOCK_WORDS = 8 * SEEK_BYTES // CACHE_BITS
_LAST_QUEUE_WORDS = 9


def _kept(m: Module, words: int, address: Value, fills: Value, word: Value) -> Value:
    """The word at `address`, 2 cycles later. `word` comes a cycle after it `fills` that place."""
    m.submodules.kept = kept = buffer_memory(width=CACHE_BITS, words=words, style="huge")
    write, read = kept.write_port(), kept.read_port()
    address = register(m, address, "address")
    m.d.comb += [
        write.addr.eq(address),
        write.data.eq(word),
        write.en.eq(pulse_chain(m, fills, 1, "writes")[-1]),
        read.addr.eq(address),
        read.en.eq(~write.en),
    ]
    return read.data


class _Cache(Component):
    rewind: Signal  # in
    o: stream.Interface  # out
    pins: wiring.PureInterface  # out

    def __init__(self, *, spec: FlashSpec, words: int) -> None:
        self._spec, self._words = spec, words
        super().__init__(
            {"rewind": In(1), "o": Out(stream.Signature(CACHE_BITS)), "pins": Out(spec.pins)}
        )

    def _last_queue(self, m: Module, gives: Value, word: Value, cycles: int) -> Value:
        """Offers each `word`, which comes so many `cycles` after `gives`. Returns its room."""
        last = Queue(width=CACHE_BITS, depth=_LAST_QUEUE_WORDS, style="block")
        m.submodules.last = ResetInserter(self.rewind)(last)
        wiring.connect(m, last.o, wiring.flipped(self.o))
        arrives = Signal(cycles)
        m.d.sync += arrives.eq(Mux(self.rewind, 0, Cat(gives, arrives)))
        m.d.comb += [last.claim.eq(gives), last.push.eq(arrives[-1]), last.payload.eq(word)]
        return last.room


class CopiedFlash(_Cache):
    """Copy a flash's first `words` of 16 bits after a reset, and then give one per cycle."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = FlashReader(spec=self._spec, width=CACHE_BITS)
        wiring.connect(m, reader.pins, wiring.flipped(self.pins))
        place, filled, gives = Signal(range(2 * self._words)), Signal(), Signal()
        fills = named(m, reader.o.valid & reader.o.ready, "fills")
        word = _kept(m, self._words, place[:-1], fills, register(m, reader.o.payload, "word"))
        room = self._last_queue(m, gives, word, 2)
        m.d.comb += [reader.o.ready.eq(~filled & ~place[-1]), gives.eq(filled & room)]
        with m.If(gives | fills):
            m.d.sync += place.eq(place + 1)
        with m.If(self.rewind | (~filled & place[-1])):
            m.d.sync += [place.eq(0), filled.eq(1)]
        return m


class CachedFlash(_Cache):
    """As a `FlashReader` of 16 bits, with every other block of the first `2 * words` on the chip.

    It copies those after a reset. Later the flash reads ahead while they are given, so it never
    rests, as it would if they lay together.
    """

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ahead = Queue(width=CACHE_BITS, depth=BLOCK_WORDS + 1)
        m.submodules.ahead = ResetInserter(self.rewind)(ahead)
        room = Signal()

        # The copy goes through the same places as a pass, but only those of the kept blocks.
        place = Signal(range(4 * self._words))
        inner = (BLOCK_WORDS - 1).bit_length()
        filled = Signal()
        is_kept = named(m, ~place[inner] & ~place[-1], "is_kept")
        fills = named(m, ~filled & is_kept & ahead.o.valid, "fills")
        gives = named(m, filled & room & (is_kept | ahead.o.valid), "gives")
        m.d.comb += ahead.o.ready.eq(Mux(filled, room & ~is_kept, is_kept))
        with m.If(~place[-1] & (gives | fills | (~filled & ~is_kept))):
            m.d.sync += place.eq(place + 1)
        with m.If(self.rewind | (~filled & place[-1])):
            m.d.sync += [place.eq(0), filled.eq(1)]

        word = register(m, ahead.o.payload, "word")
        kept = _kept(m, self._words, Cat(place[:inner], place[inner + 1 : -1]), fills, word)
        from_kept = register(m, register(m, is_kept, "kept_1"), "kept_2")
        chosen = register(m, Mux(from_kept, kept, register(m, word, "word_2")), "chosen")
        m.d.comb += room.eq(self._last_queue(m, gives, chosen, 3))
        self._read_flash(m, ahead)
        return m

    def _read_flash(self, m: Module, ahead: Queue) -> None:
        """First the even blocks, once. Then the odd ones, and all that follows them."""
        spec = self._spec
        m.submodules.reader = reader = FlashReader(spec=spec, width=CACHE_BITS, seeks=True)
        wiring.connect(m, reader.pins, wiring.flipped(self.pins))
        count = Signal(range(BLOCK_WORDS))
        pair = Signal(range(self._words // BLOCK_WORDS))
        odd = Signal()
        seeks = Signal()
        moves = named(m, reader.o.valid & ahead.room & ~seeks, "moves")
        m.d.comb += [
            reader.block.eq(register(m, spec.address // SEEK_BYTES + Cat(odd, pair), "block")),
            reader.rewind.eq(seeks),
            reader.o.ready.eq(ahead.room),
            ahead.claim.eq(moves),
            ahead.push.eq(moves),
            ahead.payload.eq(reader.o.payload),
        ]
        skips = register(m, ~(odd & pair.all()), "skips")
        m.d.sync += seeks.eq(0)
        with m.If(moves):
            m.d.sync += count.eq(count + 1)
            with m.If(count.all() & skips):
                m.d.sync += [Cat(pair, odd).eq(Cat(pair, odd) + 1), seeks.eq(1)]
        with m.If(self.rewind):
            m.d.sync += [count.eq(0), pair.eq(0), seeks.eq(1)]
