"""The finisher of a `Rescale` whose constants are loaded. Their values never shape it."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from amaranth import Shape, signed, unsigned

from hwgen.gateware.loaded_rescale import LoadedRescaleSpec
from hwgen.gateware.products import BlockProduct, RowProduct
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.streams import limits
from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Rescale
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.constants import ConstantTable
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import counter_area, estimate
from hwgen.mapping.finishing import Finish
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import RomPlan, shape_of

_MULTIPLIER_BITS = 31
# Stated again on purpose: the hardware takes no arithmetic from the golden model.
_FIRST_ROUNDING_BITS = 31
_BLOCK_PASSES, _LOGIC_PASSES = (1, 2, 3), (1, 2, 4, 8, 16)
# After its offset for values from zero up and for those below, each rule rounds half up.
_OFFSETS = {
    Rounding.TWICE: (Field(0, 1, _FIRST_ROUNDING_BITS - 1), Field(-1, 0, _FIRST_ROUNDING_BITS - 1)),
    Rounding.HALF_AWAY: (Field(0, 0), Field(-1, -1)),
}


class LoadedRescaler:
    """Its inputs are declared to run from `low` to `high`."""

    slowest = _LOGIC_PASSES[-1]

    def __init__(self, step: Rescale, output: Value, low: np.ndarray, high: np.ndarray) -> None:
        self._step, self._result = step, shape_of(output.range)
        self._table = ConstantTable(output.shape, step.offset, step.multiplier, step.shift, low)
        column = self._table.column
        self._offset, multiplier, shift = map(column, (step.offset, step.multiplier, step.shift))
        reach = np.concatenate([column(low) + self._offset, column(high) + self._offset])
        declared = Range(int(np.min(low)), int(np.max(high))).signed_bits + 1
        self._bits = max(declared, Range.of(abs(reach)).signed_bits)
        self._invert = (multiplier < 0).astype(np.int64)
        self._twice = (shift > _FIRST_ROUNDING_BITS).astype(np.int64)

        # Any factor from this power of two on saturates, so every shift can be made a long one.
        saturating = self._result.width + 1
        self._ties = step.rounding is Rounding.HALF_EVEN
        self._fixed_shift = 0 if self._ties else max(_MULTIPLIER_BITS - saturating - 1, 0)
        more = np.maximum(self._fixed_shift + 1 - shift, 0)
        self._shift = shift + more - self._fixed_shift - 1
        largest = (1 << (shift + more + saturating)) - 1
        self._multiplier = np.minimum(abs(multiplier) << more, largest)
        self._multiplier_bits = max(_MULTIPLIER_BITS, int(self._multiplier.max()).bit_length())
        self._cheapest = cache(self._find_cheapest)

    def sum_bits(self, missing: np.ndarray) -> int:
        return self._bits

    def build(
        self, source: Shape, lanes: int, pace: int, missing: np.ndarray, technology: Technology
    ) -> Finish:
        table, step = self._table, self._step
        words, repeats = table.order(lanes)
        scale = self._cheapest(min(pace, self.slowest), technology)
        scale = replace(scale, source=source, lanes=lanes, words=words, repeats=repeats)
        spec = LoadedRescaleSpec(
            scale=scale,
            rounds=step.rounding is not Rounding.FLOOR,
            ties=self._ties,
            result=self._result,
        )
        bias = (1 - 2 * self._invert) * (table.column(missing) + self._offset) + self._invert
        nudge = self._twice << (_FIRST_ROUNDING_BITS - 1)
        scales = [self._multiplier, nudge, -nudge][: len(scale.scale_fields)]
        shifts, most = Field(0, (1 << spec.shift_bits) - 1), scale.result.width - 1
        clamp = [np.array([[number]], object) for number in (step.zero_point, step.low, step.high)]
        roms = (
            table.rom(
                "biases", scale.bias_fields.values(), [bias, self._invert], lanes, "the bias"
            ),
            table.rom("scales", scale.scale_fields.values(), scales, lanes, "the multiplier"),
            table.rom("shifts", [shifts], [np.minimum(self._shift, most)], lanes, "the shift"),
            RomPlan(
                "limits",
                1,
                3 * self._result.width,
                "the zero point, and the least and greatest result",
                partial(pack_words, [Field(*limits(self._result))] * 3, clamp),
            ),
        )
        return Finish(spec, scale.passes, tuple(replace(rom, loaded=True) for rom in roms))

    def _find_cheapest(self, pace: int, technology: Technology) -> RescaleSpec:
        ways = [(passes, technology.dsp_bits) for passes in _BLOCK_PASSES]
        specs = [self._scale(*way) for way in (*ways, *((n, None) for n in _LOGIC_PASSES))]
        quick = (spec for spec in specs if spec.passes <= pace)
        return min(quick, key=lambda spec: technology.prices.of(estimate(spec, technology)))

    def _scale(self, passes: int, dsp_bits: tuple[int, int] | None) -> RescaleSpec:
        """The whole product, less the bits that every shift drops."""
        x, piece = signed(self._bits), unsigned(ceil_div(self._multiplier_bits, passes))
        offset, negative_offset = _OFFSETS.get(self._step.rounding, (Field(0, 0), None))
        result = signed(self._bits + self._multiplier_bits + 1 - self._fixed_shift)
        low, high = limits(result)
        return RescaleSpec(
            source=x,
            lanes=1,
            invert=Field(0, 1),
            bias=Field(*limits(x)),
            biased_bits=self._bits,
            product=BlockProduct(x, piece, dsp_bits, True) if dsp_bits else RowProduct(x, piece),
            passes=passes,
            pass_bits=piece.width,
            multiplier=Field(0, (1 << self._multiplier_bits) - 1),
            offset=offset,
            negative_offset=negative_offset,
            shift=self._fixed_shift,
            low=low,
            high=high,
            result=result,
        )


@estimate.register
def _loaded_rescale(spec: LoadedRescaleSpec, technology: Technology) -> Area:
    wide, bits = spec.scale.result.width, spec.result.width
    lane = Area(2 * wide + 9 * bits + 30, 3 * wide + 5 * bits + 20) + Area(wide, wide) * spec.ties
    return (
        estimate(spec.scale, technology) + lane * spec.scale.lanes + counter_area(spec.scale.words)
    )
