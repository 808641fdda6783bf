"""What each goal asks of the mapper, and what it refuses."""

import re
from dataclasses import replace

import pytest

import hwgen
from hwgen.backend.emit.board import goal_on_board
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.lowering import lower
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import builtin_boards
from hwgen.mapping.devices.technology import ECP5
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import fits, map_program
from hwgen.support.errors import CheckError, InputError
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
        (Goal(latency=1e-6), "latency of 100 cycles at 100 MHz is out of reach"),
        (Goal(latency=1.6e-6), r"Give --latency \d.\d+us or more"),
        (Goal(fastest=True), "Give --board, or a limit"),
        (Goal(foldings={"secnd": Folding()}), "nearest names are: 'second'"),
        (Goal(foldings={"first": Folding(outputs=14)}), "from 1 to 13"),
    ],
)
def test_refusals_say_what_to_do(program, goal, advice):
    with pytest.raises(InputError, match=advice):
        map_program(program, goal)


BOARD = Area(logic_cells=24_000, flip_flops=24_000, dsp=28, bram=56)


def test_a_latency_is_met_with_no_more_than_balancing_needs(program):
    balanced = map_program(program, Goal(multipliers=80))
    design = map_program(program, Goal(latency=balanced.latency / 50e6, clock_mhz=50))
    assert 0.9 * balanced.latency < design.latency <= balanced.latency
    assert ECP5.prices.of(design.area) <= ECP5.prices.of(balanced.area)


def test_a_board_alone_gets_its_dsp_blocks_and_half_its_logic(program):
    design = map_program(program, Goal(capacity=BOARD))
    assert 24 <= design.area.dsp <= 28
    assert design.area.logic_cells <= 12_000
    assert design.latency <= 0.5 * map_program(program, Goal(multipliers=28)).latency


def test_the_fastest_design_beats_the_default_and_leaves_room_to_route(program):
    default, fastest = (
        map_program(program, Goal(capacity=BOARD, fastest=f)) for f in (False, True)
    )
    assert fastest.latency < 0.75 * default.latency
    assert fastest.area.logic_cells <= 0.88 * BOARD.logic_cells
    assert fastest.area.dsp <= BOARD.dsp and fastest.area.bram <= BOARD.bram
    limited = map_program(program, Goal(capacity=BOARD, fastest=True, max_logic=6000, max_dsp=4))
    assert limited.area.logic_cells <= 6000 and limited.area.dsp <= 4


def test_the_fastest_design_is_never_slower_than_the_default(shared_model):
    dense = lower(hwgen.load(shared_model("mlperf_ad_int8") / "model.tflite"))
    goal = goal_on_board(Goal(), builtin_boards()["ulx3s-85f"], dense)
    default, fastest = (map_program(dense, replace(goal, fastest=f)) for f in (False, True))
    assert fastest.latency <= default.latency


@pytest.mark.parametrize("aim", [{"latency": 1e-7}, {"latency": 3e-6}, {"interval": 20}])
def test_an_advised_speed_fits_the_board(program, aim):
    with pytest.raises(InputError, match="out of reach") as error:
        map_program(program, Goal(capacity=BOARD, **aim))
    name, figure = re.search(r"Give --(\w+) ([\d.]+)", str(error.value)).groups()
    advised = float(figure) * 1e-6 if name == "latency" else int(figure)
    design = map_program(program, Goal(capacity=BOARD, **{name: advised}))
    assert design.area.logic_cells <= BOARD.logic_cells


def test_products_move_into_logic_when_dsp_blocks_run_out(program):
    design = map_program(program, Goal(multipliers=60, capacity=BOARD, max_bram=2))
    assert design.multipliers > 50
    assert design.area.dsp <= 28
    assert design.area.bram <= 2


def test_limits_alone_give_the_fastest_design_within_them(program):
    small, large = (map_program(program, Goal(max_logic=n, max_dsp=0)) for n in (6000, 12_000))
    assert small.area.logic_cells <= 6000 and large.area.logic_cells <= 12_000
    assert small.area.dsp == large.area.dsp == 0
    assert large.latency < 0.6 * small.latency


@pytest.mark.parametrize(
    ("goal", "advice"),
    [
        (Goal(interval=150, capacity=BOARD), "A slower design does"),
        (Goal(max_logic=500), "Even the slowest design is too large"),
    ],
)
def test_a_design_that_cannot_fit_names_the_shortfall(program, goal, advice):
    with pytest.raises(
        CheckError, match=r"logic cells .* short. The largest layers are '"
    ) as error:
        map_program(program, goal)
    assert advice in str(error.value)
    assert fits(program, ECP5, BOARD) and not fits(program, ECP5, BOARD * 0.02)


def test_a_larger_board_does_not_tempt_the_default_of_a_small_model():
    program = lower(hwgen.load("zoo:cnn"))
    goal = goal_on_board(Goal(), builtin_boards()["ulx3s-85f"], program)
    assert map_program(program, goal).area.logic_cells < 0.15 * goal.capacity.logic_cells
