"""Takes the image apart, one record ahead of the instruction that runs."""

from functools import lru_cache

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import stream
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.buffer import WritePort, loaded_port_of
from hwgen.gateware.engine.decoder import decoding_port
from hwgen.gateware.engine.spec import (
    LONGEST_SCALE_RUN,
    TABLE_ENTRY_BITS,
    TABLE_INDEX_BITS,
    WORD_BITS,
    Action,
    EngineSpec,
)
from hwgen.gateware.engine.vector import DataPort, data_port_of
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import delayed, named, register


@lru_cache(maxsize=64)
def handover_cycles(spec: EngineSpec) -> int:
    """Those in which a narrow engine neither computes nor loads, before each instruction."""
    return spec.narrow * (spec.words_of(spec.instruction.size) + 1)


def rests(spec: EngineSpec) -> bool:
    """Whether the loader takes a word only in every other cycle."""
    return spec.narrow and not spec.quick_loading


def loading_cycles(spec: EngineSpec) -> int:
    """For 64 bits of the image."""
    return WORD_BITS // spec.word_bits * (1 + rests(spec))


class Loader(Component):
    """Write a record's constants and weights into their buffers, check the record, and then
    offer its instruction. Tables and the vector unit's data wait until `idle`. Weights fill their
    buffer from either end in turn, and wait until `idle` where they meet those that are in use.

    Takes a word per cycle or in every other. After a wrong check word it raises `error`
    and stops until a reset, so nothing is computed from a damaged image or another engine's.
    """

    image: stream.Interface  # in: the image's words, over and over
    idle: Signal  # in: no instruction is running
    instructions: stream.Interface  # out: the payload holds from being taken until `idle`
    bank: Signal  # out: the half, or the end, that is being filled
    weights: WritePort  # out
    constants: WritePort  # out
    tables: WritePort  # out, if there are tables
    data: DataPort  # out, if there is a vector unit
    error: Signal  # out

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        tables = {"tables": Out(loaded_port_of(spec, TABLE_INDEX_BITS, 2 * TABLE_ENTRY_BITS))}
        super().__init__(
            {
                "image": In(stream.Signature(spec.word_bits)),
                "instructions": Out(stream.Signature(spec.instruction)),
                "idle": In(1),
                "bank": Out(1),
                "weights": Out(loaded_port_of(spec, spec.row_bits, spec.row.size)),
                "constants": Out(loaded_port_of(spec, spec.beat_bits + 1, spec.constants.size)),
                **(tables if spec.lookup else {}),
                **({"data": Out(data_port_of(spec))} if spec.vector else {}),
                "error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        wants = Signal()
        replays, rewinds = Signal(name="replays"), Signal(name="rewinds")
        present = Signal()
        takes = named(m, wants & ~replays, "takes") if spec.turn_bits else wants
        m.d.comb += self.image.ready.eq(~present if rests(spec) else ~present | takes)
        word = register(m, self.image.payload, "word", enable=self.image.ready)
        m.d.sync += present.eq(Mux(self.image.ready, self.image.valid, ~takes))
        if spec.turn_bits:
            word, present = self._replayed(m, word, present, wants, replays, rewinds)
        checksum = Signal(spec.checksum_bits, init=spec.identity)
        quarter = Signal(range(max(2, WORD_BITS // spec.word_bits)))
        aligned = quarter.all() if spec.narrow else Const(1)
        with m.If(present & wants):
            m.d.sync += checksum.eq(checksum.rotate_left(spec.checksum_rotation) + word)
            m.d.sync += quarter.eq(quarter + 1)

        ports = [self.weights, self.constants, *([self.tables] if spec.lookup else [])]
        instruction_words, row_words = map(spec.words_of, (spec.instruction.size, spec.row.size))
        entry_words = max(spec.words_of(len(port.data)) for port in ports)
        word_values = WORD_BITS // spec.value_bits
        place = Signal(range(max(entry_words, instruction_words, word_values) + 1))
        longest = TABLE_INDEX_BITS * spec.lookup, spec.count_bits * bool(spec.vector)
        entry = Signal(max(spec.row_bits, spec.beat_bits, *longest))
        gathered = self._gathered(m, word, place, entry_words)
        written, row = (
            delayed(m, value, 1 + spec.banked, name)
            for name, value in (("written", entry), ("row", Mux(self.bank, ~entry, entry)))
        )
        reads_shifts, is_coded = Signal(name="reads_shifts"), Signal(name="is_coded")
        if spec.code:
            ports[0] = decoding_port(m, spec, self.weights, word, place, reads_shifts, is_coded)
        weights = ports[0]
        ended = {port: Signal(name="entry_ended") if spec.banked else port.enable for port in ports}
        for port in ports:
            m.d.sync += ended[port].eq(0)
            if spec.banked:
                m.d.sync += port.enable.eq(ended[port])
            m.d.comb += port.data.eq(gathered)
        m.d.comb += [
            weights.address.eq(row),
            self.constants.address.eq(Cat(written[: spec.beat_bits], self.bank)),
        ]
        if spec.lookup:
            m.d.comb += self.tables.address.eq(written)
        reading, copying = Signal(name="reading"), Signal(name="copying")
        instruction = self._instruction(m, word, place, reading, copying)
        last_row = register(m, instruction.rows - 1, "last_row", shape=len(entry))
        is_wide = register(m, instruction.action == Action.CONVOLVE, "is_wide")
        coded_words, shift_words = spec.coded_words
        run = Signal(range(LONGEST_SCALE_RUN), name="run")
        if spec.code:
            m.d.sync += is_coded.eq(instruction.coded)
        has_payload = instruction.rows != 0
        free_rows = Signal(spec.row_bits + 1)  # less 1, so the top bit means none
        checked = "HAND_OVER" if spec.narrow else "OFFER"

        def fill(
            port: WritePort | None, last_place: ValueLike, last_entry: ValueLike, then: str
        ) -> None:
            m.d.comb += wants.eq(1)
            with m.If(present):
                m.d.sync += place.eq(place + 1)
                if port and spec.narrow:
                    m.d.sync += port.enable.eq(Cat(place == n for n in range(len(port.enable))))
                with m.If(place == last_place):
                    m.d.sync += [place.eq(0), entry.eq(entry + 1)]
                    if port and not spec.narrow:
                        m.d.sync += ended[port].eq(1)
                    with m.If(entry == last_entry):
                        m.d.sync += entry.eq(0)
                        m.next = then

        def passes_check() -> Value:
            """In the cycle of the last check word, unless that is wrong."""
            wrong = present & (word != checksum[: spec.word_bits])
            m.d.comb += wants.eq(1)
            with m.If(wrong):
                m.d.sync += self.error.eq(1)
            if not spec.narrow:
                return present
            last = present & aligned & (place != 0)
            with m.If(present):
                m.d.sync += place.eq(~last)
            return last

        with m.FSM(name="part"):
            with m.State("LENGTH"):
                m.d.comb += wants.eq(1)
                with m.If(present & aligned):
                    m.next = "INSTRUCTION"
            with m.State("INSTRUCTION"):
                m.d.comb += [wants.eq(1), reading.eq(present)]
                with m.If(present):
                    m.d.sync += place.eq(place + 1)
                    with m.If(place == instruction_words - 1):
                        m.d.sync += place.eq(0)
                        m.next = "FIRST_CHECK"
            with m.State("FIRST_CHECK"), m.If(passes_check()):
                with m.If(~has_payload):
                    m.next = checked
                    if spec.vector:
                        with m.If(instruction.action == Action.VECTOR):
                            m.next = "REWIND"
                if spec.lookup:
                    with m.Elif(instruction.has_tables):
                        m.next = "WAIT"
                with m.Else():
                    m.next = "CONSTANTS"
            if spec.lookup:
                with m.State("WAIT"), m.If(self.idle):
                    m.next = "TABLES"
                with m.State("TABLES"):
                    last_word = spec.words_of(len(self.tables.data)) - 1
                    fill(self.tables, last_word, (1 << TABLE_INDEX_BITS) - 1, "CONSTANTS")
            if spec.vector:
                per_word = spec.word_bits // spec.value_bits
                part = place[: (per_word - 1).bit_length()]
                m.d.sync += [self.data.value.eq(word.word_select(part, spec.value_bits))]
                m.d.sync += self.data.valid.eq(0)
                m.d.comb += [
                    self.data.space.eq(instruction.fill),
                    self.data.first.eq(instruction.target),
                ]
                with m.State("REWIND"), m.If(self.idle):
                    m.d.comb += self.data.rewinds.eq(1)
                    m.next = "DATA"
                with m.State("DATA"):
                    last_word = instruction.walk.channel_count[: spec.count_bits]
                    fill(None, word_values - 1, last_word, "SECOND_CHECK")
                    m.d.comb += wants.eq(part.all())
                    m.d.sync += self.data.valid.eq(present)
            with m.State("CONSTANTS"):
                last_word = spec.words_of(spec.constants.size) - 1
                fill(self.constants, last_word, spec.beats - 1, "WEIGHTS")
                ends = present & (place == last_word) & (entry == spec.beats - 1)
                if shift_words:
                    with m.If(ends & is_coded):
                        m.next = "SHIFTS"
                if spec.weighs:
                    with m.If(ends & instruction.borrows):
                        m.next = "SECOND_CHECK"
            with m.State("WEIGHTS"), m.If(self.idle | ~free_rows[-1]):
                last_place = Mux(is_wide, row_words - 1, spec.short_row_words - 1)
                if spec.code:
                    last_place = Mux(is_coded, coded_words - 1, last_place)
                fill(weights, last_place, last_row, "SECOND_CHECK")
                with m.If(present & (place == last_place)):
                    m.d.sync += free_rows.eq(free_rows - 1)
                    if shift_words:
                        m.d.sync += run.eq(run - 1)
                        with m.If(is_coded & (run == 0) & (entry != last_row)):
                            m.next = "SHIFTS"
            if shift_words:
                with m.State("SHIFTS"):
                    m.d.comb += [wants.eq(1), reads_shifts.eq(present)]
                    m.d.sync += run.eq(instruction.scale_run)
                    with m.If(present):
                        m.d.sync += place.eq(place + 1)
                        with m.If(place == shift_words - 1):
                            m.d.sync += place.eq(0)
                            m.next = "WEIGHTS"
            with m.State("SECOND_CHECK"), m.If(passes_check()):
                m.next = checked
            if spec.narrow:
                with m.State("HAND_OVER"), m.If(self.idle):
                    m.d.comb += copying.eq(1)
                    m.d.sync += place.eq(place + 1)
                    with m.If(place == instruction_words - 1):
                        m.d.sync += place.eq(0)
                        m.next = "SETTLE"
                with m.State("SETTLE"):
                    m.next = "OFFER"
            with m.State("OFFER"), m.If(~self.error):
                m.d.comb += self.instructions.valid.eq(1)
                with m.If(self.instructions.ready):
                    m.d.sync += self.bank.eq(~self.bank)
                    m.d.sync += free_rows.eq((1 << spec.row_bits) - 1 - instruction.rows)
                    m.next = "INSTRUCTION"
                    if spec.turn_bits:
                        with m.If(instruction.bounds_body):
                            turn = Signal(spec.turn_bits)
                            again = named(m, turn != instruction.repeats, "again")
                            m.d.sync += [turn.eq(Mux(again, turn + 1, 0)), replays.eq(again)]
                            m.d.sync += checksum.eq(spec.identity)
                            m.d.comb += rewinds.eq(1)
                    with m.If(instruction.ends_image):
                        m.d.sync += checksum.eq(spec.identity)
                        m.next = "LENGTH"
        with m.If(self.error):
            m.d.comb += wants.eq(0)
        return m

    def _replayed(
        self, m: Module, word: Value, present: Value, wants: Value, replays: Value, rewinds: Value
    ) -> tuple[Signal, Signal]:
        """`word` and `present`, or while it `replays`, those of the words that it took between
        the last two times that it `rewinds`. The image's next word waits meanwhile."""
        spec = self._spec
        words = spec.body_words * WORD_BITS // spec.word_bits
        m.submodules.body = body = buffer_memory(width=len(word), words=words, style="block")
        write, read = body.write_port(), body.read_port()
        address = Signal(range(words), reset_less=True)
        recalled = Signal()
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(word),
            write.en.eq(present & wants & ~replays),
            read.addr.eq(address),
            read.en.eq(replays & (~recalled if rests(spec) else ~recalled | wants)),
        ]
        m.d.sync += recalled.eq(~rewinds & (read.en | (recalled & ~wants)))
        m.d.sync += address.eq(Mux(rewinds, 0, address + (write.en | read.en)))
        word = named(m, Mux(replays, read.data, word), "given")
        return word, named(m, Mux(replays, recalled, present), "is_given")

    def _gathered(self, m: Module, word: Value, place: Value, words: int) -> Value:
        """An entry of a buffer, in the cycle after its last word. The first word clears the rest,
        as a short row needs. A narrow engine's buffers take each word by itself."""
        if self._spec.narrow:
            return (word if rests(self._spec) else register(m, word, "passing")).replicate(words)
        parts = [Signal.like(word, name=f"gathered{n}") for n in range(words)]
        # In an engine that spans the chip, the way there takes a cycle of its own.
        word = delayed(m, word, self._spec.banked, "spread")
        takes = [delayed(m, place == n, self._spec.banked, f"takes{n}") for n in range(words)]
        for index, part in enumerate(parts):
            with m.If(takes[index]):
                m.d.sync += part.eq(word)
            if self._spec.paired and index:
                with m.Elif(takes[0]):
                    m.d.sync += part.eq(0)
        return Cat(parts)

    def _instruction(
        self, m: Module, word: Value, place: Value, reading: Value, copying: Value
    ) -> View:
        """The one that is being loaded. In a narrow engine it waits in a memory, and the registers
        of the fields that loading does not read are left out."""
        spec = self._spec
        count = spec.words_of(spec.instruction.size)
        parts = [
            register(m, word, f"coming{n}", enable=reading & (place == n)) for n in range(count)
        ]
        coming = spec.instruction(Cat(parts)[: spec.instruction.size])
        if not spec.narrow:
            taken = self.instructions.valid & self.instructions.ready
            m.d.comb += self.instructions.payload.eq(register(m, coming, "running", enable=taken))
            return coming
        m.submodules.waiting = waiting = buffer_memory(width=len(word), words=count, style="block")
        write, read = waiting.write_port(), waiting.read_port()
        running = Signal(count * len(word), reset_less=True)
        m.d.comb += [
            write.en.eq(reading),
            write.addr.eq(place),
            write.data.eq(word),
            read.addr.eq(place),
            self.instructions.payload.eq(running),
        ]
        with m.If(register(m, copying, "arriving")):
            m.d.sync += running.eq(Cat(running[len(word) :], read.data))
        return coming
