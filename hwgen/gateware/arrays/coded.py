"""Weights that are stored as short codes, and decoded beside their multipliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Mux, Shape, Value, signed

from hwgen.gateware.adder_tree import Term, adder_tree, tree_cost, tree_levels
from hwgen.gateware.arrays.array import MultiplyArray, Rows
from hwgen.gateware.arrays.plain import PlainArray
from hwgen.gateware.cost import Cost, adder_cost, shifter_cost
from hwgen.gateware.minifloat import ValueCode
from hwgen.gateware.products import RowProduct
from hwgen.gateware.registers import delayed, named, register
from hwgen.gateware.streams import limits, shape_for


@dataclass(frozen=True)
class WeightCode:
    """From the lowest bit up a mantissa, an exponent and a sign, or else a signed integer.

    A block's scale, of at most `most_scale`, follows those bits. It is a shift to the left, or with
    `factors` a signed factor. No weight lies outside `weight`.
    """

    exponent_bits: int
    mantissa_bits: int
    weight: Shape
    most_scale: int = 0
    factors: bool = False

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def scale_bits(self) -> int:
        return self.most_scale.bit_length() + self.factors

    @property
    def significand(self) -> Shape:
        return signed(self.mantissa_bits + 1 + (self.exponent_bits > 0))

    @property
    def most_shift(self) -> int:
        own = max(0, (1 << self.exponent_bits) - 2)
        return min(own + (0 if self.factors else self.most_scale), self.weight.width - 1)

    @property
    def description(self) -> str:
        if not self.exponent_bits:
            return "as binary numbers"
        return f"as a sign, {self.exponent_bits} exponent and {self.mantissa_bits} mantissa bits"

    @property
    def parting_cost(self) -> Cost:
        adds = self.exponent_bits > 0 and self.scale_bits > 0 and not self.factors
        cells = self.significand.width + self.most_shift.bit_length() * (1 + adds)
        return Cost(cells * (self.exponent_bits > 0))

    @property
    def decoding_cost(self) -> Cost:
        return self.parting_cost + shifter_cost(self.significand.width, self.most_shift)

    def stored(self, elements: np.ndarray) -> np.ndarray:
        if not self.exponent_bits:
            return elements & ((1 << self.bits) - 1)
        sizes = np.abs(elements)
        shifts = np.maximum(np.frexp(sizes)[1] - self.mantissa_bits - 1, 0).astype(np.int64)
        # The leading 1 of a normal number carries into the exponent.
        unsigned = (shifts << self.mantissa_bits) + (sizes >> shifts)
        return unsigned | (elements < 0).astype(np.int64) << self.bits - 1

    def parts(self, m: Module, stored: Value, name: str) -> tuple[Value, Value]:
        """The weight, without any factor, as a significand and a shift."""
        shift = Const(0) if self.factors or not self.scale_bits else stored[self.bits :]
        significand = stored[: self.bits].as_signed()
        if self.exponent_bits:
            exponent = stored[self.mantissa_bits : self.bits - 1]
            size = Cat(stored[: self.mantissa_bits], exponent.any())
            significand = Mux(stored[self.bits - 1], -size, size)
            shift = shift + Mux(exponent.any(), exponent - 1, 0)
        return (
            named(m, significand, f"{name}_significand", self.significand),
            named(m, shift, f"{name}_shift", shape_for(0, self.most_shift)),
        )

    def decoded(self, m: Module, stored: Value, name: str) -> Value:
        significand, shift = self.parts(m, stored, name)
        return named(m, significand << shift, f"{name}_decoded", self.weight)


@dataclass(frozen=True)
class ShiftProduct:
    """The value times a weight's short significand, in logic, and then shifted.

    A power of two needs only the shift. With `values`, the source is a minifloat's significand and
    shift too, so that only the two significands are multiplied.
    """

    source: Shape
    code: WeightCode
    values: ValueCode | None = None

    @property
    def stored_bits(self) -> int:
        return self.code.bits

    @property
    def latency(self) -> int:
        return 2 + (0 if self._is_sign else tree_levels(len(self._rows.outline())))

    @property
    def cost(self) -> Cost:
        code, most = self.code, self._most_shift
        bits = self._digits.width + code.significand.width - self._digits.signed
        waiting = most.bit_length() * (self.latency - 1)
        registers = Cost(flip_flops=bits + waiting + self.outline()[0].shape.width)
        product = adder_cost(bits)
        if not self._is_sign:
            product = self._rows.cost + tree_cost(self._rows.outline())
        if 0 < code.most_shift < most:
            product += adder_cost(most.bit_length())
        return code.parting_cost + product + shifter_cost(bits, most) + registers

    def stored(self, elements: np.ndarray) -> np.ndarray:
        return self.code.stored(elements)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        return np.zeros_like(weights)

    def outline(self) -> list[Term]:
        numbers = self.values.number if self.values else self.source
        corners = [a * b for a in limits(numbers) for b in limits(self.code.weight)]
        return [Term(min(corners), max(corners))]

    def terms(self, m: Module, value: Value, stored: Value, name: str) -> list[Term]:
        significand, shift = self.code.parts(m, stored, name)
        shift = register(m, shift, f"{name}_shift_held")
        own: Value = Const(0)
        if self.values:
            value, own = self.values.split(value)
            own = register(m, own, f"{name}_value_shift")
        if self._is_sign:
            flipped = Mux(significand[1], -value, Mux(significand[0], value, 0))
            small = register(m, flipped, f"{name}_signed", shape=signed(len(value) + 1))
        else:
            value = register(m, value, f"{name}_value_held")
            significand = register(m, significand, f"{name}_significand_held")
            rows = self._rows.terms(m, value, significand, f"{name}_row")
            small = adder_tree(m, rows, f"{name}_rows").shifted()
        if self.values:
            shift = named(m, shift + own, f"{name}_shifts", shape_for(0, self._most_shift))
        shift = delayed(m, shift, self.latency - 2, f"{name}_shift_late")
        (term,) = self.outline()
        product = register(m, small << shift, f"{name}_shifted", shape=term.shape)
        return [Term(term.low, term.high, value=product)]

    @property
    def _is_sign(self) -> bool:
        return not self.code.mantissa_bits

    @property
    def _digits(self) -> Shape:
        return self.values.significand if self.values else self.source

    @property
    def _most_shift(self) -> int:
        return self.code.most_shift + (self.values.most_shift if self.values else 0)

    @property
    def _rows(self) -> RowProduct:
        return RowProduct(self._digits, self.code.significand)


class ShiftArray(PlainArray):
    """A `ShiftProduct` for each weight."""

    product: Any

    @property
    def scale_bits(self) -> int:
        return int(self.product.code.scale_bits)

    @property
    def coding(self) -> str:
        return str(self.product.code.description)


@dataclass(frozen=True)
class DecodingArray(MultiplyArray):
    """Decodes each weight to the binary number that the `inner` array takes."""

    code: WeightCode
    inner: MultiplyArray

    @property
    def inputs(self) -> int:
        return self.inner.inputs

    @property
    def outputs(self) -> int:
        return self.inner.outputs

    @property
    def source(self) -> Shape:
        return self.inner.source

    @property
    def stored_bits(self) -> int:
        return self.code.bits

    @property
    def scale_bits(self) -> int:
        return self.code.scale_bits

    @property
    def latency(self) -> int:
        return self._wait + self.inner.latency

    @property
    def coding(self) -> str:
        return self.code.description

    def cost(self, *, fixed: bool = False) -> Cost:
        decoder = self.code.decoding_cost + Cost(flip_flops=self.code.weight.width)
        if self.code.factors:
            decoder += self._scaling.cost + tree_cost(self._scaling.outline())
        waiting = Cost(flip_flops=self._wait * self.inputs * self.source.width)
        decoders = decoder * (0 if fixed else self.inputs * self.outputs)
        return self.inner.cost(fixed=fixed) + decoders + waiting

    def stored(self, weights: np.ndarray) -> np.ndarray:
        """Takes them without their blocks' scales."""
        return self.code.stored(weights)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        return self.inner.excess(weights)

    def outline(self) -> Term:
        return self.inner.outline()

    def sums(self, m: Module, values: Rows, factors: Rows, name: str) -> list[Value]:
        late = [delayed(m, x, self._wait, f"{name}value{n}_held") for n, x in enumerate(values[0])]
        weights = [
            [self._weight(m, stored, f"{name}weight{output}_{n}") for n, stored in enumerate(row)]
            for output, row in enumerate(factors)
        ]
        return self.inner.sums(m, [late] * self.outputs, weights, name)

    def _weight(self, m: Module, stored: Value, name: str) -> Value:
        code = self.code
        if not code.factors:
            return register(m, code.decoded(m, stored, name), name).as_unsigned()
        significand, shift = code.parts(m, stored, name)
        rows = self._scaling.terms(m, stored[code.bits :].as_signed(), significand, f"{name}_row")
        scaled = adder_tree(m, rows, f"{name}_rows").shifted()
        shift = delayed(m, shift, self._wait - 1, f"{name}_shift_late")
        return register(m, scaled << shift, name, shape=code.weight).as_unsigned()

    @property
    def _scaling(self) -> RowProduct:
        return RowProduct(signed(self.code.scale_bits), self.code.significand)

    @property
    def _wait(self) -> int:
        return 1 + self.code.factors * tree_levels(self.code.significand.width)
