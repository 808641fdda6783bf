"""Inputs that hold indices into tables: each reaches its own row, or is refused."""

import numpy as np
import pytest

import hwgen
from hwgen.integer.lowering import lower
from hwgen.passes import prepare
from tests.system.operators.case import Case, Input
from tests.system.transformers.test_layers import pooled

SHORT, LONG = (np.random.default_rng(0).normal(size=(n, 2)).astype("f4") for n in (3, 1000))
ROWS = np.stack([np.arange(1000) % 3, np.arange(1000)], 1)


def column(m, x, index):
    return m.op("Gather", x, np.array(index), axis=1)


def two_tables(dtype):
    def build(m, x):
        first, second = (m.op("Cast", column(m, x, index), to=7) for index in (0, 1))
        return m.op("Add", m.op("Gather", SHORT, first), m.op("Gather", LONG, second))

    return Case("tables", build, [Input((1, 2), dtype=dtype)]).graph()


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32"])
@pytest.mark.parametrize("calibrated", [True, False])
def test_each_column_reaches_every_row_of_its_table(dtype, calibrated, tmp_path):
    rows = ROWS.astype(dtype)
    options = {"calibrate": rows[:900:3]} if calibrated else {"default_range": (-1, 1)}
    hwgen.quantize(two_tables(dtype), tmp_path / "tables.hwg", **options)
    [found] = hwgen.run(tmp_path / "tables.hwg", rows).outputs.values()
    assert np.median(abs(found - SHORT[ROWS[:, 0]] - LONG)) < 0.03


@pytest.mark.parametrize("dtype", ["int64", "float32"])
@pytest.mark.parametrize(("row", "last"), [([3, 0], 2), ([0, 1000], 999), ([0, -1], 999)])
def test_an_index_outside_its_table_is_refused_wherever_data_enters(dtype, row, last):
    graph, data = two_tables(dtype), np.array([row], dtype)
    for use in (hwgen.run, hwgen.run_float, lambda g, x: hwgen.quantize(g, calibrate=x)):
        with pytest.raises(hwgen.InputError, match=f"its table holds 0 to {last}\\."):
            use(graph, data)


def test_a_fraction_is_not_rounded_to_the_next_row():
    with pytest.raises(hwgen.InputError, match="has fractions"):
        hwgen.run(two_tables("float32"), np.array([[1.7, 5]], "f4"))


def test_a_mask_needs_no_calibration_to_be_one_bit():
    case = Case("mean", pooled, [Input((1, 3, 4)), Input((1, 3), dtype="int64")])
    program = lower(hwgen.quantize(prepare(case.graph()), default_range=(-1, 1)))
    assert program.values[program.inputs[1].value].range.bits == 1


def test_indices_that_share_a_float_input_with_measurements_are_refused():
    def build(m, x):
        rows = m.op("Gather", LONG, m.op("Cast", column(m, x, 1), to=7))
        return m.op("Add", rows, column(m, x, [0]))

    graph, data = Case("mixed", build, [Input((1, 2))]).graph(), ROWS.astype("f4")
    with pytest.raises(hwgen.InputError, match="an integer input of their own"):
        hwgen.run(graph, data, calibrate=data)


def test_a_table_that_a_quantized_model_leaves_in_float_keeps_every_row():
    def build(m, x):
        codes = m.op("QuantizeLinear", m.op("Tanh", m.op("Gather", LONG, x)), *grid)
        return m.op("DequantizeLinear", codes, *grid)

    grid = np.float32(1 / 127), np.int8(0)
    graph, rows = prepare(Case("rows", build, [Input((1, 1), dtype="int64")]).graph()), ROWS[:, 1:]
    [found] = hwgen.run(graph, rows, calibrate=rows[:1]).outputs.values()
    np.testing.assert_allclose(found[:, 0], np.tanh(LONG), atol=0.03)


def test_rows_that_are_the_output_are_judged_as_numbers():
    graph = Case("rows", lambda m, x: m.op("Gather", LONG, m.op("Cast", x, to=6)), [Input((1, 2))])
    data = ROWS.astype("f4")
    [found] = hwgen.run(graph.graph(), data, calibrate=data).outputs.values()
    np.testing.assert_allclose(found, LONG[ROWS], atol=0.02)


def test_a_float_model_may_store_its_table_with_a_scale_per_row():
    def build(m, x):
        return m.op("Gather", m.op("DequantizeLinear", codes, scales, axis=0), x)

    scales = abs(LONG).max(axis=1) / 127
    codes, rows = np.rint(LONG / scales[:, None]).astype(np.int8), ROWS[:, 1:]
    graph = Case("rows", build, [Input((1, 1), dtype="int64")]).graph()
    [found] = hwgen.run(graph, rows, calibrate=rows).outputs.values()
    np.testing.assert_allclose(found[:, 0], LONG, atol=0.03)
