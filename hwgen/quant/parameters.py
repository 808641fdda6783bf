"""Scales and zero points for activations, weights and biases."""

from dataclasses import replace

import numpy as np

from hwgen.graph import Quantization, Tensor
from hwgen.quant.targets import CodeType, Target

_LEAST_SCALE = float(np.finfo(np.float32).tiny)
_LEAST_BIAS_LIMIT = 1 << 20


def activation_grid(low: float, high: float, codes: CodeType) -> Quantization:
    """The finest grid that spans `low` to `high` and holds zero exactly, as padding needs."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = np.float32(max((high - low or 1.0) / (codes.high - codes.low), _LEAST_SCALE))
    zero_point = np.clip(round(codes.low - low / float(scale)), codes.low, codes.high)
    return Quantization(np.array(scale), np.array(zero_point, np.int64), codes.low, codes.high)


def fixed_grid(low: float, high: float, codes: CodeType) -> Quantization:
    """The grid of a function with known limits. As in TFLite, `high` is one step past its end."""
    return activation_grid(low, high - (high - low) / (codes.high - codes.low + 1), codes)


def quantize_weights(
    weights: Tensor, bias: Tensor | None, source: Quantization, target: Target
) -> list[Tensor]:
    """A layer's weights and, if it has one, its bias, for inputs on the grid `source`."""
    rows = np.abs(weights.real_data.reshape(weights.shape[0], -1)).astype(np.float64)
    scale = rows.max(axis=1) / target.weights.high
    if bias is not None:
        # A bias is in units of input scale × weight scale, so near-zero weights would make it
        # huge. Their scale grows until it fits its type and does not dwarf the largest sum,
        # beyond which it would only widen the accumulator.
        largest_sum = rows.shape[1] * target.weights.high * (source.high - source.low)
        limit = min(max(4 * largest_sum, _LEAST_BIAS_LIMIT), target.bias.high // 2)
        scale = np.maximum(scale, np.abs(bias.real_data) / np.float64(source.scale) / limit)
    # A channel of zeros can have any scale. That of another keeps the rescaler narrow.
    scale = np.where(scale > 0, scale, scale.max() or 1 / target.weights.high)
    scale = np.maximum(scale, _LEAST_SCALE).astype(np.float32)
    result = [_symmetric(weights, scale, target.weights)]
    if bias is not None:
        result.append(_symmetric(bias, scale.astype(np.float64) * source.scale, target.bias))
    return result


def _symmetric(tensor: Tensor, scale: np.ndarray, codes: CodeType) -> Tensor:
    grid = Quantization(scale, np.zeros(len(scale), np.int64), codes.low, codes.high, axis=0)
    data = grid.quantize(tensor.real_data.astype(np.float64), len(tensor.shape))
    return replace(tensor, data=data.astype(np.min_scalar_type(codes.low)), quantization=grid)
