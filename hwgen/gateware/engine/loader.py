"""Takes the image apart, one record ahead of the instruction that runs."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.hdl import ValueLike
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.buffer import WritePort, write_port_of
from hwgen.gateware.engine.spec import TABLE_INDEX_BITS, WORD_BITS, Action, EngineSpec, words_of
from hwgen.gateware.registers import register


class Loader(Component):
    """Write a record's constants and weights into their buffers, check the record, and then
    offer its instruction. Tables exist once, so they wait until `idle`. Weights fill their buffer
    from either end in turn, and wait until `idle` where they meet those that are in use.

    Takes one word per cycle. After a wrong check word it raises `error` and stops until a reset,
    so nothing is computed from an image that is damaged or was made for another engine.
    """

    image: stream.Interface  # in: the image's words, over and over
    idle: Signal  # in: no instruction is running
    instructions: stream.Interface  # out
    bank: Signal  # out: the half, or the end, that is being filled
    weights: WritePort  # out
    constants: WritePort  # out
    tables: WritePort  # out, if there are tables
    error: Signal  # out

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        tables = {"tables": Out(write_port_of(TABLE_INDEX_BITS, WORD_BITS))}
        super().__init__(
            {
                "image": In(stream.Signature(WORD_BITS)),
                "instructions": Out(stream.Signature(spec.instruction)),
                "idle": In(1),
                "bank": Out(1),
                "weights": Out(write_port_of(spec.row_bits, spec.row.size)),
                "constants": Out(write_port_of(spec.beat_bits + 1, spec.constants.size)),
                **(tables if spec.lookup else {}),
                "error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        wants = Signal()
        present = Signal()
        m.d.comb += self.image.ready.eq(~present | wants)
        word = register(m, self.image.payload, "word", enable=self.image.ready)
        with m.If(self.image.ready):
            m.d.sync += present.eq(self.image.valid)
        takes = present & wants
        checksum = Signal(WORD_BITS, init=spec.identity)
        with m.If(takes):
            m.d.sync += checksum.eq(checksum.rotate_left(1) + word)

        # An entry of a buffer is gathered from several words, and written in the next cycle.
        instruction_words = spec.instruction_words
        row_words, constant_words = words_of(spec.row.size), spec.constant_words
        gathered = Signal(max(row_words, constant_words) * WORD_BITS, reset_less=True)
        place = Signal(range(max(row_words, constant_words, instruction_words) + 1))
        entry = Signal(max(spec.row_bits, spec.beat_bits, TABLE_INDEX_BITS * spec.lookup) + 1)
        for index in range(len(gathered) // WORD_BITS):
            with m.If(place == index):
                m.d.sync += gathered.word_select(index, WORD_BITS).eq(word)
        written = register(m, entry, "written")
        ports = [self.weights, self.constants, *([self.tables] if spec.lookup else [])]
        for port in ports:
            m.d.sync += port.enable.eq(0)
            m.d.comb += port.data.eq(gathered)
        m.d.comb += [
            self.weights.address.eq(Mux(self.bank, ~written, written)),
            self.constants.address.eq(Cat(written[: spec.beat_bits], self.bank)),
        ]
        if spec.lookup:
            m.d.comb += self.tables.address.eq(written)
        coming = Signal(instruction_words * WORD_BITS, reset_less=True)
        m.d.comb += self.instructions.payload.eq(coming)
        instruction = self.instructions.payload
        last_row = register(m, (instruction.rows - 1)[: len(entry)], "last_row")
        is_wide = register(m, instruction.action == Action.CONVOLVE, "is_wide")
        free_rows = Signal(spec.row_bits + 1)  # less 1, so the top bit means none

        def fill(port: WritePort, last_place: ValueLike, last_entry: ValueLike, then: str) -> None:
            m.d.comb += wants.eq(1)
            with m.If(present):
                m.d.sync += place.eq(place + 1)
                with m.If(place == last_place):
                    m.d.sync += [place.eq(0), entry.eq(entry + 1), port.enable.eq(1)]
                    with m.If(entry == last_entry):
                        m.d.sync += entry.eq(0)
                        m.next = then

        with m.FSM(name="part"):
            with m.State("LENGTH"):
                m.d.comb += wants.eq(1)
                with m.If(present):
                    m.next = "INSTRUCTION"
            with m.State("INSTRUCTION"):
                m.d.comb += wants.eq(1)
                with m.If(present):
                    m.d.sync += [coming.eq(Cat(coming[WORD_BITS:], word)), place.eq(place + 1)]
                    with m.If(place == instruction_words - 1):
                        m.d.sync += place.eq(0)
                        m.next = "FIRST_CHECK"
            with m.State("FIRST_CHECK"):
                m.d.comb += wants.eq(1)
                with m.If(present):
                    with m.If(word != checksum):
                        m.next = "FAILED"
                    with m.Elif(instruction.rows == 0):
                        m.next = "OFFER"
                    if spec.lookup:
                        with m.Elif(instruction.has_tables):
                            m.next = "WAIT"
                    with m.Else():
                        m.next = "CONSTANTS"
            if spec.lookup:
                with m.State("WAIT"), m.If(self.idle):
                    m.next = "TABLES"
                with m.State("TABLES"):
                    fill(self.tables, 0, (1 << TABLE_INDEX_BITS) - 1, "CONSTANTS")
            with m.State("CONSTANTS"):
                fill(self.constants, constant_words - 1, spec.beats - 1, "WEIGHTS")
            with m.State("WEIGHTS"), m.If(self.idle | ~free_rows[-1]):
                last_place = Mux(is_wide, row_words - 1, spec.short_row_words - 1)
                fill(self.weights, last_place, last_row, "SECOND_CHECK")
                with m.If(present & (place == last_place)):
                    m.d.sync += free_rows.eq(free_rows - 1)
            with m.State("SECOND_CHECK"):
                m.d.comb += wants.eq(1)
                with m.If(present & (word != checksum)):
                    m.next = "FAILED"
                with m.Elif(present):
                    m.next = "OFFER"
            with m.State("OFFER"):
                m.d.comb += self.instructions.valid.eq(1)
                with m.If(self.instructions.ready):
                    m.d.sync += self.bank.eq(~self.bank)
                    m.d.sync += free_rows.eq((1 << spec.row_bits) - 1 - instruction.rows)
                    m.next = "INSTRUCTION"
                    with m.If(instruction.ends_image):
                        m.d.sync += checksum.eq(spec.identity)
                        m.next = "LENGTH"
            with m.State("FAILED"):
                m.d.comb += self.error.eq(1)
        return m
