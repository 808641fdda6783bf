"""Short codes in the memories of a stage per layer."""

from dataclasses import replace

import numpy as np

from hwgen.graph.formats import parse_format
from hwgen.integer.builder import ProgramBuilder
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from tests.mapping.checks import INT8, check_rtl


def coded_layer(builder, source, name, number_format, outputs, kernel=(1, 1), **window):
    """Random weights, whose blocks lie up to three octaves apart."""
    random = np.random.default_rng(list(name.encode()))
    shape = (outputs, *kernel, source.shape[2] // window.get("groups", 1))
    weights = number_format.nearest_element(random.uniform(-1, 1, shape) * number_format.largest)
    if number_format.block:
        scales = (
            random.integers(-50, 50, shape)
            if number_format.factors
            else 1 << random.integers(0, 4, shape)
        )
        corners = (
            np.arange(n) // size * size
            for n, size in zip(shape, number_format.box(shape), strict=True)
        )
        weights = weights * scales[np.ix_(*corners)]
    sums = builder.conv(source, weights, 5, name=name, format=number_format, **window)
    shift = round(np.log2(weights.std() * np.sqrt(weights[0].size)))
    return builder.rescale(sums, name=name, shift=shift)


def one_layer(name, shape, outputs, *kernel):
    builder = ProgramBuilder()
    source = builder.input("x", shape, INT8)
    return builder.finish(
        coded_layer(builder, source, "conv", parse_format(name), outputs, *kernel)
    )


def weight_bits(design):
    roms = (rom for stage in design.stages for rom in stage.roms if rom.port.startswith("weights"))
    return sum(rom.width * len(rom.words) for rom in roms)


def test_every_kind_of_array_is_exact(tmp_path):
    builder, factors = ProgramBuilder(), replace(parse_format("mxint4-4"), factors=True)
    x, foldings = builder.input("x", (3, 3, 10), INT8), {}
    for name, number_format, outputs, kernel, groups, folding in [
        ("short_block", parse_format("mxint4-4"), 10, (2, 1), 1, Folding(2, 2, 1, 1, 1)),
        ("across_blocks", parse_format("mxfp4-4"), 6, (1, 1), 1, Folding(10, 2, 1, 1, 1)),
        ("depthwise", parse_format("mxint8-2"), 6, (2, 2), 6, Folding(1, 1, 2, 1, 2)),
        ("shifts", parse_format("log"), 7, (1, 1), 1, Folding(3, 1, 1, 1, 1)),
        ("ragged", factors, 8, (1, 1), 1, Folding(3, 2, 1, 1, 1)),
        ("paired", parse_format("mxint8-4"), 8, (1, 1), 1, Folding(4, 8, 1, 1, 1)),
        ("wide", parse_format("e5m2"), 4, (1, 1), 1, Folding(2, 1, 1, 1, 1)),
        ("float", parse_format("e4m3"), 3, (1, 1), 1, Folding(1, 1, 1, 1, 1)),
    ]:
        x = coded_layer(
            builder,
            x,
            name,
            number_format,
            outputs,
            kernel,
            groups=groups,
            padding=(0, kernel[1] - 1),
        )
        foldings[name] = folding
    check_rtl(builder.finish(x), Goal(foldings=foldings, unroll=False), tmp_path, samples=3)


def test_memories_hold_only_the_codes_and_a_scale_per_block():
    goal = Goal(foldings={"conv": Folding(4, 2, 1, 1, 1)}, unroll=False)
    weights, blocks = 8 * 9 * 40, 8 * 9 * 2
    for name, bits in {
        "e4m3": 8 * weights,
        "e2m3": 6 * weights,
        "mxfp4": 4 * weights + 2 * blocks,
    }.items():
        assert weight_bits(map_program(one_layer(name, (4, 4, 40), 8, (3, 3)), goal)) == bits


def test_powers_of_two_take_no_multiplier():
    design = map_program(one_layer("log", (4, 4, 16), 16), Goal(multipliers=64, unroll=False))
    assert (design.multipliers, design.area.dsp) == (64, 0)
