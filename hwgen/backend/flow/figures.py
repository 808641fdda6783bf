"""Turns what Yosys and nextpnr wrote into the figures of report.json, and judges them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .analysis import analyse
from .errors import DesignFailure, FlowError, TooLarge
from .families import RESOURCES, Router
from .netlist import OUTSIDE, Netlist
from .routed import Routed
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


def packing(router: Router, report: Mapping[str, Any]) -> Figures:
    """nextpnr's logic cells include those that only feed a carry chain or a flip-flop."""
    uses = report["utilization"]
    placed = {kind: use for kind, use in uses.items() if use["used"]}
    return {"placed": placed, "packed_cells": uses[router.sites]["used"]}


def timing(target: Target, netlist: Netlist, report: Mapping[str, Any], design: Routed) -> Figures:
    """`report` is nextpnr's, whose own Fmax leaves paths out and so is only an upper bound."""
    router = target.family.router
    assert router
    router.delays.correct(design)
    found = analyse(design, router.delays.exempt)
    figures = packing(router, report)
    if found.untimed:
        return figures | {"untimed": found.untimed}
    if found.hold_pin is None or found.period <= 0:
        raise FlowError("nextpnr found no clocked path. If rtl/ was edited, emit the design again.")
    fmax = min([1e6 / found.period, *(clock["achieved"] for clock in report["fmax"].values())])
    fmax = min(fmax, target.most_mhz)
    nets = [design.nets[pin] for pin in found.path if pin in design.nets]
    if not nets:  # the path lies within one block
        nets = [net for (cell, _), net in design.nets.items() if cell == found.path[0][0]][:1]
    owners = dict.fromkeys(o for o in map(netlist.net_owner, nets) if o is not None)
    return figures | {
        "fmax_mhz": int(fmax * 100) / 100,
        "hold_slack_ns": math.floor(found.hold_slack) / 1000,
        "hold_pin": "/".join(found.hold_pin),
        "critical_path": {
            "layers": [WRAPPER if owner == OUTSIDE else target.layers[owner] for owner in owners],
            "logic_ns": round((found.period - found.routing) / 1000, 2),
            "routing_ns": round(found.routing / 1000, 2),
            "signals": [net for net in nets if "$" not in net],
        },
    }


def judged(timed: Figures, clock_mhz: float) -> Figures:
    met = "fmax_mhz" in timed and timed["fmax_mhz"] >= clock_mhz and timed["hold_slack_ns"] >= 0
    return {**timed, "clock_mhz": clock_mhz, "timing_met": met}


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


def does_not_fit(target: Target, causes: list[str]) -> TooLarge:
    advice = (
        "Emit it with fewer --multipliers, with a lower --max-logic, --max-dsp or --max-bram, or "
        "for a larger board."
    )
    return TooLarge("\n".join([f"The design does not fit {target.title}.", *causes, advice]))


def congested(target: Target, wires: int) -> TooLarge:
    cause = f"It cannot be routed: {wires:,} wires stay wanted by several signals."
    return does_not_fit(target, [cause])


def nearly_met(figures: Figures) -> bool:
    """Whether another placement may cure what failed, as it may a hold violation."""
    return not figures["timing_met"] and figures.get("fmax_mhz", 0) > 0.9 * figures["clock_mhz"]


def check_timing(figures: Figures) -> None:
    if figures["timing_met"]:
        return
    if "untimed" in figures:
        raise DesignFailure(
            f"{describe_untimed(figures['untimed'])}\nIf the Verilog or the board's `synth` "
            "arguments brought these cells in, take them out. For DSP blocks or block RAM, emit "
            "the design with --max-dsp 0 or --max-bram 0."
        )
    fmax, clock, seed = figures["fmax_mhz"], figures["clock_mhz"], figures["route_seed"] + 1
    reseed = f"Another placement may be enough: --route-seed {seed}, or ROUTE_SEED={seed}."
    if figures["hold_slack_ns"] < 0:
        hold = describe_hold(figures["hold_slack_ns"], figures["hold_pin"])
        raise DesignFailure(f"{hold}\nA slower clock does not help. {reseed}")
    advice = f"Emit it with --clock {max(int(fmax * 0.95), 1)}, or with fewer --multipliers."
    if nearly_met(figures):
        advice += f" {reseed}"
    raise DesignFailure(
        f"The design misses its clock: it reaches {fmax:g} MHz of {clock:g} MHz.\n"
        f"{describe_path(figures['critical_path'])}.\n{advice}"
    )


def describe_untimed(ports: Sequence[str]) -> str:
    return f"The design cannot be timed, since no delay is known for {', '.join(ports)}."


def describe_hold(slack_ns: float, pin: str) -> str:
    return f"The design violates a hold time: data changes {-slack_ns:g} ns too early at {pin}."


def describe_path(path: Mapping[str, Any]) -> str:
    return (
        f"Critical path: {' -> '.join(path['layers']) or 'between unnamed cells'} "
        f"({path['logic_ns']:g} ns of logic, {path['routing_ns']:g} ns of routing)"
    )


def describe(figures: Mapping[str, Any]) -> list[str]:
    """The totals and the outcome, as lines."""
    amounts = ", ".join(f"{figures[resource]:,} {label}" for resource, label in RESOURCES.items())
    lines = [f"Synthesized {figures['top']} for {figures['family']}: {amounts}"]
    if figures.get("draft"):
        lines.append("This is a draft, with each layer synthesized alone.")
    if "packed_cells" in figures:
        lines.append(f"Packed: {figures['packed_cells']:,} logic cells")
    if "fmax_mhz" in figures:
        lines.append(f"Routed: Fmax {figures['fmax_mhz']:g} MHz, for {figures['clock_mhz']:g} MHz")
        lines.append(describe_path(figures["critical_path"]))
    if "bitstream" in figures:
        lines.append(f"Bitstream: {figures['bitstream']} in the design's folder")
    if "note" in figures:
        lines.append(figures["note"])
    return lines
