"""Rewrites of a `Program` that save work and leave its outputs as they are."""

from dataclasses import replace

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.dead_channels import drop_dead_channels
from hwgen.integer.pointwise import POINTWISE, with_constants_at
from hwgen.integer.primitives import Primitive, Windowed
from hwgen.integer.program import Program
from hwgen.integer.windows import reach


def simplify(program: Program) -> Program:
    return drop_dead_channels(skip_strided(crop_unused(program)))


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


def skip_strided(program: Program) -> Program:
    """Where the only reader takes every n-th row or column, its source takes that stride."""
    values, steps = dict(program.values), {step.output: step for step in program.steps}
    readers = program.readers()
    for name in reversed(steps):
        reader = steps[name]
        if not isinstance(reader, Windowed):
            continue
        height, width = (
            reader.stride[axis] if reader.kernel[axis] == 1 and not reader.padding[axis] else 1
            for axis in (0, 1)
        )
        chain: list[Primitive] = []
        source = reader.inputs[0]
        while (
            source in steps and len(readers[source]) == 1 and isinstance(steps[source], POINTWISE)
        ):
            chain.append(steps[source])
            source = chain[-1].inputs[0]
        maker = steps.get(source)
        if height * width == 1 or not isinstance(maker, Windowed) or len(readers[source]) > 1:
            continue
        rows, columns, channels = values[source].shape
        shape = -(-rows // height), -(-columns // width), channels
        picked = [slice(None, None, height), slice(None, None, width), slice(None)]
        steps[name] = replace(
            reader, stride=(reader.stride[0] // height, reader.stride[1] // width)
        )
        steps[source] = replace(maker, stride=(maker.stride[0] * height, maker.stride[1] * width))
        steps.update({step.output: with_constants_at(step, picked) for step in chain})
        for step in (maker, *chain):
            values[step.output] = replace(values[step.output], shape=shape)
    return replace(program, values=values, steps=tuple(steps.values()))


def _needed_shapes(program: Program) -> dict[str, Shape]:
    """For each value, the extent from its first element that holds all that is read of it."""
    needed = {port.value: program.values[port.value].shape for port in program.outputs}
    for step in reversed(program.steps):
        result = needed.setdefault(step.output, program.values[step.output].shape)
        for name in step.inputs:
            read = program.values[name].shape
            if isinstance(step, Windowed):
                ends = np.subtract(reach(step, result), step.padding).clip(1, read[:2])
                read = (*ends.tolist(), read[2])
            elif isinstance(step, POINTWISE):
                read = result
            needed[name] = tuple(map(max, read, needed.get(name, read)))
    return needed
