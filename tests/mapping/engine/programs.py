"""Programs that reach every unit of the engine, at sizes that its tiles do not divide."""

from dataclasses import replace
from functools import partial

import numpy as np

from hwgen.graph.rounding import Rounding
from hwgen.integer import formula
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.primitives import Reduction, Walk
from hwgen.integer.range import Range
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.assembly import assemble
from hwgen.mapping.engine.image import with_room_for_loops
from hwgen.mapping.engine.partition import partition
from hwgen.mapping.engine.schedule import Schedule, rounded_up
from hwgen.mapping.goal import Goal
from tests.mapping.checks import INT8, layer

ROOMY = Area(10**6, 10**6, 1000, 1000)
_RULES = (Rounding.FLOOR, Rounding.HALF_UP, Rounding.HALF_AWAY, Rounding.HALF_EVEN, Rounding.TWICE)


def every_unit():
    """Two inputs, two outputs, and a concatenation."""
    builder = ProgramBuilder()
    image = builder.input("image", (7, 6, 3), Range(0, 255))
    extra = builder.input("extra", (4, 3, 2), Range(-4, 3))
    x = layer(builder, image, "strided", 10, (3, 2), stride=(2, 2), padding=(1, 0), fill=7)
    apart = layer(builder, x, "apart", 10, (3, 3), groups=10, padding=(2, 1), dilation=(2, 1))
    total = builder.elementwise([x, apart], lambda a, b: (a * 77 >> 3) - b * 5, name="add")
    halves = {"shift": 4, "rounding": Rounding.HALF_EVEN, "zero_point": 131}
    x = builder.rescale(total, name="add", low=0, high=255, **halves)
    joined = builder.concat([x, layer(builder, extra, "side", 2), x], 2, name="join")
    joined = builder.rescale(joined, name="narrow", shift=1, rounding=Rounding.FLOOR)
    grouped = layer(
        builder, joined, "grouped", 6, (2, 1), groups=2, padding=(-1, 0), padding_after=(1, 0)
    )
    squares = builder.table(grouped, np.arange(-128, 128) ** 2 // 70, first=-128, name="square")
    window = {"kernel": (2, 2), "padding": (1, 0), "fill": 0}
    largest = builder.pool(squares, Reduction.MAX, name="max", **window)
    sums = builder.pool(largest, Reduction.SUM, name="mean", kernel=(2, 1))
    signs = {"multiplier": [1, -1, 3, -3, 2, 0], "offset": [-9, 0, -99, 5, -200, 1]}
    mean = builder.rescale(sums, name="mean", shift=2, rounding=Rounding.HALF_AWAY, **signs)
    flat = builder.reshape(mean, (1, 1, mean.size), name="flat")
    return builder.finish(layer(builder, flat, "dense", 5), squares)


def residual_network(size=24, channels=8):
    """A picture through a strided layer, a pool, an inverted residual block and a classifier."""
    builder = ProgramBuilder()
    picture = builder.input("picture", (size, size, 3), Range(0, 255))
    picture = builder.rescale(picture, name="signed", offset=-128)
    same = {"padding": (1, 1), "padding_after": (1, 1)}
    x = layer(builder, picture, "stem", channels, (5, 5), stride=(2, 2), padding=(2, 2), fill=3)
    x = builder.pool(x, Reduction.MAX, name="pool", kernel=(3, 3), fill=-128, **same)
    wide = layer(builder, x, "expand", 3 * channels + 1)
    wide = layer(builder, wide, "apart", wide.shape[2], (3, 3), groups=wide.shape[2], **same)
    both = [x, layer(builder, wide, "project", channels)]
    total = builder.elementwise(both, lambda a, b: a * 3 + b, name="add")
    x = builder.rescale(total, name="add", shift=2, rounding=Rounding.HALF_UP)
    x = layer(builder, x, "down", 3, (3, 3), stride=(3, 3))
    return builder.finish(layer(builder, builder.reshape(x, (1, 1, x.size), name="flat"), "top", 4))


def random_program(random, most_rows=5):
    """A few layers of any kind, each on one of the values so far."""
    builder = ProgramBuilder()
    limits = [INT8, Range(0, 255), Range(-3, 9), Range(-2000, 999)][random.integers(4)]
    values = [builder.input("x", tuple(random.integers(1, [most_rows + 1, 6, 7]).tolist()), limits)]
    unread = []
    for index in range(random.integers(2, 6)):
        x, name = values[-1 if random.random() < 0.7 else random.integers(len(values))], f"l{index}"
        kind = random.integers(13) if index else 0
        values.append(_random_layer(builder, random, kind, x, values, name))
        unread = [value for value in unread if value is not x] + values[-1:]
    return builder.finish(*unread)


def _random_layer(builder, random, kind, x, values, name):
    def pair(low, high):
        return tuple(random.integers(low, high + 1, 2).tolist())

    def rescaled(sums):
        shift = max(0, sums.range.bits - 8 + int(random.integers(-2, 1)))
        channels = sums.shape[-1]
        return builder.rescale(
            sums,
            name=name,
            multiplier=random.integers(-4, 5, channels),
            shift=shift + random.integers(0, 3, channels),
            rounding=list(_RULES)[random.integers(len(_RULES))],
            **[{}, {"zero_point": 128, "low": 0, "high": 255}, {"low": -5}][random.integers(3)],
        )

    kernel, dilation, channels = pair(1, 3), pair(1, 2), x.shape[2]
    reach = tuple(((np.array(kernel) - 1) * dilation).tolist())
    window = {"stride": pair(1, 2), "dilation": dilation, "padding": pair(0, 1)}
    window |= {"padding_after": reach, "fill": int(random.integers(0, 9))}
    match kind:
        case 0 | 1:
            groups = int(random.choice([n for n in range(1, channels + 1) if channels % n == 0]))
            outputs = groups * int(random.integers(1, 8 if groups == 1 else 3))
            most = int(random.choice([2, 128, 700]))
            weights = random.integers(-most, most, (outputs, *kernel, channels // groups))
            return rescaled(builder.conv(x, weights, 5, name=name, groups=groups, **window))
        case 2:
            return builder.pool(x, Reduction.MAX, name=name, kernel=kernel, **window)
        case 3:
            return rescaled(builder.pool(x, Reduction.SUM, name=name, kernel=kernel, **window))
        case 4:
            other = next(value for value in values if value.shape == x.shape)
            return rescaled(builder.elementwise([x, other], lambda a, b: a * a - b, name=name))
        case 5:
            return builder.concat([x, rescaled(x)], int(random.integers(3)), name=name)
        case 6:
            return rescaled(builder.reduce(x, Reduction.SUM, name=name))
        case 7:
            walks = [
                Walk(int(random.integers(1, 5)), a, int(random.integers(-1, 3))) for a in range(3)
            ]
            order, start = random.permutation(3), random.integers(0, x.shape).tolist()
            return builder.rearrange(x, [walks[a] for a in order], start=start, fill=3, name=name)
        case 8:
            return rescaled(
                builder.matmul(x, x, transposed=True, zero_points=pair(0, 3), name=name)
            )
        case 9:
            rows = builder.reshape(x, (x.size // channels, channels, 1), name=name)
            sums = builder.reduce(rows, Reduction.MAX, name=name)
            gaps = builder.elementwise([rows, sums], lambda a, b: (a - b) * a, name=name)
            return rescaled(builder.reshape(gaps, x.shape, name=name))
        case 10:
            levels = np.sort(random.integers(x.range.low, x.range.high + 1, (channels, 3)))
            return builder.threshold(x, levels, name=name)
        case 11:
            sums = builder.conv(x, random.integers(-99, 99, (3, 1, 1, channels)), name=name)
            return builder.threshold(sums, [-900, 0, 900], name=name)
    return layer(builder, builder.reshape(x, (1, 1, x.size), name=name), name, 3)


def every_primitive():
    """All that only the vector unit runs, on values of one limb and of several."""
    builder, random = ProgramBuilder(), np.random.default_rng(0)
    x = layer(builder, builder.input("x", (2, 3, 2), INT8), "conv", 5)
    wide = builder.input("wide", (2, 3, 1), Range(-70000, 9))
    mixed = builder.elementwise(
        [x, wide], partial(every_operation, constant=np.arange(5) * 999), name="formula"
    )
    spread = {"multiplier": random.integers(-9, 9, (3, 1)), "shift": random.integers(0, 19, 5)}
    x = builder.rescale(mixed, name="scale", rounding=Rounding.HALF_EVEN, low=0, high=255, **spread)
    walks = [Walk(5, 2), Walk(4, 1, -1), Walk(2, 0)]
    turned = builder.rearrange(x, walks, start=(0, 3, 0), fill=300, name="turn")
    regrouped = builder.rearrange(x, [Walk(3, 1), Walk(10, 0)], view=(10, 3), name="regroup")
    left = builder.reshape(regrouped, (1, 5, 6), name="left")
    right = builder.reshape(x, (1, 3, 10), name="right")
    product = builder.matmul(left, right, heads=2, zero_points=(3, 128), name="product")
    scores = builder.matmul(left, left, heads=3, transposed=True, name="scores")
    levels = np.sort(random.integers(-300, 300, (2, 5)))
    stairs = builder.threshold(turned, levels, sign=[1, -1], base=-2, name="stairs")
    best = builder.top_k(x, 2, name="best")
    tokens = builder.table(best, np.arange(256) * 7 % 9, first=0, name="tokens")
    tokens = builder.reshape(tokens, (1, tokens.size, 1), name="tokens")
    rows = builder.gather(tokens, random.integers(-999, 999, (7, 2)), name="rows")
    pooled = builder.pool(mixed, Reduction.MAX, kernel=(2, 2), padding=(0, 1), name="pool")
    runs = {"run": (1, 2), "run_stride": (1, 1), "stride": (1, 2), "padding": (0, 1)}
    sums = builder.conv(
        stairs, random.integers(-5, 5, (2, 5, 2, 1)), 4, groups=2, name="runs", **runs
    )
    lowest = builder.reduce(scores, Reduction.MAX, name="largest")
    weights, bias = random.integers(-128, 128, (5, 1, 2, 1)), [0, 1 << 27, -(1 << 27), 5, -5]
    raw = builder.conv(x, weights, bias, groups=5, padding=(0, 1), fill=9, name="raw")
    ends = product, lowest, rows, sums, raw
    parts = [builder.reshape(value, (1, 1, value.size), name="flat") for value in ends]
    return builder.finish(builder.concat(parts, 2, name="all"), pooled)


def every_operation(a, b, constant):
    size = formula.bit_length(formula.maximum(-b, 0))
    entry = formula.lookup(np.arange(18) ** 3 - 500, size)
    shifted = formula.wrap((a * b << (a & 3)) + constant, 23) >> (b & 7)
    return formula.select(formula.less(a, 5), formula.minimum(shifted, entry), shifted - entry)


def on_engine(program, lanes, fan_in=1, beats=1, goal=None, banked=False, rolled=True, **fields):
    """The design with an engine of this very size."""
    goal = goal or Goal()
    schedule = Schedule(partition(program, goal.ports, rolled=rolled), lanes, fan_in)
    spec = rounded_up(schedule.least_spec(1, goal.technology.dsp_bits, beats, banked=banked))
    return assemble(schedule, with_room_for_loops(replace(spec, **fields), schedule), goal)
