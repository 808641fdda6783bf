"""The engine as a whole."""

from functools import lru_cache

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.array import WindowSums, array_latency, spreading
from hwgen.gateware.engine.buffer import Buffer, LoadedBuffer
from hwgen.gateware.engine.finisher import Finisher, finisher_latency
from hwgen.gateware.engine.loader import Loader
from hwgen.gateware.engine.mover import Mover
from hwgen.gateware.engine.readers import ADDRESS_BITS, AXI_READ, AxiRead, AxiReader, RomReader
from hwgen.gateware.engine.spec import WORD_BITS, Action, EngineSpec
from hwgen.gateware.engine.walker import Walker
from hwgen.gateware.loops import wrapping_counter
from hwgen.gateware.registers import delayed, pulse_chain, register
from hwgen.gateware.rom import RomPort

MOVING_OVERHEAD = {Action.RECEIVE: 3, Action.SEND: 8}


def overhead(spec: EngineSpec, action: Action) -> int:
    """The cycles from taking one instruction to taking the next, besides its steps and pauses."""
    return MOVING_OVERHEAD.get(action, 2 + array_latency(spec) + finisher_latency(spec))


@lru_cache(maxsize=64)
def writing_delay(spec: EngineSpec) -> int:
    """From a window's last step to the step that has to wait, if activations have a single port."""
    return array_latency(spec) + finisher_latency(spec) - 1


def _feed(m: Module, words: stream.Interface, image: stream.Interface) -> None:
    """A narrow loader takes each of the `words` in parts."""
    parts = len(words.payload) // len(image.payload)
    part = wrapping_counter(m, parts, image.valid & image.ready, "part") if parts > 1 else 0
    m.d.comb += [
        image.payload.eq(words.payload.word_select(part, len(image.payload))),
        image.valid.eq(words.valid),
        words.ready.eq(image.ready & (part == parts - 1)),
    ]


class Engine(Component):
    """Run the instructions of an image, one after another and over and over.

    An instruction receives a tensor on one of `i0`, `i1`..., sends one on `o0`, `o1`..., or
    computes `lanes` channels of a layer at all positions. Meanwhile the next one is loaded.

    The image lies in a memory of `rom_words`, or comes on `stored` in words of `store_bits`. If
    both are 0, it lies at `image_address` behind AXI4.
    `widths` has the bits of each stream, and `signed` names those with a sign. Activations are
    signed, so values that need the top bit, on the streams in `offset`, have it inverted.
    """

    image_address: Signal  # in
    axi: AxiRead  # out
    stored: stream.Interface  # in: the image from its start after a reset, over and over
    image_error: Signal  # out: the image is unreadable, damaged, or for another engine

    def __init__(
        self,
        *,
        spec: EngineSpec,
        widths: dict[str, int],
        signed: tuple[str, ...],
        offset: tuple[str, ...],
        rom_words: int,
        store_bits: int = 0,
    ) -> None:
        self._store_bits = store_bits
        self._spec, self._rom_words = spec, rom_words
        self._signed, self._offset = signed, offset
        members = {
            name: (In if name.startswith("i") else Out)(stream.Signature(width))
            for name, width in widths.items()
        }
        if rom_words:
            members["image"] = Out(RomPort(words=rom_words, shape=WORD_BITS))
        elif store_bits:
            members["stored"] = In(stream.Signature(store_bits))
        else:
            members |= {"image_address": In(ADDRESS_BITS), "axi": Out(wiring.Signature(AXI_READ))}
        super().__init__({**members, "image_error": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        m.submodules.loader = loader = Loader(spec)
        m.submodules.walker = walker = Walker(spec)
        m.submodules.mover = mover = Mover(spec)
        m.submodules.array = array = WindowSums(spec)
        m.submodules.finisher = finisher = Finisher(spec)
        m.submodules.weights = weights = LoadedBuffer(
            spec, width=spec.row.size, words=1 << spec.row_bits
        )
        m.submodules.activations = activations = Buffer(
            width=spec.word.size,
            words=spec.activation_words,
            lean=spec.narrow,
            single_port=spec.single_port,
        )
        self._read_image(m, loader)
        wiring.connect(m, loader.weights, weights.write)
        wiring.connect(m, loader.constants, finisher.constants)

        busy = Signal()
        start = Signal()
        retires = Signal()
        takes = loader.instructions.valid & ~busy
        instruction = loader.instructions.payload
        bank = register(m, loader.bank, "bank", enable=takes)
        computes = register(m, instruction.rows != 0, "computes")
        multiplies = walker.stepping & computes
        drain = array.latency + finisher.latency
        computed = pulse_chain(m, multiplies & walker.ends, drain, "draining")[-1]
        m.d.comb += [loader.instructions.ready.eq(~busy), retires.eq(computed | mover.done)]
        m.d.sync += [start.eq(takes), busy.eq(takes | (busy & ~retires))]

        # A single row of weights serves every step, as a pool needs.
        row = Signal(spec.row_bits)
        one_row = register(m, instruction.rows == 1, "one_row")
        with m.If(multiplies):
            m.d.sync += row.eq(Mux(walker.ends_window | one_row, 0, row + 1))

        # The word that is written next or, while sending, read.
        target = Signal(spec.address_bits, reset_less=True)
        sending = register(m, instruction.action == Action.SEND, "sending")
        with m.If(start):
            m.d.sync += target.eq(instruction.target)
        with m.Elif(activations.write.enable | (sending & walker.stepping & mover.ends_word)):
            m.d.sync += target.eq(target + instruction.target_step)

        read = Mux(sending, target, walker.address[spec.slice_bits :])
        m.d.comb += [
            loader.idle.eq(~busy),
            walker.walk.eq(instruction.walk),
            walker.start.eq(start),
            walker.advance.eq(mover.advance & ~(finisher.completing & spec.single_port)),
            activations.address.eq(register(m, read, "read")),
            activations.write.enable.eq(finisher.complete | mover.complete),
            activations.write.address.eq(target),
            activations.write.data.eq(Mux(computes, finisher.word, mover.word)),
            weights.address.eq(delayed(m, Mux(bank, ~row, row), 2 + spreading(spec), "row")),
            array.action.eq(instruction.action),
            array.fill.eq(instruction.fill),
            array.stepping.eq(multiplies),
            array.part.eq(walker.address),
            array.on_map.eq(walker.on_map),
            array.ends_window.eq(walker.ends_window),
            array.word.eq(activations.data),
            array.row.eq(weights.data),
            finisher.sums.eq(array.sums),
            finisher.finishing.eq(array.finishing),
            finisher.clamp.eq(instruction.clamp),
            finisher.bank.eq(bank),
            mover.action.eq(instruction.action),
            mover.packs.eq(instruction.packs),
            mover.stepping.eq(walker.stepping),
            mover.ends_window.eq(walker.ends_window),
            mover.ends.eq(walker.ends),
            mover.fetched.eq(activations.data),
        ]
        if spec.lookup:
            wiring.connect(m, loader.tables, finisher.tables)
            looks_up = register(m, instruction.action == Action.LOOKUP, "looks_up")
            m.d.comb += finisher.looks_up.eq(looks_up)
        self._connect_streams(m, mover, instruction)
        return m

    def _read_image(self, m: Module, loader: Loader) -> None:
        if self._rom_words:
            m.submodules.reader = rom = RomReader(words=self._rom_words)
            wiring.connect(m, rom.image, wiring.flipped(self.image))
            _feed(m, rom.o, loader.image)
            m.d.sync += self.image_error.eq(loader.error)
        elif self._store_bits:
            _feed(m, self.stored, loader.image)
            m.d.sync += self.image_error.eq(loader.error)
        else:
            m.submodules.reader = bus = AxiReader()
            wiring.connect(m, bus.axi, wiring.flipped(self.axi))
            _feed(m, bus.o, loader.image)
            m.d.comb += bus.base.eq(self.image_address)
            m.d.sync += self.image_error.eq(loader.error | bus.error)

    def _connect_streams(self, m: Module, mover: Mover, instruction: View) -> None:
        spec = self._spec
        top_bit = 1 << (spec.value_bits - 1)
        for port in range(spec.receivers):
            source = getattr(self, name := f"i{port}")
            value = source.payload.as_signed() if name in self._signed else source.payload
            with m.If(instruction.port == port):
                m.d.comb += [
                    mover.i.payload.eq(value ^ top_bit if name in self._offset else value),
                    mover.i.valid.eq(source.valid),
                    source.ready.eq(mover.i.ready),
                ]
        for port in range(spec.senders):
            sink, value = getattr(self, name := f"o{port}"), mover.o.payload
            m.d.comb += sink.payload.eq(value ^ top_bit if name in self._offset else value)
            with m.If(instruction.port == port):
                m.d.comb += [sink.valid.eq(mover.o.valid), mover.o.ready.eq(sink.ready)]
