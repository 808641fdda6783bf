"""Activations as weights, for a product of two tensors."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.component import Component
from hwgen.gateware.engine.buffer import WritePort, loaded_port_of
from hwgen.gateware.engine.spec import EngineSpec
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.registers import delayed, extended, pulse_chain


class Weigher(Component):
    """Write the word of each step into the weights, as those of one input for every lane.

    Steps beside the map give zeros. The writes of the loader, which has none meanwhile, pass.
    """

    stepping: Signal  # in
    on_map: Signal  # in
    ends: Signal  # in
    word: View  # in: that of the step `word_delay` cycles before
    bank: Signal  # in: the end of the buffer to fill
    loaded: WritePort  # in
    weights: WritePort  # out
    done: Signal  # out

    def __init__(self, spec: EngineSpec) -> None:
        self._spec, port = spec, loaded_port_of(spec, spec.row_bits, spec.row.size)
        flags = dict.fromkeys(("stepping", "on_map", "ends", "bank"), In(1))
        ports = {"loaded": In(port), "weights": Out(port)}
        super().__init__({**flags, "word": In(spec.word), **ports, "done": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, spec, loaded = Module(), self._spec, self.loaded
        arrives = pulse_chain(m, self.stepping, spec.word_delay, "arrives")[-1]
        (ends_row,) = nested_loops(m, [spec.fan_in], arrives, "input")
        writes = pulse_chain(m, arrives & ends_row, 1, "writes")[-1]
        gathered, row = Signal(spec.row.size, reset_less=True), Signal(spec.row_bits)
        weights = Cat(extended(m, self.word, signed(spec.weight_bits), "weight"))
        on_map = delayed(m, self.on_map, spec.word_delay, "on_map")
        with m.If(arrives):
            m.d.sync += gathered.eq(Cat(gathered[len(weights) :], Mux(on_map, weights, 0)))
        with m.If(writes):
            m.d.sync += row.eq(Mux(self.done, 0, row + 1))
        m.d.comb += [
            self.done.eq(
                pulse_chain(m, self.stepping & self.ends, spec.word_delay + 1, "ending")[-1]
            ),
            self.weights.enable.eq(loaded.enable | writes.replicate(len(loaded.enable))),
            self.weights.address.eq(Mux(writes, Mux(self.bank, ~row, row), loaded.address)),
            self.weights.data.eq(Mux(writes, gathered, loaded.data)),
        ]
        return m
