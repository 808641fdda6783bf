"""The steps from a folder's Verilog to its bitstream, and the check after each."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

from . import figures as measure
from . import packing
from .editing import Editor
from .errors import DesignChanged, DesignFailure, TimeLimit
from .families import Router
from .figures import Figures
from .results import opened, read_report, recording
from .routed import read_routed
from .settings import apply_settings
from .synthesizer import NETLIST, Synthesizer
from .target import BUILD_FOLDER, Target
from .tools import Tools, device_databases

STEPS = ("synth", "pnr", "bitstream")
_LARGE = 8000
_FEW_BLOCKS = 24
_RETRIES = 2
_TIMING = f"{BUILD_FOLDER}/timing.json"
_PACKING = f"{BUILD_FOLDER}/packing.json"
_DELAYS = f"{BUILD_FOLDER}/routed.sdf"
_ROUTED_NETLIST = f"{BUILD_FOLDER}/routed.json"
_PLACED_NETLIST = f"{BUILD_FOLDER}/placed.json"
_TUNED_NETLIST = f"{BUILD_FOLDER}/tuned.json"
_NO_BOARD = "For a bitstream, emit the design with --board."


class Flow(Synthesizer):
    def __init__(
        self,
        folder: Path,
        tools: Tools,
        *,
        announce: Callable[[str], None],
        seed: int = 1,
        time_limit: float | None = None,
        draft: bool = False,
    ) -> None:
        with opened(folder):
            self._emitted = Target.load(folder)
        super().__init__(folder, self._emitted, announce, time_limit)
        self.tools, self.seed, self.draft = tools, seed, draft

    def run(self, last: str, *, tuning: bool = False) -> Figures:
        """Goes as far as the step `last`, and returns report.json's `synth`.

        That section holds what the finished steps found, even if a later one fails. But a run
        that is cut short leaves an earlier section of the same design, and its bitstream. make
        sees a file STEP.passed for each step that passed its check.

        With `tuning`, the caller will set the clock, so the design need only reach the lowest one.
        """
        with self._locked(), recording(self.folder, "synth") as record:
            with opened(self.folder):  # it may have been emitted again during the wait
                emitted, earlier = Target.load(self.folder), "synth" in read_report(self.folder)
            if emitted != self._emitted:  # or else a caller's own target stays
                self.target = self._emitted = emitted
            for step in STEPS:
                (self.build / f"{step}.passed").unlink(missing_ok=True)
            figures: Figures = {}
            try:
                for found in self._findings(last, figures, tuning):
                    figures.update(found)
                    if not earlier:
                        record(figures)
                record(figures)
            except DesignChanged:
                (self.folder / self.target.bitstream).unlink(missing_ok=True)
                raise
            except TimeLimit:
                raise
            except DesignFailure:
                record(figures)
                (self.folder / self.target.bitstream).unlink(missing_ok=True)
                raise
            return figures

    def packed(self) -> Figures:
        """The area as Yosys and nextpnr's packer count it, without the time that a route takes."""
        router = self.target.family.router
        assert router

        def read() -> Figures:
            return measure.packing(router, self._read(_PACKING))

        with self._locked():
            area = self._synthesize()
            command = [*self._nextpnr(router), "--json", NETLIST, "--pack-only"]
            command += ["--report", _PACKING, *self._pins(router)]
            return area | self._step("pack", "Packing", command, [NETLIST], [_PACKING], read)

    def _findings(self, last: str, figures: Figures, tuning: bool) -> Iterator[Figures]:
        """What each step adds to `figures`, before it is judged."""
        yield self._synthesize()
        if self.target.board and (causes := measure.shortfalls(self.target, figures)):
            raise measure.does_not_fit(self.target, causes)
        self._mark_passed("synth")
        if last == "synth":
            return
        if note := self._why_not_routed(figures):
            yield {"note": note}
            return

        clock, tuned = self.target.clock_mhz, self.target.tuning
        needed = tuned["lowest_mhz"] if tuning and tuned else clock
        yield measure.judged(self._route(figures, needed), clock)
        if tuning:
            return
        measure.check_timing(figures)
        self._mark_passed("pnr")
        if not self.target.board:
            yield {"note": f"Routed on {self.target.title} with arbitrary pins. {_NO_BOARD}"}
        elif last != "pnr":
            yield {"bitstream": self._pack()}

    def _mark_passed(self, step: str) -> None:
        if not self.draft:  # or make would take a draft for the full result
            (self.build / f"{step}.passed").touch()

    def _why_not_routed(self, figures: Figures) -> str | None:
        target = self.target
        if target.family.router is None:
            return (
                f"Not routed: {target.family.title} needs the vendor's tools. "
                "`make bitstream` runs them on the Tcl script in board/."
            )
        if target.board:
            return None
        if figures["pins"] > target.pins:
            return (
                f"Not routed: the core has {figures['pins']:,} port bits, and {target.title} has "
                f"{target.pins} pins. {_NO_BOARD}"
            )
        causes = measure.shortfalls(target, figures)
        return f"Not routed: the core does not fit {target.title}. {causes[0]}" if causes else None

    def _route(self, figures: Figures, needed_mhz: float) -> Figures:
        target, router = self.target, self.target.family.router
        assert router
        routed = f"{BUILD_FOLDER}/{router.result[1]}"
        large = figures["logic_cells"] > _LARGE
        constraints = [target.constraints] if target.constraints else []
        nextpnr = self._nextpnr(router)
        aim = target.tuning["planned_mhz"] if target.tuning else target.clock_mhz
        placing = self._is_placed_here(router, figures)
        databases = self._databases(router) if placing else None
        netlist = _PLACED_NETLIST if placing else NETLIST
        command = [
            *nextpnr,
            *(["--no-tmdriv"] if databases else router.large if large else ()),
            *self._pins(router),
            *("--json", netlist, router.result[0], routed, "--report", _TIMING, "--sdf", _DELAYS),
            *(() if routed == _ROUTED_NETLIST else ("--write", _ROUTED_NETLIST)),
            # nextpnr's own verdicts, on setup and on hold, give way to check_timing's.
            *("--freq", str(aim), "--timing-allow-fail", "--seed", str(self.seed)),
        ]

        # The router of large designs would rip up for hours if the clock is out of reach.
        ripping = [] if databases or (large and router.large) else ["--tmg-ripup"]

        def place(seed: int = self.seed) -> None:
            if placing:
                self._place(router, seed, databases)

        def read(seed: int) -> Figures:
            report = self._read(_TIMING)
            design = read_routed(self.folder / _DELAYS, self.folder / _ROUTED_NETLIST)
            return measure.timing(target, self._netlist, report, design) | {"route_seed": seed}

        def settle() -> Figures:
            """A near miss is worth the slower router that rips up late paths, and another seed."""
            result = read(self.seed)
            # Ripping up only shortens paths, so a hold violation needs a new placement at once.
            first = self.seed + (not ripping or result.get("hold_slack_ns", 0) < 0)
            for seed in range(first, first + _RETRIES):
                if not measure.nearly_met(measure.judged(result, needed_mhz)):
                    break
                early = result["hold_slack_ns"] < 0
                outcome = "Violated a hold time" if early else f"Reached {result['fmax_mhz']:g} MHz"
                self.announce(f"{outcome}; trying harder with seed {seed}")
                place(seed)
                self._execute([*command[:-1], str(seed), *ripping], self.build / "pnr.log")
                result = read(seed)
            return result

        work = (
            "Checking the route" if databases else "Routing" if placing else "Placing and routing"
        )
        activity = f"{work} with nextpnr"
        return self._step(
            "pnr", activity, command, [NETLIST, *constraints], [routed], settle, place
        )

    def _is_placed_here(self, router: Router, figures: Figures) -> bool:
        blocks = sum(figures[resource] for resource in router.blocks)
        worthwhile = figures["logic_cells"] > _LARGE or blocks > _FEW_BLOCKS
        # Only a board's own arguments to Yosys bring in wide LUTs, which the placer does not know.
        if not (router.blocks and worthwhile) or "PFUMX" in figures["cells"]:
            return False
        if not (able := all(map(find_spec, ("numpy", "scipy")))):
            self.announce("Without NumPy and SciPy, placing takes longer and gives a slower clock")
        return able

    def _databases(self, router: Router) -> Path | None:
        """The folder of nextpnr's descriptions of devices, if hwgen can route with them."""
        folder = device_databases(router, self.tools.router(router)[0])
        if not (folder and find_spec("numba")):
            self.announce(
                f"Without Numba and {router.package}, routing takes longer and gives a slower clock"
            )
            return None
        return folder

    def _place(self, router: Router, seed: int, databases: Path | None) -> None:
        """Writes a netlist in which cells have their sites, and with `databases` their wires."""
        from . import placer  # which takes NumPy and SciPy

        target = self.target
        probe, sites, wide, cut = (
            f"{BUILD_FOLDER}/{name}.json" for name in ("probe", "sites", "wide", "cut")
        )
        netlist = self._read(NETLIST)
        module = netlist["modules"][target.top]
        editor, ports = Editor(module), module["ports"] if target.constraints else {}
        counts = {kind: target.resources[resource] for resource, kind in router.blocks.items()}
        self._write(probe, packing.device_probe(counts, ports))
        self._write(wide, packing.wide_cells(editor))

        def give_sites() -> Figures:
            packing.cut_wide_cells(editor, self._read(cut))
            packing.drive_constants(editor)
            device = packing.read_device(self._read(sites), counts, ports)
            try:
                placer.place(editor, device, seed)
            except placer.NoRoom:
                causes = ["Its logic and flip-flops cannot all share tiles."]
                raise measure.does_not_fit(target, causes) from None
            packing.mark_carry_slices(editor)
            if databases:
                from .router import Congested, route  # which takes Numba

                self.announce("Routing")
                try:
                    with self._timed("Routing") as check:
                        route(editor, databases / device.database, check)
                except Congested as failure:
                    raise measure.congested(target, failure.wires) from None
            editor.drop_sources()
            self._write(_PLACED_NETLIST, netlist)
            return {}

        nextpnr, constraints = self._nextpnr(router), filter(None, [target.constraints])
        command = [*nextpnr, *self._pins(router), "--json", probe, "--no-route", "--write", sites]
        self._step("sites", "Finding the sites", command, [probe, *constraints], [sites], dict)
        command = [*nextpnr, "--json", wide, "--pack-only", "--no-promote-globals", "--write", cut]
        # Packing needs neither, but the result is kept for the command.
        command += ["--seed", str(seed), *(["--no-route"] if databases else [])]
        self._step("place", "Placing", command, [NETLIST, sites], [_PLACED_NETLIST], give_sites)

    def _read(self, path: str) -> packing.Json:
        return json.loads((self.folder / path).read_bytes())

    def _write(self, path: str, netlist: packing.Json) -> None:
        (self.folder / path).write_text(json.dumps(netlist), "utf-8")

    def _nextpnr(self, router: Router) -> list[str]:
        return [str(self.tools.router(router)[0]), *self.target.nextpnr_arguments]

    def _pins(self, router: Router) -> list[str]:
        path = self.target.constraints
        return [word.format(path) for word in router.constraints] if path else []

    def _tune(self, router: Router) -> str:
        """The packer's input, with the clock's constants as the Verilog has them now."""
        routed = f"{BUILD_FOLDER}/{router.result[1]}"
        if not self.target.tuning:
            return routed
        design = self._read(_ROUTED_NETLIST)
        if not (changes := apply_settings(design, self._settings()["values"])):
            return routed
        tuned = f"{BUILD_FOLDER}/tuned{Path(routed).suffix}"
        if router.retune:
            text = router.retune((self.folder / routed).read_text("utf-8"), changes)
            (self.folder / tuned).write_text(text, "utf-8")
            return tuned
        self._write(_TUNED_NETLIST, design)
        if tuned != _TUNED_NETLIST:
            command = [*self._nextpnr(router), "--json", _TUNED_NETLIST, router.result[0], tuned]
            command += ["--no-pack", "--no-place", "--no-route"]
            self._step("tune", "Setting the clock", command, [_TUNED_NETLIST], [tuned], dict)
        return tuned

    def _pack(self) -> str:
        router, bitstream = self.target.family.router, self.target.bitstream
        assert router
        routed, partial = self._tune(router), f"{BUILD_FOLDER}/partial"
        packer = str(self.tools.router(router)[1])
        command = [packer, *self.target.packer_arguments, routed, *router.packer_output, partial]

        def publish() -> Figures:
            (self.folder / partial).replace(self.folder / bitstream)
            return {}

        self._step("bitstream", "Packing the bitstream", command, [routed], [bitstream], publish)
        (self.folder / bitstream).touch()  # for make, which goes by time
        return bitstream
