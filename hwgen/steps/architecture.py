"""The choice between a stage per layer and one engine."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.integer.program import Program
from hwgen.mapping import pacing
from hwgen.mapping.design import Design
from hwgen.mapping.engine.mapper import TooSlowError, map_engine
from hwgen.mapping.fitting import limits_of
from hwgen.mapping.goal import Goal
from hwgen.mapping.least_area import least_area
from hwgen.mapping.loading import map_loadable
from hwgen.mapping.mapper import map_program
from hwgen.support.errors import CheckError, HwgenError, InputError

_QUICKLY_MAPPED_MACS = 20_000_000
_SURELY = 0.5
"""No design of a stage per layer is smaller than this share of its rough size."""

_SLOWLY_TIMED_VALUES, _LIKELY = 10_000_000, 0.8
"""Timing so many values takes most of a minute, so an engine goes first if stages are unlikely."""

_log = logging.getLogger(__name__)


def map_design(program: Program, goal: Goal, graph: Graph | None = None) -> Design:
    """Stages where they fit and meet the goal, and otherwise an engine. If neither fits, the
    refusal says what each of them lacks. The program's `graph` lets a clear case skip a search."""
    design = _chosen(program, goal, graph)
    if _any_memory_will_do(goal) and (blocks := _buffer_blocks(design, goal)) > pacing.MOST_BLOCKS:
        _log.warning(
            "The design keeps so much of its maps at once that they take about %s block RAMs, more "
            "than most FPGAs have. Skip connections and layers that wait for a whole map, such as "
            "squeeze-and-excite gates, cause that. Give --board or --max-bram for a design within "
            "limits, or give the model a smaller input.",
            f"{blocks:,.0f}",
        )
    return design


def _chosen(program: Program, goal: Goal, graph: Graph | None) -> Design:
    if goal.keep_units and goal.architecture == "stream":
        raise InputError("--keep-units is for an engine. Leave it out, or give --loadable.")
    if goal.architecture == "engine" or goal.keep_units:
        return _engine(program, goal)
    stages = partial(map_program, program, goal)
    if goal.loadable:
        stages = partial(map_loadable, lower(graph, loadable=True) if graph else program, goal)
    if goal.architecture == "stream":
        return stages()
    speeds = goal.multipliers, goal.interval, goal.fps, goal.latency, goal.fastest
    if _any_memory_will_do(goal) and not any(speeds) and not goal.loadable:
        stages = partial(_stages_unless_vast, program, goal, graph)
    refusal: HwgenError
    if skipped := _too_large(graph, program, goal, _SURELY):
        refusal = CheckError("The design does not fit.\nA stage per layer is far too large.")
    else:
        is_slow = sum(value.size for value in program.values.values()) > _SLOWLY_TIMED_VALUES
        if is_slow and _too_large(graph, program, goal, _LIKELY):
            with suppress(CheckError, InputError):
                return _automatic(_engine(program, goal))
        try:
            return stages()
        except (CheckError, InputError) as error:
            refusal = error
    try:
        design = _engine(program, goal)
    except (CheckError, TooSlowError) as error:
        if isinstance(refusal, CheckError):
            raise CheckError(f"{refusal}\n{error}") from None
        raise refusal from None
    except InputError:  # no engine does what was asked
        if skipped:
            return stages()
        raise refusal from None
    return _automatic(design)


def _automatic(design: Design) -> Design:
    assert design.engine
    return replace(design, engine=replace(design.engine, automatic=True))


def _any_memory_will_do(goal: Goal) -> bool:
    return goal.capacity is None and goal.max_bram is None


def _buffer_blocks(design: Design, goal: Goal) -> float:
    """The block RAMs that hold no constants."""
    roms = [rom for stage in design.stages for rom in stage.roms if rom.style == "block"]
    return design.area.bram - sum(goal.technology.rom(len(r.words), r.width)[1].bram for r in roms)


def _stages_unless_vast(program: Program, goal: Goal, graph: Graph | None) -> Design:
    """All stages work at once, so a skip connection holds a map for each frame under way beside
    it. An engine has one frame, and uses its memory again."""

    @cache
    def engine() -> Design | None:
        for most in pacing.MOST_BLOCKS, None:
            with suppress(CheckError, InputError):
                return _automatic(_engine(program, replace(goal, max_bram=most)))
        return None

    def far_smaller(blocks: float) -> Design | None:
        design = engine() if blocks > pacing.MOST_BLOCKS else None
        return design if design and design.area.bram < blocks / 2 else None

    if graph is not None and program.macs > _QUICKLY_MAPPED_MACS:
        rough = sum(least_area(graph).buffer_bits) / goal.technology.bram_bits
        if design := far_smaller(_SURELY * rough):
            return design
    design = map_program(program, goal)
    return far_smaller(_buffer_blocks(design, goal)) or design


def _engine(program: Program, goal: Goal) -> Design:
    """On a board without a memory for it, the image lies in the chip if it can."""
    if not (goal.external_image or goal.loadable or goal.keep_units):
        with suppress(CheckError):
            return map_engine(program, goal)
    return map_engine(program, replace(goal, image_memory=goal.memory))


def _too_large(graph: Graph | None, program: Program, goal: Goal, share: float) -> bool:
    """Whether even that share of the stages' rough size passes the limits."""
    if graph is None or program.macs <= _QUICKLY_MAPPED_MACS or _any_memory_will_do(goal):
        return False
    return not least_area(graph).fits(goal.technology, limits_of(goal), share)
