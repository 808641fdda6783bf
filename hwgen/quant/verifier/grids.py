"""The rules for scales and zero points, which are alike for every kind of tensor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hwgen.graph import Quantization, Tensor
from hwgen.quant.targets import CodeType, Target, TensorRule

SAME = 1e-6
"""Scales this close are the same: files store them as float32."""


class Fault(NamedTuple):
    tensor: str
    rule: str
    detail: str


def span(codes: CodeType | Quantization) -> str:
    return f"{codes.low}..{codes.high}"


def first(values: np.ndarray, wrong: np.ndarray) -> str:
    """The first of `values` that is `wrong`, and its channel if there are several."""
    values, wrong = (array.ravel() for array in np.broadcast_arrays(values, wrong))
    index = int(wrong.argmax())
    return f"{values[index]:.7g}" + (f" in channel {index}" if wrong.size > 1 else "")


def grid_faults(tensor: Tensor, rule: TensorRule, target: Target) -> Iterator[Fault]:
    grid = tensor.quantization
    assert grid is not None
    scale, zero_point = grid.scale.astype(np.float64), grid.zero_point

    def fault(kind: str, values: np.ndarray, wrong: np.ndarray, need: str) -> Iterator[Fault]:
        if np.any(wrong):
            yield Fault(tensor.name, kind, f"has the {kind} {first(values, wrong)}, {need}")

    usable = np.isfinite(scale) & (scale > 0)
    yield from fault("scale", scale, ~usable, "and needs a positive, finite one")
    small = usable & (scale < rule.least_scale * (1 - SAME))
    yield from fault("scale", scale, small, f"below the least, {rule.least_scale:g}")
    if target.power_of_two:
        uneven = usable & (np.frexp(scale)[0] != 0.5)
        yield from fault("scale", scale, uneven, "which is no power of two")
    if (grid.low, grid.high) == (0, 1) and np.all(zero_point == 0.5):
        return  # the two codes are -1 and 1
    if rule.symmetric:
        yield from fault("zero point", zero_point, zero_point != 0, "and needs 0")
    else:
        lost = (zero_point % 1 != 0) | (zero_point < grid.low) | (zero_point > grid.high)
        yield from fault("zero point", zero_point, lost, f"which is none of its codes {span(grid)}")


def one_scale_faults(tensor: Tensor, cause: str) -> Iterator[Fault]:
    grid = tensor.quantization
    if grid is not None and max(grid.scale.size, grid.zero_point.size) > 1:
        yield Fault(tensor.name, "granularity", f"has parameters per channel, but {cause}")
