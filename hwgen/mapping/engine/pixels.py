"""A first layer with few channels, rewritten to read several pixels as one.

A picture's three channels would leave most of an array's inputs idle. Its values arrive in the same
order if neighbouring pixels count as one with more channels, so only the weights have to move.
"""

import math
from dataclasses import replace

import numpy as np

from hwgen.graph.formats import NumberFormat
from hwgen.mapping.engine.jobs import Job
from hwgen.mapping.layout import ceil_div

_MOST_PIXELS, _MOST_PHASES = 16, 4
_WORTHWHILE = 0.85


def with_merged_pixels(job: Job, lanes: int, fan_in: int) -> Job:
    """The form of a convolution without groups that takes the fewest steps."""
    window, depth, outputs = job.window, job.inputs[0].shape[-1], job.output.shape[-1]
    best, fewest = 1, window.kernel[1] * ceil_div(depth, fan_in)
    for pixels in range(2, _MOST_PIXELS + 1):
        taps = _taps(job, pixels) // pixels
        phases, steps = len(taps), (np.ptp(taps) + 1) * ceil_div(pixels * depth, fan_in)
        divides = window.source[1] % pixels == window.result[1] % phases == 0
        same_words = phases == 1 or (outputs % lanes == 0 and phases <= _MOST_PHASES)
        if divides and same_words and steps <= _WORTHWHILE * fewest:
            best, fewest = pixels, steps
    return job if best == 1 else _merged(job, best)


def _taps(job: Job, pixels: int) -> np.ndarray:
    """The input columns of the first outputs, until the pattern repeats. These outputs, the
    phases, count as one with more channels."""
    window = job.window
    phases = np.arange(pixels // math.gcd(pixels, window.stride[1]))
    columns = np.arange(window.kernel[1]) * window.dilation[1] - window.padding[1]
    return phases[:, None] * window.stride[1] + columns


def _merged_format(job: Job, depth: int) -> NumberFormat | None:
    """Merging tears apart any block that holds less than a whole row of the kernel."""
    assert job.weights is not None
    if not (job.format and job.most_shift):
        return job.format and replace(job.format, block=0)
    is_whole = job.format.block >= job.weights[0, 0].size
    return replace(job.format, block=depth) if is_whole else None


def _merged(job: Job, pixels: int) -> Job:
    assert job.weights is not None
    window, (source,), taps = job.window, job.inputs, _taps(job, pixels)
    phases, first = len(taps), int(taps.min()) // pixels
    columns = int(taps.max()) // pixels - first + 1
    outputs, rows, _, depth = job.weights.shape
    weights = np.zeros((phases, outputs, rows, columns * pixels, depth), job.weights.dtype)
    for phase, places in zip(weights, taps - first * pixels, strict=True):
        phase[:, :, places] = job.weights
    window = replace(
        window,
        source=(window.source[0], window.source[1] // pixels),
        result=(window.result[0], window.result[1] // phases),
        kernel=(rows, columns),
        stride=(window.stride[0], window.stride[1] * phases // pixels),
        dilation=(window.dilation[0], 1),
        padding=(window.padding[0], -first),
    )
    return replace(
        job,
        inputs=(replace(source, shape=(*window.source, pixels * depth)),),
        output=replace(job.output, shape=(*window.result, phases * outputs)),
        window=window,
        format=_merged_format(job, pixels * depth),
        weights=weights.reshape(phases * outputs, rows, columns, pixels * depth),
        bias=np.tile(job.bias, phases),
        multiplier=np.tile(job.multiplier, phases),
        shift=np.tile(job.shift, phases),
        rule=np.tile(job.rule, phases),
    )
