"""What each goal asks of the mapper, and what it refuses."""

import pytest

from hwgen.errors import InputError
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from tests.mapping.checks import INT8, layer


@pytest.fixture(scope="module")
def program():
    builder = ProgramBuilder()
    x = builder.input("x", (12, 12, 3), INT8)
    x = layer(builder, x, "first", 13, (3, 3), padding=(1, 1))
    x = layer(builder, x, "second", 17, (3, 3), stride=(2, 2))
    return builder.finish(
        layer(builder, builder.reshape(x, (1, 1, x.size), name="flat"), "last", 7)
    )


@pytest.mark.parametrize("budget", [16, 50, 128])
def test_multipliers_are_well_used_though_no_size_divides(program, budget):
    design = map_program(program, Goal(multipliers=budget))
    assert design.multipliers <= budget
    assert program.macs / (budget * design.interval) > 0.8


def test_an_interval_is_met_with_little_to_spare(program):
    design = map_program(program, Goal(interval=3000))
    assert design.interval <= 3000
    assert design.multipliers < 1.3 * program.macs / 3000


def test_a_frame_rate_is_an_interval_at_the_clock(program):
    by_rate = map_program(program, Goal(fps=10_000, clock_mhz=30))
    assert by_rate.interval == map_program(program, Goal(interval=3000)).interval


def test_an_override_sets_the_multipliers_of_its_layer(program):
    folding = Folding(inputs=5, outputs=3, kernel_rows=2, kernel_columns=1)
    design = map_program(program, Goal(foldings={"second": folding}, multipliers=64))
    assert {stage.name: stage.multipliers for stage in design.stages}["second"] == 30


@pytest.mark.parametrize(
    ("goal", "advice"),
    [
        (Goal(multipliers=2), "--multipliers 3 or more"),
        (Goal(interval=20), "'x' needs 144|'first' needs 144"),
        (Goal(interval=200, fps=1), "only one of --interval and --fps"),
        (Goal(multipliers=0), "more than 0"),
        (Goal(foldings={"secnd": Folding()}), "nearest names are: 'second'"),
        (Goal(foldings={"first": Folding(outputs=14)}), "from 1 to 13"),
    ],
)
def test_refusals_say_what_to_do(program, goal, advice):
    with pytest.raises(InputError, match=advice):
        map_program(program, goal)
