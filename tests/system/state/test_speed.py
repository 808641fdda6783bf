"""The search for latency and a loop, whose length the frame pays in every step."""

import hwgen
from hwgen.integer.lowering import lower
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from tests.models import OnnxModel
from tests.system.state.models import recurrent, samples


def test_multipliers_go_into_the_loop(tmp_path):
    model = OnnxModel({"x": (20, 1, 2)})
    _, last = recurrent(model, "RNN", "x", 2, 48, activations=["Relu"])
    path, x = model.save(tmp_path, last), samples(40, 20, 1, 2)
    program = lower(hwgen.quantize(path, calibrate=x, activation_bits=8, accept_loss=True))
    fastest = map_program(program, Goal(fastest=True, max_logic=6000, max_dsp=32))
    assert fastest.latency < 0.5 * map_program(program, Goal(multipliers=8)).latency


def test_a_budget_gives_the_loop_more_than_the_layers_that_run_ahead(tmp_path, monkeypatch):
    model = OnnxModel({"x": (6, 1, 24)})
    path = model.save(tmp_path, recurrent(model, "RNN", "x", 24, 24, activations=["Relu"])[1])
    options = {"calibrate": samples(20, 6, 1, 24), "activation_bits": 8, "accept_loss": True}
    program, goal = lower(hwgen.quantize(path, **options)), Goal(multipliers=10, unroll=False)
    shared = map_program(program, goal)
    monkeypatch.setattr("hwgen.mapping.mapper.loop_balances", lambda *arguments: ())
    assert shared.multipliers <= 10 and shared.interval < map_program(program, goal).interval
