"""Fewer frames under way at once, for a design whose buffers would otherwise be vast.

A layer that waits for a whole map, such as a squeeze-and-excite gate, adds a frame to those under
way, and a skip connection beside it holds a map for each. Slower foldings change nothing about
that. But if only the first layer is slow, the others finish a frame while it takes in the next.
"""

from dataclasses import replace

from hwgen.gateware.join import JoinSpec
from hwgen.gateware.window import WindowSpec
from hwgen.mapping.allocation import Allocator, Chosen
from hwgen.mapping.fitting import Fit, measure
from hwgen.mapping.layout import ceil_div

MOST_BLOCKS = 1000
"""The block RAMs of a large FPGA, which buffers should not pass where no limit is given."""

_WORTH_IT = 0.6
"""The share of the buffers that may remain."""


def paced(allocator: Allocator, chosen: Chosen, result: Fit) -> Fit:
    """`result`, which is the design of `chosen`, or that design with a slower first layer."""
    plans, netlist = allocator.plans(chosen), result.netlist
    roms = [rom for plan in plans.values() for rom in plan.roms]
    constants = sum(rom.style_and_area(allocator.technology)[1].bram for rom in roms)
    heads = WindowSpec | JoinSpec
    first = next((u for u, p in plans.items() if p.cores and isinstance(p.head, heads)), None)
    if first is None or result.area.bram - constants <= MOST_BLOCKS:
        return result
    plan = plans[first]
    plans[first] = replace(plan, pace=max(plan.pace, ceil_div(netlist.latency, plan.firings)))
    slower = measure(allocator, plans, result.limits)
    saves = slower.area.bram - constants < _WORTH_IT * (result.area.bram - constants)
    return slower if saves else result
