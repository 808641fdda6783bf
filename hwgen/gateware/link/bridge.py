"""Answers the host's requests, and runs the core in between."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import crc, wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.link.buffers import InputBuffer, OutputBuffer, sink_of, source_of
from hwgen.gateware.link.packets import FLAG_BIT, TOKEN, Framer, TokenQueue, Unframer
from hwgen.gateware.link.protocol import (
    FAULT,
    HEARTBEAT_CYCLES,
    IMAGE,
    NO_PORT,
    SAME_STREAM,
    Channel,
)
from hwgen.gateware.link.spi import Spi
from hwgen.gateware.link.uart import Uart
from hwgen.gateware.registers import named, pulse_chain, register

# `go` rises before the first input beat, and falls after the last output beat.
_OVERHEAD_CYCLES = 6
_PORT = range(NO_PORT + 1)
_REQUEST = StructLayout({"port": _PORT, "new_frame": 1})
_HEADER = StructLayout({"sequence": 8, "port": _PORT, "rejected": 1, "design_id": 32, "cycles": 32})
_HEADER_BYTES, _CRC_BYTES = _HEADER.size // 8, 4
# With two closing flags, the loss of one does not leave the host waiting.
_REPLY_STEPS = _HEADER_BYTES + _CRC_BYTES + 2
_SERVICE_BITS = 2  # that tell the port numbers from `FAULT` on apart
_IMAGE_PORTS = {
    **dict.fromkeys(("image_start", "image_valid", "image_end"), Out(1)),
    **{"image_data": Out(8), "image_ready": In(1), "image_pending": In(1), "image_digest": In(32)},
}


class Bridge(Component):
    """Serve a core's ports `i0`, `i1`... and `o0`, `o1`... over a UART, or SPI.

    After each request the core runs. The bridge sends each output chunk as it fills, and takes the
    next request when an input needs it or the frame is over. So no byte arrives without room for
    it, and only one packet at a time needs the CRC. Later requests wait in a queue of
    `queue_words`, if there is one. The pins are those of `Uart` or `Spi`.
    """

    core_reset: Signal  # out: holds the core in reset
    fault: Signal  # in: the core can give no result
    busy: Signal  # out: it takes a byte, runs the core or replies
    error: Signal  # out: a request since the last new frame was damaged
    image_start: Signal  # out: a pulse before a new image; these ports only if it `loads_image`
    image_data: Signal  # out: the image's next byte
    image_valid: Signal  # out: a pulse with each
    image_end: Signal  # out: a pulse once the whole image has passed its checksums
    image_ready: Signal  # in: low holds back the queue's bytes
    image_pending: Signal  # in: holds back the reply, while heartbeats go on
    image_digest: Signal  # in: for the replies

    def __init__(
        self,
        *,
        inputs: tuple[Channel, ...],
        outputs: tuple[Channel, ...],
        design_id: int,
        line: str,
        timer_bits: int,
        queue_words: int = 0,
        carries_state: bool = False,
        loads_image: bool = False,
    ) -> None:
        self._carries_state, self._loads_image = carries_state, loads_image
        self._inputs, self._outputs, self._design_id = inputs, outputs, design_id
        self._line = Spi() if line == "spi" else Uart(timer_bits=timer_bits)
        self._queue_words = queue_words
        super().__init__(
            {
                **self._line.pins,
                **{"core_reset": Out(1, init=1), "fault": In(1), "busy": Out(1), "error": Out(1)},
                **(_IMAGE_PORTS if loads_image else {}),
                **{f"i{index}": Out(source_of(c)) for index, c in enumerate(inputs)},
                **{f"o{index}": Out(sink_of(c)) for index, c in enumerate(outputs)},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        listens = Signal()
        token, arrives, abort, tx = self._add_line(m, listens)

        byte = Signal(8, reset_less=True)
        restart_crc = Signal()
        add_to_crc = Signal()
        sends_crc = Signal()
        checksum = crc.catalog.CRC32_ISO_HDLC(data_width=8).create()
        m.submodules.checksum = ResetInserter(restart_crc)(checksum)
        # Fed its own low byte, the CRC register only shifts, and the next byte comes down.
        m.d.comb += [checksum.data.eq(Mux(sends_crc, ~byte, byte)), checksum.valid.eq(add_to_crc)]
        m.d.comb += tx.data.eq(byte)
        intact = register(m, checksum.match_detected, "intact")

        clear = Signal(init=1)
        push = Signal()
        close = Signal()
        pop = Signal()
        go = Signal()
        pulses = (restart_crc, add_to_crc, clear, push, close, pop, go)
        m.d.sync += [pulse.eq(0) for pulse in pulses]
        sources, sinks = self._add_buffers(m, clear)
        # What the outputs do not wait for may still go into the state.
        ends = [source.done if self._carries_state else source.final for source in sources]
        complete = named(m, Cat(*ends, *(sink.complete for sink in sinks)).all(), "complete")
        needs = [source.empty for source in sources]
        # A finished output holds nothing up, so it waits for the others and the count goes on.
        needs += [sink.full & (~sink.complete | complete) for sink in sinks]
        needy = register(m, Cat(needs), "needy")
        finished = register(m, complete & ~Cat(sink.full for sink in sinks).any(), "finished")

        port = Signal(range(max(len(needs), 1 << _SERVICE_BITS)), reset_less=True)
        service = Signal()  # `port` has only the lowest bits of a number from `FAULT` on
        for index, source in enumerate(sources):
            chosen = named(m, ~service & (port == index), f"to_input{index}")
            m.d.comb += [source.data.eq(byte), source.go.eq(go)]
            m.d.comb += [source.push.eq(push & chosen), source.close.eq(close & chosen)]
        offered = Signal(8)
        offers = Signal()
        for index, sink in enumerate(sinks, len(sources)):
            m.d.comb += sink.pop.eq(pop & (port == index))
            with m.If((port == index) | (index == len(sources))):
                m.d.comb += [offered.eq(sink.data), offers.eq(sink.full)]
        gives_output = register(m, ~service & ~self.error & (port >= len(sources)), "gives_output")
        has_more = register(m, gives_output & offers, "has_more")

        cycles = Signal(32, reset_less=True)
        with m.If(clear):
            m.d.sync += cycles.eq(-_OVERHEAD_CYCLES)
        with m.Elif(go):
            m.d.sync += cycles.eq(cycles + 1)
        phase = cycles[HEARTBEAT_CYCLES.bit_length() - 2]
        heartbeat = phase & ~register(m, phase, "phase")

        step = Signal(range(_REPLY_STEPS), reset_less=True)
        sequence = Signal(8, reset_less=True)
        header = Signal(_HEADER)
        m.d.comb += [header.sequence.eq(sequence), header.design_id.eq(self._design_id)]
        m.d.comb += header.port.eq(port | Mux(service, FAULT, 0))
        count = Mux(service, self.image_digest, cycles) if self._loads_image else cycles
        m.d.comb += [header.rejected.eq(self.error), header.cycles.eq(count)]
        header_byte = register(m, header.as_value().word_select(step, 8), "header_byte")

        def send(value: Value | None = None) -> list[object]:
            content = [] if value is None else [byte.eq(value), add_to_crc.eq(1)]
            return [tx.valid.eq(1), tx.flag.eq(value is None), *content]

        got_flag = Signal()
        got_byte = Signal()
        is_end = register(m, token.control, "is_end")
        is_flag = token.control & token.data[FLAG_BIT]
        m.d.sync += [got_flag.eq(arrives & is_flag), got_byte.eq(arrives & ~is_flag)]
        # One bit for each of a request's first three bytes that has arrived, and one for the end
        # of its chunk.
        seen = Signal(3)
        closed = Signal()
        fault = register(m, self.fault & ~self.core_reset, "faulty")
        pending = self.image_pending if self._loads_image else Const(0)
        with m.If(tx.sent):
            m.d.sync += tx.valid.eq(0)
        with m.FSM() as fsm:

            def obey_abort() -> None:
                with m.If(abort):
                    m.next = "LISTEN"

            with m.State("LISTEN"):
                m.d.sync += sends_crc.eq(0)
                with m.If(arrives):
                    m.d.sync += byte.eq(token.data)
                with m.If(got_flag & seen[1]):
                    m.d.sync += self.error.eq(self.error | ~intact)
                    m.next = "RUN"
                obey_abort()
            with m.State("RUN"):
                m.d.sync += [restart_crc.eq(1), sends_crc.eq(0), step.eq(0)]
                with m.If((self.error | service | fault | needy.any()) & ~pending):
                    with m.If(~service):
                        for index in range(len(needs)):
                            with m.If(needy[index]):
                                m.d.sync += port.eq(index)
                        with m.If(fault):
                            m.d.sync += [service.eq(1), port.eq(FAULT % 2**_SERVICE_BITS)]
                    m.d.sync += send()
                    m.next = "HEADER"
                with m.Else():
                    m.d.sync += go.eq(1)
                    with m.If(heartbeat):
                        m.d.sync += send()
                obey_abort()
            with m.State("HEADER"):
                with m.If(~tx.valid):
                    m.d.sync += [*send(header_byte), step.eq(step + 1)]
                    with m.If(step == _HEADER_BYTES - 1):
                        m.next = "CHUNK"
                obey_abort()
            with m.State("CHUNK"):
                with m.If(~has_more):
                    m.next = "TRAILER"
                with m.Elif(~tx.valid):
                    m.d.sync += [*send(offered), pop.eq(1)]
                obey_abort()
            with m.State("TRAILER"):
                with m.If(~tx.valid):
                    m.d.sync += [*send(checksum.crc[:8]), sends_crc.eq(1), step.eq(step + 1)]
                    m.d.sync += tx.flag.eq(step >= _HEADER_BYTES + _CRC_BYTES)
                    with m.If(step == _REPLY_STEPS - 1):
                        m.next = "LISTEN"
                        with m.If(gives_output & ~finished):
                            m.next = "RUN"
                obey_abort()
        m.d.comb += listens.eq(fsm.ongoing("LISTEN"))
        m.d.sync += self.busy.eq(~listens | arrives)

        # A request's first byte has no effect, so a stray byte between two requests is harmless.
        with m.If(got_byte):
            m.d.sync += [seen.eq(Cat(1, seen)), restart_crc.eq(~seen[0]), add_to_crc.eq(seen[0])]
            with m.If(~seen[1]):
                m.d.sync += sequence.eq(byte)
            with m.If(seen[2] & ~closed):
                m.d.sync += [push.eq(~is_end), close.eq(is_end), closed.eq(is_end)]
        with m.If(push & ~service):
            m.d.sync += self.core_reset.eq(0)
        with m.If(self.error):
            m.d.sync += self.core_reset.eq(1)
        request = _REQUEST(byte)
        names_port = named(m, got_byte & seen[1] & ~seen[2], "names_port")
        with m.If(names_port):
            m.d.sync += [port.eq(request.port), service.eq(request.port[_SERVICE_BITS:].all())]
            with m.If(request.new_frame):
                m.d.sync += [clear.eq(1), self.core_reset.eq(1), self.error.eq(0)]
                if self._carries_state:
                    with m.If(request.port == SAME_STREAM):
                        # A core in reset has lost its state, and the host must hear of that.
                        lost = named(m, self.error | self.core_reset, "lost")
                        m.d.sync += [self.core_reset.eq(lost), self.error.eq(lost)]
                        m.d.sync += [port.eq(0), service.eq(0)]
        with m.If(got_flag | abort):
            m.d.sync += [seen.eq(0), closed.eq(0)]
        with m.If(abort):
            m.d.sync += [self.error.eq(1), tx.valid.eq(0)]
        if self._loads_image:
            chosen = service & (port[:_SERVICE_BITS] == IMAGE % 2**_SERVICE_BITS)
            self._pass_image(m, named(m, chosen, "to_image"), byte, clear, push, close, ~listens)
        return m

    def _add_line(self, m: Module, listens: Value) -> tuple[View, Value, Value, Framer]:
        """A request's token, a pulse that says so, the host's abort, and the way back."""
        m.submodules.line = line = self._line
        m.submodules.unframer = rx = Unframer()
        m.submodules.framer = tx = Framer()
        for name, member in line.pins.items():
            outer, inner = getattr(self, name), getattr(line, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        m.d.comb += [rx.byte.eq(line.byte), rx.arrives.eq(line.arrives)]
        wiring.connect(m, tx.o, line.i)
        if not self._queue_words:
            return rx.token, named(m, rx.valid & listens, "arrives"), rx.abort, tx
        queue = TokenQueue(words=self._queue_words)
        m.submodules.queue = ResetInserter(rx.abort)(queue)
        ready = self.image_ready if self._loads_image else Const(1)
        m.d.comb += [queue.arriving.eq(rx.token), queue.push.eq(rx.valid)]
        m.d.comb += queue.wanted.eq(listens & ready)
        # A token that was on its way must not outlast the abort.
        abort = pulse_chain(m, rx.abort, 2, "abort")[-1]
        return TOKEN(queue.token), queue.valid, abort, tx

    def _add_buffers(self, m: Module, clear: Value) -> tuple[list[InputBuffer], list[OutputBuffer]]:
        sources = [InputBuffer(channel, self._carries_state) for channel in self._inputs]
        sinks = [OutputBuffer(channel) for channel in self._outputs]
        roles: dict[str, Sequence[InputBuffer | OutputBuffer]] = {"input": sources, "output": sinks}
        for role, buffers in roles.items():
            for index, buffer in enumerate(buffers):
                m.submodules[f"{role}_buffer{index}"] = ResetInserter(clear)(buffer)
                wiring.connect(m, buffer.axis, wiring.flipped(getattr(self, f"{role[0]}{index}")))
        return sources, sinks

    def _pass_image(
        self,
        m: Module,
        chosen: Value,
        byte: Value,
        clear: Value,
        push: Value,
        close: Value,
        checked: Value,
    ) -> None:
        """Bytes pass before their checksum is known, so only `image_end` vouches for them."""
        loading = Signal()
        closing = Signal()
        m.d.comb += [self.image_data.eq(byte), self.image_start.eq(clear & chosen)]
        m.d.comb += self.image_valid.eq(push & chosen & loading)
        m.d.sync += self.image_end.eq(closing & checked & ~self.error)
        with m.If(close & chosen & loading & byte[0]):
            m.d.sync += [loading.eq(0), closing.eq(1)]
        with m.If(clear):
            m.d.sync += loading.eq(chosen)
        with m.If(self.error):
            m.d.sync += loading.eq(0)
        with m.If(checked | self.error):
            m.d.sync += closing.eq(0)
