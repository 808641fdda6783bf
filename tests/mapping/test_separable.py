"""Pointwise and depthwise convolutions that take turns on two arrays."""

import numpy as np
import pytest

from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.primitives import Rounding
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.plan import Choice
from hwgen.mapping.units.separable import SeparableUnit
from tests.mapping.checks import INT8, always_sharing, check_rtl
from tests.mapping.test_shared_array import layers_of


def mobile(shape, channels, windows, kernel=(3, 3), tapped=None):
    """Its layers have other clamps, zero points and padding values than their neighbours."""
    builder, random = ProgramBuilder(), np.random.default_rng(2)
    values = [builder.input("x", shape, INT8)]

    def add(name, weights, low, **window):
        bias = random.integers(-3000, 3000, len(weights))
        sums = builder.conv(values[-1], weights, bias, name=name, **window)
        multiplier = random.integers(1 << 30, 1 << 31, len(weights))
        ends = {"zero_point": low + 120, "low": low, "high": low + 255}
        rule = {"multiplier": multiplier, "shift": 38, "rounding": Rounding.TWICE}
        values.append(builder.rescale(sums, name=name, **rule, **ends))

    for n, size in enumerate(channels):
        weights = random.integers(-127, 128, (size, 1, 1, values[-1].shape[2]))
        add(f"pw{n}", weights, -128 if n == len(windows) else (0, -100)[n % 2])
        for window in windows[n : n + 1]:
            weights = random.integers(-127, 128, (size, *kernel, 1))
            add(f"dw{n}", weights, (-90, -128)[n % 2], groups=size, fill=7 + n, **window)
    return builder.finish(*values[tapped : tapped + 1] if tapped else (), values[-1])


SAME = {"padding": (1, 1)}
ROOMY = Goal(fastest=True, max_logic=50_000)


@pytest.mark.parametrize("folding", [(4, 6, 2), (1, 1, 1)])
def test_it_is_exact_and_on_time(folding, tmp_path, monkeypatch):
    """Words and folds are full, partly used or single, and one layer's pixels are not all read."""
    monkeypatch.setattr(SeparableUnit, "choices", lambda unit: [Choice(500, 30, 30, folding)])
    windows = [SAME, {"stride": (2, 3), "padding": (1, 0)}, {"dilation": (2, 1), "padding": (2, 1)}]
    program = mobile((5, 6, 5), [13, 1, 6, 7], windows, kernel=(3, 2))
    with always_sharing():
        design = check_rtl(program, ROOMY, tmp_path, samples=3)
    assert layers_of(design) == ["pw0 to pw3"]


def test_it_is_chosen_where_it_is_faster_unless_a_layer_is_folded_by_hand():
    program = mobile((4, 4, 16), [16] * 4, [SAME] * 3)
    limits = {"fastest": True, "max_logic": 7000, "max_dsp": 24}
    shared = map_program(program, Goal(**limits))
    apart = map_program(program, Goal(**limits, foldings={"dw1": Folding()}))
    assert layers_of(shared) == ["pw0 to pw3"] and len(layers_of(apart)) == 7
    assert shared.latency < 0.75 * apart.latency


def test_a_result_that_is_read_elsewhere_ends_the_chain():
    program = mobile((3, 3, 4), [4] * 5, [SAME] * 4, tapped=6)
    with always_sharing():
        design = map_program(program, ROOMY)
    assert layers_of(design)[:2] == ["pw0 to pw2", "dw2"]
