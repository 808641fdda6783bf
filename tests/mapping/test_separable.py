"""Pointwise and depthwise convolutions that take turns on two arrays."""

import pytest

from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.mapper import map_program
from hwgen.mapping.plan import Choice
from hwgen.mapping.units.separable import SeparableUnit
from tests.mapping.checks import always_sharing, check_rtl
from tests.mapping.separable_chains import SAME, mobile
from tests.mapping.test_shared_array import layers_of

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
