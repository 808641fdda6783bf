"""The sliding window that convolution and pooling share."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwgen.graph import Shape
from hwgen.graph.limits import WINDOW_READS, check_window
from hwgen.ops.operator import Attributes


def window_positions(shape: Shape, kernel: Shape, attributes: Attributes) -> Shape:
    """How many windows fit along each spatial axis of a channels-last `shape`."""
    if len(shape) != len(kernel) + 2:
        raise ValueError(f"a {len(kernel)}-D window does not fit an input of {len(shape)} axes")
    positions = []
    for size, taps, stride, dilation, before, after in zip(
        shape[1:-1],
        kernel,
        *(attributes[key] for key in ("strides", "dilations", "pads_before", "pads_after")),
        strict=True,
    ):
        if min(taps, stride, dilation) < 1 or min(before, after) < 0:
            raise ValueError("kernel, strides and dilations must be positive, pads not negative")
        span, padded = (taps - 1) * dilation + 1, before + size + after
        if span > padded:
            raise ValueError(f"its window spans {span} values, and the padded input has {padded}")
        positions.append((padded - span) // stride + 1)
    sizes = map(
        sum, zip(attributes["pads_before"], shape[1:-1], attributes["pads_after"], strict=True)
    )
    steps = attributes["strides"], attributes["dilations"]
    check_window((shape[0], *sizes, shape[-1]), kernel, *steps)
    WINDOW_READS.check(math.prod((shape[0], *positions, *kernel, shape[-1])), "its windows hold")
    return tuple(positions)


def window_taps(
    values: np.ndarray, kernel: Shape, attributes: Attributes, fill: float
) -> Iterator[tuple[Shape, np.ndarray]]:
    """Each kernel position, with the input that it meets in every window."""
    positions = window_positions(values.shape[1:], kernel, attributes)
    padded = _padded(values, attributes, fill)
    for tap in np.ndindex(*kernel):
        index = [
            slice(offset * dilation, offset * dilation + (count - 1) * stride + 1, stride)
            for offset, dilation, count, stride in zip(
                tap, attributes["dilations"], positions, attributes["strides"], strict=True
            )
        ]
        yield tap, padded[:, :, *index]


def windows(values: np.ndarray, kernel: Shape, attributes: Attributes, fill: float) -> np.ndarray:
    """A view of the shape (samples, batch, *positions, *kernel, channels)."""
    strides, dilations = attributes["strides"], attributes["dilations"]
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    axes = tuple(range(2, 2 + len(kernel)))
    view = sliding_window_view(_padded(values, attributes, fill), spans, axes)
    steps = [slice(None, None, step) for step in (*strides, *dilations)]
    return np.moveaxis(view, values.ndim - 1, -1)[:, :, *steps]


def _padded(values: np.ndarray, attributes: Attributes, fill: float) -> np.ndarray:
    pads = list(zip(attributes["pads_before"], attributes["pads_after"], strict=True))
    if not any(map(any, pads)):
        return values
    return np.pad(values, [(0, 0), (0, 0), *pads, (0, 0)], constant_values=fill)


def same_padding(
    sizes: Shape, kernel: Shape, strides: Shape, dilations: Shape
) -> tuple[Shape, Shape]:
    """The smaller and the larger half of the padding that gives `ceil(size / stride)` windows."""
    totals = [
        max(0, (size - 1) // stride * stride + (taps - 1) * dilation + 1 - size)
        for size, taps, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True)
    ]
    return tuple(n // 2 for n in totals), tuple(n - n // 2 for n in totals)
