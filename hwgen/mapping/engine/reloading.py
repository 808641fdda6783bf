"""A program on an engine that exists."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from hwgen.gateware.engine.spec import Action, EngineSpec
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.engine.assembly import assemble
from hwgen.mapping.engine.fusion import Fusion
from hwgen.mapping.engine.image import with_room_for_loops
from hwgen.mapping.engine.partition import Partition, ports_of
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.goal import Goal
from hwgen.support.errors import CheckError
from hwgen.support.wording import counted

_NEEDS = {
    "weight_bits": "weights of {} bits",
    "sum_bits": "sums of {} bits",
    "multiplier_bits": "scale factors of {} bits",
    "count_bits": "loop counters of {} bits",
    "position_bits": "positions of {} bits",
    "activation_words": "{:,} words of activations",
    "weight_rows": "{:,} rows of weights at a time",
    "turn_bits": "counts of turns of {} bits",
    "body_words": "{:,} words for a loop",
}
_UNITS = {
    "depthwise": "depthwise layers and pools",
    "maximum": "max pools",
    "lookup": "tables and additions",
    "ties": "rounding half to even",
    "vector": "formulas, reductions and moves",
    "wraps": "sums that are not rescaled at once",
    "state": "state between frames",
}


_VECTOR_NEEDS = {
    "steps": "vector programs of {:,} steps",
    "slots": "{} numbers in a vector program",
    "latch_bits": "vector factors of {} bits",
}
_OPTIONAL = {
    "depthwise": Action.DEPTHWISE,
    "maximum": Action.MAXIMUM,
    "lookup": Action.LOOKUP,
    "weighs": Action.WEIGH,
}
"""The vector unit stands in for these."""


def map_onto(program: Program, goal: Goal, spec: EngineSpec) -> Design:
    """The design of `program` around the engine `spec`, which must have all that it needs."""
    _refuse(_port_faults(program, goal, spec))
    if spec.turn_bits:
        with suppress(CheckError):
            return _mapped(program, goal, spec, rolled=True)
    return _mapped(program, goal, spec, rolled=False)


def _mapped(program: Program, goal: Goal, spec: EngineSpec, *, rolled: bool) -> Design:
    missing = {action for unit, action in _OPTIONAL.items() if not getattr(spec, unit)}
    if not spec.wraps or spec.weight_bits < spec.value_bits:
        missing.add(Action.WEIGH)
    ports = spec.inlets, spec.outlets
    without = missing if spec.vector else {Action.WEIGH}
    parts = Partition(program, spec.value_bits, ports, without, rolled=rolled, built=spec)
    schedule = Schedule(parts, spec.lanes, spec.fan_in)
    schedule = schedule.within_rows(spec.weight_rows) if spec.splits else schedule
    least = schedule.least_spec(
        spec.scalers, spec.dsp_bits, spec.vector_pace.beats, banked=spec.banked
    )
    if least.activation_words > spec.activation_words:
        fusion = Fusion(schedule, spec, goal.memory)
        banded = fusion.within(spec.activation_words)
        words = banded.placement.words if banded else fusion.least_words
        schedule, least = banded or schedule, replace(least, activation_words=words)
    least = replace(least, body_words=with_room_for_loops(spec, schedule).body_words)
    _refuse(_lacks(least, spec))
    design = assemble(schedule, spec, goal)
    assert design.engine
    if (size := len(design.engine.image_bytes)) > (room := goal.memory.capacity_bytes):
        raise CheckError(f"Its image takes {size:,} bytes, and the board's memory holds {room:,}.")
    return design


def _refuse(faults: Iterator[str]) -> None:
    if found := list(faults):
        raise CheckError(" ".join(found))


def _port_faults(program: Program, goal: Goal, spec: EngineSpec) -> Iterator[str]:
    needed = ports_of(program, replace(goal.ports, input_width=None, output_width=None))
    sides = ("input", program.inputs, spec.inlets), ("output", program.outputs, spec.outlets)
    for (side, ports, built), needs in zip(sides, needed, strict=True):
        if len(ports) != len(built):
            yield f"It has {counted(len(ports), side)}, and the engine has {len(built)}."
            continue
        for port, need, own in zip(ports, needs, built, strict=True):
            if need.lane_bits > own.lane_bits:
                yield (
                    f"Its {side} {port.name!r} has values of {need.lane_bits} bits, and the "
                    f"engine's port takes {own.lane_bits}."
                )
            if (need.lines, need.line) != (own.lines, own.line):
                yield (
                    f"Its {side} {port.name!r} has {counted(need.lines, 'line')} of "
                    f"{need.line:,} values, and the engine counts {own.lines:,} of {own.line:,}."
                )


def _lacks(least: EngineSpec, spec: EngineSpec) -> Iterator[str]:
    def beyond(needs: object, has: object, wording: dict[str, str]) -> Iterator[str]:
        for key, what in wording.items():
            if (need := getattr(needs, key)) > (own := getattr(has, key)):
                yield f"It needs {what.format(need)}, and the engine has {own:,}."

    yield from beyond(least, spec, _NEEDS)
    for key, what in _UNITS.items():
        if getattr(least, key) and not getattr(spec, key):
            yield f"The engine has no unit for {what}."
    if least.vector and spec.vector:
        yield from beyond(least.vector, spec.vector, _VECTOR_NEEDS)
