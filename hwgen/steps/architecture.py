"""The choice between a stage per layer and one engine."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.integer.program import Program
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


def map_design(program: Program, goal: Goal, graph: Graph | None = None) -> Design:
    """Stages where they fit and meet the goal, and otherwise an engine. If neither fits, the
    refusal says what each of them lacks. The program's `graph` lets a clear case skip a search."""
    if goal.keep_units and goal.architecture == "stream":
        raise InputError("--keep-units is for an engine. Leave it out, or give --loadable.")
    if goal.architecture == "engine" or goal.keep_units:
        return _engine(program, goal)
    stages = partial(map_program, program, goal)
    if goal.loadable:
        stages = partial(map_loadable, lower(graph, loadable=True) if graph else program, goal)
    if goal.architecture == "stream":
        return stages()
    refusal: HwgenError
    if skipped := graph is not None and _far_too_large(graph, program, goal):
        refusal = CheckError("The design does not fit.\nA stage per layer is far too large.")
    else:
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
    assert design.engine
    return replace(design, engine=replace(design.engine, automatic=True))


def _engine(program: Program, goal: Goal) -> Design:
    """On a board without a memory for it, the image lies in the chip if it can."""
    if not (goal.external_image or goal.loadable or goal.keep_units):
        with suppress(CheckError):
            return map_engine(program, goal)
    return map_engine(program, replace(goal, image_memory=goal.memory))


def _far_too_large(graph: Graph, program: Program, goal: Goal) -> bool:
    if program.macs <= _QUICKLY_MAPPED_MACS or not (goal.capacity or goal.max_bram is not None):
        return False
    return not least_area(graph).fits(goal.technology, limits_of(goal), _SURELY)
