"""Which weights an engine's image holds as short codes, and their bits there."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hwgen.gateware.engine.spec import LONGEST_SCALE_RUN, CodedEngineSpec, EngineSpec
from hwgen.graph.formats import NumberFormat
from hwgen.mapping.engine.jobs import Job


def with_decoder(spec: EngineSpec, jobs: Iterable[Job]) -> EngineSpec:
    """An engine decodes one format: the one that most of the weights have."""
    counts, shifts = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
    for job in jobs:
        if job.format and job.weights is not None and job.groups == 1:
            element = job.format.exponent_bits, job.format.mantissa_bits
            counts[element] += job.weights.size
            shifts[element] = max(shifts.get(element, 0), job.most_shift)
    if not counts:
        return spec
    exponent, mantissa = element = max(sorted(counts), key=counts.__getitem__)
    return CodedEngineSpec(
        **vars(spec), exponent_bits=exponent, mantissa_bits=mantissa, most_shift=shifts[element]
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
