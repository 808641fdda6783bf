"""The constants of a job's channels, in the form that the engine's scalers take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hwgen.gateware.engine.spec import POINT
from hwgen.integer.range import Range
from hwgen.mapping.engine.jobs import BEYOND_BITS, Job

_LEAST_SUM_BITS = 24


@dataclass(frozen=True, eq=False)
class Constants:
    """A channel's result is `(sum + bias) * multiplier >> (POINT + shift)`, rounded by its rule."""

    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    sum_bits: int

    @property
    def multiplier_bits(self) -> int:
        """See `EngineSpec`."""
        low, high = int(self.multiplier.min()), int(self.multiplier.max())
        return max(max(high - 1, 0).bit_length() + 1, max(-low - 1, 0).bit_length() + 2)


_KNOWN: WeakKeyDictionary[Job, Constants] = WeakKeyDictionary()


def constants_of(job: Job, value_bits: int) -> Constants:
    """A job is made for one width of values."""
    if job not in _KNOWN:
        _KNOWN[job] = _constants(job, value_bits)
    return _KNOWN[job]


def _constants(job: Job, value_bits: int) -> Constants:
    """A multiplier or bias that puts all results beyond the clamp is cut to one that just does."""
    lacking = np.maximum(POINT - job.shift, 0).astype(object)
    most = 1 << (POINT + BEYOND_BITS)
    multiplier = np.clip(job.multiplier.astype(object) << lacking, -most, most)
    shift = np.maximum(job.shift - POINT, 0)
    bias, sums = job.bias, job.sums
    if job.weights is not None and job.limbs == 1:
        bits = job.decode.terms[-1].range.signed_bits if job.decode else value_bits
        reach = np.abs(job.weights.astype(np.int64)).sum(axis=(1, 2, 3)) << (bits - 1)
        levels = 2 + max(abs(end - job.zero_point) for end in (job.clamp.low, job.clamp.high))
        active = (levels << (POINT + shift).astype(object)) // np.maximum(abs(multiplier), 1) + 1
        bound = reach + np.where(multiplier == 0, 0, active)
        bias = np.clip(bias.astype(object), -bound, bound).astype(np.int64)
        own = Range(int((bias - reach).min()), int((bias + reach).max()))
        if own.signed_bits < sums.signed_bits or (bias != job.bias).any():
            sums = own
    return Constants(bias, multiplier.astype(np.int64), shift, sums.signed_bits)


def least_widths(jobs: Iterable[Job], value_bits: int) -> dict[str, Any]:
    """The fields of an `EngineSpec` whose scalers take these jobs."""
    found = [constants_of(job, value_bits) for job in jobs]
    return {
        "sum_bits": max([_LEAST_SUM_BITS, *(one.sum_bits for one in found)]),
        "multiplier_bits": max([POINT + 1, *(one.multiplier_bits for one in found)]),
    }
