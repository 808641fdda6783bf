"""Rounding that gradients pass through, and the scale at which it loses least."""

import torch
from torch import Tensor

_GAINS = 2 ** torch.linspace(0, -4, 33)


def with_value(surrogate: Tensor, value: Tensor) -> Tensor:
    """Exactly `value`, with the gradient of `surrogate`."""
    return value.detach() + (surrogate - surrogate.detach())


def straight_through(
    values: Tensor, scale: Tensor, low: Tensor, high: Tensor, steps: Tensor | None = None
) -> Tensor:
    """`values` as `steps` of `scale`, by default the nearest ones from `low` to `high`.

    Values within the limits get their gradient unchanged. The scale's gradient is the rounding
    error there and the limit elsewhere, so it learns to trade one kind of error for the other.
    """
    limited = (values / scale).clamp(low, high)
    return with_value(limited, limited.round() if steps is None else steps) * scale


def best_gain(steps: Tensor, low: Tensor, high: Tensor, *, per_row: bool) -> Tensor:
    """The factor on a scale with the least squared error for values of that many `steps`."""

    def error(gain: Tensor) -> Tensor:
        rounded = ((steps / gain - low).round() + low).clamp(low, high)
        squares = (rounded * gain - steps).square()
        return squares.reshape(len(squares), -1).sum(1) if per_row else squares.sum()

    return _GAINS[torch.stack([error(gain) for gain in _GAINS]).argmin(0)]
