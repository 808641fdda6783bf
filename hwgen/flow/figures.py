"""Turns what Yosys and nextpnr wrote into the figures of report.json, and judges them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .errors import DesignFailure, FlowError
from .families import RESOURCES
from .netlist import OUTSIDE, Netlist
from .target import Target

Figures = dict[str, Any]
WRAPPER = "(board wrapper)"


def area(target: Target, netlist: Netlist) -> Figures:
    family, cells = target.family, netlist.cells()
    total = sum(cells.values(), Counter[str]())
    layers = [
        {"name": name, **family.whole_area(cells.get(index, {}))}
        for index, name in enumerate(target.layers)
    ]
    return {
        "family": target.family_name,
        "top": target.top,
        **family.whole_area(total),
        "pins": netlist.pins,
        "layers": layers,
        "wrapper": family.whole_area(cells.get(OUTSIDE, {})),
        "cells": dict(sorted(total.items())),
    }


def timing(target: Target, netlist: Netlist, report: Mapping[str, Any]) -> Figures:
    """`report` is nextpnr's. The slowest clock counts."""
    if not report["fmax"]:
        raise FlowError("nextpnr found no clocked path. If rtl/ was edited, emit the design again.")
    clock = min(report["fmax"], key=lambda name: report["fmax"][name]["achieved"])
    fmax = report["fmax"][clock]["achieved"]
    paths = [p["path"] for p in report["critical_paths"] if _within(p, clock)]
    steps: list[Any] = max(paths, key=lambda path: sum(step["delay"] for step in path), default=[])
    nets = [step["net"] for step in steps if step["type"] == "routing"]
    owners = dict.fromkeys(o for o in map(netlist.net_owner, nets) if o is not None)
    delay = sum(step["delay"] for step in steps)
    routing = sum(step["delay"] for step in steps if step["type"] == "routing")
    return {
        "clock_mhz": target.clock_mhz,
        "fmax_mhz": int(fmax * 100) / 100,
        "timing_met": fmax >= target.clock_mhz,
        "critical_path": {
            "layers": [WRAPPER if owner == OUTSIDE else target.layers[owner] for owner in owners],
            "logic_ns": round(delay - routing, 2),
            "routing_ns": round(routing, 2),
            "signals": [net for net in nets if "$" not in net],
        },
        "placed": {kind: use for kind, use in report["utilization"].items() if use["used"]},
    }


def _within(path: Mapping[str, Any], clock: str) -> bool:
    return all(path[end].partition(" ")[2] == clock for end in ("from", "to"))


def shortfalls(target: Target, figures: Figures) -> list[str]:
    lines = []
    for resource, available in target.resources.items():
        if figures[resource] > available:
            layers = sorted(figures["layers"], key=lambda layer: -layer[resource])[:3]
            largest = ", ".join(f"{x['name']} ({x[resource]:,})" for x in layers if x[resource])
            lines.append(
                f"It needs {figures[resource]:,} {RESOURCES[resource]} of {available:,}, which is "
                f"{figures[resource] - available:,} too many. The largest layers: {largest}."
            )
    return lines


def does_not_fit(target: Target, causes: list[str]) -> DesignFailure:
    advice = (
        "Emit it with fewer --multipliers, with a lower --max-logic, --max-dsp or --max-bram, or "
        "for a larger board."
    )
    return DesignFailure("\n".join([f"The design does not fit {target.title}.", *causes, advice]))


def nearly_met(figures: Figures) -> bool:
    return not figures["timing_met"] and figures["fmax_mhz"] > 0.9 * figures["clock_mhz"]


def check_clock(figures: Figures) -> None:
    if figures["timing_met"]:
        return
    fmax, clock = figures["fmax_mhz"], figures["clock_mhz"]
    advice = f"Emit it with --clock {max(int(fmax * 0.95), 1)}, or with fewer --multipliers."
    if nearly_met(figures):
        seed = figures["route_seed"] + 1
        advice += f" Another placement may be enough: --route-seed {seed}, or ROUTE_SEED={seed}."
    raise DesignFailure(
        f"The design misses its clock: it reaches {fmax:g} MHz of {clock:g} MHz.\n"
        f"{describe_path(figures['critical_path'])}.\n{advice}"
    )


def describe_path(path: Mapping[str, Any]) -> str:
    return (
        f"Critical path: {' -> '.join(path['layers']) or 'between unnamed cells'} "
        f"({path['logic_ns']:g} ns of logic, {path['routing_ns']:g} ns of routing)"
    )


def describe(figures: Mapping[str, Any]) -> list[str]:
    """The totals and the outcome, as lines."""
    amounts = ", ".join(f"{figures[resource]:,} {label}" for resource, label in RESOURCES.items())
    lines = [f"Synthesized {figures['top']} for {figures['family']}: {amounts}"]
    if "fmax_mhz" in figures:
        lines.append(f"Routed: Fmax {figures['fmax_mhz']:g} MHz, for {figures['clock_mhz']:g} MHz")
        lines.append(describe_path(figures["critical_path"]))
    if "bitstream" in figures:
        lines.append(f"Bitstream: {figures['bitstream']} in the design's folder")
    if "note" in figures:
        lines.append(figures["note"])
    return lines
