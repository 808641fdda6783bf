"""Dense layers that take turns on one multiply array.

A dense layer needs all of its inputs for any output, so in a chain of them a lone frame keeps at
most two busy. One wide array does their work sooner than an array for each.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.rounds import RoundsSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.integer.program import Program
from hwgen.mapping.arrays import Operands, cheapest_array, mixed_arrays
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.plan import Choice, Plan, Unit, shape_of, useful_factors
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.joint_rescale import JointRescale, conv_of, may_end_chain, rescale_form
from hwgen.mapping.units.separable import SeparableUnit, separable_link, separable_part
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
        self.take_turns(layers)
        self._convs, self._finish = list(map(conv_of, layers)), JointRescale(layers)
        self._matrices = [conv.weights[:, 0, 0].astype(np.int64) for conv in self._convs]
        given = self.inputs[0].range
        values = self._finish.results.including(given.low).including(given.high)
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
            array, technology, words=words, sum_bits=self._finish.rescaler.sum_bits(missing)
        )
        shape, steps = signed(matvec.sum_bits), max(steps for _, steps in loops)
        sums = AccumulatorSpec(shape=shape, lanes=outputs, steps=steps, rounds=loops)
        finish = self._finish.rescaler.build(shape, outputs, 1, missing, technology)
        cores = matvec, sums, SerializerSpec(width=outputs * shape.width), finish.core
        head = RoundsSpec(
            layers=loops,
            inputs=inputs,
            outputs=outputs,
            source=shape_of(source.range),
            result=shape_of(self._finish.results),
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
        layers = zip(self._convs, self._matrices, blocks, [0, *self._finish.moves], strict=False)
        return np.concatenate(
            [
                conv.bias
                - move * matrix.sum(axis=1)
                - array.excess(each).sum(axis=1).ravel()[: len(matrix)]
                for conv, matrix, each, move in layers
            ]
        )


def with_shared_arrays(
    program: Program, units: Sequence[Unit], carriers: Mapping[str, str], pinned: Collection[str]
) -> list[Unit]:
    """`units`, with one in place of each chain of layers that can take turns."""
    reads = [carriers[value.name] for unit in units for value in unit.inputs]
    reads += [carriers[name] for name in (*(p.value for p in program.outputs), *program.fed_back)]
    free = [u for u in units if not any(name in pinned for name in (u.layer, *u.sources))]
    found = list(units)
    for links, usable_part, joined in (
        (_dense_link, _dense_part, SharedUnit),
        (separable_link, separable_part, SeparableUnit),
    ):
        chains: dict[str, list[Unit]] = {}
        for unit in filter(rescale_form, free):
            source = carriers[unit.inputs[0].name]
            if source in chains and reads.count(source) == 1 and links(chains[source], unit):
                chains[unit.output.name] = [*chains.pop(source), unit]
            elif links([], unit):
                chains[unit.output.name] = [unit]
        for chain in filter(None, map(usable_part, chains.values())):
            found[found.index(chain[-1])] = joined(program, chain)
            found = [unit for unit in found if unit not in chain]
    return found


def _dense_link(chain: Sequence[Unit], unit: Unit) -> bool:
    is_dense = type(unit) is ConvUnit and unit.one_vector
    return is_dense and (not chain or rescale_form(chain[-1]) == rescale_form(unit))


def _dense_part(chain: Sequence[Unit]) -> Sequence[Unit]:
    while chain and not may_end_chain(chain[-1]):
        chain = chain[:-1]
    return chain if len(chain) >= _FEWEST_LAYERS else ()
