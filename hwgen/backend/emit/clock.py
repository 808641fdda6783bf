"""Gives a folder the fastest clock that its routed design allows."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from hwgen.backend.emit.board import wrapper_files
from hwgen.backend.emit.link import link_module
from hwgen.backend.emit.link_plan import LINK_FILE, LinkPlan
from hwgen.backend.emit.templates import render
from hwgen.backend.emit.vendor import core_scripts
from hwgen.backend.flow.checksums import (
    REPORT_FILE,
    checksum,
    checksum_file,
    checksum_lines,
    edited_files,
    stored_checksums,
)
from hwgen.backend.flow.results import current_report, read_report, remove_synthesis
from hwgen.backend.flow.swap import locked, swap
from hwgen.mapping.devices.board import Board, builtin_boards
from hwgen.mapping.devices.link_rate import link_baud, with_link
from hwgen.mapping.devices.pll import fastest_mhz

_log = logging.getLogger(__name__)


def tune_clock(folder: Path) -> None:
    """Goes by the `synth` section, which it drops if the clock changes. The user's edits stay."""
    with locked(folder):
        report = current_report(folder)
        section, fmax = report.get("board", {}), report.get("synth", {}).get("fmax_mhz")
        board, tuning = builtin_boards().get(section.get("name")), section.get("tuning")
        if not (board and tuning and fmax):
            return
        old, plan = section["clock_mhz"], LinkPlan.load(folder)
        fixed = section["baud"] if section.get("fixed_baud", True) else None
        board = with_link(board, plan.line, fixed)
        new = fastest_mhz(board, fmax, tuning["planned_mhz"], tuning["lowest_mhz"])
        if new == old or (files := _retuned(folder, report, board, plan, old, new)) is None:
            return
        remove_synthesis(folder)
        report = read_report(folder)
        report["design"]["clock_mhz"] = report["board"]["clock_mhz"] = new
        report["board"]["baud"] = baud = link_baud(board, new)
        if "link_fps" in report["design"]:
            report["design"]["link_fps"] = plan.at(baud, new).frame_rate(new)
        files[REPORT_FILE] = f"{json.dumps(report, indent=2)}\n".encode()
        if checksums := stored_checksums(folder):
            unedited = files.keys() - edited_files(folder, files)
            checksums |= {name: checksum(name, files[name]) for name in unedited}
            files[checksum_file()] = checksum_lines(checksums)
        swap(folder, files, files)


def _retuned(
    folder: Path,
    report: dict[str, Any],
    board: Board,
    plan: LinkPlan,
    old_mhz: float,
    new_mhz: float,
) -> dict[str, bytes] | None:
    """The files that change, or None if the hardware's clock is no longer as hwgen wrote it."""
    files, wanted = {}, _mentions(report, board, plan, new_mhz)
    for name, mention in _mentions(report, board, plan, old_mhz).items():
        path = folder / name
        text = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        changes = zip(mention.splitlines(), wanted[name].splitlines(), strict=True)
        changed = {re.escape(old) + rb"(?=\r?\n)": new for old, new in changes if old != new}
        if all(len(re.findall(old, text)) == 1 for old in changed):
            for old, new in changed.items():
                files[name] = text = re.sub(old, new, text)
        elif name.startswith("board/") or name == LINK_FILE:
            _log.warning("The clock stays at %g MHz, since it was edited in %s", old_mhz, path)
            return None
    return files


def _mentions(report: dict[str, Any], board: Board, plan: LinkPlan, mhz: float) -> dict[str, bytes]:
    """For each file that depends on the clock, a text with the lines that do."""
    design, plan = report["design"], plan.at(link_baud(board, mhz), mhz)
    link = {"line": plan.line, "baud": plan.baud, "fps": plan.frame_rate(mhz)}
    speed = {"mhz": mhz, "link": "link_fps" in design and link}
    name, interval, latency = design["name"], design["interval_cycles"], design["latency_cycles"]
    bit_length = f"BIT_CYCLES = {plan.bit_cycles}" if plan.line == "uart" else ""
    wrapper = f"board/{name}_board.v"
    return {
        **core_scripts(name, [], mhz, board),
        wrapper: wrapper_files(name, board, mhz, plan.store)[wrapper],
        f"board/{link_module(name)}.v": bit_length.encode(),
        LINK_FILE: f'"baud": {plan.baud},\n"bit_cycles": {plan.bit_cycles},'.encode(),
        "README.md": render("speed.md", name, interval=interval, latency=latency, **speed),
    }
