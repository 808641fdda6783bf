"""The product of two streams, as in attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.matmul import MatMulSpec
from hwgen.gateware.scan import Coordinate, Scan
from hwgen.gateware.window import WindowSpec, ring_depth
from hwgen.gateware.window_pair import WindowPairSpec
from hwgen.integer.primitives import MatMul
from hwgen.integer.program import Program
from hwgen.mapping.arrays import Operands, cheapest_array, mixed_arrays
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.goal import Folding
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, shape_of, useful_factors
from hwgen.mapping.units.accumulating import (
    NOTHING_MISSING,
    AccumulatingUnit,
    drain_lanes,
    identity,
)
from hwgen.support.errors import InputError


class MatMulUnit(AccumulatingUnit):
    """Each side is stored once, as it arrives, and heads are told apart by address.

    The multipliers therefore lie along the right side's beats: across the terms of one sum if it
    is transposed, as keys are, and across neighbouring sums if not, as values are.
    """

    kind = "matmul"

    def __init__(self, program: Program, steps: Sequence[Any]) -> None:
        self._step: MatMul = steps[0]
        sums = program.values[self._step.output].range
        if len(steps) == 1:
            steps = [self._step, identity(self._step, sums)]
        super().__init__(program, steps, np.array(sums.low), np.array(sums.high))
        self._batch, self._rows, width = self.inputs[0].shape
        self._depth = width // self._step.heads
        self._columns = self.output.shape[-1] // self._step.heads
        self._folded = "inputs" if self._step.transposed else "outputs"
        self._factors = useful_factors(self._across)

    @property
    def _across(self) -> int:
        return self._depth if self._step.transposed else self._columns

    def restrict(self, wanted: Folding) -> None:
        """Offer only the folding that has the user's factor."""
        factors = {name: n for name, n in vars(wanted).items() if n and n > 1}
        possible = [n for n in range(1, self._across + 1) if self._drains(n)]
        others = wanted.digit_bits or wanted.tile or set(factors) - {self._folded}
        if others or factors.get(self._folded, 1) not in possible:
            raise InputError(
                f"Layer {self.layer!r} folds only its {self._folded}, by one of "
                f"{', '.join(map(str, possible))}."
            )
        if lanes := getattr(wanted, self._folded):
            self._factors = [lanes]

    def choices(self) -> list[Choice]:
        return [
            Choice(max(self._scans(lanes)[0].reads, self._layouts(lanes)[1].beats), lanes, lanes, 0)
            for lanes in self._factors
            if self._drains(lanes)
        ]

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        array = cheapest_array(self._operands, *self._lanes(choice.lanes), technology)
        return self._plan(choice, array, technology)

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        arrays = mixed_arrays(self._operands, *self._lanes(choice.lanes), technology)
        return [self._plan(choice, array, technology) for array in arrays]

    def _plan(self, choice: Choice, array: MultiplyArray, technology: Technology) -> Plan:
        assert self.finisher is not None
        inputs, outputs = self._lanes(choice.lanes)
        steps, layouts = ceil_div(self._depth, inputs), self._layouts(choice.lanes)
        scans, (left, right) = self._scans(choice.lanes), (shape_of(x.range) for x in self.inputs)
        # A guess until the design is timed: two rows of the left side, and two right matrices.
        likely = 2 * steps, 2 * layouts[1].beats // self._batch
        windows = tuple(
            WindowSpec(
                scan=scan,
                source=shape,
                result=shape,
                lanes=layout.lanes,
                depth=ring_depth(beats),
            )
            for scan, shape, layout, beats in zip(
                scans, (left, right), layouts, likely, strict=True
            )
        )
        core = MatMulSpec(
            array=array,
            sides=(left, right),
            zero_points=self._step.zero_points,
            steps=steps,
            last_inputs=self._depth - (steps - 1) * inputs,
            sum_bits=self.finisher.sum_bits(NOTHING_MISSING),
        )
        sums = AccumulatorSpec(shape=signed(core.sum_bits), lanes=outputs, steps=steps)
        drain = self.drain(sums, technology, span=self._columns)
        return Plan(
            summary=f"{self.shapes()}, per cycle {choice.lanes}/{self._across} {self._folded}",
            foldings={self.layer: Folding(**{self._folded: choice.lanes})},
            inputs=layouts,
            output=drain.output,
            bits=self.output.range.bits,
            head=WindowPairSpec(windows),
            cores=(core, *drain.cores),
            roms=drain.roms,
            firings=scans[0].reads,
            yields=drain.yields,
            spacing=drain.spacing,
            multipliers=choice.lanes,
            macs=self.output.size * self._depth,
        )

    def _lanes(self, lanes: int) -> tuple[int, int]:
        """How many terms of how many sums there are per cycle."""
        return (lanes, 1) if self._step.transposed else (1, lanes)

    def _drains(self, lanes: int) -> bool:
        inputs, outputs = self._lanes(lanes)
        steps = ceil_div(self._depth, inputs)
        return bool(drain_lanes(outputs, steps, self._columns, self.output.shape[-1]))

    def _layouts(self, lanes: int) -> tuple[Layout, Layout]:
        left, right = self.inputs
        inputs, _ = self._lanes(lanes)
        return Layout(left.size, self._depth, inputs), Layout(right.size, self._across, lanes)

    def _scans(self, lanes: int) -> tuple[Scan, Scan]:
        """Loops over batch, rows, heads, folds of columns and steps of the depth."""
        (inputs, outputs), heads = self._lanes(lanes), self._step.heads
        folds, steps = ceil_div(self._columns, outputs), ceil_div(self._depth, inputs)
        counts = self._batch, self._rows, heads, folds, steps
        left, right = (layout.beats for layout in self._layouts(lanes))
        within = (steps, heads * steps, 1) if self._step.transposed else (folds, 1, heads * folds)
        return (
            Scan(left, counts, Coordinate((left // self._batch, heads * steps, steps, 0, 1), (0,))),
            Scan(right, counts, Coordinate((right // self._batch, 0, *within), (0,))),
        )

    @property
    def _operands(self) -> Operands:
        left, right = (
            shape_of(side.range.minus(zero))
            for side, zero in zip(self.inputs, self._step.zero_points, strict=True)
        )
        return Operands(left, right)
