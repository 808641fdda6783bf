"""AXI and Wishbone, each as a slave for the registers and a master for the DMA."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hwgen.gateware.bus.spec import ADDRESS_BITS, REGISTER_BITS, WINDOW_BYTES
from hwgen.gateware.engine.readers import AXI_READ
from hwgen.gateware.engine.spec import BURST_WORDS
from hwgen.gateware.registers import named

_WINDOW_BITS = WINDOW_BYTES.bit_length() - 1
_INCREMENTING, _BUFFERED_MEMORY = 1, 0b0011  # AXI's burst type and cache attributes
_MORE_FOLLOW, _END_OF_BURST = 0b010, 0b111  # Wishbone's cycle types
_TENURE_BURSTS = 4


def byte_bits(word_bytes: int) -> int:
    return word_bytes.bit_length() - 1


def bursts_of(word_bytes: int) -> stream.Signature:
    """Requests, each for the words from `word` to `word + more`."""
    word = ADDRESS_BITS - byte_bits(word_bytes)
    return stream.Signature(StructLayout({"word": word, "more": range(BURST_WORDS)}))


def reads_of(word_bytes: int) -> wiring.Signature:
    """The words of each burst `arrive` in order, and cannot wait."""
    back = {"arrives": In(1), "data": In(8 * word_bytes)}
    return wiring.Signature({"bursts": Out(bursts_of(word_bytes)), **back})


def writes_of(word_bytes: int) -> wiring.Signature:
    """A burst is asked for only when all its `words` are at hand."""
    word = StructLayout({"data": 8 * word_bytes, "strobes": word_bytes})
    members = {"bursts": bursts_of(word_bytes), "words": stream.Signature(word)}
    return wiring.Signature({name: Out(member) for name, member in members.items()})


@dataclass(frozen=True)
class Access:
    """A slave's view of the registers, by their numbers."""

    write: Value
    write_index: Value
    write_data: Value
    strobes: Value
    read_index: Value
    read_data: Signal


class Memory:
    """What the DMA asks of a master, and what that answers."""

    def __init__(self, word_bytes: int) -> None:
        self.word_bytes = word_bytes
        self.reads = reads_of(word_bytes).create(path=("reads",))
        self.writes = writes_of(word_bytes).create(path=("writes",))
        self.read_ends = Signal(name="read_ends")  # the word that arrives is its burst's last
        self.read_fails = Signal(name="read_fails")
        self.last_word = Signal(name="last_word")  # the word on offer is its burst's last
        self.written = Signal(name="written")  # a burst has reached the memory
        self.write_fails = Signal(name="write_fails")


@dataclass(frozen=True)
class Protocol:
    """The signatures are as a master sees them. With `duplex`, reads and writes overlap."""

    title: str
    duplex: bool
    slave_name: str
    slave: wiring.Signature
    serve: Callable[[Module, Any], Access]
    master_name: str
    master: Callable[[int], wiring.Signature]
    drive: Callable[[Module, Any, Memory], None]


def _axi_lite() -> wiring.Signature:
    outs = {"awaddr": _WINDOW_BITS, "awvalid": 1, "wdata": REGISTER_BITS, "wstrb": 4, "wvalid": 1}
    outs |= {"bready": 1, "araddr": _WINDOW_BITS, "arvalid": 1, "rready": 1}
    ins = {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1}
    ins |= {"arready": 1, "rdata": REGISTER_BITS, "rresp": 2, "rvalid": 1}
    return _signature(outs, ins)


def _axi(word_bytes: int) -> wiring.Signature:
    request = {name[2:]: member for name, member in AXI_READ.items() if name.startswith("ar")}
    request |= {"cache": Out(4), "prot": Out(3)}
    outs = {"wdata": 8 * word_bytes, "wstrb": word_bytes, "wlast": 1, "wvalid": 1, "bready": 1}
    return wiring.Signature(
        {
            **{side + name: member for side in ("aw", "ar") for name, member in request.items()},
            **AXI_READ,
            "rdata": In(8 * word_bytes),
            **_signature(outs, {"wready": 1, "bid": 1, "bresp": 2, "bvalid": 1}).members,
        }
    )


def _wishbone(word_bytes: int, address_bits: int, *, master: bool) -> wiring.Signature:
    outs = {"cyc": 1, "stb": 1, "we": 1, "adr": address_bits - byte_bits(word_bytes)}
    outs |= {"sel": word_bytes, "dat_w": 8 * word_bytes} | ({"cti": 3, "bte": 2} if master else {})
    return _signature(outs, {"dat_r": 8 * word_bytes, "ack": 1} | ({"err": 1} if master else {}))


def _signature(outs: dict[str, int], ins: dict[str, int]) -> wiring.Signature:
    members = {name: Out(bits) for name, bits in outs.items()}
    return wiring.Signature(members | {name: In(bits) for name, bits in ins.items()})


def _serve_axi(m: Module, bus: Any) -> Access:
    read_data = Signal(REGISTER_BITS)
    m.d.comb += [bus.wready.eq(bus.awready), bus.arready.eq(~bus.rvalid)]
    m.d.comb += [bus.bresp.eq(0), bus.rresp.eq(0)]
    m.d.sync += [
        bus.awready.eq(bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid),
        bus.bvalid.eq(bus.awready | (bus.bvalid & ~bus.bready)),
        bus.rvalid.eq(Mux(bus.rvalid, ~bus.rready, bus.arvalid)),
    ]
    with m.If(bus.arready):
        m.d.sync += bus.rdata.eq(read_data)
    return Access(bus.awready, bus.awaddr[2:], bus.wdata, bus.wstrb, bus.araddr[2:], read_data)


def _serve_wishbone(m: Module, bus: Any) -> Access:
    read_data, answers = Signal(REGISTER_BITS), Signal()
    asked = named(m, bus.cyc & bus.stb, "asked")
    m.d.sync += [answers.eq(asked & ~answers), bus.dat_r.eq(read_data)]
    m.d.comb += bus.ack.eq(asked & answers)
    return Access(asked & bus.we & ~answers, bus.adr, bus.dat_w, bus.sel, bus.adr, read_data)


def _drive_axi(m: Module, bus: Any, memory: Memory) -> None:
    low, reads, words = byte_bits(memory.word_bytes), memory.reads, memory.writes.words
    for side, bursts in ("ar", reads.bursts), ("aw", memory.writes.bursts):
        fields = {
            "id": 0,
            "addr": Cat(Const(0, low), bursts.payload.word),
            "len": bursts.payload.more,
            "size": low,
            "burst": _INCREMENTING,
            "cache": _BUFFERED_MEMORY,
            "prot": 0,
            "valid": bursts.valid,
        }
        m.d.comb += [getattr(bus, side + name).eq(value) for name, value in fields.items()]
        m.d.comb += bursts.ready.eq(getattr(bus, f"{side}ready"))
    m.d.comb += [
        bus.rready.eq(1),
        bus.bready.eq(1),
        bus.wdata.eq(words.payload.data),
        bus.wstrb.eq(words.payload.strobes),
        bus.wlast.eq(memory.last_word),
        bus.wvalid.eq(words.valid),
        words.ready.eq(bus.wready),
    ]
    m.d.sync += [
        reads.arrives.eq(bus.rvalid),
        reads.data.eq(bus.rdata),
        memory.read_ends.eq(bus.rlast),
        memory.read_fails.eq(bus.rvalid & (bus.rresp.any() | bus.rid)),
        memory.written.eq(bus.bvalid),
        memory.write_fails.eq(bus.bvalid & (bus.bresp.any() | bus.bid)),
    ]


def _drive_wishbone(m: Module, bus: Any, memory: Memory) -> None:
    """After a few bursts in a row, `cyc` falls for a cycle, so that other masters get a turn."""
    reads, writes, words = memory.reads, memory.writes, memory.writes.words
    more, tenure = Signal(range(BURST_WORDS)), Signal(range(_TENURE_BURSTS))
    answered = named(m, bus.stb & (bus.ack | bus.err), "answered")
    last = named(m, more == 0, "last")
    free = named(m, ~bus.cyc | (answered & last & ~tenure.all()), "free")
    m.d.comb += [
        bus.stb.eq(bus.cyc & (~bus.we | words.valid)),
        bus.dat_w.eq(words.payload.data),
        bus.sel.eq(words.payload.strobes | (~bus.we).replicate(len(bus.sel))),
        bus.cti.eq(Mux(last, _END_OF_BURST, _MORE_FOLLOW)),
        bus.bte.eq(0),
        words.ready.eq(answered & bus.we),
        writes.bursts.ready.eq(free),
        reads.bursts.ready.eq(free & ~writes.bursts.valid),
    ]
    m.d.sync += [
        reads.arrives.eq(answered & ~bus.we),
        reads.data.eq(bus.dat_r),
        memory.read_ends.eq(last),
        memory.read_fails.eq(answered & ~bus.we & bus.err),
        memory.written.eq(words.ready & last),
        memory.write_fails.eq(words.ready & bus.err),
    ]
    with m.If(answered):
        m.d.sync += [bus.adr.eq(bus.adr + 1), more.eq(more - 1), bus.cyc.eq(~last)]
    with m.If(free & (writes.bursts.valid | reads.bursts.valid)):
        writing = writes.bursts.valid
        m.d.sync += [
            bus.cyc.eq(1),
            bus.we.eq(writing),
            bus.adr.eq(Mux(writing, writes.bursts.payload.word, reads.bursts.payload.word)),
            more.eq(Mux(writing, writes.bursts.payload.more, reads.bursts.payload.more)),
            tenure.eq(Mux(bus.cyc, tenure + 1, 0)),
        ]


PROTOCOLS = {
    "axi": Protocol("AXI", True, "s_axi", _axi_lite(), _serve_axi, "m_axi", _axi, _drive_axi),
    "wishbone": Protocol(
        "Wishbone",
        False,
        "s_wb",
        _wishbone(REGISTER_BITS // 8, _WINDOW_BITS, master=False),
        _serve_wishbone,
        "m_wb",
        lambda word_bytes: _wishbone(word_bytes, ADDRESS_BITS, master=True),
        _drive_wishbone,
    ),
}
