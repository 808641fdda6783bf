"""The engine as a whole."""

from functools import lru_cache

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import stream, wiring
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.axis import axis_of
from hwgen.gateware.component import Component
from hwgen.gateware.engine.array import WindowSums, array_latency, operand_delay
from hwgen.gateware.engine.buffer import BankedBuffer, Buffer, LoadedBuffer
from hwgen.gateware.engine.finisher import Finisher, finisher_latency
from hwgen.gateware.engine.loader import Loader
from hwgen.gateware.engine.mover import Mover
from hwgen.gateware.engine.ports import Inlet, Outlet
from hwgen.gateware.engine.readers import ADDRESS_BITS, AXI_READ, AxiRead, AxiReader, RomReader
from hwgen.gateware.engine.spec import TRANSFER, WORD_BITS, Action, EngineSpec
from hwgen.gateware.engine.vector import VectorUnit
from hwgen.gateware.engine.vector_spec import Space
from hwgen.gateware.engine.walker import Walker
from hwgen.gateware.engine.weigher import Weigher
from hwgen.gateware.loops import wrapping_counter
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.rom import RomPort


@lru_cache(maxsize=256)
def overhead(spec: EngineSpec, action: Action) -> int:
    """The cycles from taking one instruction to taking the next, besides its steps and pauses."""
    sending = 3 if spec.narrow else 5 + spec.word_delay
    own = {Action.RECEIVE: 3, Action.SEND: sending, Action.VECTOR: 2}
    own[Action.WEIGH] = 3 + spec.word_delay
    return own.get(action, 2 + array_latency(spec) + finisher_latency(spec))


@lru_cache(maxsize=64)
def writing_delay(spec: EngineSpec) -> int:
    """From a window's last step to the step that has to wait, if activations have a single port."""
    return array_latency(spec) + finisher_latency(spec) - 1


def _activations(spec: EngineSpec) -> Buffer:
    size = {"width": spec.word.size, "words": spec.activation_words, "parts": spec.lanes}
    if spec.banked:
        return BankedBuffer(**size)
    return Buffer(**size, lean=spec.narrow, single_port=spec.single_port)


def _after(m: Module, pulse: Value, cycles: int) -> Value:
    """`pulse` so many cycles later, if no other comes meanwhile."""
    left = Signal(range(-1, cycles), init=-1, name="draining")
    began = pulse_chain(m, pulse, 1, "drains")[-1]
    m.d.sync += left.eq(Mux(began, cycles - 3, left - ~left[-1]))
    return pulse_chain(m, left == 0, 1, "drained")[-1]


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

    An instruction receives a tensor on one of `i0`, `i1`..., sends one on `o0`, `o1`..., computes
    `lanes` channels of a layer at all positions, or serves the vector unit. Meanwhile the next one
    is loaded.

    The image lies in a memory of `rom_words`, or comes on `stored` in words of `store_bits`. If
    both are 0, it lies at `image_address` behind AXI4.
    """

    image_address: Signal  # in
    axi: AxiRead  # out
    stored: stream.Interface  # in: the image from its start after a reset, over and over
    image_error: Signal  # out: the image is unreadable, damaged, or for another engine
    errors: Signal  # out: a bit for each input, high after a beat with a wrong mark
    clear_state: Signal  # in: the next frame to begin is the first of a new stream

    def __init__(
        self,
        *,
        spec: EngineSpec,
        rom_words: int,
        store_bits: int = 0,
    ) -> None:
        self._store_bits = store_bits
        self._spec, self._rom_words = spec, rom_words
        members = {
            "errors": Out(len(spec.inlets)),
            **({"clear_state": In(1)} if spec.state else {}),
        }
        for side, flow, ports in ("i", In, spec.inlets), ("o", Out, spec.outlets):
            for number, port in enumerate(ports):
                beat = axis_of(port.lanes * port.lane_bits, port.framing)
                members[f"{side}{number}"] = flow(beat)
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
        m.submodules.activations = activations = _activations(spec)
        self._read_image(m, loader)
        wiring.connect(m, loader.constants, finisher.constants)

        busy = Signal()
        start = Signal()
        retires = Signal()
        takes = loader.instructions.valid & ~busy
        instruction = loader.instructions.payload
        bank = register(m, loader.bank, "bank", enable=takes)
        computes = register(m, instruction.rows != 0, "computes")
        multiplies = walker.stepping & computes
        computed = _after(m, multiplies & walker.ends, array.latency + finisher.latency)
        m.d.comb += loader.instructions.ready.eq(~busy)
        m.d.sync += [start.eq(takes), busy.eq(takes | (busy & ~retires))]

        # A single row of weights serves every step, as a pool needs.
        row = Signal(spec.row_bits)
        one_row = register(m, instruction.rows == 1, "one_row")
        with m.If(multiplies):
            m.d.sync += row.eq(Mux(walker.ends_window | one_row, 0, row + 1))

        # The word that the array writes next, or that the mover is at.
        target = Signal(spec.address_bits, reset_less=True)
        with m.If(start):
            m.d.sync += target.eq(instruction.target)
        with m.Elif(finisher.complete | (walker.stepping & ~computes & mover.ends_word)):
            m.d.sync += target.eq(target + instruction.target_step)

        fresh = self._fresh(m, mover, retires & instruction.ends_image)
        vector = self._vector(m, loader, start, fresh) if spec.vector else None
        weighs, weighed = self._weigh(m, loader, walker, activations, weights)
        walking = Mux(computes | weighs, walker.address[spec.slice_bits :], target)
        # Between instructions, the loader may fill the activations through the vector unit.
        lent = register(m, ~busy | (instruction.action == Action.VECTOR), "lent") if vector else 0
        self._share_activations(m, activations, finisher, mover, vector, lent, walking)
        row_delay = operand_delay(spec) - 2  # the buffer takes 2
        on_map = walker.on_map & ~(fresh & instruction.forgets) if spec.state else walker.on_map
        m.d.comb += [
            retires.eq(computed | weighed | mover.done | (vector.done if vector else 0)),
            loader.idle.eq(~busy),
            walker.walk.eq(instruction.walk),
            walker.start.eq(start & (instruction.action != Action.VECTOR)),
            walker.advance.eq(mover.advance & ~(finisher.completing & spec.single_port)),
            activations.write.address.eq(Mux(finisher.complete, target, activations.address)),
            weights.address.eq(delayed(m, Mux(bank, ~row, row), row_delay, "row")),
            array.action.eq(instruction.action),
            array.fill.eq(instruction.fill),
            array.stepping.eq(multiplies),
            array.part.eq(walker.address),
            array.on_map.eq(on_map),
            array.ends_window.eq(walker.ends_window & ~instruction.continues.any()),
            array.word.eq(activations.data),
            array.row.eq(weights.data),
            finisher.sums.eq(array.sums),
            finisher.finishing.eq(array.finishing),
            finisher.clamp.eq(instruction.clamp),
            finisher.bank.eq(bank),
            mover.action.eq(instruction.action),
            mover.transfer.eq(instruction.fill),
            mover.start.eq(start),
            mover.stepping.eq(walker.stepping),
            mover.ends_window.eq(walker.ends_window),
            mover.ends.eq(walker.ends),
        ]
        if spec.minifloat:
            m.d.comb += array.decodes.eq(instruction.decodes)
        if spec.lookup:
            wiring.connect(m, loader.tables, finisher.tables)
            looks_up = register(m, instruction.action == Action.LOOKUP, "looks_up")
            m.d.comb += finisher.looks_up.eq(looks_up)
        self._connect_ports(m, mover, instruction)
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

    def _fresh(self, m: Module, mover: Mover, ends_frame: Value) -> Value:
        """High from the first value of a stream's first frame until that of the next frame."""
        if not self._spec.state:
            return Const(0)
        between, cleared, fresh = Signal(init=1), Signal(init=1), Signal()
        with m.If(self.clear_state):
            m.d.sync += cleared.eq(1)
        with m.If(between & mover.writes):
            m.d.sync += [between.eq(0), cleared.eq(0), fresh.eq(cleared | self.clear_state)]
        with m.If(ends_frame):
            m.d.sync += between.eq(1)
        return fresh

    def _weigh(
        self, m: Module, loader: Loader, walker: Walker, activations: Buffer, weights: LoadedBuffer
    ) -> tuple[Value, Value]:
        """Whether the instruction turns activations into weights, and when that is done."""
        if not self._spec.weighs:
            wiring.connect(m, loader.weights, weights.write)
            return Const(0), Const(0)
        m.submodules.weigher = weigher = Weigher(self._spec)
        wiring.connect(m, loader.weights, weigher.loaded)
        wiring.connect(m, weigher.weights, weights.write)
        weighs = register(m, loader.instructions.payload.action == Action.WEIGH, "weighs")
        m.d.comb += [
            weigher.stepping.eq(walker.stepping & weighs),
            weigher.on_map.eq(walker.on_map),
            weigher.ends.eq(walker.ends),
            weigher.word.eq(activations.data),
            weigher.bank.eq(loader.bank),
        ]
        return weighs, weigher.done

    def _vector(self, m: Module, loader: Loader, start: Value, fresh: Value) -> VectorUnit:
        instruction = loader.instructions.payload
        m.submodules.vector = vector = VectorUnit(self._spec)
        wiring.connect(m, loader.data, vector.data)
        m.d.comb += [
            vector.start.eq(start & (instruction.action == Action.VECTOR)),
            vector.has_program.eq(instruction.fill[: len(loader.data.space)] == Space.PROGRAM),
            vector.fresh.eq(fresh),
        ]
        return vector

    def _share_activations(
        self,
        m: Module,
        activations: Buffer,
        finisher: Finisher,
        mover: Mover,
        vector: VectorUnit | None,
        lent: ValueLike,
        walking: Value,
    ) -> None:
        """The array writes whole words. The mover and the vector unit read and write one value."""
        spec, lane_bits = self._spec, (self._spec.lanes - 1).bit_length()
        word, lane, value, writes = walking, mover.lane, mover.value, mover.writes
        fetched_lane = mover.fetched_lane
        if vector:
            own_lane, own_word = vector.address[:lane_bits], vector.address[lane_bits:]
            word, lane = Mux(lent, own_word, word), Mux(lent, own_lane, lane)
            value, writes = Mux(lent, vector.value, value), writes | vector.writes
            fetched_lane = Mux(lent, own_lane, fetched_lane)
            m.d.comb += vector.fetched.eq(mover.fetched)
        value, lane = register(m, value, "value"), register(m, lane, "lane")
        writes = pulse_chain(m, writes, 1, "writes")[-1]
        data = Mux(finisher.complete, finisher.word, value.replicate(spec.lanes))
        if spec.single_port:
            data = finisher.word.as_value()
            m.d.comb += [finisher.value.eq(value), finisher.takes_value.eq(writes)]
        fetched_lane = named(m, fetched_lane, "fetched_lane", lane_bits)
        m.d.comb += [
            activations.address.eq(register(m, word, "word", shape=spec.address_bits)),
            activations.write.enable.eq(finisher.complete.replicate(spec.lanes) | (writes << lane)),
            activations.write.data.eq(data),
            mover.fetched.eq(activations.data.word_select(fetched_lane, spec.value_bits)),
        ]

    def _connect_ports(self, m: Module, mover: Mover, instruction: View) -> None:
        spec, transfer = self._spec, TRANSFER(instruction.fill[: TRANSFER.size].as_unsigned())
        for number, port in enumerate(spec.inlets):
            m.submodules[f"inlet{number}"] = inlet = Inlet(port=port, value_bits=spec.value_bits)
            wiring.connect(m, wiring.flipped(getattr(self, f"i{number}")), inlet.axis)
            limb = inlet.limbs.payload
            extension = (limb[-1] & transfer.extends).replicate(spec.value_bits - len(limb))
            m.d.comb += [inlet.ends.eq(mover.i_ends), self.errors[number].eq(inlet.error)]
            with m.If(instruction.port == number if len(spec.inlets) > 1 else 1):
                m.d.comb += [
                    mover.i.payload.eq(Cat(limb, extension)),
                    mover.i.valid.eq(inlet.limbs.valid),
                    inlet.limbs.ready.eq(mover.i.ready),
                ]
        for number, port in enumerate(spec.outlets):
            outlet = Outlet(port=port, value_bits=spec.value_bits)
            m.submodules[f"outlet{number}"] = outlet
            wiring.connect(m, outlet.axis, wiring.flipped(getattr(self, f"o{number}")))
            m.d.comb += [outlet.limbs.payload.eq(mover.o.payload), outlet.ends.eq(mover.o_ends)]
            with m.If(instruction.port == number if len(spec.outlets) > 1 else 1):
                m.d.comb += [
                    outlet.limbs.valid.eq(mover.o.valid),
                    mover.o.ready.eq(outlet.limbs.ready),
                ]
