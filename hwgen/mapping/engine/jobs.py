"""The steps of a program that an engine can run, each as one window operation and one rescale."""

from dataclasses import dataclass, replace

import numpy as np

from hwgen.gateware.engine.spec import SHIFT_BITS, TABLE_ENTRY_BITS, TABLE_INDEX_BITS, Action, Rule
from hwgen.graph.formats import NumberFormat
from hwgen.integer.primitives import (
    Conv,
    Decode,
    Elementwise,
    Encode,
    Pair,
    Pool,
    Primitive,
    Reduce,
    Reduction,
    Rescale,
    Rounding,
    Table,
    Windowed,
)
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation
from hwgen.mapping.engine.vector.tracing import traced
from hwgen.mapping.places import window_has_padding

_MOST_WEIGHT_BITS, _MOST_SUM_BITS, _MOST_MULTIPLIER_BITS = 16, 48, 36
_FIRST_ROUNDING_BITS = 31
BEYOND_BITS = 19
"""No clamp lies so many bits from its zero point, unless a minifloat is rounded from it."""


@dataclass(frozen=True)
class Window:
    """As in `Windowed`. `source` and `result` are the rows and columns of the two maps."""

    source: Pair
    result: Pair
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)

    @property
    def span(self) -> int:
        """The most positions along an axis, those of the padding included."""
        spans = []
        for axis in 0, 1:
            reach = (self.result[axis] - 1) * self.stride[axis] - self.padding[axis]
            reach += (self.kernel[axis] - 1) * self.dilation[axis]
            spans.append(max(reach, self.source[axis]) + max(self.padding[axis], 0))
        return max(spans)


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """A layer in terms of stored values, which `stored_offset` has moved into a signed range.

    `weights` are those of `Conv`, or None where all are 1. `bias`, `multiplier`, `shift` and `rule`
    have an entry per channel. `sums` is the range after the bias. `tables` has a row per input.
    With several `limbs`, so many channels in a row are the parts of one sum, the lowest first.
    Weights in a `format` have blocks whose scales are shifts of up to `most_shift`.
    `decode` and `encode` are those of `steps` that the engine's coders compute, and not a table.
    """

    steps: tuple[Primitive, ...]
    inputs: tuple[Value, ...]
    output: Value
    action: Action
    window: Window
    fill: int = 0
    weights: np.ndarray | None = None
    groups: int = 1
    tables: np.ndarray | None = None
    sums: Range
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    rule: np.ndarray
    zero_point: int = 0
    clamp: Range
    limbs: int = 1
    format: NumberFormat | None = None
    most_shift: int = 0
    decode: Decode | None = None
    encode: Encode | None = None

    @property
    def layer(self) -> str:
        return self.steps[0].name

    @property
    def macs(self) -> int:
        return 0 if self.weights is None else self.output.size * self.weights[0].size // self.limbs


def stored_offset(values: Range, bits: int) -> int:
    """What is taken off values that would need the sign's bit."""
    half = 1 << (bits - 1)
    return half if values.high >= half else 0


def job_of(
    program: Program,
    step: Primitive,
    rescale: Rescale | None,
    bits: int,
    *,
    decode: Decode | None = None,
    encode: Encode | None = None,
) -> Job | None:
    """`decode`, `step`, `rescale` and `encode` on values of `bits`, or None if that is too much."""
    steps = tuple(filter(None, (decode, step, rescale, encode)))
    inputs = tuple(program.values[name] for name in steps[0].inputs)
    result, output = program.values[step.output], program.values[steps[-1].output]
    if any(value.range.bits > bits or not value.shape for value in (*inputs, output)):
        return None
    channels, offset = output.shape[-1], stored_offset(inputs[0].range, bits)
    flat, zeros = (1, output.size // channels), np.zeros(channels, np.int64)
    taken_off = stored_offset(output.range, bits)
    plain = Job(
        steps=steps,
        inputs=inputs,
        output=output,
        action=Action.DEPTHWISE,
        window=Window(flat, flat),
        sums=result.range,
        bias=zeros + offset,
        multiplier=zeros + 1,
        shift=zeros,
        rule=zeros + Rule.FLOOR,
        zero_point=-taken_off,
        clamp=program.values[(rescale or step).output].range.minus(taken_off),
        decode=decode,
        encode=encode,
    )
    job: Job | None = None
    if isinstance(step, Conv | Pool):
        job = _windowed(plain, step, offset, bits)
    elif isinstance(step, Reduce):
        outer, length, _ = inputs[0].shape
        job = _pooled(replace(plain, window=Window((outer, length), (outer, 1), (1, length))), step)
    elif isinstance(step, Table | Elementwise) and bits == TABLE_INDEX_BITS:
        job = _looked_up(plain, step, result)
    elif isinstance(step, Rescale) and not rescale:
        job, rescale = replace(plain, sums=program.values[step.inputs[0]].range), step
    if job and rescale:
        job = _rescaled(job, rescale, bits)
    if job and decode and job.action in (Action.MAXIMUM, Action.LOOKUP):
        return None
    if job and encode and (np.abs(job.multiplier) >> job.shift >> BEYOND_BITS).any():
        return None
    return job if job and job.sums.signed_bits <= _MOST_SUM_BITS else None


def wide_job_of(
    program: Program, step: Conv, stored: Value, bits: int, decode: Decode | None = None
) -> Job | None:
    """The sums of `step` as they are, in the limbs of `stored`. Each limb is a channel."""
    result = program.values[step.output]
    limbs = stored.size // result.size
    weights, bias = (array.repeat(limbs, axis=0) for array in (step.weights, step.bias))
    source = program.values[(decode or step).inputs[0]]
    view = replace(program, values={source.name: source, step.output: stored})
    job = job_of(view, replace(step, weights=weights, bias=bias), None, bits, decode=decode)
    if not job or result.range.signed_bits > _MOST_SUM_BITS:
        return None
    shift = np.resize(np.arange(limbs) * bits, len(bias))
    steps = (*job.steps[:-1], step)
    return replace(job, steps=steps, sums=result.range, shift=shift, limbs=limbs)


def _windowed(job: Job, step: Windowed, offset: int, bits: int) -> Job | None:
    source, result = job.inputs[0].shape, job.output.shape
    fill = step.fill - offset if window_has_padding(step, source, result) else 0
    if step.run != (1, 1) or Range(fill, fill).signed_bits > bits:
        return None
    sizes = (source[0], source[1]), (result[0], result[1])
    window = Window(*sizes, step.kernel, step.stride, step.dilation, step.padding)
    job = replace(job, window=window, fill=fill)
    if isinstance(step, Pool):
        return _pooled(job, step)
    assert isinstance(step, Conv)
    # A format's numbers are wide however short its codes, so only their sums limit them.
    if Range.of(step.weights).signed_bits > _MOST_WEIGHT_BITS and not step.format:
        return None
    if step.format and not step.format.factors and (parts := step.format.split(step.weights)):
        job = replace(job, format=step.format, most_shift=int(parts[1].max()).bit_length() - 1)
    apart = 1 < step.groups == source[2] == result[2]
    return replace(
        job,
        action=Action.DEPTHWISE if apart else Action.CONVOLVE,
        weights=step.weights,
        groups=step.groups,
        bias=step.bias + offset * step.weights.sum(axis=(1, 2, 3), dtype=np.int64),
    )


def _pooled(job: Job, step: Pool | Reduce) -> Job:
    if step.reduction is Reduction.MAX:
        return replace(job, action=Action.MAXIMUM)
    return replace(job, bias=job.bias * job.window.kernel[0] * job.window.kernel[1])


def _looked_up(job: Job, step: Table | Elementwise, result: Value) -> Job | None:
    """Any function of one value, and any of two that is a sum of one of each, as an addition is."""
    if len(job.inputs) > 2 or any(value.shape != result.shape for value in job.inputs):
        return None
    codes = [np.arange(value.range.low, value.range.high + 1) for value in job.inputs]
    if isinstance(step, Table):
        grid = step.entries.astype(np.int64)[codes[0] - step.first]
    elif any(t.operation is Operation.CONSTANT and t.array.size > 1 for t in step.terms):
        return None
    else:
        sizes = tuple(map(len, codes))
        operands = np.meshgrid(*codes, indexing="ij")
        results = traced(step.terms, [operand.ravel() for operand in operands])
        if results is None:
            return None
        grid = np.broadcast_to(results.ravel(), operands[0].size).reshape(sizes)
    parts = [grid] if grid.ndim == 1 else [grid[:, 0], grid[0] - grid[0, 0]]
    if grid.ndim == 2 and (grid != parts[0][:, None] + parts[1]).any():
        return None
    if any(Range.of(part).signed_bits > TABLE_ENTRY_BITS for part in parts):
        return None
    tables = np.zeros((len(parts), 1 << TABLE_INDEX_BITS), np.int64)
    for table, value, inputs, part in zip(tables, job.inputs, codes, parts, strict=True):
        table[(inputs - stored_offset(value.range, TABLE_INDEX_BITS)) % len(table)] = part
    return replace(job, action=Action.LOOKUP, tables=tables, bias=0 * job.bias)


def _rescaled(job: Job, step: Rescale, bits: int) -> Job | None:
    arrays = step.offset, step.multiplier, step.shift
    if any(array.size > 1 and array.shape[-1] != array.size for array in arrays):
        return None
    offset, multiplier, shift = (
        np.broadcast_to(array.ravel(), job.bias.shape).astype(np.int64) for array in arrays
    )
    zero_point = job.zero_point + step.zero_point
    if (
        Range.of(multiplier).signed_bits > _MOST_MULTIPLIER_BITS
        or shift.max() >= 1 << SHIFT_BITS
        or Range(zero_point, zero_point).signed_bits > bits + 2
    ):
        return None
    rule = np.full(shift.shape, Rule[step.rounding.name])
    if step.rounding is Rounding.TWICE:
        rule[shift <= _FIRST_ROUNDING_BITS] = Rule.HALF_UP
    rule[shift == 0] = Rule.FLOOR
    return replace(
        job,
        sums=Range(job.sums.low + int(offset.min()), job.sums.high + int(offset.max())),
        bias=job.bias + offset,
        multiplier=multiplier,
        shift=shift,
        rule=rule,
        zero_point=zero_point,
    )
