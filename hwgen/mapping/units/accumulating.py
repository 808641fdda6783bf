"""What the units that sum over several beats share: the way out of the accumulators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth import Shape

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.layer import Yield
from hwgen.gateware.loops import ONE_PASS, Passes
from hwgen.gateware.pick import PickSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import Core
from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Primitive, Rescale, Threshold
from hwgen.integer.program import Program
from hwgen.integer.range import Range
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.finishing import Finisher
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.loaded_rescaling import LoadedRescaler
from hwgen.mapping.plan import RomPlan, Unit, divisors
from hwgen.mapping.rescaling import Rescaler
from hwgen.mapping.thresholding import Thresholder
from hwgen.mapping.units.row_passes import row_sums

FINISHERS: dict[type[Primitive], Callable[..., Finisher]] = {
    Rescale: lambda step, *rest: (LoadedRescaler if step.loaded else Rescaler)(step, *rest),
    Threshold: Thresholder,
}

NOTHING_MISSING = np.zeros((), np.int64)


@dataclass(frozen=True, eq=False)
class Drain:
    """The cores from the accumulators on, and the stream that they give."""

    cores: tuple[Core, ...]
    roms: tuple[RomPlan, ...]
    output: Layout
    yields: Yield
    spacing: int


class AccumulatingUnit(Unit):
    """A step, and optionally one that finishes its results, which lie from `low` to `high`."""

    def __init__(self, program: Program, steps: Sequence[Any], low: Any, high: Any) -> None:
        super().__init__(program, steps)
        self.finisher: Finisher | None = None
        if len(steps) > 1:
            self.finisher = FINISHERS[type(steps[1])](steps[1], self.output, low, high)

    def drain(
        self,
        sums: AccumulatorSpec,
        technology: Technology,
        *,
        span: int,
        missing: np.ndarray = NOTHING_MISSING,
        pace: int = 1,
        summed: bool = False,
        passes: Passes = ONE_PASS,
        skipped: np.ndarray = NOTHING_MISSING,
    ) -> Drain:
        """Results leave in the fewest lanes that empty the accumulators before they fill again.

        The accumulators work through `span` channels, `sums.lanes` at a time, and then start over.
        They are left out if the core before them has already `summed` the steps, which come `pace`
        cycles apart. Each row of the output is summed over `passes`, of which those that
        are left out would add `skipped` to each channel.
        """
        channels = self.output.shape[-1]
        cycles = sums.steps * pace if sums.interleave == 1 else 1
        lanes = drain_lanes(sums.lanes, cycles, span, channels)
        assert lanes is not None, "choices() offers only foldings that can be drained"
        beats, folds = sums.lanes // lanes, ceil_div(span, sums.lanes)
        filling: list[Core] = []
        if sums.lanes == span == channels and lanes > ceil_div(span, cycles) + 1:
            # A whole pixel can end in a partly used beat, which is worth it for two rescalers.
            lanes = ceil_div(span, cycles)
            beats = ceil_div(span, lanes)
            origins = (*range(span), *[-1] * (beats * lanes - span))
            filling = [PickSpec(source=sums.shape, result=sums.shape, lanes=span, origins=origins)]
        last_beats = ceil_div(span - (folds - 1) * sums.lanes, lanes)
        finish = self.finisher and self.finisher.build(
            Shape.cast(sums.shape), lanes, cycles // beats, missing, technology
        )
        spacing = finish.pace if finish else 1
        serializer = SerializerSpec(
            width=lanes * sums.shape.width,
            beats=beats,
            pace=spacing,
            folds=folds,
            last_beats=last_beats,
        )
        cores: list[Core] = [*[sums] * (sums.steps > 1 and not summed), *filling, serializer]
        columns, roms = 0, list[RomPlan]()
        if passes.count > 1:
            columns = self.output.shape[1]
            words = np.resize(skipped, (ceil_div(channels, lanes), lanes))
            summing, roms = row_sums(sums.shape, passes, columns, words, technology)
            cores += summing
        return Drain(
            cores=(*cores, finish.core) if finish else tuple(cores),
            roms=(*roms, *(finish.roms if finish else ())),
            output=self.output_layout(lanes),
            yields=Yield(
                folds=folds,
                steps=sums.steps,
                interleave=sums.interleave,
                beats=beats,
                last_beats=last_beats,
                passes=passes,
                sums=columns * folds,
            ),
            spacing=spacing,
        )


def drain_lanes(accumulators: int, cycles: int, span: int, channels: int) -> int | None:
    """Only a row's last beat may be partly used, so lanes divide any other `span` and the row."""
    whole = accumulators if span == channels else math.gcd(accumulators, span, channels)
    return next((lanes for lanes in divisors(whole) if accumulators <= lanes * cycles), None)


def identity(step: Primitive, sums: Range) -> Rescale:
    """Sums that are used as they are still need their bias."""
    zero = np.zeros((), np.int64)
    return Rescale(
        name=step.name,
        inputs=(step.output,),
        output=step.output,
        offset=zero,
        multiplier=zero + 1,
        shift=zero,
        rounding=Rounding.FLOOR,
        zero_point=0,
        low=sums.low,
        high=sums.high,
        loaded=step.loaded,
    )
