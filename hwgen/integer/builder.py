"""Assembles a `Program` step by step, with each value's shape inferred and its range proved."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hwgen.graph import Graph, NameManager, Quantization, Shape, Tensor
from hwgen.graph.rounding import Rounding
from hwgen.integer.bounds import Bounds, prove
from hwgen.integer.broadcasting import aligned, held_shape, repeating_walks
from hwgen.integer.formula import Operand, trace
from hwgen.integer.primitives import (
    Concat,
    Conv,
    Elementwise,
    Gather,
    MatMul,
    Pair,
    Pool,
    Primitive,
    Rearrange,
    Reduce,
    Reduction,
    Rescale,
    Reshape,
    Table,
    Threshold,
    TopK,
    Walk,
    Windowed,
)
from hwgen.integer.program import Port, Program, Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation


class ProgramBuilder:
    """Each method adds one step and returns its output `Value`.

    All of them take `name`, the layer, and optionally `output`, the value's name, and `sources`.
    `conv` and `pool` also take the fields of `Windowed`. With `declared`, a step that rounds to one
    of those values has loaded constants, and that range.

        builder = ProgramBuilder()
        image = builder.input("image", (8, 8, 3), Range(-128, 127))
        sums = builder.conv(image, weights, name="conv", padding=(1, 1))
        program = builder.finish(builder.rescale(sums, name="conv", shift=9))
    """

    def __init__(self, name: str = "model", declared: Mapping[str, Range] | None = None) -> None:
        self.declared = declared or {}
        self._proven: dict[str, Range] = {}
        self.name = name
        self.values: dict[str, Value] = {}
        self.steps: list[Primitive] = []
        self._inputs: list[Value] = []
        self._bounds: dict[str, Bounds] = {}
        self._names = NameManager()

    def input(self, name: str, shape: Shape, limits: Range) -> Value:
        self._inputs.append(self._define(name, Bounds.uniform(shape, limits)))
        return self._inputs[-1]

    def add(self, step: Primitive, shape: Shape) -> Value:
        """Add any step but a `Spread`. Its output gets a number if its name is taken."""
        sources = (self._bounds[name] for name in step.inputs)
        bounds = proven = prove(replace(step, loaded=None), shape, *sources)
        if isinstance(step, Gather | Rescale | Table | Threshold) and not step.loaded:
            step = replace(step, loaded=self.declared.get(step.output))
        elif isinstance(step, Elementwise) and any(term.loaded for term in step.terms):
            step = replace(step, loaded=bounds.range)
        if step.loaded:
            step = replace(step, loaded=step.loaded.union(proven.range))
            bounds = Bounds.uniform(shape, step.loaded or proven.range)
        value = self._define(step.output, bounds)
        if isinstance(step, Conv):
            self._proven[value.name] = proven.range
        self.steps.append(replace(step, output=value.name))
        return value

    def proven(self, value: Value) -> Range:
        """The range of sums with the present weights, which is less than a loaded step declares."""
        return self._proven.get(value.name, value.range)

    def conv(
        self,
        source: Value,
        weights: np.ndarray,
        bias: ArrayLike = 0,
        *,
        groups: int = 1,
        padding_after: Pair | None = None,
        **fields: Any,
    ) -> Value:
        """`padding_after` is below and to the right, and by default the same as `padding`."""
        outputs, rows, columns, depth = weights.shape
        if source.shape[2] != depth * groups or outputs % groups:
            raise ValueError(f"{groups} groups of {weights.shape} do not fit {source.shape}")
        step = Conv(
            kernel=(rows, columns),
            weights=weights.astype(np.int64),
            bias=np.broadcast_to(bias, outputs).astype(np.int64),
            groups=groups,
            **_wired(source, fields),
        )
        return self.add(step, (*_positions(step, source, padding_after), outputs))

    def matmul(
        self,
        left: Value,
        right: Value,
        *,
        heads: int = 1,
        transposed: bool = False,
        zero_points: Pair = (0, 0),
        **fields: Any,
    ) -> Value:
        (batch, rows, width), (_, tokens, held) = left.shape, right.shape
        depth, columns = (held // heads, tokens) if transposed else (tokens, held // heads)
        if right.shape[0] != batch or held % heads or width != heads * depth:
            raise ValueError(f"{heads} heads of {left.shape} do not fit {right.shape}")
        wired = _wired(left, fields | {"inputs": (left.name, right.name)})
        step = MatMul(heads=heads, transposed=transposed, zero_points=zero_points, **wired)
        return self.add(step, (batch, rows, heads * columns))

    def pool(
        self,
        source: Value,
        reduction: Reduction,
        *,
        padding_after: Pair | None = None,
        **fields: Any,
    ) -> Value:
        step = Pool(reduction=reduction, **_wired(source, fields))
        return self.add(step, (*_positions(step, source, padding_after), source.shape[2]))

    def reduce(self, source: Value, reduction: Reduction, **fields: Any) -> Value:
        outer, _, inner = source.shape
        return self.add(Reduce(reduction=reduction, **_wired(source, fields)), (outer, 1, inner))

    def top_k(self, source: Value, count: int, **fields: Any) -> Value:
        outer, length, inner = source.shape
        if not 1 < count <= length:
            raise ValueError(f"top_k takes 2 to {length} values, not {count}; reduce finds one")
        return self.add(TopK(count=count, **_wired(source, fields)), (outer, 1, inner * count))

    def rescale(
        self,
        source: Value,
        *,
        offset: ArrayLike = 0,
        multiplier: ArrayLike = 1,
        shift: ArrayLike = 0,
        rounding: Rounding = Rounding.TWICE,
        zero_point: int = 0,
        low: int = -128,
        high: int = 127,
        **fields: Any,
    ) -> Value:
        step = Rescale(
            offset=np.asarray(offset, np.int64),
            multiplier=np.asarray(multiplier, np.int64),
            shift=np.asarray(shift, np.int64),
            rounding=rounding,
            zero_point=zero_point,
            low=low,
            high=high,
            **_wired(source, fields),
        )
        shapes = step.offset.shape, step.multiplier.shape, step.shift.shape
        if np.broadcast_shapes(source.shape, *shapes) != source.shape or step.shift.min() < 0:
            raise ValueError(f"the constants of {step.name!r} do not fit {source.shape}")
        return self.add(step, source.shape)

    def reshape(self, source: Value, shape: Shape, **fields: Any) -> Value:
        """Adds nothing if `source` has that shape already."""
        if math.prod(shape) != source.size:
            raise ValueError(f"{source.shape} cannot become {shape}")
        if shape == source.shape:
            return source
        return self.add(Reshape(**_wired(source, fields)), shape)

    def rearrange(
        self,
        source: Value,
        walks: Sequence[Walk],
        *,
        view: Shape | None = None,
        start: Sequence[int] | None = None,
        shape: Shape | None = None,
        **fields: Any,
    ) -> Value:
        """By default `view` is the source's shape, `start` its origin, `shape` the walks' counts.

        Also takes `fill`.
        """
        view = source.shape if view is None else tuple(view)
        start = (0,) * len(view) if start is None else tuple(start)
        counts = tuple(walk.count for walk in walks)
        shape = counts if shape is None else tuple(shape)
        fits = math.prod(view) == source.size and math.prod(counts) == math.prod(shape)
        if not fits or len(start) != len(view) or any(not 0 <= w.axis < len(view) for w in walks):
            raise ValueError(f"{walks} through {view} do not take {source.shape} to {shape}")
        step = Rearrange(view=view, start=start, walks=tuple(walks), **_wired(source, fields))
        return self.add(step, shape)

    def broadcast(self, source: Value, shape: Shape, **fields: Any) -> Value:
        """`source` repeated as in NumPy. Adds nothing if it is as large as `shape` already."""
        view = aligned(source.shape, shape)
        if view == shape:
            return source
        return self.rearrange(source, repeating_walks(view, shape), view=view, **fields)

    def concat(self, parts: Sequence[Value], axis: int, **fields: Any) -> Value:
        """Adds nothing for a single part."""
        if len(parts) == 1:
            return parts[0]
        axis %= len(parts[0].shape)
        [(before, after)] = {(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
        names = tuple(part.name for part in parts)
        step = Concat(axis=axis, **_wired(parts[0], fields | {"inputs": names}))
        return self.add(step, (*before, sum(part.shape[axis] for part in parts), *after))

    def table(
        self, source: Value, entries: ArrayLike, *, first: int | None = None, **fields: Any
    ) -> Value:
        """`entries[0]` is the result for `first`, by default the lowest value of `source`."""
        first = source.range.low if first is None else first
        step = Table(first=first, entries=np.asarray(entries, np.int64), **_wired(source, fields))
        return self.add(step, source.shape)

    def gather(self, source: Value, rows: np.ndarray, **fields: Any) -> Value:
        # A table can hold millions of values, and is stored with the design.
        narrow = rows.astype(np.min_scalar_type(min(int(rows.min()), -int(rows.max()) - 1, -1)))
        step = Gather(rows=narrow, **_wired(source, fields))
        return self.add(step, (1, source.size, rows.shape[1]))

    def threshold(
        self,
        source: Value,
        thresholds: ArrayLike,
        *,
        sign: ArrayLike = 1,
        base: int = 0,
        **fields: Any,
    ) -> Value:
        step = Threshold(
            thresholds=np.asarray(thresholds, np.int64),
            sign=np.asarray(sign, np.int64),
            base=base,
            **_wired(source, fields),
        )
        shape = np.broadcast_shapes(source.shape, step.thresholds.shape[:-1], step.sign.shape)
        ascending = (step.thresholds[..., 1:] >= step.thresholds[..., :-1]).all()
        if shape != source.shape or not ascending or (abs(step.sign) != 1).any():
            raise ValueError(f"the thresholds of {step.name!r} do not ascend or fit {source.shape}")
        return self.add(step, source.shape)

    def elementwise(
        self, inputs: Sequence[Value], function: Callable[..., Operand], **fields: Any
    ) -> Value:
        """`function` takes one `formula.Expression` per input and returns the result.

        Inputs and constant arrays broadcast as in NumPy. That is free over an input's trailing
        axes, and otherwise adds a `Rearrange`.
        """
        terms = trace(function, [source.range for source in inputs], fields["name"])
        arrays = [term.array.shape for term in terms if term.operation is Operation.CONSTANT]
        shape = np.broadcast_shapes(*(source.shape for source in inputs), *arrays)
        wanted = [held_shape(source.shape, shape) for source in inputs]
        if shape not in wanted:
            wanted[0] = shape
        layer: dict[str, Any] = fields | {"output": f"{fields['name']}_operand"}
        names = [
            self.broadcast(source, held, **layer).name
            for source, held in zip(inputs, wanted, strict=True)
        ]
        step = Elementwise(terms=terms, **_wired(inputs[0], fields))
        return self.add(replace(step, inputs=tuple(names)), shape)

    def finish(self, *outputs: Value) -> Program:
        """A program whose model inputs and outputs are the plain integers at its ports."""
        convs = [step for step in self.steps if isinstance(step, Conv)]
        return Program(
            name=self.name,
            values=dict(self.values),
            steps=tuple(self.steps),
            inputs=tuple(map(_plain_port, self._inputs)),
            outputs=tuple(map(_plain_port, outputs)),
            prologue=_identity("prologue", self._inputs),
            epilogue=_identity("epilogue", outputs),
            macs=sum(self.values[step.output].size * self._terms(step) for step in self.steps),
            weights=sum(conv.weights.size for conv in convs),
        )

    def _terms(self, step: Primitive) -> int:
        """The products in each of the step's results."""
        if isinstance(step, MatMul):
            return self.values[step.inputs[0]].shape[2] // step.heads
        return step.weights[0].size if isinstance(step, Conv) else 0

    def _define(self, wanted: str, bounds: Bounds) -> Value:
        name = self._names.claim(wanted)
        self._bounds[name] = bounds
        self.values[name] = Value(name, bounds.shape, bounds.range)
        return self.values[name]


def _wired(source: Value, fields: dict[str, Any]) -> dict[str, Any]:
    return {"inputs": (source.name,), "output": fields["name"], **fields}


def _positions(step: Windowed, source: Value, padding_after: Pair | None) -> Shape:
    after = padding_after or step.padding
    positions = []
    for axis in (0, 1):
        span = (step.kernel[axis] - 1) * step.dilation[axis] + 1
        span += (step.run[axis] - 1) * step.run_stride[axis]
        room = step.padding[axis] + source.shape[axis] + after[axis] - span
        if room < 0:
            raise ValueError(f"the window of {step.name!r} is larger than its padded input")
        positions.append((room // step.stride[axis] + 1) * step.run[axis])
    return tuple(positions)


def _plain_port(value: Value) -> Port:
    codes = Quantization(np.array(1.0), np.array(0), value.range.low, value.range.high)
    return Port(value.name, value.name, value.shape, tuple(range(len(value.shape))), codes)


def _identity(name: str, values: Sequence[Value]) -> Graph:
    tensors = {
        value.name: Tensor(value.name, value.shape, "int64", None, _plain_port(value).quantization)
        for value in values
    }
    return Graph(name, tensors, (), tuple(tensors), tuple(tensors))
