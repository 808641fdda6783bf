"""Copies the ECP5's flip-flops and LUTs that have many readers, so that each copy has a few.

The router strings the readers of one net along a single wire, which takes 4 to 6 ns for a few
dozen. Each copy serves readers that other logic holds together, so the placer can put it by them.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator

from .editing import Editor, Net
from .tiles import lies_at_pin

MOST_READERS = 32
_LOCAL_READERS = 8  # the cells on a net with no more than these lie close together
_SEARCHED_CELLS = 1500
_OUTPUTS = {"LUT4": "Z", "TRELLIS_FF": "Q"}
# The flip-flops of a tile must share these, so copies would make them harder to place.
_SHARED_PORTS = {"CLK", "WCK", "LSR"}


def copy_busy_drivers(netlist: Editor) -> None:
    """LUTs come first, since their copies add readers to the flip-flops before them."""
    for kind, output in _OUTPUTS.items():
        for name in netlist.of_type(kind):
            net = netlist.net(name, output)
            if len(netlist.readers[net]) > MOST_READERS and _can_be_copied(netlist, name):
                _share_out(netlist, name, output, net)


def _can_be_copied(netlist: Editor, name: str) -> bool:
    """Not a constant, which may be a setting, nor what samples a pin: its copies could differ."""
    inputs = _inputs(netlist, name).items()
    data = [net for port, net in inputs if isinstance(net, int) and port not in _SHARED_PORTS]
    inner = bool(data) and not lies_at_pin(netlist.cells[name])
    return inner and all(net in netlist.drivers for net in data)


def _share_out(netlist: Editor, name: str, output: str, net: Net) -> None:
    ports: dict[str, list[str]] = defaultdict(list)
    for reader, port in sorted(netlist.readers[net]):
        if reader and reader != name and port not in _SHARED_PORTS:
            ports[reader].append(port)
    copies = math.ceil(len(ports) / MOST_READERS)
    if copies < 2:
        return
    size = math.ceil(len(ports) / copies)
    readers = list(_neighbours_first(netlist, list(ports), size))
    cell, inputs = netlist.cells[name], _inputs(netlist, name)
    for first in range(size, len(readers), size):
        copied = netlist.new_net()
        netlist.add(f"$copy{copied}", cell["type"], cell["parameters"], inputs, {output: copied})
        for reader in readers[first : first + size]:
            for port in ports[reader]:
                netlist.replace(reader, port, net, copied)


def _neighbours_first(netlist: Editor, cells: list[str], size: int) -> Iterator[str]:
    """Each search spreads over local nets from the last cell found, until it has `size` more."""
    left, last = dict.fromkeys(cells), None
    while left:
        start = last or next(iter(left))
        queue, seen, last = deque([start]), {start}, None
        while queue and left and not last and len(seen) < _SEARCHED_CELLS:
            cell = queue.popleft()
            if cell in left:
                del left[cell]
                yield cell
                last = None if (len(cells) - len(left)) % size else cell
            fresh = sorted(_neighbours(netlist, cell) - seen)
            seen.update(fresh)
            queue.extend(fresh)


def _neighbours(netlist: Editor, name: str) -> set[str]:
    found = set()
    for nets in netlist.cells[name]["connections"].values():
        for net in nets:
            if net in netlist.drivers and len(netlist.readers[net]) <= _LOCAL_READERS:
                found.add(netlist.drivers[net])
                found.update(reader for reader, _ in netlist.readers[net] if reader)
    return found


def _inputs(netlist: Editor, name: str) -> dict[str, Net]:
    ways = netlist.cells[name]["port_directions"]
    return {port: netlist.net(name, port) for port, way in ways.items() if way == "input"}
