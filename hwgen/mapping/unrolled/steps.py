"""Turns a run of a program's steps into one circuit.

The circuit takes either whole tensors, where windows and moves are only wiring, or one pixel: the
last axis of every value.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import singledispatchmethod
from typing import Any

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.primitives import (
    Concat,
    Conv,
    Elementwise,
    Pool,
    Primitive,
    Rearrange,
    Reduce,
    Reduction,
    Rescale,
    Reshape,
    Spread,
    Table,
    Threshold,
    TopK,
    Windowed,
)
from hwgen.integer.program import Program
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation
from hwgen.mapping.places import (
    range_in_window,
    reads_own_pixel,
    source_places,
    window_places,
    with_rank,
)
from hwgen.mapping.unrolled import pointwise
from hwgen.mapping.unrolled.builder import Builder
from hwgen.mapping.unrolled.circuit import Bus, Circuit, Wire
from hwgen.mapping.unrolled.eligibility import broadcast_constants
from hwgen.mapping.unrolled.linear import Linear, Sums
from hwgen.mapping.unrolled.truth_tables import fuse_neurons, next_in_neuron


def unroll(
    program: Program, steps: Sequence[Primitive], *, per_pixel: bool = False, extra_depth: int = 2
) -> Circuit:
    """The circuit of `steps`, for each of which `can_unroll` holds.

    Its inputs are the values that the steps read and do not make, in order of first use. Per pixel,
    a first step with a window has an input of its own: all taps, as (rows, columns, channels).
    Its outputs are the values that a port or another step reads.
    """
    unroller = _Unroller(program, per_pixel, extra_depth)
    readers = program.readers()
    for step in steps:
        unroller.apply(step)
        unroller.fuse(step, readers[step.output], steps)
    inside = set(steps)
    return unroller.finish([s.output for s in steps if not inside.issuperset(readers[s.output])])


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares, in order."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


class _Unroller:
    """`values` has an array of `Linear` for each value so far. A pixel keeps its value's rank."""

    def __init__(self, program: Program, per_pixel: bool, extra_depth: int) -> None:
        self.program, self.per_pixel, self.extra_depth = program, per_pixel, extra_depth
        self.builder = Builder()
        self.sums = Sums(self.builder)
        self.values: dict[str, np.ndarray] = {}
        self._inputs: list[Bus] = []
        self._neuron_inputs: dict[str, np.ndarray] = {}

    def apply(self, step: Primitive) -> None:
        self.builder.layer = step.name
        shape, proven = self._shape(step.output), self.program.values[step.output].range
        results = np.asarray(self._build(step, shape), object).reshape(shape)
        self.values[step.output] = _each(lambda x: self.sums.assume(x, proven), results)

    def fuse(
        self, step: Primitive, readers: Sequence[Primitive | None], steps: Sequence[Primitive]
    ) -> None:
        """If `step` ends a layer's neurons, those that are cheaper as truth tables become so."""
        sources = self._neuron_inputs.pop(step.output, None)
        if sources is None:
            return
        if reader := next_in_neuron(readers, steps):
            self._neuron_inputs[reader.output] = sources
        else:
            results = self.values[step.output]
            fused = fuse_neurons(self.sums, sources.flat, list(results.flat))
            self.values[step.output] = np.array(fused, object).reshape(results.shape)

    def wires(self, name: str) -> list[Wire]:
        """The elements of a value, in row-major order."""
        return [self.sums.wire(x) for x in self._read(name).flat]

    def finish(self, names: Sequence[str]) -> Circuit:
        outputs = [Bus(n, tuple(self.wires(n)), self.program.values[n].range) for n in names]
        return self.builder.finish(self._inputs, outputs)

    def windows(self, step: Windowed) -> np.ndarray:
        """What each output position reads, as (positions, taps, channels)."""
        source, result = (self.program.values[name] for name in (step.inputs[0], step.output))
        channels = source.shape[-1]
        if not self.per_pixel:
            places = window_places(step, source.shape, result.shape)
            return self._picked(source.name, places, step.fill)
        if reads_own_pixel(step, source.shape, result.shape):
            return self._read(source.name).reshape(1, 1, channels)
        bounds = range_in_window(step, source.shape, result.shape, source.range)
        return self._input(source.name, (1, math.prod(step.kernel), channels), bounds)

    def _shape(self, name: str) -> Shape:
        shape = self.program.values[name].shape
        return with_rank(shape[-1:], len(shape)) if self.per_pixel else shape

    def _input(self, name: str, shape: Shape, bounds: Range) -> np.ndarray:
        wires = tuple(self.builder.input(bounds) for _ in range(math.prod(shape)))
        self._inputs.append(Bus(name, wires, bounds))
        return _each(Linear, np.array(wires, object)).reshape(shape)

    def _read(self, name: str) -> np.ndarray:
        if name not in self.values:
            bounds = self.program.values[name].range
            self.values[name] = self._input(name, self._shape(name), bounds)
        return self.values[name]

    def _picked(self, name: str, places: np.ndarray, fill: int) -> np.ndarray:
        return np.array([*self._read(name).flat, self.sums.constant(fill)], object)[places]

    def _own(self, array: np.ndarray, axes: int = 1) -> np.ndarray:
        """The part of a step's constants that the circuit needs. A pixel has the last `axes`."""
        return array[(0,) * max(array.ndim - axes, 0) + (...,)] if self.per_pixel else array

    def _reduced(self, reduction: Reduction, lists: np.ndarray) -> list[Linear]:
        """(outer, n, inner) to outer × inner results."""
        rows = lists.swapaxes(1, 2).reshape(-1, lists.shape[1])
        if reduction is Reduction.SUM:
            return [self.sums.total((x, 1) for x in row) for row in rows]
        wires = ([self.sums.wire(x) for x in row] for row in rows)
        return [Linear(self.builder.tree(row, self.builder.maximum)) for row in wires]

    @singledispatchmethod
    def _build(self, step: Primitive, shape: Shape) -> Sequence[Linear] | np.ndarray:
        """The elements of the step's output, in row-major order."""
        raise NotImplementedError(type(step).__name__)

    @_build.register
    def _conv(self, step: Conv, shape: Shape) -> list[Linear]:
        matrices = np.split(step.weights.reshape(len(step.weights), -1).T, step.groups, axis=1)
        results: list[Linear] = []
        self._neuron_inputs[step.output] = windows = self.windows(step)
        for window in windows:
            for part, matrix in zip(np.split(window, step.groups, axis=1), matrices, strict=True):
                results += self.sums.product(list(part.flat), matrix, self.extra_depth)
        biases = np.broadcast_to(step.bias, shape).ravel().tolist()
        return [x.plus(bias) for x, bias in zip(results, biases, strict=True)]

    @_build.register
    def _pool(self, step: Pool, shape: Shape) -> list[Linear]:
        return self._reduced(step.reduction, self.windows(step))

    @_build.register
    def _reduce(self, step: Reduce, shape: Shape) -> list[Linear]:
        return self._reduced(step.reduction, self._read(step.inputs[0]))

    @_build.register
    def _top_k(self, step: TopK, shape: Shape) -> list[Linear]:
        lists = self._read(step.inputs[0])
        results: list[Linear] = []
        for row in lists.swapaxes(1, 2).reshape(-1, lists.shape[1]):
            wires = [self.sums.wire(x) for x in row]
            for i, j in _sorting_network(len(wires)):
                a, b = wires[i], wires[j]
                wires[i], wires[j] = self.builder.maximum(a, b), self.builder.minimum(a, b)
            results += map(Linear, wires[: step.count])
        return results

    @_build.register
    def _rescale(self, step: Rescale, shape: Shape) -> np.ndarray:
        def element(x: Linear, offset: int, multiplier: int, shift: int) -> Linear:
            return pointwise.rescale(self.sums, step, x.plus(offset), multiplier, shift)

        constants = (self._own(array) for array, _ in broadcast_constants(step))
        return _each(element, self._read(step.inputs[0]), *constants)

    @_build.register
    def _threshold(self, step: Threshold, shape: Shape) -> list[Linear]:
        count = step.thresholds.shape[-1]
        rows = np.broadcast_to(self._own(step.thresholds, 2), (*shape, count))
        signs = np.broadcast_to(self._own(step.sign), shape)
        source = self._read(step.inputs[0])
        return [
            pointwise.threshold(
                self.sums,
                self.sums.total([(source.item(place), int(signs[place]))]),
                rows[place].tolist(),
                step.base,
            )
            for place in np.ndindex(shape)
        ]

    @_build.register
    def _table(self, step: Table, shape: Shape) -> list[Linear]:
        source = self._read(step.inputs[0])
        return [pointwise.lookup(self.sums, x.plus(-step.first), step.entries) for x in source.flat]

    @_build.register
    def _elementwise(self, step: Elementwise, shape: Shape) -> list[Linear]:
        sources = [np.broadcast_to(self._read(name), shape) for name in step.inputs]
        constants = {
            position: np.broadcast_to(self._own(term.array), shape)
            for position, term in enumerate(step.terms)
            if term.operation is Operation.CONSTANT
        }
        return [
            pointwise.formula(
                self.sums,
                step.terms,
                [source.item(place) for source in sources],
                {position: int(array[place]) for position, array in constants.items()},
            )
            for place in np.ndindex(shape)
        ]

    @_build.register
    def _reshape(self, step: Reshape, shape: Shape) -> np.ndarray:
        return self._read(step.inputs[0])

    @_build.register
    def _rearrange(self, step: Rearrange, shape: Shape) -> np.ndarray:
        return self._picked(step.inputs[0], source_places(step)[: math.prod(shape)], step.fill)

    @_build.register
    def _concat(self, step: Concat, shape: Shape) -> np.ndarray:
        return np.concatenate([self._read(name) for name in step.inputs], axis=step.axis)

    @_build.register
    def _spread(self, step: Spread, shape: Shape) -> np.ndarray:
        results = _each(self.sums.constant, np.broadcast_to(step.constants, shape))
        results[..., step.places] = self._read(step.inputs[0])
        return results
