"""The engine's multipliers and accumulators."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.data import ArrayLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.arrays import MultiplyArray, PlainArray
from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import TABLE_INDEX_BITS, Action, EngineSpec
from hwgen.gateware.pool import maximum
from hwgen.gateware.products import BlockProduct
from hwgen.gateware.registers import delayed, named, pulse_chain, register

WORD_DELAY, ROW_DELAY = 3, 4
"""Cycles from a step until its word of activations, and its row of weights, must be there."""


def multiply_array(spec: EngineSpec) -> MultiplyArray:
    """The plain kind, whose lanes can each take other values."""
    product = BlockProduct(spec.value, signed(spec.weight_bits), spec.dsp_bits, registered=True)
    return PlainArray(product, spec.fan_in, spec.lanes)


def array_latency(spec: EngineSpec) -> int:
    return ROW_DELAY + multiply_array(spec).latency + 1


def sums_of(spec: EngineSpec) -> ArrayLayout:
    """Wide enough for a full buffer of any weights."""
    terms = spec.row_bits + (spec.fan_in - 1).bit_length()
    bits = min(spec.sum_bits, spec.value_bits + spec.weight_bits + terms)
    return ArrayLayout(signed(bits), spec.lanes)


class WindowSums(Component):
    """Multiply activations by a row of weights, and gather each lane's results over a window.

    In a convolution, every lane takes the same slice of the word. Otherwise each lane takes its own
    value. `word` comes 3 cycles after its step, and `row` 4. `sums` hold while `finished` is high.
    """

    action: Signal  # in
    fill: Signal  # in: the value of the padding
    stepping: Signal  # in
    part: Signal  # in: which slice of the word the step reads
    on_map: Signal  # in
    ends_window: Signal  # in
    word: View  # in
    row: View  # in
    sums: View  # out
    finished: Signal  # out

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        super().__init__(
            {
                "action": In(spec.instruction["action"].shape),
                "fill": In(spec.value),
                **dict.fromkeys(("stepping", "on_map", "ends_window"), In(1)),
                "part": In(max(1, spec.slice_bits)),
                "word": In(spec.word),
                "row": In(spec.row),
                "sums": Out(sums_of(spec)),
                "finished": Out(1),
            }
        )

    @property
    def latency(self) -> int:
        return array_latency(self._spec)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        valid = pulse_chain(m, self.stepping, self.latency - 1, "valid")[-1]
        closing = pulse_chain(m, self.stepping & self.ends_window, self.latency, "closing")
        m.d.comb += self.finished.eq(closing[-1])
        fresh = Signal(init=1)
        with m.If(valid):
            m.d.sync += fresh.eq(closing[-2])
        largest = register(m, self.action == Action.MAXIMUM, "largest")
        pairs = register(m, self.action == Action.LOOKUP, "pairs")

        weights = list(self.row)
        factors = [weights[lane :: spec.lanes] for lane in range(spec.lanes)]
        for lane, new in enumerate(multiply_array(spec).sums(m, self._operands(m), factors, "")):
            total = Signal(self.sums[lane].shape(), name=f"lane{lane}_total", reset_less=True)
            updated = Mux(fresh, 0, total) + new
            if spec.maximum:
                old, value = (number[: spec.value_bits].as_signed() for number in (total, new))
                updated = Mux(largest & ~fresh, maximum(old, value), updated)
            if spec.lookup:
                both = Cat(new[:TABLE_INDEX_BITS], total[:TABLE_INDEX_BITS])
                updated = Mux(pairs, both, updated)
            with m.If(valid):
                m.d.sync += total.eq(updated)
            m.d.comb += self.sums[lane].eq(total)
        return m

    def _operands(self, m: Module) -> list[list[Value]]:
        """For each lane, what its multipliers take."""
        spec = self._spec
        on_map = delayed(m, self.on_map, WORD_DELAY, "on_map")
        part = delayed(m, self.part, WORD_DELAY, "part") if spec.slice_bits else 0
        layout = ArrayLayout(spec.value, spec.fan_in)
        chosen = named(m, self.word.as_value().word_select(part, layout.size), "chosen", layout)
        shared = [
            named(m, Mux(on_map, value, self.fill), f"shared{index}")
            for index, value in enumerate(chosen)
        ]
        if not spec.depthwise:
            return [[register(m, v, f"value{n}") for n, v in enumerate(shared)]] * spec.lanes
        apart = register(m, self.action != Action.CONVOLVE, "apart")
        others = [register(m, Mux(apart, 0, v), f"value{n}") for n, v in enumerate(shared) if n]
        return [
            [register(m, Mux(apart & on_map, own, shared[0]), f"lane{lane}_value"), *others]
            for lane, own in enumerate(self.word)
        ]
