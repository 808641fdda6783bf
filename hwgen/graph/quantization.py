"""The annotation that says which real numbers a tensor can hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hwgen.graph.formats import NumberFormat

_WHOLE_IN_FLOAT32 = 2**24
ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "half_even": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "to_zero": np.trunc,
    "away": lambda steps: np.copysign(np.ceil(np.abs(steps)), steps),
    "half_away": lambda steps: np.copysign(np.floor(np.abs(steps) + 0.5), steps),
    "half_to_zero": lambda steps: np.copysign(np.ceil(np.abs(steps) - 0.5), steps),
    # A later rounding that drops two bits or more gives what it would give for the real value.
    "odd": lambda steps: np.floor(steps / 2) + np.ceil(steps / 2),
}


@dataclass(frozen=True, eq=False)
class Quantization:
    """The real values `scale * (code - zero_point)` for integer codes from `low` to `high`.

    `scale` and `zero_point` have no dimensions, or one entry per index of `axis`.

    `rounding` takes a real value to its code. "nearest" rounds ties to even and then adds the zero
    point. Those in `ROUNDINGS` round after adding it, as QONNX does. "sign" is for bipolar values,
    whose codes are 0 and 1 around a zero point of one half: it gives 1 from zero upwards.

    With a `format`, the zero point is 0, and the codes are only the whole numbers that it holds.
    """

    scale: np.ndarray
    zero_point: np.ndarray
    low: int
    high: int
    axis: int | None = None
    rounding: str = "nearest"
    format: NumberFormat | None = None

    def __post_init__(self) -> None:
        if (zero_point := np.asarray(self.zero_point)).dtype.kind in "iu":
            # In a narrow type, its distance from a code would overflow.
            object.__setattr__(self, "zero_point", zero_point.astype(np.int64, copy=False))

    def matches(self, other: "Quantization") -> bool:
        return all(map(np.array_equal, vars(self).values(), vars(other).values()))

    def parameters(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Scale and zero point, shaped to broadcast against a tensor of `rank` dimensions."""
        if self.axis is None:
            return self.scale, self.zero_point
        shape = (-1,) + (1,) * (rank - 1 - self.axis)
        return self.scale.reshape(shape), self.zero_point.reshape(shape)

    def quantize(self, values: np.ndarray, rank: int) -> np.ndarray:
        """The codes of `values`. Axes of `values` before the last `rank` are samples."""
        scale, zero_point = self.parameters(rank)
        steps = np.asarray(values / scale)
        if self.format:
            codes = self.format.nearest(steps)
        elif self.rounding == "nearest":
            codes = np.rint(steps) + zero_point
        elif self.rounding == "sign":
            codes = (values >= 0).astype(np.int64)
        else:
            codes = ROUNDINGS[self.rounding](steps + zero_point.astype(steps.dtype))
        if self.high < _WHOLE_IN_FLOAT32:
            return np.clip(codes, self.low, self.high).astype(np.int64)
        # As a float, such a limit can round up, out of the range and even out of int64.
        at_top = codes >= self.high
        below = np.where(at_top, 0, np.maximum(codes, self.low)).astype(np.int64)
        return np.where(at_top, self.high, np.maximum(below, self.low))

    def dequantize(self, codes: np.ndarray, rank: int) -> np.ndarray:
        scale, zero_point = self.parameters(rank)
        return (codes.astype(np.float64) - zero_point) * scale


def same_grid(first: Quantization | None, second: Quantization | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.matches(second)


def is_new_grid(old: Quantization | None, new: Quantization | None) -> bool:
    """Whether values on the grid `old`, if any, are rounded when a move puts them on `new`."""
    return new is not None and not same_grid(old, new)


def constant_grid(
    steps: np.ndarray, scale: np.ndarray, number_format: NumberFormat | None = None
) -> tuple[np.ndarray, Quantization | None]:
    """The constant `steps * scale` as codes and their grid, or as real values if it has none.

    It has one if the steps are whole and the scale changes along at most one axis.
    """
    steps, scale = np.broadcast_arrays(steps, scale)
    if not steps.size:
        return np.zeros(steps.shape, np.float32), None
    axes = [axis for axis in range(scale.ndim) if (scale != scale.take([0], axis)).any()]
    if len(axes) > 1 or (steps % 1).any():
        return np.array(steps * scale, np.float32), None
    line = np.array(scale[tuple(slice(None) if i in axes else 0 for i in range(scale.ndim))])
    codes = np.array(steps * np.sign(scale), np.int64)
    low, high = int(codes.min()), int(codes.max())
    sizes = np.where(line == 0, np.abs(line).max() or 1, np.abs(line))
    grid = Quantization(sizes, np.zeros(line.shape, np.int64), low, high, min(axes, default=None))
    return codes.astype(np.min_scalar_type(min(low, -high - 1))), replace(
        grid, format=number_format
    )
