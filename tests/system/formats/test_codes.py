"""Every code of every format, in the quantizer, the golden model and the decoder."""

import ml_dtypes
import numpy as np
import pytest
from amaranth import Module, Signal, signed
from amaranth.sim import Simulator

from hwgen.gateware.arrays.coded import WeightCode
from hwgen.gateware.minifloat import DECODING_CYCLES, ENCODING_CYCLES, Encoding, ValueCode
from hwgen.gateware.streams import shape_for
from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.graph.formats import parse_format
from hwgen.integer.golden import execute
from hwgen.integer.lowering import lower
from hwgen.quant import Bits, load_target
from hwgen.quant.format_grids import format_grid
from hwgen.quant.parameters import quantize_weights

TYPES = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


def step_of(name):
    return float(ml_dtypes.finfo(TYPES[name]).smallest_subnormal) if name in TYPES else 1.0


def every_code(name):
    """The bit patterns that are numbers, and their values in smallest steps."""
    if name == "log":
        sizes = [0, 1, 2, 4, 8, 16, 32, 64]
        return np.arange(16), np.array(sizes + [-size for size in sizes])
    if name == "mxint4":
        return np.arange(16), np.arange(16, dtype=np.uint8).view(ml_dtypes.int4).astype(np.int64)
    codes = np.arange(1 << ml_dtypes.finfo(TYPES[name]).bits, dtype=np.uint8)
    values = codes.view(TYPES[name]).astype(np.float64) / step_of(name)
    return codes[np.isfinite(values)].astype(int), values[np.isfinite(values)].astype(np.int64)


def around_every_tie(name):
    """In smallest steps: the values, the ties between them, and what lies near each tie."""
    values = np.unique(every_code(name)[1]).astype(np.float64)
    ties, gaps = (values[1:] + values[:-1]) / 2, np.diff(values)
    return np.concatenate([values, ties, ties - gaps / 8, ties + gaps / 8])


def reference(name, steps):
    real = (steps * step_of(name)).astype(np.float32)
    return real.astype(TYPES[name]).astype(np.float64) / step_of(name)


@pytest.mark.parametrize("name", TYPES)
def test_the_quantizer_rounds_as_ml_dtypes_and_saturates(name):
    steps, number_format = around_every_tie(name), parse_format(name)
    np.testing.assert_array_equal(number_format.nearest(steps), reference(name, steps))
    largest = every_code(name)[1].max()
    assert number_format.nearest(np.array([-np.inf, 3.0 * largest])).tolist() == [-largest, largest]


@pytest.mark.parametrize("name", TYPES)
def test_the_golden_model_rounds_as_ml_dtypes(name):
    steps = around_every_tie(name)
    grid, shape = format_grid(np.array(1.0), parse_format(name)), (1, len(steps))
    eighths = Quantization(np.array(1 / 8), np.array(0), 8 * grid.low, 8 * grid.high)
    tensors = {n: Tensor(n, shape, quantization=g) for n, g in (("x", eighths), ("y", grid))}
    node = Node("round", "clip", ("x",), ("y",), {"low": None, "high": None})
    program = lower(Graph("model", tensors, (node,), ("x",), ("y",)))
    [codes] = execute(program, {"x": (8 * steps).astype(np.int64).reshape(1, 1, *shape)}).values()
    np.testing.assert_array_equal(codes.ravel(), reference(name, steps))


@pytest.mark.parametrize("name", [*TYPES, "log", "mxint4"])
def test_memories_hold_the_standard_codes_and_the_decoder_reads_them(name):
    (codes, values), found = every_code(name), parse_format(name)
    code = WeightCode(found.exponent_bits, found.mantissa_bits, signed(40), most_scale=3)
    np.testing.assert_array_equal(code.stored(values[values != 0]), codes[values != 0])
    m, stored = Module(), Signal(code.bits + code.scale_bits)
    weight, decoded = code.decoded(m, stored, "weight"), []

    async def read(ctx):
        for shift in (0, 3):
            for pattern in codes.tolist():
                ctx.set(stored, pattern | shift << code.bits)
                decoded.append(ctx.get(weight))

    simulator = Simulator(m)
    simulator.add_testbench(read)
    simulator.run()
    assert decoded == [*values, *(8 * values)]


@pytest.mark.parametrize(("name", "top_octave"), [("mxfp4", 2), ("mxint8", 0)])
def test_blocks_follow_the_ocp_conversion(name, top_octave):
    random = np.random.default_rng(0)
    real = (
        random.standard_normal((3, 72))
        * np.exp2(random.integers(-3, 2, (3, 3))).repeat(32, 1)[:, :72]
    )
    real, wanted = real.astype(np.float32), []
    for block in np.split(real, [32, 64], axis=1):
        shared = np.exp2(np.floor(np.log2(np.abs(block).max(axis=1, keepdims=True))) - top_octave)
        if name == "mxfp4":
            wanted.append(shared * (block / shared).clip(-6, 6).astype(TYPES["e2m1"]).astype(float))
        else:
            wanted.append(shared * np.rint(block / shared * 64).clip(-128, 127) / 64)
    source = Quantization(np.array(1.0), np.array(0), -128, 127)
    weights = Tensor("w", real.shape, data=real)
    [coded] = quantize_weights(weights, None, source, load_target("int8"), Bits(weight_format=name))
    np.testing.assert_array_equal(coded.real_data, np.concatenate(wanted, axis=1))


@pytest.mark.parametrize("name", TYPES)
def test_the_hardware_rounds_activations_as_ml_dtypes_and_reads_them_back(name):
    steps, found, m = around_every_tie(name), parse_format(name), Module()
    steps = steps[abs(steps) <= found.largest]
    number, short = shape_for(-found.largest, found.largest), signed(found.bits)
    eighths = Signal(signed(number.width + 3))
    code = Encoding(found.mantissa_bits, 3, eighths.shape(), short).encoded(m, eighths, "in")
    back, read = ValueCode(found.mantissa_bits, short, number).decoded(m, code, "out"), []

    async def send(ctx):
        for step in [*steps, *[0] * (ENCODING_CYCLES + DECODING_CYCLES - 1)]:
            ctx.set(eighths, int(8 * step))
            await ctx.tick()
            read.append(ctx.get(back))

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send)
    simulator.run()
    np.testing.assert_array_equal(read[-len(steps) :], reference(name, steps))
