"""The size of the engine for a goal."""

import math
from contextlib import suppress
from dataclasses import astuple, fields, replace

from hwgen.gateware.engine.spec import WORD_BITS, Action
from hwgen.integer.program import Program
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.memories import with_cache
from hwgen.mapping.devices.technology import SPRAM_SHAPE
from hwgen.mapping.engine.area import SMALL_PART
from hwgen.mapping.engine.assembly import assemble
from hwgen.mapping.engine.partition import Partition, partition
from hwgen.mapping.engine.room import with_room
from hwgen.mapping.engine.sizing import Candidate, Sizing
from hwgen.mapping.engine.stepping import has_sequences
from hwgen.mapping.fitting import RESOURCE_NAMES, limits_of
from hwgen.mapping.goal import Goal
from hwgen.support.errors import CheckError, InputError
from hwgen.support.wording import counted

_MODEST_MULTIPLIERS = 64
_MOST_LOGIC, _MOST_OF_A_SMALL_PART = 0.85, 0.9
_WORTH_A_CACHE = 0.1


class TooSlowError(InputError):
    """No engine meets the goal."""


def map_engine(program: Program, goal: Goal) -> Design:
    """The image is in the goal's memory. Without one, it is in a board's chip or behind AXI4."""
    if goal.foldings or goal.unroll:
        raise InputError(
            "An engine has one array for all layers, so it takes no --unroll and no folding of a "
            "layer. Leave those out, or use --architecture stream."
        )
    # An engine that keeps its units cannot know the bodies of later models.
    if has_sequences(program) and not goal.keep_units:
        with suppress(CheckError, TooSlowError):
            return _sized(partition(program, goal.ports, rolled=True), goal)
    parts = partition(program, goal.ports)
    try:
        return _sized(parts, goal)
    except CheckError:
        spare = {Action.LOOKUP, Action.WEIGH}
        if goal.keep_units or spare.isdisjoint(parts.actions):
            raise
        # The vector unit does their work too, slowly but in less room.
        return _sized(partition(program, goal.ports, spare), goal)


def _sized(parts: Partition, goal: Goal) -> Design:
    limits = limits_of(goal)
    limited = min(limits.logic_cells, limits.dsp) < math.inf
    timed = goal.interval or goal.fps or goal.latency
    budget = goal.multipliers or (math.inf if limited or timed else _MODEST_MULTIPLIERS)
    sizing, best = Sizing(parts, goal, budget), None
    hertz = goal.clock_mhz * 1e6
    wanted = goal.interval or (goal.fps and hertz / goal.fps) or (goal.latency or 0) * hertz
    if wanted:
        best = sizing.smallest(limits, wanted)
    elif goal.capacity and not (goal.max_logic or goal.multipliers):
        share = _MOST_OF_A_SMALL_PART if limits.logic_cells < SMALL_PART else _MOST_LOGIC
        routable = min(limits.logic_cells, share * goal.capacity.logic_cells)
        best = sizing.fastest(replace(limits, logic_cells=routable))
    if not (best := best or sizing.fastest(limits)):
        raise CheckError(_shortfall(sizing.nearest(limits), limits, goal))
    if not 0 < sizing.cycles(best) <= wanted and (cached := _with_cache(parts, goal, best)):
        return cached
    if 0 < wanted < sizing.cycles(best):
        raise TooSlowError(
            f"The {'latency' if goal.latency else 'interval'} of {counted(int(wanted), 'cycle')} "
            f"is out of reach: the fastest engine takes {sizing.cycles(best):,}. Allow more time."
        )
    spec = with_room(best.spec, goal, limits) if goal.keep_units else best.spec
    return assemble(best.schedule, spec, goal)


def _with_cache(parts: Partition, goal: Goal, plain: Candidate) -> Design | None:
    """An engine that waits for a flash may do better with its image, or a part, in the SPRAM."""
    store, blocks, timing = goal.memory.store, goal.technology.spram_blocks, plain.timing
    # The vector unit's data never loads while it works, so a cache would save little of that.
    # Nor does it help a loop, which the engine replays by itself.
    steps = zip(timing.waits, plain.schedule.instructions, strict=True)
    saved = sum(wait for wait, step in steps if not step.load and step.turns == 1)
    waits = saved > _WORTH_A_CACHE * timing.interval
    if not (store and not store.cached_words and blocks and waits and plain.spec.narrow):
        return None
    counts = [1 << power for power in range(blocks.bit_length())]
    image_blocks = plain.image_words * WORD_BITS / math.prod(SPRAM_SHAPE)
    # An image that reload may replace keeps the whole flash.
    options = [(count, True) for count in counts if count >= image_blocks and not goal.keep_units]
    for count, whole in [*options[:1], (counts[-1], False)]:
        memory = with_cache(store, SPRAM_SHAPE[0] * count, whole=whole)
        technology = replace(goal.technology, spram_blocks=blocks - count if whole else 0)
        with suppress(CheckError, TooSlowError):
            design = _sized(parts, replace(goal, technology=technology, image_memory=memory))
            if design.interval < (1 - _WORTH_A_CACHE / 2) * timing.interval:
                return design
    return None


def _shortfall(nearest: Candidate, limits: Area, goal: Goal) -> str:
    lines = ["An engine for all layers does not fit."]
    for field, used, limit in zip(
        fields(Area), astuple(nearest.area), astuple(limits), strict=True
    ):
        if used > limit:
            lines.append(
                f"It needs about {math.ceil(used):,} {RESOURCE_NAMES[field.name]}, "
                f"and can have {math.floor(limit):,}."
            )
    spec = nearest.spec
    held = f"Its activations take {spec.activation_words * spec.word.size / 1024:,.0f} kbit"
    if (memory := goal.image_memory) and 8 * nearest.image_words > memory.capacity_bytes:
        lines.append(
            f"Its image takes {8 * nearest.image_words:,} bytes, and the board's memory holds "
            f"{memory.capacity_bytes:,}."
        )
    advice = "Choose a larger board or higher limits, or end the model with --outputs."
    return "\n".join([*lines, f"{held}, in bands of single rows. {advice}"])
