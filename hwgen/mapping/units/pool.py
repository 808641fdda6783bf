"""Pooling over a sliding window."""

from collections.abc import Sequence
from typing import Any

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.pool import PoolSpec
from hwgen.integer.primitives import Pool, Reduction
from hwgen.integer.program import Program
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import Choice, Plan, shape_of, useful_factors
from hwgen.mapping.units.accumulating import AccumulatingUnit
from hwgen.mapping.units.sliding import (
    Sweep,
    kernel_steps,
    seen_range,
    sliding_head,
    tap_choices,
    wider_beats,
)
from hwgen.support.wording import counted


class PoolUnit(AccumulatingUnit):
    """Folded over channels and kernel positions, like a depthwise convolution."""

    kind = "pool"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        self._pool: Pool = steps[0]
        self._largest = self._pool.reduction is Reduction.MAX
        source, sums = program.values[self._pool.inputs[0]], program.values[self._pool.output]
        self._seen = seen_range(self._pool, source, sums)
        self._sums = self._seen if self._largest else sums.range
        super().__init__(program, steps, sums.range.low, sums.range.high)
        self._result = self.output.range if self.finisher else self._sums

    def choices(self) -> list[Choice]:
        height, width, channels = self.inputs[0].shape
        windows = self.output.size // channels
        # Taps past the kernel's edge read the fill, so that must be of no effect.
        neutral = self._pool.fill <= self._seen.low if self._largest else self._pool.fill == 0
        neutral &= self._seen == self._seen.including(self._pool.fill) and not self._pool.loaded
        found = [
            Choice(
                max(windows * kernel_steps(self._pool.kernel, taps), height * width)
                * ceil_div(channels, lanes),
                lanes * taps[0] * taps[1],
                0,
                (lanes, taps),
            )
            for taps in tap_choices(self._pool.kernel)
            if neutral or not any(size % n for size, n in zip(self._pool.kernel, taps, strict=True))
            for lanes in useful_factors(channels)
        ]
        values = self._pool, self.inputs[0], self.output
        return found + [wide for c in found for wide in wider_beats(c, *values, self._sweep(c))]

    def _sweep(self, choice: Choice) -> Sweep:
        lanes, taps = choice.folding
        blocks = ceil_div(self.output.shape[2], lanes)
        return Sweep(lanes, blocks, 1, taps, beat_pixels=choice.beat_pixels)

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        (lanes, taps), pool, channels = choice.folding, self._pool, self.output.shape[2]
        sweep = self._sweep(choice)
        head, layout, firings = sliding_head(pool, self.inputs[0], self.output, sweep, pool.fill)
        across = PoolSpec(
            source=shape_of(self._seen),
            result=shape_of(self._sums),
            taps=taps[0] * taps[1],
            lanes=lanes,
            largest=self._largest,
        )
        sums = AccumulatorSpec(
            shape=across.result,
            lanes=lanes,
            steps=kernel_steps(pool.kernel, taps),
            largest=self._largest,
        )
        drain = self.drain(sums, technology, span=channels)
        plan = Plan(
            summary=f"{self.shapes()}, {pool.reduction} of {pool.kernel[0]}x{pool.kernel[1]}, "
            f"per cycle {lanes}/{channels} channels at {counted(across.taps, 'position')}",
            inputs=(layout,),
            output=drain.output,
            bits=self._result.bits,
            head=head,
            cores=(across, *drain.cores),
            roms=drain.roms,
            firings=firings,
            yields=drain.yields,
            spacing=drain.spacing,
        )
        return plan.with_loaded_fill() if pool.loaded else plan
