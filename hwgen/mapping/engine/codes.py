"""Which weights and activations an engine holds as short codes, and the bits of the weights."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hwgen.gateware.engine.spec import LONGEST_SCALE_RUN, EngineSpec, FormatEngineSpec, Minifloat
from hwgen.graph.formats import NumberFormat
from hwgen.integer.primitives import Decode, Encode, Primitive
from hwgen.integer.program import Program
from hwgen.mapping.engine.jobs import Job


def usual_minifloat(program: Program) -> Minifloat | None:
    """An engine has hardware for one format of activations: the one that most of them have."""
    counts, widths = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
    for step in program.steps:
        if isinstance(step, Encode):
            kind, fine = (step.mantissa_bits, step.guard_bits), program.values[step.inputs[0]]
            counts[kind] += fine.size
            widths[kind] = max(widths.get(kind, 2), fine.range.signed_bits - step.guard_bits)
    if not counts:
        return None
    mantissa, guard = kind = max(sorted(counts), key=counts.__getitem__)
    return Minifloat(mantissa_bits=mantissa, guard_bits=guard, number_bits=widths[kind])


def can_code(program: Program, step: Primitive | None, found: Minifloat | None, bits: int) -> bool:
    """Whether `step` is a `Decode` or an `Encode` that an engine's own hardware computes."""
    if not (found and isinstance(step, Decode | Encode)):
        return False
    source, result = (program.values[name].range for name in (*step.inputs, step.output))
    if isinstance(step, Decode):
        fits = source.signed_bits <= bits and result.signed_bits <= found.number_bits
    else:
        fits = result.signed_bits <= bits and source.signed_bits <= found.fine_bits
        fits &= step.guard_bits == found.guard_bits
    return fits and step.mantissa_bits == found.mantissa_bits


def with_decoder(
    spec: EngineSpec, jobs: Collection[Job], minifloat: Minifloat | None
) -> EngineSpec:
    """An engine decodes one format of weights: the one that most of them have."""
    counts, shifts = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
    for job in jobs:
        if job.format and job.weights is not None and job.groups == 1:
            element = job.format.exponent_bits, job.format.mantissa_bits
            counts[element] += job.weights.size
            shifts[element] = max(shifts.get(element, 0), job.most_shift)
    minifloat = minifloat if any(job.decode or job.encode for job in jobs) else None
    if not (counts or minifloat):
        return spec
    exponent, mantissa = element = max(sorted(counts), key=counts.__getitem__, default=(0, 0))
    return FormatEngineSpec(
        **vars(spec),
        exponent_bits=exponent,
        mantissa_bits=mantissa,
        most_shift=shifts.get(element, 0),
        activations=minifloat,
    )


def block_rows(job: Job, places: np.ndarray, fan_in: int) -> int:
    """The rows of weights that one block spans, or 0 if they cannot be short codes.

    `places` are those of the job's input channels in the activations.
    """
    if job.format is None or job.weights is None or job.groups > 1:
        return 0
    if not job.most_shift:
        return LONGEST_SCALE_RUN
    block, depth = job.format.block, job.weights.shape[-1]
    if block >= depth:
        return LONGEST_SCALE_RUN
    return block // fan_in if block % fan_in == 0 and places[-1] == depth - 1 else 0


def elements_and_shifts(
    rows: np.ndarray, run: int, number_format: NumberFormat, spec: EngineSpec
) -> tuple[np.ndarray, np.ndarray]:
    """Each weight of the `rows` without its scale, and each lane's shift for each `run` of them."""
    by_lane = rows.reshape(-1, run * spec.fan_in, spec.lanes).swapaxes(1, 2)
    blocks = replace(number_format, block=run * spec.fan_in)
    parts = blocks.split(by_lane.reshape(-1, blocks.block))
    assert parts is not None, "a run lies within one block"
    elements, scales = (part.reshape(by_lane.shape) for part in parts)
    return elements.swapaxes(1, 2).reshape(rows.shape), np.log2(scales[..., 0]).astype(np.int64)
