"""The engine's multipliers and accumulators."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.data import ArrayLayout, View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.arrays import MultiplyArray, PairedArray, PlainArray
from hwgen.gateware.arrays.paired import SpreadPairedArray
from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import TABLE_INDEX_BITS, Action, EngineSpec
from hwgen.gateware.minifloat import DECODING_CYCLES
from hwgen.gateware.pool import maximum
from hwgen.gateware.products import BlockProduct
from hwgen.gateware.registers import delayed, named, own_register, pulse_chain, register

WARNING = 2
"""The cycles by which `finishing` comes before the sums."""

_NEIGHBOURS = 4
"""As many lanes as lie close to one register. A larger array has copies of what all lanes read."""


def multiply_array(spec: EngineSpec) -> MultiplyArray:
    """Lanes may take different first values, as long as their other values and weights are 0."""
    product = BlockProduct(spec.operand, signed(spec.weight_bits), spec.dsp_bits, registered=True)
    paired = SpreadPairedArray if spec.banked and spreading(spec) else PairedArray
    return (paired if spec.paired else PlainArray)(product, spec.fan_in, spec.lanes)


def spreading(spec: EngineSpec) -> int:
    """The cycles that values take to reach all lanes."""
    return int(spec.lanes > 2 * _NEIGHBOURS)


def operand_delay(spec: EngineSpec) -> int:
    """The cycles from a step until the multipliers take its values, and its row of weights."""
    return spec.word_delay + _decoding(spec) + 1 + spreading(spec)


def _decoding(spec: EngineSpec) -> int:
    return DECODING_CYCLES if spec.minifloat else 0


def array_latency(spec: EngineSpec) -> int:
    return operand_delay(spec) + multiply_array(spec).latency + 1


def sums_of(spec: EngineSpec) -> ArrayLayout:
    """Wide enough for a full buffer of any weights, or for several if it `splits` sums."""
    bits = multiply_array(spec).outline().times(1 << spec.row_bits).shape.width
    return ArrayLayout(
        signed(spec.sum_bits if spec.splits else min(spec.sum_bits, bits)), spec.lanes
    )


class WindowSums(Component):
    """Multiply activations by a row of weights, and gather each lane's results over a window.

    In a convolution, every lane takes the same slice of the word. Otherwise each lane takes its own
    value. `row` comes `operand_delay` cycles after its step. `sums` hold for one cycle.
    """

    action: Signal  # in
    fill: Signal  # in: the value of the padding
    decodes: Signal  # in, with a minifloat: `word` holds its codes
    stepping: Signal  # in
    part: Signal  # in: which slice of the word the step reads
    on_map: Signal  # in
    ends_window: Signal  # in
    word: View  # in
    row: View  # in
    sums: View  # out
    finishing: Signal  # out: `sums` are whole in 2 cycles

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        super().__init__(
            {
                "action": In(spec.instruction["action"].shape),
                "fill": In(spec.value),
                **({"decodes": In(1)} if spec.minifloat else {}),
                **dict.fromkeys(("stepping", "on_map", "ends_window"), In(1)),
                "part": In(max(1, spec.slice_bits)),
                "word": In(spec.word),
                "row": In(spec.row),
                "sums": Out(sums_of(spec)),
                "finishing": Out(1),
            }
        )

    @property
    def latency(self) -> int:
        return array_latency(self._spec)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        early = self.latency - 1 - spreading(spec)
        valid = pulse_chain(m, self.stepping, early, "valid")[-1]
        closing = pulse_chain(m, self.stepping & self.ends_window, self.latency - 1, "closing")
        m.d.comb += self.finishing.eq(closing[-WARNING])
        fresh = Signal(init=1)
        with m.If(valid):
            m.d.sync += fresh.eq(closing[early])
        largest = register(m, self.action == Action.MAXIMUM, "largest")
        pairs = register(m, self.action == Action.LOOKUP, "pairs")
        controls = self._copies(m, Cat(valid, fresh, largest, pairs), "controls")

        weights = list(self.row)
        factors = [weights[lane :: spec.lanes] for lane in range(spec.lanes)]
        for lane, new in enumerate(multiply_array(spec).sums(m, self._operands(m), factors, "")):
            adds, restarts, compares, joins = controls[lane]
            total = Signal(self.sums[lane].shape(), name=f"lane{lane}_total", reset_less=True)
            # In this form, the choice fits into the adder's own look-up tables.
            updated = Mux(restarts, new, total + new)
            if spec.maximum:
                old, value = (number[: spec.value_bits].as_signed() for number in (total, new))
                updated = Mux(compares & ~restarts, maximum(old, value), updated)
            with m.If(adds):
                m.d.sync += total.eq(updated)
                if spec.lookup:
                    with m.If(joins):
                        both = Cat(new[:TABLE_INDEX_BITS], total[:TABLE_INDEX_BITS])
                        m.d.sync += total[: len(both)].eq(both)
            m.d.comb += self.sums[lane].eq(total)
        return m

    def _copies(self, m: Module, value: Value, name: str) -> list[Value]:
        """For each lane, `value` after the cycles of `spreading`."""
        lanes = self._spec.lanes
        if not spreading(self._spec):
            return [value] * lanes
        copies = [own_register(m, value, f"{name}_copy{n}") for n in range(lanes // _NEIGHBOURS)]
        return [copies[lane // _NEIGHBOURS] for lane in range(lanes)]

    def _numbers(self, m: Module) -> View:
        """The word as the multipliers take it."""
        if not (code := self._spec.value_code):
            return self.word
        decodes = register(m, self.decodes, "decoding")
        plain = delayed(m, self.word, DECODING_CYCLES, "plain")
        numbers = Signal(ArrayLayout(self._spec.operand, self._spec.lanes))
        for lane, value in enumerate(self.word):
            number = code.decoded(m, value, f"lane{lane}")
            m.d.comb += numbers[lane].eq(Mux(decodes, number, plain[lane]))
        return numbers

    def _operands(self, m: Module) -> list[list[Value]]:
        """For each lane, what its multipliers take."""
        spec, word = self._spec, self._numbers(m)
        arrival = spec.word_delay + _decoding(spec)
        on_map = delayed(m, self.on_map, arrival - 1, "on_map")
        part = delayed(m, self.part, arrival, "part") if spec.slice_bits else 0
        layout = ArrayLayout(spec.operand, spec.fan_in)
        chosen = named(m, word.as_value().word_select(part, layout.size), "chosen", layout)
        apart = register(m, self.action != Action.CONVOLVE, "apart") if spec.depthwise else Const(0)
        takes_own = register(m, apart & on_map, "takes_own")
        on_map = register(m, on_map, "inside")
        first, *others = (
            named(m, Mux(on_map, value, self.fill), f"shared{index}")
            for index, value in enumerate(chosen)
        )

        def shared(value: Value, index: int) -> list[Value]:
            return self._copies(m, register(m, value, f"value{index}"), f"value{index}")

        columns = [shared(Mux(apart, 0, value), n) for n, value in enumerate(others, 1)]
        if not spec.depthwise:
            return list(map(list, zip(shared(first, 0), *columns, strict=True)))
        wait = spreading(spec)
        first = delayed(m, first, wait, "first")
        word, choices = delayed(m, word, wait, "word"), self._copies(m, takes_own, "takes_own")
        own = [
            register(m, Mux(choices[lane], word[lane], first), f"lane{lane}_value")
            for lane in range(spec.lanes)
        ]
        return list(map(list, zip(own, *columns, strict=True)))
