"""The size of the engine for a goal, and a program on an engine that exists."""

import math
from dataclasses import astuple, fields, replace

from hwgen.gateware.engine.spec import WORD_BITS, EngineSpec
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.assembly import Assembly
from hwgen.mapping.engine.fusion import Fusion
from hwgen.mapping.engine.partition import VALUE_WIDTHS, Partition, partition
from hwgen.mapping.engine.schedule import Schedule
from hwgen.mapping.engine.sides import map_sides
from hwgen.mapping.engine.sizing import Candidate, Sizing
from hwgen.mapping.fitting import RESOURCE_NAMES, limits_of
from hwgen.mapping.goal import Goal
from hwgen.support.errors import CheckError, InputError
from hwgen.support.wording import counted

WITHOUT_A_BOARD = (
    "Without --board, --architecture engine gives a core that reads its weights from your own "
    "memory, over AXI4."
)
_MODEST_MULTIPLIERS = 64
_MOST_LOGIC = 0.85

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


class TooSlowError(InputError):
    """No engine meets the goal."""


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
    sizing, best = Sizing(assembly, goal, budget), None
    hertz = goal.clock_mhz * 1e6
    wanted = goal.interval or (goal.fps and hertz / goal.fps) or (goal.latency or 0) * hertz
    if wanted:
        best = sizing.smallest(limits, wanted)
    elif goal.capacity and not (goal.max_logic or goal.multipliers):
        routable = min(limits.logic_cells, _MOST_LOGIC * goal.capacity.logic_cells)
        best = sizing.fastest(replace(limits, logic_cells=routable))
    if not (best := best or sizing.fastest(limits)):
        raise CheckError(_shortfall(sizing.nearest(limits), assembly.area, limits, goal))
    if 0 < wanted < sizing.cycles(best):
        raise TooSlowError(
            f"The {'latency' if goal.latency else 'interval'} of {counted(int(wanted), 'cycle')} "
            f"is out of reach: the fastest engine takes {sizing.cycles(best):,}. Allow more time."
        )
    return assembly.design(best.schedule, best.spec, external=goal.external_image)


def map_onto(program: Program, goal: Goal, spec: EngineSpec, side_pace: int) -> Design:
    """The design of `program` around the engine `spec`, which must have all that it needs."""
    parts = Partition(program, spec.value_bits)
    if not parts.jobs:
        raise CheckError(f"None of its layers has activations of at most {spec.value_bits} bits.")
    assembly = _assembled(parts, goal, side_pace)
    schedule = Schedule(assembly.parts, spec.lanes, spec.fan_in)
    needs, has = vars(schedule.least_spec(spec.scalers, spec.dsp_bits)), vars(spec)
    if schedule.placement.words > spec.activation_words:
        fusion = Fusion(schedule, spec, goal.memory)
        banded = fusion.within(spec.activation_words)
        needs["activation_words"] = banded.placement.words if banded else fusion.least_words
        schedule = banded or schedule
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


def _shortfall(nearest: Candidate, beside: Area, limits: Area, goal: Goal) -> str:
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
    if (memory := goal.image_memory) and 8 * nearest.image_words > memory.capacity_bytes:
        lines.append(
            f"Its image takes {8 * nearest.image_words:,} bytes, and the board's memory holds "
            f"{memory.capacity_bytes:,}."
        )
    if goal.external_image:
        advice = "Choose a larger board or higher limits, or end the model with --outputs."
        return "\n".join([*lines, f"{held}, in bands of single rows. {advice}"])
    advice = (
        f"{held} and its image {nearest.image_words * WORD_BITS / 1024:,.0f}, and on a board both "
        f"must lie in the chip. {WITHOUT_A_BOARD}"
    )
    return "\n".join([*lines, advice])
