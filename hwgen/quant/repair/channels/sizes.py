"""Decides from calibration data which values of a region share a scale, and if one would do."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.ops import traits
from hwgen.ops.evaluate import each_value
from hwgen.ops.links import is_link
from hwgen.ops.saturation import saturating_tensors
from hwgen.quant.repair.channels.regions import Region, Trace, reads_zeros
from hwgen.quant.sweep import samples_that_fit

_BATCH_ELEMENTS = 1 << 19
# How many times finer the steps must get: for what layers read, and for any part of an output.
_WORTH_FOR_READERS, _WORTH_FOR_OUTPUTS = 2.0, 2.5
# The scores of a classifier vary by different amounts too, but by less than this factor.
_UNLIKE = 8
# Their offsets may be this many times larger again.
_OFFSET_LEEWAY = 12
# A channel this much smaller than the largest is dead: its weights have decayed.
_NEGLIGIBLE = 1e-8


class Seen:
    """For each element of a tensor, its extremes, and sums over the samples."""

    def __init__(self, size: int) -> None:
        self.samples = 0
        self.low, self.high = np.full(size, np.inf), np.full(size, -np.inf)
        self.total, self.squares, self.nonzero = np.zeros((3, size))

    def add(self, values: np.ndarray) -> None:
        rows = values.reshape(-1, self.low.size).astype(np.float64)
        self.samples += len(rows)
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        self.total += rows.sum(0)
        self.squares += np.square(rows).sum(0)
        self.nonzero += np.count_nonzero(rows, axis=0)


def observe(graph: Graph, names: Iterable[str], data: Dataset) -> dict[str, Seen]:
    seen = {name: Seen(math.prod(graph.tensors[name].shape)) for name in names}
    saturate = saturating_tensors(graph)
    for batch in data.batches(samples_that_fit(graph, _BATCH_ELEMENTS)) if seen else ():
        with np.errstate(all="ignore"):
            for name, values in each_value(graph, batch.inputs, saturate):
                if name in seen:
                    seen[name].add(values)
    return seen


@dataclass(frozen=True, eq=False)
class Ranges:
    """For each value of a region's sources, the range of its channel.

    Where `anchored`, zero must stay zero, so the channel is scaled and not shifted.
    """

    low: np.ndarray
    high: np.ndarray
    anchored: np.ndarray


_ByChannel = tuple[Ranges, np.ndarray]
"""A range for each channel, and the channel of each value."""


def channel_ranges(region: Region, seen: Mapping[str, Seen]) -> Ranges | None:
    """The ranges to give the channels, or None if one scale loses too little."""
    if not all(np.isfinite(seen[name].squares).all() for name in region.sources):
        return None  # calibration names the tensor
    judge, graph = _Judge(region, seen), region.graph
    edges = [name for name in region.names if name in (*graph.inputs, *graph.outputs)]
    choices = {name: long_axes(graph.tensors[name].shape) for name in edges}
    axes = {name: own[-1] for name, own in choices.items()}
    best, ranges = judge.trial(axes)
    for name, own in choices.items() if judge.has_channels else ():
        for axis in own[:-1]:
            worth, other = judge.trial(axes | {name: axis})
            if worth > best:
                best, ranges, axes = worth, other, axes | {name: axis}
    if not best[0]:
        return None
    each, channel = ranges
    return Ranges(each.low[channel], each.high[channel], each.anchored[channel])


def long_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1] or [0]


def rows_of(array: np.ndarray, axis: int | None) -> np.ndarray:
    """A row for each index of `axis`, or one row for all."""
    if axis is None or not array.ndim:
        return array.reshape(1, -1)
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _channels(given: np.ndarray, ties: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each value: the same where it is in `given`, or in a row of any of `ties`."""
    members = [given[rows] for rows in ties]
    labels, before = np.arange(given.max() + 1), np.empty(0)
    while not np.array_equal(labels, before):
        before = labels.copy()
        for rows in members:
            np.minimum.at(labels, rows.ravel(), labels[rows].min(axis=1).repeat(rows.shape[1]))
    return (np.cumsum(labels == np.arange(len(labels))) - 1)[labels][given]


class _Judge:
    """Compares the ranges that values are rounded in, with one scale and with one per channel."""

    def __init__(self, region: Region, seen: Mapping[str, Seen]) -> None:
        self._region, graph = region, region.graph
        self._low, self._high, self._whole = np.zeros((3, region.size))
        self._known, self._anchored, self._of_input = np.zeros((3, region.size), bool)
        self._ties: list[np.ndarray] = []
        self._alone: dict[Trace, tuple[float, np.ndarray]] = {}
        self._samples = seen[region.sources[0]].samples
        for name in region.sources:
            origin, own = region.traces[name].origin, seen[name]
            places = origin.ravel()
            self._low[places], self._high[places] = own.low, own.high
            if name in graph.inputs:
                self._of_input[places] = True
            else:
                self._add_result(name, origin, own)
            self._whole[places] = np.ptp([0, self._low[places].min(), self._high[places].max()])
        for pool in (node for node in region.nodes if traits(node).pools):
            origin = region.traces[pool.inputs[0]].origin
            self._ties.append(rows_of(origin, -1))
            # On a grid of the pool's own, a shift would be no whole zero point for the port.
            has_own_grid = bool(region.outputs) and not traits(pool).keeps_scale
            self._anchored[origin] |= has_own_grid or reads_zeros(pool)
        # How much each value of a tensor counts in what its readers compute.
        self._reads: list[tuple[Trace, np.ndarray | float, bool]] = []
        for name, layers in region.layers.items():
            trace = region.traces[name]
            self._ties.append(rows_of(trace.origin, -1))
            self._anchored[trace.origin] |= any(map(reads_zeros, layers))
            for layer in layers:
                weights = graph.tensors[layer.inputs[1]].real_data.astype(np.float64)
                depth = weights.shape[-1]
                groups = np.square(weights).reshape(trace.origin.shape[-1] // depth, -1, depth)
                self._reads.append((trace, groups.sum(axis=1).ravel(), True))
        self._reads += [(region.next_rounded(name), 1.0, False) for name in region.others]
        self._tied = _channels(np.arange(region.size), self._ties)
        self.has_channels = bool(self._tied.any())
        """False if all values must share a scale, whichever axes the ports' channels lie on."""

    def _add_result(self, name: str, origin: np.ndarray, seen: Seen) -> None:
        """A computed source is one channel, unless it leaves the model with unlike ones."""
        region, node = self._region, self._region.graph.producers[name]
        maker, axes = region.maker(name), list[int]()
        self._anchored[origin] = len(maker) > 1
        if limits := traits(node).fixed_range:
            self._low[origin], self._high[origin] = limits
            self._known[origin] = True
        elif region.outputs and maker:
            axes = [-1]
        elif region.outputs and traits(node).affine and is_link(region.graph, node):
            constant = np.array(region.graph.tensors[node.inputs[1]].data, ndmin=origin.ndim)
            axes = long_axes(constant.shape) if constant.size > 1 else []
        axis = unlike_axis(seen, origin.shape, axes)
        rows = rows_of(origin, axis)
        # Calibration has seen little of a channel that is mostly zero, or dead.
        rare = rows_of(seen.nonzero.reshape(origin.shape), axis).mean(axis=1) < seen.samples / 4
        sizes = np.maximum(self._high, -self._low)[rows].max(axis=1)
        rare |= sizes < _NEGLIGIBLE * sizes.max()
        self._low[rows[rare]] = self._low[origin].min()
        self._high[rows[rare]] = self._high[origin].max()
        self._ties.append(rows)

    def trial(self, axes: Mapping[str, int]) -> tuple[tuple[bool, float], _ByChannel]:
        """If ports have their channels on `axes`: whether and how much it pays, and the ranges."""
        region = self._region
        ports = [rows_of(region.traces[name].origin, axis) for name, axis in axes.items()]
        channel = _channels(self._tied, ports) if self.has_channels else self._tied
        each, is_constant = self._ranges(channel)
        each = self._with_idle_widened(each, channel, is_constant)
        span, is_constant = (each.high - each.low)[channel], is_constant[channel]
        before = after = 0.0
        for trace, counts, folds in self._reads:
            (least, old), new = self._with_one_grid(trace), np.abs(trace.gain) * span[trace.origin]
            before += float((counts * old**2).sum())
            after += float((counts * (new if folds else new.clip(min=least)) ** 2).sum())
        finer = math.sqrt(before / after) if after else 1.0
        pays, worth = finer > _WORTH_FOR_READERS, math.log(finer or 1)
        for trace in (region.traces[name] for name in region.outputs):
            (_, old), new = self._with_one_grid(trace), np.abs(trace.gain) * span[trace.origin]
            ratios = np.where(is_constant[trace.origin] | (new == 0), 1, old / new)
            pays |= bool(ratios.max() > _WORTH_FOR_OUTPUTS)
            worth += float(np.log(ratios).mean())
        return (pays, worth), (each, channel)

    def _ranges(self, channel: np.ndarray) -> tuple[Ranges, np.ndarray]:
        """With room for unseen samples, of which there is more the fewer values were seen."""
        low, high = -_greatest(channel, -self._low), _greatest(channel, self._high)
        count = np.bincount(channel) * self._samples
        guessed, anchored = (_greatest(channel, x) > 0 for x in (~self._known, self._anchored))
        room = (high - low) * (0.05 + 2 / np.sqrt(count)) * guessed
        least = np.where(low >= 0, np.maximum(low - room, 0), low - room)
        most = np.where(high <= 0, np.minimum(high + room, 0), high + room)
        least = np.where(anchored, least.clip(max=0), least)
        most = np.where(anchored, most.clip(min=0), most)
        return Ranges(least, most, anchored), high - low <= 1e-6 * np.maximum(high, -low)

    def _with_idle_widened(
        self, ranges: Ranges, channel: np.ndarray, is_constant: np.ndarray
    ) -> Ranges:
        """A channel that hardly moved gets the range in which it would matter as others do."""
        effect = np.zeros(self._region.size)
        for trace, counts, _ in self._reads:
            np.maximum.at(effect, trace.origin, np.abs(trace.gain) * np.sqrt(counts))
        effect, span = _greatest(channel, effect), ranges.high - ranges.low
        live = (effect * span).repeat(np.bincount(channel) * (~is_constant & (effect > 0)))
        fitting = np.median(live) / effect if live.size else np.inf
        whole = _greatest(channel, np.where(self._whole > 0, self._whole, self._whole.max() or 1))
        is_idle = is_constant | ((effect > 0) & (_greatest(channel, self._of_input) > 0))
        wanted = np.minimum(fitting * np.where(is_constant, 1, 1 / 4), whole) * is_idle
        extra = (wanted - span).clip(min=0)
        below = np.where(ranges.low >= 0, np.minimum(extra / 2, ranges.low), extra / 2)
        return replace(ranges, low=ranges.low - below, high=ranges.high + extra - below)

    def _with_one_grid(self, trace: Trace) -> tuple[float, np.ndarray]:
        """What one grid for the tensor must span, and the span that each value is rounded in."""
        if trace not in self._alone:
            ends = [trace.gain * end[trace.origin] + trace.shift for end in (self._low, self._high)]
            span = float(np.ptp([0, *map(np.min, ends), *map(np.max, ends)]))
            each = np.maximum(np.abs(trace.gain) * self._whole[trace.origin], span)
            self._alone[trace] = span, each
        return self._alone[trace]


def _greatest(channel: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of each channel."""
    result = np.full(channel.max() + 1, -np.inf)
    np.maximum.at(result, channel, values.astype(np.float64, copy=False))
    return result


def unlike_axis(seen: Seen, shape: Sequence[int], axes: Sequence[int]) -> int | None:
    """The one of `axes` along which the channels differ most, if they are unlike."""
    unlike = {axis: _unlikeness(seen, shape, axis) for axis in axes}
    return max((axis for axis in axes if unlike[axis] > 1), key=unlike.__getitem__, default=None)


def _unlikeness(seen: Seen, shape: Sequence[int], axis: int) -> float:
    """Above 1 if channels differ in size or offset by more than chance and class scores do."""
    mean, power, used = (
        rows_of(sums.reshape(shape), axis).mean(axis=1) / seen.samples
        for sums in (seen.total, seen.squares, seen.nonzero)
    )
    size, deviation = np.sqrt(power), np.sqrt((power - mean**2).clip(min=0))
    live = (used >= 1 / 4) & (deviation > 1e-6 * size) & (size > _NEGLIGIBLE * size.max())
    if not live.any():
        return 0
    count = seen.samples * math.prod(shape) / len(size)
    usual = _UNLIKE * max(1, math.log10(len(size))) * (1 + (8 / count) ** 2)
    widest = max(deviation.max(), size.max() / _OFFSET_LEEWAY)
    return float(widest / deviation[live].min() / usual)
