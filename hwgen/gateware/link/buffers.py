"""The memories between the slow link and the core's ports, which they serve at full speed.

Each holds one chunk, and is either filled or drained. After a frame they rest until a reset.
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.axis import Axis, axis_of
from hwgen.gateware.component import Component
from hwgen.gateware.link.protocol import Channel
from hwgen.gateware.loops import nested_loops, wrapping_counter
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import named, pulse_chain, register


def source_of(channel: Channel) -> wiring.Signature:
    return axis_of(8 * channel.beat_bytes, "video")


def sink_of(channel: Channel) -> wiring.Signature:
    inputs = {"tdata": In(8 * channel.beat_bytes), "tlast": In(1), "tvalid": In(1)}
    return wiring.Signature({**inputs, "tready": Out(1)})


def _address(m: Module, channel: Channel, step: Value, rewind: Value, name: str) -> Signal:
    """It wraps at a power of two, so a full buffer's two addresses may be equal from the start."""
    address = Signal(range(max(channel.chunk_beats, 2)), name=name, reset_less=True)
    with m.If(rewind):
        m.d.sync += address.eq(0)
    with m.Elif(step):
        m.d.sync += address.eq(address + 1)
    return address


def _store(
    m: Module, channel: Channel, word: Value, write: Value, filled: Value, read: Value, at: Value
) -> Value:
    m.submodules.store = store = buffer_memory(
        width=len(word), words=channel.chunk_beats, style="auto"
    )
    writer, reader = store.write_port(), store.read_port()
    m.d.comb += [writer.addr.eq(filled), writer.data.eq(word), writer.en.eq(write)]
    m.d.comb += [reader.addr.eq(at), reader.en.eq(read)]
    return reader.data


class InputBuffer(Component):
    """Take a chunk byte by byte while `empty`. Give it to the core from 3 cycles after `go`."""

    data: Signal  # in: a byte from the host
    push: Signal  # in: take `data`; at most every 4 cycles
    close: Signal  # in: the chunk is whole, and the lowest bit of `data` says if it is the last
    empty: Signal  # out: it waits for a chunk
    final: Signal  # out: it has been given the frame's last chunk
    go: Signal  # in: the core may run
    axis: Axis  # out: to the core
    done: Signal  # out: the core has taken the whole frame; only if it `tells_end`

    def __init__(self, channel: Channel, tells_end: bool = False) -> None:
        self._channel = channel
        link = {"data": In(8), "push": In(1), "close": In(1), "go": In(1)}
        link |= {"empty": Out(1, init=1), "final": Out(1)}
        link |= {"done": Out(1)} if tells_end else {}
        super().__init__({**link, "axis": Out(source_of(channel))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        channel, axis = self._channel, self.axis
        loaded = Signal()
        draining = Signal()
        fetched = Signal()
        begun = Signal()
        rewind = Signal(init=1)
        push = named(m, self.push & self.empty, "accept")
        word: Value = self.data
        write: Value = push
        if channel.beat_bytes > 1 or channel.chunk_beats == 1:
            (last_byte,) = nested_loops(m, [channel.beat_bytes], push, "byte")
            word = Signal(len(axis.tdata), name="word", reset_less=True)
            with m.If(push):
                m.d.sync += word.eq(Cat(word[8:], self.data))
            write = pulse_chain(m, push & last_byte, 1, "write")[-1]
        advance = named(m, ~axis.tvalid | axis.tready, "advance")
        # The buffer fetches one beat too many, so that this comparison holds up little else.
        ends_chunk: Value = fetched
        if channel.chunk_beats > 1:
            filled = _address(m, channel, write, rewind, "filled")
            address = _address(m, channel, draining & advance, rewind, "address")
            read = _store(m, channel, word, write, filled, advance, address)
            word = register(m, read, "beat", enable=advance)  # a block RAM is slow to answer
            ends_chunk = named(m, fetched & (address == filled), "ends_chunk")
        last = ends_chunk & self.final
        if channel.lines > 1:
            (last,) = nested_loops(m, [channel.line_beats], fetched & advance, "beat")

        with m.If(self.close & self.empty):
            m.d.sync += [self.empty.eq(0), loaded.eq(1), self.final.eq(self.data[0])]
        with m.If(loaded & self.go):
            m.d.sync += [loaded.eq(0), draining.eq(1)]
        m.d.sync += rewind.eq(advance & ends_chunk)
        with m.If(rewind & ~self.final):
            m.d.sync += self.empty.eq(1)
        with m.If(advance):
            m.d.sync += [fetched.eq(draining & ~ends_chunk), axis.tvalid.eq(fetched)]
            m.d.sync += [axis.tlast.eq(last), axis.tuser.eq(~begun), begun.eq(begun | fetched)]
            with m.If(ends_chunk):
                m.d.sync += draining.eq(0)
        keep = Mux(axis.tlast, 2**channel.tail_bytes - 1, 2**channel.beat_bytes - 1)
        m.d.comb += [axis.tdata.eq(word), axis.tkeep.eq(keep)]
        if "done" in self.signature.members:
            m.d.sync += self.done.eq(self.final & ~(loaded | draining | axis.tvalid))
        return m


class OutputBuffer(Component):
    """Take beats until `full`, then give the chunk byte by byte. `complete` ends the frame."""

    axis: Axis  # in: from the core, without `tkeep` and `tuser`
    full: Signal  # out: a chunk, or the rest of it, waits for the host
    complete: Signal  # out: that chunk is the frame's last
    data: Signal  # out: a byte for the host
    pop: Signal  # in: go on to the next byte, which takes 6 cycles

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        link = {"full": Out(1), "complete": Out(1), "data": Out(8), "pop": In(1)}
        super().__init__({**link, "axis": Out(sink_of(channel))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        channel, axis = self._channel, self.axis
        filling = Signal()
        rewind = Signal(init=1)
        write = named(m, axis.tvalid & filling, "write")
        (last_line,) = nested_loops(m, [channel.lines], write & axis.tlast, "line")
        frame_ends = axis.tlast & last_line
        byte = wrapping_counter(m, channel.beat_bytes, self.pop, "byte")
        step = named(m, self.pop & (byte == channel.beat_bytes - 1), "step")
        chunk_ends: Value = Const(1)
        if channel.chunk_beats == 1:
            word = register(m, axis.tdata, "word", enable=filling)
            m.d.sync += rewind.eq(step)
        else:
            filled = _address(m, channel, write, rewind, "filled")
            address = _address(m, channel, step, rewind, "address")
            word = _store(m, channel, axis.tdata, write, filled, Const(1), address)
            if channel.beat_bytes > 1:
                word = register(m, word, "word")
            chunk_ends = Signal(name="chunk_ends")
            with m.If(write | rewind):
                m.d.sync += chunk_ends.eq(~rewind & (filled == channel.chunk_beats - 2))
            m.d.sync += rewind.eq(pulse_chain(m, step, 1, "stepped")[-1] & (address == filled))

        with m.If(write & (chunk_ends | frame_ends)):
            m.d.sync += [filling.eq(0), self.full.eq(1), self.complete.eq(frame_ends)]
        with m.If(rewind):
            m.d.sync += [filling.eq(~self.complete), self.full.eq(0)]
        data = register(m, word if channel.beat_bytes == 1 else word.word_select(byte, 8), "chosen")
        m.d.comb += [axis.tready.eq(filling), self.data.eq(data)]
        return m
