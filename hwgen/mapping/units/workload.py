"""The layers that one worker serves, as its cores, its constants and its list of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from amaranth import signed

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.jobs import PACE, PACE_BIAS, JobsSpec
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.rom import Field, pack_words
from hwgen.gateware.separable import SeparableSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import LEAD
from hwgen.gateware.worker import FETCH, RESULT_TO_TICK, WorkerSpec
from hwgen.integer.range import Range
from hwgen.mapping.arrays import Operands
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import counter_area, estimate
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.plan import RomPlan, Unit, shape_of
from hwgen.mapping.units.joint_rescale import JointRescale, conv_of
from hwgen.mapping.units.sliding import seen_range
from hwgen.mapping.units.weights import Extent, Weights, matvec_of, weight_roms
from hwgen.mapping.wavefront import Pace

_LAG_STEP = 4
"""Lags are rounded up to this, so that arrays of about the same depth share one order."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Jobs:
    """For each pixel of each of a worker's layers: its tick, of `ticks` in a frame, its place for
    each tap or -1, its result's place, and by how many rows its kernel is turned."""

    starts: Sequence[np.ndarray]
    ticks: int
    sources: Sequence[np.ndarray]
    targets: Sequence[np.ndarray]
    turns: Sequence[np.ndarray]
    depth: int
    target_bits: int


class Workload:
    """All pointwise layers of a chain, or all depthwise ones.

    Their inputs lie in the store in the range `stored`, each moved by its entry in `moves`.
    A kernel is stored once for each of its `rows` that a window can begin with.
    """

    def __init__(
        self,
        layers: Sequence[Unit],
        finish: JointRescale,
        stored: Range,
        moves: Sequence[int],
        *,
        pointwise: bool,
    ) -> None:
        self._finish, self.stored, convs = finish, stored, [conv_of(layer) for layer in layers]
        self._pixels = [layer.output.shape[0] * layer.output.shape[1] for layer in layers]
        self._sizes, self._biases, self.fills, values = [], [], [], stored
        for layer, conv, move in zip(layers, convs, moves, strict=True):
            outputs, rows, columns, inputs = conv.weights.shape
            seen = seen_range(conv, layer.inputs[0], layer.output)
            values = values.including(seen.low + move).including(seen.high + move)
            totals = conv.weights.reshape(outputs, -1).astype(np.int64).sum(axis=1)
            self._sizes.append(Extent(conv.groups, outputs // conv.groups, rows, columns, inputs))
            self._biases.append(conv.bias - move * totals)
            self.fills.append(seen.nearest(conv.fill) + move)
        self._weights = [Weights(c.weights, s) for c, s in zip(convs, self._sizes, strict=True)]
        weights = np.unique(np.concatenate([[0], *(np.unique(conv.weights) for conv in convs)]))
        self.operands = Operands.of_weights(shape_of(values), weights)
        self._pointwise, self._convs, self.rows = pointwise, convs, convs[0].kernel[0]
        self._missing = cache(self._find_missing)

    def ticks(self, fold: Extent, lanes: int) -> int:
        paces = self._paces(fold, lanes, lag=0)
        return sum(
            pixels * (pace.ticks + pace.rest_before(pace))
            for pixels, pace in zip(self._pixels, paces, strict=True)
        )

    def team(
        self, fold: Extent, lanes: int, array: MultiplyArray, technology: Technology
    ) -> "Team":
        missing, rescaler = self._missing(fold, array), self._finish.rescaler
        matvec = matvec_of(
            array,
            technology,
            taps=fold.kernel_rows * fold.kernel_columns,
            groups=fold.groups,
            words=self.rows * sum(pace.folds * pace.steps for pace in self._paces(fold, lanes, 0)),
            sum_bits=rescaler.sum_bits(missing),
            directed=True,
        )
        shape = signed(matvec.sum_bits)
        finish = rescaler.build(shape, lanes, 1, missing, technology)
        assert isinstance(finish.core, RescaleSpec)
        sums = AccumulatorSpec(shape=shape, lanes=fold.outputs, steps=1, directed=True)
        beats = SerializerSpec(
            width=lanes * shape.width, beats=fold.outputs // lanes, directed=True
        )
        summing = (sums, beats) if self._pointwise else ()
        lag = FETCH + sum(core.latency for core in (matvec, *summing, finish.core)) + RESULT_TO_TICK

        def words() -> tuple[int, ...]:
            turned = (
                Weights(np.roll(conv.weights, turn, axis=1), size)
                for conv, size in zip(self._convs, self._sizes, strict=True)
                for turn in range(self.rows)
            )
            each = (own.words(fold, array) for own in turned)
            return tuple(word for own in each for word in own)

        return Team(
            load=self,
            matvec=matvec,
            summing=summing,
            rescale=replace(finish.core, directed=True),
            roms=(*weight_roms(matvec, words), *finish.roms),
            paces=self._paces(fold, lanes, lag + -lag % _LAG_STEP),
        )

    def _paces(self, fold: Extent, lanes: int, lag: int) -> list[Pace]:
        if not self._pointwise:
            return [Pace(1, ceil_div(size.groups, lanes), 1, 1, lag) for size in self._sizes]
        return [
            Pace(
                folds=ceil_div(size.outputs, fold.outputs),
                steps=ceil_div(size.inputs, fold.inputs),
                beats=fold.outputs // lanes,
                last_beats=(size.outputs - 1) % fold.outputs // lanes + 1,
                lag=lag,
            )
            for size in self._sizes
        ]

    def _find_missing(self, fold: Extent, array: MultiplyArray) -> np.ndarray:
        each = zip(self._biases, self._weights, strict=True)
        return np.concatenate([bias - weights.excess(fold, array) for bias, weights in each])


@dataclass(frozen=True, eq=False, kw_only=True)
class Team:
    """The cores of a worker, and the pace of each of its layers on them."""

    load: Workload
    matvec: MatVecSpec
    summing: tuple[AccumulatorSpec, SerializerSpec] | tuple[()]
    rescale: RescaleSpec
    roms: tuple[RomPlan, ...]
    paces: list[Pace]

    def _listed(self, jobs: Jobs) -> tuple[JobsSpec, RomPlan]:
        starts, each = jobs.starts, (jobs.starts, jobs.sources, jobs.targets, jobs.turns)
        by_time = np.argsort(np.concatenate(starts))
        start, source, target, turn = (np.concatenate(own)[by_time] for own in each)
        layer = np.repeat(np.arange(len(starts)), list(map(len, starts)))[by_time]

        def of_layer(name: str) -> np.ndarray:
            return np.array([getattr(pace, name) for pace in self.paces])

        def first_words(words: np.ndarray) -> np.ndarray:
            return (np.cumsum(words) - words)[layer]

        folds, steps, end = of_layer("folds"), of_layer("steps"), start + of_layer("ticks")[layer]
        beats = (folds - 1) * of_layer("beats") + of_layer("last_beats") if self.summing else steps
        pace = {
            "lead": (start - np.roll(end, 1)) % jobs.ticks,
            "gap": of_layer("gap")[layer],
            "steps": steps[layer],
            "folds": folds[layer],
            "outer": (layer == 0) * bool(self.summing),
            "final": (layer == len(starts) - 1) * bool(self.summing),
        }
        pace = {name: pace[name] - PACE_BIAS.get(name, 0) for name in PACE}
        first = {name: int(own[0]) for name, own in pace.items()}
        first["lead"] = int(start[0]) - PACE_BIAS["lead"]
        columns = {
            **{name: np.roll(own, -1) for name, own in pace.items()},
            **{f"source{tap}": own.clip(min=0) for tap, own in enumerate(source.T)},
            "inside": (source >= 0) @ (1 << np.arange(source.shape[1])),
            "weights": first_words(folds * steps * self.load.rows) + turn * steps[layer],
            "constants": first_words(beats),
            "target": target,
        }
        if self.summing:
            columns["last_beats"] = of_layer("last_beats")[layer] - 1
        else:
            columns["fill"] = np.array(self.load.fills)[layer]
        fields = {name: Field(int(own.min()), int(own.max())) for name, own in columns.items()}
        spec = JobsSpec(count=len(start), fields=tuple(fields.items()), first=(*first.values(),))
        stored = ", ".join(
            f"{name} ({field.width})" for name, field in fields.items() if field.width
        )
        contents = f"a job, from the lowest bits up: {stored}"
        fill = partial(pack_words, fields.values(), [own[:, None] for own in columns.values()])
        width = sum(field.width for field in fields.values())
        return spec, RomPlan("jobs", len(start), width, contents, fill)

    def worker(self, jobs: Jobs, technology: Technology) -> tuple[WorkerSpec, tuple[RomPlan, ...]]:
        listing, listed = self._listed(jobs)
        lanes, stored = self.rescale.lanes, shape_of(self.load.stored)
        spec = WorkerSpec(
            jobs=listing,
            matvec=self.matvec,
            summing=self.summing,
            rescale=self.rescale,
            stored=stored,
            banks=self.matvec.array.inputs // lanes if self.summing else 1,
            rows=self.load.rows,
            depth=jobs.depth,
            target_bits=jobs.target_bits,
            style=technology.ram(jobs.depth, lanes * stored.width)[0],
        )
        return spec, (listed, *self.roms)


@estimate.register
def _separable(spec: SeparableSpec, technology: Technology) -> Area:
    parts = spec.window, spec.pointwise, spec.depthwise
    return sum((estimate(part, technology) for part in parts), Area(4))


@estimate.register
def _worker(spec: WorkerSpec, technology: Technology) -> Area:
    matvec, bits = spec.matvec, {name: field.width for name, field in spec.jobs.fields}
    beat, place = spec.rescale.lanes * spec.stored.width, spec.depth.bit_length()
    store = technology.ram(spec.depth, beat)[1] + Area(1, beat + place + 1)
    operands = matvec.values * matvec.array.source.width
    waiting = 0 if spec.pads else (FETCH - LEAD) * operands
    addresses = Area(place + technology.adder_cells, place) * matvec.taps
    counting = sum(bits[name] for name in PACE) + bits["weights"] + bits["constants"] + 2 * place
    marks = spec.latency * (bits["target"] + bits["constants"] / 2 + 4)
    return sum(
        (estimate(core, technology) for core in spec.cores),
        store * (matvec.taps * spec.banks)
        + Area(operands, operands + waiting + beat + marks)
        + addresses
        + Area(2.5 * counting, 1.5 * counting)
        + counter_area(spec.jobs.count),
    )
