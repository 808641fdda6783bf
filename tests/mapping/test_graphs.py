"""Branching graphs, reshuffles and few-bit activations, in RTL."""

import numpy as np
import pytest

from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.primitives import Reduction, Walk
from hwgen.integer.range import Range
from hwgen.mapping.goal import Goal
from hwgen.mapping.mapper import map_program
from tests.mapping.checks import INT8, check_rtl, layer


def upsampled(builder, x, name):
    height, width, channels = x.shape
    walks = [Walk(height, 0), Walk(2, 0, 0), Walk(width, 1), Walk(2, 1, 0), Walk(channels, 2)]
    return builder.rearrange(x, walks, shape=(2 * height, 2 * width, channels), name=name)


def u_net(size=8):
    builder = ProgramBuilder()
    image = builder.input("image", (size, size, 2), INT8)
    builder.input("unused", (3, 2), INT8)
    skip = layer(builder, image, "down", 3, (3, 3), padding=(1, 1))
    x = builder.pool(skip, Reduction.MAX, name="pool", kernel=(2, 2), stride=(2, 2))
    bottom = layer(builder, x, "bottom", 4, (3, 3), padding=(1, 1))
    squares = builder.table(bottom, np.arange(-128, 128) ** 2 // 40, first=-128, name="square")
    x = builder.concat([upsampled(builder, squares, "up"), skip], 2, name="join")
    return builder.finish(layer(builder, x, "out", 2), bottom)


def reshuffles():
    builder = ProgramBuilder()
    x = builder.input("x", (3, 5, 12), Range(0, 15))
    other = builder.input("other", (2, 6, 5), Range(-4, 3))
    walks = [Walk(3, 0), Walk(2, 2), Walk(5, 1), Walk(2, 3), Walk(3, 4)]
    x = builder.rearrange(x, walks, view=(3, 5, 2, 2, 3), shape=(6, 10, 3), name="spread")
    walks = [Walk(7, 0), Walk(6, 1, -2), Walk(5, 2)]
    x = builder.rearrange(x, walks, start=(-2, 11, -1), fill=-9, name="padded")
    rows = builder.concat([other, x, other], 0, name="rows")
    turned = builder.rearrange(rows, [Walk(5, 2), Walk(11, 0), Walk(6, 1)], name="turned")
    return builder.finish(turned, other)


def few_bits():
    random = np.random.default_rng(3)
    builder = ProgramBuilder()
    x = builder.input("x", (4, 3, 11), Range(0, 1))
    for name, outputs, count, weights, spread in [
        ("binary", 9, 1, [-1, 1], 3),
        ("ternary", 7, 3, [-1, 0, 1], 4),
        ("four_bits", 6, 15, range(-7, 8), 25),
        ("odd", 5, 22, range(-8, 8), 150),
    ]:
        sums = builder.conv(x, random.choice(weights, (outputs, 1, 1, x.shape[2])), 1, name=name)
        thresholds = np.sort(random.integers(-spread, spread + 1, (outputs, count)))
        thresholds[0, 0], thresholds[1, -1] = -(10**6), 10**6
        sign = random.choice([-1, 1], outputs)
        x = builder.threshold(sums, thresholds, sign=sign, base=-(count // 2), name=name)
    return builder.finish(x, builder.threshold(x, [-3, 0, 0, 4, 5, 9], sign=-1, name="alone"))


@pytest.mark.parametrize(
    ("program", "goal"),
    [
        (u_net, Goal(multipliers=12)),
        (u_net, Goal(interval=200)),
        (reshuffles, Goal(interval=330)),
        (few_bits, Goal(interval=40)),
    ],
)
def test_rtl_is_exact_and_on_time(program, goal, tmp_path):
    check_rtl(program(), goal, tmp_path)


def test_narrow_products_take_no_dsp_block():
    assert map_program(few_bits(), Goal(interval=12)).area.dsp == 0


def test_a_skip_connection_buffers_rows_and_not_the_frame():
    design = map_program(u_net(size=64), Goal(multipliers=12))
    [fifo] = [s for s in design.stages if s.kind == "fifo" and s.layer == "join" and "down" in
              design.streams[s.inputs["i0"]].value]  # fmt: skip
    layout = design.streams[fifo.inputs["i0"]].layout
    assert 2 / 64 < fifo.blueprint.parameters["depth"] / layout.beats < 12 / 64
