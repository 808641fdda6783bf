"""The finisher of a `Threshold` step."""

from dataclasses import replace
from functools import partial

import numpy as np
from amaranth import Shape, signed

from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.streams import limits, shape_for
from hwgen.gateware.threshold import ThresholdSpec
from hwgen.integer.primitives import Threshold
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.mapping.constants import ConstantTable
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.finishing import Finish
from hwgen.mapping.plan import RomPlan, shape_of
from hwgen.support.wording import counted

_MOST_COMPARATORS = 4
"""More thresholds than this are searched."""


class Thresholder:
    """Compares the sums as they are: bias and sign are in the thresholds."""

    slowest = 1

    def __init__(self, step: Threshold, output: Value, low: np.ndarray, high: np.ndarray) -> None:
        self._step, self._output = step, output
        self._table = ConstantTable(output.shape, step.thresholds[..., 0], step.sign, low, high)
        self._low, self._high, sign = map(self._column, (low, high, step.sign))
        self._invert = (sign < 0).astype(np.int64)
        self._declared_bits = Range(int(self._low.min()), int(self._high.max())).signed_bits

        count = step.thresholds.shape[-1]
        self._searched = count.bit_length() - 1 if count > _MOST_COMPARATORS else 0
        rows = [self._column(row) for row in np.moveaxis(step.thresholds, -1, 0)]
        if self._searched:
            never = np.maximum(self._high, -self._low) + 1
            rows += [np.maximum(never, rows[-1])] * ((2 << self._searched) - 1 - count)
        # -x >= t fails exactly where x >= 1 - t.
        rising = np.array(rows)
        self._thresholds = np.where(sign < 0, 1 - rising[::-1], rising).clip(
            self._low, self._high + 1
        )

    def sum_bits(self, missing: np.ndarray) -> int:
        if self._step.loaded:
            return self._declared_bits
        lacking = self._column(missing)
        low, high = int((self._low - lacking).min()), int((self._high - lacking).max())
        return Range(low, high).signed_bits

    def build(
        self, source: Shape, lanes: int, pace: int, missing: np.ndarray, technology: Technology
    ) -> Finish:
        thresholds = self._thresholds - self._column(missing)
        compared = thresholds[[len(thresholds) // 2]] if self._searched else thresholds
        stored = Field(int(thresholds.min()), int(thresholds.max()) + 1)
        invert = Field.holding(self._invert)
        fields = tuple(Field(int(row.min()), int(row.max())) for row in compared)
        if loaded := bool(self._step.loaded):
            stored, invert = Field(*limits(signed(self._declared_bits + 2))), Field(0, 1)
            fields = (stored,) * len(fields)
        words, repeats = self._table.order(lanes)
        spec = ThresholdSpec(
            source=source,
            lanes=lanes,
            words=words,
            repeats=repeats,
            invert=invert,
            compared=fields,
            searched=self._searched,
            stored=shape_for(stored.low, stored.high),
            base=self._step.base,
            result=shape_of(self._output.range),
        )

        def level_words(level: int, lane: int) -> tuple[int, ...]:
            gap = 1 << (self._searched - level)
            rows = [
                self._table.words(row, lanes)[:, lane] for row in thresholds[gap - 1 :: 2 * gap]
            ]
            return pack_words([stored], [np.stack(rows, axis=1).reshape(-1, 1)])

        first = self._table.rom(
            "thresholds",
            spec.fields.values(),
            [self._invert, *compared],
            lanes,
            "the sign and thresholds",
        )
        levels = [
            RomPlan(
                f"level{level}_{lane}",
                words << level,
                stored.width,
                f"a threshold of lane {lane}; each channel has {counted(1 << level, 'word')}",
                partial(level_words, level, lane),
            )
            for level in range(1, self._searched + 1)
            for lane in range(lanes)
        ]
        return Finish(
            spec, 1, tuple(replace(rom, loaded=loaded) for rom in (first, *levels) if rom.width)
        )

    def _column(self, constants: np.ndarray) -> np.ndarray:
        return self._table.column(constants).astype(np.int64)
