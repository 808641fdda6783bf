"""The steps that Yosys takes, and the changes that are made to its netlist."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from . import draft
from . import figures as measure
from .editing import Editor
from .families import Interlude
from .figures import Figures
from .netlist import INPUT_MARK, Netlist
from .runner import StepRunner
from .settings import SETTING_MARK, hold_in_luts, read_settings
from .target import BUILD_FOLDER
from .tools import Tools

NETLIST = f"{BUILD_FOLDER}/netlist.json"
CORE_NETLIST = f"{BUILD_FOLDER}/core.v"
_CORE_JSON = f"{BUILD_FOLDER}/core.json"
_WRAPPER = f"{BUILD_FOLDER}/wrapper.json"
_KEEP_SETTINGS = f"setattr -mod -set keep_hierarchy 1 A:{SETTING_MARK}"
_ACTIVITY = "Synthesizing with Yosys"


class Synthesizer(StepRunner):
    tools: Tools
    draft: bool = False

    def core_netlist(self) -> Figures:
        """Writes the core alone as a Verilog netlist. `models` is the file of its cells' models."""
        target = self.target

        def models() -> Figures:
            self._rewrite(_CORE_JSON, target.core)
            log = (self.build / "core.log").read_text(errors="replace")
            return {"models": re.findall(r"input from `(.*cells_sim\w*\.v)'", log)[0]}

        # Verilator is much faster when no bit of a vector depends on another.
        lines = [f"read_json {_CORE_JSON}", "opt_clean -purge", "splitnets"]
        lines.append(f"write_verilog -noattr {CORE_NETLIST}")
        with self._locked():
            script = _elaboration(target.core, target.core_sources)
            script += self._script(target.core, _CORE_JSON)
            inputs = [*target.core_sources, *self._memories()]
            found = self._yosys("core", script, inputs, _CORE_JSON, models)
            self._yosys("verilog", lines, [_CORE_JSON], CORE_NETLIST, dict)
        return found

    @cached_property
    def _netlist(self) -> Netlist:
        return Netlist(self.folder / NETLIST, self.target.top, self.target.instances)

    def _synthesize(self) -> Figures:
        target = self.target

        def read() -> Figures:
            self._rewrite(NETLIST, target.top, self._drafted() if self.draft else None)
            vars(self).pop("_netlist", None)
            return measure.area(target, self._netlist) | ({"draft": True} if self.draft else {})

        script, sources = _elaboration(target.top, target.sources), target.sources
        if self.draft:
            (self.folder / draft.FOLDER).mkdir(exist_ok=True)
            script += [*draft.grouping(target), f"# {self._script(target.top, NETLIST)}"]
        else:
            script += self._script(target.top, NETLIST)
        if target.tuning:  # a change of the clock's constants alone needs no new netlist
            script.append(f"# The logic around the core: {self._settings()['rest']}")
            sources = target.core_sources
        return self._yosys("synth", script, [*sources, *self._memories()], NETLIST, read)

    def _drafted(self) -> dict[str, Any]:
        yosys = self.tools.program("yosys")

        def run(script: str, part: str) -> None:
            self.announce(f"{_ACTIVITY}: {part}")
            self._execute([str(yosys), "-s", script], self.folder / draft.FOLDER / "part.log")

        return draft.synthesize_parts(self.folder, self.target, self._script, yosys, run)

    def _settings(self) -> Figures:
        """The `values` that the board's Verilog gives the clock's constants, and the `rest`."""
        target = self.target

        def read() -> Figures:
            wrapper = json.loads((self.folder / _WRAPPER).read_bytes())
            values, rest = read_settings(wrapper, target.top)
            return {"values": values, "rest": rest}

        sources = [source for source in target.sources if source not in target.core_sources]
        lines = [*_elaboration(target.top, sources), _KEEP_SETTINGS, "proc", "flatten"]
        lines += [f"opt_clean A:{SETTING_MARK}", f"write_json {_WRAPPER}"]
        return self._yosys("wrapper", lines, sources, _WRAPPER, read)

    def _rewrite(self, path: str, top: str, netlist: dict[str, Any] | None = None) -> None:
        """Changes the netlist in the file, or else puts the given one there."""
        router = self.target.family.router
        if router:
            netlist = netlist or json.loads((self.folder / path).read_bytes())
            editor = Editor(netlist["modules"][top])
            hold_in_luts(netlist, top, editor, router.lut)
            for rewrite in router.rewrites:
                rewrite(editor)
            editor.finish()
        if netlist:
            (self.folder / path).write_text(json.dumps(netlist), "utf-8")

    def _memories(self) -> list[str]:
        return sorted(f"mem/{path.name}" for path in self.folder.glob("mem/*.mem"))

    def _script(self, top: str, output: str, arguments: str = "") -> list[str]:
        """Synthesizes what is elaborated."""
        # Stopping before `check` leaves out `autoname`: it is slow, and its names mislead.
        passes, start, family = [], "", self.target.family
        command = self.target.command + arguments + " -noflatten" * family.flattens_late
        for label, commands, resume in (*family.interludes, Interlude("check", "hierarchy -check")):
            passes += [f"{command} -top {top} -run {start}:{label}", commands]
            start = resume or label
        return [
            *([_KEEP_SETTINGS] if self.target.tuning else []),
            f"setattr -set {INPUT_MARK} 1 i:*",
            *family.preparation,
            *passes,
            "stat",
            "blackbox =A:whitebox",
            f"write_json {output}",
        ]

    def _yosys(
        self,
        step: str,
        lines: Sequence[str],
        inputs: Sequence[str],
        output: str,
        read: Callable[[], Figures],
    ) -> Figures:
        script = f"{BUILD_FOLDER}/{step}.ys"
        (self.folder / script).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        command = [str(self.tools.program("yosys")), "-s", script]
        return self._step(step, _ACTIVITY, command, [script, *inputs], [output], read)


def _elaboration(top: str, sources: Sequence[str]) -> list[str]:
    return [
        *(f"read_verilog -defer {source}" for source in sources),
        f'chparam -set MEM_DIR "mem" {top}',
        f"hierarchy -top {top}",
    ]
