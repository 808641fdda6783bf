"""The vector unit in each width, and the ports around an engine."""

import numpy as np
import pytest

from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.graph.rounding import Rounding
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.evaluation import evaluate
from hwgen.integer.formula import trace
from hwgen.integer.golden import execute
from hwgen.integer.range import Range
from hwgen.integer.rounding import rescale
from hwgen.mapping.engine import products
from hwgen.mapping.engine.vector import embedding
from hwgen.mapping.engine.vector.rescaling import rescaling
from hwgen.mapping.engine.vector.tracing import traced
from hwgen.mapping.goal import Goal
from hwgen.mapping.ports import PortStyle
from tests.mapping.checks import INT8, layer
from tests.mapping.engine.programs import every_operation, every_primitive, on_engine
from tests.mapping.engine.test_random_graphs import ROOMY, judge
from tests.system.formats.test_activations import check
from tests.system.random_graphs import bench


def small_program(limits):
    """Its second output has values of three bytes."""
    builder = ProgramBuilder()
    x = layer(builder, builder.input("x", (2, 3, 1), limits), "conv", 3)
    return builder.finish(x, builder.elementwise([x], lambda a: a * a * 99, name="square"))


def attention(limits, heads=2):
    """Two products whose sizes the array's tiles do not divide."""
    builder = ProgramBuilder()
    x = builder.input("x", (1, 3, 5 * heads), limits)
    scores = builder.matmul(x, x, heads=heads, transposed=True, zero_points=(3, -7), name="scores")
    scores = builder.rescale(scores, name="scores", shift=9, low=0, high=255)
    return builder.finish(builder.matmul(scores, x, heads=heads, zero_points=(0, 9), name="mix"))


def embedded(builder, random):
    """The last tokens lie past the table's end."""
    tokens = builder.input("tokens", (1, 5, 1), Range(0, 24))
    return builder.finish(builder.gather(tokens, random.integers(-999, 999, (23, 3)), name="rows"))


def test_every_primitive_and_every_kind_of_port_is_exact_and_on_time(tmp_path, monkeypatch):
    def goal(**ports):
        return Goal(capacity=ROOMY, ports=PortStyle(**ports))

    monkeypatch.setattr(embedding, "PART_BYTES", 42)
    monkeypatch.setattr(products, "_LEAST_PRODUCTS", 40)
    monkeypatch.setattr(products, "_LEAST_DEPTH", 3)
    wide = {"input_width": 32, "output_width": 64}
    designs = [
        on_engine(every_primitive(), 4, 2, 1, goal()),
        on_engine(attention(Range(0, 255)), 4, 2, 1, goal()),
        on_engine(embedded(ProgramBuilder(), np.random.default_rng(0)), 4, 1, 2, goal()),
        on_engine(small_program(INT8), 2, 1, 2, goal(framing="video", **wide)),
        on_engine(small_program(Range(0, 200)), 1, 1, 4, goal(**wide), word_bits=16),
        on_engine(small_program(Range(0, 60000)), 2, 2, 4, goal(framing="none"), single_port=True),
    ]
    assert designs[0].engine.spec.wraps and designs[1].engine.spec.weighs
    assert designs[-1].engine.spec.value_bits == 16
    monkeypatch.setattr(bench, "_TIMED_FRAMES", 4)
    random, trials = np.random.default_rng(0), []
    for design in designs:
        frames = synthetic_frames(design.program, 4, 0, extremes=True)
        trials.append(
            bench.Trial(design, execute(design.program, frames, design.program.values), random)
        )
    for trial in trials:
        trial.runs = trial.runs[:2]
    judge(trials, tmp_path)


def test_tables_are_filled_by_the_microcode():
    limits = INT8, Range(-70000, 9)
    terms = trace(lambda a, b: every_operation(a, b, 999), limits, "formula")
    inputs = [np.random.default_rng(0).integers(one.low, one.high + 1, 5000) for one in limits]
    assert traced(terms, inputs) == pytest.approx(evaluate(terms, inputs), abs=0, rel=0)


@pytest.mark.parametrize("rounding", list(Rounding))
@pytest.mark.parametrize("bits", [42, 57])
def test_a_rescale_whose_product_passes_64_bits_keeps_every_tie(rounding, bits):
    builder, limits = ProgramBuilder(), Range(-(1 << bits), 1 << bits)
    scales = {"multiplier": [(1 << 31) - 1, 3 << 29, -(1 << 30), 5], "shift": [50, 40, 31, 3]}
    wide = {"low": -(1 << 40), "high": 1 << 40, "rounding": rounding}
    builder.rescale(builder.input("x", (4,), limits), name="scale", offset=7, **scales, **wide)
    [step], random = builder.steps, np.random.default_rng(0)
    arrays, terms = rescaling(step, limits)
    x = random.integers(-(1 << 12), 1 << 12, (999, 4)) << random.integers(0, bits - 11, (999, 4))
    operands = [
        np.broadcast_to(each, x.shape).astype(np.int64).ravel() for each in (x - 7, *arrays)
    ]
    assert (traced(terms, operands) == rescale(step, x - 7).ravel()).all()


def test_a_longer_program_leaves_nothing_that_moves_the_next_one_s_last_write(tmp_path):
    builder = ProgramBuilder()
    x = builder.input("x", (1, 1, 1), Range(0, 6))
    counted = builder.threshold(x, np.arange(1, 7).repeat(4), name="count")
    total = builder.elementwise([x, counted], lambda a, b: (a << 2) + b, name="add")
    total = builder.rescale(total, name="add", multiplier=2, shift=0, low=0, high=96)
    program = builder.finish(builder.threshold(total, np.arange(9, 96, 16), name="levels"))
    check(on_engine(program, 8, 4, goal=Goal(capacity=ROOMY)), program, tmp_path)
