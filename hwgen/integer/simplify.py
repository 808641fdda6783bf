"""Rewrites of a `Program` that save work and leave its outputs as they are."""

from dataclasses import replace

import numpy as np

from hwgen.graph import Shape
from hwgen.integer.primitives import Rescale, Windowed
from hwgen.integer.program import Program
from hwgen.integer.windows import reach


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
        elif isinstance(step, Rescale):
            shape = values[step.inputs[0]].shape
            step = replace(
                step,
                offset=_cropped(step.offset, shape),
                multiplier=_cropped(step.multiplier, shape),
                shift=_cropped(step.shift, shape),
            )
        values[step.output] = replace(values[step.output], shape=shape)
        steps.append(step)
    return replace(program, values=values, steps=tuple(steps))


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
            elif isinstance(step, Rescale):
                read = result
            needed[name] = tuple(map(max, read, needed.get(name, read)))
    return needed


def _cropped(constant: np.ndarray, shape: Shape) -> np.ndarray:
    extent = shape[len(shape) - constant.ndim :]
    return np.asarray(constant[tuple(slice(size) for size in extent)])
