"""One port's frames, between its beats and the words of a memory, where they lie without gaps.

Both ways go through a ring of *grains*, which are the most bytes that never part.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from hwgen.gateware.axis import Axis, axis_of
from hwgen.gateware.bus.protocols import bursts_of, byte_bits, reads_of, writes_of
from hwgen.gateware.bus.spec import ADDRESS_BITS, Channel
from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import BURST_WORDS
from hwgen.gateware.fifo import Fifo, Queue
from hwgen.gateware.loops import wrapping_counter
from hwgen.gateware.registers import named

QUEUE_WORDS = 4 * BURST_WORDS + 1
_JOB = {"start": In(1), "address": In(ADDRESS_BITS), "length": In(ADDRESS_BITS), "moving": Out(1)}


def port_of(channel: Channel) -> Any:
    return axis_of(8 * channel.beat_bytes, "video" if channel.video else "frame")


class Transfer(Component):
    """Cut `length` bytes at `address` into bursts, and count their words as they pass the ring.

    No burst crosses a multiple of 16 words, and so none crosses AXI's boundaries of 4 KB.
    """

    start: Signal  # in
    address: Signal  # in
    length: Signal  # in: it must hold until the transfer ends
    moving: Signal  # out: a burst or a word is still to come
    bursts: stream.Interface  # out
    passes: Signal  # in: a word passes
    final: Signal  # out: the next word is the last
    tail: Signal  # out: the bytes in use in the last word

    def __init__(self, *, word_bytes: int) -> None:
        self._word_bytes = word_bytes
        counts = {"passes": In(1), "final": Out(1), "tail": Out(range(word_bytes + 1))}
        super().__init__({**_JOB, "bursts": Out(bursts_of(word_bytes)), **counts})

    def elaborate(self, platform: object) -> Module:
        m, low, burst = Module(), byte_bits(self._word_bytes), self.bursts.payload
        last_byte = named(m, self.length - 1, "last_byte", ADDRESS_BITS)
        # Both count to -1, so that their top bits say that they have ended.
        unasked = Signal(ADDRESS_BITS - low + 1, init=(2 << ADDRESS_BITS - low) - 1)
        unmoved = Signal.like(unasked)
        to_boundary = named(m, ~burst.word[: len(burst.more)], "to_boundary")
        m.d.comb += self.moving.eq(~unasked[-1] | ~unmoved[-1])
        with m.If(~self.bursts.valid):
            m.d.sync += self.bursts.valid.eq(~unasked[-1])
            m.d.sync += burst.more.eq(Mux(unasked < to_boundary, unasked, to_boundary))
        with m.Elif(self.bursts.ready):
            m.d.sync += [
                self.bursts.valid.eq(0),
                burst.word.eq(burst.word + burst.more + 1),
                unasked.eq(unasked - burst.more - 1),
            ]
        with m.If(self.passes):
            m.d.sync += [unmoved.eq(unmoved - 1), self.final.eq(unmoved == 1)]
        with m.If(self.start):
            m.d.sync += [
                burst.word.eq(self.address[low:]),
                unasked.eq(last_byte[low:]),
                unmoved.eq(last_byte[low:]),
                self.final.eq(self.length <= self._word_bytes),
                self.tail.eq(last_byte[:low] + 1),
            ]
        return m


class _Mover(Component):
    start: Signal  # in
    address: Signal  # in
    length: Signal  # in
    moving: Signal  # out: the transfer has not ended
    memory: Any
    axis: Axis

    def __init__(self, channel: Channel, word_bytes: int, members: dict[str, Any]) -> None:
        self._channel, self._word_bytes = channel, word_bytes
        self._grain = channel.grain(word_bytes)
        self._word, self._beat = word_bytes // self._grain, channel.beat_bytes // self._grain
        # Room for the slower side to move in every cycle, though neither looks at the other.
        least = self._word + self._beat + min(self._word, self._beat)
        self._slots = 1 << (least - 1).bit_length()
        super().__init__(_JOB | members)

    def _transfer(self, m: Module, allowed: Value) -> tuple[Transfer, Value]:
        """Asks for each burst once it is `allowed`. Also gives the grains of the next word."""
        m.submodules.transfer = transfer = Transfer(word_bytes=self._word_bytes)
        bursts = self.memory.bursts
        m.d.comb += [
            transfer.start.eq(self.start),
            transfer.address.eq(self.address),
            transfer.length.eq(self.length),
            bursts.payload.eq(transfer.bursts.payload),
            bursts.valid.eq(transfer.bursts.valid & allowed),
            transfer.bursts.ready.eq(bursts.ready & allowed),
        ]
        grains = Mux(transfer.final, transfer.tail[byte_bits(self._grain) :], self._word)
        return transfer, named(m, grains, "word_grains")

    def _ring(self, m: Module, passes: Value, moves: Value, count: Value) -> tuple[Signal, ...]:
        """The ring, the place of the next word in it, and that of the next beat's first grain."""
        ring = Signal(8 * self._grain * self._slots, reset_less=True)
        word_place = Signal(range(self._slots // self._word))
        beat_place = Signal(range(self._slots))
        with m.If(passes):
            m.d.sync += word_place.eq(word_place + 1)
        with m.If(moves):
            m.d.sync += beat_place.eq(beat_place + count)
        with m.If(self.start):
            m.d.sync += [word_place.eq(0), beat_place.eq(0)]
        return ring, word_place, beat_place

    def _rotated(self, grains: Value, first: Value, count: int) -> Value:
        """So many of the `grains`, from the `first` on and round their end."""
        bits = 8 * self._grain
        offset = Cat(Const(0, byte_bits(bits)), first)
        return Cat(grains, grains[: count * bits]).bit_select(offset, count * bits)


class Reader(_Mover):
    """Read frames, and give them as beats with their marks.

    A burst is asked for only when there is room for it, so the bus never waits for the core.
    """

    frame_bytes: Signal  # in: unless the channel's size is built in

    def __init__(self, *, channel: Channel, word_bytes: int) -> None:
        members = {"memory": Out(reads_of(word_bytes)), "axis": Out(port_of(channel))}
        sized = {} if channel.line_bytes else {"frame_bytes": In(ADDRESS_BITS)}
        super().__init__(channel, word_bytes, members | sized)

    def elaborate(self, platform: object) -> Module:
        m, axis, bursts, bits = Module(), self.axis, self.memory.bursts, 8 * self._word_bytes
        m.submodules.queue = queue = Queue(width=bits, depth=QUEUE_WORDS, burst=BURST_WORDS)
        transfer, arriving = self._transfer(m, queue.room)
        level = Signal(range(self._slots + 1))
        moves = named(m, axis.tvalid & axis.tready, "moves")
        needed = self._marks(m, moves)
        ring, word_place, beat_place = self._ring(m, transfer.passes, moves, needed)
        m.d.comb += [
            queue.claim.eq(Mux(bursts.valid & bursts.ready, bursts.payload.more + 1, 0)),
            queue.push.eq(self.memory.arrives),
            queue.payload.eq(self.memory.data),
            queue.o.ready.eq(level <= self._slots - self._word),
            transfer.passes.eq(queue.o.valid & queue.o.ready),
            axis.tdata.eq(self._rotated(ring, beat_place, self._beat)),
            axis.tvalid.eq(level >= needed),
            self.moving.eq(transfer.moving | level.any()),
        ]
        filled = named(m, level + Mux(transfer.passes, arriving, 0), "filled", len(level))
        m.d.sync += level.eq(Mux(moves, filled - needed, filled))
        for place in range(self._slots // self._word):
            with m.If(transfer.passes & (word_place == place)):
                m.d.sync += ring[place * bits : (place + 1) * bits].eq(queue.o.payload)
        return m

    def _marks(self, m: Module, moves: Value) -> Signal:
        """Drives the marks of the beat on offer, and gives the grains that it needs."""
        axis, channel, beat = self.axis, self._channel, self._beat
        line: Value = Const(channel.line_bytes // self._grain)
        if not channel.line_bytes:
            line = self.frame_bytes[byte_bits(self._grain) :]
        left, needed = Signal(len(line)), Signal(range(beat + 1), init=beat)
        fresh = named(m, self.start | axis.tlast, "fresh")
        rest = named(m, Mux(fresh, line, left - beat), "rest", len(line))
        ends = named(m, Mux(fresh, line <= beat, left <= 2 * beat), "ends")
        with m.If(self.start | moves):
            m.d.sync += [left.eq(rest), axis.tlast.eq(ends), needed.eq(Mux(ends, rest, beat))]
        m.d.comb += axis.tkeep.eq(Cat((needed > n).replicate(self._grain) for n in range(beat)))
        if channel.video:
            within = Signal()
            with m.If(moves):
                m.d.sync += within.eq(~axis.tlast)
            row = wrapping_counter(m, channel.lines, moves & axis.tlast, "row")
            m.d.comb += axis.tuser.eq(~within & (row == 0))
        return needed


class Writer(_Mover):
    """Write the bytes of the beats that have `tkeep`, and no byte past the last frame.

    A burst is asked for only when all its words are at hand, so the bus never waits for the core.
    """

    def __init__(self, *, channel: Channel, word_bytes: int) -> None:
        members = {"memory": Out(writes_of(word_bytes)), "axis": In(port_of(channel))}
        super().__init__(channel, word_bytes, members)

    def elaborate(self, platform: object) -> Module:
        m, axis, bits = Module(), self.axis, 8 * self._word_bytes
        bursts, words = self.memory.bursts, self.memory.words
        m.submodules.fifo = fifo = Fifo(width=bits + 1, depth=QUEUE_WORDS)
        unpromised, enough = Signal(range(QUEUE_WORDS + 1)), Signal()
        transfer, leaving = self._transfer(m, enough)
        level = Signal(range(self._slots + 1))
        moves = named(m, axis.tvalid & axis.tready, "moves")
        count = named(m, self._kept(m), "kept", range(self._beat + 1))
        ring, word_place, beat_place = self._ring(m, transfer.passes, moves, count)
        partial = named(m, fifo.o0.payload[-1], "partial")
        strobes = (~partial | (transfer.tail > byte) for byte in range(self._word_bytes))
        m.d.comb += [
            enough.eq(unpromised > transfer.bursts.payload.more),
            axis.tready.eq(level <= self._slots - self._beat),
            fifo.i0.payload.eq(Cat(ring.word_select(word_place, bits), transfer.final)),
            fifo.i0.valid.eq(transfer.moving & (level >= leaving)),
            transfer.passes.eq(fifo.i0.valid & fifo.i0.ready),
            words.payload.data.eq(fifo.o0.payload[:-1]),
            words.payload.strobes.eq(Cat(strobes)),
            words.valid.eq(fifo.o0.valid),
            fifo.o0.ready.eq(words.ready),
            self.moving.eq(transfer.moving | level.any()),
        ]
        promised = Mux(bursts.valid & bursts.ready, bursts.payload.more + 1, 0)
        m.d.sync += [
            level.eq(level + Mux(moves, count, 0) - Mux(transfer.passes, leaving, 0)),
            unpromised.eq(unpromised + transfer.passes - promised),
        ]
        self._store(m, ring, beat_place)
        return m

    def _kept(self, m: Module) -> Value:
        """The grains in use, which are the lowest."""
        marks = list(self.axis.tkeep[:: self._grain])
        count = Signal(range(self._beat + 1), name="highest_kept")
        for number, mark in enumerate(marks, 1):
            with m.If(mark):
                m.d.comb += count.eq(number)
        return count

    def _store(self, m: Module, ring: Signal, place: Signal) -> None:
        """Whenever a beat has room, it is written whole. What is not in use lands in free slots."""
        bits, turn_bits = 8 * self._grain, (self._beat - 1).bit_length()
        turned = named(m, self.axis.tdata, "beat", bits << turn_bits)
        if turn_bits:
            back = named(m, -place, "back", turn_bits)
            turned = named(m, self._rotated(turned, back, 1 << turn_bits), "turned")
        for slot in range(self._slots):
            lane = named(m, slot - place, f"lane{slot}", len(place))
            with m.If(self.axis.tready & (lane < self._beat)):
                source = slot % (1 << turn_bits) * bits
                m.d.sync += ring[slot * bits : (slot + 1) * bits].eq(turned[source : source + bits])
