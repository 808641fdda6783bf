"""Which converters join two layouts."""

import pytest

from hwgen.mapping.conversion import conversions, port_layout
from hwgen.mapping.layout import Layout


@pytest.mark.parametrize(
    ("row", "lanes", "wanted"), [(12, 4, 4), (12, 5, 6), (3, 5, 3), (60, 7, 7)]
)
def test_a_port_has_no_gaps_and_keeps_up(row, lanes, wanted):
    assert port_layout(Layout(60, row, lanes)) == Layout(60, 60, wanted)


@pytest.mark.parametrize(
    ("source", "target", "lanes"),
    [
        ((12, 4), (60, 4), []),
        ((12, 5), (12, 7), [7]),
        ((12, 4), (60, 7), [7]),
        ((12, 5), (20, 3), [4, 3]),
    ],
)
def test_the_fewest_converters_are_used(source, target, lanes):
    steps = conversions(Layout(60, *source), Layout(60, *target))
    assert [step.result.lanes for step in steps] == lanes
