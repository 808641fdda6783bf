"""The golden model's quick ways against its plain integers, which have outside references."""

import dataclasses
from unittest.mock import Mock

import numpy as np
import pytest

import hwgen
from hwgen.backend.emit.vectors import synthetic_frames
from hwgen.graph.rounding import Rounding
from hwgen.integer import compiled, convolving, floats, golden
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.compiled import compiled_result
from hwgen.integer.evaluation import evaluate, look_up
from hwgen.integer.formula import maximum
from hwgen.integer.golden import _in_any_type, compute
from hwgen.integer.lowering import lower
from hwgen.integer.primitives import Conv, Rescale
from hwgen.integer.range import Range
from hwgen.integer.rounding import rescale


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("bits", [4, 8, 16, 32])
def test_floats_round_as_integers_do_at_every_edge(rounding, bits, monkeypatch):
    monkeypatch.setattr(floats, "_MOST_DOUBTFUL", 1)
    monkeypatch.setattr(floats, "BLOCK_ELEMENTS", 1000)
    random = np.random.default_rng(bits)
    for constants in [(), (7,), (3, 1), (3, 7)] * 8:
        multiplier_bits = int(random.choice([1, 4, 16, 31, 40]))
        multiplier = random.integers(2**multiplier_bits // 2, 2**multiplier_bits, constants)
        step = Rescale(
            name="y",
            inputs=("x",),
            output="y",
            offset=np.asarray(random.integers(-999, 999, constants) * random.integers(2)),
            multiplier=np.asarray(multiplier * random.choice([1, 1, -1], constants)),
            shift=np.asarray(multiplier_bits + random.integers(-1, 16, constants)),
            rounding=rounding,
            zero_point=int(random.choice([0, 3, -(2 ** (bits - 1))])),
            low=-(2 ** (bits - 1)),
            high=2 ** (bits - 1) - 1,
        )
        # The inputs next to whole and half results, some of which are clipped.
        edges = random.integers(-(2 ** (bits + 1)) - 4, 2 ** (bits + 1) + 4, (100, 3, 7)) / 2
        values = np.rint(edges * 2.0**step.shift / step.multiplier).astype(np.int64)
        values += random.integers(-1, 2, values.shape) - step.offset
        given = values.astype(floats.exact_type(int(np.abs(values).max())))
        np.testing.assert_array_equal(floats.rescale_in_floats(step, given), rescale(step, values))
        assert floats.rescale_in_floats(dataclasses.replace(step, high=2**60), given) is None
        for typed in given, values, values.clip(-(2**31), 2**31 - 1).astype(np.int32):
            result = compiled_result(step, values.shape[1:], typed)
            is_narrow = multiplier_bits + bits < 45 and multiplier_bits < 40
            assert result is not None or not is_narrow or constants[:1] == (3,)
            if result is not None:
                np.testing.assert_array_equal(result, rescale(step, typed.astype(np.int64)))


@pytest.mark.parametrize(("groups", "outputs"), [(1, 5), (2, 6), (4, 4), (4, 8)])
@pytest.mark.parametrize("block", [1, 50, 400])
def test_windows_in_runs_and_in_blocks_follow_the_definition(groups, outputs, block, monkeypatch):
    for name in ("BLOCK_ELEMENTS", "_MOST_WINDOW_ELEMENTS"):
        monkeypatch.setattr(convolving, name, block)
    random = np.random.default_rng(block)
    maps, shape = random.integers(-128, 128, (3, 7, 9, 4)), (4, 6, outputs)
    step = Conv(
        name="y",
        inputs=("x",),
        output="y",
        kernel=(2, 3),
        stride=(3, 4),
        dilation=(2, 1),
        padding=(-1, 2),
        fill=-5,
        run=(2, 3),
        run_stride=(1, 2),
        weights=random.integers(-128, 128, (outputs, 2, 3, 4 // groups)),
        bias=random.integers(-999, 999, outputs),
        groups=groups,
    )
    padded = np.pad(maps, [(0, 0), (9, 9), (9, 9), (0, 0)], constant_values=-5)
    expected = np.empty((3, *shape), np.int64)
    for y, x, output in np.ndindex(shape):
        row, column = 9 + y // 2 * 3 + y % 2 + 1, 9 + x // 3 * 4 + x % 3 * 2 - 2
        window = padded[:, row : row + 3 : 2, column : column + 3]
        channels = np.split(window, groups, axis=3)[output * groups // outputs]
        expected[:, y, x, output] = (channels * step.weights[output]).sum(axis=(1, 2, 3))
    np.testing.assert_array_equal(compute(step, shape, maps), expected + step.bias)


@pytest.mark.parametrize("depthwise", [False, True])
def test_compiled_convolutions_equal_numpys(depthwise):
    random = np.random.default_rng(depthwise)

    def pair(low, high):
        return tuple(random.integers(low, high + 1, 2).tolist())

    for _ in range(150):
        outputs = int(random.integers(1, 40))
        channels = outputs if depthwise else int(random.integers(1, 20))
        bits, kernel, run = int(random.choice([1, 8, 16])), pair(1, 3), pair(1, 2)
        weights = (outputs, *kernel, 1 if depthwise else channels)
        step = Conv(
            name="y",
            inputs=("x",),
            output="y",
            kernel=kernel,
            stride=pair(1, 3),
            dilation=pair(1, 2),
            padding=pair(-1, 2),
            fill=int(random.integers(-128, 128)),
            run=run,
            run_stride=pair(1, 2),
            weights=random.integers(-128, 128, weights),
            bias=random.integers(-(10**6), 10**6, outputs),
            groups=channels if depthwise else 1,
        )
        shape = (*(np.array(run) * pair(1, 6)).tolist(), outputs)
        for samples in 1, 3:
            size = (samples, *pair(2, 9), channels)
            maps = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), size)
            given = maps.astype(random.choice(["int16", "int64", "float32"]))
            expected = compute(step, shape, maps)
            np.testing.assert_array_equal(compiled_result(step, shape, given), expected)


@pytest.mark.parametrize(
    ("value", "weight", "bias", "is_compiled"),
    [
        (-(2**15), 1, 0, True),
        (2**15, 1, 0, False),
        (1, 2**15, 0, False),
        (2**15 - 1, 2**15 - 1, 2**17 - 3, True),
        (2**15 - 1, 2**15 - 1, 2**17 - 2, False),
        (1, 1, -(2**31) - 3, False),
    ],
)
def test_compiled_convolutions_leave_wide_numbers_to_numpy(value, weight, bias, is_compiled):
    builder = ProgramBuilder()
    source = builder.input("x", (1, 1, 2), Range(-(2**16), 2**16))
    sums = builder.conv(source, np.full((1, 1, 1, 2), weight), bias, name="y", output="y")
    [step], maps = builder.finish(sums).steps, np.full((1, 1, 1, 2), value)
    assert (compiled_result(step, sums.shape, maps) is not None) == is_compiled
    assert _in_any_type(step, sums.shape, maps, compiled=True).item() == 2 * value * weight + bias


def test_a_long_run_goes_over_to_compiled_loops_and_keeps_its_results(monkeypatch):
    program = lower(hwgen.quantize("zoo:residual"))
    frames = synthetic_frames(program, 20, 0, extremes=True)
    monkeypatch.setattr(golden, "_workload", golden._Workload())
    monkeypatch.setattr(compiled, "compiled_result", spy := Mock(wraps=compiled_result))
    short = golden.execute(program, frames, program.values)
    assert not spy.called
    monkeypatch.setattr(golden, "_WORTH_COMPILING", 2 * golden._workload.values)
    np.testing.assert_equal(golden.execute(program, frames, program.values), short)
    assert spy.called


def test_a_table_of_pairs_gives_the_formula_and_trusts_no_range():
    builder = ProgramBuilder()
    left = builder.input("a", (1, 1, 500), Range(-20, 30))
    right = builder.input("b", (1, 1, 500), Range(5, 17))
    result = builder.elementwise(
        [left, right], lambda a, b: maximum(a * b * 9_999_991, a - b), name="y", output="y"
    )
    [step] = builder.finish(result).steps
    random = np.random.default_rng(0)
    inputs = [random.integers(-20, 31, (9, 500)), random.integers(5, 18, (9, 500))]
    floated = [values.astype(np.float32) for values in inputs]
    np.testing.assert_array_equal(look_up(step, floated), evaluate(step.terms, inputs))
    inputs[1][0, 0] = 18
    assert look_up(step, inputs) is None


def test_a_table_rounds_no_range_that_ends_beyond_float32():
    builder = ProgramBuilder()
    source = builder.input("x", (1, 1, 50), Range(-(2**24) - 1, -(2**24) + 9))
    result = builder.elementwise([source], lambda x: x * 3, name="y", output="y")
    [step] = builder.finish(result).steps
    values = np.full((2, *source.shape), 4 - 2**24, np.float32)
    np.testing.assert_array_equal(_in_any_type(step, source.shape, values), 3 * (4 - 2**24))
