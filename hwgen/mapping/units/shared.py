"""Dense layers that take turns on one multiply array.

A dense layer needs all of its inputs for any output, so in a chain of them a lone frame keeps at
most two busy. One wide array does their work sooner than an array for each.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.rounds import RoundsSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Conv, Rescale
from hwgen.integer.program import Program
from hwgen.integer.range import Range
from hwgen.mapping.arrays import Operands, cheapest_array, mixed_arrays
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, Unit, shape_of, useful_factors
from hwgen.mapping.rescaling import Rescaler
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.weights import matvec_of, weight_roms
from hwgen.support.wording import counted

_FEWEST_LAYERS = 3
_MOST_OUTPUTS = 16
_USUAL_PIPELINE = 24


class SharedUnit(Unit):
    """Folded over inputs and outputs. One rescaler serves all layers, so their results are moved
    into the range of the last one, and the next layer's bias makes up for that."""

    kind = "shared dense"

    def __init__(self, program: Program, layers: Sequence[Unit]) -> None:
        super().__init__(program, [step for layer in layers for step in layer.steps])
        self.layers = tuple(layer.layer for layer in layers)
        self.layer = f"{self.layers[0]} to {self.layers[-1]}"
        self.sources = tuple(dict.fromkeys([*self.layers, *self.sources]))
        self._ranges = [layer.inputs[0].range for layer in layers]
        self._convs = [step for step in self.steps if isinstance(step, Conv)]
        self._rescales = [step for step in self.steps if isinstance(step, Rescale)]
        self._matrices = [conv.weights[:, 0, 0].astype(np.int64) for conv in self._convs]
        self._results = Range(self._rescales[-1].low, self._rescales[-1].high)
        self._moves = [self._results.low - rescale.low for rescale in self._rescales]
        values = self._results.including(self._ranges[0].low).including(self._ranges[0].high)
        weights = np.unique(np.concatenate([[0], *map(np.unique, self._matrices)]))
        self._operands = Operands.of_weights(shape_of(values), weights)

    def choices(self) -> list[Choice]:
        """Results fill a word in whole beats, so the outputs divide the inputs."""
        widths = {n for matrix in self._matrices for n in useful_factors(matrix.shape[1])}
        found = []
        for outputs in range(1, _MOST_OUTPUTS + 1):
            for inputs in sorted({width + -width % outputs for width in widths}):
                loops = self._loops(inputs, outputs)
                cycles = sum(folds * steps + _USUAL_PIPELINE for folds, steps in loops)
                found.append(Choice(cycles, inputs * outputs, inputs * outputs, (inputs, outputs)))
        return found

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        inputs, outputs = choice.folding
        return self._plan(cheapest_array(self._operands, inputs, outputs, technology), technology)

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        inputs, outputs = choice.folding
        arrays = mixed_arrays(self._operands, inputs, outputs, technology)
        return [self._plan(array, technology) for array in arrays]

    def _plan(self, array: MultiplyArray, technology: Technology) -> Plan:
        inputs, outputs, source = array.inputs, array.outputs, self.inputs[0]
        loops, missing = self._loops(inputs, outputs), self._missing(array)
        words = sum(folds * steps for folds, steps in loops)
        matvec = matvec_of(
            array, technology, words=words, sum_bits=self._rescaler.sum_bits(missing)
        )
        shape, steps = signed(matvec.sum_bits), max(steps for _, steps in loops)
        sums = AccumulatorSpec(shape=shape, lanes=outputs, steps=steps, rounds=loops)
        finish = self._rescaler.build(shape, outputs, 1, missing, technology)
        cores = matvec, sums, SerializerSpec(width=outputs * shape.width), finish.core
        head = RoundsSpec(
            layers=loops,
            inputs=inputs,
            outputs=outputs,
            source=shape_of(source.range),
            result=shape_of(self._results),
            operand=self._operands.source,
            pipeline=sum(core.latency for core in cores),
        )
        style, _ = technology.ram(head.depth, inputs * head.operand.width)

        def stored() -> tuple[int, ...]:
            blocks = [array.stored(each) for each in self._blocks(inputs, outputs)]
            rows = np.concatenate([each.reshape(-1, inputs * outputs) for each in blocks])
            return pack_words([Field(0, (1 << array.stored_bits) - 1)], [rows])

        return Plan(
            summary=f"{self.shapes()}, {len(loops)} layers in turn, per cycle "
            f"{counted(outputs, 'output')}, {counted(inputs, 'input')}",
            inputs=(Layout(source.size, source.size, inputs),),
            output=self.output_layout(outputs),
            bits=self.output.range.bits,
            head=replace(head, style=style),
            cores=cores,
            roms=(*weight_roms(matvec, stored), *finish.roms),
            firings=head.firings,
            multipliers=matvec.multipliers,
            macs=sum(matrix.size for matrix in self._matrices),
        )

    def _loops(self, inputs: int, outputs: int) -> tuple[tuple[int, int], ...]:
        shapes = (matrix.shape for matrix in self._matrices)
        return tuple((ceil_div(rows, outputs), ceil_div(terms, inputs)) for rows, terms in shapes)

    def _blocks(self, inputs: int, outputs: int) -> list[np.ndarray]:
        """Each layer's weights as (folds, steps, outputs, inputs), zero where no value lies."""
        found: list[np.ndarray] = []
        for matrix in self._matrices:
            rows, terms = matrix.shape
            padded = np.pad(matrix, ((0, -rows % outputs), (0, -terms % inputs)))
            blocks = padded.reshape(-1, outputs, padded.shape[1] // inputs, inputs).swapaxes(1, 2)
            if found:
                blocks[:, -1] = np.roll(blocks[:, -1], -(terms + -terms % outputs) % inputs, axis=2)
            found.append(blocks)
        return found

    def _missing(self, array: MultiplyArray) -> np.ndarray:
        blocks = self._blocks(array.inputs, array.outputs)
        layers = zip(self._convs, self._matrices, blocks, [0, *self._moves], strict=False)
        return np.concatenate(
            [
                conv.bias
                - move * matrix.sum(axis=1)
                - array.excess(each).sum(axis=1).ravel()[: len(matrix)]
                for conv, matrix, each, move in layers
            ]
        )

    @cached_property
    def _rescaler(self) -> Rescaler:
        sizes = [len(matrix) for matrix in self._matrices]

        def joined(constants: Sequence[Any]) -> Any:
            each = zip(constants, sizes, strict=True)
            return np.concatenate([np.broadcast_to(c, (1, 1, n)).ravel() for c, n in each])

        steps = self._rescales
        step = replace(
            steps[-1],
            offset=joined([step.offset for step in steps]),
            multiplier=joined([step.multiplier for step in steps]),
            shift=joined([step.shift for step in steps]),
            zero_point=joined([s.zero_point + n for s, n in zip(steps, self._moves, strict=True)]),
        )
        layers = zip(self._convs, self._ranges, strict=True)
        bounds = (conv.channel_bounds(seen.low, seen.high) for conv, seen in layers)
        low, high = map(joined, zip(*bounds, strict=True))
        output = replace(self.output, shape=(1, 1, sum(sizes)), range=self._results)
        return Rescaler(step, output, low, high, rows=sizes)


def with_shared_arrays(
    program: Program, units: Sequence[Unit], carriers: Mapping[str, str], pinned: Collection[str]
) -> list[Unit]:
    """`units`, with one in place of each chain of dense layers whose rescales are alike."""
    reads = [carriers[value.name] for unit in units for value in unit.inputs]
    reads += [carriers[name] for name in (*(p.value for p in program.outputs), *program.fed_back)]
    chains: dict[str, list[Unit]] = {}
    for unit in units:
        if _form(unit) and not any(name in pinned for name in (unit.layer, *unit.sources)):
            source = carriers[unit.inputs[0].name]
            follows = source in chains and _form(chains[source][-1]) == _form(unit)
            before = chains.pop(source) if follows and reads.count(source) == 1 else []
            chains[unit.output.name] = [*before, unit]

    found = list(units)
    for chain in chains.values():
        # The rescaler's results must be as wide as the stream that they leave on.
        while chain and shape_of(chain[-1].output.range) != shape_of(_clamp(chain[-1])):
            chain.pop()
        if len(chain) >= _FEWEST_LAYERS:
            found[found.index(chain[-1])] = SharedUnit(program, chain)
            found = [unit for unit in found if unit not in chain]
    return found


def _clamp(unit: Unit) -> Range:
    rescale = unit.steps[1]
    assert isinstance(rescale, Rescale)
    return Range(rescale.low, rescale.high)


def _form(unit: Unit) -> tuple[Rounding, int, int] | None:
    """What dense layers must have in common to share a rescaler. None for any other unit."""
    if not (isinstance(unit, ConvUnit) and unit.one_vector):
        return None
    if isinstance(conv := unit.steps[0], Conv) and conv.format:  # each has a decoder of its own
        return None
    if not isinstance(rescale := unit.steps[1], Rescale) or rescale.loaded:
        return None
    parity = (rescale.zero_point - rescale.low) % 2 * (rescale.rounding is Rounding.HALF_EVEN)
    return rescale.rounding, rescale.high - rescale.low, parity
