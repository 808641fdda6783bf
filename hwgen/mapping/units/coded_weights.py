"""A convolution's weights as short codes, and their blocks' scales as a memory of its own."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from hwgen.gateware.arrays.coded import WeightCode
from hwgen.gateware.matvec import SCALE_PORT, MatVecSpec, ScaleOrder
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.streams import shape_for
from hwgen.graph.formats import NumberFormat
from hwgen.integer.primitives import Conv
from hwgen.integer.range import Range
from hwgen.mapping.plan import RomPlan, divisors
from hwgen.mapping.units.weights import Extent, Weights
from hwgen.support.wording import counted


class CodedWeights:
    """Each weight is one of the `elements`, which the memory holds as `code`, times a scale.

    Weights that are loaded can be any of the format's that are `declared`.
    """

    def __init__(
        self,
        number_format: NumberFormat,
        elements: np.ndarray,
        scales: np.ndarray,
        whole: Extent,
        declared: Range | None = None,
    ) -> None:
        weights = declared or Range.of(elements * scales)
        stored = scales if number_format.factors else np.log2(scales).astype(np.int64)
        most_scale, self._loaded = int(np.abs(stored).max()), declared is not None
        if declared and number_format.factors:
            most_scale = declared.magnitude
        elif declared and number_format.block:
            most_scale = max(declared.high.bit_length() - number_format.largest.bit_length(), 0)
        self.code = WeightCode(
            number_format.exponent_bits,
            number_format.mantissa_bits,
            shape_for(min(weights.low, -1), max(weights.high, 0)),
            most_scale,
            number_format.factors,
        )
        self.elements, self._scales = Weights(elements, whole), Weights(stored, whole)
        places = np.indices(elements.shape[1:]).T // number_format.box(elements.shape)[1:]
        numbers = np.ravel_multi_index(tuple(places.T), elements.shape[1:])
        self._block_numbers = Weights(numbers, replace(whole, groups=1, outputs=1))
        self.order = cache(self._order)

    @classmethod
    def of(cls, conv: Conv, whole: Extent) -> "CodedWeights | None":
        """None for plain integers, and where a rewrite has torn the blocks apart."""
        parts = conv.format and conv.format.split(conv.weights)
        if not (conv.format and parts):
            return None
        return cls(conv.format, *parts, whole, conv.weight_range)

    def _order(self, fold: Extent) -> ScaleOrder | None:
        """The order that stores the fewest scales."""
        if not self.code.scale_bits:
            return None
        row = self._block_numbers.blocks(replace(fold, groups=1, outputs=1), "edge")
        numbers = row.reshape(-1, fold.terms)
        changes = np.flatnonzero((numbers[1:] != numbers[:-1]).any(axis=1)) + 1
        runs = ((p, math.gcd(*(changes % p).tolist()) or p) for p in divisors(len(numbers)))
        period, run = min(runs, key=lambda pair: math.ceil(pair[0] / pair[1]) / pair[0])
        places = np.unique(numbers, axis=1, return_inverse=True)[1]
        return ScaleOrder(period, run, tuple(places.ravel().tolist()))

    def roms(self, fold: Extent, matvec: MatVecSpec) -> list[RomPlan]:
        if (order := matvec.scales) is None:
            return []
        bits = self.code.scale_bits

        def fill() -> tuple[int, ...]:
            scales = self._scales.blocks(fold, "edge")
            by_period = scales.reshape(-1, order.period, fold.groups * fold.outputs, fold.terms)
            kept = by_period[:, :: order.run, :, np.unique(order.places, return_index=True)[1]]
            return pack_words([Field(0, (1 << bits) - 1)], [kept.reshape(matvec.scale_words, -1)])

        kind = "factor" if self.code.factors else "shift"
        contents = (
            f"{counted(matvec.scale_count, kind)} of {counted(bits, 'bit')}, by output and block "
            "of weights from the lowest bits up"
        )
        width = matvec.scale_count * bits
        return [RomPlan(SCALE_PORT, matvec.scale_words, width, contents, fill, self._loaded)]
