"""State on an engine: delay lines, loops, and states that feed each other."""

from dataclasses import replace
from functools import partial

import numpy as np

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.integer.golden import execute
from hwgen.integer.lowering import lower
from hwgen.mapping.engine.reloading import map_onto
from hwgen.mapping.goal import Goal
from tests.mapping.engine.programs import on_engine
from tests.mapping.engine.test_random_graphs import ROOMY, judge
from tests.models import OnnxModel
from tests.system.random_graphs import bench
from tests.system.state.models import dilated_network, recurrent, samples


def delay_lines(folder):
    model, output = dilated_network()
    return hwgen.quantize(model.save(folder, output), streaming=True, calibrate=samples(40, 2, 1))


def sequences(folder, steps=3):
    """The second layer's last step goes back to its first; the first layer starts afresh."""
    model = OnnxModel({"x": (steps, 1, 2), "h": (1, 1, 2)})
    first = model.constant(model.weights(1, 1, 3) / 3)
    rows, _ = recurrent(model, "GRU", "x", 2, 3, first, name="one")
    outputs = recurrent(model, "RNN", model.op("Squeeze", rows, [1]), 3, 2, "h", name="two")
    data = samples(40, steps, 1, 2)
    return hwgen.quantize(model.save(folder, *outputs), feed_back="two_h=h", calibrate=data)


def crossed(folder):
    """`a` and `b` form one loop over two frames, and `late` is in no loop at all."""
    model = OnnxModel({"x": (1, 3), "a": (1, 4), "b": (1, 4), "late": (1, 3)})
    a = model.op("Add", model.dense("b", 4, 4), model.dense("late", 3, 4), name="a")
    nexts = a, model.op("Tanh", "a", name="b"), model.op("Identity", "x", name="late")
    pairs = [f"{name}_out={name}" for name in ("a", "b", "late")]
    path = model.save(folder, model.op("Relu", a), *nexts)
    return hwgen.quantize(path, feed_back=pairs, calibrate=samples(40, 3), repairs="rounding,bias")


def test_every_kind_of_state_is_exact_and_on_time(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 6)
    random, trials = np.random.default_rng(0), []
    longer, narrow = partial(sequences, steps=5), {"word_bits": 16, "beats": 2}
    for model, lanes, form in (
        (delay_lines, 1, {}),
        (delay_lines, 8, {}),
        (sequences, 2, {"rolled": False}),
        (longer, 4, {}),
        (sequences, 2, narrow),
        (crossed, 4, {}),
    ):
        program = lower(model(tmp_path))
        design = on_engine(program, lanes, goal=Goal(capacity=ROOMY), **form)
        values = execute(program, synthetic_frames(program, 6, 0, extremes=False), program.values)
        trials.append(bench.Trial(design, values, random))
    # With one lane every delay line moves whole words, which needs no vector unit.
    assert [bool(trial.design.engine.spec.vector) for trial in trials[:2]] == [False, True]
    judge(trials, tmp_path)


def test_a_longer_sequence_takes_the_same_image(tmp_path):
    programs = [lower(sequences(tmp_path, steps)) for steps in (3, 4, 40)]
    least, short, long = (on_engine(program, 2).engine for program in programs)
    assert short.spec.vector == long.spec.vector and short.spec.weight_rows == long.spec.weight_rows
    assert len(long.image) < 1.1 * len(short.image)
    # An engine that cannot count so many turns gets a copy of the body for each.
    spec = replace(least.spec, activation_words=4096)
    fitting, copied = (map_onto(program, Goal(), spec).engine for program in programs[1:])
    assert len(fitting.image) == len(short.image) < len(copied.image) / 10


def test_an_engine_that_keeps_its_units_takes_a_model_with_state(tmp_path):
    model, folder = OnnxModel({"x": (1, 6)}), tmp_path / "design"
    plain = hwgen.quantize(model.save(tmp_path, model.dense("x", 6, 2)), calibrate=samples(9, 6))
    hwgen.emit_rtl(plain, folder, keep_units=True, multipliers=2)
    hardware = {path: path.read_bytes() for path in folder.glob("rtl/*")}
    hwgen.reload(folder, crossed(tmp_path))
    assert hardware == {path: path.read_bytes() for path in folder.glob("rtl/*")}
    # Each run of the testbench begins a new stream with `clear_state`.
    assert hwgen.simulate(folder, samples=5, stalls=0.3, resets=2).mismatches == 0
