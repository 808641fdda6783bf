"""Stages as the timing model sees them, before their buffers have a size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hwgen.gateware.axis import AxisInput, AxisOutput, Framing
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.fifo import FIFO_LATENCY, Fifo, fifo_words
from hwgen.gateware.fork import Fork
from hwgen.gateware.layer import ROOM_LAG, Layer, Yield, layer_latency, windows_of
from hwgen.gateware.loops import ONE_PASS
from hwgen.gateware.merge import MergeSpec
from hwgen.gateware.rounds import RoundsSpec
from hwgen.gateware.scan import Scan, demand
from hwgen.gateware.separable import SeparableSpec
from hwgen.gateware.state import StateHead
from hwgen.gateware.unrolled import CircuitSpec, Pipeline
from hwgen.gateware.width_converter import WidthConverter, row_plan
from hwgen.gateware.window import ARRIVAL_TO_READ, WindowSpec
from hwgen.gateware.window_pair import WindowPairSpec
from hwgen.mapping.conversion import Conversion
from hwgen.mapping.design import Stream
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import converter_area, counter_area, queue_area
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Plan, shape_of
from hwgen.mapping.ports import lane_bits
from hwgen.mapping.recurrence import state_behaviour
from hwgen.mapping.timing import Behaviour, Depths, Intake, counting
from hwgen.support.wording import counted


@dataclass(frozen=True, eq=False)
class Part:
    """`build` gives the component, its area and its description, once depths are known."""

    kind: str
    behaviour: Behaviour
    build: Callable[[Depths, Technology], tuple[Blueprint, Area, str]]
    plan: Plan | None = None


def layer_behaviour(plan: Plan, inputs: Sequence[str], output: str) -> Behaviour:
    head, yields = plan.head, plan.yields
    if isinstance(head, StateHead):
        return state_behaviour(plan, inputs, output)
    if isinstance(head, WindowSpec | WindowPairSpec | SeparableSpec):
        windows = zip(inputs, windows_of(head), strict=True)
        intakes = [_windowed(stream, window.scan, plan) for stream, window in windows]
    elif isinstance(head, MergeSpec):
        turn = np.resize(np.repeat(np.arange(len(inputs)), head.turns), plan.firings)
        turns = [np.flatnonzero(turn == index) for index in range(len(inputs))]
        intakes = [Intake(s, use, taken_by=use) for s, use in zip(inputs, turns, strict=True)]
    elif isinstance(head, RoundsSpec):
        folds, steps = head.layers[-1]
        return Behaviour(
            firings=plan.firings,
            intakes=(_direct(inputs[0], plan.inputs[0]),),
            outputs=(output,),
            cause=plan.firings - 1 - steps * np.arange(folds)[::-1],
            delay=layer_latency(head, plan.cores),
            burst=1,
        )
    else:
        intakes = list(map(_direct, inputs, plan.inputs, head.repeats))

    cause, draining = yielded(plan)
    return Behaviour(
        firings=plan.firings,
        pace=plan.pace,
        intakes=tuple(intakes),
        outputs=(output,),
        cause=cause,
        delay=layer_latency(head, plan.cores) + draining,
        burst=yields.beats,
    )


def _windowed(stream: str, scan: Scan, plan: Plan) -> Intake:
    needs = demand(scan)
    uses, ends = needs.first_use, None
    if scan.skipped or plan.timetable:
        block = math.prod(scan.counts[needs.release_loops :])
        ends = np.minimum(np.arange(1, len(needs.kept) + 1) * block, scan.reads) - 1
    if plan.timetable:
        uses, ends = plan.timetable.reads[uses], plan.timetable.reads[ends]
    return Intake(stream, uses, ARRIVAL_TO_READ, kept=needs.kept, block_ends=ends)


def yielded(plan: Plan) -> tuple[np.ndarray, np.ndarray | int]:
    """The firing that causes each beat, and the cycles after that firing's first beat."""
    if not plan.timetable:
        return _yielded(plan.yields, plan.firings // plan.yields.steps, plan.spacing)
    listed = plan.timetable.yields
    sums, draining = _yielded(replace(plan.yields, steps=1), len(listed), plan.spacing)
    return listed[sums], draining


@lru_cache(maxsize=64)
def _yielded(yields: Yield, sums: int, spacing: int) -> tuple[np.ndarray, np.ndarray | int]:
    if (passes := yields.passes).count > 1:
        last_passes = replace(yields, passes=ONE_PASS)
        cause, draining = _yielded(last_passes, passes.rows * yields.sums, spacing)
        length = yields.sums * yields.steps
        rows = cause // length + 1
        earlier = rows * (passes.count - 1) - passes.skipped * (rows == passes.rows)
        return cause + earlier * length, draining
    if yields.beats == yields.last_beats == yields.interleave == 1:
        return counting(sums, yields.steps, yields.steps - 1), 0
    period = yields.folds * yields.interleave
    period = sums if sums % period else period
    group, place = np.divmod(np.arange(period), yields.interleave)
    yielding = ((group + 1) * yields.steps - 1) * yields.interleave + place
    beats = np.where(group % yields.folds == yields.folds - 1, yields.last_beats, yields.beats)
    within = np.arange(beats.sum()) - np.repeat(np.cumsum(beats) - beats, beats)
    starts = np.arange(sums // period) * period * yields.steps
    cause = np.add.outer(starts, np.repeat(yielding, beats)).ravel()
    return cause, np.tile(within * spacing, len(starts))


@lru_cache(maxsize=256)
def layer_part(kind: str, plan: Plan, inputs: tuple[Stream, ...], output: str) -> Part:
    def build(depths: Depths, technology: Technology) -> tuple[Blueprint, Area, str]:
        sized, beats = plan.with_rings(depths.rings), depths.queue + ROOM_LAG
        blueprint = Blueprint(
            Layer,
            head=sized.head,
            cores=plan.cores,
            yields=plan.yields,
            pace=plan.pace,
            **_queue(plan.output.lanes * plan.bits, beats, plan.technology),
        )
        return blueprint, sized.area(beats), plan.summary

    return Part(kind, layer_behaviour(plan, [s.name for s in inputs], output), build, plan)


def pipeline_part(kind: str, plan: Plan, inputs: tuple[Stream, ...], output: str) -> Part:
    """Unrolled layers without a queue. Their timing is only exact if no reader makes them wait."""
    (circuit,) = plan.cores
    assert isinstance(circuit, CircuitSpec) and plan.unrolled is not None
    intakes = tuple(_direct(stream.name, stream.layout) for stream in inputs)
    behaviour = replace(_passing(inputs[0], output), intakes=intakes, delay=circuit.latency)
    blueprint = Blueprint(Pipeline, circuit=circuit)
    area = plan.unrolled + Area(1 + len(inputs), circuit.latency)
    return Part(kind, behaviour, lambda *_: (blueprint, area, plan.summary), plan)


@lru_cache(maxsize=256)
def converter_part(source: Stream, conversion: Conversion, output: str) -> Part:
    result, (takes, gives) = conversion.result, _moves(conversion)
    behaviour = Behaviour(
        firings=conversion.cycles,
        intakes=(Intake(source.name, takes, taken_by=takes),),
        outputs=(output,),
        cause=gives,
        delay=1,
    )
    sizes = source.range.bits, result.row, conversion.source, result.lanes
    blueprint = Blueprint(
        WidthConverter, **dict(zip(("bits", "row", "source", "result"), sizes, strict=True))
    )
    summary = f"{conversion.source} -> {counted(result.lanes, 'lane')}"
    return Part("converter", behaviour, lambda *_: (blueprint, converter_area(*sizes), summary))


@lru_cache(maxsize=64)
def _moves(conversion: Conversion) -> tuple[np.ndarray, ...]:
    """The cycles in which a converter takes a beat, and those in which it gives one."""
    result = conversion.result
    pattern, repeats, ending = row_plan(result.row, conversion.source, result.lanes)
    repeated, last = (
        np.array([(move.takes, move.gives is not None) for move in moves], bool).reshape(-1, 2).T
        for moves in (pattern, ending)
    )
    return tuple(
        counting(conversion.cycles, 1, 0)
        if row.all()
        else np.flatnonzero(np.tile(row, result.rows))
        for row in np.hstack([np.tile(repeated, repeats), last])
    )


def fifo_part(source: Stream, output: str) -> Part:
    def build(depths: Depths, technology: Technology) -> tuple[Blueprint, Area, str]:
        blueprint = Blueprint(
            Fifo, width=source.width, **_queue(source.width, depths.queue, technology)
        )
        area = queue_area(source.width, depths.queue, technology)
        return blueprint, area, counted(depths.queue, "beat")

    return Part("fifo", replace(_passing(source, output), delay=FIFO_LATENCY, burst=1), build)


def fork_part(source: Stream, outputs: Sequence[str]) -> Part:
    blueprint = Blueprint(Fork, width=source.width, branches=len(outputs))
    area = Area(3 * len(outputs), len(outputs))
    behaviour, summary = _passing(source, *outputs), f"to {len(outputs)} readers"
    if not outputs:
        behaviour, summary = replace(behaviour, cause=np.arange(0)), "drops an unused input"
    return Part("fork", behaviour, lambda *_: (blueprint, area, summary))


def input_part(stream: Stream, framing: Framing, *, queued: bool) -> Part:
    def build(depths: Depths, technology: Technology) -> tuple[Blueprint, Area, str]:
        blueprint = Blueprint(
            AxisInput,
            **_frame(stream, framing),
            bits=stream.range.bits,
            **(_queue(stream.width, depths.queue, technology) if queued else {"depth": 0}),
        )
        area = queue_area(stream.width, depths.queue, technology) if queued else Area()
        if framing != "none":
            held = (stream.width + stream.layout.lanes + 3) * (framing == "video")
            # A frame of one beat cannot end early, so nothing is filled up and only tkeep is read.
            repair = stream.width if stream.layout.beats > 1 else stream.layout.lanes / 3
            area += counter_area(stream.layout.beats) + Area(repair + 12, held + 3)
        return blueprint, area, _beats(stream)

    behaviour = replace(_passing(stream, stream.name), intakes=())
    if queued:
        behaviour = replace(behaviour, delay=FIFO_LATENCY, burst=1)
    return Part("input", behaviour, build)


def output_part(source: Stream, framing: Framing) -> Part:
    blueprint = Blueprint(AxisOutput, **_frame(source, framing), source=shape_of(source.range))
    area = counter_area(source.layout.beats)
    return Part("output", _passing(source), lambda *_: (blueprint, area, _beats(source)))


def _frame(stream: Stream, framing: Framing) -> dict[str, int | str]:
    return {
        "row": stream.layout.row,
        "lines": stream.layout.rows,
        "lanes": stream.layout.lanes,
        "lane_bits": lane_bits(stream.range),
        "framing": framing,
    }


def _direct(stream: str, layout: Layout, repeats: int = 1) -> Intake:
    first_use = counting(layout.beats, repeats, 0)
    return Intake(stream, first_use, taken_by=counting(layout.beats, repeats, repeats - 1))


def _passing(source: Stream, *outputs: str) -> Behaviour:
    beats, intake = source.layout.beats, _direct(source.name, source.layout)
    return Behaviour(firings=beats, intakes=(intake,), outputs=outputs, cause=intake.first_use)


def _queue(width: int, beats: int, technology: Technology) -> dict[str, int | str]:
    """Memories come in powers of two, and room that is there anyway absorbs stalls."""
    words = fifo_words(beats)
    return {"depth": words + 1, "style": technology.ram(words, width)[0]}


def _beats(stream: Stream) -> str:
    return f"{counted(stream.layout.beats, 'beat')} of {counted(stream.layout.lanes, 'value')}"
