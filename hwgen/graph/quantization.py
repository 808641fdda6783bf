"""The annotation that says which real numbers a tensor can hold."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Quantization:
    """The real values `scale * (code - zero_point)` for integer codes from `low` to `high`.

    `scale` and `zero_point` have no dimensions, or one entry per index of `axis`.
    """

    scale: np.ndarray
    zero_point: np.ndarray
    low: int
    high: int
    axis: int | None = None

    def parameters(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Scale and zero point, shaped to broadcast against a tensor of `rank` dimensions."""
        if self.axis is None:
            return self.scale, self.zero_point
        shape = (-1,) + (1,) * (rank - 1 - self.axis)
        return self.scale.reshape(shape), self.zero_point.reshape(shape)

    def quantize(self, values: np.ndarray, rank: int) -> np.ndarray:
        """The nearest codes, ties to even. Axes of `values` before the last `rank` are samples."""
        scale, zero_point = self.parameters(rank)
        return np.clip(np.rint(values / scale) + zero_point, self.low, self.high).astype(np.int64)

    def dequantize(self, codes: np.ndarray, rank: int) -> np.ndarray:
        scale, zero_point = self.parameters(rank)
        return (codes.astype(np.float64) - zero_point) * scale
