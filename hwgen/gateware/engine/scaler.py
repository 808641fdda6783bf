"""A rescale whose constants, shift and rounding rule all arrive at run time.

A stage's `Rescale` has one shift for all channels, which the weights decide. An engine cannot, so
it shares the products and their passes, and rounds in its own way.
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out

from hwgen.gateware.adder_tree import Term, adder_tree, plus, tree_levels
from hwgen.gateware.component import Component
from hwgen.gateware.engine.spec import POINT, EngineSpec, Rule
from hwgen.gateware.minifloat import ENCODING_CYCLES
from hwgen.gateware.products import BlockProduct, ExactDigits
from hwgen.gateware.registers import delayed, named, pulse_chain, register
from hwgen.gateware.rescale import kept_for, sum_of_passes

_STEPS_PER_CYCLE = 2
"""Of the shifter, each of which takes one bit of the distance."""


class _Scaled(NamedTuple):
    """A product from one bit below its point, less any `carry`, and whether it has lower bits.

    With a carry, -1 can stand for 0, which rounds to 0 whichever way it is nudged.
    """

    upper: Value
    carry: Value | None
    has_low: Value


def scaler_product(spec: EngineSpec) -> BlockProduct | ExactDigits:
    """Of a sum and the piece of a multiplier that one pass takes."""
    if spec.scaler_blocks:
        operands = signed(spec.sum_bits), signed(spec.piece_bits)
        return BlockProduct(*operands, spec.dsp_bits, registered=True)
    return ExactDigits(signed(spec.sum_bits), spec.piece_bits // 2)


def scaler_latency(spec: EngineSpec) -> int:
    encoding = ENCODING_CYCLES + 1 if spec.minifloat else 0
    return _product_latency(spec) + 1 + _shifter_latency(spec) + 2 + encoding


def _first_pass(spec: EngineSpec) -> int:
    product = scaler_product(spec)
    return spec.passes + product.latency + tree_levels(len(product.outline()))


def _product_latency(spec: EngineSpec) -> int:
    return _first_pass(spec) + spec.passes


def _shifter_latency(spec: EngineSpec) -> int:
    return -(-spec.shift_bits // _STEPS_PER_CYCLE)


class Scaler(Component):
    """Add a channel's bias to a sum, multiply, shift and round, add the zero point and clamp.

    The channel's `constants` come in `passes` parts, one per cycle from `start` on, and `total`
    comes with the last. `clamp` must hold until the result is out, `latency` after `start`.
    """

    start: Signal  # in
    constants: View  # in
    total: Signal  # in
    clamp: View  # in
    result: Signal  # out
    done: Signal  # out: `result` is that of a `start`

    def __init__(self, spec: EngineSpec) -> None:
        self._spec = spec
        super().__init__(
            {
                "start": In(1),
                "constants": In(spec.part),
                "total": In(signed(spec.sum_bits)),
                "clamp": In(spec.clamp),
                "result": Out(spec.value),
                "done": Out(1),
            }
        )

    @property
    def latency(self) -> int:
        return scaler_latency(self._spec)

    def elaborate(self, platform: object) -> Module:
        m, spec, passes = Module(), self._spec, self._spec.passes
        due = pulse_chain(m, self.start, self.latency, "due")
        m.d.comb += self.done.eq(due[-1])
        shares = [self.constants.share]
        for age in range(1, passes):
            shares.insert(0, register(m, shares[0], f"share_{age}"))
        channel = named(m, Cat(shares), "channel", spec.channel)

        product, whole = scaler_product(spec), due[passes - 1 :]
        biased = named(m, self.total + channel.bias, "sum", self.total.shape())
        biased = kept_for(m, biased, 1, whole, passes, "biased")
        piece = delayed(m, self.constants.piece, passes, "piece")
        terms = sorted(product.terms(m, biased, piece, "product"), key=lambda term: term.shift)
        scaled = self._scaled(m, adder_tree(m, terms, "addend"), due[_first_pass(spec)])
        wait = _product_latency(spec) - passes + 1
        rule = kept_for(m, channel.rule, wait, whole, passes, "rule")
        shift = kept_for(m, channel.shift, wait + 1, whole, passes, "shift")
        halves, up = self._rounded(m, scaled, rule, shift)

        level = register(m, halves.shift_right(1) + self.clamp.zero_point + up, "level")
        low, high = self.clamp.low, self.clamp.high
        clamped = Mux(level < low, low, Mux(level > high, high, level))
        result = Mux(self.clamp.wraps, level, clamped) if spec.wraps else clamped
        if encoding := spec.encoding:
            fine = register(m, result, "fine", shape=spec.level)
            plain = delayed(m, fine[: spec.value_bits], ENCODING_CYCLES, "plain")
            result = Mux(self.clamp.encodes, encoding.encoded(m, fine, "minifloat"), plain)
        m.d.sync += self.result.eq(result)
        return m

    def _scaled(self, m: Module, addend: Term, first: Value) -> _Scaled:
        spec, point = self._spec, POINT - 1
        if spec.passes > 1:
            whole = sum_of_passes(
                m,
                addend,
                Const(0, signed(1)),
                first=first,
                passes=spec.passes,
                pass_bits=spec.piece_bits,
                shape=signed(spec.sum_bits + spec.piece_bits + 1),
                name="product",
            )
            return _Scaled(whole.shift_right(point), None, whole[:point].any())
        upper, low = register(m, addend.value.shift_right(point), "upper"), addend.value[:point]
        if addend.carry is None:
            return _Scaled(upper, None, register(m, low.any(), "has_low"))
        # An adder for the last carry would be the longest of all.
        has_low = register(m, Mux(addend.carry, ~low.all(), low.any()), "has_low")
        return _Scaled(upper, register(m, addend.carry & low.all(), "overflows"), has_low)

    def _rounded(
        self, m: Module, scaled: _Scaled, rule: Value, shift: Value
    ) -> tuple[Value, Value]:
        """The shifted product with one bit below the point, and whether to round it up.

        `shift` comes a cycle after the others. Whatever passes `kept` bits is clamped in any case.
        """
        spec, negative = self._spec, scaled.upper[-1]
        kept, latency = spec.level.width + 4, 1 + _shifter_latency(spec)
        # After this nudge, to round twice is to round half up.
        nudge = Mux(rule == Rule.TWICE, Mux(negative, -1, 1), 0)
        nudged = plus(scaled.upper, nudge, scaled.carry)
        value: Value = register(m, nudged, "nudged", shape=signed(spec.scaled_bits))
        inexact: Value = register(m, scaled.has_low, "inexact")
        beyond: Value = Const(0)
        for count, bit in enumerate(reversed(range(spec.shift_bits)), 1):
            inexact |= shift[bit] & value[: 1 << bit].any()
            value = named(m, Mux(shift[bit], value.shift_right(1 << bit), value), f"shifted{bit}")
            sign, top = value[-1], kept + (1 << bit) - 2
            if len(dropped := value[:-1][min(top, len(value) - 1) :]):
                beyond |= dropped != sign.replicate(len(dropped))
            value = Cat(value[:-1][:top], sign).as_signed()
            if bit and count % _STEPS_PER_CYCLE == 0:
                value, shift = register(m, value, f"value{bit}"), register(m, shift, f"shift{bit}")
                beyond = register(m, beyond, f"beyond{bit}")
                inexact = register(m, inexact, f"inexact{bit}")
        value = named(m, value, "near", signed(kept))
        # The two top bits alone put it beyond any clamp.
        far = Cat(value[:-3], Mux(beyond, (~value[-1]).replicate(2), value[-3:-1]), value[-1])
        halves = register(m, far.as_signed(), "halves")
        exact = register(m, ~inexact, "exact")
        return halves, halves[0] & self._goes_up(m, rule, halves, exact, latency)

    def _goes_up(self, m: Module, rule: Value, halves: Value, exact: Value, wait: int) -> Value:
        down = delayed(m, rule == Rule.FLOOR, wait, "floors")
        down |= exact & halves[-1] & delayed(m, rule == Rule.HALF_AWAY, wait, "goes_away")
        if self._spec.ties:
            down |= exact & ~halves[1] & delayed(m, rule == Rule.HALF_EVEN, wait, "goes_to_even")
        return ~down
