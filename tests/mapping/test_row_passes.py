"""Convolutions that go along each row once for every row of their kernel."""

from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.units.conv import ConvUnit
from tests.mapping.checks import INT8, check_rtl, layer


def keep_only(monkeypatch, wanted):
    every = ConvUnit.choices
    monkeypatch.setattr(ConvUnit, "choices", lambda unit: list(filter(wanted, every(unit))))


def test_they_are_exact_and_on_time(tmp_path, monkeypatch):
    """With ragged folds and tiles, strides, and padding below that is one, two or no passes."""
    keep_only(monkeypatch, lambda choice: choice.passes.count > 1)
    builder = ProgramBuilder()
    x = builder.input("x", (7, 5, 3), INT8)
    x = layer(builder, x, "plain", 7, (3, 2), padding=(1, 1), stride=(2, 1), fill=-9)
    x = layer(builder, x, "tiled", 4, (3, 3), padding=(1, 1), fill=20)
    x = layer(builder, x, "tall", 3, (5, 1), padding=(2, 0), fill=3)
    x = layer(builder, x, "valid", 2, (2, 2))
    foldings = {
        "plain": Folding(inputs=2, outputs=4, kernel_columns=1),
        "tiled": Folding(inputs=2, outputs=2, tile=4),
        "tall": Folding(inputs=2, outputs=1),
        "valid": Folding(inputs=1, outputs=2, kernel_columns=2),
    }
    design = check_rtl(builder.finish(x), Goal(foldings=foldings, unroll=False), tmp_path, 3)
    assert sum("a pass for each" in stage.summary for stage in design.stages) == 4


def test_they_shorten_the_latency_of_small_maps(monkeypatch):
    builder = ProgramBuilder()
    x = builder.input("x", (8, 8, 16), INT8)
    for n, stride in enumerate([1, 2, 1]):
        x = layer(builder, x, f"conv{n}", 16, (3, 3), padding=(1, 1), stride=(stride, stride))
    program, goal = builder.finish(x), Goal(fastest=True, max_logic=4000, max_dsp=16, unroll=False)
    latency = map_program(program, goal).latency
    keep_only(monkeypatch, lambda choice: choice.passes.count == 1)
    assert latency < 0.95 * map_program(program, goal).latency
