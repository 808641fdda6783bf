"""Designs that aim at a latency and are within limits."""

from hwgen.mapping.allocation import Allocator
from hwgen.mapping.devices.area import Area
from hwgen.mapping.fitting import Fit, fit
from hwgen.mapping.latency import Aim, LatencySearch
from hwgen.mapping.loop_balance import unrolled_loops


def contenders(allocator: Allocator, limits: Area, aim: Aim) -> list[Fit]:
    """Those of the search and those that it may overlook. There may be none."""
    if not allocator.units:
        return []
    intervals = allocator.intervals()
    interval = max(allocator.rough_interval(limits), min(aim.cycles // 2, intervals[-1]))
    found = [*LatencySearch(allocator, limits, aim).results(allocator.leanest(interval))]
    if interval == intervals[0]:
        # Unrolled layers join into one short pipeline, which the search does not foresee.
        found.append(fit(allocator, allocator.balance(interval), limits))
    found += [fit(allocator, chosen, limits) for chosen in unrolled_loops(allocator, limits)]
    while not any(result.fits for result in found) and interval < intervals[-1]:
        found.append(fit(allocator, allocator.balance(interval), limits))
        interval += interval // 3 + 1
    return [result for result in found if result.fits]
