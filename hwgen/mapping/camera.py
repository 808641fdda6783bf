"""Sizes a design, and the FIFOs at its inputs, for a camera that cannot wait."""

import math
from dataclasses import replace

import numpy as np

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.fifo import fifo_words
from hwgen.integer.program import Program
from hwgen.mapping.design import AxisPort, Design, Stage
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.estimate import queue_area
from hwgen.mapping.fitting import limits_of, overload
from hwgen.mapping.goal import Goal
from hwgen.mapping.ports import Camera
from hwgen.mapping.timing import Schedule
from hwgen.support.errors import CheckError, InputError

_SPARE_BEATS = 4  # for a beat that comes a little early or late from another clock
_SETTLING_FRAMES = 3


def camera_goal(goal: Goal, program: Program) -> Goal:
    """Without a goal for speed, the smallest design that keeps up with the camera."""
    if not (camera := goal.ports.camera):
        return goal
    if goal.architecture == "engine":
        raise InputError(
            "An engine takes a frame only between two others, so it cannot follow a camera. Leave "
            "out --architecture, or put a frame buffer before the core and leave out --pixel-rate."
        )
    for port in program.inputs:
        if program.values[port.value].shape[0] < 2:
            raise InputError(
                f"--pixel-rate is for pictures of several lines, and the input {port.name!r} is "
                "not one. Leave it out, or give the model an input of rows, columns and channels."
            )
    goal = replace(goal, architecture="stream")
    if goal.multipliers or goal.interval or goal.fps or goal.latency or goal.fastest:
        return goal
    return replace(goal, interval=max(1, math.floor(camera.period(program, goal.clock_mhz))))


def with_camera_buffers(design: Design, goal: Goal) -> Design:
    """Each input's FIFO also holds what the camera sends while the first layers are busy."""
    if not (camera := goal.ports.camera):
        return design
    period = camera.period(design.program, design.clock_mhz)
    if design.interval > period:
        raise InputError(
            f"The camera sends a frame every {period:,.0f} cycles, and this design needs "
            f"{design.interval:,}. Give no other goal for speed, or a faster one."
        )
    stages = {stage.name: stage for stage in design.stages}
    for port, beats in zip(design.inputs, _backlogs(design, camera), strict=True):
        stages[port.stage] = _deepened(stages[port.stage], port, beats, goal.technology)
    design = replace(design, stages=tuple(stages.values()))
    if overload(design.area, limits_of(goal)):
        raise CheckError(
            "The design does not fit with the camera's buffer. A faster one needs less of that: "
            f"try --interval {int(design.interval * 0.7)}, a higher --clock, or a larger board."
        )
    return design


def _backlogs(design: Design, camera: Camera) -> list[int]:
    """For each input, the most beats that have come and are not yet due.

    The design's buffers suffice for one schedule of back-to-back frames. They still do if all of it
    stands still whenever a beat is late, and the hardware is never later than that.
    """
    stages = {stage.name: stage.behaviour for stage in design.stages if stage.behaviour}
    schedule = Schedule(list(stages.values()), design.interval)
    schedule.send_just_in_time()
    period = camera.period(design.program, design.clock_mhz)
    frames = np.arange(_SETTLING_FRAMES + 2)[:, np.newaxis]
    planned, arrivals = [], []
    for port in design.inputs:
        planned.append((schedule.yields_at(stages[port.stage]) + frames * design.interval).ravel())
        arrivals.append(np.ceil(_arrivals(design, camera, port) + frames * period).ravel())
    order = np.argsort(np.concatenate(planned), kind="stable")
    times = np.concatenate(planned)[order]
    delay = np.maximum.accumulate(np.concatenate(arrivals)[order] - times)
    backlogs = []
    for due, came in zip(planned, arrivals, strict=True):
        taken = due + delay[np.searchsorted(times, due, "right") - 1]
        backlogs.append(int((np.searchsorted(came, taken) - np.arange(len(came))).max()))
    return backlogs


def _arrivals(design: Design, camera: Camera, port: AxisPort) -> np.ndarray:
    """A beat comes with its last pixel. A plane of fewer lines has them spread over the picture."""
    (height, width), layout = camera.picture(design.program), port.layout
    cycles = design.clock_mhz / camera.pixel_mhz
    if layout.beats_per_row > width * cycles:
        raise InputError(
            f"At {camera.pixel_mhz:g} million pixels a second, the input {port.port.name!r} would "
            f"need more than a beat in each cycle of {design.clock_mhz:g} MHz. Raise --clock, or "
            "widen the port with --input-width."
        )
    lines = np.arange(1, layout.rows + 1) * height // layout.rows - 1
    columns = np.arange(1, layout.beats_per_row + 1) * width / layout.beats_per_row
    return (lines[:, np.newaxis] * (width + camera.line_blanking) + columns).ravel() * cycles


def _deepened(stage: Stage, port: AxisPort, beats: int, technology: Technology) -> Stage:
    parameters = stage.blueprint.parameters
    if not parameters["depth"]:
        if beats > 0:
            raise InputError(
                f"The input {port.port.name!r} can have no FIFO, as in a model with state, and the "
                "camera would have to wait. Leave out --pixel-rate, and put a FIFO before the core."
            )
        return stage
    width = parameters["lanes"] * parameters["bits"]
    words = fifo_words(parameters["depth"] + beats + _SPARE_BEATS)
    deeper = {"depth": words + 1, "style": technology.ram(words, width)[0]}
    old, new = (queue_area(width, n, technology) for n in (parameters["depth"], words + 1))
    return replace(
        stage,
        blueprint=Blueprint(stage.blueprint.component, **(parameters | deeper)),
        area=stage.area + technology.packed(new + old * -1),
        summary=f"{stage.summary}, with room for {words + 1:,} beats from the camera",
    )
