"""Designs that aim at a latency and are within limits."""

from collections.abc import Sequence

from hwgen.mapping.allocation import Allocator
from hwgen.mapping.devices.area import Area
from hwgen.mapping.fitting import Fit, fit
from hwgen.mapping.latency import SPREADS, Aim, LatencySearch
from hwgen.mapping.loop_balance import unrolled_loops

_HOPELESS = (1.35, 1.15, 1.15)
"""After each round of exploring, a search ends if it is this far behind another."""


def contenders(allocators: Sequence[Allocator], limits: Area, aim: Aim) -> list[Fit]:
    """Those of the most promising searches and those that they may overlook. There may be none."""
    starts = {}
    for allocator in (each for each in allocators if each.units):
        intervals = allocator.intervals()
        interval = max(allocator.rough_interval(limits), min(aim.cycles // 2, intervals[-1]))
        search = LatencySearch(allocator, limits, aim, allocator.leanest(interval))
        starts[search] = allocator, interval
    ahead = list(starts)
    for spread, margin in zip(SPREADS, _HOPELESS, strict=True):
        costs = {search: search.explore(spread) for search in ahead}
        ahead = [search for search in ahead if costs[search] <= margin * min(costs.values())]

    found: list[Fit] = []
    for search in sorted(starts, key=lambda search: search not in ahead):
        if search in ahead or not any(result.fits for result in found):
            found += _designs(search, *starts[search], limits)
    return [result for result in found if result.fits]


def _designs(search: LatencySearch, allocator: Allocator, interval: int, limits: Area) -> list[Fit]:
    found, intervals = [*search.results()], allocator.intervals()
    if interval == intervals[0]:
        # Unrolled layers join into one short pipeline, which the search does not foresee.
        found.append(fit(allocator, allocator.balance(interval), limits))
    found += [fit(allocator, chosen, limits) for chosen in unrolled_loops(allocator, limits)]
    while not any(result.fits for result in found) and interval < intervals[-1]:
        found.append(fit(allocator, allocator.balance(interval), limits))
        interval += interval // 3 + 1
    return found
