"""The shell's DMA: a channel for each port and for the image, which share one master."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwgen.gateware.bus.channels import Reader, Writer, port_of
from hwgen.gateware.bus.control import settings_of
from hwgen.gateware.bus.protocols import PROTOCOLS, Memory, byte_bits, reads_of
from hwgen.gateware.bus.spec import ADDRESS_BITS, Channel, ShellSpec
from hwgen.gateware.component import Component
from hwgen.gateware.engine.readers import AXI_READ
from hwgen.gateware.engine.spec import BURST_WORDS
from hwgen.gateware.fifo import Queue
from hwgen.gateware.registers import named

_MOST_BURSTS = 8
"""That are under way in each direction."""

_SLAVE_ERROR = 0b10


class Dma(Component):
    """Move a job's frames between memory and the core's ports, and bring the core its image.

    Of the channels that ask for a burst, the first gets it. None can starve the others, as the core
    soon needs those. The memory must answer reads in order. Reset this only while it is `quiet`.
    """

    run: Signal  # in: start the ports' transfers
    fetch: Signal  # in: start the image's transfer
    halt: Signal  # in: start no more bursts
    moving: Signal  # out: a transfer has not ended
    quiet: Signal  # out: no burst is under way
    read_failed: Signal  # out
    write_failed: Signal  # out
    image_address: Signal  # in
    s_image: Any  # out: a loadable design's image
    image_axi: Any  # in: an engine's requests for its image

    def __init__(self, spec: ShellSpec) -> None:
        self._spec, self._protocol = spec, PROTOCOLS[spec.bus]
        super().__init__(dma_ports(spec))

    def elaborate(self, platform: object) -> Module:
        m, spec, memory = Module(), self._spec, Memory(self._spec.word_bytes)
        self._protocol.drive(m, getattr(self, self._protocol.master_name), memory)
        readers: list[Any] = []
        writers: list[Any] = []
        for name, port in spec.channels.items():
            kind, group = (Reader, readers) if port in spec.inputs else (Writer, writers)
            m.submodules[name] = mover = kind(channel=port, word_bytes=spec.word_bytes)
            group.append(mover)
            wiring.connect(m, mover.axis, wiring.flipped(getattr(self, port.prefix)))
            m.d.comb += [
                mover.start.eq(self.run),
                mover.address.eq(getattr(self, f"{name}_address")),
                mover.length.eq(getattr(self, f"{name}_length")),
            ]
            if isinstance(mover, Reader) and not port.line_bytes:
                m.d.comb += mover.frame_bytes.eq(getattr(self, f"{name}_bytes"))
        readers += [self._image_reader(m)] if spec.image_bytes else []
        sources = [reader.memory for reader in readers]
        sources += [self._engine_reads(m, memory)] if spec.engine else []
        reading = self._share_reads(m, memory, sources)
        writing = self._share_writes(m, memory, [writer.memory for writer in writers])
        m.d.comb += [
            self.moving.eq(Cat(mover.moving for mover in readers + writers).any() | writing),
            self.quiet.eq(~reading & ~writing),
            self.read_failed.eq(memory.read_fails),
            self.write_failed.eq(memory.write_fails),
        ]
        return m

    def _image_reader(self, m: Module) -> Reader:
        size = self._spec.image_bytes
        reader = Reader(channel=Channel("s_image", 1, 1, size), word_bytes=self._spec.word_bytes)
        m.submodules.image = reader
        m.d.comb += [
            reader.start.eq(self.fetch),
            reader.address.eq(self.image_address),
            reader.length.eq(size),
            self.s_image.tdata.eq(reader.axis.tdata),
            self.s_image.tvalid.eq(reader.axis.tvalid),
            reader.axis.tready.eq(self.s_image.tready),
        ]
        return reader

    def _engine_reads(self, m: Module, memory: Memory) -> Any:
        axi, size = self.image_axi, self._spec.word_bytes
        reads = reads_of(size).create(path=("engine",))
        m.d.comb += [
            reads.bursts.payload.word.eq(axi.araddr[byte_bits(size) :]),
            reads.bursts.payload.more.eq(axi.arlen),
            reads.bursts.valid.eq(axi.arvalid),
            axi.arready.eq(reads.bursts.ready),
            axi.rid.eq(0),
            axi.rdata.eq(reads.data),
            axi.rresp.eq(memory.read_fails * _SLAVE_ERROR),
            axi.rlast.eq(memory.read_ends),
            axi.rvalid.eq(reads.arrives),
        ]
        return reads

    def _grant(
        self, m: Module, side: str, clients: list[Any], bursts: Any, free: Value, ends: Value
    ) -> tuple[Value, Value, Value]:
        """While `free`, passes the first request of the `clients` on to the register `bursts`.

        Gives whether it takes one, whose that is, and whether a burst has yet to see its `ends`.
        """
        open_bursts = Signal(range(_MOST_BURSTS + 1), name=f"open_{side}s")
        chosen = Signal(range(max(2, len(clients))), name=f"next_{side}er")
        allowed = named(m, free & ~bursts.valid & ~self.halt & ~open_bursts[-1], f"may_{side}")
        asked = Cat(client.bursts.valid for client in clients)
        takes = named(m, allowed & asked.any(), f"takes_{side}")
        m.d.sync += open_bursts.eq(open_bursts + takes - ends)
        m.d.sync += bursts.valid.eq(takes | (bursts.valid & ~bursts.ready))
        for number, client in reversed(list(enumerate(clients))):
            m.d.comb += client.bursts.ready.eq(allowed & (chosen == number))
            with m.If(client.bursts.valid):
                m.d.comb += chosen.eq(number)
                with m.If(~bursts.valid):
                    m.d.sync += bursts.payload.eq(client.bursts.payload)
        return takes, chosen, open_bursts.any()

    def _share_reads(self, m: Module, memory: Memory, clients: list[Any]) -> Value:
        reads = memory.reads
        ends = named(m, reads.arrives & memory.read_ends, "burst_arrived")
        width = max(1, (len(clients) - 1).bit_length())
        m.submodules.owners = owners = Queue(width=width, depth=_MOST_BURSTS + 1)
        takes, chosen, busy = self._grant(m, "read", clients, reads.bursts, owners.room, ends)
        m.d.comb += [owners.claim.eq(takes), owners.push.eq(takes), owners.payload.eq(chosen)]
        m.d.comb += owners.o.ready.eq(ends)
        for number, client in enumerate(clients):
            m.d.comb += client.data.eq(reads.data)
            m.d.comb += client.arrives.eq(reads.arrives & (owners.o.payload == number))
        return busy

    def _share_writes(self, m: Module, memory: Memory, clients: list[Any]) -> Value:
        words, bursts = memory.writes.words, memory.writes.bursts
        sending, unsent = Signal(), Signal(range(BURST_WORDS))
        sends = named(m, words.valid & words.ready, "sends")
        free = ~sending | (sends & memory.last_word)
        takes, chosen, busy = self._grant(m, "write", clients, bursts, free, memory.written)
        owner = Signal(len(chosen))
        m.d.comb += memory.last_word.eq(unsent == 0)
        with m.If(sends):
            m.d.sync += [unsent.eq(unsent - 1), sending.eq(~memory.last_word)]
        for number, client in enumerate(clients):
            with m.If(takes & (chosen == number)):
                m.d.sync += [sending.eq(1), owner.eq(number)]
                m.d.sync += unsent.eq(client.bursts.payload.more)
            with m.If(owner == number):
                m.d.comb += [
                    words.payload.eq(client.words.payload),
                    words.valid.eq(sending & client.words.valid),
                    client.words.ready.eq(sending & words.ready),
                ]
        return busy


def dma_ports(spec: ShellSpec) -> wiring.Signature:
    protocol = PROTOCOLS[spec.bus]
    settings = [name for name in settings_of(spec) if name != "image_address"]
    members = {
        protocol.master_name: Out(protocol.master(spec.word_bytes)),
        **dict.fromkeys(("run", "halt"), In(1)),
        **dict.fromkeys(("moving", "quiet", "read_failed", "write_failed"), Out(1)),
        **dict.fromkeys(settings, In(ADDRESS_BITS)),
        **{port.prefix: Out(port_of(port)) for port in spec.inputs},
        **{port.prefix: In(port_of(port)) for port in spec.outputs},
    }
    if spec.engine:
        members["image_axi"] = In(wiring.Signature(AXI_READ))
    if spec.image_bytes:
        image = wiring.Signature({"tdata": Out(8), "tvalid": Out(1), "tready": In(1)})
        members |= {"fetch": In(1), "image_address": In(ADDRESS_BITS), "s_image": Out(image)}
    return wiring.Signature(members)
