"""What training changes in a quantized graph: scales, weights and biases."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from hwgen.graph import Quantization, Tensor
from hwgen.quant.targets import Target
from hwgen.support.errors import InputError
from hwgen.training.rounding import best_gain, straight_through, with_value


def finite(parameter: torch.Tensor) -> np.ndarray:
    if not parameter.isfinite().all():
        raise InputError(
            "Training has made a parameter NaN or infinite. Lower the learning rate, and check "
            "the loss."
        )
    return parameter.detach().numpy()


class LearnedGrid(nn.Module):
    """A grid whose scale is its first one times a learned gain. Its codes and zero stay.

    Powers of two are not learned: they were chosen so that rescaling is a shift.
    """

    def __init__(
        self, first: Quantization, least: float, *, learned: bool, per_channel: bool
    ) -> None:
        super().__init__()
        self._first = first
        self._least = np.minimum(first.scale, np.nextafter(np.float32(least), np.float32(np.inf)))
        learned = learned and not (np.frexp(first.scale)[0] == 0.5).all()
        shape = first.scale.shape if per_channel else ()
        self.log_gain = nn.Parameter(torch.zeros(shape), requires_grad=learned)

    def grid(self) -> Quantization:
        scale = np.maximum(self._first.scale * finite(self.log_gain.exp()), self._least)
        return replace(self._first, scale=np.asarray(scale, self._first.scale.dtype))

    def round(self, values: torch.Tensor, rank: int) -> np.ndarray:
        grid = self.grid()
        return grid.dequantize(grid.quantize(values.detach().numpy(), rank), rank)

    def forward(self, values: torch.Tensor, rounded: np.ndarray, rank: int) -> torch.Tensor:
        """`rounded`, which is `values` on this grid, with gradients for those and the scale."""
        scale = self.grid().parameters(rank)[0]
        gain = self.log_gain.reshape(scale.shape if self.log_gain.ndim else ())
        learned = _floats(scale) * with_value(gain, torch.ones(()))
        traced = straight_through(values, learned, *self._limits(rank), _floats(rounded / scale))
        return with_value(traced, _floats(rounded))

    def fit(self, values: torch.Tensor, rank: int) -> None:
        """Set the scale at which `values` lose least."""
        is_even = self._first.format is None  # the search below knows only even steps
        if self.log_gain.requires_grad and is_even and self._first.axis in (None, 0):
            steps = values.detach() / _floats(self._first.parameters(rank)[0])
            gain = best_gain(steps, *self._limits(rank), per_row=self.log_gain.ndim > 0)
            self.log_gain.data = gain.log()

    def _limits(self, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
        zero_point = self._first.parameters(rank)[1].astype(np.float64)
        return _floats(self._first.low - zero_point), _floats(self._first.high - zero_point)


class Latent(nn.Module):
    """The unrounded values of a constant.

    They are kept as multiples of `unit`, so that one learning rate suits layers of any size, and
    in double precision, which holds 32-bit codes.
    """

    def __init__(self, values: np.ndarray, unit: np.ndarray) -> None:
        super().__init__()
        self.unit: torch.Tensor
        self.register_buffer("unit", torch.tensor(unit, dtype=torch.float64))
        self.values = nn.Parameter(torch.tensor(values, dtype=torch.float64) / self.unit)

    def forward(self) -> torch.Tensor:
        return self.values * self.unit


class LearnedWeights(nn.Module):
    """Weights that are true in `pruned` stay zero, whatever the optimizer does."""

    def __init__(
        self, tensor: Tensor, start: np.ndarray, target: Target | None, pruned: np.ndarray | None
    ) -> None:
        super().__init__()
        assert tensor.quantization is not None and tensor.data is not None
        self._tensor = tensor
        largest = np.abs(start).max(tuple(range(1, start.ndim)), keepdims=True)
        self.latent = Latent(start, np.where(largest > 0, largest, largest.max() or 1))
        self._kept = torch.tensor(True if pruned is None else ~pruned)
        least_scale = target.weights.least_scale if target else 0
        self.scale = LearnedGrid(tensor.quantization, least_scale, learned=True, per_channel=True)
        # Imported binary weights are stored as -1 and 1, and a zero would cost them a second bit.
        limits = tensor.quantization.low, tensor.quantization.high
        self._binary = not target and limits == (-1, 1) and bool(tensor.data.all())

    def tensor(self) -> Tensor:
        assert self._tensor.data is not None
        grid, values = self.scale.grid(), finite(self._unrounded())
        codes = np.where(values < 0, -1, 1) if self._binary else grid.quantize(values, values.ndim)
        return replace(self._tensor, data=codes.astype(self._tensor.data.dtype), quantization=grid)

    def forward(self, rounded: Tensor) -> torch.Tensor:
        return self.scale(self._unrounded().float(), rounded.real_data, len(rounded.shape))

    def fit(self) -> None:
        self.scale.fit(self._unrounded().float(), len(self._tensor.shape))

    def _unrounded(self) -> torch.Tensor:
        return self.latent() * self._kept


class LearnedBias(nn.Module):
    """A bias in steps of input scale × weight scale follows those. Another keeps its form."""

    def __init__(
        self, tensor: Tensor, start: np.ndarray, unit: np.ndarray, sum_scale: np.ndarray | None
    ) -> None:
        super().__init__()
        self._tensor = tensor
        self.latent = Latent(start, unit)
        grid = tensor.quantization
        self._follows = bool(
            grid and sum_scale is not None and np.allclose(grid.scale, sum_scale, 1e-6, 0)
        )

    def tensor(self, sum_scale: np.ndarray | None) -> Tensor:
        assert self._tensor.data is not None
        grid, values, dtype = (
            self._tensor.quantization,
            finite(self.latent()),
            self._tensor.data.dtype,
        )
        if grid is None:
            return replace(self._tensor, data=values.astype(dtype))
        if self._follows and sum_scale is not None:
            grid = replace(
                grid,
                scale=sum_scale,
                zero_point=np.zeros(sum_scale.shape, np.int64),
                axis=0 if sum_scale.ndim else None,
            )
        return replace(self._tensor, data=grid.quantize(values, 1).astype(dtype), quantization=grid)

    def forward(self, rounded: Tensor) -> torch.Tensor:
        return with_value(self.latent().float(), _floats(rounded.real_data))


def _floats(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32))
