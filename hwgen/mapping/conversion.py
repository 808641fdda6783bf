"""The width converters between two layouts of the same values."""

import math
from dataclasses import dataclass
from functools import lru_cache

from hwgen.gateware.width_converter import row_plan
from hwgen.mapping.layout import AnyBeats, Layout
from hwgen.mapping.plan import divisors


@dataclass(frozen=True)
class Conversion:
    """From `source` lanes to the `result` layout, within its rows."""

    source: int
    result: Layout

    @property
    def cycles(self) -> int:
        return self.result.rows * _row_cycles(self.result.row, self.source, self.result.lanes)


@lru_cache(maxsize=4096)
def _row_cycles(row: int, source: int, result: int) -> int:
    pattern, repeats, ending = row_plan(row, source, result)
    return len(pattern) * repeats + len(ending)


def conversions(source: Layout, target: Layout) -> list[Conversion]:
    """A converter works within rows. Where the rows differ, lanes that divide both bridge them."""
    if source.same_beats(target) or isinstance(target, AnyBeats):
        return []
    for row in source.size, source.row, target.row:
        start, end = Layout(source.size, row, source.lanes), Layout(source.size, row, target.lanes)
        if start.same_beats(source) and end.same_beats(target):
            return [Conversion(source.lanes, end)]
    shared = divisors(math.gcd(source.row, target.row))
    enough = min(source.lanes, target.lanes)
    lanes = next((lanes for lanes in shared if lanes >= enough), shared[-1])
    return [
        Conversion(source.lanes, Layout(source.size, source.row, lanes)),
        Conversion(lanes, target),
    ]


def port_layout(inner: Layout) -> Layout:
    """The narrowest layout without gaps that keeps up with `inner`."""
    lanes = inner.lanes
    if not inner.gapless:
        lanes = next((lanes for lanes in divisors(inner.row) if lanes >= inner.lanes), inner.row)
    return Layout(inner.size, inner.size, lanes)
