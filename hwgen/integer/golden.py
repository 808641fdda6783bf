"""The golden model: a `Program` computed exactly on whole tensors, many samples at once."""

from collections.abc import Iterable, Mapping
from functools import reduce, singledispatch

import numpy as np

from hwgen.graph import Shape
from hwgen.graph.loops import Carried
from hwgen.integer.broadcasting import aligned
from hwgen.integer.convolving import convolve
from hwgen.integer.evaluation import evaluate, look_up
from hwgen.integer.floats import exact_type, rescale_in_floats
from hwgen.integer.primitives import (
    Concat,
    Conv,
    Elementwise,
    Gather,
    MatMul,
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
)
from hwgen.integer.program import Program, Value
from hwgen.integer.remembering import run_with_state
from hwgen.integer.rounding import magnitude, rescale
from hwgen.integer.thresholds import count_thresholds
from hwgen.integer.walks import gather
from hwgen.integer.windows import taps
from hwgen.support.errors import InputError
from hwgen.support.one_thread import one_thread

# Samples run in batches whose largest tensor has about this many elements.
_BATCH_ELEMENTS = 1 << 20
_FEWEST_FOR_FLOATS = 1 << 12
_WORTH_COMPILING = 1 << 28
_COMBINE: dict[Reduction, np.ufunc] = {Reduction.SUM: np.add, Reduction.MAX: np.maximum}


class _Workload:
    """Loading compiled loops takes about as long as NumPy does for `_WORTH_COMPILING` values."""

    values = 0

    def add(self, values: int) -> bool:
        """Whether the process has enough to do for them."""
        self.values += values
        return self.values >= _WORTH_COMPILING


_workload = _Workload()


@one_thread()  # its blocks are too small to repay further threads
def execute(
    program: Program,
    codes: Mapping[str, np.ndarray],
    keep: Iterable[str] | None = None,
    *,
    carried: Carried | None = None,
) -> dict[str, np.ndarray]:
    """The values named in `keep`, by default those at the output ports.

    `codes` has the value of each input port. All arrays are (samples, *shape). For a program with
    state, the samples are a new stream, or go on from the earlier calls with the same `carried`.
    """
    names = [port.value for port in program.outputs] if keep is None else list(keep)
    inputs = {p.value: _checked(program.values[p.value], codes[p.value]) for p in program.inputs}
    samples = len(next(iter(inputs.values())))
    results = {name: np.empty((samples, *program.values[name].shape), np.int64) for name in names}
    last_reader = {name: step for step in program.steps for name in step.inputs}
    size, carried = batch_size(program), {} if carried is None else carried
    quick = _workload.add(samples * sum(value.size for value in program.values.values()))
    for start in range(0, samples, size):
        batch = slice(start, start + size)
        live = {name: array[batch] for name, array in inputs.items()}
        if program.has_state:
            live = {name: array.astype(np.int64) for name, array in live.items()}
            run_with_state(program, live, carried, compute)
        else:
            for step in program.steps:
                shape = program.values[step.output].shape
                operands = (live[name] for name in step.inputs)
                live[step.output] = _in_any_type(step, shape, *operands, compiled=quick)
                for name in set(step.inputs) - results.keys():
                    if last_reader[name] is step:
                        del live[name]
        for name, result in results.items():
            result[batch] = live[name]
    return results


def batch_size(program: Program) -> int:
    """How many samples to compute together, so that memory does not grow with the data."""
    return max(1, _BATCH_ELEMENTS // max(value.size for value in program.values.values()))


def _checked(value: Value, codes: np.ndarray) -> np.ndarray:
    """Every proven width rests on the inputs' ranges, so nothing outside them may enter."""
    if codes.shape[1:] != value.shape or codes.dtype.kind not in "iu":
        raise InputError(
            f"{value.name!r} takes integers of shape {value.shape} per sample, "
            f"not {codes.dtype} of shape {codes.shape[1:]}."
        )
    if codes.size and not value.range.low <= int(codes.min()) <= codes.max() <= value.range.high:
        raise InputError(
            f"{value.name!r} takes codes from {value.range.low} to {value.range.high}, "
            f"but the data goes from {codes.min()} to {codes.max()}."
        )
    return codes


def _in_any_type(
    step: Primitive, shape: Shape, *inputs: np.ndarray, compiled: bool = False
) -> np.ndarray:
    """As `compute`, but whole numbers come and go in any type, which spares converting them."""
    result = None
    if compiled and isinstance(step, Conv | Rescale):
        from hwgen.integer.compiled import compiled_result

        if (result := compiled_result(step, shape, *inputs)) is not None:
            return result
    if isinstance(step, Conv):
        result = convolve(step, shape, *inputs)
    elif isinstance(step, Reshape):
        result = compute(step, shape, *inputs)
    elif isinstance(step, Rescale) and inputs[0].size >= _FEWEST_FOR_FLOATS:
        result = rescale_in_floats(step, *inputs)
    elif isinstance(step, Elementwise) and all(each.shape[1:] == shape for each in inputs):
        result = look_up(step, inputs)
    if result is None:
        return compute(step, shape, *(each.astype(np.int64, copy=False) for each in inputs))
    return result


@singledispatch
def compute(step: Primitive, shape: Shape, *inputs: np.ndarray) -> np.ndarray:
    """The result of one step, whose output has `shape`, for a batch of samples."""
    raise NotImplementedError(type(step).__name__)


@compute.register
def _conv(step: Conv, shape: Shape, maps: np.ndarray) -> np.ndarray:
    return convolve(step, shape, maps).astype(np.int64, copy=False)


@compute.register
def _matmul(step: MatMul, shape: Shape, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = left - step.zero_points[0], right - step.zero_points[1]
    dtype = exact_type(magnitude(left) * magnitude(right) * left.shape[3] // step.heads)
    rows, held = (
        side.astype(dtype).reshape(*side.shape[:3], step.heads, -1).swapaxes(2, 3)
        for side in (left, right)
    )
    sums = rows @ (held.swapaxes(3, 4) if step.transposed else held)
    return sums.swapaxes(2, 3).astype(np.int64).reshape(len(left), *shape)


@compute.register
def _pool(step: Pool, shape: Shape, maps: np.ndarray) -> np.ndarray:
    return reduce(_COMBINE[step.reduction], taps(step, maps, shape))


@compute.register
def _reduce(step: Reduce, shape: Shape, values: np.ndarray) -> np.ndarray:
    return _COMBINE[step.reduction].reduce(values, axis=2, keepdims=True)


@compute.register
def _top_k(step: TopK, shape: Shape, values: np.ndarray) -> np.ndarray:
    descending = np.sort(values, axis=2)[:, :, ::-1]
    return descending[:, :, : step.count].swapaxes(2, 3).reshape(len(values), *shape)


@compute.register
def _rescale(step: Rescale, shape: Shape, values: np.ndarray) -> np.ndarray:
    return rescale(step, values)


@compute.register
def _reshape(step: Reshape, shape: Shape, values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), *shape)


@compute.register
def _rearrange(step: Rearrange, shape: Shape, values: np.ndarray) -> np.ndarray:
    return gather(step, values).reshape(len(values), *shape)


@compute.register
def _concat(step: Concat, shape: Shape, *parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, axis=step.axis + 1)


@compute.register
def _spread(step: Spread, shape: Shape, values: np.ndarray) -> np.ndarray:
    result = np.full((len(values), *shape), step.constants, np.int64)
    result[..., step.places] = values
    return result


@compute.register
def _gather(step: Gather, shape: Shape, indices: np.ndarray) -> np.ndarray:
    return step.rows.take(indices, axis=0, mode="clip").astype(np.int64).reshape(-1, *shape)


@compute.register
def _table(step: Table, shape: Shape, values: np.ndarray) -> np.ndarray:
    return step.entries.astype(np.int64)[values - step.first]


@compute.register
def _threshold(step: Threshold, shape: Shape, values: np.ndarray) -> np.ndarray:
    return count_thresholds(step, values)


@compute.register
def _elementwise(step: Elementwise, shape: Shape, *inputs: np.ndarray) -> np.ndarray:
    operands = [values.reshape(len(values), *aligned(values.shape[1:], shape)) for values in inputs]
    return np.broadcast_to(evaluate(step.terms, operands), (len(inputs[0]), *shape))
