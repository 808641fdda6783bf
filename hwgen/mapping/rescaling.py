"""The finisher of a `Rescale` step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from amaranth import Shape, signed, unsigned

from hwgen.gateware.products import BlockProduct, DigitProduct, Product, SplitProduct
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.rom import Field
from hwgen.integer.primitives import Rescale
from hwgen.integer.program import Value
from hwgen.mapping.constants import ConstantTable
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import estimate
from hwgen.mapping.finishing import Finish
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import shape_of, useful_factors
from hwgen.mapping.unrolled.affine import affine_form, roundest

_ALL_DIGITS = (-1, 0, 1, 2)


class _Variant(NamedTuple):
    """The multiplication in `passes`, in logic or in DSP blocks of `dsp_bits`: one, if `split`."""

    passes: int
    dsp_bits: tuple[int, int] | None = None
    split: bool = False


class Rescaler:
    """The `Finisher` of a `Rescale` whose inputs run from `low` to `high`.

    `rows` are those of its `ConstantTable`.
    """

    def __init__(
        self,
        step: Rescale,
        output: Value,
        low: np.ndarray,
        high: np.ndarray,
        rows: Sequence[int] = (),
    ) -> None:
        self._step, self._output = step, output
        self._table = ConstantTable(
            output.shape, step.offset, step.multiplier, step.shift, low, high, rows=rows
        )
        column = self._table.column
        self._offset = column(step.offset)
        self._form = affine_form(
            step,
            column(step.multiplier),
            column(step.shift),
            column(low) + self._offset,
            column(high) + self._offset,
        )
        self._variant = cache(self._build_variant)
        self._area = cache(lambda key, family: estimate(self._variant(key)[0], family))
        self._chosen: dict[tuple[int, Technology], _Variant] = {}
        self._built: dict[tuple[object, ...], Finish] = {}

    def sum_bits(self, missing: np.ndarray) -> int:
        return self._form.biased_bits

    @property
    def slowest(self) -> int:
        return len(self._digits.digits)

    @cached_property
    def _digits(self) -> DigitProduct:
        return DigitProduct.fitted(signed(self._form.x_bits), self._form.multiplier)

    def build(
        self, source: Shape, lanes: int, pace: int, missing: np.ndarray, technology: Technology
    ) -> Finish:
        variant = self._cheapest(min(pace, self.slowest), technology)
        key = variant, source, lanes, *missing.ravel().tolist()
        if key not in self._built:
            self._built[key] = self._build(variant, source, lanes, missing)
        return self._built[key]

    def _build(self, variant: _Variant, source: Shape, lanes: int, missing: np.ndarray) -> Finish:
        form, (spec, scales) = self._form, self._variant(variant)
        invert = (form.sign < 0).astype(np.int64)
        bias = form.sign * (self._table.column(missing) + self._offset) - form.pivot + invert
        half = 1 << (form.biased_bits - 1)
        bias = (bias + half) % (2 * half) - half
        words, repeats = self._table.order(lanes)
        spec = replace(
            spec,
            source=source,
            lanes=lanes,
            words=words,
            repeats=repeats,
            bias=Field.holding(bias),
            invert=Field.holding(invert),
        )
        roms = (
            self._table.rom("biases", spec.bias_fields.values(), [bias, invert], lanes, "the bias"),
            self._table.rom(
                "scales", spec.scale_fields.values(), scales, lanes, "multiplier and offsets"
            ),
        )
        return Finish(spec, spec.passes, tuple(rom for rom in roms if rom.width))

    def _cheapest(self, pace: int, technology: Technology) -> _Variant:
        if (pace, technology) not in self._chosen:
            paces = {ceil_div(self.slowest, digits) for digits in useful_factors(self.slowest)}
            sides = technology.dsp_bits
            keys = [_Variant(passes) for passes in sorted(paces) if passes <= pace]
            keys += [_Variant(passes, sides) for passes in range(1, min(pace, 3) + 1)]
            keys += [_Variant(1, way, split=True) for way in dict.fromkeys([sides, sides[::-1]])]
            family = technology.family
            self._chosen[pace, technology] = min(
                keys, key=lambda key: technology.prices.of(self._area(key, family))
            )
        return self._chosen[pace, technology]

    def _build_variant(self, variant: _Variant) -> tuple[RescaleSpec, list[np.ndarray]]:
        passes, dsp_bits, split = variant
        form, x = self._form, signed(self._form.x_bits)
        piece: Product
        whole: Product
        if dsp_bits and split:
            piece = whole = SplitProduct.fitted(x, form.multiplier, dsp_bits)
            pass_bits = 0
        elif dsp_bits:
            pass_bits = max(1, ceil_div(int(form.multiplier.max()).bit_length(), passes))
            piece = BlockProduct(x, unsigned(pass_bits), dsp_bits, registered=True)
            whole = BlockProduct(x, unsigned(pass_bits * passes), dsp_bits)
        elif passes > 1:
            digits = (_ALL_DIGITS,) * ceil_div(self.slowest, passes)
            piece, whole = DigitProduct(x, digits), DigitProduct(x, digits * passes)
            pass_bits = 2 * len(digits)
        else:
            piece, whole, pass_bits = self._digits, self._digits, 0
        excess = whole.excess(form.multiplier)
        scales = [whole.stored(form.multiplier)]
        scales += [
            roundest((interval[0] - excess, interval[1] - excess))
            for interval in (form.offsets, form.negative_offsets)
            if interval
        ]
        multiplier, offset, *negative_offset = map(Field.holding, scales)
        spec = RescaleSpec(
            source=signed(form.biased_bits),
            lanes=1,
            bias=Field(0, 0),
            biased_bits=form.biased_bits,
            product=piece,
            passes=passes,
            pass_bits=pass_bits,
            multiplier=multiplier,
            offset=offset,
            negative_offset=negative_offset[0] if negative_offset else None,
            shift=form.shift,
            tie_parity=form.tie_parity,
            low=self._step.low,
            high=self._step.high,
            result=shape_of(self._output.range),
        )
        return spec, scales
