import operator
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.range import Range
from hwgen.mapping.devices.technology import ECP5, Prices
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.units.elementwise import ElementwiseUnit
from tests.integer.formulas import FORMULAS, INT8, SQUARES
from tests.mapping.checks import check_rtl

ROOMY = Goal(interval=100_000)


def named_formulas(builder, shape, names=FORMULAS):
    outputs = []
    for name in names:
        ranges, function = FORMULAS[name]
        inputs = [builder.input(f"{name}{n}", shape, limits) for n, limits in enumerate(ranges)]
        if name == "bit_length":
            # Random inputs are nearly all as long as they can be.
            inputs.append(builder.input("shorter", shape, Range(0, 63)))
            function = lambda f, a, n: f.bit_length(a >> n)  # noqa: E731
        outputs.append(builder.elementwise(inputs, partial(function, formula), name=name))
    return outputs


def broadcasts(builder):
    """Within 18 cycles this takes two lanes, which do not divide its rows."""
    random = np.random.default_rng(0)
    full = builder.input("full", (2, 3, 5, 1), INT8)
    per_row = builder.input("per_row", (2, 3, 1, 1), Range(0, 7))
    single = builder.input("single", (1,), INT8)
    a, b, c = (random.integers(-90, 90, shape) for shape in [(5, 1), (3, 1, 1), (2, 1, 5, 1)])

    def function(x, row, one):
        return (x * a >> row) + formula.lookup([5, 1, -7, 9, 0, 3, 3, 8], row) * one * b - c

    mixed = builder.elementwise([full, per_row, single], function, name="mixed")
    held = builder.elementwise([mixed, per_row], lambda x, row: row + b, name="held")
    return [mixed, held]


def tangle(seed, *inputs):
    """Random operations on random earlier results, all of which reach the sum at the end."""
    random, values = Random(seed), list(inputs)
    operations = [
        *(
            operator.add,
            operator.sub,
            operator.mul,
            operator.and_,
            formula.minimum,
            formula.maximum,
        ),
        lambda a, b: a << (b & 7),
        lambda a, b: a >> (b & 15),
        lambda a, b: formula.select(formula.less(a, b), random.choice(values), b),
        lambda a, b: formula.bit_length(a & 4095) * b,
        lambda a, b: formula.lookup(SQUARES, a & 15) - b,
    ]
    for _ in range(14):
        other = random.choice([*values, random.randint(-999, 999)])
        result = random.choice(operations)(random.choice(values[-3:]), other)
        values.append(formula.wrap(result, random.randint(9, 26)))
    return sum(values)


def everything():
    builder = ProgramBuilder()
    inputs = [builder.input(name, (18, 2), INT8) for name in "ab"]
    tangles = [builder.elementwise(inputs, partial(tangle, n), name=f"tangle{n}") for n in range(2)]
    return builder.finish(*named_formulas(builder, (18, 2)), *broadcasts(builder), *tangles)


def paces(design):
    stages = [stage for stage in design.stages if stage.kind == "elementwise"]
    return [stage.blueprint.parameters["pace"] for stage in stages]


def test_every_operation_and_broadcast_in_a_pipeline(tmp_path):
    assert set(paces(check_rtl(everything(), Goal(interval=18), tmp_path))) == {1}


def test_every_operation_and_broadcast_on_a_sequencer(tmp_path, monkeypatch):
    choices = ElementwiseUnit.choices
    monkeypatch.setattr(ElementwiseUnit, "choices", lambda unit: choices(unit)[-1:])
    assert min(paces(check_rtl(everything(), ROOMY, tmp_path))) > 1


def test_products_in_logic_where_blocks_are_dear(tmp_path):
    goal = Goal(interval=40, technology=replace(ECP5, prices=Prices(dsp=1e6)))
    builder, names = ProgramBuilder(), ["wide_product", "unsigned_product", "constant_factors"]
    program = builder.finish(*named_formulas(builder, (40,), names))
    assert check_rtl(program, goal, tmp_path).area.dsp == 0


def test_a_long_formula_for_rare_values_is_sequenced():
    builder = ProgramBuilder()
    program = builder.finish(*named_formulas(builder, (1,), ["reciprocal"]))
    slow, fast = map_program(program, ROOMY), map_program(program, Goal(interval=1))
    assert 1 < slow.interval <= 400
    assert slow.area.dsp == 0
    assert slow.area.logic_cells < min(1000, fast.area.logic_cells / 1.5)


def test_wide_products_are_serial_where_a_sequencer_is_too_slow(tmp_path):
    builder, names = ProgramBuilder(), ["reciprocal", "wide_product", "unsigned_product"]
    goal = Goal(interval=72, technology=replace(ECP5, prices=Prices(dsp=200)))
    design = check_rtl(builder.finish(*named_formulas(builder, (4,), names)), goal, tmp_path, 12)
    assert all(1 < pace <= 18 for pace in paces(design)[:2])
    assert design.area.dsp <= 4
    builder = ProgramBuilder()
    reciprocal = builder.finish(*named_formulas(builder, (1,), ["reciprocal"]))
    assert map_program(reciprocal, Goal(interval=40)).area.dsp <= 4
