"""Checks the route of an ECP5 design as nextpnr has written it, with none of the router's code."""

from __future__ import annotations

import re
from typing import Any

from .errors import FlowError

_LUT_INPUT = re.compile(r"(X\d+/Y\d+)/0_0_([A-D])(\d)->0_0_([A-D])\d_SLICE")
# An adder's carry depends on A and B alone, and a LUT RAM's address bits have their places.
_GROUPS = {"LOGIC": ["ABCD"], "CCU2": ["AB", "CD"]}


def check_route(module: dict[str, Any]) -> None:
    """No wire has two nets, and each input of a LUT comes in on a pin that can stand for it.

    nextpnr itself follows every reader back to its driver, and routes those that get nowhere.
    """
    modes = {
        cell["attributes"].get("NEXTPNR_BEL"): cell["parameters"].get("MODE", "LOGIC")
        for cell in module["cells"].values()
    }
    owners: dict[str, int] = {}
    for name, net in module["netnames"].items():
        routing, bit = net["attributes"].get("ROUTING", "").strip(), net["bits"][0]
        for wire in filter(None, routing.split(";")[::3]):
            if owners.setdefault(wire, bit) != bit:
                raise _faulty(f"{name} shares the wire {wire}")
        for tile, pin, slot, meant in _LUT_INPUT.findall(routing):
            site = f"{tile}/SLICE{'ABCD'[int(slot) // 2]}.K{int(slot) % 2}"
            groups = _GROUPS.get(modes.get(site, "LOGIC"), [meant])
            if not any(pin in group and meant in group for group in groups):
                raise _faulty(f"{name} enters {site} on {pin} instead of {meant}")


def _faulty(cause: str) -> FlowError:
    return FlowError(f"The route is faulty: {cause}. Try another --route-seed, and report this.")
