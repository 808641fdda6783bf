"""How the vector unit computes one element of each primitive's result."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce, singledispatch
from operator import add

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.formula import Expression, clip, less, maximum, select
from hwgen.integer.primitives import (
    Conv,
    Elementwise,
    Gather,
    MatMul,
    Pool,
    Primitive,
    Rearrange,
    Recall,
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
from hwgen.integer.program import Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.engine.turns import Overwrite, TakeTurn
from hwgen.mapping.engine.vector.code import Code
from hwgen.mapping.engine.vector.indices import Cell, Index, Variable
from hwgen.mapping.engine.vector.rescaling import rescaling
from hwgen.mapping.engine.vector.tensors import Tensor
from hwgen.mapping.places import with_rank


@dataclass(frozen=True)
class Reader:
    """Gives elements of values: of those in `tensors` from memory, and of the others by the steps
    that they are `made_by`."""

    code: Code
    values: Mapping[str, Value]
    tensors: Mapping[str, Tensor]
    made_by: Mapping[str, Primitive]

    def __call__(self, name: str, index: Index) -> Variable:
        if name in self.made_by:
            found = element(self.made_by[name], self, index)
        else:
            found = self.code.load(self.tensors[name], index)
        return replace(found, range=self.values[name].range)

    def shape(self, name: str) -> Shape:
        return self.values[name].shape

    def in_turn(self, turn: str, part: str) -> Index:
        """Where this turn's `part` begins among those of all turns."""
        return Index.of(self(turn, Index())) * self.values[part].size

    def place(self, sizes: Shape, shape: Shape, index: Index) -> Index:
        """Where `index` in `shape` falls in an array of `sizes` that is broadcast to it."""
        sizes, place = with_rank(sizes, len(shape)), Index()
        if math.prod(sizes) == math.prod(shape):
            return index
        for axis, size in enumerate(sizes):
            if size > 1:
                outer = self.code.divide(index, math.prod(shape[axis + 1 :]))[0]
                place = place * size + self.code.divide(outer, size)[1]
        return place

    def constant(self, array: np.ndarray, shape: Shape, index: Index) -> Variable:
        """The element of an `array` that is broadcast to `shape`."""
        if array.min() == array.max():  # a formula takes it from its range
            return Variable(Cell(), Range.of(array))
        return self.code.load(self.code.constant(array), self.place(array.shape, shape, index))

    def padded(self, name: str, coordinates: list[Index], view: Shape, fill: int) -> Variable:
        """The element at `coordinates` in `view`, or `fill` outside it."""
        index, edges = Index(), []
        for coordinate, size in zip(coordinates, view, strict=True):
            index = index * size + coordinate
            if coordinate.range.low < 0 or coordinate.range.high >= size:
                edges.append((self.code.value(coordinate), size))
        inside = self(name, index)

        def choose(value: Expression, *places: Expression) -> Expression:
            pairs = zip(places, edges, strict=True)
            beyond = [less(place, 0) + less(size - 1, place) for place, (_, size) in pairs]
            return select(less(0, reduce(add, beyond)), fill, value)

        return self.code.compute(choose, inside, *(edge for edge, _ in edges)) if edges else inside

    def reduced(
        self,
        reduction: Reduction,
        counts: Shape,
        terms: Range,
        term: Callable[..., Variable],
    ) -> Variable:
        """The sum or the maximum of `term`, which takes the turns of loops with these `counts`."""
        code, sums, count = self.code, reduction is Reduction.SUM, math.prod(counts)
        limits = Range(terms.low * count, terms.high * count).including(0) if sums else terms
        total = replace(code.number(0 if sums else terms.low), range=limits)
        with ExitStack() as loops:
            turns = [loops.enter_context(code.loop(count)) for count in counts]
            code.compute(add if sums else maximum, term(*turns), total, into=total)
        return total


@singledispatch
def element(step: Primitive, read: Reader, index: Index) -> Variable:
    """The element of the step's result at a row-major `index`."""
    raise NotImplementedError(type(step).__name__)


@element.register
def _reshape(step: Reshape, read: Reader, index: Index) -> Variable:
    return read(step.inputs[0], index)


@element.register
def _elementwise(step: Elementwise, read: Reader, index: Index) -> Variable:
    shape = read.shape(step.output)

    def given(term: Term) -> Variable:
        if term.operation is Operation.CONSTANT:
            return read.constant(term.array, shape, index)
        name = step.inputs[term.parameter]
        repeats = read.values[step.output].size // read.values[name].size
        return read(name, read.code.divide(index, repeats)[0])

    return read.code.formula(step.terms, given)


@element.register
def _rescale(step: Rescale, read: Reader, index: Index) -> Variable:
    arrays, terms = rescaling(step, read.values[step.inputs[0]].range)
    constants = [read.constant(array, read.shape(step.output), index) for array in arrays]
    operands = read(step.inputs[0], index), *constants
    return read.code.formula(terms, lambda term: operands[term.parameter])


@element.register
def _table(step: Table, read: Reader, index: Index) -> Variable:
    value = read(step.inputs[0], index)
    low, high = value.range.low, value.range.high
    entries = read.code.constant(step.entries[low - step.first : high + 1 - step.first])
    return read.code.load(entries, Index.of(value) + -low)


@element.register
def _threshold(step: Threshold, read: Reader, index: Index) -> Variable:
    """A binary search. Each row begins with an unused entry, and is filled up to a power of two."""
    code, shape = read.code, read.shape(step.output)
    sign = read.constant(step.sign, shape, index)
    value = code.compute(lambda a, b: a * b, read(step.inputs[0], index), sign)
    *channels, count = step.thresholds.shape
    levels, beyond = count.bit_length(), value.range.high + 1
    rows = np.full((*channels, 1 << levels), beyond)
    rows[..., 1 : count + 1] = step.thresholds.clip(value.range.low, beyond)
    first = read.place(tuple(channels), shape, index) * (1 << levels)
    counts = Range(0, (1 << levels) - 1)
    reached = replace(code.number(0), range=counts)
    stride = replace(code.number(1 << levels), range=Range(0, 1 << levels))
    with code.loop(levels):
        code.compute(lambda a: a >> 1, stride, into=stride)
        tried = replace(code.compute(add, reached, stride), range=counts)
        level = code.load(code.constant(rows), first + Index.of(tried))
        operands = value, level, reached, tried
        code.compute(lambda a, b, old, new: select(less(a, b), old, new), *operands, into=reached)
    return code.compute(lambda a: a + step.base, reached)


@element.register
def _reduce(step: Reduce, read: Reader, index: Index) -> Variable:
    source = read.values[step.inputs[0]]
    _, length, inner = source.shape
    outer, channel = read.code.divide(index, inner)

    def term(turn: Index) -> Variable:
        return read(source.name, (outer * length + turn) * inner + channel)

    return read.reduced(step.reduction, (length,), source.range, term)


@element.register
def _top_k(step: TopK, read: Reader, index: Index) -> Variable:
    """The largest value that enough others reach, found bit by bit from the top."""
    code, source = read.code, read.values[step.inputs[0]]
    (_, length, inner), low = source.shape, source.range.low
    outer, channel, rank = code.digits(index, (source.shape[0], inner, step.count))
    levels, wanted = source.range.minus(low).bits, code.value(rank)
    limits = Range(low, low + (1 << levels) - 1)
    best = replace(code.number(low), range=limits)
    stride = replace(code.number(1 << levels), range=Range(0, 1 << levels))
    with code.loop(levels):
        code.compute(lambda a: a >> 1, stride, into=stride)
        tried = replace(code.compute(add, best, stride), range=limits)

        def reaches(turn: Index) -> Variable:
            value = read(source.name, (outer * length + turn) * inner + channel)
            return code.compute(lambda a, b: 1 - less(a, b), value, tried)

        operands = wanted, read.reduced(Reduction.SUM, (length,), Range(0, 1), reaches), tried, best
        code.compute(lambda a, b, new, old: select(less(a, b), new, old), *operands, into=best)
    return best


@element.register
def _rearrange(step: Rearrange, read: Reader, index: Index) -> Variable:
    coordinates = [Index(constant=int(start)) for start in step.start]
    turns = read.code.digits(index, [walk.count for walk in step.walks])
    for walk, turn in zip(step.walks, turns, strict=True):
        coordinates[walk.axis] += turn * walk.step
    return read.padded(step.inputs[0], coordinates, step.view, step.fill)


@element.register
def _spread(step: Spread, read: Reader, index: Index) -> Variable:
    code, shape, channels = read.code, read.shape(step.output), len(step.places)
    sources = np.full(shape[-1], -1)
    sources[step.places] = np.arange(channels)
    channel = read.constant(sources, shape, index)
    known = code.compute(lambda a: maximum(a, 0), channel)
    value = read(step.inputs[0], code.divide(index, shape[-1])[0] * channels + Index.of(known))
    operands = channel, read.constant(step.constants, shape, index), value
    return code.compute(lambda a, fixed, live: select(less(a, 0), fixed, live), *operands)


@element.register
def _gather(step: Gather, read: Reader, index: Index) -> Variable:
    code, (rows, width) = read.code, step.rows.shape
    token, column = code.divide(index, width)
    row = code.compute(lambda a: clip(a, 0, rows - 1), read(step.inputs[0], token))
    return code.load(code.constant(step.rows), Index.of(row) * width + column)


@element.register
def _matmul(step: MatMul, read: Reader, index: Index) -> Variable:
    left, right = (read.values[name] for name in step.inputs)
    (batches, rows, width), heads = left.shape, step.heads
    depth, columns = width // heads, read.shape(step.output)[2] // heads
    batch, row, head, column = read.code.digits(index, (batches, rows, heads, columns))

    def term(turn: Index) -> Variable:
        line, within = (column, turn) if step.transposed else (turn, column)
        held = (batch * right.shape[1] + line) * right.shape[2] + head * (right.shape[2] // heads)
        factors = (
            read(left.name, (batch * rows + row) * width + head * depth + turn),
            read(right.name, held + within),
        )
        first, second = map(int, step.zero_points)
        return read.code.compute(lambda a, b: (a - first) * (b - second), *factors)

    pairs = zip((left, right), step.zero_points, strict=True)
    most = math.prod(value.range.minus(int(zero)).magnitude for value, zero in pairs)
    return read.reduced(Reduction.SUM, (depth,), Range(-most, most), term)


def _window(step: Windowed, read: Reader, index: Index) -> tuple[Index, Callable[..., Variable]]:
    """The result's channel, and the input at a row and a column of its window and a channel."""
    *place, channel = read.code.digits(index, read.shape(step.output))
    corner = []
    for axis, position in enumerate(place):
        run, within = read.code.divide(position, step.run[axis])
        corner.append(
            run * step.stride[axis] + within * step.run_stride[axis] + -step.padding[axis]
        )

    def tap(row: Index, column: Index, depth: Index) -> Variable:
        y, x = corner[0] + row * step.dilation[0], corner[1] + column * step.dilation[1]
        return read.padded(step.inputs[0], [y, x, depth], read.shape(step.inputs[0]), step.fill)

    return channel, tap


@element.register
def _pool(step: Pool, read: Reader, index: Index) -> Variable:
    channel, tap = _window(step, read, index)
    terms = read.values[step.inputs[0]].range.including(step.fill)
    return read.reduced(step.reduction, step.kernel, terms, lambda y, x: tap(y, x, channel))


@element.register
def _conv(step: Conv, read: Reader, index: Index) -> Variable:
    code, (outputs, rows, columns, depth) = read.code, step.weights.shape
    channel, tap = _window(step, read, index)
    first = code.divide(channel, outputs // step.groups)[0] * depth

    def term(y: Index, x: Index, z: Index) -> Variable:
        place = ((channel * rows + y) * columns + x) * depth + z
        weight = read.constant(step.weights, step.weights.shape, place)
        return code.compute(lambda a, b: a * b, weight, tap(y, x, first + z))

    values = read.values[step.inputs[0]].range.including(step.fill)
    most = values.magnitude * Range.of(step.weights).magnitude
    total = read.reduced(Reduction.SUM, (rows, columns, depth), Range(-most, most), term)
    return code.compute(add, total, read.constant(step.bias, (outputs,), channel))


@element.register
def _take_turn(step: TakeTurn, read: Reader, index: Index) -> Variable:
    return read(step.inputs[0], read.in_turn(step.inputs[1], step.output) + index)


@element.register
def _count_turn(step: Overwrite, read: Reader, index: Index) -> Variable:
    return read.code.compute(lambda turn: turn + 1, read(step.inputs[0], index))


@element.register
def _recall(step: Recall, read: Reader, index: Index) -> Variable:
    """Of a single step. If it carries, its input holds what the frame before left."""
    start = read.constant(step.start.ravel(), (step.start.size,), index)
    if not step.carries:
        return read.code.compute(lambda a: a, start)
    return read.code.compute(select, read.code.fresh(), start, read(step.inputs[0], index))
