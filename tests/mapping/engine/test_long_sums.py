"""Dense layers whose weights for one tile pass the engine's buffer."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.mapping.engine.assembly import assemble
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.engine.partition import partition
from hwgen.mapping.engine.reloading import map_onto
from hwgen.mapping.engine.schedule import Schedule, rounded_up
from hwgen.mapping.goal import Goal
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.test_random_graphs import ROOMY
from tests.system.random_graphs import bench


def flattened(size):
    builder = ProgramBuilder()
    x = layer(builder, builder.input("x", (size, size, 2), INT8), "conv", 5)
    return builder.finish(layer(builder, builder.reshape(x, (1, 1, x.size), name="flat"), "top", 6))


def test_a_sum_in_parts_is_exact_and_on_time(tmp_path):
    program, goal = flattened(3), Goal(capacity=ROOMY)
    schedule = Schedule(partition(program), 4, 2).within_rows(8)
    spec = replace(rounded_up(schedule.least_spec(1, goal.technology.dsp_bits)), paired=True)
    assert spec.weight_rows == 4 and sum(step.continues for step in schedule.instructions) > 10
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    trial = bench.Trial(assemble(schedule, spec, goal), values, np.random.default_rng(0))
    trial.judge(*bench.simulate([trial], tmp_path, "icarus"))


def test_a_long_sum_does_not_set_the_size_of_the_buffer():
    design = map_engine(flattened(40), Goal(multipliers=4))
    spec = design.engine.spec
    assert spec.splits and spec.weight_rows <= 512
    assert map_onto(flattened(40), Goal(), spec).interval == pytest.approx(
        design.interval, rel=0.05
    )
