"""Convolutions and dense layers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.arrays.serial import SerialArraySpec
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.window import ring_depth
from hwgen.integer.primitives import Conv
from hwgen.integer.program import Program
from hwgen.mapping.arrays import Operands, array_price, cheapest_array, mixed_arrays
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.goal import Folding
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import Choice, Plan, RomPlan, shape_of
from hwgen.mapping.units.accumulating import (
    NOTHING_MISSING,
    AccumulatingUnit,
    drain_lanes,
    identity,
)
from hwgen.mapping.units.coded_weights import CodedWeights
from hwgen.mapping.units.folds import check_factors, describe, possible_folds
from hwgen.mapping.units.row_passes import in_passes, row_passes
from hwgen.mapping.units.serial import SerialConv
from hwgen.mapping.units.sliding import (
    Sweep,
    kernel_steps,
    pixel_choices,
    seen_range,
    sliding_head,
    wider_beats,
)
from hwgen.mapping.units.tiled import TiledConv, tile_obstacle
from hwgen.mapping.units.weights import Extent, Weights, matvec_of, weight_roms
from hwgen.mapping.winograd import tile_sizes
from hwgen.support.errors import InputError

INPUTS_FIRST = "inputs first"
"""Each input goes into all sums as it arrives, so a dense layer overlaps the one before it."""

_SERIAL = "in serial adders"

_MOST_BURST_LANES = 8
"""In that order all sums end together, and each lane needs a rescaler of its own."""

_PIXEL_FACTORS = 6

_SUM_CELLS, _TAP_CELLS, _TRANSFORM_CELLS, _RESCALER_CELLS = 60, 20, 40, 450
"""About what each of these adds to a layer."""


class ConvUnit(AccumulatingUnit):
    """A window, a matrix-vector unit, accumulators and the step that finishes them."""

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        self._conv = conv = steps[0]
        assert isinstance(conv, Conv)
        source, sums = program.values[conv.inputs[0]], program.values[conv.output]
        self._seen = seen_range(conv, source, sums)
        if len(steps) == 1:
            steps = [conv, identity(conv, sums.range)]
        super().__init__(program, steps, *conv.channel_bounds(self._seen.low, self._seen.high))
        outputs, rows, columns, inputs = conv.weights.shape
        self._size = Extent(conv.groups, outputs // conv.groups, rows, columns, inputs)
        self._pixels = sums.shape[0] * sums.shape[1]
        self.one_vector = source.size == inputs and sums.size == outputs and rows * columns == 1
        self.one_vector &= not any(conv.padding)
        # In a loop, the next step can then begin before the last results are back.
        is_dense = source.shape == (self._pixels, 1, inputs) and rows * columns == 1
        is_dense &= conv.stride == conv.run == (1, 1) and not any(conv.padding)
        self._may_turn = self.one_vector or (is_dense and conv.output in program.looped)
        self._wanted = Folding()
        self._weights = Weights(conv.weights, self._size)
        self._coded = CodedWeights.of(conv, self._size)
        self._serial = SerialConv(conv.weights, self._size, shape_of(self._seen))
        self._operands = cache(self._fit_operands)
        fill = self._seen.nearest(conv.fill)
        self._head = cache(partial(sliding_head, conv, source, self.output, fill=fill))
        assert self.finisher is not None
        self._tiled = cache(
            partial(TiledConv, conv, source, self.output, self._seen, self.finisher)
        )
        self.kind = "conv"
        if conv.groups > 1 and inputs == 1:
            self.kind = "depthwise"
        elif conv.kernel == (1, 1) and source.shape[1] == 1:
            self.kind = "dense"

    def restrict(self, wanted: Folding) -> None:
        """Offer only foldings that have the user's factors."""
        check_factors(self.layer, self._conv, self._size, self.output.shape[1], wanted)
        if wanted.tile is not None and (cause := tile_obstacle(self._conv, self._seen, wanted)):
            raise InputError(
                f"Layer {self.layer!r} cannot have tile = {wanted.tile}: {cause}. "
                "Leave tile out, and hwgen chooses."
            )
        if wanted.digit_bits is not None:
            self._serial.check(self.layer, wanted)
        self._wanted = wanted
        if not self.choices():
            raise InputError(
                f"Layer {self.layer!r} cannot have that folding. Several groups at once need all "
                f"{self._size.inputs} inputs and {self._size.outputs} outputs of each; with one "
                "group at a time, choose inputs and outputs that divide those numbers. Several "
                "pixels at once need all output channels. They, and a tile, need at least a cycle "
                "for each pixel in every sum."
            )

    @property
    def whole_pixel(self) -> Folding:
        return Folding(**vars(self._size), pixels=1)

    @property
    def may_unroll(self) -> bool:
        """Whether the user's factors leave it a whole pixel per cycle."""
        whole = vars(self.whole_pixel)
        return all(getattr(self._wanted, name) in (None, size) for name, size in whole.items())

    @property
    def is_free(self) -> bool:
        """Whether the user has fixed none of its factors."""
        return self._wanted == Folding()

    def serial_choices(self) -> list[Choice]:
        found, source = [], self.inputs[0]
        for fold, bits, period in self._serial.foldings(self._wanted):
            arriving = source.size // source.shape[2] * ceil_div(source.shape[2], fold.inputs)
            cycles = max(self._pixels * period, arriving)
            products = ceil_div(self._conv.weights.size, period)
            choice = Choice(cycles, products, products, (fold, 1), _SERIAL, digit_bits=bits)
            values, busy = (self._conv, source, self.output), self._pixels * period
            found += [choice, *wider_beats(choice, *values, self._sweep(choice), busy)]
        return found

    def choices(self) -> list[Choice]:
        if self._wanted.digit_bits:
            return self.serial_choices()
        if self._wanted.tile:
            return [*self._tiled(self._wanted.tile).choices(self._wanted)]
        (height, width, channels), (rows, columns, outputs) = (
            self.inputs[0].shape,
            self.output.shape,
        )
        found, passes = [], row_passes(self._conv, self.inputs[0], self.output)
        for fold in possible_folds(self._size, self._wanted):
            blocks, folds, steps = self._passes(fold)
            arriving = height * width * ceil_div(channels, fold.groups * fold.inputs)
            for pixels in self._pixel_factors(whole_pixel=blocks * folds == 1):
                accumulators = pixels * fold.groups * fold.outputs
                if not drain_lanes(accumulators, steps, self._span(fold, pixels), outputs):
                    continue
                busy = rows * ceil_div(columns, pixels) * blocks * folds * steps
                multipliers = pixels * math.prod(fold.sizes)
                found.append(Choice(max(busy, arriving), multipliers, multipliers, (fold, pixels)))
                if pixels == fold.kernel_rows == 1 < passes.count < steps:
                    found.append(in_passes(found[-1], passes, busy, arriving))
                # In that order a block's weights lie apart, and each would need its own scale.
                may_turn = self._may_turn and not (self._coded and self._coded.code.scale_bits)
                if may_turn and min(folds, steps) > 1 and fold.outputs <= _MOST_BURST_LANES:
                    found.append(replace(found[-1], order=INPUTS_FIRST))
        values = self._conv, self.inputs[0], self.output
        waiting = [
            choice for choice in found if choice.cycles == height * width > 1 == choice.passes.count
        ]
        found += [wide for c in waiting for wide in wider_beats(c, *values, self._sweep(c))]
        if self.is_free and not tile_obstacle(self._conv, self._seen, self._wanted):
            sizes = (pixels for pixels in tile_sizes(self._conv.kernel[1]) if pixels <= columns)
            found += [c for pixels in sizes for c in self._tiled(pixels).choices(self._wanted)]
        return found

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        if not choice.digit_bits:
            array = cheapest_array(*self._block(choice), technology)
            return self._with_array(choice, array, technology)
        assert self.finisher is not None
        missing = self._conv.bias - self._serial.matrix.excess
        sum_bits = self.finisher.sum_bits(missing)
        core = self._serial.array(choice.folding[0], choice.digit_bits, sum_bits)
        return self._around(choice, core, [], missing, technology)

    def guess(self, choice: Choice, technology: Technology) -> float:
        if choice.digit_bits:
            return super().guess(choice, technology)
        (fold, pixels), prices = choice.folding, technology.prices
        array = cheapest_array(*self._block(choice), technology)
        blocks, folds, steps = self._passes(fold)
        taps, made = pixels * fold.kernel_rows * fold.kernel_columns, pixels * fold.groups
        beat, words = fold.groups * fold.inputs, blocks * folds * steps
        if choice.tile:
            steps, folds = (
                steps // self._size.kernel_columns,
                self._size.outputs // fold.outputs + 1,
            )
            taps, made, beat = taps * fold.groups, choice.tile, fold.inputs
            words = folds * steps
        _, width, channels = self.inputs[0].shape
        held = ring_depth(((self._size.kernel_rows - 1) * width + 2) * ceil_div(channels, beat))
        ring = technology.ram(held, beat * self._seen.bits)[1]
        weights = technology.rom(words, math.prod(fold.sizes) * array.stored_bits)[1]
        arrays = pixels * fold.groups
        return (
            arrays * (array_price(array, technology) + _SUM_CELLS * fold.outputs * (steps > 1))
            + taps * (prices.of(ring) + _TAP_CELLS + _TRANSFORM_CELLS * beat * (choice.tile > 0))
            + prices.of(weights)
            + _RESCALER_CELLS
            * max(0.7, math.ceil(made * fold.outputs * choice.passes.count / steps))
        )

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        arrays = [] if choice.digit_bits else mixed_arrays(*self._block(choice), technology)
        return [self._with_array(choice, array, technology) for array in arrays]

    def _with_array(self, choice: Choice, array: MultiplyArray, technology: Technology) -> Plan:
        assert self.finisher is not None
        fold, pixels = choice.folding
        if choice.tile:
            folding = Folding(fold.inputs, fold.outputs, 1, fold.kernel_rows, tile=choice.tile)
            return replace(
                self._tiled(choice.tile).plan(choice, array, technology),
                summary=f"{self.shapes()}, {describe(choice, self._size)}",
                foldings={self.layer: folding},
            )
        missing = self._conv.bias - self._weights.excess(fold, array)
        matvec = matvec_of(
            array,
            technology,
            pixels=pixels,
            taps=fold.kernel_rows * fold.kernel_columns,
            groups=fold.groups,
            words=math.prod(self._passes(fold)),
            sum_bits=self.finisher.sum_bits(missing),
            scales=self._coded.order(fold) if self._coded else None,
            passes=choice.passes,
            repeats=self.output.shape[1] if choice.passes.count > 1 else 1,
        )
        stored = self._coded.elements if self._coded else self._weights
        fill = partial(
            stored.words,
            fold,
            array,
            inputs_first=choice.order == INPUTS_FIRST,
            passes=choice.passes.count,
        )
        roms = [replace(rom, loaded=bool(self._conv.loaded)) for rom in weight_roms(matvec, fill)]
        roms += self._coded.roms(fold, matvec) if self._coded else []
        plan = self._around(choice, matvec, roms, missing, technology)
        return plan.with_loaded_fill() if self._conv.loaded else plan

    def _around(
        self,
        choice: Choice,
        core: MatVecSpec | SerialArraySpec,
        roms: list[RomPlan],
        missing: np.ndarray,
        technology: Technology,
    ) -> Plan:
        """The layer around the `core` that multiplies, whose sums lack `missing`."""
        (fold, pixels), conv = choice.folding, self._conv
        (_, folds, steps), sweep = self._passes(fold), self._sweep(choice)
        head, layout, firings = self._head(sweep)
        interleave = folds if choice.order == INPUTS_FIRST else 1
        if interleave > 1:
            head = JoinSpec(widths=(layout.lanes * self._seen.bits,), repeats=(folds,))

        lanes, serial = pixels * fold.groups * fold.outputs, isinstance(core, SerialArraySpec)
        sums = AccumulatorSpec(
            shape=signed(core.sum_bits),
            lanes=lanes,
            steps=steps // choice.passes.count,
            interleave=interleave,
            style=technology.ram(interleave, lanes * core.sum_bits)[0],
        )
        span, skipped = self._span(fold, pixels), NOTHING_MISSING
        if choice.passes.skipped and isinstance(core, MatVecSpec):
            skipped = self._weights.of_padding(choice.passes.skipped, conv.fill, fold, core.array)
        drain = self.drain(
            sums,
            technology,
            span=span,
            missing=missing,
            pace=core.pace,
            summed=serial,
            passes=choice.passes,
            skipped=skipped,
        )
        return Plan(
            summary=f"{self.shapes()}, {describe(choice, self._size)}",
            inputs=(layout,),
            output=drain.output,
            bits=self.output.range.bits,
            head=head,
            cores=(core, *drain.cores),
            roms=(*roms, *drain.roms),
            firings=firings,
            pace=core.pace,
            yields=drain.yields,
            spacing=drain.spacing,
            multipliers=choice.multipliers,
            macs=self._pixels * conv.weights.size,
            foldings={
                self.layer: Folding(
                    **vars(fold), pixels=pixels, digit_bits=choice.digit_bits or None
                )
            },
        )

    def _passes(self, fold: Extent) -> tuple[int, int, int]:
        """Blocks of groups, folds of outputs, and steps per sum."""
        size = self._size
        steps = kernel_steps(self._conv.kernel, (fold.kernel_rows, fold.kernel_columns))
        return (
            ceil_div(size.groups, fold.groups),
            ceil_div(size.outputs, fold.outputs),
            steps * ceil_div(size.inputs, fold.inputs),
        )

    def _sweep(self, choice: Choice) -> Sweep:
        fold, pixels = choice.folding
        blocks, folds, _ = self._passes(fold)
        taps = fold.kernel_rows, fold.kernel_columns
        return Sweep(
            fold.groups * fold.inputs,
            blocks,
            folds,
            taps,
            pixels,
            choice.beat_pixels,
            choice.passes,
        )

    def _pixel_factors(self, *, whole_pixel: bool) -> list[int]:
        """Results leave pixel by pixel, so several at once need all their channels at once."""
        wanted = self._wanted.pixels
        factors = (
            [wanted] if wanted else pixel_choices(self._conv, self.output.shape[1])[:_PIXEL_FACTORS]
        )
        return [pixels for pixels in factors if whole_pixel or pixels == 1]

    def _span(self, fold: Extent, pixels: int) -> int:
        if pixels > 1:
            return self.output.shape[1] * self.output.shape[2]
        return self.output.shape[2] if fold.groups > 1 else self._size.outputs

    def _block(self, choice: Choice) -> tuple[Operands, int, int]:
        """What an array multiplies, and its inputs and outputs."""
        fold, _ = choice.folding
        if choice.tile:
            return self._tiled(choice.tile).operands, fold.terms, fold.outputs
        ragged = any(size % part for size, part in zip(self._size.sizes, fold.sizes, strict=True))
        return self._operands(ragged), fold.terms, fold.outputs

    def _fit_operands(self, ragged: bool) -> Operands:
        """Lanes past a ragged edge need a weight of zero."""
        if self._coded:
            return Operands(shape_of(self._seen), self._coded.code.weight, code=self._coded.code)
        if limits := self._conv.weight_range:
            return Operands.of_weights(shape_of(self._seen), np.arange(limits.low, limits.high + 1))
        weights = np.append(np.unique(self._conv.weights), np.zeros(int(ragged), np.int64))
        return Operands.of_weights(shape_of(self._seen), weights)
