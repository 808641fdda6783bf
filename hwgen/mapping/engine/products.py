"""A product of two tensors in steps of which the array does the multiplying.

For each head, the right tensor becomes the weights of a dense layer. The array multiplies the
stored values and gives the sums limb by limb. One formula joins those and mends the zero points.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from hwgen.graph import NameManager
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.formula import Expression
from hwgen.integer.primitives import MatMul, Primitive, Reduction, Walk
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.jobs import stored_offset
from hwgen.mapping.layout import ceil_div

_LEAST_DEPTH, _LEAST_PRODUCTS = 8, 1024
"""With a smaller head, the vector unit is quicker by itself."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Primitive):
    """Limb number `limb` of the `sums` of the stored values of (rows, 1, depth) times those of
    (depth, 1, columns), as a signed number."""

    limb: int
    sums: Range


def with_array_products(program: Program, bits: int) -> Program:
    values, steps = dict(program.values), list[Primitive]()
    names = NameManager(program.values)
    for step in program.steps:
        if isinstance(step, MatMul) and _suits(step, program, bits):
            steps += _Product(step, values, bits, names).steps()
        else:
            steps.append(step)
    return replace(program, values=values, steps=tuple(steps))


def _suits(step: MatMul, program: Program, bits: int) -> bool:
    (left, right), result = (program.values[n] for n in step.inputs), program.values[step.output]
    depth, heads = left.shape[2] // step.heads, left.shape[0] * step.heads
    is_large = depth >= _LEAST_DEPTH and result.size * depth >= heads * _LEAST_PRODUCTS
    return is_large and max(left.range.bits, right.range.bits) <= bits


class _Product:
    def __init__(
        self, step: MatMul, values: dict[str, Value], bits: int, names: NameManager
    ) -> None:
        self._step, self._values, self._bits, self._names = step, values, bits, names
        self._builder, self._layer = ProgramBuilder(), step.name
        self._left, self._right = (
            self._builder.input(side, values[name].shape, values[name].range)
            for side, name in zip(("left", "right"), step.inputs, strict=True)
        )
        self._batches, self._rows, width = self._left.shape
        self._depth = width // step.heads
        self._columns = values[step.output].shape[2] // step.heads

    def steps(self) -> Iterator[Primitive]:
        """Their values get names of their own in the program, and the last one is the product."""
        step, result = self._step, self._result()
        names = {"left": step.inputs[0], "right": step.inputs[1], result.name: step.output}
        for made in self._builder.steps:
            if made.output not in names:
                own = names[made.output] = self._names.claim(f"{step.output}.{made.output}")
                self._values[own] = replace(self._builder.values[made.output], name=own)
            inputs = tuple(names[name] for name in made.inputs)
            yield replace(made, inputs=inputs, output=names[made.output])

    def _result(self) -> Value:
        builder, bits, depth, sides = (
            self._builder,
            self._bits,
            self._depth,
            (self._left, self._right),
        )
        offsets = [stored_offset(side.range, bits) for side in sides]
        stored = [side.range.minus(offset) for side, offset in zip(sides, offsets, strict=True)]
        most = depth * stored[0].magnitude * stored[1].magnitude
        limbs = self._limbs(Range(-most, most))
        first, second = (int(z) - o for z, o in zip(self._step.zero_points, offsets, strict=True))
        constant = depth * (first * second + second * offsets[0] + first * offsets[1])
        wanted = (second, self._row_sums), (first, self._column_sums)
        corrections = [(factor, sums()) for factor, sums in wanted if factor]

        def joined(*parts: Expression) -> Expression:
            *lower, top = parts[: len(limbs)]
            total = reduce(
                lambda high, low: (high << bits) + (low & (1 << bits) - 1), lower[::-1], top
            )
            pairs = zip(corrections, parts[len(limbs) :], strict=True)
            return reduce(add, (sums * -factor for (factor, _), sums in pairs), total + constant)

        shape = self._batches, self._rows, self._step.heads, self._columns
        operands = [builder.reshape(limb, shape, name=self._layer) for limb in limbs]
        total = builder.elementwise(
            [*operands, *(s for _, s in corrections)], joined, name=self._layer
        )
        return builder.reshape(total, self._values[self._step.output].shape, name=self._layer)

    def _limbs(self, sums: Range) -> list[Value]:
        builder, layer, half = self._builder, self._layer, 1 << (self._bits - 1)
        count, heads = max(2, ceil_div(sums.signed_bits, self._bits)), range(self._step.heads)
        parts: dict[tuple[int, int, int], Value] = {}
        for batch in range(self._batches):
            for head in heads:
                inputs = tuple(value.name for value in self._operands(batch, head))
                for limb in range(count):
                    shape = 1, self._rows, self._columns
                    part = parts[limb, batch, head] = builder.input(
                        "limb", shape, Range(-half, half - 1)
                    )
                    builder.steps.append(
                        Product(name=layer, inputs=inputs, output=part.name, limb=limb, sums=sums)
                    )
        rows = (
            [
                builder.concat([parts[limb, batch, h] for h in heads], 2, name=layer)
                for batch in range(self._batches)
            ]
            for limb in range(count)
        )
        return [builder.concat(each, 0, name=layer) for each in rows]

    def _operands(self, batch: int, head: int) -> tuple[Value, Value]:
        rearrange, rows, depth, columns = (
            self._builder.rearrange,
            self._rows,
            self._depth,
            self._columns,
        )
        walks = [Walk(rows, 1), Walk(1, 0), Walk(depth, 2)]
        left = rearrange(self._left, walks, start=(batch, 0, head * depth), name=self._layer)
        turned = self._step.transposed
        walks = [Walk(depth, 1 + turned), Walk(1, 0), Walk(columns, 2 - turned)]
        start = batch, 0, head * (depth if turned else columns)
        return left, rearrange(self._right, walks, start=start, name=self._layer)

    def _row_sums(self) -> Value:
        sums = self._sums_of_runs(self._left)
        shape = self._batches, self._rows, self._step.heads, 1
        return self._builder.reshape(sums, shape, name=self._layer)

    def _column_sums(self) -> Value:
        """Repeated for every row."""
        batches, heads, columns = self._batches, self._step.heads, self._columns
        if turned := self._step.transposed:
            sums, view = self._sums_of_runs(self._right), (batches, columns, heads)
        else:
            sums = self._builder.reduce(self._right, Reduction.SUM, name=self._layer)
            view = batches, heads, columns
        walks = [
            Walk(batches, 0),
            Walk(self._rows, 0, 0),
            Walk(heads, 1 + turned),
            Walk(columns, 2 - turned),
        ]
        return self._builder.rearrange(sums, walks, view=view, name=self._layer)

    def _sums_of_runs(self, value: Value) -> Value:
        shape = value.size // self._depth, self._depth, 1
        runs = self._builder.reshape(value, shape, name=self._layer)
        return self._builder.reduce(runs, Reduction.SUM, name=self._layer)
