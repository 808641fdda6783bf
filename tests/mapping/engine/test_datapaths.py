"""Each form of the datapath, with every unit, under stalls and resets."""

from dataclasses import replace

import numpy as np
import pytest

from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.integer.primitives import Reduction
from hwgen.mapping.engine import sizing
from hwgen.mapping.engine.mapper import map_engine
from hwgen.mapping.goal import Goal
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.test_random_graphs import ROOMY
from tests.system.random_graphs import bench

SMALL = {"word_bits": 16, "scaler_blocks": False}
FORMS = {
    "paired": ((16, 2), {"paired": True, "scalers": 2}),
    "two passes": ((8, 2), {**SMALL, "passes": 2, "single_port": True}),
    "four passes": ((4, 2), {**SMALL, "passes": 4, "quick_loading": True}),
}


def small_program():
    """The first channel's bias is far beyond the clamp."""
    builder = ProgramBuilder()
    weights = np.random.default_rng(1).integers(-128, 128, (5, 2, 1, 3))
    x = builder.input("x", (3, 3, 3), INT8)
    sums = builder.conv(x, weights, np.array([1 << 40, 9, -700, 0, 5]), name="first")
    x = builder.rescale(sums, name="first", multiplier=3, shift=10, rounding=Rounding.HALF_EVEN)
    x = layer(builder, x, "apart", 5, (2, 2), groups=5, padding=(1, 1), fill=3)
    largest = builder.pool(x, Reduction.MAX, name="max", kernel=(3, 1), padding=(1, 0), fill=0)
    total = builder.elementwise([x, largest], lambda a, b: 3 * a - b, name="add")
    return builder.finish(builder.rescale(total, name="add", shift=2, rounding=Rounding.HALF_AWAY))


@pytest.mark.parametrize(("size", "form"), FORMS.values(), ids=FORMS)
def test_each_form_is_exact_and_on_time(size, form, tmp_path, monkeypatch):
    def only_form(least, *_):
        return [replace(least, **form)] * ((least.lanes, least.fan_in) == size)

    monkeypatch.setattr(sizing, "variants", only_form)
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    program = small_program()
    design = map_engine(program, Goal(multipliers=40, capacity=ROOMY))
    assert vars(design.engine.spec).items() >= form.items()
    assert design.engine.spec.lookup and design.engine.spec.sum_bits == 24
    values = execute(program, synthetic_frames(program, 4, 0, extremes=True), program.values)
    trial = bench.Trial(design, values, np.random.default_rng(0))
    trial.judge(*bench.simulate([trial], tmp_path, "icarus"))
