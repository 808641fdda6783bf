"""One rescaler for the layers that take turns on an array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer.primitives import Conv, Rescale
from hwgen.integer.range import Range
from hwgen.mapping.plan import Unit, shape_of
from hwgen.mapping.rescaling import Rescaler
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.sliding import seen_range

Form = tuple[Rounding, int, int]


class JointRescale:
    """Each layer's results are moved into the range of the last one's, by its entry in `moves`.

    The bias of the layer that reads them must make up for that.
    """

    def __init__(self, layers: Sequence[Unit]) -> None:
        self._layers = layers
        self._steps: list[Any] = [layer.steps[1] for layer in layers]
        self.results = _clamp(layers[-1])
        self.moves = [self.results.low - step.low for step in self._steps]

    @cached_property
    def rescaler(self) -> Rescaler:
        steps, sizes = self._steps, [layer.output.shape[-1] for layer in self._layers]

        def joined(constants: Sequence[Any]) -> Any:
            each = zip(constants, sizes, strict=True)
            return np.concatenate([np.broadcast_to(c, (1, 1, n)).ravel() for c, n in each])

        def bounds(layer: Unit) -> tuple[np.ndarray, np.ndarray]:
            seen = seen_range(conv := conv_of(layer), layer.inputs[0], layer.output)
            return conv.channel_bounds(seen.low, seen.high)

        step = replace(
            steps[-1],
            offset=joined([step.offset for step in steps]),
            multiplier=joined([step.multiplier for step in steps]),
            shift=joined([step.shift for step in steps]),
            zero_point=joined([s.zero_point + n for s, n in zip(steps, self.moves, strict=True)]),
        )
        low, high = map(joined, zip(*map(bounds, self._layers), strict=True))
        output = replace(self._layers[-1].output, shape=(1, 1, sum(sizes)), range=self.results)
        return Rescaler(step, output, low, high, rows=sizes)


def conv_of(layer: Unit) -> Conv:
    conv = layer.steps[0]
    assert isinstance(conv, Conv)
    return conv


def rescale_form(unit: Unit) -> Form | None:
    """What layers must have in common to share a rescaler. None for a unit that cannot."""
    if type(unit) is not ConvUnit or conv_of(unit).format:  # each has a decoder of its own
        return None
    if not isinstance(rescale := unit.steps[1], Rescale) or rescale.loaded:
        return None
    constants = rescale.offset, rescale.multiplier, rescale.shift
    if any(size > 1 for each in constants for size in np.shape(each)[:-1]):
        return None
    parity = (rescale.zero_point - rescale.low) % 2 * (rescale.rounding is Rounding.HALF_EVEN)
    return rescale.rounding, rescale.high - rescale.low, parity


def may_end_chain(unit: Unit) -> bool:
    """The rescaler's results must be as wide as the stream that they leave on."""
    return shape_of(unit.output.range) == shape_of(_clamp(unit))


def _clamp(unit: Unit) -> Range:
    rescale = unit.steps[1]
    assert isinstance(rescale, Rescale)
    return Range(rescale.low, rescale.high)
