"""What is remembered of a tensor's values, in memory that does not grow with their number."""

import math
from collections.abc import Hashable

import numpy as np

from hwgen.quant.sweep import cached_pieces

_BINS = 4096
_AVERAGED_SAMPLES = 100


class Statistics:
    """The extremes and the histogram of one tensor. They do not depend on the size of the batches.

    Attributes:
        low, high: The least and the greatest value.
        mean_low, mean_high: Moving averages of each sample's least and greatest value.
        choices: The ranges that calibrators have picked so far, since a search asks many times.
        counts: Values per bin between `edges`, which lie evenly around zero. Exact zeros are left
            out, because every grid holds them.
    """

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf
        self.mean_low = self.mean_high = 0.0
        self.samples = 0
        self.counts = np.zeros(_BINS, np.int64)
        self.choices: dict[Hashable, tuple[float, float]] = {}
        self._exponent = -200  # the histogram reaches 2 ** exponent, at first less than any float32

    @property
    def edges(self) -> np.ndarray:
        return np.ldexp(np.linspace(-1, 1, _BINS + 1), self._exponent)

    def add(self, values: np.ndarray) -> None:
        """Take in a batch of finite values, samples first."""
        self.choices.clear()
        rows = values.reshape(len(values), -1)
        for low, high in zip(rows.min(axis=1).tolist(), rows.max(axis=1).tolist(), strict=True):
            self.low, self.high = min(self.low, low), max(self.high, high)
            self.samples += 1
            # A plain mean at first, so that the first sample does not outweigh the others.
            weight = 1 / min(self.samples, _AVERAGED_SAMPLES)
            self.mean_low += weight * (low - self.mean_low)
            self.mean_high += weight * (high - self.mean_high)
        if largest := max(-self.low, self.high):
            self._widen(math.frexp(largest)[1])
            per_bin = np.ldexp(1.0, _BINS.bit_length() - 2 - self._exponent)
            for piece in cached_pieces(rows):
                bins = piece * per_bin
                bins = np.floor(bins, out=bins).astype(np.intp)
                bins += _BINS // 2
                self.counts += np.bincount(bins, minlength=_BINS)
                self.counts[_BINS // 2] -= np.count_nonzero(piece == 0)

    def _widen(self, exponent: int) -> None:
        """Bins merge in pairs, so no value ever moves to a wrong one."""
        for _ in range(min(exponent - self._exponent, _BINS.bit_length()) * self.counts.any()):
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(axis=1), _BINS // 4)
        self._exponent = max(exponent, self._exponent)
