"""Designs for a camera that cannot wait."""

from dataclasses import replace

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit import emit_design
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.camera import camera_goal, with_camera_buffers
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.ports import Camera, PortStyle


def detector():
    builder, random = ProgramBuilder("detector"), np.random.default_rng(0)
    x = builder.input("image", (16, 12, 3), Range(-128, 127))
    for name, shape, stride in (("stem", (4, 3, 3, 3), 2), ("head", (35, 1, 1, 4), 1)):
        sums = builder.conv(x, random.integers(-127, 128, shape), name=name, stride=(stride,) * 2)
        x = builder.rescale(sums, name=name, shift=9)
    return builder.finish(x)


def designs(camera):
    """Without the camera's buffer, and with it."""
    program = detector()
    goal = camera_goal(Goal(ports=PortStyle(framing="video", camera=camera)), program)
    plain = map_program(program, goal)
    return plain, with_camera_buffers(plain, goal)


def depth(design):
    return design.stages[0].blueprint.parameters["depth"]


def test_tready_stays_high_only_with_the_buffer(tmp_path):
    plain, design = designs(Camera(37, line_blanking=3, frame_blanking=30))
    assert depth(plain) < depth(design) <= 257
    emit_design(design, design.program.prologue, tmp_path / "whole", name="net")
    assert hwgen.simulate(tmp_path / "whole", samples=2).ending == {"camera_frames": 3}
    emit_design(plain, plain.program.prologue, tmp_path / "short", name="net")
    with pytest.raises(hwgen.CheckError, match=r"tready fell.*overflow is high"):
        hwgen.simulate(tmp_path / "short", samples=2)


def test_a_steady_camera_needs_less_than_a_frame_of_buffer():
    assert depth(designs(Camera(5))[1]) <= 65


@pytest.mark.parametrize("camera", [None, Camera(5)])
def test_wide_pixels_leave_on_an_ordinary_bus(camera):
    goal = Goal(interval=3000, ports=PortStyle(framing="video", camera=camera))
    design = map_program(detector(), goal)
    assert (design.inputs[0].width, design.outputs[0].width) == (24, 8)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"pixel_rate": 5, "framing": "none"}, "needs --framing video"),
        ({"pixel_rate": 27e6}, "is in MHz.*Try 27"),
        ({"line_blanking": 4}, "Add its --pixel-rate"),
        ({"pixel_rate": 5, "architecture": "engine"}, "cannot follow a camera"),
        ({"pixel_rate": 5, "interval": 9000}, "a frame every 1,280 cycles"),
    ],
)
def test_what_cannot_follow_a_camera_is_refused(tmp_path, options, advice):
    with pytest.raises(hwgen.InputError, match=advice):
        hwgen.emit_rtl("zoo:cnn", tmp_path / "design", **options)


def test_more_than_a_beat_per_cycle_is_refused():
    plain, _ = designs(Camera(5))
    ports = replace(plain.port_style, camera=Camera(150, frame_blanking=900))
    with pytest.raises(hwgen.InputError, match="--input-width"):
        with_camera_buffers(plain, Goal(ports=ports))
