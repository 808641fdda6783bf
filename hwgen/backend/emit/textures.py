"""Frames with structure, which wake the channels of a trained network that noise leaves silent."""

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.program import Program, Value

_WHOLE = 1 << 10
"""A texture's levels go from minus this to this."""

_LAYERS = 3


def textured_frames(program: Program, count: int, seed: int) -> dict[str, np.ndarray]:
    """Patches and stripes of many sizes and contrasts. Only integer arithmetic decides."""
    random = np.random.default_rng(seed)
    frames = {}
    for port in program.inputs:
        value = program.values[port.value]
        made = [_frame(value, random) for _ in range(count)]
        frames[value.name] = np.array(made, np.int64).reshape(count, *value.shape)
    return frames


def _frame(value: Value, random: np.random.Generator) -> np.ndarray:
    shape = value.shape
    levels = _patches(shape, random, _WHOLE * 3 // 4, coarse=True)
    for _ in range(_LAYERS):
        contrast = _patches(shape, random, 3, coarse=True) + 2
        levels = levels + (_patches(shape, random, _WHOLE) >> np.abs(contrast))
    # In two parts, since a wide port's span times a level can pass 64 bits.
    steps, rest = divmod(value.range.high - value.range.low, 2 * _WHOLE)
    levels = np.broadcast_to(levels, shape).clip(-_WHOLE, _WHOLE) + _WHOLE
    return value.range.low + levels * steps + (levels * rest + _WHOLE) // (2 * _WHOLE)


def _patches(
    shape: Shape, random: np.random.Generator, most: int, *, coarse: bool = False
) -> np.ndarray:
    """Random numbers up to `most` either way, each repeated over a block of one random size."""
    bits = np.array([(size - 1).bit_length() for size in shape], int)
    shifts = random.integers(np.maximum(bits - 2, 0) * coarse, bits, endpoint=True)
    places = [np.arange(size) >> shift for size, shift in zip(shape, shifts, strict=True)]
    blocks = random.integers(-most, most, [place[-1] + 1 for place in places], endpoint=True)
    return np.asarray(blocks[np.ix_(*places)])
