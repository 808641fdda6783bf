from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.technology import ECP5, Prices
from hwgen.mapping.units.elementwise import ElementwiseUnit
from tests.integer.formulas import FORMULAS, INT8
from tests.mapping.checks import check_rtl

ROOMY = Goal(interval=100_000)


def every_formula(shape, names=FORMULAS):
    builder, outputs = ProgramBuilder(), []
    for name in names:
        ranges, function = FORMULAS[name]
        inputs = [builder.input(f"{name}{n}", shape, limits) for n, limits in enumerate(ranges)]
        if name == "bit_length":
            # Random inputs are nearly all as long as they can be.
            inputs.append(builder.input("shorter", shape, Range(0, 63)))
            function = lambda f, a, n: f.bit_length(a >> n)  # noqa: E731
        outputs.append(builder.elementwise(inputs, partial(function, formula), name=name))
    return builder.finish(*outputs)


def broadcasts():
    random, builder = np.random.default_rng(0), ProgramBuilder()
    full = builder.input("full", (2, 3, 5, 1), INT8)
    per_row = builder.input("per_row", (2, 3, 1, 1), Range(0, 7))
    single = builder.input("single", (1,), INT8)
    a, b, c = (random.integers(-90, 90, shape) for shape in [(5, 1), (3, 1, 1), (2, 1, 5, 1)])

    def function(x, row, one):
        return (x * a >> row) + formula.lookup([5, 1, -7, 9, 0, 3, 3, 8], row) * one * b - c

    mixed = builder.elementwise([full, per_row, single], function, name="mixed")
    held = builder.elementwise([mixed, per_row], lambda x, row: row + b, name="held")
    return builder.finish(mixed, held)


def paces(design):
    stages = [stage for stage in design.stages if stage.kind == "elementwise"]
    return [stage.blueprint.parameters["pace"] for stage in stages]


@pytest.fixture
def only_sequencers(monkeypatch):
    choices = ElementwiseUnit.choices
    monkeypatch.setattr(ElementwiseUnit, "choices", lambda unit: choices(unit)[-1:])


def test_every_operation_in_a_pipeline(tmp_path):
    design = check_rtl(every_formula((20, 2)), Goal(interval=20), tmp_path)
    assert set(paces(design)) == {1}


def test_every_operation_on_a_sequencer(tmp_path, only_sequencers):
    design = check_rtl(every_formula((20, 2)), ROOMY, tmp_path)
    assert min(paces(design)) > 1


def test_products_in_logic_where_blocks_are_dear(tmp_path, monkeypatch):
    monkeypatch.setattr("hwgen.mapping.mapper.ECP5", replace(ECP5, prices=Prices(dsp=1e6)))
    program = every_formula((40,), ["wide_product", "unsigned_product", "constant_factors"])
    assert check_rtl(program, Goal(interval=40), tmp_path).area.dsp == 0


def test_broadcasts_in_lanes_that_do_not_divide_a_row(tmp_path):
    design = check_rtl(broadcasts(), Goal(interval=18), tmp_path)
    assert set(paces(design)) == {1}


def test_broadcasts_on_a_sequencer(tmp_path, only_sequencers):
    assert min(paces(check_rtl(broadcasts(), ROOMY, tmp_path))) > 1


def test_a_long_formula_for_rare_values_is_sequenced():
    program = every_formula((1,), ["reciprocal"])
    slow, fast = map_program(program, ROOMY), map_program(program, Goal(interval=1))
    assert 1 < slow.interval <= 400
    assert slow.area.dsp == 0
    assert slow.area.logic_cells < min(1000, fast.area.logic_cells / 1.5)
