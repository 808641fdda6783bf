"""The search for latency and a loop, whose length the frame pays in every step."""

import hwgen
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Rescale
from hwgen.mapping.devices.area import Area
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from tests.models import OnnxModel
from tests.system.state.models import recurrent, samples
from tests.system.state.test_rtl import check


def test_multipliers_go_into_the_loop(tmp_path):
    model = OnnxModel({"x": (20, 1, 2)})
    _, last = recurrent(model, "RNN", "x", 2, 48, activations=["Relu"])
    path, x = model.save(tmp_path, last), samples(40, 20, 1, 2)
    program = lower(hwgen.quantize(path, calibrate=x, activation_bits=8, accept_loss=True))
    fastest = map_program(program, Goal(fastest=True, max_logic=6000, max_dsp=32))
    assert fastest.latency < 0.5 * map_program(program, Goal(multipliers=8)).latency


def quantized_cell(folder, kind, steps, inputs, units, **attributes):
    model = OnnxModel({"x": (steps, 1, inputs)})
    last = recurrent(model, kind, "x", inputs, units, **attributes)[1]
    return hwgen.quantize(model.save(folder, last), calibrate=samples(40, steps, 1, inputs))


def test_a_small_gru_goes_round_in_one_unrolled_circuit(tmp_path):
    program = lower(quantized_cell(tmp_path, "GRU", 8, 2, 3, linear_before_reset=1))
    rescales = [s for s in program.steps if isinstance(s, Rescale) and s.output in program.looped]
    # Only the three dense layers multiply, each channel by a factor of four significant bits.
    assert sum(bool((s.multiplier & s.multiplier - 1).any()) for s in rescales) == 3
    assert all(((s.multiplier + 512) % (1 << 27) < 1024).all() for s in rescales)
    design = map_program(
        program, Goal(fastest=True, capacity=Area(16_000, 16_000, 28, 50), clock_mhz=80)
    )
    assert design.interval <= 8 * 24


def test_a_step_begins_before_the_last_results_are_back(tmp_path):
    graph = quantized_cell(tmp_path, "RNN", 4, 8, 48)
    design = check(graph, tmp_path / "rtl", multipliers=14)
    assert 4 * 48 * (8 + 48) / (14 * design["interval_cycles"]) > 0.85


def test_a_budget_gives_the_loop_more_than_the_layers_that_run_ahead(tmp_path, monkeypatch):
    program, goal = lower(quantized_cell(tmp_path, "RNN", 4, 8, 48)), Goal(multipliers=28)
    shared = map_program(program, goal)
    monkeypatch.setattr("hwgen.mapping.mapper.loop_balances", lambda *arguments: ())
    assert shared.multipliers <= 28 and shared.interval < map_program(program, goal).interval
