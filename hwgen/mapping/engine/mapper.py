"""The size of the engine for a goal, and a program on an engine that exists."""

import math
from dataclasses import astuple, dataclass, fields, replace

from hwgen.gateware.engine.spec import WORD_BITS, EngineSpec
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.area import engine_area
from hwgen.mapping.engine.assembly import Assembly
from hwgen.mapping.engine.image import record_words
from hwgen.mapping.engine.partition import VALUE_WIDTHS, Partition, partition
from hwgen.mapping.engine.schedule import Schedule, rounded_up
from hwgen.mapping.engine.sides import map_sides
from hwgen.mapping.engine.timing import Timing, timing_of
from hwgen.mapping.fitting import RESOURCE_NAMES, limits_of, overload
from hwgen.mapping.goal import Goal
from hwgen.support.errors import CheckError, InputError
from hwgen.support.wording import counted

WITHOUT_A_BOARD = (
    "Without --board, --architecture engine gives a core that reads its weights from your own "
    "memory, over AXI4."
)
_POWERS = (1, 2, 4, 8, 16, 32, 64)
_MOST_SCALERS = 8
_MODEST_MULTIPLIERS = 64
_MOST_LOGIC = 0.85
_NEARLY = 1.05
"""An engine that is this much slower than the fastest is taken if it is smaller."""

_SIDE_SHARE = 2048
"""The stages beside the engine get one cycle for so many of its products."""

_SLOWEST_PACE = 1 << 30

_NEEDS = {
    "weight_bits": "weights of {} bits",
    "sum_bits": "sums of {} bits",
    "multiplier_bits": "scale factors of {} bits",
    "count_bits": "loop counters of {} bits",
    "position_bits": "positions of {} bits",
    "activation_words": "{:,} words of activations",
    "weight_rows": "{:,} rows of weights at a time",
}
_UNITS = {
    "depthwise": "depthwise layers and pools",
    "maximum": "max pools",
    "lookup": "tables and additions",
    "ties": "rounding half to even",
}


@dataclass(frozen=True)
class _Candidate:
    schedule: Schedule
    spec: EngineSpec
    timing: Timing
    area: Area
    image_words: int


def map_engine(program: Program, goal: Goal) -> Design:
    """On a board, the image is in the chip's own memory. Elsewhere it is read over AXI4."""
    if goal.foldings or goal.unroll:
        raise InputError(
            "An engine has one array for all layers, so it takes no --unroll and no folding of a "
            "layer. Leave those out, or use --architecture stream."
        )
    parts = partition(program)
    try:
        return _sized(_assembled(parts, goal, parts.macs // _SIDE_SHARE), goal)
    except CheckError:  # slower stages beside it leave the engine more room
        return _sized(_assembled(parts, goal, _SLOWEST_PACE), goal)


def _sized(assembly: Assembly, goal: Goal) -> Design:
    external = goal.capacity is None or goal.image_memory is not None
    limits = limits_of(goal)
    limited = min(limits.logic_cells, limits.dsp) < math.inf
    timed = goal.interval or goal.fps or goal.latency
    budget = math.inf if limited or timed else _MODEST_MULTIPLIERS
    if goal.multipliers and (budget := goal.multipliers - assembly.multipliers) < 1:
        raise InputError(
            f"A budget of {counted(goal.multipliers, 'multiplier')} is too small: the stages "
            f"beside the engine need {assembly.multipliers}. "
            f"Give --multipliers {assembly.multipliers + 1} or more."
        )
    candidates = _candidates(assembly, goal, budget, external=external)
    fitting = [one for one in candidates if not overload(one.area, limits)]
    if not fitting:
        nearest = min(candidates, key=lambda one: overload(one.area, limits))
        raise CheckError(_shortfall(nearest, assembly.area, limits, external=external))
    if goal.capacity and not (goal.max_logic or goal.multipliers or timed):
        room = _MOST_LOGIC * goal.capacity.logic_cells
        fitting = [one for one in fitting if one.area.logic_cells <= room] or fitting
    best = min(_fast_enough(fitting, goal), key=lambda one: goal.technology.prices.of(one.area))
    return assembly.design(best.schedule, best.spec, external=external)


def map_onto(program: Program, goal: Goal, spec: EngineSpec, side_pace: int) -> Design:
    """The design of `program` around the engine `spec`, which must have all that it needs."""
    parts = Partition(program, spec.value_bits)
    if not parts.jobs:
        raise CheckError(f"None of its layers has activations of at most {spec.value_bits} bits.")
    assembly = _assembled(parts, goal, side_pace)
    schedule = Schedule(assembly.parts, spec.lanes, spec.fan_in)
    needs, has = vars(schedule.least_spec(spec.scalers, spec.dsp_bits)), vars(spec)
    lacks = [
        f"It needs {what.format(needs[key])}, and the engine has {has[key]:,}."
        for key, what in _NEEDS.items()
        if needs[key] > has[key]
    ]
    lacks += [f"The engine has no unit for {_UNITS[k]}." for k in _UNITS if needs[k] > has[k]]
    if any(needs[key] != has[key] for key in ("receivers", "senders")):
        lacks.append("Another number of its tensors enter or leave the engine.")
    if lacks:
        raise CheckError(" ".join(lacks))
    return assembly.design(schedule, spec, external=True)


def _assembled(parts: Partition, goal: Goal, pace: int) -> Assembly:
    if not parts.jobs:
        raise InputError(
            "No layer of this model can run on an engine, which takes convolutions and dense "
            f"layers that rescale their sums to at most {max(VALUE_WIDTHS)} bits. "
            "Use --architecture stream."
        )
    return Assembly(parts, map_sides(parts, goal, pace), goal, pace)


def _candidates(
    assembly: Assembly, goal: Goal, budget: float, *, external: bool
) -> list[_Candidate]:
    technology, beside, found = goal.technology, assembly.area, []
    sizes = [(a, b) for a in _POWERS for b in _POWERS if b <= a and a * b <= budget]
    for lanes, fan_in in sizes:
        schedule = Schedule(assembly.parts, lanes, fan_in)
        least = rounded_up(schedule.least_spec(1, technology.dsp_bits))
        for scalers in (count for count in _POWERS if count <= min(lanes, _MOST_SCALERS)):
            spec = replace(least, scalers=scalers)
            words = 1 + sum(record_words(schedule, spec))
            area = beside + engine_area(spec, technology, 0 if external else words)
            timing = timing_of(schedule, spec, assembly.sides)
            found.append(_Candidate(schedule, spec, timing, area, words))
    return found


def _fast_enough(candidates: list[_Candidate], goal: Goal) -> list[_Candidate]:
    hertz, what = goal.clock_mhz * 1e6, "latency" if goal.latency else "interval"
    cycles = [getattr(one.timing, what) for one in candidates]
    wanted = goal.interval or (goal.fps and hertz / goal.fps) or (goal.latency or 0) * hertz
    if 0 < wanted < min(cycles):
        raise InputError(
            f"The {what} of {counted(int(wanted), 'cycle')} is out of reach: the fastest engine "
            f"takes {min(cycles):,}. Allow more time, or use --architecture stream."
        )
    most = wanted or min(cycles) * _NEARLY
    return [one for one, taken in zip(candidates, cycles, strict=True) if taken <= most]


def _shortfall(nearest: _Candidate, beside: Area, limits: Area, *, external: bool) -> str:
    lines = ["An engine for all layers does not fit."]
    for field, used, outside, limit in zip(
        fields(Area), astuple(nearest.area), astuple(beside), astuple(limits), strict=True
    ):
        if used > limit:
            lines.append(
                f"It needs about {math.ceil(used):,} {RESOURCE_NAMES[field.name]}, {outside:,.0f} "
                f"of them for the stages beside it, and can have {math.floor(limit):,}."
            )
    spec = nearest.spec
    held = f"Its activations take {spec.activation_words * spec.word.size / 1024:,.0f} kbit"
    if external:
        return "\n".join([*lines, f"{held}. Raise the limits, or end the model with --outputs."])
    advice = (
        f"{held} and its image {nearest.image_words * WORD_BITS / 1024:,.0f}, and on a board both "
        f"must lie in the chip. {WITHOUT_A_BOARD}"
    )
    return "\n".join([*lines, advice])
