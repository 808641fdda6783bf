"""From the array's sums to a word of activations."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.array import WARNING, sums_of
from hwgen.gateware.engine.buffer import LoadedBuffer, WritePort, loaded_port_of
from hwgen.gateware.engine.scaler import Scaler, scaler_latency
from hwgen.gateware.engine.spec import TABLE_ENTRY_BITS, TABLE_INDEX_BITS, EngineSpec
from hwgen.gateware.registers import delayed, pulse_chain, register

_LOOKING_UP = 3


def finisher_latency(spec: EngineSpec) -> int:
    """From the array's sums to `complete`."""
    return 1 + _lag(spec) + spec.beats - spec.passes + scaler_latency(spec) + (not spec.single_port)


def _lag(spec: EngineSpec) -> int:
    """What the tables add. A scaler takes its sum in the last pass, so passes hide some of it."""
    return spec.lookup * max(1, _LOOKING_UP + 1 - spec.passes)


class Finisher(Component):
    """Send a word of sums through the tables and the scalers, a few at a time.

    Words must come at least `spec.beats` cycles apart.
    """

    sums: View  # in
    finishing: Signal  # in: take `sums` in 2 cycles
    looks_up: Signal  # in: each sum is two indices into the tables
    clamp: View  # in
    bank: Signal  # in: the half of the constants that is in use
    constants: WritePort  # in
    tables: WritePort  # in: an entry of each of the two, if there are tables
    value: Signal  # in, with a single port: for all of `word`
    takes_value: Signal  # in
    word: View  # out
    completing: Signal  # out: `complete` in the next cycle
    complete: Signal  # out: `word` holds the results; with a single port, in the next cycle

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        entries = loaded_port_of(spec, TABLE_INDEX_BITS, 2 * TABLE_ENTRY_BITS)
        super().__init__(
            {
                "sums": In(sums_of(spec)),
                "finishing": In(1),
                "clamp": In(spec.clamp),
                "bank": In(1),
                "constants": In(loaded_port_of(spec, spec.beat_bits + 1, spec.constants.size)),
                **({"looks_up": In(1), "tables": In(entries)} if spec.lookup else {}),
                **({"value": In(spec.value), "takes_value": In(1)} if spec.single_port else {}),
                "word": Out(spec.word),
                "completing": Out(1),
                "complete": Out(1),
            }
        )

    @property
    def latency(self) -> int:
        return finisher_latency(self._spec)

    def elaborate(self, platform: object) -> Module:
        m, spec, lag = Module(), self._spec, _lag(self._spec)
        due = pulse_chain(m, self.finishing, WARNING + self.latency, "due")
        m.d.comb += [self.completing.eq(due[-2]), self.complete.eq(due[-1])]
        held = self._held(m, due[WARNING])

        beat = Signal(spec.beat_bits, reset_less=True)
        m.d.sync += beat.eq(Mux(due[lag], 0, beat + 1))
        m.submodules.channels = channels = LoadedBuffer(
            spec, width=spec.constants.size, words=2 << spec.beat_bits
        )
        wiring.connect(m, wiring.flipped(self.constants), channels.write)
        m.d.comb += channels.address.eq(Cat(beat, self.bank))
        constants = spec.constants(channels.data)
        # Between words the scalers go on with sums that nobody takes.
        start = delayed(m, beat[: (spec.passes - 1).bit_length()] == 0, 2, "start")

        scalers = [Scaler(spec) for _ in range(spec.scalers)]
        for index, scaler in enumerate(scalers):
            total = held[index]
            if spec.lookup:
                plain = delayed(m, total, lag - 1, f"sum{index}")
                total = Mux(self.looks_up, self._entries(m, total, index), plain)
                total = register(m, total, f"total{index}")
            m.submodules[f"scaler{index}"] = scaler
            m.d.comb += [
                scaler.start.eq(start),
                scaler.total.eq(total),
                scaler.constants.eq(constants[index]),
                scaler.clamp.eq(self.clamp),
            ]
        earlier = self.word.as_value()[spec.scalers * spec.value_bits :]
        with m.If(scalers[0].done if spec.passes > 1 else Const(1)):
            m.d.sync += self.word.eq(Cat(earlier, *(scaler.result for scaler in scalers)))
        if spec.single_port:  # the memory needs a register for its word, and this one will do
            with m.If(self.takes_value):
                m.d.sync += self.word.eq(self.value.replicate(spec.lanes))
        return m

    def _held(self, m: Module, finished: Value) -> View:
        """The sums, of which the next few move to the front after every `passes` cycles."""
        spec = self._spec
        held = Signal(self.sums.shape(), reset_less=True)
        width = spec.scalers * len(held[0])
        turn = Signal(range(max(2, spec.passes)), reset_less=True)
        m.d.sync += turn.eq(turn + 1)
        with m.If(finished):
            m.d.sync += [held.eq(self.sums), turn.eq(0)]
        with m.Elif(turn.all() if spec.passes > 1 else Const(1)):
            m.d.sync += held.as_value()[:-width].eq(held.as_value()[width:])
        return held

    def _entries(self, m: Module, pair: Value, scaler: int) -> Value:
        """The sum of the two entries, 2 cycles later."""
        indices = ArrayLayout(TABLE_INDEX_BITS, 2)(pair[: 2 * TABLE_INDEX_BITS])
        entries, given = [], self.tables
        for side, index in enumerate(indices):
            table = LoadedBuffer(self._spec, width=TABLE_ENTRY_BITS, words=1 << TABLE_INDEX_BITS)
            m.submodules[f"table{scaler}_{side}"] = table
            columns = len(table.write.enable)
            m.d.comb += [
                table.write.enable.eq(given.enable.word_select(side * self._spec.narrow, columns)),
                table.write.address.eq(given.address),
                table.write.data.eq(given.data.word_select(side, TABLE_ENTRY_BITS)),
                table.address.eq(index),
            ]
            entries.append(table.data.as_signed())
        return entries[0] + entries[1]
