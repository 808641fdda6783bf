"""Rewrites of a `Program` that save work and leave its outputs as they are."""

from dataclasses import replace

from hwgen.graph import Shape
from hwgen.integer.codes import decode_late
from hwgen.integer.dead_channels import drop_dead_channels
from hwgen.integer.gaps import skip_gaps
from hwgen.integer.pointwise import POINTWISE, with_constants_at
from hwgen.integer.primitives import Windowed
from hwgen.integer.program import Program
from hwgen.integer.tables import merge_tables
from hwgen.integer.windows import positions


def simplify(program: Program) -> Program:
    if program.loadable:  # the other rewrites rely on the constants' values
        return decode_late(skip_gaps(crop_unused(program)))
    return decode_late(drop_dead_channels(skip_gaps(crop_unused(merge_tables(program)))))


def crop_unused(program: Program) -> Program:
    """Drop the last rows and columns of windowed steps where nothing reads them.

    A pool whose stride does not divide its input leaves such a margin.
    """
    needed = _needed_shapes(program)
    values, steps = dict(program.values), []
    for step in program.steps:
        shape = values[step.output].shape
        if isinstance(step, Windowed):
            shape = needed[step.output]
        elif isinstance(step, POINTWISE):
            shape = values[step.inputs[0]].shape
            step = with_constants_at(step, [slice(size) for size in shape])
        values[step.output] = replace(values[step.output], shape=shape)
        steps.append(step)
    return replace(program, values=values, steps=tuple(steps))


def _needed_shapes(program: Program) -> dict[str, Shape]:
    """For each value, the extent from its first element that holds all that is read of it."""
    needed = {port.value: program.values[port.value].shape for port in program.outputs}
    for step in reversed(program.steps):
        result = needed.setdefault(step.output, program.values[step.output].shape)
        if isinstance(step, Windowed):
            runs = zip(result, (*step.run, 1), strict=True)
            result = needed[step.output] = tuple(size + -size % run for size, run in runs)
        for name in step.inputs:
            read = program.values[name].shape
            if isinstance(step, Windowed):
                ends = (int(positions(step, result, axis).max()) + 1 for axis in (0, 1))
                read = (*(min(max(end, 1), read[n]) for n, end in enumerate(ends)), read[2])
            elif isinstance(step, POINTWISE):
                read = result
            needed[name] = tuple(map(max, read, needed.get(name, read)))
    return needed
